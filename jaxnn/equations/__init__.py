"""Differential equations as problems for the greedy engine."""
