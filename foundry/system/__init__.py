"""The operating system: keepers, process trees, locks and notifications."""
