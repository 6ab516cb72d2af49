"""Boundary conditions, and their data on a boundary rule."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnn.core.checks import is_traced
from jaxnn.core.functions import NOT_TRACEABLE, HostFunction, require_indices_in_range
from jaxnn.domains.boundary import BoundaryRule, faces_named
from jaxnn.domains.domain import Domain
from jaxnn.domains.mesh import Mesh
from jaxnn.equations.fields import as_field, evaluated, is_zero, require_sign, values_at, within


class Condition(eqx.Module):
    """What holds on a part of the boundary. Each datum is a number or a function."""


class Dirichlet(Condition):
    """u = g(x). For `Biharmonic` this is a simply supported edge."""

    g: Any = 0.0


class Neumann(Condition):
    """The outward flux a du/dn equals g(x, normal)."""

    g: Any = 0.0


class Robin(Condition):
    """a du/dn + alpha(x) u = g(x, normal), with alpha >= 0."""

    alpha: Any
    g: Any = 0.0


class Clamped(Condition):
    """u = g(x) and du/dn = slope(x, normal), for equations of order four."""

    g: Any = 0.0
    slope: Any = 0.0


Parts = tuple[tuple[Any, Any], ...]
"""Pairs of a name, a predicate or None (everywhere), and a condition."""


def as_parts(boundary: Any, domain: Domain, allowed: tuple[type[Condition], ...]) -> Parts:
    """`boundary`, a condition or a dict of them, checked."""
    pairs = boundary.items() if isinstance(boundary, Mapping) else [(None, boundary)]
    parts = []
    for where, condition in pairs:
        if not isinstance(condition, allowed):
            kinds = ", ".join(kind.__name__ for kind in allowed)
            raise TypeError(
                f"boundary must be one of {kinds}, or a dict from boundary names or predicates to "
                f"those, got {condition!r:.80}"
            )
        if isinstance(where, str):
            faces_named(domain, where)
        elif callable(where):
            require_indices_in_range(where, domain.dimension, "the boundary predicate")
        elif where is not None:
            raise TypeError(f"a key of boundary must be a name or a predicate, got {where!r:.80}")
        data = {
            name: as_field(f"the {name} of {type(condition).__name__}", value, domain)
            for name, value in vars(condition).items()
        }
        parts.append((where, dataclasses.replace(condition, **data)))
    return tuple(parts)


class BoundaryData(eqx.Module):
    """The conditions at each point of a rule. Where `stated` is false there is none.

    `fixed` marks where u = `values`, and `clamped` where also du/dn = `slopes`. Elsewhere `values`
    is the flux plus `alpha` u. `kinds` names the conditions that need a term.
    """

    points: Float[Array, "N d"]
    weights: Float[Array, " N"]
    normals: Float[Array, "N d"]
    stated: Bool[Array, " N"]
    fixed: Bool[Array, " N"]
    clamped: Bool[Array, " N"]
    values: Float[Array, " N"]
    alpha: Float[Array, " N"]
    slopes: Float[Array, " N"]
    kinds: frozenset[str] = eqx.field(static=True)

    @property
    def length(self) -> Array:
        """d times the volume over the area: the radius of a ball, half the side of a cube."""
        return jax.lax.stop_gradient(self.points.shape[1] / self.weights.sum())


def boundary_data(parts: Parts, domain: Domain, rule: BoundaryRule) -> BoundaryData:
    """The conditions on `rule`. Where parts overlap, the first holds."""
    taken, entries, kinds = np.zeros(len(rule.faces), bool), [], set()
    for where, condition in parts:
        mask = _mask(where, domain, rule)
        mask, taken = mask & ~taken, mask | taken
        if not is_traced(mask) and not mask.any():
            raise ValueError(
                f"the boundary part {getattr(where, '__name__', where)!r} matches nothing that an "
                f"earlier part has not taken, at any of {len(mask)} points of the boundary"
            )
        points, normals = rule.points, rule.normals
        if where is not None:
            points, normals = within(points, mask), within(normals, mask)
        label = type(condition).__name__
        data = {
            name: values_at(f"the {name} of {label}", field, domain, points, normals)
            for name, field in vars(condition).items()
        }
        if "alpha" in data:
            require_sign("the alpha of Robin", data["alpha"], points, strict=False)
        fixed = isinstance(condition, Dirichlet | Clamped)
        entries.append((mask, fixed, data))
        kinds |= {"fixed"} if fixed else set() if is_zero(condition.g) else {"flux"}
        kinds |= data.keys() - {"g"}
    return _merged(rule[:3], entries, frozenset(kinds))


def _mask(where: Any, domain: Domain, rule: BoundaryRule) -> Any:
    if where is None:
        return np.ones(len(rule.faces), bool)
    if isinstance(where, str) or isinstance(domain, Mesh):
        faces = faces_named(domain, where)
        return (jnp if is_traced(faces) else np).isin(rule.faces, faces)
    try:
        flags = evaluated("the boundary predicate", where, rule.points)
    except TypeError as error:
        if not isinstance(error.__cause__, NOT_TRACEABLE) or is_traced(rule.points):
            raise
        flags = evaluated("the boundary predicate", HostFunction(where), rule.points)
    if flags.size != len(rule.faces):
        raise ValueError(f"a boundary predicate must give one True or False, got {flags.shape[1:]}")
    return (flags if is_traced(flags) else np.asarray(flags)).reshape(-1) != 0


@eqx.filter_jit
def _merged(rule: Any, entries: list[Any], kinds: frozenset[str]) -> BoundaryData:
    zero = jnp.zeros_like(rule[1])

    def gathered(datum: Any) -> Array:
        return sum((jnp.where(mask, datum(*rest), 0) for mask, *rest in entries), zero)

    return BoundaryData(
        rule[0],
        rule[1],
        rule[2],
        gathered(lambda fixed, data: 1) > 0,
        gathered(lambda fixed, data: int(fixed)) > 0,
        gathered(lambda fixed, data: int("slope" in data)) > 0,
        gathered(lambda fixed, data: data["g"]),
        gathered(lambda fixed, data: data.get("alpha", 0)),
        gathered(lambda fixed, data: data.get("slope", 0)),
        kinds,
    )
