"""Maurey's sampling: the mean of n random terms of a sum is within a bound / sqrt(n) of it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.analysis.membership import neurons_in
from jaxnn.core.checks import is_traced, positive_number, random_key, to_device
from jaxnn.core.linear_algebra import row_lengths
from jaxnn.core.memory import require_memory
from jaxnn.core.status import Outcome, Status
from jaxnn.core.sums import sum_over_points
from jaxnn.dictionaries.terms import Term
from jaxnn.domains.domain import Domain
from jaxnn.greedy.solution import ConvergenceError, History, Solution
from jaxnn.networks.activations import ReLU
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.problems.error import error, scaled_root

POINTS = 2**13
MOST_DRAWS, NUMBERS_PER_DRAW = 2**24, 8


class SampledSolution(Solution):
    """A `Solution` from random draws, with a `bound` that was known before they were made.

    The mean of error^2 over keys is at most bound^2; the error for one key may exceed it.
    """

    bound: Float[Array, ""]


def maurey_sample(
    network: Any,
    domain: Domain,
    neurons: int | None,
    rtol: Any,
    key: PRNGKeyArray | None,
    throw: bool = True,
) -> SampledSolution:
    """Draw neurons in proportion to |a_i| |h_i|; a neuron that is drawn again takes no new slot.

    With `neurons` alone there are that many draws. With `rtol` the draws start at the number that
    the bound asks for, and double until the tolerance is met or `neurons` is reached.
    """
    if not isinstance(network, ShallowNetwork):
        raise TypeError(
            f'method="maurey" draws from a ShallowNetwork, got a {type(network).__name__}: '
            "use the default method"
        )
    if rtol is not None and is_traced(network, domain, key, rtol):
        raise TypeError('under jit or vmap, method="maurey" takes neurons= and no rtol=')
    most = neurons or MOST_DRAWS
    if neurons is not None:
        require_memory(f"{most} draws", NUMBERS_PER_DRAW * most)
    rule_key, draw_key, test_key = jax.random.split(random_key(key), 3)
    masses, size = _masses(network, domain, domain.sobol_points(POINTS, key=rule_key))
    goal = jnp.inf if rtol is None else float(positive_number("rtol", rtol)) * float(size)
    draws = most if rtol is None else int(min(float(masses.sum() / (goal or 1)) ** 2 + 1, most))
    while True:
        sampled, count = _drawn(network, masses, draws, draw_key)
        distance = error(network, sampled, domain, key=test_key)
        if rtol is None or distance <= goal or draws == most:
            break
        draws = min(2 * draws, most)
    met = rtol is not None and distance <= goal
    outcome = Outcome.TOLERANCE_MET if met else Outcome.NEURONS_USED
    plain = solution_of(sampled, domain, distance, size, count, outcome)
    fields: dict[str, Any] = vars(plain) | {"success": distance <= goal}
    solution = SampledSolution(**fields, bound=masses.sum() / draws**0.5)
    if throw and rtol is not None and not met:
        raise ConvergenceError(
            f"the relative error is {float(solution.relative_error):.3g} against rtol={rtol} after "
            f"{draws} draws; the default method needs far fewer neurons. The result is this "
            "exception's .solution; pass throw=False to get it without an exception",
            solution,
        )
    return solution


def solution_of(
    network: ShallowNetwork, domain: Domain, distance: Array, size: Array, count: Any, code: Outcome
) -> Solution:
    """The `Solution` of a network that came from no greedy run, for a target of that `size`."""
    heights = jnp.ones(network.width)
    if isinstance(network.activation, ReLU):
        lengths = row_lengths(neurons_in(network, *domain.coordinates())[:, :-1])[:, 0]
        heights = lengths**network.activation.k
    count = jnp.asarray(count, jnp.int32)
    return Solution(
        network,
        distance,
        distance / jnp.where(distance == 0, 1, size),
        count,
        History(count[None], distance[None]),
        Status(jnp.asarray(code.value, jnp.int32)),
        jnp.asarray(True),
        jnp.tensordot(heights, jnp.abs(network.coefficients), 1),
    )


@jax.jit
def _masses(network: ShallowNetwork, domain: Domain, points: Array) -> tuple[Array, Array]:
    """|a_i| |h_i| for each neuron, and the norm of the network, both in L2."""
    weights, root = jnp.full(len(points), 1 / len(points)), jnp.exp(domain.log_volume / 2)
    values = network(points).reshape(len(points), -1)
    summand = lambda chunk: chunk.weights @ network.features(chunk.points) ** 2
    squares = sum_over_points(summand, Term(points, weights, values), network.width)
    sizes = jax.vmap(scaled_root)(network.coefficients.reshape(network.width, -1))
    return root * sizes * jnp.sqrt(squares), root * scaled_root(values, weights[:, None])


def _drawn(
    network: ShallowNetwork, masses: Array, draws: int, key: PRNGKeyArray
) -> tuple[ShallowNetwork, Array]:
    chances = masses / jnp.where(masses.sum() > 0, masses.sum(), 1)
    hits = jnp.bincount(
        jax.random.choice(key, len(masses), (draws,), p=chances), length=len(masses)
    )
    count = jnp.count_nonzero(hits)
    slots = min(draws, len(masses)) if is_traced(count) else int(count)
    hits, kept = jax.lax.top_k(to_device(hits), slots)
    factors = jnp.where(chances[kept] > 0, hits / (draws * chances[kept]), 0)
    coefficients = jax.vmap(jnp.multiply)(factors, network.coefficients[kept])
    parts: dict[str, Any] = {"weights": network.weights[kept], "biases": network.biases[kept]}
    return dataclasses.replace(network, coefficients=coefficients, **parts), count
