"""Checks that points and cells form a conforming simplicial mesh."""

from typing import Any

import numpy as np

from jaxnn.core.checks import finite_array, is_traced, real_array, require_resolved
from jaxnn.domains.cell_tree import CellTree, cells_near
from jaxnn.domains.simplices import ROUNDING, other_corners, row_labels

# A coordinate is constant if it varies by less than this share of the mesh's extent.
FLATNESS = 1e-12
# A vertex this near a free facet, in barycentric terms, hangs on it: files round coordinates.
HANGING_GAP = 1e-5
PROBES_AT_ONCE = 4096
CELL_NAMES = {
    (2, 4): "quadrilaterals",
    (2, 6): "second-order triangles",
    (3, 6): "second-order triangles or wedges",
    (3, 8): "hexahedra",
    (3, 10): "second-order tetrahedra",
}


def index_array(name: str, value: Any, count: int, counted: str) -> np.ndarray:
    """`value` as whole numbers from 0 to count - 1."""
    array = real_array(name, value)
    if (array != np.round(array)).any():
        raise ValueError(f"{name} must hold whole numbers, got {array[array != array.round()][0]}")
    if array.size and array.min() >= 1 and array.max() == count:
        raise ValueError(
            f"{name} runs from {array.min():.0f} to {count} with {count} {counted}, so it seems "
            "to be counted from 1: indices start at 0, so subtract 1"
        )
    bad = (array < 0) | (array >= count)
    if bad.any():
        where = np.argwhere(bad)[0].tolist()
        raise ValueError(
            f"{name}{where} is {array[bad][0]:.0f}, an index out of range: there are {count} "
            f"{counted}, numbered from 0"
        )
    return array.astype(np.int32)


def checked_arrays(points: Any, cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points (v, d) and cells (c, d + 1), with constant trailing coordinates dropped."""
    if is_traced(points, cells):
        raise TypeError("building a Mesh is host work: build it outside jit, vmap and grad")
    points, cells = finite_array("points", points), real_array("cells", cells)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or cells.ndim != 2 or not points.size or cells.size < 2 * len(cells):
        raise ValueError(_shapes(points, cells))
    if not len(cells) or len(points) <= min(points.shape[1], cells.shape[1] - 1):
        raise ValueError(_shapes(points, cells))
    d = cells.shape[1] - 1
    cells = index_array("cells", cells, len(points), "points")
    used = points[np.flatnonzero(np.bincount(cells.ravel()))]
    extents = np.ptp(used, axis=0)
    varies = extents > np.maximum(FLATNESS * extents.max(), 4 * ROUNDING * np.abs(used).max(axis=0))
    if d > points.shape[1] or (d == points.shape[1] == 3 and not extents[2]):
        kind = CELL_NAMES.get((min(points.shape[1], max(varies.sum(), 2)), d + 1))
        if kind is None:
            raise ValueError(_shapes(points, cells))
        raise ValueError(
            f"cells has {d + 1} vertices a cell, as {kind} have: a Mesh takes only linear "
            "simplices (intervals, triangles, tetrahedra), so split the cells first"
        )
    if varies[d:].any():
        axis = d + int(np.argmax(varies[d:]))
        raise ValueError(
            f"the cells are {d}-dimensional, but coordinate {axis} of the points varies by "
            f"{extents[axis]:.3g}: this is a curved or tilted {'curve' if d == 1 else 'surface'}, "
            f"and a Mesh must be flat, with all but its first {d} coordinates constant"
        )
    require_resolved("the mesh", np.abs(used).max(axis=0)[:d], extents[:d])
    return points[:, :d].copy(), cells


def require_volume(corners: np.ndarray, cells: np.ndarray) -> None:
    """Refuse cells that are flat to rounding."""
    # Scaled by axis, so that the units of one coordinate do not make cells look flat.
    sizes = np.abs(corners).max(axis=1, keepdims=True)
    edges = (corners[:, 1:] - corners[:, :1]) / np.where(sizes > 0, sizes, 1)
    lengths = np.sort(np.linalg.norm(edges, axis=2), axis=1)
    flat = np.abs(np.linalg.det(edges)) <= 4 * ROUNDING * lengths[:, 1:].prod(axis=1)
    if flat.any():
        cell = int(np.argmax(flat))
        raise ValueError(
            f"cell {cell} has zero volume: its vertices {cells[cell].tolist()} are at "
            f"{corners[cell].tolist()} ({flat.sum()} of {len(cells)} cells are degenerate)"
        )


def free_facets(cells: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Which facets, (c, d + 1), have no neighbour. Neighbours must be on opposite sides."""
    d = cells.shape[1] - 1
    facets = np.sort(cells[:, other_corners(d)].reshape(-1, d), axis=1)
    labels = row_labels(facets)
    order, inward = np.argsort(labels, kind="stable"), gradients.reshape(-1, d)
    for gap in (1, 2):
        shared = labels[order[gap:]] == labels[order[:-gap]]
        first, second = order[:-gap][shared], order[gap:][shared]
        same_side = np.einsum("fd,fd->f", inward[first], inward[second]) > 0
        if same_side.any():
            one, other = first[same_side][0], second[same_side][0]
            a, b = one // (d + 1), other // (d + 1)
            cause = "are duplicates" if set(cells[a]) == set(cells[b]) else "overlap"
            raise ValueError(
                f"cells {a} and {b} {cause}: both lie on one side of the facet with vertices "
                f"{facets[one].tolist()}" + _numbering_hint(cells)
            )
    return (np.bincount(labels)[labels] == 1).reshape(cells.shape)


def require_conforming(
    points: np.ndarray, cells: np.ndarray, free: np.ndarray, gradients: np.ndarray, tree: CellTree
) -> None:
    """Refuse a vertex or a point of a free facet that lies on a cell that it is no part of."""
    owners, opposite = np.nonzero(free)
    facets = cells[owners[:, None], other_corners(points.shape[1])[opposite]]
    reach = np.zeros(len(points))
    reach[facets] = 8 * HANGING_GAP / np.linalg.norm(gradients[owners, opposite], axis=1)[:, None]
    steps = np.concatenate([np.eye(points.shape[1]), -np.eye(points.shape[1])])
    for faces in (np.unique(facets)[:, None], facets):
        for start in range(0, len(faces), PROBES_AT_ONCE):
            part = faces[start : start + PROBES_AT_ONCE]
            # Off the centre, which by symmetry may fall on an edge of the cell opposite.
            shares = np.sqrt(np.arange(part.shape[1]) + 2) / (2 * part.shape[1] ** 1.5)
            probes = points[part[:, 0]] + shares @ (points[part] - points[part[:, :1]])
            probe, cell = cells_near(tree, probes[:, None] + reach[part[:, :1], None] * steps)
            foreign = ~(part[probe, :, None] == cells[cell, None]).any(axis=2).all(axis=1)
            probe, cell = probe[foreign], cell[foreign]
            offsets = probes[probe, None] - points[np.roll(cells[cell], 1, axis=1)]
            inside = np.einsum("pjd,pjd->pj", gradients[cell], offsets)
            noise = 2 * ROUNDING * np.einsum("pjd,pd->pj", abs(gradients[cell]), abs(probes[probe]))
            # What lies on an inner facet, or within rounding of one, may be a tiny neighbour's.
            hit = (inside > np.where(free[cell], -noise - HANGING_GAP, noise)).all(axis=1)
            hit |= ~offsets.any(axis=2).all(axis=1)
            if hit.any():
                row = int(np.argmax(hit))
                fault = _fault(part[probe[row]], cell[row], cells[cell[row]], inside[row])
                raise ValueError(
                    f"the mesh is not conforming at x = {probes[probe[row]].tolist()}: {fault}"
                    + _numbering_hint(cells)
                )


def _fault(face: np.ndarray, cell: int, vertices: np.ndarray, inside: np.ndarray) -> str:
    if inside.min() > HANGING_GAP:
        return f"cells overlap, as the face with vertices {face.tolist()} is inside cell {cell}"
    if len(face) > 1:
        return (
            f"the facet with vertices {face.tolist()} touches cell {cell} but is not its facet; "
            "look for hanging nodes or duplicate vertices there"
        )
    if inside.max() > 1 - HANGING_GAP:
        return (
            f"vertices {face[0]} and {vertices[inside.argmax()]} coincide; merge duplicate "
            "vertices (a slit is not supported)"
        )
    return f"vertex {face[0]} is a hanging node, on a side of cell {cell} but not its vertex"


def _numbering_hint(cells: np.ndarray) -> str:
    return ". No cell uses vertex 0: are the indices counted from 1?" if cells.min() else ""


def _shapes(points: np.ndarray, cells: np.ndarray) -> str:
    return (
        "points must have shape (v, d) and cells (c, d + 1), with one row for each vertex and "
        f"for each simplex, got {points.shape} and {cells.shape}; transpose them if they hold "
        "one column each"
    )
