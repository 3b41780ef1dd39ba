"""A goal that several agents work on at once, each in a worktree of its own."""
