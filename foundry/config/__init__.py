"""Configuration: reading and checking config.toml, agents, pipelines and requests.

`--help` shows the default below, so this file imports nothing.
"""

DEFAULT_PIPELINE = "plan-build-test"
