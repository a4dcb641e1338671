"""What a run records, and the log that keeps it."""
