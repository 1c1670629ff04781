"""Sending the log to a cluster or a collector, and reading it back from the cluster."""
