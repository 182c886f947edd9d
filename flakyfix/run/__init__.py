"""Trial in, outcome out: snapshots, worktrees, processes, the store and the cluster."""
