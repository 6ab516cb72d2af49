"""The variation norm K1(D), bracketed from both sides."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.analysis.closed_forms import in_working_precision, scalar_values
from jaxnn.analysis.duality import pursue
from jaxnn.analysis.membership import as_atoms, coordinates_of
from jaxnn.analysis.supremum import certified_bound
from jaxnn.core.checks import is_traced, positive_number, random_key, to_device, whole_number
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.ridge import as_dictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.domains.sobol import sobol_points
from jaxnn.greedy.corrective import Corrected
from jaxnn.greedy.driver import greedy
from jaxnn.greedy.method import Method
from jaxnn.greedy.schedule import capacity_for
from jaxnn.networks.activations import ReLU
from jaxnn.problems.function import FunctionProblem
from jaxnn.problems.objective import Objective

POINTS, MOST_POINTS = {1: 1024, 2: 2048}, 4096
# The budget of the fit stays this factor above what seems to be enough.
HEADROOM = 1.003
# A network's sum may fall this share short of the proven bound before it is ruled out.
TOLERATED = 0.005
# Where a fit just under the lower bound is already within rtol, this share more is ample.
AMPLE = 0.05


class VariationNorm(eqx.Module):
    """A bracket on the K1(D) norm of f.

    `lower` is proven if `rigorous`; otherwise its supremum over the atoms was only searched for.
    `upper` is the sum of |a_i| of `network`, whose L2 distance from f is `distance`. It bounds the
    norm of a function that close to f, and is infinite if `lower` rules that sum out.
    `estimate` extrapolates to distance zero: above `upper`, it says that a smaller `rtol` and more
    `neurons` would raise both ends.
    """

    lower: Float[Array, ""]
    upper: Float[Array, ""]
    estimate: Float[Array, ""]
    network: Any
    distance: Float[Array, ""]
    relative_distance: Float[Array, ""]
    rigorous: bool = eqx.field(static=True)

    def __repr__(self) -> str:
        return (
            f"VariationNorm(lower {float(self.lower):.5g} "
            f"({'rigorous' if self.rigorous else 'not proven'}), upper {float(self.upper):.5g} "
            f"by {self.network.width} atoms at relative distance {self.relative_distance:.2g}, "
            f"estimate {float(self.estimate):.4g})"
        )


def variation_norm(
    f: Any,
    domain: Domain,
    dictionary: Any,
    *,
    key: PRNGKeyArray | None = None,
    neurons: int = 384,
    rtol: float = 1e-4,
) -> VariationNorm:
    """Bracket the least M for which `f` is in M times the closed convex hull of the +-atoms.

    The network behind `upper` grows until its relative distance from `f` is `rtol`, or it has
    `neurons` atoms. A `ShallowNetwork` as `f` starts from its own path norm, at distance zero.
    This is host work, done in float64 whatever JAX's setting.
    """
    problem, dictionary = FunctionProblem(f, domain), as_dictionary(dictionary)
    dictionary.require_order(0)
    options = {
        "neurons": whole_number("neurons", neurons),
        "rtol": positive_number("rtol", rtol),
        "progress": False,
    }
    if is_traced(problem, dictionary, key, rtol):
        raise TypeError("variation_norm is host work: call it outside jit, vmap and grad")
    with jax.enable_x64(True):
        problem, dictionary = in_working_precision((problem, dictionary))
        bracket = _bracket(problem, dictionary, random_key(key), options)
    as_set = lambda leaf: to_device(np.asarray(leaf))
    return jax.tree.map(lambda leaf: as_set(leaf) if leaf.dtype.kind == "f" else leaf, bracket)


def _bracket(
    problem: FunctionProblem, dictionary: Dictionary, key: PRNGKeyArray, options: dict[str, Any]
) -> VariationNorm:
    f, domain, keys = problem.f, problem.domain, jax.random.split(key, 3)
    center, scale = coordinates_of(dictionary, domain)
    capacity = max(2 * capacity_for(options["neurons"]) // 3, 32)
    count = POINTS.get(domain.dimension, MOST_POINTS)
    if domain.dimension == 1 and getattr(dictionary, "activation", None) == ReLU(0):
        count = 3 * capacity // 4  # A staircase needs a step between every two points.
    points = _dual_points(domain, count, keys[0])
    values = scalar_values(f, points)
    size = np.abs(values).max() or 1.0
    weights = to_device(np.full(len(points), 1 / len(points)))
    term = Term(points, weights, to_device(values[:, None] / size)).in_coordinates(center, scale)
    pursuit = pursue(dictionary, term, capacity, keys[1])
    proven = certified_bound(dictionary, term, pursuit.witnesses)
    searched = size * pursuit.witnesses[-1].estimate
    lower = searched if proven is None else size * proven
    estimate = budget = max(size * pursuit.norm, lower)
    if pursuit.relative_error <= options["rtol"]:
        budget = min(budget, (1 + AMPLE) * max(searched, lower))

    own, upper, errors = as_atoms(f, domain, dictionary), np.inf, (to_device(0), to_device(0))
    if own is not None:
        network, upper = dictionary.network(*own, center, scale), float(jnp.abs(own[1]).sum())
        estimate = min(estimate, upper)
    if upper > (1 + TOLERATED) * estimate or own is None:
        first = pursuit.fit if pursuit.fit.count < options["neurons"] else None
        method = _RisingBudget(to_device(HEADROOM * (budget or size)), first)
        best = greedy(problem, dictionary, key=keys[2], method=method, throw=False, **options)
        if own is None or lower <= best.l1_norm.sum() < upper:
            network, upper = best.network, float(best.l1_norm.sum())
            errors = (best.error, best.relative_error)
    if proven is not None and lower > (1 + TOLERATED) * upper:
        upper = np.inf
    lower, estimate = to_device(min(lower, upper)), to_device(estimate)
    return VariationNorm(lower, to_device(upper), estimate, network, *errors, proven is not None)


def _dual_points(domain: Domain, count: int, key: PRNGKeyArray) -> Array:
    """Sobol points, drawn towards the boundary, where good weights have most of their mass."""
    cube = np.array(sobol_points(count, domain.cube_dimension, key))
    if isinstance(domain, Box) or (isinstance(domain, Ball) and domain.dimension == 1):
        cube = np.sin(np.pi / 2 * cube) ** 2
    elif isinstance(domain, Ball):
        cube[:, 0] = np.sin(np.pi / 2 * cube[:, 0])
    return domain.from_cube(to_device(cube))


class _Rising(eqx.Module):
    fit: Corrected
    budget: Float[Array, " 1"]


class _RisingBudget(Method):
    """Fully corrective steps, with a budget that is raised whenever it proves too small.

    It starts from the atoms of `first`, if there are any.
    """

    first_budget: Float[Array, ""]
    first: Combination | None

    def start(
        self, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> _Rising:
        if self.first is not None and len(start.atoms) < len(self.first.atoms) <= capacity:
            start = dataclasses.replace(self.first, coefficients=0 * self.first.coefficients)
        spent = jnp.abs(start.coefficients).sum(axis=0)
        budget = jnp.maximum(self.first_budget / objective.output_scale, spent)
        return _Rising(Corrected.of(objective, dictionary, start, capacity), budget)

    def step(
        self,
        objective: Objective,
        dictionary: Dictionary,
        state: _Rising,
        room: Array,
        key: PRNGKeyArray,
    ) -> _Rising:
        fit = state.fit.after(objective, dictionary, state.budget, room, key)
        means = fit.pressure
        needed = (means.held + means.squared_error) / jnp.where(means.reach > 0, means.reach, 1)
        rise = (needed > 1) & (means.held > 0.5 * means.reach)
        means = jax.tree.map(lambda mean: jnp.where(rise, 0, mean), means)
        budget = state.budget * jnp.where(rise, HEADROOM * needed, 1)
        return _Rising(dataclasses.replace(fit, pressure=means), budget)

    def combination(self, state: _Rising) -> Combination:
        return state.fit.iterate.combination
