"""Networks as ONNX models."""

import functools
from typing import Any

import jax
import numpy as np

from jaxnn.constructions.mesh_network import MeshNetwork
from jaxnn.core.checks import is_traced, require_instance
from jaxnn.interop.files import replacing
from jaxnn.interop.onnx_graph import Graph
from jaxnn.interop.rounding import precision
from jaxnn.networks.activations import AbstractActivation, Cosine, ReLU
from jaxnn.networks.composites import NetworkChain, NetworkStack, NetworkSum
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.network import Network, output_shape
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.sparse import SparseLayer, SparseNetwork
from jaxnn.networks.taylor import TaylorNetwork, as_shallow
from jaxnn.sampling.features import FourierFeatures

OPSET, IR_VERSION = 17, 8


def to_onnx(network: Network, path: Any = None, *, dtype: Any = None) -> Any:
    """The network as an `onnx.ModelProto`, also written to `path` if that is given.

    The input "x" has shape (batch, d), and the output "y" (batch,) or (batch, c). Both have the
    network's precision, or `dtype`. Your own activation is translated operation by operation.
    """
    require_instance("network", network, Network, "solution.network")
    if is_traced(network):
        raise TypeError("to_onnx works on the host, so it cannot run under jit, vmap or grad")
    if np.ndim(getattr(network, "center", ())) > 1:
        raise ValueError("this is a stack of networks from vmap: export one at a time")
    outputs = output_shape(network)
    own = np.promote_types(np.float32, jax.tree.leaves(network)[0].dtype)
    graph = Graph(precision(own if dtype is None else dtype))
    shape = graph.constant("shape", [-1, *outputs], np.int64)
    graph.node("Reshape", _outputs(graph, network, "x"), shape, output="y")

    helper = graph.onnx.helper
    x = helper.make_tensor_value_info("x", graph.element_type, ["batch", network.dimension])
    y = helper.make_tensor_value_info("y", graph.element_type, ["batch", *outputs])
    model = helper.make_model(
        helper.make_graph(graph.nodes, type(network).__name__, [x], [y], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="jaxnn",
    )
    if path is not None:
        with replacing(path) as file:
            file.write(model.SerializeToString())
    return model


def _outputs(graph: Graph, network: Any, x: str) -> str:
    """The network's values at the rows of `x`, as (batch, c)."""
    layers: list[Any]
    match network:
        case NetworkSum():
            parts = (_outputs(graph, part, x) for part in network.parts)
            return functools.reduce(functools.partial(graph.node, "Add"), parts)
        case NetworkStack():
            return graph.node("Concat", *(_outputs(graph, p, x) for p in network.parts), axis=1)
        case NetworkChain():
            return _outputs(graph, network.outer, _outputs(graph, network.inner, x))
        case MeshNetwork():
            return _outputs(graph, network.layered(), x)
        case TaylorNetwork():
            return _outputs(graph, as_shallow(network), x)
        case FourierFeatures():
            x = graph.node("Sub", x, graph.constant("center", network.center))
            x = graph.node("MatMul", x, graph.constant("weights", network.frequencies.T))
            x = graph.node("Cos", graph.node("Add", x, graph.constant("phases", network.phases)))
            return graph.node("Mul", x, graph.constant("amplitudes", network.amplitudes))
        case ShallowNetwork():
            outer = np.atleast_2d(np.asarray(network.coefficients).T)
            layers = [(network.weights, network.biases), (outer, np.zeros(len(outer)))]
        case DeepNetwork():
            layers = list(zip(network.weights, network.biases, strict=True))
        case SparseNetwork():
            layers = [(layer, layer.biases) for layer in network.layers]
        case _:
            raise TypeError(
                f"to_onnx takes networks made of layers of neurons, not {type(network).__name__}: "
                "jaxnn.compress gives a shallow network close to it"
            )
    values = graph.node("Sub", x, graph.constant("center", network.center))
    values = graph.node("Div", values, graph.constant("scale", network.scale))
    for index, (weights, biases) in enumerate(layers):
        if index:
            values = _activated(graph, network.activation, values)
        if isinstance(weights, SparseLayer):
            values = _sparse_product(graph, weights, values)
        else:
            values = graph.node("MatMul", values, graph.constant("weights", np.asarray(weights).T))
        values = graph.node("Add", values, graph.constant("biases", biases))
    return values


def _sparse_product(graph: Graph, layer: SparseLayer, values: str) -> str:
    """Each neuron gathers its few inputs; short rows are filled up with zero weights."""
    rows = np.asarray(layer.rows)
    slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shape = (len(layer.biases), slots.max(initial=0) + 1)
    columns, weights = np.zeros(shape, np.int32), np.zeros(shape)
    columns[rows, slots], weights[rows, slots] = layer.columns, layer.weights
    inputs = graph.node("Gather", values, graph.constant("columns", columns, np.int32), axis=1)
    terms = graph.node("Mul", inputs, graph.constant("weights", weights))
    return graph.node("ReduceSum", terms, graph.constant("axes", [2], np.int64), keepdims=0)


def _activated(graph: Graph, activation: AbstractActivation, values: str) -> str:
    if isinstance(activation, Cosine):
        return graph.node("Cos", values)
    if not isinstance(activation, ReLU):
        return graph.elementwise(activation, values)
    power = positive = graph.node("Relu", values)
    for _ in range(activation.k - 1):
        power = graph.node("Mul", power, positive)
    return power if activation.k else graph.node("Sign", positive)
