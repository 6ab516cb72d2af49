"""Differential operators on ridge functions, whose derivatives are ridges too."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import matmul, project
from jaxnn.dictionaries.terms import Term
from jaxnn.networks.activations import AbstractActivation


def preactivations(atoms: Float[Array, "n d+1"], z: Float[Array, "N d"]) -> Float[Array, "N n"]:
    """w.z + b for each row (w, b) at each point."""
    return project(z, atoms[:, :-1]) + atoms[None, :, -1]


def apply_to_ridges(
    activation: AbstractActivation, atoms: Float[Array, "n d+1"], term: Term
) -> Float[Array, "N n"]:
    """The term's operator on each sigma(w.z + b) at every point of its rule."""
    return _applied(activation, preactivations(atoms, term.points), atoms, term, lambda s: s)


def correlate_ridges(
    activation: AbstractActivation, atoms: Float[Array, "n d+1"], term: Term
) -> Float[Array, "n c"]:
    """The term's value on each ridge, laid out so that its gradient is one product."""
    lifted = jnp.pad(term.points.T, ((0, 1), (0, 0)), constant_values=1)
    t = matmul(atoms, lax.optimization_barrier(lifted))
    rows = _applied(activation, t, atoms, term, jnp.transpose)
    return matmul(rows, term.weights[:, None] * term.values)


def _applied(
    activation: AbstractActivation,
    t: Array,
    atoms: Array,
    term: Term,
    laid_out: Callable[[Array], Array],
) -> Array:
    if term.operator is None:
        return activation(t)
    parts = (
        activation.derivative(t, part.order) * laid_out(part.symbol(atoms[:, :-1]))
        for part in term.operator
    )
    return functools.reduce(jnp.add, parts)
