"""The command line: presentation only. A command is one module here, named in `main.COMMANDS`."""
