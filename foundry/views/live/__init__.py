"""Frames for a terminal that is redrawn. Only these modules import rich."""
