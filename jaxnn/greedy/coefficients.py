"""Least-squares coefficients for fixed atoms, in bounded memory, and the gradient of a fit."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxnn.core.checks import epsilon
from jaxnn.core.compilation import engine_jit
from jaxnn.core.linear_algebra import matmul, stable_cholesky, triangular_inverse
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.problems.objective import Objective

# Least damping of each correction, relative to what one pass over the points can resolve.
DAMPINGS = (1e-2, 1e-6, 1e-10, 1e-14)


@engine_jit
def projected(
    objective: Objective, dictionary: Dictionary, start: Combination, accurate: bool
) -> Combination:
    """The atoms of `start` with their least-squares coefficients; differentiable.

    It corrects the coefficients of `start`, so what rounding leaves undecided stays as it was.
    One pass over the points resolves half the digits; with `accurate`, a second nearly all.
    """
    if (own := objective.solved(dictionary, start)) is not None:
        return own
    fixed, start = lax.stop_gradient((objective, start))
    used = start.in_use[:, None]
    rough = stable_cholesky(jnp.where(used & used.T, fixed.gram(dictionary, start.atoms), 0))
    inverse = jnp.where(used, triangular_inverse(rough), 0)
    gram = fixed.gram(dictionary, start.atoms, mixing=inverse) if accurate else None

    def corrected(current: Combination, least_damping: Array) -> tuple[Combination, None]:
        residual = objective.residual(dictionary, current)
        change = matmul(inverse.T, dictionary.correlate(current.atoms, residual))
        if gram is not None:
            # Rounding in a large residual would blow up the coefficients of dependent atoms.
            left = dataclasses.replace(fixed, terms=lax.stop_gradient(residual)).squared_norms()
            share = jnp.sqrt(left.sum() / (fixed.squared_norms().sum() + least_damping))
            damping = jnp.maximum(DAMPINGS[0] * share, least_damping) + 16 * epsilon(gram.dtype)
            factor = stable_cholesky(gram + damping * jnp.eye(len(gram), dtype=gram.dtype))
            change = cho_solve((factor, False), change)
        coefficients = current.coefficients + matmul(inverse, change)
        return dataclasses.replace(current, coefficients=coefficients), None

    dampings = jnp.asarray(DAMPINGS if accurate else DAMPINGS[:2], rough.dtype)
    return lax.scan(corrected, start, dampings)[0]


def with_gradient(
    objective: Objective,
    dictionary: Dictionary,
    found: Combination,
    may_fill: Bool[Array, ""],
    limit: Int[Array, ""],
    key: PRNGKeyArray,
) -> Combination:
    """`found` itself, unless it is differentiated: then it is solved for again on `objective`.

    With `may_fill`, spare slots get random atoms first. A target that happens to be simple, or
    zero, would otherwise have a derivative confined to the few atoms that it needs.
    """
    arrays, static = eqx.partition(dictionary, eqx.is_array)
    fixed = (arrays, found.atoms, found.coefficients, found.count, may_fill, limit, key)
    atoms, coefficients, count = _attached(static, objective, fixed)
    return Combination(atoms, coefficients, count.astype(found.count.dtype))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _attached(static: Any, objective: Objective, fixed: tuple[Any, ...]) -> tuple[Array, ...]:
    _, atoms, coefficients, count, *_ = fixed
    return atoms, coefficients, count.astype(atoms.dtype)


@_attached.defjvp
def _attached_jvp(static: Any, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
    objective, (arrays, atoms, coefficients, count, may_fill, limit, key) = primals
    dictionary = eqx.combine(arrays, static)
    slots = jnp.arange(len(atoms))[:, None]
    filled_count = jnp.where(may_fill, limit, count)
    spare = dictionary.sample(len(atoms), objective.dimension, key)
    atoms = jnp.where((slots >= count) & (slots < filled_count), spare, atoms)
    start = Combination(atoms, coefficients, filled_count)

    def solve(objective: Objective) -> tuple[Array, ...]:
        solved = projected(objective, dictionary, start, True).coefficients
        return atoms, solved, filled_count.astype(atoms.dtype)

    return jax.jvp(solve, (objective,), tangents[:1])
