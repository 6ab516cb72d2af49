"""Checking the examples that a network is trained on."""

import numbers
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import ENABLE_X64, finite_array, is_traced
from jaxnn.core.data import checked_points, constant_columns
from jaxnn.networks.network import Network
from jaxnn.training.losses import Loss, OfPredictions


class Examples(NamedTuple):
    """Inputs and their targets: an array, a tuple of arrays, or None."""

    x: Array
    y: Any

    def rows(self, rows: Any) -> "Examples":
        """The examples at these indices."""
        return jax.tree.map(lambda array: array.at[rows].get(mode="promise_in_bounds"), self)


def checked_examples(data: Any, network: Any, loss: Loss, dtype: Any, prefix: str = "") -> Examples:
    """`data`, which is (x, y) or (x, y, ...), on the device, with real numbers in `dtype`."""
    if not isinstance(data, tuple | list) or len(data) < 2:
        raise TypeError(f"{prefix}data must be a pair (x, y), got {type(data).__name__}")
    x, name = checked_inputs(data[0], network, f"{prefix}x"), f"{prefix}y"
    y = tuple(data[1:]) if len(data) > 2 else data[1]
    # A user's loss may index with its targets, so whole numbers stay whole.
    convert = _numbers if isinstance(loss, OfPredictions) else finite_array
    if isinstance(y, tuple) and (len(data) > 2 or all(hasattr(part, "shape") for part in y)):
        y = tuple(convert(f"{name}[{index}]", part) for index, part in enumerate(y))
    elif y is not None:
        y = convert(name, y)
    for part in jax.tree.leaves(y):
        if part.shape[:1] != (len(x),):
            raise ValueError(
                f"{prefix}x has {len(x)} rows but {name} has shape {part.shape}: their lengths "
                "must be the same"
            )
    x = _on_device(f"{prefix}x", x, dtype)
    y = loss.targets(network, x, y, name)
    return Examples(x, jax.tree.map(lambda part: _on_device(name, part, dtype), y))


def checked_inputs(x: Any, network: Any, name: str = "x") -> Any:
    """A finite array with one input of `network` in each row."""
    inputs: Any
    if isinstance(network, Network):
        x, inputs = checked_points(x, name), network.dimension
        if not is_traced(x):
            constant_columns(name, x)
    else:
        x, inputs = _numbers(name, x), getattr(network, "in_size", None)
        if x.ndim == 0 or x.size == 0:
            raise ValueError(f"there is no data: {name} has shape {x.shape}")
        inputs = getattr(network, "in_features", inputs)
        x = x[:, None] if x.ndim == 1 and isinstance(inputs, int) else x
    if isinstance(inputs, int) and x.shape[1:] != (inputs,):
        raise ValueError(f"{name} has shape {x.shape}, but the network has {inputs} inputs")
    return x


def held_out(examples: Examples, share: Any, key: PRNGKeyArray) -> tuple[Examples, Examples]:
    """The examples split at random into those to train on and that `share` to validate on."""
    count = len(examples.x)
    if not isinstance(share, numbers.Real):
        raise TypeError(f"validation must be a share or a pair (x, y), got {share!r:.80}")
    if not 0 < float(share) < 1 or count < 2:
        raise ValueError(f"validation must be a share in (0, 1) of 2 or more rows, got {share}")
    size = min(int(np.ceil(float(share) * count)), count - 1)
    order = jax.random.permutation(key, count)
    return examples.rows(order[size:]), examples.rows(order[:size])


def _numbers(name: str, value: Any) -> Any:
    checked = finite_array(name, value)
    kind = (value if isinstance(value, jax.Array) else np.asarray(value)).dtype.kind
    fits = kind in "iu" and (is_traced(checked) or np.abs(checked).max(initial=0) < 2**31)
    return checked.astype(np.int32) if fits else checked


def _on_device(name: str, array: Any, dtype: Any) -> Array:
    if array.dtype.kind == "i":
        return jax.device_put(array)
    if not is_traced(array) and np.abs(array).max(initial=0) > jax.numpy.finfo(dtype).max:
        raise ValueError(f"{name} is too large for the network's {dtype}: {ENABLE_X64}")
    return jax.device_put(array.astype(dtype))
