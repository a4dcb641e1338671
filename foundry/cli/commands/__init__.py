"""The commands, each module named for the first that it holds."""
