"""Backward elimination: which atoms the others can best make up for."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnn.core.linear_algebra import diagonal, matmul, triangular_inverse
from jaxnn.dictionaries.dictionary import Combination


def without_weakest(
    factor: Float[Array, "n n"],
    full: Combination,
    most: Int[Array, ""],
    price: Float[Array, ""] | Float[Array, " n"] | float = jnp.inf,
) -> tuple[Combination, Int[Array, " n"]]:
    """`full` less up to `most` atoms, and the slots that those left came from.

    Atoms go one at a time, the cheapest first, if that raises the objective by less than their
    `price`. `factor` is the Cholesky factor of their Gram matrix.
    """

    def costs(state: tuple[Bool[Array, " n"], Array, Array]) -> Array:
        kept, inverse, coefficients = state
        pivots = jnp.maximum(diagonal(inverse), jnp.finfo(inverse.dtype).tiny)
        rises = jnp.sum(coefficients**2, axis=1) / pivots
        return jnp.where(kept & (rises < price), rises, jnp.inf)

    def dropped(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (kept, inverse, coefficients), slot = state, jnp.argmin(costs(state))
        shares = inverse[slot] / inverse[slot, slot]
        return (
            kept.at[slot].set(False),
            inverse - jnp.outer(shares, inverse[slot]),
            coefficients - jnp.outer(shares, coefficients[slot]),
        )

    root = triangular_inverse(factor)
    going = lambda state: (costs(state).min() < jnp.inf) & (full.count - state[0].sum() < most)
    start = (full.in_use, matmul(root, root.T), full.coefficients)
    kept, _, coefficients = lax.while_loop(going, dropped, start)
    order = jnp.argsort(~kept, stable=True)
    packed = lambda rows: jnp.where(kept[:, None], rows, 0)[order]
    count = kept.sum().astype(full.count.dtype)
    return Combination(packed(full.atoms), packed(coefficients), count), order
