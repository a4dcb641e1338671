"""Agent wire protocols without I/O, each folded into the same session events."""
