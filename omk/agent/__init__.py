"""The loop, its tool calls and its queues. Knows nothing of files or screens."""
