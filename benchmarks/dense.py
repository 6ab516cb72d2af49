"""The dense baseline: textbook orthogonal greedy in one jitted scan.

Every step draws 1024 fresh random neurons, evaluates each at every Sobol point without storing
them, and adds the one of largest correlation to an incremental QR factorisation.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

import jaxnn

CANDIDATES = 1024
# Candidates meet the points in tiles that stay in cache: the fastest of the layouts tried.
TILE, ACCELERATOR_TILE = 1024, 2**16


def dense_greedy(f, box, k, neurons, points, key):
    """A network of `neurons` ReLU^k neurons fitted to `f` on that many Sobol points of `box`."""
    rule_key, search_key = jax.random.split(key)
    x = box.sobol_points(points, key=rule_key)
    center, scale = box.coordinates()
    atoms, coefficients = dense_fit((x - center) / scale, jax.vmap(f)(x), search_key, k, neurons)
    weights, biases = atoms[:, :-1], atoms[:, -1]
    return jaxnn.ShallowNetwork(weights, biases, coefficients, jaxnn.ReLU(k), center, scale)


@functools.partial(jax.jit, static_argnames=("k", "neurons"))
def dense_fit(z, y, key, k, neurons):
    """The atoms and coefficients for values `y` at points `z` in the unit ball."""
    count, dimension = z.shape
    tile = min(count, TILE if jax.default_backend() == "cpu" else ACCELERATOR_TILE)
    lifted = jnp.concatenate([z.T, jnp.ones((1, count))])
    tiles = lifted.reshape(dimension + 1, -1, tile).swapaxes(0, 1)

    def values(atoms, lifted):
        if dimension > 2:
            t = atoms @ lifted
        else:
            t = sum(atoms[:, axis, None] * lifted[None, axis] for axis in range(dimension + 1))
        return jnp.maximum(t, 0) ** k if k else (t > 0).astype(t.dtype)

    def step(state, inputs):
        basis, residual = state
        slot, (direction_key, offset_key) = inputs[0], jax.random.split(inputs[1])
        weights = jax.random.normal(direction_key, (CANDIDATES, dimension))
        weights /= jnp.linalg.norm(weights, axis=1, keepdims=True)
        biases = jax.random.uniform(offset_key, (CANDIDATES, 1), minval=-1, maxval=1)
        atoms = lax.optimization_barrier(jnp.concatenate([weights, biases], axis=1))
        correlate = lambda part: values(atoms, part[0]) @ part[1]
        correlations = lax.map(correlate, (tiles, residual.reshape(-1, tile))).sum(axis=0)
        atom = atoms[jnp.argmax(jnp.abs(correlations))]
        column, above = values(atom[None], lifted)[0], jnp.zeros(neurons)
        for _ in range(2):
            projection = basis @ column
            column, above = column - projection @ basis, above + projection
        length = jnp.linalg.norm(column)
        column = column / length
        coordinate = column @ residual
        state = basis.at[slot].set(column), residual - coordinate * column
        return state, (atom, above.at[slot].set(length), coordinate)

    inputs = jnp.arange(neurons), jax.random.split(key, neurons)
    _, (atoms, factor, coordinates) = lax.scan(step, (jnp.zeros((neurons, count)), y), inputs)
    return atoms, solve_triangular(factor.T, coordinates)
