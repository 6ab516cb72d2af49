"""Sums, stacks and compositions of networks. All are exact, and work under `jit` and `grad`.

Shallow and deep networks of one activation merge into a single such network. Others give a
composite that evaluates its parts.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn.core.checks import finite_array, require_instance, whole_number
from jaxnn.core.memory import require_memory
from jaxnn.networks.activations import ReLU
from jaxnn.networks.composites import NetworkChain, NetworkStack, NetworkSum
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.layers import from_shallow, joined, stacked, to_shallow
from jaxnn.networks.monomials import exact_monomial, merged, smooth_monomials
from jaxnn.networks.network import Network, output_shape
from jaxnn.networks.shallow import ShallowNetwork


def as_deep(network: Network) -> DeepNetwork:
    """A shallow, sparse or mesh network as a `DeepNetwork` with the same neurons."""
    if isinstance(network, DeepNetwork):
        return network
    if isinstance(network, ShallowNetwork):
        return from_shallow(network)
    if hasattr(network, "dense"):
        return network.dense()
    raise TypeError(
        "network must be a shallow, deep, sparse or mesh network, with one activation; got "
        f"{type(network).__name__}"
    )


def add_networks(*networks: Network) -> Any:
    """The sum of networks with the same inputs and outputs.

    >>> ramp = ShallowNetwork([[1]], [0], [1], ReLU())
    >>> absolute = add_networks(ramp, change_input(ramp, -1))
    >>> absolute.width, float(absolute([-3.0]))
    (2, 3.0)
    """
    networks = _alike(networks)
    shapes = [_output_shape(network) for network in networks]
    if len(set(shapes)) > 1:
        raise ValueError(f"the networks of a sum need outputs of one shape, got {shapes}")
    if not _mergeable(networks):
        return NetworkSum(networks)
    return _merged_sum(networks, shapes[0])


def stack_networks(*networks: Network) -> Any:
    """One network whose vector of outputs lists those of all the networks."""
    networks = _alike(networks)
    return _side_by_side(networks) if _mergeable(networks) else NetworkStack(networks)


def scale_network(network: Network, factor: Any) -> Any:
    """The network times a number, or times one number for each output."""
    factor, shape = finite_array("factor", factor), _output_shape(network)
    if factor.shape not in ((), shape):
        raise ValueError(f"factor must be a number or have shape {shape}, got {factor.shape}")
    matrix = factor.reshape(1, -1) * np.eye(math.prod(shape))
    return _at_once(_with_outputs, network, matrix, shape == ())


def compose(outer: Network, inner: Network) -> Any:
    """x -> outer(inner(x)). The depths add, as the two affine maps in the middle become one."""
    outputs = math.prod(_output_shape(inner))
    require_instance("outer", outer, Network, "solution.network")
    if outputs != outer.dimension:
        raise ValueError(f"inner has {outputs} outputs, but outer takes {outer.dimension} inputs")
    if not _one_activation((outer, inner)):
        return NetworkChain(outer, inner)
    return joined(as_deep(outer), as_deep(inner))


def change_input(network: Network, matrix: Any = 1, offset: Any = 0) -> Any:
    """x -> network(matrix @ x + offset). `matrix` is (d, m), or a number or (d,) for a diagonal."""
    require_instance("network", network, Network, "solution.network")
    matrix, offset, d = (
        finite_array("matrix", matrix),
        finite_array("offset", offset),
        network.dimension,
    )
    if matrix.shape in ((), (d,)):
        matrix = matrix.reshape(1, -1) * np.eye(d)
    if matrix.ndim != 2 or len(matrix) != d or offset.shape not in ((), (d,)):
        raise ValueError(
            f"a network of {d} inputs needs a matrix of shape ({d}, m) and an offset of shape "
            f"({d},), got {matrix.shape} and {offset.shape}"
        )
    return _at_once(_with_inputs, network, matrix, offset + np.zeros(d))


def deepen(network: Network, layers: int = 1) -> DeepNetwork:
    """The same function with more hidden layers, which pass on z = (x - center) / scale.

    It is exact for ReLU^k, with at most 2k neurons an input. A smooth activation takes two, and
    moves z in [-1, 1] by up to about 1e-10 a layer (1e-4 in float32).
    """
    deep, layers = as_deep(network), whole_number("layers", layers, minimum=0)
    if not layers:
        return deep
    activation, d = deep.activation, deep.dimension
    if activation == ReLU(0):
        raise ValueError(
            "steps cannot pass on their input, so a ReLU(0) network cannot be deepened"
        )
    if isinstance(activation, ReLU):
        rows, coefficients = merged([exact_monomial([1], activation.k)])
    else:
        rows, coefficients = merged(smooth_monomials([[1]], activation))
    require_memory(f"{layers} more layers", layers * (d * len(rows)) ** 2)
    spread, gather = np.kron(np.eye(d), rows[:, :1]), np.kron(np.eye(d), coefficients.T)
    weights = [spread, *[spread @ gather] * (layers - 1), gather]
    biases = [*[np.tile(rows[:, 1], d)] * layers, np.zeros(d)]
    identity = DeepNetwork(weights, biases, activation, deep.center, deep.scale)
    return joined(DeepNetwork(deep.weights, deep.biases, activation, scalar=deep.scalar), identity)


def _output_shape(network: Network) -> tuple[int, ...]:
    require_instance("network", network, Network, "solution.network")
    return output_shape(network)


def _alike(networks: tuple[Any, ...]) -> tuple[Network, ...]:
    """The networks, given one by one or as a list, checked to have the same inputs."""
    if len(networks) == 1 and isinstance(networks[0], Sequence):
        networks = tuple(networks[0])
    for network in networks:
        require_instance("each network", network, Network, "solution.network")
    dimensions = [network.dimension for network in networks]
    if len(set(dimensions)) != 1:
        raise ValueError(f"this needs networks with the same number of inputs, got {dimensions}")
    return networks


def _depth(network: Any) -> int:
    return 1 if isinstance(network, ShallowNetwork) else network.depth


def _one_activation(networks: Sequence[Any]) -> bool:
    """Whether all are shallow or deep, and those with neurons share their activation."""
    if not all(isinstance(network, ShallowNetwork | DeepNetwork) for network in networks):
        return False
    activations = [network.activation for network in networks if _depth(network)]
    return all(activation == activations[0] for activation in activations)


def _mergeable(networks: Sequence[Any]) -> bool:
    """Whether they also have one depth, or can be given one exactly."""
    if not _one_activation(networks):
        return False
    activation = max(networks, key=_depth).activation
    return len(set(map(_depth, networks))) == 1 or (
        isinstance(activation, ReLU) and activation.k > 0
    )


def _kind_of(sources: Sequence[Network], result: Any) -> Any:
    """`result` as a shallow network if all its `sources` are; its last biases are then zero."""
    shallow = all(isinstance(source, ShallowNetwork) for source in sources)
    return to_shallow(result) if shallow else result


def _at_once(change: Any, network: Network, *arguments: Any) -> Any:
    """The jitted `change` of `network`; one that cannot merge is not copied through the call."""
    return (change if _one_activation((network,)) else change.__wrapped__)(network, *arguments)


@jax.jit
def _with_inputs(network: Network, matrix: Any, offset: Any) -> Any:
    affine = DeepNetwork([matrix], [offset], ReLU(), scalar=False)
    return _kind_of((network,), compose(network, affine))


@functools.partial(jax.jit, static_argnames="scalar")
def _with_outputs(network: Network, matrix: Any, scalar: bool) -> Any:
    linear = DeepNetwork([matrix], [np.zeros(len(matrix))], ReLU(), scalar=scalar)
    return _kind_of((network,), compose(linear, network))


@functools.partial(jax.jit, static_argnames="shape")
def _merged_sum(networks: Sequence[Any], shape: tuple[int, ...]) -> Any:
    total = np.tile(np.eye(math.prod(shape)), len(networks))
    return _with_outputs(_side_by_side(networks), total, shape == ())


@jax.jit
def _side_by_side(networks: Sequence[Any]) -> Any:
    deepest = max(networks, key=_depth)
    # An affine network has no neurons yet, so it takes the activation of the others.
    parts = [dataclasses.replace(as_deep(part), activation=deepest.activation) for part in networks]
    parts = [deepen(part, _depth(deepest) - part.depth) for part in parts]
    return _kind_of(networks, stacked(parts))
