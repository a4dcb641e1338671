"""What `--help` shows as well, so this imports nothing."""

DEFAULT_PIPELINE = "plan-build-test"
