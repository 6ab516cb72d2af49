"""Differential operators on ridge functions, whose derivatives are ridges too."""

import functools

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import project
from jaxnn.dictionaries.terms import Term
from jaxnn.networks.activations import AbstractActivation


def preactivations(atoms: Float[Array, "n d+1"], z: Float[Array, "N d"]) -> Float[Array, "N n"]:
    """w.z + b for each row (w, b) at each point."""
    return project(z, atoms[:, :-1]) + atoms[None, :, -1]


def apply_to_ridges(
    activation: AbstractActivation, atoms: Float[Array, "n d+1"], term: Term
) -> Float[Array, "N n"]:
    """The term's operator on each sigma(w.z + b) at every point of its rule."""
    t = preactivations(atoms, term.points)
    if term.operator is None:
        return activation(t)
    parts = (
        activation.derivative(t, part.order) * part.symbol(atoms[:, :-1]) for part in term.operator
    )
    return functools.reduce(jnp.add, parts)
