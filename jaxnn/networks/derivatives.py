"""Derivatives of a network in x: closed forms for shallow ones, forward mode for the rest."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array

from jaxnn.core.checks import require_instance
from jaxnn.core.sums import map_over_points
from jaxnn.networks.network import Network, as_array, on_batch
from jaxnn.networks.shallow import ShallowNetwork

# A guess at the scratch that one point of a general network needs, per derivative.
SCRATCH_PER_DERIVATIVE = 256


def gradient(network: Network, x: Any) -> Array:
    """The gradient at points (..., d): shape (..., d), or (..., c, d) for c outputs."""
    return _derivative(network, x, "gradient")


def hessian(network: Network, x: Any) -> Array:
    """The second derivatives: shape (..., d, d), or (..., c, d, d) for c outputs."""
    return _derivative(network, x, "hessian")


def laplacian(network: Network, x: Any) -> Array:
    """The sum of the unmixed second derivatives, with the shape of `network(x)`."""
    return _derivative(network, x, "laplacian")


def _derivative(network: Network, x: Any, kind: str) -> Array:
    require_instance("network", network, Network, "solution.network")
    return _compiled(network, as_array(x), kind)


@functools.partial(jax.jit, static_argnames="kind")
def _compiled(network: Network, x: Array, kind: str) -> Array:
    on_rows: Any = _closed_form if isinstance(network, ShallowNetwork) else _automatic
    return on_batch(Partial(functools.partial(on_rows, kind=kind), network), x, network.dimension)


def _closed_form(network: ShallowNetwork, x: Array, kind: str) -> Array:
    w = network.weights / jax.lax.stop_gradient(network.scale)[None, :]
    if kind == "gradient":
        order, symbol = 1, w
    elif kind == "hessian":
        order, symbol = 2, w[:, :, None] * w[:, None, :]
    else:
        order, symbol = 2, jnp.sum(w**2, axis=1)
    factors = jax.vmap(jnp.outer)(network.coefficients, symbol)
    columns = factors.shape[1] * factors.shape[2]
    factors = factors.reshape(network.width, columns)
    values = network.combine_derivatives(x, order, factors[:, 0] if columns == 1 else factors)
    return values.reshape(len(x), *network.coefficients.shape[1:], *symbol.shape[1:])


def _automatic(network: Network, x: Array, kind: str) -> Array:
    def at_point(point: Array) -> Array:
        return network.on_rows(point[None])[0]

    def second_along(point: Array, axis: Array) -> Array:
        first = lambda point: jax.jvp(at_point, (point,), (axis,))[1]
        return jax.jvp(first, (point,), (axis,))[1]

    def trace(point: Array) -> Array:
        axes = jnp.eye(len(point), dtype=point.dtype)
        return jax.vmap(second_along, (None, 0))(point, axes).sum(axis=0)

    few_outputs = jax.eval_shape(at_point, jnp.zeros(x.shape[1], x.dtype)).size < x.shape[1]
    first = (jax.jacrev if few_outputs else jax.jacfwd)(at_point)
    derivative = {"gradient": first, "hessian": jax.jacfwd(first), "laplacian": trace}[kind]
    return map_over_points(jax.vmap(derivative), x, SCRATCH_PER_DERIVATIVE * x.shape[1])
