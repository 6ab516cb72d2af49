"""The intervals and polygons on which an equation has constant coefficients. Host work."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxnn.core.checks import is_traced, to_device
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.simplices import row_labels, signed_volumes
from jaxnn.equations.exact import Outline, Piece
from jaxnn.equations.fields import is_constant, region_labels

# With more edges than this, quadrature is the faster way to inner products.
MOST_EDGES = 400
STRAIGHT = 1e-10


def constant_pieces(domain: Domain, diffusion: Any, reaction: Any, order: int) -> tuple[Piece, ...]:
    """A piece for each region of `diffusion`, or none if it varies or the domain is no polygon."""
    values = list(diffusion.values()) if isinstance(diffusion, dict) else [diffusion]
    if domain.dimension > 2 or not all(map(is_constant, values)):
        return ()
    if not isinstance(domain, Mesh):
        outlines = _of_shape(domain)
    elif is_traced(domain):
        return ()
    else:
        labels: Any = np.zeros(len(domain.cells), int)
        if isinstance(diffusion, dict):
            labels = region_labels("diffusion", domain, list(diffusion))
        points, cells = np.asarray(domain.points), np.asarray(domain.cells)
        outlines = [_of_cells(points, cells[labels == label]) for label in range(len(values))]
    if not outlines or sum(len(outline.edges) for outline in outlines) > MOST_EDGES:
        return ()
    mass = to_device(reaction) if is_constant(reaction) else None
    identity = np.eye(domain.dimension)
    return tuple(
        Piece(outline, to_device(a if a.ndim else a * identity), to_device(1), mass, order)
        for outline, a in zip(outlines, values, strict=True)
    )


def _of_shape(domain: Domain) -> list[Outline]:
    if isinstance(domain, Box):
        bounds = jnp.stack([domain.lower, domain.upper])
    elif isinstance(domain, Ball) and domain.dimension == 1:
        bounds = jnp.stack([domain.center - domain.radius, domain.center + domain.radius])
    else:
        return []
    if domain.dimension == 1:
        return [Outline(bounds, np.array([[0, 1]]), 0)]
    corners = bounds[np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), np.arange(2)[None, :]]
    return [Outline(corners, np.array([[0, 1], [1, 2], [2, 3], [3, 0]]), 1)]


def _of_cells(points: np.ndarray, cells: np.ndarray) -> Outline:
    edges = np.where(signed_volumes(points[cells])[:, None] > 0, cells, cells[:, ::-1])
    if points.shape[1] == 2:
        edges = np.stack([edges, np.roll(edges, -1, axis=1)], axis=2).reshape(-1, 2)
        labels = row_labels(np.sort(edges, axis=1))
        edges = edges[np.bincount(labels)[labels] == 1]
    used, edges = np.unique(_straightened(points, edges), return_inverse=True)
    vertices, edges = points[used], edges.reshape(-1, 2)
    plain = points.shape[1] == 1 or len(edges) > MOST_EDGES
    return Outline(to_device(vertices), edges, 0 if plain else _most_chords(vertices, edges))


def _straightened(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`edges` with each run along one line joined into one."""
    headings = points[edges[:, 1]] - points[edges[:, 0]]
    headings /= np.linalg.norm(headings, axis=1, keepdims=True)
    leaving = np.zeros(len(points), int)
    leaving[edges[:, 0]] = np.arange(len(edges))
    following = leaving[edges[:, 1]]
    single = np.bincount(edges[:, 0], minlength=len(points))[edges[:, 1]] == 1
    goes_on = single & (np.abs(headings - headings[following]).max(axis=1) < STRAIGHT)
    last = np.where(goes_on, following, np.arange(len(edges)))
    for _ in range(len(edges).bit_length()):
        last = last[last]
    first = np.setdiff1d(np.arange(len(edges)), following[goes_on])
    return np.column_stack([edges[first, 0], edges[last[first], 1]])


def _most_chords(vertices: np.ndarray, edges: np.ndarray) -> int:
    """A bound on the segments in which a line meets the polygon: its most peaks in a direction."""
    steps = vertices[edges[:, 1]] - vertices[edges[:, 0]]
    slopes = np.sort(np.arctan2(steps[:, 1], steps[:, 0]) % np.pi)
    between = (slopes + np.append(slopes[1:], slopes[0] + np.pi)) / 2
    rising = (steps @ np.stack([-np.sin(between), np.cos(between)]) > 0).astype(int)
    peaks = np.zeros((len(vertices), len(between)), int)
    np.add.at(peaks, edges[:, 1], rising)
    np.add.at(peaks, edges[:, 0], -rising)
    # Where the outline touches itself, a peak and a trough at one vertex cancel.
    return int(peaks.clip(0).sum(axis=0).max()) + len(edges) - len(vertices)
