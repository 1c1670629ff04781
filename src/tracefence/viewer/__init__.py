"""The log in a browser. Presentation only: it shows what an open `Log` returns."""
