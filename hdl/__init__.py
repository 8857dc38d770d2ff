"""Top levels that put a core on a board, and one small generated core to read."""
