"""Optax loops, losses and constraints."""
