"""A dictionary of finitely many atoms that the user lists."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnn.core.checks import epsilon, float_dtype, is_traced
from jaxnn.core.functions import HostFunction, require_indices_in_range, traceable
from jaxnn.core.linear_algebra import matmul
from jaxnn.core.memory import memory_limit, require_memory
from jaxnn.core.sums import across_devices, map_over_points, sum_over_points
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.table import Table
from jaxnn.dictionaries.terms import Residual, Term

# A run tabulates up to four rules, and needs room for other things.
TABLES_IN_MEMORY = 6
# Even without a table, a round keeps about this many numbers for each atom.
NUMBERS_PER_ATOM = 16
# A cosine with the residual below this power of the rounding unit marks an atom as in the span.
IN_SPAN = 0.7
# Candidates come from a list this many times as long.
SHORTLIST = 8


class FiniteDictionary(Dictionary):
    """Your own atoms: `atoms` maps one point x of shape (d,) to all their values, shape (N,).

    They are functions of x itself and need not be normalised, distinct or independent. The result
    is an `Expansion`, and `indices(expansion)` says which atoms it has. Compiled code is keyed on
    `atoms`, so make one dictionary and reuse it.
    """

    function: Callable[[Array], Array] | None = eqx.field(static=True)
    module: Any

    def __init__(self, atoms: Callable[[Array], Array]) -> None:
        if not callable(atoms) or isinstance(atoms, HostFunction):
            raise TypeError(
                f"atoms must be a JAX function from one point (d,) to (N,), got {atoms!r:.80}"
            )
        leaves = jax.tree.leaves(atoms)
        if all(map(eqx.is_array, leaves)):
            self.function, self.module = None, atoms
        else:
            self.function, self.module = atoms if leaves[0] is atoms else lambda x: atoms(x), None

    @property
    def needs_all_digits(self) -> bool:
        return True

    def atom_count(self, dimension: int) -> int:
        require_indices_in_range(self._function, dimension, "atoms")
        points = jax.ShapeDtypeStruct((1, dimension), float_dtype())
        shape = jax.eval_shape(self._all, points).shape[1:]
        if len(shape) != 1 or not shape[0]:
            raise ValueError(f"atoms(x) must have shape (N,) with N >= 1, got {shape}")
        require_memory(f"a dictionary of {shape[0]} atoms", NUMBERS_PER_ATOM * shape[0])
        return shape[0]

    def indices(self, expansion: Any) -> Int[Array, " n"]:
        """The position in `atoms(x)` of each atom of an `Expansion`; -1 marks a spare slot."""
        return _indices(expansion.atoms)

    def coordinates(self, center: Array, scale: Array) -> tuple[Array, Array]:
        return jnp.zeros_like(center), jnp.ones_like(scale)

    def evaluate(self, atoms: Array, z: Array) -> Array:
        pick = lambda chunk: _taken(self._all(chunk).T, atoms).T
        return map_over_points(pick, z, self.atom_count(z.shape[1]))

    def apply(self, atoms: Array, term: Term) -> Array:
        if not isinstance(term, Table):
            return super().apply(atoms, term)
        return _taken(term.entries[0], atoms).T[term.positions.astype(jnp.int32)]

    def prepared(self, term: Term, earlier: tuple[Term, ...] = ()) -> Term:
        for other in earlier:
            if isinstance(other, Table) and (shared := other.shared_with(term)) is not None:
                return shared
        count = self.atom_count(term.points.shape[1])
        fits = TABLES_IN_MEMORY * count * term.weights.nbytes <= memory_limit()
        table = _tabulated(self, term, count) if fits else term
        squares = self._squared_norms(table)
        if not is_traced(squares) and not np.isfinite(squares).all():
            raise ValueError(
                f"atoms(x)[{np.argmin(np.isfinite(squares))}] is NaN, infinite or too large to "
                "square at some points; every atom must be finite on the whole domain"
            )
        return table

    def sample(self, count: int, dimension: int, key: PRNGKeyArray) -> Array:
        order = jax.random.permutation(key, max(self.atom_count(dimension), count))[:count, None]
        return jnp.where(order < self.atom_count(dimension), order + 1.0, 0).astype(float_dtype())

    def propose(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        correlations = self.correlations(residual)
        strength = jnp.sum(correlations**2, axis=1)
        squares = functools.reduce(jnp.add, map(self._squared_norms, residual))
        gain = jnp.where(squares > 0, strength / squares, 0)
        # Atoms inside the span are left out, or a fit could give them huge opposite weights.
        loads = sum(
            jnp.sum((t.weights[:, None] * t.values) ** 2) * len(t.weights) for t in residual
        )
        gain = jnp.where(gain > epsilon() ** (2 * IN_SPAN) * across_devices(loads), gain, 0)
        # The best atoms are often near copies of one another, so a list is drawn by gain.
        score = jnp.log(gain / jnp.maximum(gain.max(), jnp.finfo(gain.dtype).tiny))
        drawn = score.astype(jnp.float32) + jax.random.gumbel(key, score.shape, jnp.float32)
        listed = _best(drawn.at[jnp.argmax(score)].add(1e4), SHORTLIST * count)
        if not isinstance(residual[0], Table) or len(score) <= count:
            return listed[:count]
        rows = _taken(residual[0].sketch[0], listed).astype(jnp.float32)
        mixed = correlations[:, jnp.argmax(jnp.abs(correlations).max(axis=0))]
        cosines = _taken((jnp.sign(mixed) * jnp.exp(score / 2))[:, None], listed)[:, 0]
        picks = _pursued(rows, cosines.astype(jnp.float32), count // 2)
        first = jnp.zeros(len(listed), bool).at[picks].set(True)
        return listed[jnp.argsort(~first, stable=True)[:count]]

    def strongest(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        strength = jnp.sum(self.correlations(residual) ** 2, axis=1)
        half = _best(jnp.log(strength / strength.max()).astype(jnp.float32), count // 2)
        return jnp.concatenate([half, self.propose(residual, chosen, count - len(half), key)])

    def correlations(self, residual: Residual) -> Float[Array, "N c"]:
        """<r, h> for every atom."""

        def of(term: Term) -> Array:
            if isinstance(term, Table):
                return across_devices(term.paired())
            return self._streamed(lambda t, h: matmul(h.T, t.weights[:, None] * t.values), term)

        return functools.reduce(jnp.add, map(of, residual))

    @property
    def _function(self) -> Any:
        return self.module if self.function is None else self.function

    def _all(self, points: Array) -> Array:
        return traceable(self._function, "atoms")(points)

    def _squared_norms(self, term: Term) -> Array:
        if isinstance(term, Table):
            return term.squared_norms[0]
        return self._streamed(lambda chunk, h: matmul(chunk.weights, h**2), term)

    def _streamed(self, summand: Callable[[Term, Array], Array], term: Term) -> Array:
        count = self.atom_count(term.points.shape[1])
        return sum_over_points(lambda chunk: summand(chunk, chunk.apply(self._all)), term, count)


@functools.partial(jax.jit, static_argnames="count")
def _tabulated(dictionary: FiniteDictionary, term: Term, count: int) -> Table:
    return Table.of(term, dictionary._all, count)


def _pursued(rows: Array, cosines: Array, count: int) -> Array:
    """The unit rows that matching pursuit takes first, given their cosines with the residual."""

    def take(left: Array, _: None) -> tuple[Array, Array]:
        best = jnp.argmax(jnp.abs(left))
        return (left - left[best] * matmul(rows, rows[best])).at[best].set(0), best

    return lax.scan(take, cosines, length=count)[1]


def _indices(atoms: Array) -> Array:
    """An atom's one parameter counts from 1, so that a spare slot is the zero function."""
    return atoms[:, 0].astype(jnp.int32) - 1


def _taken(rows: Array, atoms: Array) -> Array:
    return jnp.where(atoms > 0, rows[jnp.maximum(_indices(atoms), 0)], 0)


def _best(score: Array, count: int) -> Array:
    """The atoms with the highest scores, and spare slots for want of finite ones."""
    padded = jnp.pad(score, (0, max(count - len(score), 0)), constant_values=-jnp.inf)
    scores, indices = lax.top_k(padded, count)
    return jnp.where(jnp.isfinite(scores), indices + 1, 0).astype(float_dtype())[:, None]
