"""Regions of space and the rules that integrate over them."""
