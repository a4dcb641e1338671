"""Finds the tests in source files without running them, and tells which ones a change has lost."""
