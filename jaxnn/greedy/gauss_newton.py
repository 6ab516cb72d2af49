"""The Gauss-Newton matrix of the atoms' parameters, with the coefficients projected out.

This is Kaufman's form of the variable projection method of Golub and Pereyra.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import (
    diagonal,
    matmul,
    panel_products,
    project,
    stable_cholesky,
    symmetric_matrix,
    triangular_inverse,
    unit_rows,
)
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.problems.objective import GRAM_WIDTH, Objective

# The matrix only shapes the step, so a sample of the points will do. The gradient uses them all.
POINTS_PER_UNKNOWN, FEWEST_POINTS = 4, 3072
# In rounding units: the noise in a difference of Gram matrices, relative to their diagonal.
GRAM_NOISE = 64


class Model(NamedTuple):
    """The quadratic model for moving the atoms `moving`, each along its own `tangents`.

    Unknowns are ordered tangent by tangent. `sizes` holds the norm of each atom's derivatives,
    times that of its coefficients. Adding its `offsets` of the atoms takes the span off a slope.
    """

    moving: Int[Array, " m"]
    tangents: Float[Array, "q m p"]
    matrix: Float[Array, "q*m q*m"]
    sizes: Float[Array, " m"]
    offsets: Float[Array, "q*m capacity"] | None


def gauss_newton(
    objective: Objective, dictionary: Dictionary, at: Combination, moving: Int[Array, " m"]
) -> Model:
    """The model at `at`: inner products of the derivatives' parts outside the atoms' span."""
    capacity, movers = len(at.atoms), at.atoms[moving]
    tangents = _tangents(dictionary, movers)
    along = lambda tangent: jax.jvp(dictionary.normalised, (movers,), (tangent,))[1]
    used = jnp.concatenate([at.in_use, jnp.tile(at.in_use[moving], len(tangents))])
    sample = _sample(objective, max(POINTS_PER_UNKNOWN * len(used), FEWEST_POINTS))
    changes = lax.optimization_barrier(jax.vmap(along)(tangents))

    def projected(mixing: Array | None) -> tuple[Array, ...]:
        gram = _gram(sample, dictionary, at.atoms, movers, changes, mixing)
        gram = jnp.where(used[:, None] & used[None, :], gram, 0)
        inverse = triangular_inverse(stable_cholesky(gram[:capacity, :capacity]))
        inside = matmul(inverse.T, gram[:capacity, capacity:])
        squares = diagonal(gram)[capacity:]
        outside = gram[capacity:, capacity:] - matmul(inside.T, inside)
        noise = jnp.diag(GRAM_NOISE * epsilon(gram.dtype) * squares)
        return outside + noise, squares, jnp.vstack([inverse.T, -matmul(inverse, inside).T])

    outside, squares, mixing = projected(None)
    if dictionary.needs_all_digits:
        # Smooth derivatives lie almost in the span, so a second pass takes the span off first.
        outside = projected(jnp.where(at.in_use[None, :], mixing, 0))[0]
    coefficients = jnp.tile(at.coefficients[moving], (len(tangents), 1))
    sizes = (squares * jnp.sum(coefficients**2, axis=1)).reshape(len(tangents), -1).mean(axis=0)
    matrix = outside * matmul(coefficients, coefficients.T)
    # The sample may all but miss a kinked atom, whose offsets would then be huge.
    offsets = mixing[capacity:] if dictionary.needs_all_digits else None
    return Model(moving, tangents, matrix, jnp.sqrt(sizes), offsets)


def _tangents(dictionary: Dictionary, atoms: Array) -> Float[Array, "q m p"]:
    """An orthonormal basis of the ways in which each atom can change."""
    count, parameters = atoms.shape
    axes = jnp.eye(parameters, dtype=atoms.dtype)[:, None, :]
    if not (isinstance(dictionary, RidgeDictionary) and dictionary.unit_directions):
        return jnp.broadcast_to(axes, (parameters, count, parameters))
    # A direction has no use for a change of length. Reflect it onto the first axis, and drop that.
    directions = unit_rows(atoms.at[:, -1].set(0))
    mirrors = unit_rows(directions + jnp.where(atoms[:, :1] < 0, -1, 1) * axes[0])
    return axes[1:] - 2 * mirrors.T[1:, :, None] * mirrors[None]


def _sample(objective: Objective, points: int) -> Objective:
    few = objective.thinned(points)
    terms = tuple(
        part.with_weights(part.weights * (len(whole.weights) / len(part.weights)))
        for part, whole in zip(few.terms, objective.terms, strict=True)
    )
    return dataclasses.replace(few, terms=terms)


def _gram(
    objective: Objective,
    dictionary: Dictionary,
    atoms: Array,
    movers: Array,
    changes: Array,
    mixing: Array | None,
) -> Array:
    """Inner products among all the atoms, followed by the derivatives of `movers` in `changes`.

    `mixing` gives sums of the atoms: first those that replace them, then one for each derivative.
    """
    size = len(atoms) + len(changes) * len(movers)

    def summand(chunk: Term) -> Array:
        rows = [dictionary.apply(atoms, chunk).T, _derivatives(dictionary, movers, changes, chunk)]
        if mixing is not None:
            mixed = matmul(mixing, rows[0])
            rows = [mixed[: len(atoms)], rows[1] + mixed[len(atoms) :]]
        return panel_products(jnp.concatenate(rows) * jnp.sqrt(chunk.weights)[None, :])

    return symmetric_matrix(objective.total(summand, GRAM_WIDTH), size)


def _derivatives(dictionary: Dictionary, atoms: Array, changes: Array, chunk: Term) -> Array:
    """One row over the points for each change of each atom."""
    copies, changes = len(changes), changes.reshape(-1, atoms.shape[1])
    if isinstance(dictionary, RidgeDictionary) and chunk.operator is None:
        # The same as below, without the transposes that cost a quarter of a step in 10 dimensions.
        lifted = jnp.column_stack([chunk.points, jnp.ones_like(chunk.weights)])
        slopes = dictionary.activation.derivative(project(atoms, lifted))
        rates = project(changes, lifted).reshape(copies, *slopes.shape)
        return (slopes[None] * rates).reshape(len(changes), -1)
    # An atom depends on its own row alone, so one tangent serves all of them.
    rows = lambda atoms: dictionary.apply(atoms, chunk).T
    return jax.jvp(rows, (jnp.tile(atoms, (copies, 1)),), (changes,))[1]
