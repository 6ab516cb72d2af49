"""Keeping derivatives out of a search."""

from typing import TypeVar

import equinox as eqx
from jax import lax

from jaxnn.core.checks import is_traced

T = TypeVar("T")


def without_gradient(tree: T) -> T:
    """`tree` as a constant, whatever its leaves are."""
    arrays, static = eqx.partition(tree, eqx.is_inexact_array)
    return eqx.combine(lax.stop_gradient(arrays) if is_traced(arrays) else arrays, static)
