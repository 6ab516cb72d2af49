"""Networks as ONNX models."""

from typing import Any

import numpy as np

from jaxnn.core.checks import is_traced
from jaxnn.interop.files import replacing
from jaxnn.interop.onnx_graph import Graph
from jaxnn.interop.rounding import precision
from jaxnn.networks.activations import AbstractActivation, Cosine, ReLU
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.shallow import ShallowNetwork

OPSET, IR_VERSION = 17, 8
LARGEST_MODEL_BYTES = 2**31


def to_onnx(network: Any, path: Any = None, *, dtype: Any = None) -> Any:
    """The network as an `onnx.ModelProto`, also written to `path` if that is given.

    The input "x" has shape (batch, d), and the output "y" (batch,) or (batch, c). Both have the
    network's precision, or `dtype`. Your own activation is translated operation by operation.
    """
    if is_traced(network):
        raise TypeError("to_onnx works on the host, so it cannot run under jit, vmap or grad")
    layers = _layers(network)
    own = np.result_type(np.float32, np.asarray(layers[0][0]).dtype)
    graph = Graph(own if dtype is None else precision(dtype))
    size = sum(weight.size for weight, _ in layers) * graph.dtype.itemsize
    if size >= LARGEST_MODEL_BYTES:
        raise ValueError(f"the weights take {size / 1e9:.3g} GB, and an ONNX file holds 2 GB")

    values = graph.node("Sub", "x", graph.constant("center", network.center))
    values = graph.node("Div", values, graph.constant("scale", network.scale))
    for index, (weight, bias) in enumerate(layers):
        if index:
            values = _activated(graph, network.activation, values)
        values = graph.node("MatMul", values, graph.constant("weights", weight))
        if bias is not None:
            values = graph.node("Add", values, graph.constant("biases", bias))
    graph.node("Identity", values, output="y")

    model = _model(graph, type(network).__name__, network.dimension, layers[-1][0].shape[1:])
    if path is not None:
        with replacing(path) as file:
            file.write(model.SerializeToString())
    return model


def _layers(network: Any) -> list[tuple[Any, Any]]:
    """Weights (inputs, outputs) and biases. A scalar output has weights (inputs,)."""
    if not isinstance(network, ShallowNetwork | DeepNetwork):
        raise TypeError(
            "to_onnx(network, path) takes a ShallowNetwork or a DeepNetwork such as "
            f"solution.network, got {type(network).__name__}"
        )
    if network.center.ndim > 1:
        raise ValueError("this is a stack of networks from vmap: export one at a time")
    if isinstance(network, ShallowNetwork):
        return [(np.asarray(network.weights).T, network.biases), (network.coefficients, None)]
    layers = [(np.asarray(w).T, b) for w, b in zip(network.weights, network.biases, strict=True)]
    if network.scalar:
        layers[-1] = layers[-1][0][:, 0], layers[-1][1]
    return layers


def _activated(graph: Graph, activation: AbstractActivation, values: str) -> str:
    if isinstance(activation, Cosine):
        return graph.node("Cos", values)
    if not isinstance(activation, ReLU):
        return graph.elementwise(activation, values)
    power = positive = graph.node("Relu", values)
    for _ in range(activation.k - 1):
        power = graph.node("Mul", power, positive)
    return power if activation.k else graph.node("Sign", positive)


def _model(graph: Graph, name: str, inputs: int, output_shape: tuple[int, ...]) -> Any:
    helper = graph.onnx.helper
    x = helper.make_tensor_value_info("x", graph.element_type, ["batch", inputs])
    y = helper.make_tensor_value_info("y", graph.element_type, ["batch", *output_shape])
    return helper.make_model(
        helper.make_graph(graph.nodes, name, [x], [y], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="jaxnn",
    )
