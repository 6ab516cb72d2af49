"""Solving again for the outer coefficients of a network."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import random_key, require_instance
from jaxnn.core.memory import require_memory
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.greedy.coefficients import projected
from jaxnn.greedy.schedule import capacity_for
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Frame, Problem


def refit(network: Any, problem: Problem, *, key: PRNGKeyArray | None = None) -> ShallowNetwork:
    """`network` with the coefficients that are best for `problem`; its neurons do not move.

    Nearly dependent neurons do no harm, and the result is differentiable in the problem's data.

    >>> ramps = jaxnn.ShallowNetwork([[1], [-1]], [0, 0], [0, 0], jaxnn.ReLU())
    >>> problem = jaxnn.FunctionProblem(lambda x: 3 * jnp.abs(x[0]), jaxnn.Box(-1, 1))
    >>> refit(ramps, problem).coefficients.round(4).tolist()
    [3.0, 3.0]
    """
    require_instance("network", network, ShallowNetwork, "solution.network")
    require_instance("problem", problem, Problem, "jaxnn.FunctionProblem(f, domain)")
    if network.dimension != problem.dimension:
        raise ValueError(
            f"the network has {network.dimension} inputs, but the problem has {problem.dimension}"
        )
    dictionary = RidgeDictionary(network.activation)
    problem = problem.for_dictionary(dictionary)
    dictionary.require_order(problem.order)
    require_memory(f"refitting {network.width} neurons", 6 * network.width**2)
    split = next(problem.splits([capacity_for(network.width)], random_key(key)))
    coefficients = _solve(network, dictionary, split.complete or split.training, split.frame)
    return dataclasses.replace(network, coefficients=coefficients)


@eqx.filter_jit
def _solve(
    network: ShallowNetwork, dictionary: Dictionary, objective: Objective, frame: Frame
) -> Array:
    network = jax.lax.stop_gradient(network)
    weights = network.weights * (frame.scale / network.scale)[None, :]
    biases = network.preactivations(frame.center[None, :])[0]
    zeros = jnp.zeros((network.width, objective.outputs), weights.dtype)
    start = Combination(jnp.column_stack([weights, biases]), zeros, jnp.asarray(network.width))
    coefficients = projected(objective, dictionary, start, True).coefficients
    return (coefficients * objective.output_scale[None, :]).reshape(-1, *frame.output_shape)
