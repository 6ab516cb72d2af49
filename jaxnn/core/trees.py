"""Choosing between whole pytrees."""

from typing import TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


def either(condition: jax.Array, new: T, old: T) -> T:
    """`new` where the traced `condition` holds, and else `old`."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)
