"""Foundry's speed and memory, each figure beside its baseline. Run `python -m benchmarks --help`."""
