"""Pictures of a network on its domain: values, errors, kinks and linear regions."""

from typing import Any

import numpy as np

from jaxnn.constructions.regions import linear_regions
from jaxnn.core.checks import require_instance, whole_number
from jaxnn.core.data import checked_data
from jaxnn.domains.domain import Domain
from jaxnn.domains.mesh import Mesh
from jaxnn.greedy.solution import network_of
from jaxnn.interop import canvas
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.taylor import TaylorNetwork

LEVELS = 20


def plot_fit(
    network: Any, domain: Domain, *, target: Any = None, output: int = 0, ax: Any = None
) -> Any:
    """Draw a network, a `Solution` or any function of one point, and return the axes.

    It is a curve in 1D and filled contours in 2D. `target`, a function or a pair (x, y), is drawn
    over it: dashed, or as dots. `output` picks one of several outputs.
    """
    network = network_of(network)
    canvas.require_drawable(domain, network)
    points, cells = canvas.fine_cells(domain)
    values = _column(canvas.values_at(network, points, "network"), output)
    exact = x = y = None
    if isinstance(target, tuple | list) and len(target) == 2:
        x, y = checked_data(*target)
        if x.shape[1] != domain.dimension:
            raise ValueError(f"target's x must have {domain.dimension} columns, got {x.shape}")
        y = _column(y.reshape(len(y), -1), output)
    elif target is not None:
        exact = _column(canvas.values_at(target, points, "target"), output)
    ax = canvas.axes(ax)
    if domain.dimension == 1:
        _curve(ax, points, cells, values, label="network")
        if exact is not None:
            _curve(ax, points, cells, exact, label="target", color="black", ls="--", lw=1)
        if x is not None:
            ax.scatter(x[:, 0], y, s=8, color="0.5", linewidths=0, label="data")
        if target is not None:
            ax.legend()
        return ax
    filled = _surface(ax, points, cells, values, levels=LEVELS)
    if exact is not None:
        style = {"colors": "black", "linestyles": "dashed", "linewidths": 0.5}
        ax.tricontour(*points.T, cells, exact, levels=filled.levels[::2], **style)
    if x is not None:
        ax.scatter(*x.T, c=y, s=14, norm=filled.norm, edgecolors="white", linewidths=0.4)
    return ax


def plot_error(f: Any, network: Any, domain: Domain, *, output: int = 0, ax: Any = None) -> Any:
    """Draw f - network on a 1D or 2D domain, and return the axes."""
    network = network_of(network)
    canvas.require_drawable(domain, network)
    points, cells = canvas.fine_cells(domain)
    exact, values = canvas.values_at(f, points, "f"), canvas.values_at(network, points, "network")
    if exact.shape != values.shape:
        raise ValueError(f"f has {exact.shape[1]} outputs, but the network has {values.shape[1]}")
    gaps, ax = _column(exact - values, output), canvas.axes(ax)
    if domain.dimension == 1:
        ax.axhline(0, color="0.7", lw=0.8)
        _curve(ax, points, cells, gaps, lw=1)
        ax.set_ylabel("f - network")
    else:
        levels = np.linspace(-1, 1, LEVELS + 2) * (np.abs(gaps).max() or 1)
        _surface(ax, points, cells, gaps, levels=levels, cmap="RdBu_r")
    return ax


def plot_kinks(network: Any, domain: Domain, *, ax: Any = None, **style: Any) -> Any:
    """Draw where each neuron's input w.z + b is zero within the domain, and return the axes.

    For ReLU^k these are the kinks: lines in 2D, and marks on the x axis in 1D. `style` goes to
    matplotlib's `LineCollection`.
    """
    network = network_of(network)
    network = network.ridges if isinstance(network, TaylorNetwork) else network
    require_instance("network", network, ShallowNetwork, "solution.network")
    canvas.require_drawable(domain, network)
    points = canvas.fine_cells(domain)[0]
    lower, upper = points.min(axis=0), points.max(axis=0)
    middle, half = (lower + upper) / 2, (upper - lower) / 2
    # In the coordinates u = (x - middle) / half, a kink is normal . u + offset = 0.
    weights = np.asarray(network.weights, float) / np.asarray(network.scale)
    normals = weights * half
    offsets = np.asarray(network.biases) + weights @ (middle - np.asarray(network.center))
    in_use = np.asarray(network.coefficients).reshape(network.width, -1).any(axis=1)
    drawn = in_use & (np.abs(offsets) < np.abs(normals).sum(axis=1))
    lengths = np.linalg.norm(normals[drawn], axis=1, keepdims=True)
    normals, offsets = normals[drawn] / lengths, offsets[drawn, None] / lengths
    feet, ax = middle - half * offsets * normals, canvas.axes(ax)
    if domain.dimension == 1:
        ends = np.stack([np.column_stack([feet, np.full_like(feet, h)]) for h in (0, 0.05)], 1)
        style = {"transform": ax.get_xaxis_transform(), "color": "C3", "lw": 1} | style
    else:
        along = 2 * half * normals[:, ::-1] * [1, -1]
        ends = np.stack([feet - along, feet + along], axis=1)
        style = {"color": "black", "lw": 0.6, "alpha": min(1, 6 / (len(feet) + 1) ** 0.5)} | style
    lines = canvas.matplotlib_module("collections").LineCollection(ends, **style)
    ax.add_collection(lines, autolim=False)
    if domain.dimension == 1:
        ax.set(xlim=(lower[0], upper[0]), xlabel="$x$")
    else:
        lines.set_clip_path(canvas.outline(domain), ax.transData)
        canvas.frame(ax, points)
    return ax


def plot_mesh(mesh: Mesh, values: Any = None, *, ax: Any = None) -> Any:
    """Draw a 1D or 2D mesh, over the finite element function with nodal `values` if given."""
    require_instance("mesh", mesh, Mesh, "jaxnn.read_mesh(path)")
    canvas.require_drawable(mesh)
    points, cells = np.asarray(mesh.points), np.asarray(mesh.cells)
    if values is not None:
        values = np.asarray(mesh.nodal_values(values)).reshape(len(points), -1)
        if values.shape[1] != 1:
            raise ValueError(f"values must hold one number for each vertex, got {values.shape}")
        values = values[:, 0]
    ax = canvas.axes(ax)
    if mesh.dimension == 1:
        _curve(ax, points, cells, np.zeros(len(points)) if values is None else values, marker=".")
        return ax
    if values is not None:
        _surface(ax, points, cells, values, levels=LEVELS)
    ax.triplot(*points.T, cells, color="black", lw=min(0.6, 12 / len(cells) ** 0.5))
    canvas.frame(ax, points[cells.ravel()])
    return ax


def plot_regions(network: Any, domain: Domain, *, ax: Any = None) -> Any:
    """Draw the linear regions of a shallow or deep ReLU network, and return the axes.

    In 2D each region gets a colour and a border. In 1D it is the graph, with a line at each break.
    """
    network = network_of(network)
    canvas.require_drawable(domain, network)
    mesh, values, labels = linear_regions(network, domain)
    points, cells, labels = np.asarray(mesh.points), np.asarray(mesh.cells), np.asarray(labels)
    # A facet inside a region is listed twice with the same label, and a border only once.
    facets = np.concatenate([np.delete(cells, j, axis=1) for j in range(cells.shape[1])])
    labelled = np.column_stack([np.sort(facets, axis=1), np.tile(labels, cells.shape[1])])
    distinct, counts = np.unique(labelled, axis=0, return_counts=True)
    borders, ax = points[np.unique(distinct[counts == 1, :-1], axis=0)], canvas.axes(ax)
    if mesh.dimension == 1:
        ax.vlines(borders.ravel(), 0, 1, transform=ax.get_xaxis_transform(), color="0.8", lw=0.6)
        for column in np.asarray(values).reshape(len(points), -1).T:
            _curve(ax, points, cells, column)
        return ax
    shades = np.random.default_rng(0).uniform(size=labels.max() + 1)
    ax.tripcolor(*points.T, cells, facecolors=shades[labels], cmap="GnBu", vmin=0, vmax=1.3)
    style = {"color": "black", "lw": min(0.6, 10 / len(shades) ** 0.5)}
    ax.add_collection(canvas.matplotlib_module("collections").LineCollection(borders, **style))
    canvas.frame(ax, points[cells.ravel()])
    return ax


def _column(values: np.ndarray, output: int) -> np.ndarray:
    if whole_number("output", output, minimum=0) >= values.shape[1]:
        raise ValueError(f"output is {output}, but there are only {values.shape[1]} outputs")
    return values[:, output]


def _curve(ax: Any, points: Any, cells: Any, values: Any, **style: Any) -> None:
    """One line through the cells from left to right, broken where the domain has a gap."""
    cells = np.take_along_axis(cells, points[cells, 0].argsort(axis=1), axis=1)
    order = cells[points[cells[:, 0], 0].argsort()].ravel()
    x, y = points[order, 0], values[order]
    gaps = 2 + 2 * np.flatnonzero(x[2::2] - x[1:-1:2] > 1e-6 * np.ptp(x))
    ax.plot(np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan), **style)
    ax.set_xlabel("$x$")


def _surface(ax: Any, points: Any, cells: Any, values: Any, **style: Any) -> Any:
    # A mesh's network is NaN outside its mesh.
    finite = np.isfinite(values)
    shown = cells[finite[cells].all(axis=1)]
    filled = ax.tricontourf(*points.T, shown, np.where(finite, values, 0), **style)
    canvas.add_colorbar(ax, filled)
    canvas.frame(ax, points[cells.ravel()])
    return filled
