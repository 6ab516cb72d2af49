"""What all networks share: input handling, and a compiled call on any batch of points."""

import abc
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import (
    checked_array,
    finite_array,
    float_dtype,
    is_traced,
    real_array,
    to_device,
)
from jaxnn.core.devices import on_own_rows
from jaxnn.core.memory import require_memory


class Network(eqx.Module):
    """A function of points in R^d. Call it on one point (d,) or on a batch (..., d)."""

    @property
    @abc.abstractmethod
    def dimension(self) -> int:
        """The number of inputs, d."""

    @abc.abstractmethod
    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        """The values at N points, in bounded memory."""

    def __call__(self, x: Any) -> Array:
        return _call(self, as_array(x))

    def __hash__(self) -> int:
        # jax.jit(network) hashes the network, and arrays have no hash.
        return id(self)


@jax.jit
def _call(network: Network, x: Array) -> Array:
    return on_batch(network.on_rows, x, network.dimension)


def output_shape(network: Network) -> tuple[int, ...]:
    """The shape of the network's value at one point."""
    point = jax.ShapeDtypeStruct((1, network.dimension), float_dtype())
    return _call.eval_shape(network, point).shape[1:]


def as_array(x: Any) -> Any:
    """Points as something that a compiled function takes as one argument."""
    if isinstance(x, jax.Array) or (type(x) is np.ndarray and x.dtype.kind == "f"):
        return x
    return real_array("x", x)


def on_batch(function: Any, x: Array, dimension: int) -> Array:
    """Apply a function of (N, d) rows to points of shape (..., d).

    In one dimension the last axis may be left out, unless it would have length one.
    """
    if dimension == 1 and x.shape[-1:] != (1,) and x.ndim <= 1:
        x = x[..., None]
    if x.shape[-1:] != (dimension,):
        raise ValueError(
            f"x must have shape ({dimension},) or (..., {dimension}) for a network of "
            f"{dimension} inputs, got {x.shape}"
        )
    rows = x.reshape(-1, dimension).astype(jnp.result_type(x, float))
    values = on_own_rows(function, rows)
    require_memory(f"a result of shape {values.shape}", values.size)
    return values.reshape(x.shape[:-1] + values.shape[1:])


def parameter(name: str, value: Any) -> Array:
    """A network parameter as a floating-point JAX array; JAX arrays keep their precision."""
    checked = checked_array(name, value)
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jnp.floating):
        return value
    return to_device(checked)


def input_map(center: Any, scale: Any, like: Array, dimension: int) -> tuple[Array, Array]:
    """`center` and `scale` as (d,) arrays with the dtype of `like`."""
    arrays = {"center": finite_array("center", center), "scale": finite_array("scale", scale)}
    for name, array in arrays.items():
        if array.shape not in ((), (1,), (dimension,)):
            raise ValueError(
                f"{name} must be a number or have shape ({dimension},), got {array.shape}"
            )
    if not is_traced(arrays["scale"]) and not arrays["scale"].all():
        raise ValueError(f"scale must not be zero, got {scale}")
    spread = functools.partial(_per_axis, dtype=like.dtype, dimension=dimension)
    return spread(arrays["center"]), spread(arrays["scale"])


def _per_axis(array: Any, dtype: Any, dimension: int) -> Array:
    if is_traced(array):
        return jnp.broadcast_to(array, (dimension,)).astype(dtype)
    return jax.device_put(np.broadcast_to(array, (dimension,)).astype(dtype))


def standardised(x: Float[Array, "N d"], center: Array, scale: Array) -> Float[Array, "N d"]:
    """(x - center) / scale. The map is never trained, so it takes no gradient."""
    center, scale = jax.lax.stop_gradient((center, scale))
    return (x - center[None, :]) / scale[None, :]
