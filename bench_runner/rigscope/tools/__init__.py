"""The commands that work on results and machines. Each has a folder."""
