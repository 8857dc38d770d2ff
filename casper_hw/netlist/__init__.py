"""A network as a graph of integer operations, with its area, its delay and its registers."""
