"""The Python API, on which the command line is built. Import its names from `foundry`."""
