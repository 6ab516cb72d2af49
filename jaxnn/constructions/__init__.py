"""Exact networks for meshes, splines and polynomials, and back."""
