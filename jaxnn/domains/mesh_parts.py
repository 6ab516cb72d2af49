"""The named parts of a mesh, and the values on its vertices, from what a user passes."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxnn.core.checks import finite_array, real_array
from jaxnn.core.functions import (
    NOT_TRACEABLE,
    HostFunction,
    on_points,
    require_indices_in_range,
)
from jaxnn.domains.mesh_checks import index_array
from jaxnn.domains.simplices import centroids, other_corners, row_labels


def named(name: str, parts: Any) -> dict[str, Any]:
    """`parts` as a dict with string keys; None stands for an empty one."""
    parts = {} if parts is None else parts
    if not isinstance(parts, Mapping) or not all(isinstance(key, str) for key in parts):
        raise TypeError(f"{name} must be a dict with strings as keys, got {parts!r:.80}")
    return dict(parts)


def look_up(kind: str, parts: Mapping[str, Any], name: str) -> Any:
    """`parts[name]`, or an error that lists the names."""
    if name not in parts:
        raise ValueError(f"the mesh has no {kind} named {name!r}; it has {sorted(parts)}")
    return parts[name]


def matching(name: str, predicate: Any, corners: np.ndarray) -> np.ndarray:
    """The faces at whose centroid `predicate` holds or, if there are none, at all of whose corners.

    The second reading serves curved boundaries, which pass through the vertices only.
    """
    count, _, d = corners.shape
    require_indices_in_range(predicate, d, name)
    chosen = _holds(name, predicate, centroids(corners))
    if not chosen.any():
        at_corners = _holds(name, predicate, corners.reshape(-1, d)).reshape(count, -1)
        chosen = at_corners.min(axis=1)
    if not chosen.any():
        raise ValueError(f"{name} matches nothing: it is false at the middle of all {count} faces")
    return np.flatnonzero(chosen).astype(np.int32)


def _holds(name: str, predicate: Any, points: Any) -> np.ndarray:
    with jax.ensure_compile_time_eval():
        try:
            values = on_points(predicate, points, name=name)
        except TypeError as error:
            if not isinstance(error.__cause__, NOT_TRACEABLE):
                raise
            values = on_points(HostFunction(predicate), points, name=name)
    flags = np.asarray(values)
    if flags.size != len(points) or not np.isin(flags, (0, 1)).all():
        raise ValueError(f"{name} must give one True or False for a point, got {flags[0]}")
    return flags.reshape(-1) == 1


def region_cells(name: str, region: Any, corners: np.ndarray) -> np.ndarray:
    """Cell numbers from a predicate, a mask or the numbers themselves."""
    if callable(region):
        return matching(name, region, corners)
    if np.asarray(region).dtype == bool:
        if np.shape(region) != (len(corners),):
            raise ValueError(
                f"{name} is a mask, so it needs shape ({len(corners)},), got {np.shape(region)}"
            )
        region = np.flatnonzero(region)
    cells = np.unique(index_array(name, region, len(corners), "cells"))
    if not len(cells):
        raise ValueError(f"{name} holds no cell")
    return cells


def boundary_facets(
    name: str, boundary: Any, points: np.ndarray, cells: np.ndarray, facets: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The facets' vertices, and their rows in `facets`, or None if any is an inner facet."""
    if callable(boundary):
        rows = matching(name, boundary, points[facets])
        return facets[rows], rows
    d = points.shape[1]
    given = index_array(name, boundary, len(points), "points")
    given = given.reshape(-1, 1) if d == 1 else given
    if given.ndim != 2 or given.shape[1] != d or not given.size:
        raise ValueError(
            f"{name} must be a predicate, or the vertices of its facets with shape (f, {d}), "
            f"got shape {given.shape}"
        )
    rows = rows_in(facets, given)
    if (rows >= 0).all():
        return given, np.unique(rows)
    unknown = rows_in(cells[:, other_corners(d)].reshape(-1, d), given) < 0
    if unknown.any():
        raise ValueError(f"{name} lists {given[unknown][0].tolist()}, which is no facet of a cell")
    return given, None


def rows_in(table: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The row of `table` with the vertices of each face, in any order, or -1."""
    labels = row_labels(np.sort(np.concatenate([table, faces]), axis=1))
    rows = np.full(len(labels), -1, np.int32)
    rows[labels[: len(table)]] = np.arange(len(table))
    return rows[labels[len(table) :]]


def vertex_array(name: str, values: Any, count: int) -> Any:
    """`values`, which must have one row for each of `count` vertices."""
    values = real_array(name, values)
    if values.shape[:1] != (count,) or not values.size:
        raise ValueError(
            f"{name} must have shape ({count},) or ({count}, c), one row for each of the mesh's "
            f"{count} points, got {values.shape}"
        )
    return values


def nodal_values(values: Any, points: Any, point_data: Mapping[str, Any]) -> Any:
    """Finite nodal values from an array, a name in `point_data` or a function of one point."""
    if isinstance(values, str):
        values = look_up("point data", point_data, values)
    elif callable(values):
        require_indices_in_range(values, points.shape[1], "values")
        values = on_points(values, points, name="values")
    values = vertex_array("values", values, len(points))
    return finite_array("values", values)
