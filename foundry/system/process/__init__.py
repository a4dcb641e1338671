"""Child processes: starting, confining and ending them, with all that they start."""
