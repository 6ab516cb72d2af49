"""Activations, shallow and deep networks, and their derivatives."""
