"""Rules of about a given size over a domain and its boundary, and the names of boundary parts."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnn.core.checks import is_traced, to_device
from jaxnn.domains.ball import Ball, sphere_from_cube, sphere_rule
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.quadrature import composite_gauss, tensor_product
from jaxnn.domains.sobol import sobol_points

ORDER = 4
# Past this dimension a product rule is worse than Sobol points.
GAUSS_DIMENSIONS = 3


class Rule(NamedTuple):
    """Points inside a domain, with weights that are shares of its volume."""

    points: Float[Array, "N d"]
    weights: Float[Array, " N"]


class BoundaryRule(NamedTuple):
    """Points on a boundary with their outward normals. Weights are areas over the volume.

    `faces` numbers the face of a box, or the facet of a mesh, that each point lies on.
    """

    points: Float[Array, "N d"]
    weights: Float[Array, " N"]
    normals: Float[Array, "N d"]
    faces: Int[np.ndarray, " N"]


def interior_rule(domain: Domain, count: int, key: PRNGKeyArray, variant: int | None) -> Rule:
    """About `count` points: Gauss points that differ with `variant`, or for None Sobol points."""
    d = domain.dimension
    if variant is None or d > GAUSS_DIMENSIONS:
        return Rule(domain.sobol_points(count, key=key), to_device(np.full(count, 1 / count)))
    if isinstance(domain, Mesh):
        rule = domain.gauss(*_subdivision(domain.cell_volumes, count, d, variant))
        return Rule(rule.points, _shares(rule.weights))
    per_cell = ORDER**d * (2.5 if isinstance(domain, Ball) and d > 1 else 1)
    return _gauss(domain, max(round((count / per_cell) ** (1 / d)), 2) + variant)


def boundary_rule(
    domain: Domain, count: int, key: PRNGKeyArray, variant: int | None
) -> BoundaryRule:
    """About `count` points on the whole boundary, of the kind that `interior_rule` gives."""
    d = domain.dimension
    if isinstance(domain, Mesh):
        parts = _subdivision(domain.facet_areas, count, max(d - 1, 1), variant or 0)
        rule, normals = domain.boundary_gauss(None, *parts)
        faces = np.arange(len(domain.facets)).repeat(len(normals) // len(domain.facets))
        return BoundaryRule(rule.points, rule.weights / domain.volume, normals, faces)
    variant = 0 if d == 1 else None if d > GAUSS_DIMENSIONS else variant
    if isinstance(domain, Ball):
        points, weights, normals = _on_sphere(domain, count, key, variant)
        return BoundaryRule(points, weights, normals, np.zeros(len(points), int))
    if not isinstance(domain, Box):
        raise TypeError(f"an equation needs a Box, Ball or Mesh, got {type(domain).__name__}")
    points, weights, normals = _on_faces(domain, max(count // (2 * d), 4), key, variant)
    return BoundaryRule(points, weights, normals, np.arange(2 * d).repeat(len(points) // (2 * d)))


def faces_named(domain: Any, name: str) -> np.ndarray:
    """The numbers in `BoundaryRule.faces` that belong to the part with that name."""
    if isinstance(domain, Mesh):
        return domain.facet_rows(name)
    if name not in domain.faces:
        kind = type(domain).__name__.lower()
        raise ValueError(f"the {kind} has no boundary named {name!r}; it has {list(domain.faces)}")
    return np.array([domain.faces.index(name)])


def _subdivision(measures: Any, count: int, dimension: int, variant: int) -> tuple[int, int]:
    """The parts per axis and the order that put about `count` points on simplices."""
    uneven = 1 if is_traced(measures) else min(np.max(measures) / np.mean(measures), 2)
    per_axis = max(round((uneven * count / len(measures)) ** (1 / dimension)), 2)
    parts = math.ceil(per_axis / 6)
    return parts, math.ceil(per_axis / parts) + variant


@jax.jit
def _shares(weights: Array) -> Array:
    return weights / weights.sum()


@functools.partial(jax.jit, static_argnames="cells")
def _gauss(domain: Domain, cells: int) -> Rule:
    rule = domain.gauss(cells, ORDER)
    return Rule(rule.points, _shares(rule.weights))


@functools.partial(jax.jit, static_argnames=("count", "variant"))
def _on_faces(box: Box, count: int, key: PRNGKeyArray, variant: int | None) -> tuple[Array, ...]:
    d = box.dimension
    axes, upper = np.arange(2 * d) // 2, np.arange(2 * d) % 2 == 1
    if variant is None:
        count = 1 << round(math.log2(count))
        shares = np.full(count, 1 / count)
        cube = jax.vmap(lambda key: sobol_points(count, d, key))(jax.random.split(key, 2 * d))
    else:
        cells = math.ceil(count ** (1 / max(d - 1, 1)) / ORDER) + variant
        nodes, shares = tensor_product([composite_gauss(cells, ORDER)] * (d - 1))
        cube = to_device(np.stack([np.insert(nodes, axis, 0, axis=1) for axis in axes]))
    across = np.eye(d)[axes].repeat(len(shares), axis=0)
    side = np.where(upper, 1, -1).repeat(len(shares))[:, None]
    # The bounds themselves, so that a predicate may compare with them.
    walls = jnp.where(side > 0, box.upper[None, :], box.lower[None, :])
    points = jnp.where(across > 0, walls, box.from_cube(cube.reshape(-1, d)))
    weights = to_device(shares)[None, :] / (box.upper - box.lower)[axes, None]
    return points, weights.ravel(), to_device(side * across)


@functools.partial(jax.jit, static_argnames=("count", "variant"))
def _on_sphere(ball: Ball, count: int, key: PRNGKeyArray, variant: int | None) -> tuple[Array, ...]:
    d = ball.dimension
    normals: Any
    if d == 1:
        normals, shares = np.array([[-1], [1]]), np.full(2, 0.5)
    elif variant is None:
        normals = sphere_from_cube(sobol_points(count, ball.cube_dimension - 1, key), d)
        shares = np.full(count, 1 / count)
    else:
        normals, shares = sphere_rule(d, math.ceil((count / 2) ** (1 / (d - 1))) + variant)
    normals = to_device(normals)
    points = ball.center[None, :] + ball.radius * normals
    return points, to_device(shares) * d / ball.radius, normals
