"""A bundle on disk: what it holds, and how it is replaced without losing anything."""
