"""Variation and Barron norms, compression and rates."""
