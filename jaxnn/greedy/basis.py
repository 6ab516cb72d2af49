"""Products with a stored orthonormal basis, whose empty slots cost nothing."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnn.core.backend import on_cpu
from jaxnn.core.linear_algebra import matmul, tall_product
from jaxnn.core.sums import across_devices
from jaxnn.problems.objective import PANEL


class Basis(eqx.Module):
    """The first `count` of `rows` are orthonormal, and the others are zero."""

    rows: Float[Array, "capacity length"]
    count: Int[Array, ""]

    def coordinates(self, vectors: Float[Array, "length n"]) -> Float[Array, "capacity n"]:
        """The inner products of the rows with `vectors`."""

        def fill(found: Array, start: Array, panel: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(found, tall_product(panel.T, vectors), start, 0)

        empty = jnp.zeros((len(self.rows), vectors.shape[1]), vectors.dtype)
        return across_devices(self._folded(fill, empty))

    def combined(self, coordinates: Float[Array, "capacity n"]) -> Float[Array, "length n"]:
        """The vectors with these coordinates."""

        def add(total: Array, start: Array, panel: Array) -> Array:
            own = lax.dynamic_slice_in_dim(coordinates, start, len(panel))
            return total + matmul(lax.optimization_barrier(own.T), panel)

        zero = jnp.zeros((coordinates.shape[1], self.rows.shape[1]), coordinates.dtype)
        return self._folded(add, zero).T

    def _folded(self, step: Callable[[Array, Array, Array], Array], value: Array) -> Array:
        # A card multiplies by the empty slots faster than it copies panels out.
        if not on_cpu() or len(self.rows) <= PANEL or len(self.rows) % PANEL:
            return step(value, 0 * self.count, self.rows)

        def with_panel(number: Array, value: Array) -> Array:
            start = number * PANEL
            return step(value, start, lax.dynamic_slice_in_dim(self.rows, start, PANEL))

        return lax.fori_loop(0 * self.count, -(-self.count // PANEL), with_panel, value)
