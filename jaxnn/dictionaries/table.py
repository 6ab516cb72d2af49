"""A finite list of atoms stored on a rule, so that no round evaluates them again."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnn.core.checks import is_traced, to_device
from jaxnn.core.linear_algebra import matmul, unit_rows
from jaxnn.core.sums import chunk_length
from jaxnn.dictionaries.terms import Term

# Atoms are compared with one another on about this many points.
SKETCH_POINTS = 1024


class Table(Term):
    """A term with its operator on every atom stored. Chunks, and rules within a rule, share it.

    `squared_norms` and the unit rows of `sketch` belong to the whole rule, and only rank atoms.
    """

    entries: Float[Array, "1 atoms columns"] = eqx.field(kw_only=True)
    squared_norms: Float[Array, "1 atoms"] = eqx.field(kw_only=True)
    sketch: Float[Array, "1 atoms few"] = eqx.field(kw_only=True)
    # Which columns of `entries` this term has.
    positions: Float[Array, " N"] = eqx.field(kw_only=True)

    @classmethod
    def of(cls, term: Term, every: Callable[[Array], Array], count: int) -> "Table":
        """`term` with `count` atoms, all of which `every` evaluates at rows of points."""
        size = len(term.weights)
        length = min(
            chunk_length(16 * count), size
        )  # Short chunks are transposed within the cache.

        def with_chunk(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            start = jnp.minimum(index * length, size - length)
            cut = lambda x: x if len(x) == 1 else lax.dynamic_slice_in_dim(x, start, length)
            chunk = jax.tree.map(cut, term)
            values = chunk.apply(every)
            weights = jnp.where(start + jnp.arange(length) >= index * length, chunk.weights, 0)
            entries = lax.dynamic_update_slice(sums[0], values.T[None], (0, 0, start))
            return entries, sums[1] + matmul(weights, values**2)[None]

        empty = jnp.zeros((1, count, size)), jnp.zeros((1, count))
        entries, squares = lax.fori_loop(0, -(-size // length), with_chunk, empty)
        sketch = unit_rows(entries[:, :, :: max(size // SKETCH_POINTS, 1)]).astype(jnp.float32)
        positions = jnp.arange(size, dtype=entries.dtype)
        return cls(
            **vars(term), entries=entries, squared_norms=squares, sketch=sketch, positions=positions
        )

    def shared_with(self, term: Term) -> "Table | None":
        """`term` with these entries, if all its points are among them."""
        if self.operator or term.operator or is_traced(self, term):
            return None
        known = {point.tobytes(): row for row, point in enumerate(np.asarray(self.points))}
        rows = np.array([known.get(point.tobytes(), -1) for point in np.asarray(term.points)])
        if rows.min() < 0:
            return None
        positions = to_device(np.asarray(self.positions)[rows])
        return dataclasses.replace(self, **vars(term), positions=positions)

    def paired(self) -> Float[Array, "atoms c"]:
        """The sum of weight * value * entry over this term's points, for every atom."""
        loads = self.weights[:, None] * self.values
        zeros = jnp.zeros((self.entries.shape[2], loads.shape[1]), loads.dtype)
        return matmul(self.entries[0], zeros.at[self.positions.astype(jnp.int32)].add(loads))
