"""Polynomials as networks: exactly by ReLU^k, and to any order by a smooth activation."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnn.core.checks import finite_array, positive_number, whole_number
from jaxnn.core.memory import require_memory
from jaxnn.networks.activations import AbstractActivation, ReLU, require_activation
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.monomials import exact_monomial, merged, smooth_monomials
from jaxnn.networks.polynomials import polynomial_count
from jaxnn.networks.shallow import ShallowNetwork

Powers = tuple[int, ...]


def polynomial_network(
    coefficients: Any,
    activation: AbstractActivation,
    *,
    center: Any = 0,
    scale: Any = 1,
    order: int = 2,
    step: float | None = None,
    bias: float | None = None,
) -> ShallowNetwork | DeepNetwork:
    """The polynomial in z = (x - center) / scale with `coefficients[powers]` before z^powers.

    `coefficients` is a dict from tuples of powers to numbers or vectors, or an array with one axis
    for each variable. ReLU(k) is exact on all of R^d: shallow up to degree k, and above it, for
    k >= 2, with ceil(log_k degree) hidden layers. A smooth activation gives a shallow network of
    differences about `bias`, with an error of O(step^order) for z in [-1, 1]^d. By default the step
    and the bias are those of least error.

    >>> network = polynomial_network({(2, 1): 3, (0, 0): 1}, ReLU(3))
    >>> round(float(network([2.0, -1.0])), 3)
    -11.0
    """
    require_activation(activation)
    exponents, values = _terms(coefficients)
    degree = max(map(sum, exponents))
    if isinstance(activation, ReLU) and degree > activation.k:
        if activation.k < 2:
            raise ValueError(
                f"no {activation} network equals a polynomial of degree {degree}: use ReLU(2) or "
                "a higher power, or approximate it on a domain"
            )
        return _deep(exponents, values, activation, center, scale)
    if isinstance(activation, ReLU):
        rows, outer = exact_polynomials(exponents, activation.k)
    else:
        if whole_number("order", order, minimum=2) % 2:
            raise ValueError(f"central differences have an even order, got {order}")
        step = None if step is None else float(positive_number("step", step))
        bias = None if bias is None else float(finite_array("bias", bias))
        _require_room(exponents, 0, order)
        rows, outer = merged(smooth_monomials(exponents, activation, int(order), step, bias))
    return ShallowNetwork(rows[:, :-1], rows[:, -1], outer @ values, activation, center, scale)


def exact_polynomials(exponents: list[Powers], k: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows (w, b) of at most 2 binom(d + k, k) ReLU^k neurons, and a column for each monomial."""
    from scipy.linalg import qr  # Slow to import.

    d = len(exponents[0])
    if k == 0:
        return np.eye(d + 1)[d:], np.ones((1, 1))
    _require_room(exponents, k)
    rows, outer = merged([exact_monomial(powers, k) for powers in exponents])
    count = polynomial_count(d, k)
    if len(rows) <= 2 * count:
        return rows, outer
    # More powers (w . z + b)^k than their space has dimensions: keep the most independent ones.
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    rows, outer = rows / lengths, outer * lengths**k
    factors = np.array(list(itertools.combinations_with_replacement(range(d + 1), k)))
    expansions = rows.T[factors].prod(axis=1)
    kept = qr(expansions, mode="r", pivoting=True)[1][:count]
    outer = np.linalg.lstsq(expansions[:, kept], expansions @ outer / 2)[0]
    return np.vstack([rows[kept], -rows[kept]]), np.vstack([outer, (-1) ** k * outer])


def _deep(
    exponents: list[Powers], values: Any, activation: ReLU, center: Any, scale: Any
) -> DeepNetwork:
    """Each layer multiplies up to k monomials of the one before. They are found from the last."""
    k, d = activation.k, len(exponents[0])
    weights, biases = [values.reshape(len(values), -1).T], [np.zeros(values[0].size)]
    variables = [tuple(row) for row in np.eye(d, dtype=int).tolist()]
    while True:
        first = max(map(sum, exponents)) <= k
        products = [_factors(powers, k) for powers in exponents]
        inputs = variables if first else sorted(set(itertools.chain(*products)))
        rows, outer = exact_polynomials([tuple(map(p.count, inputs)) for p in products], k)
        weights[:1], biases[:0] = [rows[:, :-1], weights[0] @ outer.T], [rows[:, -1]]
        if first:
            return DeepNetwork(weights, biases, activation, center, scale, values.ndim == 1)
        exponents = inputs


def _factors(powers: Powers, k: int) -> list[Powers]:
    """At most k monomials of nearly equal degree whose product has these powers."""
    axes = np.repeat(np.arange(len(powers)), powers)
    parts = [part for part in np.array_split(axes, k) if len(part)]
    return [tuple(np.bincount(part, minlength=len(powers)).tolist()) for part in parts]


def _terms(coefficients: Any) -> tuple[list[Powers], Any]:
    """The powers of the monomials, and their coefficients as (m,) or (m, c)."""
    if hasattr(coefficients, "mapparms"):  # Any of NumPy's polynomial series.
        coefficients = coefficients.convert(kind=np.polynomial.Polynomial).coef
    if isinstance(coefficients, np.poly1d):
        coefficients = coefficients.coef[::-1]
    if isinstance(coefficients, Mapping):
        exponents = [
            tuple(whole_number("each power", power, minimum=0) for power in np.ravel(powers))
            for powers in coefficients
        ]
        values = finite_array("coefficients", list(coefficients.values()))
    else:
        array = finite_array("coefficients", coefficients)
        exponents, values = list(np.ndindex(array.shape or 1)), array.reshape(-1)
    if len(set(map(len, exponents))) != 1 or not exponents[0] or values.ndim > 2:
        raise ValueError(
            "coefficients must map tuples of d powers each to numbers or vectors, such as "
            f"{{(2, 1): 3.0, (0, 0): 1.0}}, got {coefficients!r:.80}"
        )
    if isinstance(values, np.ndarray):
        present = np.flatnonzero(values.reshape(len(values), -1).any(axis=1))
        if not len(present):
            return [(0,) * len(exponents[0])], values[:1]
        return [exponents[row] for row in present], values[present]
    return exponents, values


def _require_room(exponents: list[Powers], k: int, order: int = 2) -> None:
    stencils = ((*powers, max(k - sum(powers), 0)) for powers in exponents)
    neurons = order // 2 * sum(math.prod(power + 1 for power in row) for row in stencils)
    numbers = 3 * neurons * (len(exponents[0]) + len(exponents))
    require_memory(f"a polynomial of {len(exponents)} terms in {neurons} neurons", numbers)
