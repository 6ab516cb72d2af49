"""Checks that turn what a user passes into arrays, or say what is wrong with it."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxnn.core.devices import gathered

ENABLE_X64 = 'call jax.config.update("jax_enable_x64", True) at start-up'


def float_dtype() -> np.dtype:
    """float64 or float32, as JAX is set."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def is_single() -> bool:
    """Whether JAX computes in float32."""
    return float_dtype().itemsize < 8


def epsilon(dtype: Any = None) -> float:
    """The rounding unit of `dtype`, by default of the working precision."""
    return float(jnp.finfo(float_dtype() if dtype is None else dtype).eps)


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is abstract, as under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def real_array(name: str, value: Any) -> Any:
    """`value` as a float64 NumPy array, not yet rounded; a traced value stays traced."""
    array: Any
    if is_traced(value):
        array = gathered(jnp.asarray(value))
    elif np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: drop or fill them first")
    else:
        try:
            array = np.asarray(gathered(value))
            if array.dtype.kind in "OUS":
                array = array.astype(np.float64)
        except (TypeError, ValueError) as cause:
            raise TypeError(f"{name} must be a rectangular array of numbers: {cause}") from cause
    if array.dtype.kind in "cmM":
        raise TypeError(f"{name} has dtype {array.dtype}; it must hold real numbers")
    return array.astype(float_dtype() if is_traced(array) else np.float64)


def finite_array(name: str, value: Any) -> Any:
    """`real_array`, refusing NaN, infinity and what the working precision cannot hold."""
    array = real_array(name, value)
    if is_traced(array) or not (bad := out_of_range(array)).any():
        return array
    index = tuple(int(i) for i in np.argwhere(bad)[0])
    where = f"{name}{list(index)}" if index else name
    if np.isfinite(array[index]):
        raise ValueError(f"{where} is {array[index]}, too large for float32: {ENABLE_X64}")
    raise ValueError(
        f"{where} is {array[index]} ({bad.sum()} of {bad.size} values are NaN or infinite); "
        f"{name} must be finite"
    )


def out_of_range(array: np.ndarray) -> np.ndarray:
    """Which entries are NaN, or infinite in the working precision."""
    largest = np.finfo(float_dtype()).max
    return ~((array <= largest) & (array >= -largest))


def to_device(array: Any) -> jax.Array:
    """A checked array as a JAX array of the working precision."""
    if isinstance(array, jax.Array):
        return array.astype(float_dtype())
    return jax.device_put(np.asarray(array, float_dtype()))


def checked_array(name: str, value: Any) -> Any:
    """`finite_array`, but a finite JAX array of the working precision stays on its device."""
    ready = isinstance(value, jax.Array) and value.dtype == float_dtype() and not is_traced(value)
    if ready and len(value.devices()) == 1 and np.isfinite(np.asarray(value)).all():
        return value
    return finite_array(name, value)


def device_integer(number: int) -> jax.Array:
    """An int32 scalar: as an argument, a new value compiles nothing."""
    return jax.device_put(np.int32(number))


def device_flag(value: bool) -> jax.Array:
    """A boolean scalar: as an argument, a new value compiles nothing."""
    return jax.device_put(np.bool_(value))


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    """`value` as a Python int of at least `minimum`."""
    if is_traced(value):
        raise TypeError(f"{name} sets an array size, so it cannot be traced: make it static")
    number = np.asarray(value)[()]
    if not isinstance(number, numbers.Real) or not float(number).is_integer():
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(float(number))


def one_number(name: str, value: Any) -> Any:
    """`value` as a finite scalar; it may be traced."""
    number = finite_array(name, value)
    if number.ndim:
        raise ValueError(f"{name} must be one number, got shape {number.shape}")
    return number


def positive_number(name: str, value: Any) -> Any:
    """`one_number`, above zero."""
    number = one_number(name, value)
    if not is_traced(number) and number <= 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return number


def random_key(key: Any) -> PRNGKeyArray:
    """`key` as a typed JAX key; None stands for `jax.random.key(0)`."""
    if key is None:
        return jax.random.key(0)
    if hasattr(key, "dtype") and key.dtype == np.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(key)
    if isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        if key.shape:
            raise ValueError(f"key must be one key, got shape {key.shape}: use jax.vmap for many")
        return key
    raise TypeError(f"key must be a JAX key such as jax.random.key(0), got {key!r}")


def require_instance(name: str, value: Any, kind: type, example: str) -> None:
    """Raise a TypeError that shows an `example` unless `value` is a `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__} such as {example}, got {value!r:.80}")


def require_resolved(name: str, position: Any, extent: Any) -> None:
    """Refuse coordinates whose `extent` is lost when numbers near `position` are rounded."""
    if is_traced(position, extent):
        return
    position, extent = np.broadcast_arrays(np.abs(position), extent)
    lost = (extent > 0) & (extent < 8 * epsilon() * position)
    if lost.any():
        axis = int(np.argmax(lost))
        remedy = f", or {ENABLE_X64}" if float_dtype() == np.float32 else ""
        raise ValueError(
            f"{name} spans only {extent[axis]:.3g} around {position[axis]:.9g} on axis {axis}, "
            f"which {float_dtype()} cannot resolve: subtract the offset{remedy}"
        )
