"""An ONNX graph under construction, and elementwise JAX functions translated into it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from jaxtyping import Array

from jaxnn.core.extras import import_extra
from jaxnn.interop.rounding import rounded

# JAX primitives that are one ONNX operator, which onnxruntime has in both precisions.
OPERATORS = {
    **{name: name.title() for name in ("abs", "add", "sub", "mul", "div", "neg", "pow", "sqrt")},
    **{name: name.title() for name in ("cos", "sin", "exp", "log", "tanh", "floor", "sign")},
    **{name: name.title() for name in ("max", "min", "and", "or", "not")},
    **{"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual", "eq": "Equal"},
    "logistic": "Sigmoid",
}
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
# ONNX broadcasts by itself.
NO_OPERATION = ("broadcast_in_dim", "stop_gradient", "copy")
MOST_BYTES = 2 * 10**9


class Graph:
    """Nodes and constants of one precision. A value is the name of a tensor."""

    def __init__(self, dtype: np.dtype) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.dtype = dtype
        self.element_type = self.onnx.helper.np_dtype_to_tensor_dtype(dtype)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._bytes = 0

    def constant(self, role: str, array: Any, dtype: Any = None) -> str:
        """A stored tensor, in the graph's precision unless `dtype` is given."""
        array = rounded(role, array, self.dtype) if dtype is None else np.asarray(array, dtype)
        self._bytes += array.nbytes
        if self._bytes >= MOST_BYTES:
            raise ValueError("the network has over 2 GB of weights, the limit of an ONNX file")
        name = f"{role}_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """The result of an ONNX operator."""
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def elementwise(self, function: Callable[..., Array], *inputs: str) -> str:
        """The result of a JAX function that acts on every entry."""
        with jax.enable_x64(self.dtype == np.float64):
            traced = jax.make_jaxpr(function)(*(jnp.zeros((2, 3), self.dtype) for _ in inputs))
        return self._inlined(traced, list(inputs))

    def _inlined(self, closed: Any, inputs: list[str]) -> str:
        jaxpr = closed.jaxpr
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        values |= zip(jaxpr.constvars, map(self._literal, closed.consts), strict=True)
        read = lambda var: self._literal(var.val) if isinstance(var, Literal) else values[var]
        for equation in jaxpr.eqns:
            values[equation.outvars[0]] = self._primitive(equation, [*map(read, equation.invars)])
        return read(jaxpr.outvars[0])

    def _literal(self, value: Any) -> str:
        value = np.asarray(value)
        return self.constant("number", value, bool if value.dtype == bool else None)

    def _primitive(self, equation: Any, inputs: list[str]) -> str:
        name, parameters = equation.primitive.name, equation.params
        if name in OPERATORS:
            return self.node(OPERATORS[name], *inputs)
        if name in NO_OPERATION:
            return inputs[0]
        if name in CALLS and len(equation.outvars) == 1:
            return self._inlined(parameters[CALLS[name]], inputs)
        if name in REWRITES:
            return self.elementwise(REWRITES[name], *inputs)
        if name == "integer_pow":
            return self.node("Pow", inputs[0], self._literal(parameters["y"]))
        if name == "ne":
            return self.node("Not", self.node("Equal", *inputs))
        if name == "select_n" and equation.invars[0].aval.dtype == bool:
            return self.node("Where", inputs[0], inputs[2], inputs[1])
        if name == "convert_element_type" and parameters["new_dtype"].kind == "f":
            return self.node("Cast", inputs[0], to=self.element_type)
        raise ValueError(
            f"the activation uses the JAX operation {name!r}, which to_onnx cannot translate: "
            f"write it with where, comparisons and {', '.join(sorted([*OPERATORS, *REWRITES]))}"
        )


def _log1p(t: Array) -> Array:
    # The quotient undoes the rounding of 1 + t.
    return jnp.where(1 + t == 1, t, jnp.log(1 + t) * (t / ((1 + t) - 1)))


def _erfc(t: Array) -> Array:
    """erfc from a series, since onnxruntime has no float64 Erf."""
    s = (jnp.abs(t) - 3) / (jnp.abs(t) + 3)
    terms = _scaled_erfc_series()[: 24 if t.dtype == np.float64 else 12].astype(t.dtype)
    tail = jnp.exp(-t * t) * np.polynomial.chebyshev.chebval(s, terms)
    return jnp.where(t < 0, 2 - tail, tail)


@functools.cache
def _scaled_erfc_series() -> np.ndarray:
    """Chebyshev coefficients of exp(t^2) erfc(t) in s = (t - 3) / (t + 3)."""
    from scipy.special import erfcx  # Slow to import.

    return np.polynomial.chebyshev.chebinterpolate(lambda s: erfcx(3 * (1 + s) / (1 - s)), 31)


REWRITES: dict[str, Callable[..., Array]] = {
    "square": lambda t: t * t,
    "rsqrt": lambda t: 1 / jnp.sqrt(t),
    "log1p": _log1p,
    "expm1": lambda t: jnp.exp(t) - 1,
    "erfc": _erfc,
    "erf": lambda t: 1 - _erfc(t),
    "clamp": lambda low, t, high: jnp.minimum(jnp.maximum(t, low), high),
}
