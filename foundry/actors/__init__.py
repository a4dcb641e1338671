"""The supervisor, run, phase and droid actors. They decide and record; the host does the work."""
