"""The operating system: child processes, locks, secret masking and notifications."""
