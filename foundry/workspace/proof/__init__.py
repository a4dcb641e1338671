"""What the proof needs from outside: trees to run tests on, clean checkouts, and per-test results."""
