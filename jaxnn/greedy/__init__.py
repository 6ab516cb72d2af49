"""The greedy engine: one driver, its spans and methods, and the verbs."""
