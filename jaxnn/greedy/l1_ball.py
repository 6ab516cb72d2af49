"""Least squares under a bound on the sum of |a_i|, by Mehrotra's interior point method.

First-order methods stall on Gram matrices of nearly dependent atoms; this takes about twenty
Cholesky factorisations whatever the conditioning.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul, stable_cholesky

MOST_STEPS = 80
TO_BOUNDARY = 0.99


class _Point(NamedTuple):
    """a = p - q. `primal` is (p, q, unspent budget), and `dual` holds their multipliers."""

    a: Array
    primal: Array
    dual: Array


def minimise_in_l1_ball(
    gram: Float[Array, "n n"], loads: Float[Array, " n"], budget: Float[Array, ""]
) -> Float[Array, " n"]:
    """The a with sum |a_i| <= budget that minimises a.Ga / 2 - loads.a; idle atoms get zero."""
    n, unit = len(loads), epsilon(loads.dtype)
    squares = jnp.where(diagonal(gram) > 0, diagonal(gram), 1)
    # In these units the best single atom has coefficient one and gains about one.
    alone = jnp.minimum(jnp.abs(loads) / squares, budget)
    best = jnp.argmax(alone * jnp.abs(loads))
    size, pull = (jnp.where(alone[best] > 0, v[best], 1) for v in (alone, jnp.abs(loads)))
    gram = (gram + jnp.diag(4 * unit * squares)) * (size / pull)
    loads, budget = loads / pull, budget / size

    def step(state: tuple[_Point, Array]) -> tuple[_Point, Array]:
        new = _improved(gram, loads, state[0])
        finite = jnp.isfinite(new.primal @ new.dual + new.a.sum())
        kept = _Point(*(jnp.where(finite, *pair) for pair in zip(new, state[0], strict=True)))
        return kept, jnp.where(finite, state[1] + 1, MOST_STEPS)

    def unfinished(state: tuple[_Point, Array]) -> Array:
        return (state[0].primal @ state[0].dual > unit**1.6) & (state[1] < MOST_STEPS)

    price = 2 * jnp.abs(loads).max(keepdims=True) + 1
    start = _Point(
        jnp.zeros_like(loads),
        jnp.full(2 * n + 1, budget / (2 * n + 1)),
        jnp.concatenate([price - loads, price + loads, price]),
    )
    a, _, dual = lax.while_loop(unfinished, step, (start, jnp.array(0)))[0]
    idle = jnp.abs(a) * diagonal(gram) < jnp.minimum(dual[:n], dual[n:-1])
    return jnp.where(idle, 0, size * a)


def _improved(gram: Array, loads: Array, point: _Point) -> _Point:
    """One predictor and one corrector, with p and q eliminated from Newton's equations."""
    n, (a, primal, dual) = len(loads), point
    ratio, slope = primal / dual, matmul(gram, a) - loads
    up, down, total = ratio[:n], ratio[n:-1], ratio[:n] + ratio[n:-1]
    infeasible = dual - dual[-1] - jnp.concatenate([slope, -slope, jnp.zeros(1, a.dtype)])
    factor = (stable_cholesky(gram + jnp.diag(1 / total)), False)
    signs, slack = (up - down) / total, 2 * up * (down / total)
    along_price = cho_solve(factor, signs)

    def newton(wanted: Array) -> tuple[_Point, Array]:
        free = wanted / dual + ratio * infeasible
        both = free[:n] * (down / total) + free[n:-1] * (up / total)
        at_fixed_price = cho_solve(factor, (free[:n] - free[n:-1]) / total)
        price = (2 * both.sum() + signs @ at_fixed_price + free[-1]) / (
            2 * slack.sum() + signs @ along_price + ratio[-1]
        )
        da, both = at_fixed_price - price * along_price, both - slack * price
        unspent = (free[-1] - ratio[-1] * price)[None]
        dx = jnp.concatenate([both + up / total * da, both - down / total * da, unspent])
        dz = (wanted - dual * dx) / primal
        fastest = jnp.maximum((-dx / primal).max(), (-dz / dual).max())
        return _Point(da, dx, dz), TO_BOUNDARY / jnp.maximum(fastest, TO_BOUNDARY)

    products = primal * dual
    guess, length = newton(-products)
    left = (primal + length * guess.primal) @ (dual + length * guess.dual) / products.sum()
    change, length = newton(left**3 * products.mean() - products - guess.primal * guess.dual)
    return _Point(*(old + length * new for old, new in zip(point, change, strict=True)))
