"""Fully corrective steps: the best coefficients within the budget for all the atoms so far."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul, padded_to, stable_cholesky
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.budget import Pressure, within
from jaxnn.greedy.l1_ball import minimise_in_l1_ball
from jaxnn.greedy.selection import select
from jaxnn.greedy.span import Candidates
from jaxnn.greedy.stepwise import Iterate, squared_error
from jaxnn.problems.objective import Objective

ATOMS_PER_NEW_ATOM = 6


class Corrected(eqx.Module):
    """The iterate, with the Gram matrix of its atoms and their products with the target."""

    iterate: Iterate
    gram: Float[Array, "capacity capacity"]
    loads: Float[Array, "capacity c"]
    pressure: Pressure

    @classmethod
    def of(
        cls, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> "Corrected":
        """The state at `start`, with room for `capacity` atoms."""
        used = start.in_use[:, None]
        gram = jnp.where(used & used.T, objective.gram(dictionary, start.atoms), 0)
        loads = jnp.where(used, dictionary.correlate(start.atoms, objective.terms), 0)
        return cls(
            Iterate(start.with_capacity(capacity), objective.residual(dictionary, start)),
            padded_to(gram, capacity, capacity),
            padded_to(loads, capacity),
            Pressure.none(loads[0]),
        )

    def after(
        self,
        objective: Objective,
        dictionary: Dictionary,
        budget: Float[Array, " c"],
        room: Array,
        key: PRNGKeyArray,
    ) -> "Corrected":
        """The state after one round."""
        old = self.iterate.combination
        width = min(max(len(old.atoms) // 8, 8), 128)
        atoms = dictionary.strongest(self.iterate.residual, old, max(3 * width, 64) + 4, key)
        wanted = jnp.clip(old.count // ATOMS_PER_NEW_ATOM, 2, room)
        return self.with_best_of(objective, dictionary, atoms, budget, width, wanted)

    def with_best_of(
        self,
        objective: Objective,
        dictionary: Dictionary,
        atoms: Float[Array, "C p"],
        budget: Float[Array, " c"],
        width: int,
        wanted: Array,
    ) -> "Corrected":
        """Add at most `wanted` <= `width` of `atoms`, solve, and drop the atoms that fall idle."""
        old, residual = self.iterate.combination, self.iterate.residual
        capacity = len(old.atoms)
        mixed, among, correlations = objective.cross_products(dictionary, old, atoms, residual)
        loads = correlations + matmul(mixed.T, old.coefficients)
        held = jnp.sum(old.coefficients * (self.loads - matmul(self.gram, old.coefficients)), 0)

        # Only what a correlation has above the price of the budget is worth anything.
        price = jnp.maximum(held / budget, 0)[None, :]
        surplus = jnp.sign(correlations) * jnp.maximum(jnp.abs(correlations) - price, 0)
        picks, worthwhile = select(self._scored(atoms, mixed, among, surplus), width)
        added = jnp.minimum(worthwhile, wanted)

        # Slots are filled from the old ones and then the picks; the last source is empty.
        slot = jnp.arange(capacity)
        source = jnp.where(slot < old.count, slot, capacity + slot - old.count)
        source = jnp.where(slot < old.count + added, source, capacity + width)
        mixed, among = mixed[:, picks], among[picks][:, picks]
        gram = _rows(_rows(jnp.block([[self.gram, mixed], [mixed.T, among]]), source).T, source)
        loads = _rows(jnp.concatenate([self.loads, loads[picks]]), source)
        atoms = _rows(jnp.concatenate([old.atoms, atoms[picks]]), source)

        solved = lax.map(lambda output: minimise_in_l1_ball(gram, *output), (loads.T, budget)).T
        solved = within(solved, budget)
        active = (solved != 0).any(axis=1)
        source = jnp.nonzero(active, size=capacity, fill_value=capacity)[0]
        new = Combination(_rows(atoms, source), _rows(solved, source), active.sum(dtype=jnp.int32))
        reach = budget * jnp.abs(correlations).max(axis=0)
        return Corrected(
            Iterate(new, objective.residual(dictionary, new)),
            _rows(_rows(gram, source).T, source),
            _rows(loads, source),
            self.pressure.after(jnp.maximum(reach, held), held, squared_error(objective, residual)),
        )

    def _scored(self, atoms: Array, mixed: Array, among: Array, surplus: Array) -> Candidates:
        projections = solve_triangular(stable_cholesky(self.gram), mixed, trans="T")
        squares, useful = diagonal(among), (surplus != 0).any(axis=1)
        schur = among - matmul(projections.T, projections)
        # An atom inside the span may still be a cheaper way to the same function.
        noise = 64 * epsilon(among.dtype) * squares + jnp.maximum(-diagonal(schur), 0)
        schur = jnp.where(useful[:, None] & useful[None, :], schur + jnp.diag(noise), 0)
        return Candidates(atoms, surplus, schur, squares, projections)


def _rows(array: jax.Array, source: Array) -> Array:
    """The rows at `source`, and zeros for those past the end."""
    return array.at[source].get(mode="fill", fill_value=0)
