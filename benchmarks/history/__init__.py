"""Real projects' releases, replayed as a builder's work. benchmark.py has the method."""
