"""The folded engine: a few multipliers that work through a network under a stored program."""
