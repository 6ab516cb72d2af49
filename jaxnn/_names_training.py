"""Public names."""

from jaxnn.greedy.refine import refine
