"""Pure folds over a run's events. Everything that Foundry shows comes from one."""
