"""Which arrays of a network are trained, and how it is called on a batch."""

import inspect
import numbers
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.devices import on_own_rows
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.network import Network
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.slopes import require_slope

INPUT_MAP = ("center", "scale")


def split_parameters(network: Any, frozen: Any) -> tuple[Any, Any]:
    """The floating-point arrays to train, and all the rest: `eqx.combine` joins them again."""
    trained = _trainable(network)
    if frozen is not None:
        nothing = lambda part: jax.tree.map(lambda _: False, part)
        trained = eqx.tree_at(_selector(network, frozen), trained, replace_fn=nothing)
    parameters, fixed = eqx.partition(network, trained)
    if not jax.tree.leaves(parameters):
        raise ValueError("there is nothing to train: no floating-point array is left unfrozen")
    is_layered = isinstance(network, ShallowNetwork | DeepNetwork)
    if not is_layered or jax.tree.leaves(layers(parameters)[:-1]):
        require_slope(getattr(network, "activation", None), "train")
    return parameters, fixed


def layers(network: ShallowNetwork | DeepNetwork) -> list[tuple[Any, ...]]:
    """The weights, and then any biases, of each layer from input to output."""
    if isinstance(network, ShallowNetwork):
        return [(network.weights, network.biases), (network.coefficients,)]
    return list(zip(network.weights, network.biases, strict=True))


def predictions(network: Any, x: Array, key: PRNGKeyArray | None = None) -> Array:
    """The network at each row of `x`. A module that draws random numbers gets keys from `key`."""
    if isinstance(network, Network):
        return on_own_rows(network.on_rows, x)
    if not draws_random_numbers(network):
        return jax.vmap(network)(x)
    keys = jax.random.split(jax.random.key(0) if key is None else key, len(x))
    return jax.vmap(lambda row, key: network(row, key=key))(x, keys)


def draws_random_numbers(network: Any) -> bool:
    """Whether the call demands a `key`, or takes one and has dropout to use it."""
    key = inspect.signature(type(network).__call__).parameters.get("key")
    is_dropout = lambda part: isinstance(part, eqx.nn.Dropout)
    has_dropout = any(map(is_dropout, jax.tree.leaves(network, is_leaf=is_dropout)))
    return key is not None and (key.default is key.empty or has_dropout)


def _trainable(tree: Any) -> Any:
    """True at each floating-point array but a network's center and scale, however deep it sits."""

    def mark(path: Any, part: Any) -> Any:
        if isinstance(part, Network):
            return _trainable(part)
        is_input_map = isinstance(tree, Network) and getattr(path[0], "name", "") in INPUT_MAP
        return eqx.is_inexact_array(part) and not is_input_map

    is_inner_network = lambda part: isinstance(part, Network) and part is not tree
    return jax.tree.map_with_path(mark, tree, is_leaf=is_inner_network)


def _selector(network: Any, frozen: Any) -> Any:
    if callable(frozen):
        return frozen
    chosen = np.atleast_1d(frozen).tolist()
    is_layered = isinstance(network, ShallowNetwork | DeepNetwork)
    if not is_layered or not all(isinstance(layer, numbers.Integral) for layer in chosen):
        raise TypeError(
            "frozen must be a function that picks parts, such as lambda net: net.layers[0], or "
            f"layer numbers for a ShallowNetwork or DeepNetwork; got {frozen!r:.80}"
        )
    count = len(layers(network))
    if not all(-count <= layer < count for layer in chosen):
        raise ValueError(f"frozen is {chosen}, but the network's layers are 0 to {count - 1}")
    chosen = {layer % count for layer in chosen}
    return lambda network: [array for layer in chosen for array in layers(network)[layer]]
