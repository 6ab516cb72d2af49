"""What the plots share: axes, and points, triangles and outlines for each kind of domain."""

import math
from typing import Any

import numpy as np

from jaxnn.core.checks import to_device
from jaxnn.core.extras import import_extra
from jaxnn.core.functions import on_points, require_indices_in_range
from jaxnn.domains.ball import Ball
from jaxnn.domains.domain import Domain, require_domain, require_domain_of
from jaxnn.domains.mesh import Mesh
from jaxnn.networks.network import Network

# About this many points are evaluated for a picture.
LINE_POINTS, SURFACE_POINTS = 2049, 181**2


def matplotlib_module(name: str) -> Any:
    """A submodule of matplotlib."""
    return import_extra(f"matplotlib.{name}", "plot")


def axes(ax: Any) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        return matplotlib_module("pyplot").subplots(layout="constrained")[1]
    if not isinstance(ax, matplotlib_module("axes").Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    return ax


def require_drawable(domain: Domain, network: Any = None) -> None:
    """Refuse a domain beyond 2D, or one that does not suit the network."""
    require_domain(domain)
    if domain.dimension > 2:
        raise ValueError(
            f"only 1D and 2D can be drawn, and the domain has dimension {domain.dimension}: plot a "
            "slice such as lambda x: network(jnp.append(x, rest)) on a 2D Box"
        )
    if isinstance(network, Network):
        require_domain_of(network, domain)


def values_at(function: Any, points: np.ndarray, name: str) -> np.ndarray:
    """A network or a function of one point at (N, d) points, as (N, c)."""
    if isinstance(function, Network):
        values = function(points)
    else:
        require_indices_in_range(function, points.shape[1], name)
        values = on_points(function, to_device(points), name=name)
    return np.asarray(values).reshape(len(points), -1)


def fine_cells(domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """Points (N, d) and the small intervals or triangles between them, which fill the domain."""
    d = domain.dimension
    if isinstance(domain, Mesh):
        corners = np.asarray(domain.points)[domain.cells]
        wanted = (LINE_POINTS if d == 1 else SURFACE_POINTS) / len(corners)
        nodes, cells = _lattice(math.ceil(wanted ** (1 / d)), d)
        inside = nodes.sum(axis=1) <= 1 + 1e-9
        cells = (np.cumsum(inside) - 1)[cells[inside[cells].all(axis=1)]]
        nodes = nodes[inside]
        points = corners[:, :1] + nodes @ (corners[:, 1:] - corners[:, :1])
        cells = cells + len(nodes) * np.arange(len(corners))[:, None, None]
        return points.reshape(-1, d), cells.reshape(-1, d + 1)
    nodes, cells = _lattice((LINE_POINTS if d == 1 else math.isqrt(SURFACE_POINTS)) - 1, d)
    if isinstance(domain, Ball) and d == 2:
        nodes[:, 0] **= 2  # Rings at even distances rather than of even areas.
    return np.asarray(domain.from_cube(to_device(nodes)), float), cells


def _lattice(parts: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The unit interval or square in equal cells. Squares are cut parallel to x + y = 1."""
    index = np.arange((parts + 1) ** dimension).reshape((parts + 1,) * dimension)
    nodes = np.indices(index.shape).reshape(dimension, -1).T / parts
    if dimension == 1:
        return nodes, np.column_stack([index[:-1], index[1:]])
    below = np.stack([index[:-1, :-1], index[1:, :-1], index[:-1, 1:]], axis=-1)
    above = np.stack([index[1:, 1:], index[:-1, 1:], index[1:, :-1]], axis=-1)
    return nodes, np.concatenate([below, above]).reshape(-1, 3)


def outline(domain: Domain) -> Any:
    """A 2D domain as a matplotlib path that can be filled, holes left out."""
    path = matplotlib_module("path").Path
    if isinstance(domain, Ball):
        return path.circle(np.asarray(domain.center), float(domain.radius))
    if isinstance(domain, Mesh):
        corners = np.asarray(domain.points)[domain.cells]
        clockwise = np.linalg.det(corners[:, 1:] - corners[:, :1]) < 0
        corners[clockwise] = corners[clockwise, ::-1]
        return path.make_compound_path_from_polys(corners)
    square = to_device(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]))
    return path.make_compound_path_from_polys(np.asarray(domain.from_cube(square))[None])


def frame(ax: Any, points: np.ndarray) -> None:
    """Fit the axes to 2D points, with equal scales unless the axes differ widely in length."""
    (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
    similar = 1 / 8 <= (right - left) / (top - bottom) <= 8
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel="$x_0$", ylabel="$x_1$")
    ax.set_aspect("equal" if similar else "auto")


def add_colorbar(ax: Any, artist: Any) -> None:
    """A colour bar as tall as the axes."""
    ticks = matplotlib_module("ticker").MaxNLocator(6)
    bar = ax.figure.colorbar(artist, cax=ax.inset_axes([1.03, 0, 0.04, 1]), ticks=ticks)
    bar.formatter.set_powerlimits((-2, 4))
    bar.ax.yaxis.set_offset_position("left")
