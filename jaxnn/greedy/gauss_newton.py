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
from jaxnn.core.linear_algebra import diagonal, matmul, stable_cholesky, triangular_inverse
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.problems.objective import Objective

# The matrix only shapes the step, so a sample of the points will do. The gradient uses them all.
POINTS_PER_UNKNOWN, FEWEST_POINTS = 6, 2048
# A symmetric product in this many panels skips most of its lower half.
PANELS = 4
# In rounding units: the noise in a difference of Gram matrices, relative to their diagonal.
GRAM_NOISE = 64


class Model(NamedTuple):
    """The quadratic model in the parameters of the atoms `moving`, ordered parameter by parameter.

    `sizes` holds the norm of each atom's derivatives, times that of its coefficients.
    """

    moving: Int[Array, " m"]
    matrix: Float[Array, "p*m p*m"]
    sizes: Float[Array, " m"]


def gauss_newton(
    objective: Objective, dictionary: Dictionary, at: Combination, moving: Int[Array, " m"]
) -> Model:
    """The model at `at`: inner products of the derivatives' parts outside the atoms' span."""
    capacity, parameters = at.atoms.shape
    unknowns = capacity + parameters * len(moving)
    sample = _sample(objective, max(POINTS_PER_UNKNOWN * unknowns, FEWEST_POINTS))
    used = jnp.concatenate([at.in_use, jnp.tile(at.in_use[moving], parameters)])
    gram = jnp.where(used[:, None] & used[None, :], _gram(sample, dictionary, at.atoms, moving), 0)
    inverse = triangular_inverse(stable_cholesky(gram[:capacity, :capacity]))
    inside = matmul(inverse.T, gram[:capacity, capacity:])
    squares = diagonal(gram)[capacity:]
    outside = gram[capacity:, capacity:] - matmul(inside.T, inside)
    outside = outside + jnp.diag(GRAM_NOISE * epsilon(gram.dtype) * squares)
    coefficients = jnp.tile(at.coefficients[moving], (parameters, 1))
    sizes = (squares * jnp.sum(coefficients**2, axis=1)).reshape(parameters, -1).mean(axis=0)
    return Model(moving, outside * matmul(coefficients, coefficients.T), jnp.sqrt(sizes))


def _sample(objective: Objective, points: int) -> Objective:
    few = objective.thinned(points)
    terms = tuple(
        part.with_weights(part.weights * (len(whole.weights) / len(part.weights)))
        for part, whole in zip(few.terms, objective.terms, strict=True)
    )
    return dataclasses.replace(few, terms=terms)


def _gram(objective: Objective, dictionary: Dictionary, atoms: Array, moving: Array) -> Array:
    """Inner products among all the atoms, followed by each derivative of those `moving`."""
    movers = atoms[moving]

    def summand(chunk: Term) -> Array:
        roots = jnp.sqrt(chunk.weights)[:, None]
        rows = lambda atoms: (roots * dictionary.apply(atoms, chunk)).T

        def derivative(axis: Array) -> Array:
            # An atom depends on its own row alone, so one tangent serves all of them.
            tangent = jnp.broadcast_to(axis, movers.shape)
            return jax.jvp(lambda a: rows(dictionary.normalised(a)), (movers,), (tangent,))[1]

        derivatives = jax.vmap(derivative)(jnp.eye(atoms.shape[1], dtype=atoms.dtype))
        stacked = jnp.concatenate([rows(atoms), derivatives.reshape(-1, len(roots))])
        return _upper_products(lax.optimization_barrier(stacked))

    upper = jnp.triu(objective.total(summand, 1024))
    return upper + jnp.triu(upper, 1).T


def _upper_products(rows: Array) -> Array:
    """rows @ rows.T, of which only the upper triangle is complete."""
    height = max(-(-len(rows) // PANELS), 256)
    panels = [
        jnp.pad(matmul(rows[start : start + height], rows[start:].T), ((0, 0), (start, 0)))
        for start in range(0, len(rows), height)
    ]
    return jnp.concatenate(panels)
