"""A tree of modules as a JSON description beside a list of arrays, and back.

A description names classes but never imports them: a name is looked up among jaxnn's own modules,
or among the objects that the caller supplies.
"""

import dataclasses
import functools
import sys
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.core.checks import ENABLE_X64, float_dtype
from jaxnn.interop.rounding import rounded
from jaxnn.networks.activations import Activation

SEQUENCES = {"tuple": tuple, "list": list}
# An activation's values here tell whether the function supplied at load is the one that was saved.
PROBE = np.array([-2.5, -0.75, -0.125, 0.25, 0.875, 3.5])
TOO_PRECISE = (
    f"it holds {{}} numbers, but JAX is set to 32 bits: {ENABLE_X64}, or pass "
    'dtype="float32" to round them'
)


class RequestError(ValueError):
    """The file is sound, but it cannot be loaded with the arguments given."""


class Describer:
    """Describes one tree, and collects its `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._custom: dict[str, Any] = {}

    def __call__(self, value: Any, where: str) -> Any:
        if isinstance(value, np.ndarray | jax.Array):
            return self._array(value, where)
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) in SEQUENCES.values():
            items = [self(item, f"{where}[{i}]") for i, item in enumerate(value)]
            return {"kind": type(value).__name__, "items": items}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            named = {key: self(item, f"{where}[{key!r}]") for key, item in value.items()}
            return {"kind": "dict", "items": named}
        if isinstance(value, Activation):
            name = self._named(value.name, value.fn)
            return {"kind": "activation", "name": name, "values": _probed(value).tolist()}
        if _has_fields(type(value)):
            return self._module(value, where)
        if callable(value):
            name = getattr(value, "__name__", type(value).__name__)
            return {"kind": "function", "name": self._named(name, value)}
        raise TypeError(f"{where} is a {type(value).__name__}, which cannot be saved")

    def _array(self, value: Any, where: str) -> dict[str, Any]:
        if not (jnp.issubdtype(value.dtype, jnp.number) or value.dtype == bool):
            raise TypeError(f"{where} has dtype {value.dtype}, which cannot be saved")
        array = np.asarray(value)
        # The npy format has no bfloat16; float32 holds it exactly.
        self.arrays.append(array.astype(np.float32) if array.dtype.kind == "V" else array)
        kind = "array" if isinstance(value, jax.Array) else "host array"
        return {"kind": kind, "index": len(self.arrays) - 1, "dtype": array.dtype.name}

    def _module(self, module: Any, where: str) -> dict[str, Any]:
        cls = type(module)
        fields = {name: self(getattr(module, name), f"{where}.{name}") for name in _fields(cls)}
        if _is_ours(cls):
            return {"kind": "module", "name": cls.__name__, "fields": fields}
        return {"kind": "custom module", "name": self._named(cls.__name__, cls), "fields": fields}

    def _named(self, name: str, custom: Any) -> str:
        if self._custom.setdefault(name, custom) is not custom:
            raise ValueError(
                f"two different functions or classes are both called {name!r}, and they are saved "
                "by name: name them apart, as with jaxnn.Activation(fn, name=...)"
            )
        return name


@dataclasses.dataclass
class Rebuilder:
    """Rebuilds a tree from its description. Floating-point arrays take `dtype`, if it is given."""

    arrays: list[np.ndarray]
    custom: Mapping[str, Any]
    dtype: np.dtype | None
    saved_in_float64: bool

    def __call__(self, node: Any, field: str = "") -> Any:
        if not isinstance(node, dict):
            return node
        match node["kind"]:
            case "array":
                return self._array(self.arrays[node["index"]].astype(node["dtype"]), field)
            case "host array":
                return self._host_array(self.arrays[node["index"]].astype(node["dtype"]))
            case "tuple" | "list":
                return SEQUENCES[node["kind"]](self(item, field) for item in node["items"])
            case "dict":
                return {key: self(item, field) for key, item in node["items"].items()}
            case "activation":
                return self._activation(node["name"], np.array(node["values"]))
            case "function":
                return self._supplied(node["name"], "function")
            case "module":
                named = [cls for cls in our_classes() if cls.__name__ == node["name"]]
                return self._module(named, node["name"], node["fields"])
            case "custom module":
                supplied = self._supplied(node["name"], "class")
                return self._module([supplied], node["name"], node["fields"])
        raise KeyError(node["kind"])

    def _array(self, array: np.ndarray, field: str) -> jax.Array:
        if self.dtype is not None and jnp.issubdtype(array.dtype, jnp.floating):
            try:
                array = rounded(field, array, self.dtype)
            except ValueError as cause:
                raise RequestError(str(cause)) from None
        narrowed = jax.dtypes.canonicalize_dtype(array.dtype)
        same_integers = array.dtype.kind in "iu" and (array.astype(narrowed) == array).all()
        if narrowed != array.dtype and not same_integers:
            raise RequestError(TOO_PRECISE.format(array.dtype))
        return jax.device_put(array)

    def _host_array(self, array: np.ndarray) -> np.ndarray:
        # NumPy arrays, such as a mesh's, are float64 in either setting; JAX rounds them on use.
        narrower = self.saved_in_float64 and float_dtype() == np.float32
        if narrower and array.dtype == np.float64 and self.dtype is None:
            raise RequestError(TOO_PRECISE.format(array.dtype))
        return array

    def _module(self, candidates: list[Any], name: str, fields: dict[str, Any]) -> Any:
        cls = next((cls for cls in candidates if set(_fields(cls)) == set(fields)), None)
        if cls is None:
            raise RequestError(
                f"it holds a {name!r} with the fields {list(fields)}, and there is no such class "
                "here: it may come from a newer version"
            )
        values = {field: self(node, field) for field, node in fields.items()}
        if issubclass(cls, tuple):
            return cls(**values)
        # As when JAX unflattens a module: constructors may take other arguments than the fields.
        module = object.__new__(cls)
        for field, value in values.items():
            object.__setattr__(module, field, value)
        return module

    def _activation(self, name: str, saved: np.ndarray) -> Activation:
        function = self._supplied(name, "activation")
        activation = Activation(function.fn if isinstance(function, Activation) else function, name)
        values = _probed(activation)
        if not np.allclose(values, saved, 1e-4, 1e-5 * np.nanmax(np.abs(saved)), equal_nan=True):
            raise RequestError(
                f"the activation supplied for {name!r} is not the one that was saved: at "
                f"{PROBE.tolist()} it gives {values.round(4).tolist()}, not "
                f"{saved.round(4).tolist()}"
            )
        return activation

    def _supplied(self, name: str, role: str) -> Any:
        value = self.custom.get(name)
        if not (_has_fields(value) if role == "class" else callable(value)):
            raise RequestError(
                f"it uses your own {role} {name!r}, and files hold no code: supply it again with "
                f"load(path, custom={{{name!r}: ...}})"
            )
        return value


def _probed(activation: Activation) -> np.ndarray:
    return np.asarray(activation(jnp.asarray(PROBE)), np.float64)


def _has_fields(cls: Any) -> bool:
    """Whether `cls` is a class of modules or of named tuples."""
    return isinstance(cls, type) and (
        issubclass(cls, eqx.Module) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def _fields(cls: Any) -> list[str]:
    return [*cls._fields] if issubclass(cls, tuple) else [f.name for f in dataclasses.fields(cls)]


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("jaxnn.")


@functools.cache
def our_classes() -> set[type]:
    """The classes of the library that a file may name."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("jaxnn.")]
    values = (value for module in modules for value in vars(module).values())
    return {value for value in values if _has_fields(value) and _is_ours(value)}
