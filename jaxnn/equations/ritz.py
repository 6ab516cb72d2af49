"""A quadratic energy as an objective, with exact or sampled inner products."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon, is_single
from jaxnn.core.linear_algebra import diagonal, matmul, stable_cholesky
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.equations.exact import Piece
from jaxnn.equations.kinks import propose_kinks
from jaxnn.equations.knots import has_kink
from jaxnn.equations.moving import moved
from jaxnn.equations.revision import Growth, RevisedSpan, pruned, respaced
from jaxnn.greedy.gram import SHIFT, GramSpan
from jaxnn.problems.objective import PANEL, Objective, by_panel

MULTIPLIER_STEPS = 6
# Exact scores are cheap, so a round takes at least this many candidates.
FEWEST_CANDIDATES = 256
# Past this capacity, pruning costs more time than the neurons that it saves.
MOST_PRUNED = 256
# By the order of the energy. A larger share takes more rounds, which pay only for a plate.
PRUNED_SHARES = {1: 0.3, 2: 0.8}
# With no diffusion to smooth it, the error of a load needs this many points to average out.
BUMP_POINTS = 256


class Ritz(Objective):
    """The energy a(u, u) - 2 l(u). It is no sum of squares: `terms` is the functional l.

    a(u, u) is the sum of `pieces`, `squares` and `constraints`. While atoms are chosen the
    constraints are a penalty, whose load is part of `terms`; `solved` then makes them hold.

    A rule errs at every kink, and nearly dependent atoms would fit that error or hide a step
    between its points. Their coefficients are damped at the rule's relative `noise`.
    """

    pieces: tuple[Piece, ...]
    squares: tuple[Term, ...]
    constraints: tuple[Term, ...]
    noise: Float[Array, ""] | None = None

    @property
    def loads(self) -> tuple[Term, ...]:
        """`terms` without the load of the penalty."""
        return self.terms[: len(self.terms) - len(self.constraints)]

    @property
    def preferred_span(self) -> Any:
        return RevisedSpan if self.pieces else "gram"

    def revised(self, dictionary: Dictionary, span: GramSpan, growth: Growth) -> GramSpan:
        """What `span` becomes after a block, with exact inner products."""
        if self.dimension == 1:
            return respaced(self, dictionary, span, growth)
        if len(span.atoms) > MOST_PRUNED:
            return span
        return pruned(self, dictionary, span, growth, PRUNED_SHARES[self.pieces[0].order])

    def model(self, dictionary: Dictionary, at: Combination) -> "Ritz":
        """The quadratic model of the energy at a combination."""
        return self

    def value(self, dictionary: Dictionary, combination: Combination) -> Float[Array, " c"]:
        """The energy of each column of coefficients."""
        atoms, coefficients = combination.atoms, combination.coefficients
        pairing = -2 * dictionary.correlate(atoms, self.terms)
        if self.pieces:
            pairing += matmul(self._exact(dictionary, combination, atoms), coefficients)
        value = jnp.sum(coefficients * pairing, axis=0)
        if self.squares or self.constraints:
            value += self._sampled().squared_errors(dictionary, combination)
        return value

    def damped(self, gram: Array, atoms: Array, capacity: int) -> Float[Array, "n n"]:
        """The inner products among `atoms`, with `noise` and room for rounding on the diagonal."""
        added = (rounding(capacity) - rounding(0)) * diagonal(gram)
        if self.noise is not None:
            added += self.noise * self._ridge_stiffness() * has_kink(atoms)
        return gram + jnp.diag(lax.stop_gradient(added))

    def products(self, dictionary: Dictionary, atoms: Array) -> Float[Array, "n n"]:
        """The inner products among atoms, with no damping."""
        gram = self._exact(dictionary, _all_of(atoms), atoms)
        if self.squares or self.constraints:
            gram += self._sampled().gram(dictionary, atoms)
        return gram

    def gram(self, dictionary: Dictionary, atoms: Array, mixing: Array | None = None) -> Array:
        gram = self.damped(self.products(dictionary, atoms), atoms, len(atoms))
        return gram if mixing is None else matmul(mixing.T, matmul(gram, mixing))

    def residual(self, dictionary: Dictionary, combination: Combination) -> Residual:
        # Only the search reads this, and exact inner products have a search of their own.
        return () if self.pieces else self.terms + self._sampled().residual(dictionary, combination)

    def cross_products(
        self, dictionary: Dictionary, chosen: Combination, atoms: Array, residual: Residual
    ) -> tuple[Array, Array, Array]:
        rows = jnp.concatenate([atoms, chosen.atoms])
        both = self._exact(dictionary, Combination(rows, rows, len(atoms) + chosen.count), atoms)
        gram, mixed = both[: len(atoms)], both[len(atoms) :]
        if self.squares or self.constraints:
            sampled = self._sampled()
            more = sampled.cross_products(dictionary, chosen, atoms, sampled.terms)
            mixed, gram = mixed + more[0], gram + more[1]
        loads = dictionary.correlate(atoms, self.terms)
        gram = self.damped(gram, atoms, len(chosen.atoms))
        return mixed, gram, loads - matmul(mixed.T, chosen.coefficients)

    def propose(
        self,
        dictionary: Any,
        residual: Residual,
        chosen: Combination,
        count: int,
        key: PRNGKeyArray,
    ) -> Array:
        if not self.pieces:
            return dictionary.propose(residual, chosen, count, key)
        count = max(
            -(-3 * count // (2 * PANEL)) * PANEL, min(FEWEST_CANDIDATES, 2 * len(chosen.atoms))
        )
        atoms = propose_kinks(self.pieces, dictionary.activation.k, chosen, count, key)
        return lax.optimization_barrier(dictionary.normalised(atoms))

    def solved(self, dictionary: Dictionary, start: Combination) -> Combination:
        """The minimiser on the atoms of `start`, by the method of multipliers.

        Each step takes a factor of the penalty off the error that the penalty alone would leave.
        The steps are few, so the wiggles of the trace that no network can avoid stay free.
        Only the change from `start` is damped.
        """
        start = lax.stop_gradient(start)
        atoms, used = start.atoms, start.in_use[:, None]
        free = dataclasses.replace(self, terms=self.loads, constraints=())
        gram = jnp.where(used & used.T, free.products(dictionary, atoms), 0)
        loads = dictionary.correlate(atoms, free.terms)
        whole = lax.stop_gradient(gram)
        trace = Objective(self.constraints, self.output_scale)
        if self.constraints:
            whole += jnp.where(used & used.T, lax.stop_gradient(trace).gram(dictionary, atoms), 0)
        factor = _dominant_cholesky(self.damped(whole, atoms, 0))

        def pull(coefficients: Array) -> Any:
            # Taken point by point: from a Gram matrix, its rounding would grow with each step.
            if not self.constraints:
                return 0
            at = dataclasses.replace(start, coefficients=coefficients)
            return dictionary.correlate(atoms, trace.residual(dictionary, at))

        def step(state: tuple[Array, ...], restarts: Array) -> tuple[tuple[Array, ...], None]:
            latest, before, residual, multiplier = state
            gap = pull(latest)
            multiplier = jnp.where(restarts[0], 0, multiplier + gap)
            before = jnp.where(restarts[1], latest, before)
            residual = jnp.where(restarts[1], loads - matmul(gram, latest) + gap, residual)
            change = cho_solve((factor, False), jnp.where(used, residual + multiplier, 0))
            return (before + change, before, residual, multiplier), None

        steps = MULTIPLIER_STEPS if self.constraints else 1
        restarts = np.arange(2 * steps)[:, None] % np.array([[2 * steps, steps]]) == 0
        state = lax.scan(step, (start.coefficients, *[jnp.zeros_like(loads)] * 3), restarts)[0]
        return dataclasses.replace(start, coefficients=state[0])

    def refined(
        self, dictionary: Dictionary, start: Combination, estimate: Any, steps: Array
    ) -> Any:
        """`start` with its atoms moved to lower the energy, on the rule of `estimate` too."""
        return moved(self, dictionary, start, estimate.judge, steps)

    def _ridge_stiffness(self) -> Any:
        """About the energy of a ridge whose highest derivative is one, in the softest piece."""
        if self.pieces:
            # Where the reaction outweighs the diffusion, it sets the energy of a narrow bump.
            cell, first = 2 * BUMP_POINTS / len(self.terms[0].weights), self.pieces[0]
            mass = 0 if first.mass is None else first.mass * cell**first.order
            each = [p.stiffness * jnp.trace(p.metric) ** p.order for p in self.pieces]
            return jnp.stack(each).min() + mass
        return sum(
            jnp.sum(term.weights * jnp.sum(part.directions**2, axis=3).prod(axis=2).sum(axis=1))
            for term in self.squares
            for part in term.operator or ()
            if part.order
        )

    def _sampled(self) -> Objective:
        terms = self.squares + self.constraints
        zeroed = tuple(term.with_values(jnp.zeros_like(term.values[:, :1])) for term in terms)
        return Objective(zeroed, self.output_scale)

    def _exact(self, dictionary: Any, rows: Combination, atoms: Array) -> Array:
        if not self.pieces:
            return jnp.zeros((len(rows.atoms), len(atoms)), atoms.dtype)

        def products(panel: Array, _: Array) -> Any:
            return sum(p.products(dictionary.activation.k, panel, atoms) for p in self.pieces)

        return jnp.where(rows.in_use[:, None], by_panel(products, rows).reshape(-1, len(atoms)), 0)


def rounding(capacity: int) -> float:
    """The share of each squared norm that keeps a Gram matrix of that size definite.

    A span adds enough for a few entries. In float32 a run goes on until it meets them all.
    """
    return (SHIFT + is_single() * 8 * capacity**0.5) * epsilon()


def _dominant_cholesky(gram: Array) -> Array:
    """The factor of a matrix that exceeds `gram` whatever its rounding, so that corrections shrink.

    It takes a few times the shift that just makes `gram` definite.
    """
    sizes = diagonal(gram)
    least = jnp.sum(stable_cholesky(gram) ** 2, axis=0) / jnp.where(sizes > 0, sizes, jnp.nan) - 1
    shift = jnp.fmax(rounding(0), 3 * jnp.nanmean(least))
    return stable_cholesky(gram + jnp.diag(shift * sizes))


def _all_of(atoms: Array) -> Combination:
    return Combination(atoms, atoms[:, :1], jnp.asarray(len(atoms)))
