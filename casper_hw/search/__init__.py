"""Finding the smallest network that meets a goal: the population search and its rivals."""
