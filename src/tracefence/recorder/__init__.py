"""Spans in, lines out."""
