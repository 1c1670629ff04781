"""Proof of what the log holds: verifying, sealing and reporting."""
