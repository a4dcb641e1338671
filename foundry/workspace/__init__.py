"""Git: the repository, each run's worktree, snapshots, the write boundary, gates and merging."""
