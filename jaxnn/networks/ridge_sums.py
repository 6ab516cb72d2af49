"""The sum over neurons at many points, by the loop that is fastest for its shape."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnn.core.backend import on_cpu
from jaxnn.core.linear_algebra import FUSED_DIMENSION, matmul, padded_to, project
from jaxnn.core.sums import map_over_points

Profile = Callable[[Array], Array]

# Storing no matrix pays for one output, few inputs and enough points to fill its loops.
MOST_FUSED_INPUTS, FEWEST_FUSED_POINTS, NEURONS_PER_PASS = 16, 512, 8
STREAM_WIDTH = 64


def ridge_sum(
    profile: Profile,
    z: Float[Array, "N d"],
    weights: Float[Array, "n d"],
    biases: Float[Array, " n"],
    factors: Float[Array, "n ..."],
) -> Float[Array, "N ..."]:
    """The sum of profile(w_i . z + b_i) factors[i], in bounded memory."""
    count, dimension = z.shape
    fuses = (
        factors.ndim == 1
        and len(factors) >= NEURONS_PER_PASS
        and dimension <= MOST_FUSED_INPUTS
        and (on_cpu() or dimension > FUSED_DIMENSION)  # Below that a card fuses the tiles itself.
        and count >= FEWEST_FUSED_POINTS
    )
    return (_fused if fuses else _tiled)(profile, z, weights, biases, factors)


def _tiled(profile: Profile, z: Array, weights: Array, biases: Array, factors: Array) -> Array:
    def on_chunk(chunk: Array) -> Array:
        values = profile(project(chunk, weights) + biases[None, :])
        return matmul(values, factors)

    return map_over_points(on_chunk, z, 2 * len(weights))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _fused(profile: Profile, z: Array, weights: Array, biases: Array, factors: Array) -> Array:
    return (_streamed if on_cpu() else _reduced)(profile, z, weights, biases, factors)


def _reduced(profile: Profile, z: Array, weights: Array, biases: Array, factors: Array) -> Array:
    """One reduction over the neurons, which a card runs as a single kernel."""

    def on_chunk(chunk: Array) -> Array:
        pairs = zip(*lax.optimization_barrier((weights.T, chunk.T)), strict=True)
        t = sum((w[:, None] * axis[None, :] for w, axis in pairs), biases[:, None])
        return jnp.sum(profile(t) * factors[:, None], axis=0)

    return map_over_points(on_chunk, z, len(weights) // 4)


def _streamed(profile: Profile, z: Array, weights: Array, biases: Array, factors: Array) -> Array:
    """A few neurons at a time over a run of points, so that no matrix is ever stored."""
    passes = -(-len(weights) // NEURONS_PER_PASS)
    spare = (0, passes * NEURONS_PER_PASS - len(weights))
    # Spare neurons repeat the last, since the profile need not be finite at zero.
    neurons = jnp.pad(jnp.column_stack([weights, biases]), (spare, (0, 0)), mode="edge")
    neurons = jnp.column_stack([neurons, padded_to(factors, len(neurons))])

    def on_chunk(chunk: Array) -> Array:
        axes = chunk.T

        def add(total: Array, group: Array) -> tuple[Array, None]:
            for i in range(NEURONS_PER_PASS):
                t = sum((group[i, j] * axes[j] for j in range(len(axes))), group[i, -2])
                total = total + group[i, -1] * profile(t)
            return total, None

        zero = jnp.zeros(len(chunk), jnp.result_type(chunk, neurons))
        return lax.scan(add, zero, neurons.reshape(passes, NEURONS_PER_PASS, -1))[0]

    return map_over_points(on_chunk, z, STREAM_WIDTH)


@_fused.defjvp
def _fused_jvp(
    profile: Profile, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    # Derivatives in the weights are sums over points, which matrix products do best.
    return jax.jvp(functools.partial(_tiled, profile), primals, tangents)
