"""Cosine and arcsine as polynomials, which vectorise where XLA calls a scalar routine.

Angles are in turns, so that taking away whole periods is exact.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial import Chebyshev, Polynomial

TURN = 2 * math.pi
# The terms that reach rounding level, by the bytes of the dtype.
SINE_TERMS, ARCSINE_TERMS = {4: 5, 8: 9}, {4: 8, 8: 19}


@jax.custom_jvp
def cos_turns(turns: Array) -> Array:
    """cos(2 pi turns), to an absolute error of a few roundings."""
    to_zero = 0.25 - jnp.abs(turns - jnp.round(turns))
    terms = SINE_TERMS[max(turns.dtype.itemsize, 4)]
    return to_zero * horner(_sine_series(terms), to_zero * to_zero)


@cos_turns.defjvp
def _cos_turns_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return cos_turns(*primals), -TURN * sin_turns(*primals) * tangents[0]


def sin_turns(turns: Array) -> Array:
    """sin(2 pi turns), to an absolute error of a few roundings."""
    return cos_turns(turns - 0.25)


def arcsin_turns(sine: Array) -> Array:
    """arcsin(sine) / (2 pi), with `sine` clipped into (-1, 1)."""
    gap = jnp.maximum(1 - jnp.abs(sine), jnp.finfo(sine.dtype).tiny ** 0.5)
    series = _arcsine_series(ARCSINE_TERMS[sine.dtype.itemsize])
    size = 0.25 - jnp.sqrt(gap) * horner(series, gap)
    return jnp.where(sine < 0, -size, size)


def horner(coefficients: Sequence[Any], x: Array) -> Array:
    """The polynomial with these coefficients, lowest power first."""
    # Even and odd powers form two chains, which a processor works on at once.
    squared = x * x
    even, odd = (
        functools.reduce(lambda total, term: total * squared + term, coefficients[start::2][::-1])
        for start in (0, 1)
    )
    return even + odd * x


@functools.cache
def _sine_series(terms: int) -> list[float]:
    """sin(2 pi v) / v in powers of v^2, for |v| <= 1/4."""
    taylor = [(-1) ** j * TURN ** (2 * j + 1) / math.factorial(2 * j + 1) for j in range(16)]
    return _economised(taylor, 1 / 16, terms)


@functools.cache
def _arcsine_series(terms: int) -> list[float]:
    """arccos(1 - g) / (2 pi sqrt(g)) in powers of g, for 0 <= g <= 1."""
    taylor = [2**0.5 * math.comb(2 * j, j) / (8**j * (2 * j + 1) * TURN) for j in range(48)]
    return _economised(taylor, 1, terms)


def _economised(taylor: list[float], end: float, terms: int) -> list[float]:
    """The series less its highest Chebyshev components on [0, end]."""
    series = np.array(taylor)
    for degree in range(len(series) - 1, terms - 1, -1):
        basis = Chebyshev.basis(degree, [0, end]).convert(kind=Polynomial).coef
        series = series[:-1] - series[-1] / basis[-1] * basis[:-1]
    return series.tolist()
