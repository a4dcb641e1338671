"""Reading and checking what people write: configuration, agents, pipelines and requests."""
