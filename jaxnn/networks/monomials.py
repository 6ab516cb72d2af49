"""Monomials as central differences of neurons: exact for ReLU^k, and to any order if smooth.

A set of neurons is a matrix of rows (w, b) and a vector of coefficients, in NumPy.
"""

import math
from collections.abc import Sequence

import jax
import numpy as np

from jaxnn.core.checks import epsilon, to_device
from jaxnn.networks.activations import AbstractActivation

# Differences of a higher order than this keep no digit.
HIGHEST_SMOOTH_DEGREE = 10
TRIAL_BIASES = np.linspace(-2, 2, 17)
TRIAL_STEPS = 2.0 ** -np.arange(0, 24, 0.5)
USELESS_ERROR = 0.05


def central_difference(powers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights of the derivative with these orders along the axes, for a unit step."""
    used = np.flatnonzero(powers)
    orders = np.asarray(powers, int)[used]
    counts = np.array(list(np.ndindex(*orders + 1)), int)
    nodes = np.zeros((len(counts), len(powers)))
    nodes[:, used] = orders / 2 - counts
    weights = [(-1) ** row.sum() * math.prod(map(math.comb, orders, row)) for row in counts]
    return nodes, np.array(weights, float)


def exact_monomial(powers: Sequence[int], k: int) -> tuple[np.ndarray, np.ndarray]:
    """ReLU^k neurons whose sum is z^powers on all of R^d; the degree must be at most k >= 1."""
    # The k-th difference of (w . (z, 1))^k in w is exact. Its nodes come in opposite pairs, and
    # t^k = relu(t)^k + (-1)^k relu(-t)^k, so each neuron serves twice.
    rows, weights = central_difference([*powers, k - sum(powers)])
    nonzero = rows.any(axis=1)
    return rows[nonzero], 2 * weights[nonzero] / math.factorial(k)


def smooth_monomials(
    exponents: Sequence[Sequence[int]],
    activation: AbstractActivation,
    order: int = 2,
    step: float | None = None,
    bias: float | None = None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each of `exponents`, neurons whose sum is z^powers + O(step^order) on [-1, 1]^d.

    A step or bias that is not given is the one of least error, rounding included.
    """
    degrees = [sum(powers) for powers in exponents]
    if max(degrees) > HIGHEST_SMOOTH_DEGREE:
        raise ValueError(
            f"a monomial of degree {max(degrees)} is lost to rounding with {activation}: the "
            f"limit is {HIGHEST_SMOOTH_DEGREE}, and ReLU(2) is exact for any degree"
        )
    settings = {m: _setting(activation, m, order, step, bias) for m in set(degrees)}
    neurons = []
    for powers, degree in zip(exponents, degrees, strict=True):
        (h, b, derivative), (nodes, weights) = settings[degree], _extrapolated(powers, order)
        rows = np.column_stack([h * nodes, np.full(len(nodes), b)])
        neurons.append((rows, weights / (h**degree * derivative)))
    return neurons


def merged(neurons: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of several sets of neurons, and a column of coefficients for each set."""
    rows, places = np.unique(np.vstack([rows for rows, _ in neurons]), axis=0, return_inverse=True)
    sets = np.repeat(np.arange(len(neurons)), [len(weights) for _, weights in neurons])
    coefficients = np.zeros((len(rows), len(neurons)))
    np.add.at(coefficients, (places, sets), np.concatenate([weights for _, weights in neurons]))
    return rows, coefficients


def _extrapolated(powers: Sequence[int], order: int) -> tuple[np.ndarray, np.ndarray]:
    """Richardson's combination of the central differences with steps 1, 2, ..., order / 2."""
    nodes, weights = central_difference(powers)
    steps = range(1, order // 2 + 1)
    factors = [
        math.prod(t**2 / (t**2 - s**2) for t in steps if t != s) / s ** sum(powers) for s in steps
    ]
    return np.concatenate([s * nodes for s in steps]), np.outer(factors, weights).ravel()


def _setting(
    activation: AbstractActivation,
    degree: int,
    order: int,
    step: float | None,
    bias: float | None,
) -> tuple[float, float, float]:
    """The step and bias that reproduce t^degree best, and the activation's derivative there."""
    biases = TRIAL_BIASES if bias is None else np.array([bias])
    steps = TRIAL_STEPS if step is None else np.array([step])
    nodes, weights = _extrapolated([degree], order)
    t = np.linspace(-1, 1, 7)
    arguments = biases[:, None, None, None] + steps[:, None, None] * t[:, None] * nodes[:, 0]
    with jax.ensure_compile_time_eval():
        slopes = np.asarray(activation.derivative(to_device(biases), degree), np.float64)
        values = np.asarray(activation(to_device(arguments)), np.float64)
    noise = epsilon() * (np.abs(values) + np.abs(arguments)) @ np.abs(weights) / 4
    with np.errstate(all="ignore"):
        divisors = slopes[:, None, None] * steps[:, None] ** degree
        errors = (np.abs(values @ weights / divisors - t**degree) + noise / abs(divisors)).max(2)
    errors = np.where(np.isfinite(errors), errors, np.inf)
    best = np.unravel_index(errors.argmin(), errors.shape)
    if errors[best] > (USELESS_ERROR if step is None else np.finfo(float).max):
        raise ValueError(
            f"{activation} cannot make a monomial of degree {degree}: its derivative of that "
            f"order is zero, or rounding leaves an error of {errors[best]:.2g}. It must be smooth "
            "and no polynomial; a higher order or float64 helps against rounding"
        )
    return float(steps[best[1]]), float(biases[best[0]]), float(slopes[best[0]])
