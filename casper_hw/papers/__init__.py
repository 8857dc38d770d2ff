"""The papers' problems and experiments."""
