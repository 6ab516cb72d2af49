"""Spectra, and networks drawn from them."""
