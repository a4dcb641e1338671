"""The commands. Each module holds the one that it is named for, and those that go with it."""
