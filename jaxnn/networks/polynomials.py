"""Polynomials on the unit ball as ReLU^k neurons whose kinks lie outside it."""

import functools
import math

import numpy as np

OFFSET_RANGE = (1.25, 2.0)


def polynomial_count(dimension: int, degree: int) -> int:
    """The dimension of the polynomials of at most that degree."""
    return math.comb(dimension + degree, degree)


def constant_neurons(dimension: int, k: int) -> np.ndarray:
    """k + 1 rows (w, b) whose neurons span the constants on the unit ball."""
    rows = np.zeros((k + 1, dimension + 1))
    rows[:, 0], rows[:, -1] = np.resize([1, -1], k + 1), np.linspace(*OFFSET_RANGE[::-1], k + 1)
    return rows


@functools.cache
def polynomial_neurons(dimension: int, k: int) -> np.ndarray:
    """Rows (w, b), with |w| = 1, whose neurons are a basis of degree k on the unit ball.

    They are the most independent of a fixed random pool, by pivoted Cholesky.
    """
    from scipy.linalg.lapack import dpstrf  # Slow to import.

    count = polynomial_count(dimension, k)
    random = np.random.default_rng(0)
    weights = random.standard_normal((2 * count + 64, dimension))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    pool = np.column_stack([weights, random.uniform(*OFFSET_RANGE, len(weights))])
    unit = pool / np.linalg.norm(pool, axis=1, keepdims=True)
    pivots = dpstrf((unit @ unit.T) ** k, tol=0)[1]
    return pool[pivots[:count] - 1]
