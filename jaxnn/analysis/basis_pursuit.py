"""The least sum of |a_i| with A a = y, by Mehrotra's interior point method.

A general solver such as HiGHS takes minutes on these dense matrices. Stopping inside the feasible
set has a second use: the dual is then well centred, and overshoots little between the columns.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.domains.simplices import ROUNDING

MOST_STEPS = 60
TO_BOUNDARY = 0.95
SKETCH = 32
# How many times the way to the least Euclidean norm the coefficients may be spread.
FARTHEST = 100
SIGNS = np.array([[1.0], [-1.0]])


class Cheapest(NamedTuple):
    """The `coefficients`, their `cost` with that of the misfit, and a `dual` with |A'dual| < 1.

    `spread` fits with the least Euclidean norm. `leverage` is high for a column that no other can
    replace, however small its coefficient.
    """

    coefficients: np.ndarray
    cost: float
    dual: np.ndarray
    spread: np.ndarray
    leverage: np.ndarray

    def spending(self, budget: float) -> np.ndarray | None:
        """Coefficients that fit as well, spread out until their sum is `budget`, if it can be."""
        from scipy.optimize import brentq  # Slow to import.

        moved = lambda t: self.coefficients + t * (self.spread - self.coefficients)
        excess = lambda t: np.abs(moved(t)).sum() - budget
        return moved(brentq(excess, 0, FARTHEST)) if excess(0) <= 0 <= excess(FARTHEST) else None


def basis_pursuit(matrix: np.ndarray, y: np.ndarray, misfit: float, gap: float) -> Cheapest:
    """Minimise |a|_1 + |y - A a|^2 / (2 misfit^2), until the duality gap is that share of it."""
    from scipy.linalg import cho_solve, solve_triangular  # Slow to import.

    scaled = np.empty_like(matrix)

    def factored(scales: np.ndarray) -> tuple[np.ndarray, bool]:
        np.multiply(matrix, np.sqrt(scales), out=scaled)
        normal = scaled @ scaled.T
        # The shift keeps rows that are dependent to rounding from breaking the factorisation.
        normal.flat[:: len(y) + 1] = np.diagonal(normal) * (1 + ROUNDING * len(y)) + misfit**2
        # SciPy's own BLAS threads would fight NumPy's for the cores, at half the speed.
        return np.linalg.cholesky(normal).T, False

    def newton(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
        """The step that changes parts * slack by `wanted`, and how far each may follow it."""
        missing = y - misfit**2 * dual - matrix @ np.subtract(*(parts + wanted / slack))
        d_dual = cho_solve(factor, missing, check_finite=False)
        d_slack = -SIGNS * (d_dual @ matrix)
        d_parts = (wanted - parts * d_slack) / slack
        return d_parts, d_slack, d_dual, _length(parts, d_parts), _length(slack, d_slack)

    # a is the difference of two positive parts, and slack is 1 -+ A'dual.
    scales = np.ones(matrix.shape[1])
    factor = factored(scales)
    spread = cho_solve(factor, y) @ matrix
    parts = np.maximum(SIGNS * spread, 0) + np.abs(spread).mean()
    slack, dual = np.ones_like(parts), np.zeros(len(y))
    for _ in range(MOST_STEPS):
        products = parts * slack
        if products.sum() <= gap * parts.sum():
            break
        scales = (parts / slack).sum(axis=0)
        factor = factored(scales)
        d_parts, d_slack, _, primal_length, dual_length = newton(-products)
        d_parts, d_slack = primal_length * d_parts, dual_length * d_slack
        left = np.mean((parts + d_parts) * (slack + d_slack))
        aim = max(left**2 / products.mean(), gap * parts.mean() / 2)
        d_parts, d_slack, d_dual, primal_length, dual_length = newton(
            aim - products - d_parts * d_slack
        )
        parts = parts + primal_length * d_parts
        slack, dual = slack + dual_length * d_slack, dual + dual_length * d_dual
    a = parts[0] - parts[1]
    cost = np.abs(a).sum() + misfit**2 * (dual @ dual) / 2
    # A few random combinations of the rows estimate the leverage well enough to rank by.
    sketch = np.random.default_rng(0).normal(size=(len(y), SKETCH))
    leverage = scales * np.sum((solve_triangular(factor[0], sketch).T @ matrix) ** 2, axis=0)
    return Cheapest(a, float(cost), dual, spread, leverage)


def _length(positive: np.ndarray, change: np.ndarray) -> float:
    return TO_BOUNDARY / max(float((-change / positive).max()), TO_BOUNDARY)
