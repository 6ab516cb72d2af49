"""A quadratic energy as an objective, with exact or sampled inner products."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul, stable_cholesky
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.equations.exact import Piece
from jaxnn.equations.kinks import propose_kinks
from jaxnn.equations.moving import moved
from jaxnn.greedy.gram import SHIFT
from jaxnn.problems.objective import PANEL, Objective, by_panel

MULTIPLIER_STEPS = 6
# Exact scores are cheap, so a round takes at least this many candidates.
FEWEST_CANDIDATES = 256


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
    def preferred_span(self) -> Any:
        return "gram"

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

    def damping(self, atoms: Array) -> Float[Array, "n n"]:
        """What is added to the inner products of ridges: the same for each that has a kink."""
        if self.noise is None:
            return jnp.zeros((1, 1), atoms.dtype)
        stiffness = sum(
            jnp.sum(term.weights * jnp.sum(part.directions**2, axis=3).prod(axis=2).sum(axis=1))
            for term in self.squares
            for part in term.operator or ()
            if part.order
        )
        kinked = atoms[:, -1] ** 2 < jnp.sum(atoms[:, :-1] ** 2, axis=1)
        return jnp.diag(self.noise * lax.stop_gradient(stiffness) * kinked)

    def products(self, dictionary: Dictionary, atoms: Array) -> Float[Array, "n n"]:
        """The inner products among atoms, with no damping."""
        gram = self._exact(dictionary, _all_of(atoms), atoms)
        if self.squares or self.constraints:
            gram += self._sampled().gram(dictionary, atoms)
        return gram

    def gram(self, dictionary: Dictionary, atoms: Array, mixing: Array | None = None) -> Array:
        gram = self.products(dictionary, atoms) + self.damping(atoms)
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
        return mixed, gram + self.damping(atoms), loads - matmul(mixed.T, chosen.coefficients)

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
        gram = jnp.where(used & used.T, self.products(dictionary, atoms), 0)
        loads = jnp.where(used, dictionary.correlate(atoms, self.terms), 0)
        factor = shifted_cholesky(lax.stop_gradient(gram) + self.damping(atoms))
        if self.constraints:
            trace = Objective(self.constraints, self.output_scale).gram(dictionary, atoms)
            wanted = dictionary.correlate(atoms, self.constraints)

        def corrected(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
            before = state[0]
            residual = loads - matmul(gram, before)

            def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
                after, pull = before + cho_solve((factor, False), residual + state[1]), state[1]
                if self.constraints:
                    pull += jnp.where(used, wanted - matmul(trace, after), 0)
                return after, pull

            return lax.fori_loop(0, MULTIPLIER_STEPS if self.constraints else 1, step, state), None

        state = lax.scan(corrected, (start.coefficients, jnp.zeros_like(loads)), length=2)[0]
        return dataclasses.replace(start, coefficients=state[0])

    def refined(
        self, dictionary: Dictionary, start: Combination, estimate: Any, steps: Array
    ) -> Any:
        """`start` with its atoms moved to lower the energy, on the rule of `estimate` too."""
        return moved(self, dictionary, start, estimate.judge, steps)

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


def shifted_cholesky(gram: Array) -> Array:
    """The factor of a Gram matrix with as much added to its diagonal as a `GramSpan` adds."""
    return stable_cholesky(gram + jnp.diag(SHIFT * epsilon(gram.dtype) * diagonal(gram)))


def _all_of(atoms: Array) -> Combination:
    return Combination(atoms, atoms[:, :1], jnp.asarray(len(atoms)))
