"""Conforming meshes of intervals, triangles, tetrahedra or higher simplices."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn.core.checks import is_traced, to_device, whole_number
from jaxnn.core.memory import require_memory
from jaxnn.domains import mesh_checks, mesh_parts, simplices
from jaxnn.domains.cell_tree import CellTree, build_tree
from jaxnn.domains.domain import Domain
from jaxnn.domains.locator import Locator
from jaxnn.domains.quadrature import Quadrature
from jaxnn.networks.network import as_array, on_batch


class Mesh(Domain):
    """The union of simplices `cells`, (c, d + 1), whose entries number `points`, (v, d), from 0.

    `boundaries` maps names to predicates of one point or to facets' vertices, (f, d). `regions`
    maps names to predicates, masks or cell numbers, and `point_data` to arrays of v rows.
    Building a mesh is host work and its arrays stay NumPy float64; it can then be passed to `jit`.

    >>> mesh = Mesh([[0, 0], [1, 0], [0, 1], [1, 1]], [[0, 1, 2], [1, 3, 2]])
    >>> float(mesh.volume), float(mesh.interpolate([0, 0, 0, 4], [0.75, 0.5]))
    (1.0, 1.0)
    """

    points: np.ndarray
    cells: np.ndarray
    boundaries: dict[str, np.ndarray]
    regions: dict[str, np.ndarray]
    point_data: dict[str, np.ndarray]
    cell_volumes: np.ndarray
    # The boundary: each facet's vertices, cell, outward unit normal and measure.
    facets: np.ndarray
    facet_cells: np.ndarray
    normals: np.ndarray
    facet_areas: np.ndarray
    # The rows of `facets` under each name; a name that takes in inner facets has none.
    boundary_rows: dict[str, np.ndarray]
    # Cells in an order that keeps neighbours together, and the share of the volume before each.
    tour: np.ndarray
    shares: np.ndarray
    tree: CellTree
    locator: Locator

    def __init__(
        self,
        points: Any,
        cells: Any,
        boundaries: Mapping[str, Any] | None = None,
        regions: Mapping[str, Any] | None = None,
        point_data: Mapping[str, Any] | None = None,
    ) -> None:
        from scipy.spatial import KDTree  # Slow to import.

        points, cells = mesh_checks.checked_arrays(points, cells)
        self.points, self.cells, d = points, cells, points.shape[1]
        require_mesh_memory(len(cells), d)
        self.point_data = {
            name: mesh_parts.vertex_array(f"point_data[{name!r}]", values, len(points))
            for name, values in mesh_parts.named("point_data", point_data).items()
        }
        corners = points[cells]
        mesh_checks.require_volume(corners, cells)
        gradients = simplices.barycentric_gradients(corners)
        free = mesh_checks.free_facets(cells, gradients)
        slopes = np.linalg.norm(gradients, axis=2, keepdims=True)
        walls = np.dstack([gradients, simplices.barycentric_offsets(corners, gradients)]) / slopes
        self.tree, depth = build_tree(corners, walls)
        mesh_checks.require_conforming(points, cells, free, gradients, self.tree)
        frames = np.concatenate([corners[:, :1], gradients[:, 1:]], axis=1)
        sizes = np.abs(corners).max(axis=(1, 2), keepdims=True)
        self.locator = Locator.of(self.tree, depth, walls / sizes, frames, cells)

        self.cell_volumes = np.abs(simplices.signed_volumes(corners))
        self.tour = KDTree(corners.mean(axis=1), leafsize=2).indices.astype(np.int32)
        self.shares = np.append(0, np.cumsum(self.cell_volumes[self.tour]))
        self.shares /= self.shares[-1]
        owners, opposite = np.nonzero(free)
        self.facets = cells[owners[:, None], simplices.other_corners(d)[opposite]]
        self.facet_cells, self.normals = owners.astype(np.int32), 0 - walls[free][:, :d]
        self.facet_areas = d * self.cell_volumes[owners] * slopes[free][:, 0]

        parts = {
            name: mesh_parts.boundary_facets(f"boundary {name!r}", part, points, cells, self.facets)
            for name, part in mesh_parts.named("boundaries", boundaries).items()
        }
        self.boundaries = {name: vertices for name, (vertices, _) in parts.items()}
        self.boundary_rows = {name: rows for name, (_, rows) in parts.items() if rows is not None}
        self.regions = {
            name: mesh_parts.region_cells(f"region {name!r}", region, corners)
            for name, region in mesh_parts.named("regions", regions).items()
        }

    def __repr__(self) -> str:
        parts = ("boundaries", "regions", "point_data")
        names = "".join(f", {p}={sorted(getattr(self, p))}" for p in parts if getattr(self, p))
        return f"Mesh({len(self.points)} points, {len(self.cells)} cells, {self.dimension}D{names})"

    def named(self, boundaries: Any = None, regions: Any = None, point_data: Any = None) -> "Mesh":
        """The same mesh with more named parts, given as to the constructor."""
        return Mesh(
            self.points,
            self.cells,
            self.boundaries | mesh_parts.named("boundaries", boundaries),
            self.regions | mesh_parts.named("regions", regions),
            self.point_data | mesh_parts.named("point_data", point_data),
        )

    @property
    def dimension(self) -> int:
        return self.points.shape[-1]

    @property
    def volume(self) -> Array:
        return to_device(self.cell_volumes.sum())

    @property
    def log_volume(self) -> Array:
        return jnp.log(self.volume)

    def coordinates(self) -> tuple[Array, Array]:
        return _coordinates(self.points, self.facets)

    def from_cube(self, cube: Array) -> Array:
        # The first number picks the cell and is then stretched for use within it, so that
        # evenly spread points stay so.
        d, shares = self.dimension, to_device(self.shares)
        slot = jnp.clip(jnp.searchsorted(shares, cube[:, 0], "right") - 1, 0, len(self.cells) - 1)
        width = shares[slot + 1] - shares[slot]
        first = jnp.clip((cube[:, 0] - shares[slot]) / jnp.where(width > 0, width, 1), 0, 1)
        corners = to_device(self.points)[jnp.asarray(self.cells)[jnp.asarray(self.tour)[slot]]]
        x, reach = corners[:, 0], jnp.ones_like(first)
        for j in range(d):
            reach = reach * (cube[:, j] if j else first) ** (1 / (d - j))
            x = x + reach[:, None] * (corners[:, j + 1] - corners[:, j])
        return x

    def gauss(self, cells: int = 1, order: int = 4, region: str | None = None) -> Quadrature:
        """A rule of degree 2 order - 1 on cells^d equal parts of each cell, or of a `region`'s.

        The points come cell by cell, (cells order)^d for each.
        """
        rows = slice(None) if region is None else mesh_parts.look_up("region", self.regions, region)
        return _rule(self.points, self.cells[rows], self.cell_volumes[rows], cells, order)

    def facet_rows(self, where: Any = None) -> np.ndarray:
        """The rows of `facets` that a name or a predicate picks; None picks all."""
        if where is None:
            return np.arange(len(self.facets))
        if not isinstance(where, str):
            if is_traced(self.points):
                raise TypeError("a traced mesh cannot apply a predicate: name that boundary first")
            corners = np.asarray(self.points)[self.facets]
            return mesh_parts.matching("the boundary predicate", where, corners)
        mesh_parts.look_up("boundary", self.boundaries, where)
        if where not in self.boundary_rows:
            raise ValueError(f"{where!r} runs through the inside of the mesh, so it is no boundary")
        return self.boundary_rows[where]

    def boundary_gauss(
        self, where: Any = None, cells: int = 1, order: int = 4
    ) -> tuple[Quadrature, Array]:
        """A rule on the facets that `where` picks, and the outward unit normal at its points."""
        rows = self.facet_rows(where)
        rule = _rule(self.points, self.facets[rows], self.facet_areas[rows], cells, order)
        return rule, to_device(self.normals[rows].repeat(len(rule.weights) // len(rows), axis=0))

    def locate(self, x: Any) -> Array:
        """The number of the cell that holds each point (..., d), and -1 outside the mesh."""
        return _locate(self.locator, as_array(x))

    def region_at(self, x: Any, names: Sequence[str]) -> Array:
        """For each point, the position in `names` of the first region that holds it, else -1."""
        table = jnp.full(len(self.cells) + 1, -1)
        for position, name in reversed(list(enumerate([names] if type(names) is str else names))):
            table = table.at[mesh_parts.look_up("region", self.regions, name)].set(position)
        return table[self.locate(x)]

    def nodal_values(self, values: Any) -> Array:
        """Values (v, ...) from an array, a name in `point_data` or a function of one point."""
        return to_device(mesh_parts.nodal_values(values, self.points, self.point_data))

    def interpolate(self, values: Any, x: Any) -> Array:
        """The linear finite element function with these `nodal_values` at x; NaN outside."""
        return _interpolate(self.locator, self.nodal_values(values), as_array(x))


def require_mesh_memory(cells: int, dimension: int) -> None:
    """Refuse a mesh whose tables would not fit."""
    require_memory(f"a mesh of {cells} cells", 4 * cells * (dimension + 1) ** 3)


@jax.jit
def _coordinates(points: Array, facets: Array) -> tuple[Array, Array]:
    outline = points[facets.ravel()]
    half = jnp.ptp(outline, axis=0) / 2
    center = outline.min(axis=0) + half
    return center, half * jnp.linalg.norm((outline - center[None]) / half[None], axis=1).max()


@jax.jit
def _locate(locator: Locator, x: Array) -> Array:
    return on_batch(locator.locate, x, locator.frames.shape[-1])


@jax.jit
def _interpolate(locator: Locator, values: Array, x: Array) -> Array:
    return on_batch(eqx.Partial(locator.interpolate, values), x, locator.frames.shape[-1])


def _rule(points: Any, faces: Any, measures: Any, cells: int, order: int) -> Quadrature:
    cells, order = whole_number("cells", cells), whole_number("order", order)
    dimension = faces.shape[1] - 1
    count = len(faces) * (cells * order) ** dimension
    require_memory(f"a Gauss rule of {count} points", 3 * count * (dimension + 2))
    nodes, weights = simplices.simplex_rule(dimension, cells, order)
    corners = points[faces]
    x = corners[:, :1]
    for j in range(1, dimension + 1):
        x = x + nodes[None, :, j, None] * (corners[:, j] - corners[:, 0])[:, None]
    return Quadrature(x.reshape(count, -1), (measures[:, None] * weights[None]).reshape(-1))
