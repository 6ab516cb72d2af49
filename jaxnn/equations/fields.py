"""The data of an equation: constants, functions of a point, or dicts from regions to those."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import finite_array, float_dtype, is_traced, to_device
from jaxnn.core.functions import EAGER_BATCH, HostFunction, on_points, require_indices_in_range
from jaxnn.domains.domain import Domain
from jaxnn.domains.mesh import Mesh

# The operations by which a JAX function can jump.
JUMPS = re.compile(r"= (lt|le|gt|ge|sign|floor|ceil|round|rem|argmax|argmin)\b|new_dtype=u?int")


def as_field(name: str, value: Any, domain: Domain, matrix: bool = False) -> Any:
    """`value` checked, with constants as arrays. With `matrix`, (d, d) is a valid shape too."""
    if isinstance(value, Mapping):
        if not isinstance(domain, Mesh):
            raise TypeError(f"{name} is given by region, which needs a Mesh with named regions")
        region_labels(name, domain, list(value))
        return {key: as_field(f"{name}[{key!r}]", v, domain, matrix) for key, v in value.items()}
    if callable(value):
        require_indices_in_range(value, domain.dimension, name)
        return value
    return _shaped(name, finite_array(name, value)[None], domain.dimension, matrix)[0]


def region_labels(name: str, mesh: Mesh, regions: list[str]) -> np.ndarray | None:
    """For each cell, the position of the one of `regions` that holds it; None if traced."""
    for region in regions:
        if region not in mesh.regions:
            raise ValueError(
                f"{name} names the region {region!r}, but the mesh has {sorted(mesh.regions)}"
            )
    if is_traced(mesh.cells):
        return None
    labels, times = np.zeros((2, len(mesh.cells)), int)
    for label, region in enumerate(regions):
        labels[mesh.regions[region]] = label
        times[mesh.regions[region]] += 1
    if (times != 1).any():
        raise ValueError(
            f"the regions of {name} must hold every cell once, but {(times == 0).sum()} cells are "
            f"in none of {regions} and {(times > 1).sum()} are in several"
        )
    return labels


def is_constant(field: Any) -> bool:
    """Whether a field is one number or matrix."""
    return not callable(field) and not isinstance(field, dict)


def is_zero(field: Any) -> bool:
    """Whether a field is known to vanish without evaluating it."""
    return is_constant(field) and not is_traced(field) and not np.any(field)


def cannot_jump(field: Any, dimension: int) -> bool:
    """Whether a field is a constant, or a JAX function made of continuous operations."""
    if not callable(field) or isinstance(field, HostFunction):
        return is_constant(field)
    points = jax.ShapeDtypeStruct((1, dimension), float_dtype())
    return not JUMPS.search(str(jax.make_jaxpr(lambda x: on_points(field, x))(points)))


def values_at(
    name: str,
    field: Any,
    domain: Any,
    points: Float[Array, "N d"],
    normals: Array | None = None,
    matrix: bool = False,
) -> Array:
    """The field at each point; a constant has a first axis of length one."""
    if is_constant(field):
        return to_device(field[None])
    if isinstance(field, dict):
        labels = domain.region_at(points, list(field))
        parts = [
            values_at(name, part, domain, within(points, labels == label), matrix=matrix)
            for label, part in enumerate(field.values())
        ]
        return _by_label(labels, parts)
    extras = (normals,) if normals is not None and _takes_two(field) else ()
    return _shaped(name, evaluated(name, field, points, *extras), domain.dimension, matrix)


def evaluated(name: str, function: Any, points: Array, *extras: Array) -> Array:
    """`on_points` in whole batches, so that rules of any size share compiled code."""
    if is_traced(points, extras) or isinstance(function, HostFunction):
        return on_points(function, points, *extras, name=name)
    rows = np.arange(-(-len(points) // EAGER_BATCH) * EAGER_BATCH) % len(points)
    padded: list[Any] = [np.asarray(array)[rows] for array in (points, *extras)]
    values = on_points(function, *padded, name=name)
    return to_device((values if is_traced(values) else np.asarray(values))[: len(points)])


@jax.jit
def within(rows: Array, mask: Array) -> Array:
    """`rows` with those outside `mask` replaced by one inside: data need not exist elsewhere."""
    return jnp.where(mask[:, None], rows, rows[jnp.argmax(mask)][None, :])


def require_sign(name: str, values: Any, points: Any, strict: bool) -> None:
    """Refuse negative values, and with `strict` zero too, unless they are traced."""
    if is_traced(values):
        return
    row = int(np.argmin(np.asarray(values)))
    least = np.asarray(values)[row]
    if least < 0 or (strict and least == 0):
        known = len(values) > 1 and not is_traced(points)
        where = f" at x = {np.asarray(points)[row].tolist()}" if known else ""
        needed = "positive" if strict else "zero or positive"
        raise ValueError(f"{name} is {least:.6g}{where}; it must be {needed} everywhere")


def _takes_two(function: Any) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) >= 2


def _shaped(name: str, values: Any, dimension: int, matrix: bool) -> Any:
    shape = values.shape[1:]
    if shape in ((), (1,)) or (matrix and dimension == 1 and shape == (1, 1)):
        return values.reshape(-1) if shape else values
    if not matrix or shape != (dimension, dimension):
        also = f" or a matrix of shape ({dimension}, {dimension})" * matrix
        raise ValueError(f"{name} must be one number{also} at each point, got shape {shape}")
    return values


@jax.jit
def _by_label(labels: Array, parts: list[Array]) -> Array:
    like = max(parts, key=jnp.ndim)
    if like.ndim > 1:
        identity = jnp.eye(like.shape[1], dtype=like.dtype)[None]
        parts = [part if part.ndim > 1 else part[:, None, None] * identity for part in parts]
    stacked = jnp.stack([jnp.broadcast_to(part, labels.shape + like.shape[1:]) for part in parts])
    return stacked[labels, jnp.arange(len(labels))]
