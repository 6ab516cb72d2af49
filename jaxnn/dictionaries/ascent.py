"""Improving candidate atoms by gradient steps on their correlation with the residual."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import unit_rows
from jaxnn.core.sums import across_devices, largest_across_devices
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.dictionaries.terms import Residual

FIRST_STEP, AFTER_GAIN, AFTER_LOSS = 0.3, 1.3, 0.4


def ascend(
    dictionary: Dictionary,
    atoms: Float[Array, "n p"],
    residual: Residual,
    steps: int,
    metric: Float[Array, " p"],
) -> Float[Array, "n p"]:
    """The best of `steps` trials for each atom, each with its own step length.

    `metric` gives the natural size of a change in each parameter.
    """

    def strength(atoms: Array) -> tuple[Array, Array]:
        size = jnp.sum(dictionary.correlate(dictionary.normalised(atoms), residual) ** 2, axis=1)
        return size.sum(), size

    def attempt(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        atoms, size, heading, length = state
        trial = dictionary.normalised(atoms + length * heading)
        slope, trial_size = jax.grad(strength, has_aux=True)(trial)
        slope = across_devices(slope) * metric[None, :]
        steepest = jnp.maximum(
            jnp.abs(slope).max(axis=1, keepdims=True), jnp.finfo(size.dtype).tiny
        )
        gained = (trial_size > size)[:, None]
        return (
            jnp.where(gained, trial, atoms),
            jnp.where(gained[:, 0], trial_size, size),
            jnp.where(gained, unit_rows(slope / steepest) * metric[None, :], heading),
            length * jnp.where(gained, AFTER_GAIN, AFTER_LOSS).astype(length.dtype),
        )

    # The first trial does not move: it measures the atoms as they are.
    column = jnp.ones((len(atoms), 1), atoms.dtype)
    start = (atoms, -column[:, 0], jnp.zeros_like(atoms), FIRST_STEP / AFTER_GAIN * column)
    return lax.fori_loop(0, steps, attempt, start)[0]


def for_search(residual: Residual, dtype: Any) -> Residual:
    """The residual at unit size and in `dtype`. A search only ranks atoms, so float32 can do."""
    sizes = [jnp.abs(term.weights[:, None] * term.values).max() for term in residual]
    largest = largest_across_devices(functools.reduce(jnp.maximum, sizes))
    largest = jnp.where(largest > 0, largest, 1)
    scaled = tuple(term.with_values(term.values / largest) for term in residual)
    return jax.tree.map(lambda leaf: leaf.astype(dtype), scaled)
