"""Every decision that Foundry makes, as pure functions of events.

`run`, `phase`, `session` and `supervisor` are the state machines, and `machines` connects them.
"""
