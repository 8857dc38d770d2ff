"""The folded engine before any hardware: its word lengths, and its program with its timing."""
