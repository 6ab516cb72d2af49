"""A convex energy as an objective: damped Newton steps, each on a quadratic `Ritz` model."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import epsilon, to_device
from jaxnn.core.gradients import without_gradient
from jaxnn.core.linear_algebra import matmul
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.domains.boundary import Rule
from jaxnn.equations.forms import along, multiple, term
from jaxnn.equations.ritz import Ritz
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.span import Candidates, Span, Window
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Frame

MOST_STEPS = 40
LENGTHS = np.append(2.0 ** -np.array([0, 0.5, 1, 2, 3, 5, 7, 10, 13, 16, 20, 24, 29, 34, 40]), 0)
# Where the density is flat in grad u, a model keeps this share of its mean curvature.
LEAST_CURVATURE = 1e-4


def at_jet(density: Any, x: Array, jet: Array) -> Array:
    """The density at a point, where `jet` holds u and then its gradient."""
    return jnp.asarray(density(x, jet[0], jet[1:]), jet.dtype).reshape(())


class Convex(Objective):
    """Twice the integral of `density` on `rule`, plus the energy `linear` of loads and boundaries.

    `diffusion` is a typical curvature in grad u. It scales the penalty while atoms are chosen, so
    that all rounds minimise one energy. The final solve is `adaptive`: it goes by the curvature
    that the solution meets.
    """

    linear: Ritz
    density: Any
    rule: Rule
    frame: Frame
    diffusion: Float[Array, ""]
    length: Float[Array, ""]

    @property
    def preferred_span(self) -> Any:
        return NewtonSpan

    def value(self, dictionary: Dictionary, at: Combination, penalty: Any = None) -> Array:
        """The energy of each column of coefficients."""
        jets = self._jets(dictionary, at)
        at_point = jax.vmap(lambda x, jet: at_jet(self.density, x, jet), in_axes=(None, 1))
        values = matmul(self.rule.weights, jax.vmap(at_point)(self.rule.points, jets))
        penalty = self.diffusion if penalty is None else penalty
        return 2 * values / self.output_scale**2 + self._penalised(penalty).value(dictionary, at)

    def model(self, dictionary: Dictionary, at: Combination, adaptive: bool = True) -> Ritz:
        """The quadratic energy with the same first and second derivatives at a combination."""
        return self._model(dictionary, at, adaptive)[0]

    def minimised(self, dictionary: Dictionary, start: Combination, adaptive: bool) -> Combination:
        """The minimiser of the penalised energy on the atoms of `start`."""

        def step(state: tuple[Array, Array, Combination]) -> tuple[Array, Array, Combination]:
            steps, _, at = state
            model, penalty = self._model(dictionary, at, adaptive)
            whole = dataclasses.replace(model, squares=model.squares + model.constraints)
            target = dataclasses.replace(whole, constraints=()).solved(dictionary, at)
            lengths = to_device(LENGTHS)[None, :]
            trials = at.coefficients + lengths * (target.coefficients - at.coefficients)
            values = self.value(dictionary, dataclasses.replace(at, coefficients=trials), penalty)
            best = jnp.nanargmin(values)
            gain, size = values[-1] - values[best], jnp.abs(values[best])
            settled = ~(gain > jnp.where(best == 0, epsilon() ** 0.5, 16 * epsilon()) * size)
            return steps + 1, settled, dataclasses.replace(at, coefficients=trials[:, best, None])

        going = lambda state: ~state[1] & (state[0] < MOST_STEPS)
        return lax.while_loop(going, step, (jnp.array(0), jnp.array(False), start))[2]

    def solved(self, dictionary: Dictionary, start: Combination) -> Combination:
        fixed, dictionary, start = without_gradient((self, dictionary, start))
        at = fixed.minimised(dictionary, start, True)
        # The constraints move the solution a little, so the model is made again where they lead.
        model = lambda at: self.model(dictionary, lax.stop_gradient(at))
        step = lambda at, _: (model(at).solved(dictionary, at), None)
        return lax.scan(step, at, length=3 if self.linear.constraints else 1)[0]

    def refined(
        self, dictionary: Dictionary, start: Combination, estimate: Any, steps: Array
    ) -> Any:
        """`start` with its atoms moved to lower the model of the energy there."""
        return self.model(dictionary, start, False).refined(dictionary, start, estimate, steps)

    def _model(self, dictionary: Dictionary, at: Combination, adaptive: bool) -> tuple[Ritz, Array]:
        (points, weights), jets = self.rule, self._jets(dictionary, at)[:, :, 0]
        slope = jax.grad(lambda x, jet: at_jet(self.density, x, jet), argnums=1)
        slopes, hessians = (jax.vmap(f)(points, jets) for f in (slope, jax.jacfwd(slope, 1)))
        # A norm has no derivative at zero, where a power of it has zero for one.
        slopes, hessians = jnp.nan_to_num(slopes), lax.stop_gradient(jnp.nan_to_num(hessians))
        sizes = jnp.diagonal(hessians, 0, 1, 2).mean(axis=0)
        diffusion = jnp.where(sizes[1:].sum() > 0, sizes[1:].mean(), self.diffusion)
        roots = _roots(hessians, LEAST_CURVATURE * diffusion)
        pulls = jnp.sum(roots * jnp.sum(roots * jets[:, None], axis=2)[:, :, None], axis=1) - slopes
        size = jets.shape[1]
        curvature = self._term(
            points.repeat(size, 0), weights.repeat(size), 0, roots.reshape(-1, size)
        )
        load = self._term(points, weights, 1 / self.output_scale, pulls)
        penalty = diffusion + jnp.sqrt(diffusion * sizes[0]) * self.length
        penalty = jnp.maximum(penalty, self.diffusion) if adaptive else self.diffusion
        linear = self._penalised(penalty)
        terms, squares = (load, *linear.terms), (*linear.squares, curvature)
        return dataclasses.replace(linear, terms=terms, squares=squares), penalty

    def _penalised(self, penalty: Any) -> Ritz:
        constraints = tuple(t.with_weights(penalty * t.weights) for t in self.linear.constraints)
        terms = self.linear.loads + constraints
        return dataclasses.replace(self.linear, terms=terms, constraints=constraints)

    def _term(self, points: Array, weights: Array, values: Any, factors: Array) -> Term:
        operator = (multiple(factors[:, 0], points), along(factors[:, 1:]))
        part = term(points, weights, values, operator)
        return part.in_coordinates(self.frame.center, self.frame.scale)

    def _jets(self, dictionary: Dictionary, at: Combination) -> Float[Array, "N d+1 c"]:
        points, weights = self.rule
        count, size = len(points), points.shape[1] + 1
        factors = jnp.tile(jnp.eye(size, dtype=points.dtype), (count, 1))
        jets = self._term(points.repeat(size, axis=0), weights.repeat(size), 0, factors)
        (negated,) = Objective((jets,), self.output_scale).residual(dictionary, at)
        return -self.output_scale[0] * negated.values.reshape(count, size, -1)


def _roots(hessians: Array, floor: Array) -> Float[Array, "N d+1 d+1"]:
    """Rows whose outer squares add up to each Hessian, with `floor` added for the gradient."""
    size = hessians.shape[1]
    left = hessians + floor * jnp.diag(jnp.arange(size) > 0)[None]
    rows = []
    for axis in reversed(range(size)):
        pivot = left[:, axis, axis, None]
        rows.append(jnp.where(pivot > 0, left[:, axis] * lax.rsqrt(pivot), 0))
        rows[-1] = jnp.where(jnp.arange(size)[None, :] <= axis, rows[-1], 0)
        left -= rows[-1][:, :, None] * rows[-1][:, None, :]
    return jnp.stack(rows, axis=1)


class NewtonSpan(Span):
    """A `GramSpan` of a quadratic model, which is made again whenever the atoms have doubled."""

    model: Ritz
    leftover: Residual
    modelled_at: Int[Array, ""]

    @classmethod
    def of(cls, energy: Convex, dictionary: Dictionary, start: Combination, capacity: int) -> Any:
        """The span of the atoms in use in `start`, with room for `capacity`."""
        model = energy.model(dictionary, energy.minimised(dictionary, start, False), False)
        return cls._around(GramSpan.of(model, dictionary, start, capacity), model, start.count)

    @classmethod
    def _around(cls, span: GramSpan, model: Ritz, modelled_at: Array) -> "NewtonSpan":
        return cls(
            span.atoms, span.count, span.factor, span.target, model, span.leftover, modelled_at
        )

    def residual(self, objective: Objective, dictionary: Dictionary) -> Residual:
        return self.leftover

    def score(self, objective: Objective, dictionary: Dictionary, atoms: Array) -> Candidates:
        return self._inner().score(self.model, dictionary, atoms)

    def _extended(
        self, objective: Any, dictionary: Dictionary, block: Candidates, window: Window
    ) -> "NewtonSpan":
        span = self._inner()._extended(self.model, dictionary, block, window)

        def remodelled() -> NewtonSpan:
            # Newton's method starts from the lower of the model's minimiser and nothing at all.
            at = span.combination()
            both = dataclasses.replace(at, coefficients=jnp.pad(at.coefficients, ((0, 0), (0, 1))))
            values = objective.value(dictionary, both)
            at = dataclasses.replace(at, coefficients=at.coefficients * (values[0] < values[1]))
            return self.of(objective, dictionary, at, len(self.atoms))

        kept = lambda: self._around(span, self.model, self.modelled_at)
        return lax.cond(span.count >= 2 * self.modelled_at, remodelled, kept)

    def _inner(self) -> GramSpan:
        fields = (self.atoms, self.count, self.factor, self.target, self.leftover)
        return GramSpan(*fields, jnp.array(False))
