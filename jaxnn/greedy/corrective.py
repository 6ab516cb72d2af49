"""Fully corrective steps: the best coefficients within the budget for all the atoms so far."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import diagonal, matmul, padded_to, stable_cholesky
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.budget import Pressure, within
from jaxnn.greedy.l1_ball import minimise_in_l1_ball
from jaxnn.greedy.selection import select
from jaxnn.greedy.span import Candidates
from jaxnn.greedy.stepwise import Iterate, squared_error
from jaxnn.problems.objective import Objective

ATOMS_PER_NEW_ATOM = 6
# Atoms near the span promise huge gains, which must not crowd out all the others.
WEAKEST_SHARE = 1e-6
TRIAL_ATOMS, TRIAL_ROUNDS = 64, 16


class Corrected(eqx.Module):
    """The iterate, with the Gram matrix of its atoms and their products with the target."""

    iterate: Iterate
    gram: Float[Array, "capacity capacity"]
    loads: Float[Array, "capacity c"]
    pressure: Pressure

    @property
    def held_back(self) -> Bool[Array, " c"]:
        """Whether the budget is too small for each output."""
        return self.pressure.binds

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
        atoms = dictionary.strongest(self.iterate.residual, old, max(3 * width, 64), key)
        wanted = jnp.clip(old.count // ATOMS_PER_NEW_ATOM, 2, room)
        return self.with_best_of(objective, dictionary, atoms, budget, width, wanted, False)

    def with_best_of(
        self,
        objective: Objective,
        dictionary: Dictionary,
        atoms: Float[Array, "C p"],
        budget: Float[Array, " c"],
        width: int,
        wanted: Array,
        fill: bool,
    ) -> "Corrected":
        """Add at most `wanted` of `atoms`, solve, and drop the atoms that fall idle.

        Up to `width` are picked by the error that they remove. With `fill`, others follow in the
        order of their correlation: they keep the residual from overshooting at them next.
        """
        old, residual = self.iterate.combination, self.iterate.residual
        capacity = len(old.atoms)
        mixed, among, correlations = objective.cross_products(dictionary, old, atoms, residual)
        loads = correlations + matmul(mixed.T, old.coefficients)
        held = jnp.sum(old.coefficients * (self.loads - matmul(self.gram, old.coefficients)), 0)

        # Only what a correlation has above the price of the budget is worth anything.
        price = jnp.maximum(held / budget, 0)[None, :]
        surplus = jnp.sign(correlations) * jnp.maximum(jnp.abs(correlations) - price, 0)
        scored = self._scored(atoms, mixed, among, surplus)
        picks, worthwhile = select(scored, width, weakest=WEAKEST_SHARE)
        strength = jnp.where(self._is_copy(mixed, among), 0, jnp.abs(correlations).max(axis=1))
        rank = strength / jnp.maximum(strength.max(), jnp.finfo(strength.dtype).tiny)
        place = jnp.arange(width)
        rank = rank.at[picks].max(jnp.where(place < worthwhile, 3 - place / width, 0))
        # The strongest atom comes first, so that a round gains no less than a relaxed step.
        rank = rank.at[jnp.argmax(strength)].add(3 * (strength.max() > 0))
        picks = lax.top_k(rank.astype(jnp.float32), min(capacity, len(rank)) if fill else width)[1]
        added = jnp.minimum(jnp.sum(rank[picks] > (0 if fill else 1)), wanted)

        # Slots are filled from the old ones and then the picks; the last source is empty.
        slot, kept = jnp.arange(capacity), jnp.minimum(old.count, capacity - added)
        source = jnp.where(slot < kept, slot, capacity + slot - kept)
        source = jnp.where(slot < kept + added, source, capacity + len(picks))
        mixed, among = mixed[:, picks], among[picks][:, picks]
        gram = _rows(_rows(jnp.block([[self.gram, mixed], [mixed.T, among]]), source).T, source)
        loads = _rows(jnp.concatenate([self.loads, loads[picks]]), source)
        atoms = _rows(jnp.concatenate([old.atoms, atoms[picks]]), source)

        solved = lax.map(lambda output: minimise_in_l1_ball(gram, *output), (loads.T, budget)).T
        solved = within(solved, budget)
        active = (solved != 0).any(axis=1)
        # The smallest go last, where they are the first to make way for new atoms.
        source = jnp.argsort(-jnp.abs(solved).sum(axis=1))
        source = jnp.where(active[source], source, capacity)
        new = Combination(_rows(atoms, source), _rows(solved, source), active.sum(dtype=jnp.int32))
        reach = budget * jnp.abs(correlations).max(axis=0)
        return Corrected(
            Iterate(new, objective.residual(dictionary, new)),
            _rows(_rows(gram, source).T, source),
            _rows(loads, source),
            self.pressure.after(jnp.maximum(reach, held), held, squared_error(objective, residual)),
        )

    def _is_copy(self, mixed: Array, among: Array) -> Array:
        """Which candidates repeat an atom or an earlier candidate, and would share its weight."""
        squares, noise = diagonal(among), 16 * epsilon(among.dtype) * diagonal(among)[None, :]
        of_atom = diagonal(self.gram)[:, None] + squares[None, :] - 2 * jnp.abs(mixed) <= noise
        of_other = squares[:, None] + squares[None, :] - 2 * jnp.abs(among) <= noise
        return of_atom.any(axis=0) | jnp.triu(of_other, 1).any(axis=0)

    def _scored(self, atoms: Array, mixed: Array, among: Array, surplus: Array) -> Candidates:
        projections = solve_triangular(stable_cholesky(self.gram), mixed, trans="T")
        squares, useful = diagonal(among), (surplus != 0).any(axis=1)
        schur = among - matmul(projections.T, projections)
        # An atom inside the span may still be a cheaper way to the same function.
        noise = 64 * epsilon(among.dtype) * squares + jnp.maximum(-diagonal(schur), 0)
        schur = jnp.where(useful[:, None] & useful[None, :], schur + jnp.diag(noise), 0)
        return Candidates(atoms, surplus, schur, squares, projections)


def proves_too_small(
    objective: Objective, dictionary: Dictionary, like: Combination, budget: Float[Array, " c"]
) -> Bool[Array, " c"]:
    """Whether a short corrective run shows that the budget cannot reach the target.

    Relaxed steps converge too slowly to show it themselves: at half the norm, not in 256 steps.
    """
    empty = jax.tree.map(jnp.zeros_like, like.with_capacity(1))

    def one_round(number: Array, state: Corrected) -> Corrected:
        key = jax.random.fold_in(light_key(jax.random.key(0)), number)
        atoms = dictionary.strongest(state.iterate.residual, state.iterate.combination, 48, key)
        return state.with_best_of(objective, dictionary, atoms, budget, 16, jnp.array(16), True)

    first = Corrected.of(objective, dictionary, empty, TRIAL_ATOMS)
    last = lax.fori_loop(0, TRIAL_ROUNDS, one_round, first)
    fit = last.iterate.combination.coefficients
    energy = jnp.sum(fit * matmul(last.gram, fit), axis=0)
    held = jnp.sum(fit * last.loads, axis=0) - energy
    # Noise also uses up any budget, but more budget would remove little of it.
    matters = held > 0.05 * jnp.minimum(squared_error(objective, last.iterate.residual), energy)
    return last.held_back & matters


def _rows(array: jax.Array, source: Array) -> Array:
    """The rows at `source`, and zeros for those past the end."""
    return array.at[source].get(mode="fill", fill_value=0)
