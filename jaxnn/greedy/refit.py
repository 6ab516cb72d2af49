"""Solving again for the outer coefficients of a network."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import block_diag, cho_solve
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import random_key, require_instance
from jaxnn.core.compilation import engine_jit
from jaxnn.core.linear_algebra import diagonal, matmul, stable_cholesky
from jaxnn.core.memory import require_memory
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.greedy.coefficients import projected
from jaxnn.greedy.schedule import capacity_for
from jaxnn.networks.network import standardised
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.taylor import TaylorNetwork, as_shallow
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Frame, Problem

MOST_REFITTED_POLYNOMIAL_NEURONS = 512
# A fit whose squared error is this many times larger on held-out points has used neurons that
# barely meet the fitted ones. It is tried again with these dampings, relative to a typical neuron.
OVERFITTED = 2
DAMPINGS = (1e2, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10, 1e-13)


def refit(network: Any, problem: Problem, *, key: PRNGKeyArray | None = None) -> Any:
    """`network` with the coefficients that are best for `problem`; its neurons do not move.

    Nearly dependent neurons do no harm, and the result is differentiable in the problem's data.
    Where least squares would overfit, a damped solution that validates better is returned.

    The polynomial of a sampled ReLU^k network is written as neurons and refitted with the rest,
    which gives a `ShallowNetwork`. One that would take over 512 neurons stays a polynomial, and
    gets a new factor for each degree.

    >>> ramps = jaxnn.ShallowNetwork([[1], [-1]], [0, 0], [0, 0], jaxnn.ReLU())
    >>> problem = jaxnn.FunctionProblem(lambda x: 3 * jnp.abs(x[0]), jaxnn.Box(-1, 1))
    >>> refit(ramps, problem).coefficients.round(4).tolist()
    [3.0, 3.0]
    """
    if isinstance(network, TaylorNetwork):
        if network.polynomial_width <= MOST_REFITTED_POLYNOMIAL_NEURONS:
            network = as_shallow(network)
    else:
        require_instance("network", network, ShallowNetwork, "solution.network")
    keeps_polynomial = isinstance(network, TaylorNetwork)
    dictionary = RidgeDictionary((network.ridges if keeps_polynomial else network).activation)
    problem = posed_for(network, dictionary, problem)
    require_memory(f"refitting {network.width} neurons", 6 * network.width**2)
    split = next(problem.splits([capacity_for(network.width)], random_key(key)))
    objectives = split.complete or split.training, split.validation
    if keeps_polynomial and split.frame.output_shape:
        raise ValueError(
            "a network that keeps its Taylor part has a scalar output, but the problem's has "
            f"shape {split.frame.output_shape}"
        )
    solve = _refit_taylor if keeps_polynomial else _refit_shallow
    return solve(network, dictionary, objectives, split.frame)


def posed_for(network: Any, dictionary: Dictionary, problem: Problem) -> Problem:
    """`problem` in the form that suits a given network, whose neurons are in `dictionary`."""
    require_instance("problem", problem, Problem, "jaxnn.FunctionProblem(f, domain)")
    if network.dimension != problem.dimension:
        raise ValueError(
            f"the network has {network.dimension} inputs, but the problem has {problem.dimension}"
        )
    problem = problem.for_dictionary(dictionary)
    dictionary.require_order(problem.order)
    return problem


@engine_jit
def _refit_shallow(network: Any, dictionary: Dictionary, objectives: Any, frame: Frame) -> Any:
    coefficients = _solve(_atoms(network, frame), dictionary, *objectives)
    coefficients *= objectives[0].output_scale[None, :]
    return dataclasses.replace(network, coefficients=coefficients.reshape(-1, *frame.output_shape))


@engine_jit
def _refit_taylor(network: Any, dictionary: Dictionary, objectives: Any, frame: Frame) -> Any:
    ridges, scale = network.ridges, objectives[0].output_scale[0]
    dictionary = _RidgesAndParts(dictionary, *lax.stop_gradient((network, frame, scale)))
    atoms = block_diag(_atoms(ridges, frame), jnp.eye(network.polynomial.degree + 1))
    coefficients, factors = jnp.split(_solve(atoms, dictionary, *objectives)[:, 0], [ridges.width])
    changed = lambda network: (network.ridges.coefficients, network.polynomial.factors)
    return eqx.tree_at(changed, network, (scale * coefficients, factors))


class _RidgesAndParts(Dictionary):
    """An atom is a neuron's row, followed by a factor for each part of the network's polynomial."""

    ridges: Dictionary
    taylor: TaylorNetwork
    frame: Frame
    output_scale: Array

    def evaluate(self, atoms: Array, z: Array) -> Array:
        x = self.frame.center[None, :] + self.frame.scale[None, :] * z
        own = standardised(x, self.taylor.ridges.center, self.taylor.ridges.scale)
        rows, factors = jnp.split(atoms, [z.shape[1] + 1], axis=1)
        parts = self.taylor.polynomial.parts(own) / self.output_scale
        return self.ridges.evaluate(rows, z) + matmul(parts, factors.T)

    def _not_searched(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("these atoms are only refitted")

    sample = propose = network = _not_searched


def _atoms(network: ShallowNetwork, frame: Frame) -> Array:
    network = lax.stop_gradient(network)
    weights = network.weights * (frame.scale / network.scale)[None, :]
    return jnp.column_stack([weights, network.preactivations(frame.center[None, :])[0]])


def _solve(
    atoms: Array, dictionary: Dictionary, objective: Objective, validation: Objective
) -> Array:
    zeros = jnp.zeros((len(atoms), objective.outputs), atoms.dtype)
    start = Combination(atoms, zeros, jnp.asarray(len(atoms)))
    fitted = projected(objective, dictionary, start, True)
    # Other kinds integrate exactly, or are not sums of squares.
    if type(objective) is type(validation) is Objective:
        fitted = _without_overfitting(fitted, dictionary, objective, validation)
    return fitted.coefficients


def _without_overfitting(
    fitted: Combination, dictionary: Dictionary, objective: Objective, validation: Objective
) -> Combination:
    def error(rule: Objective, coefficients: Array) -> Array:
        rule, candidate = lax.stop_gradient(
            (rule, dataclasses.replace(fitted, coefficients=coefficients))
        )
        return rule.squared_errors(dictionary, candidate).sum()

    def best_damped() -> Array:
        gram = lax.stop_gradient(objective).gram(dictionary, fitted.atoms)
        loads = dictionary.correlate(fitted.atoms, objective.terms)
        sizes = diagonal(gram)
        typical = jnp.nanmedian(jnp.where(sizes > 0, sizes, jnp.nan))
        ridge = typical * jnp.eye(len(gram), dtype=gram.dtype)

        def attempt(damping: Array) -> tuple[Array, Array]:
            coefficients = cho_solve((stable_cholesky(gram + damping * ridge), False), loads)
            return coefficients, error(validation, coefficients)

        candidates, errors = lax.map(attempt, jnp.asarray(DAMPINGS, gram.dtype))
        best = jnp.argmin(errors)
        return jnp.where(errors[best] < held_out, candidates[best], fitted.coefficients)

    held_out = error(validation, fitted.coefficients)
    overfitted = held_out > OVERFITTED * error(objective, fitted.coefficients)
    coefficients = lax.cond(overfitted, best_damped, lambda: fitted.coefficients)
    return dataclasses.replace(fitted, coefficients=coefficients)
