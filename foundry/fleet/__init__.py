"""A batch of tasks over many machines. Each task is an ordinary run on a worker, and is imported at home.

Temporal schedules, watches heartbeats and retries, and is told only the names of refs and commits. Requests
and results go through a git remote. This package uses Foundry's public API and nothing else of it.
"""
