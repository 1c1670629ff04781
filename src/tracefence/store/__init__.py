"""The log on disk: writing, rotating, compressing, indexing and reading its segments."""
