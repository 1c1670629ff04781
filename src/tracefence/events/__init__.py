"""The log format, with no I/O: its lines, its times and the messages inside its values."""
