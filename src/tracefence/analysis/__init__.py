"""What went wrong, and what it cost."""
