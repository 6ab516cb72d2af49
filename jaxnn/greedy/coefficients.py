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

from jaxnn.core.linear_algebra import matmul, stable_cholesky, triangular_inverse
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.problems.objective import Objective


def gram_factor(
    objective: Objective, dictionary: Dictionary, combination: Combination, accurate: bool
) -> Array:
    """A triangle R with R'R the Gram matrix of the atoms in use, slightly damped.

    One pass over the points resolves half the digits. With `accurate`, a second pass over the
    atoms as the first factor combines them resolves nearly all.
    """
    atoms, used = combination.atoms, combination.in_use[:, None]
    factor = stable_cholesky(jnp.where(used & used.T, objective.gram(dictionary, atoms, atoms), 0))
    if not accurate:
        return factor
    inverse = jnp.where(used, triangular_inverse(factor), 0)

    def summand(chunk: Term) -> Array:
        combined = matmul(dictionary.apply(atoms, chunk), inverse)
        return matmul(combined.T, chunk.weights[:, None] * combined)

    gram = objective.total(summand, len(atoms))
    damping = 16 * jnp.finfo(gram.dtype).eps * jnp.eye(len(gram), dtype=gram.dtype)
    return matmul(stable_cholesky(gram + damping), factor)


@eqx.filter_jit
def projected(
    objective: Objective, dictionary: Dictionary, start: Combination, accurate: bool
) -> Combination:
    """The atoms of `start` with their least-squares coefficients; differentiable.

    It corrects the coefficients of `start`, so what the damping leaves undecided stays as it was.
    """
    fixed, start = lax.stop_gradient((objective, start))
    factor = gram_factor(fixed, dictionary, start, accurate)

    def corrected(current: Combination, _: Any) -> tuple[Combination, None]:
        slopes = dictionary.correlate(current.atoms, objective.residual(dictionary, current))
        change = cho_solve((factor, False), jnp.where(current.in_use[:, None], slopes, 0))
        return dataclasses.replace(current, coefficients=current.coefficients + change), None

    return lax.scan(corrected, start, length=3 if accurate else 2)[0]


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
