"""Lines in, trees out."""
