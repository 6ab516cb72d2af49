"""Families of atoms, and how each proposes good ones for a residual."""
