"""Approximating a function on a domain."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import is_traced, require_instance, whole_number
from jaxnn.core.functions import HostFunction, require_indices_in_range
from jaxnn.core.keys import light_key
from jaxnn.dictionaries.terms import Term
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.domains.quadrature import Quadrature
from jaxnn.problems.norms import NormRule, Sobolev, as_norm
from jaxnn.problems.objective import Objective, natural_scale, scaled_objective
from jaxnn.problems.problem import Frame, Problem, Split, points_for

FEWEST_EVALUATIONS = 8
FEWEST_HELD_OUT = 4096
# Of a budget of evaluations, validation and test each take one part in this many.
BUDGET_PARTS = 8


class FunctionProblem(Problem):
    """The distance to `f` on `domain` in `norm`, which is L2 by default.

    The rules are scrambled Sobol points, whose number grows with the neurons. `quadrature`
    replaces the one that is fitted. `max_evaluations` caps the points at which `f` is called.
    """

    f: Any
    domain: Domain
    norm: Sobolev
    quadrature: Quadrature | None
    max_evaluations: int | None = eqx.field(static=True)

    def __init__(
        self,
        f: Any,
        domain: Domain,
        *,
        norm: Sobolev | None = None,
        quadrature: Quadrature | None = None,
        max_evaluations: int | None = None,
    ) -> None:
        require_domain(domain)
        require_indices_in_range(f, domain.dimension)
        if quadrature is not None:
            require_fitting_rule(quadrature, domain)
        if max_evaluations is not None:
            needed = FEWEST_EVALUATIONS + (len(quadrature.weights) if quadrature else 0)
            max_evaluations = whole_number("max_evaluations", max_evaluations, needed)
        self.f, self.domain, self.norm = f, domain, as_norm(norm)
        self.quadrature, self.max_evaluations = quadrature, max_evaluations

    @property
    def dimension(self) -> int:
        return self.domain.dimension

    @property
    def order(self) -> int:
        return self.norm.m

    @property
    def most_neurons(self) -> int | None:
        if self.quadrature is None and self.max_evaluations is None:
            return None
        return self.rows(2**40)

    @property
    def devices(self) -> Mesh | None:
        return self.quadrature.devices if self.quadrature else None

    def rows(self, capacity: int) -> int:
        return self.norm.rows(self._sizes(capacity)[0], self.dimension, self.quadrature is None)

    def splits(self, capacities: Sequence[int], key: PRNGKeyArray) -> Iterator[Split]:
        sizes = [self._sizes(capacity) for capacity in capacities]
        f = self.f
        if isinstance(f, HostFunction):
            f = f.remembering()  # Each rule starts with the points of the one before.
        elif self.max_evaluations is not None:
            sizes = sizes[-1:] * len(sizes)
        center, scale, error_scale, keys = _setting(self.domain, key)
        output_scale, split = None, None
        for stage, (training_size, validation_size, test_size) in enumerate(sizes):
            if split is None or sizes[stage] != sizes[stage - 1]:
                rules, output_shape = self.norm.terms(
                    f,
                    self._training_rule(training_size, keys[0]),
                    NormRule.sobol(self.domain, validation_size, keys[1]),
                    NormRule.sobol(self.domain, test_size, keys[2]),
                )
                frame = Frame(center, scale, error_scale, output_shape)
                training, validation, test = _objectives(rules, frame, output_scale)
                output_scale = training.output_scale
                scarce = self.quadrature is None and validation_size < FEWEST_HELD_OUT
                complete = _merged(training, validation) if scarce else None
                split = Split(frame, training, validation, test, complete)
            yield split

    def _sizes(self, capacity: int) -> tuple[int, int, int]:
        """The points of the training, validation and test rules."""
        training = points_for(capacity, self.dimension)
        validation, test = max(training // 2, FEWEST_HELD_OUT), max(training, FEWEST_HELD_OUT)
        if self.quadrature is not None:
            training = len(self.quadrature.weights)
        if self.max_evaluations is None:
            return training, validation, test
        if self.quadrature is not None:
            share = (self.max_evaluations - training) // 2
        else:
            share = self.max_evaluations // BUDGET_PARTS
        most_training = self.max_evaluations - 2 * share
        return min(training, most_training), min(validation, share), min(test, share)

    def _training_rule(self, count: int, key: PRNGKeyArray) -> NormRule:
        if self.quadrature is None:
            return NormRule.sobol(self.domain, count, key)
        points, weights = self.quadrature.points, self.quadrature.weights
        return NormRule(points, weights / weights.sum(), thinned=False)


def require_fitting_rule(quadrature: Any, domain: Domain) -> None:
    """Refuse a rule that cannot define a norm on `domain`."""
    require_instance("quadrature", quadrature, Quadrature, "domain.gauss(cells=32)")
    if quadrature.dimension != domain.dimension:
        raise ValueError(
            f"quadrature has points of dimension {quadrature.dimension}, but the domain has "
            f"dimension {domain.dimension}"
        )
    if is_traced(quadrature, domain):
        return
    weights = np.asarray(quadrature.weights)
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"quadrature has weights from {weights.min()} to {weights.max()}; a norm needs weights "
            "that are not negative and not all zero"
        )


@jax.jit
def _setting(domain: Domain, key: PRNGKeyArray) -> tuple[Array, Array, Array, tuple[Array, ...]]:
    center, scale = jax.lax.stop_gradient(domain.coordinates())
    return center, scale, jnp.exp(domain.log_volume / 2), tuple(jax.random.split(light_key(key), 3))


@jax.jit
def _objectives(
    rules: list[tuple[Term, ...]], frame: Frame, output_scale: Array | None
) -> list[Objective]:
    if output_scale is None:
        output_scale = natural_scale(rules[0][0])
    moved = functools.partial(Term.in_coordinates, center=frame.center, scale=frame.scale)
    return [scaled_objective(tuple(map(moved, terms)), output_scale) for terms in rules]


@jax.jit
def _merged(first: Objective, second: Objective) -> Objective:
    """Both objectives at once, with every point counting alike."""
    terms = tuple(
        term.with_weights(term.weights * (part.rows / (first.rows + second.rows)))
        for part in (first, second)
        for term in part.terms
    )
    return Objective(terms, first.output_scale)
