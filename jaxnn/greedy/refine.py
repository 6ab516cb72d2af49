"""Refining a shallow network that came from anywhere."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import device_integer, is_traced, random_key, whole_number
from jaxnn.core.gradients import without_gradient
from jaxnn.core.linear_algebra import matmul, unit_rows
from jaxnn.core.progress import progress_bar
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.greedy.coefficients import projected, with_gradient
from jaxnn.greedy.refinement import (
    DEFAULT_STEPS,
    Refined,
    Refinement,
    refined,
    require_room_to_refine,
    rule_capacity,
)
from jaxnn.greedy.refit import posed_for
from jaxnn.greedy.schedule import capacity_for
from jaxnn.networks.activations import AbstractActivation, ReLU
from jaxnn.networks.network import standardised
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.slopes import require_slope
from jaxnn.networks.taylor import as_shallow
from jaxnn.problems.problem import Problem, Split


def refine(
    network: Any,
    problem: Problem,
    *,
    key: PRNGKeyArray | None = None,
    steps: int = DEFAULT_STEPS,
    progress: bool | None = None,
) -> ShallowNetwork:
    """`network` with all its weights moved to suit `problem`, in at most that many `steps`.

    Each step is a damped Gauss-Newton step on the inner weights, with the outer ones solved for.
    The result is the best on points that were not fitted, or `network` if nothing beats it there.
    Its width, center and scale stay. On Ctrl-C the `KeyboardInterrupt` carries `.network`.

    >>> ramp = jaxnn.ShallowNetwork([[1]], [0], [1], jaxnn.ReLU())
    >>> problem = jaxnn.FunctionProblem(lambda x: jnp.maximum(x[0] - 0.3, 0), jaxnn.Box(-1, 1))
    >>> moved = refine(ramp, problem)
    >>> round(float(-moved.biases[0] / moved.weights[0, 0]), 4)
    0.3
    """
    network = as_shallow(network)
    require_slope(network.activation, "refine")
    dictionary, key = _FreeRidges(network.activation), random_key(key)
    problem = posed_for(network, dictionary, problem)
    budget = device_integer(whole_number("steps", steps))
    capacity = capacity_for(network.width)
    require_room_to_refine(problem, capacity)
    split = next(problem.splits([rule_capacity(problem, capacity)], key))
    outputs = int(np.prod(network.coefficients.shape[1:]))
    if outputs != split.training.outputs:
        raise ValueError(
            f"the network has {outputs} outputs, but the problem has {split.training.outputs}"
        )

    def result(best: Refined) -> ShallowNetwork:
        final = best.combination
        if split.complete is not None:
            final = projected(split.complete, dictionary, final, False)
        if is_traced(split):
            objective = split.complete or split.training
            final = with_gradient(objective, dictionary, final, jnp.array(False), final.count, key)
        return _as_network(network, split, final, best.improved)

    task = Refinement(dictionary, split.training, split.validation, budget, key)
    task, start = without_gradient((task, _as_atoms(network, split, capacity)))
    latest: list[Refined] = []

    def watch(best: Refined) -> None:
        latest[:] = [best]
        bar.update()

    try:
        with progress_bar(steps, " refining steps", progress) as bar:
            return result(refined(task, start, budget, jnp.array(False), watch)[0])
    except KeyboardInterrupt as interrupt:
        interrupt.network = result(latest[-1]) if latest else network  # type: ignore[attr-defined]
        raise


class _FreeRidges(RidgeDictionary):
    """Ridges with no bounds on their weights. Scaling a ReLU^k row changes only its coefficient."""

    def __init__(self, activation: AbstractActivation) -> None:
        super().__init__(activation)

    def normalised(self, atoms: Array) -> Array:
        return unit_rows(atoms) if isinstance(self.activation, ReLU) else atoms


def _varying_inputs(split: Split) -> Array:
    """Which inputs are not constant: the problem says nothing about the weights of the others."""
    return jnp.any(jnp.stack([(t.points != 0).any(axis=0) for t in split.training.terms]), axis=0)


@eqx.filter_jit
def _as_atoms(network: ShallowNetwork, split: Split, capacity: int) -> Combination:
    stretch = jnp.where(_varying_inputs(split), split.frame.scale / network.scale, 0)
    biases = network.preactivations(split.frame.center[None, :])[0]
    atoms = jnp.column_stack([network.weights * stretch[None, :], biases])
    coefficients = network.coefficients.reshape(network.width, -1)
    coefficients = coefficients / split.training.output_scale[None, :]
    if isinstance(network.activation, ReLU):
        lengths = jnp.linalg.norm(atoms, axis=1, keepdims=True)
        atoms, coefficients = unit_rows(atoms), coefficients * lengths**network.activation.k
    return Combination(atoms, coefficients, jnp.int32(network.width)).with_capacity(capacity)


@eqx.filter_jit
def _as_network(
    network: ShallowNetwork, split: Split, final: Combination, improved: Array
) -> ShallowNetwork:
    frame, atoms = split.frame, final.atoms[: network.width]
    weights = atoms[:, :-1] * (network.scale / frame.scale)[None, :]
    weights = jnp.where(_varying_inputs(split)[None, :], weights, 0)
    center = standardised(frame.center[None, :], network.center, network.scale)[0]
    coefficients = final.coefficients[: network.width] * split.training.output_scale[None, :]
    moved = dataclasses.replace(
        network,
        weights=weights,
        biases=atoms[:, -1] - matmul(weights, center),
        coefficients=coefficients.reshape(network.coefficients.shape),
    )
    return either(improved, moved, network)
