"""The coordinates in which a dictionary's atoms are defined, where a user sets them."""

import functools
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.core.checks import finite_array, is_traced, to_device
from jaxnn.core.sums import largest_across_devices
from jaxnn.dictionaries.terms import Residual


class Placement(eqx.Module):
    """A center and a scale, each a number or (d,). None leaves that one to the problem."""

    center: Array | None
    scale: Array | None

    def __init__(self, center: Any = None, scale: Any = None) -> None:
        center = None if center is None else finite_array("center", center)
        scale = None if scale is None else finite_array("scale", scale)
        if scale is not None and not is_traced(scale) and (scale <= 0).any():
            raise ValueError(f"scale must be positive, got {scale}")
        self.center = None if center is None else to_device(center)
        self.scale = None if scale is None else to_device(scale)

    @property
    def is_set(self) -> bool:
        """Whether it differs from the problem's coordinates."""
        return self.center is not None or self.scale is not None

    def in_place_of(self, center: Array, scale: Array) -> tuple[Array, Array] | None:
        """Its own center and scale as (d,) arrays, if it has any."""
        if not self.is_set:
            return None
        return _per_axis("center", self.center, center), _per_axis("scale", self.scale, scale)


def _per_axis(name: str, own: Array | None, default: Array) -> Array:
    if own is None:
        return default
    if own.shape not in ((), (1,), default.shape):
        raise ValueError(
            f"the dictionary's {name} has shape {own.shape}, but the problem has "
            f"{len(default)} inputs"
        )
    return jnp.broadcast_to(own, default.shape).astype(default.dtype)


def bounding_box(residual: Residual) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
    """The center and the half-widths of the box around a residual's points."""
    upper, minus_lower = (
        largest_across_devices(
            functools.reduce(jnp.maximum, ((sign * term.points).max(axis=0) for term in residual))
        )
        for sign in (1, -1)
    )
    return (upper - minus_lower) / 2, (upper + minus_lower) / 2


def enclosing_ball(residual: Residual) -> tuple[Float[Array, " d"], Float[Array, ""]]:
    """The center and the radius of a ball around a residual's points."""
    center = bounding_box(residual)[0]
    squares = (jnp.sum((term.points - center[None, :]) ** 2, axis=1).max() for term in residual)
    radius = jnp.sqrt(largest_across_devices(functools.reduce(jnp.maximum, squares)))
    return center, jnp.where(radius > 0, radius, 1)
