"""Meshes that tests and benchmarks share, as (points, cells)."""

import numpy as np
from scipy.spatial import Delaunay


def delaunay(count, dimension=2, seed=0):
    points = np.random.default_rng(seed).random((count, dimension))
    return points, Delaunay(points).simplices


def grid(xs, ys):
    """Two triangles in each rectangle, of opposite orientations."""
    points = np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1).reshape(-1, 2)
    index = np.arange(len(points)).reshape(len(xs), len(ys))
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return points, np.stack([a, b, c, a, d, c], axis=-1).reshape(-1, 3)


def without(mesh, unwanted):
    """The cells at whose centroids `unwanted` is false. Their vertices stay, unused."""
    points, cells = mesh
    return points, cells[~unwanted(*points[cells].mean(axis=1).T)]


def l_shape(count=9):
    return without(grid(*2 * [np.linspace(-1, 1, count)]), lambda x, y: (x > 0) & (y > 0))


def holed(count=150, dimension=2):
    in_hole = lambda *x: sum((t - 0.5) ** 2 for t in x) < 0.06
    return without(delaunay(count, dimension, seed=1), in_hole)


def graded(count=14):
    """Cells that shrink by 1e-6 towards a corner."""
    random = np.random.default_rng(2)
    radii = np.repeat(np.geomspace(1e-6, 1, count), count)
    angles = (np.tile(np.arange(count), count) + random.random(count**2) / 2) * np.pi / (2 * count)
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return points, grid(range(count), range(count))[1]


def stretched(count=12, ratio=1e4):
    """A boundary layer that lies along no axis."""
    points, cells = grid(np.linspace(0, 1, count), np.geomspace(1, 100, count) / (100 * ratio))
    return points @ np.array([[0.8, 0.6], [-0.6, 0.8]]), cells


def fan(count=40, opening=4.0):
    """A disc less a notch of `opening` degrees, with every cell at the centre."""
    angles = np.radians(np.linspace(opening / 2, 360 - opening / 2, count + 1)) + 0.3
    points = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])
    return points, np.array([[0, i, i + 1] for i in range(1, count + 1)])


def probes(points, cells, count=300):
    """Vertices, edge midpoints and random points, as (cell, barycentric coordinates, x)."""
    random, corners = np.random.default_rng(3), np.eye(cells.shape[1])
    special = (corners[:, None] + corners)[np.triu_indices(len(corners))] / 2
    cell = np.append(
        np.repeat(np.arange(len(cells)), len(special)), random.choice(len(cells), count)
    )
    inner = random.dirichlet(np.ones(len(corners)), count)
    weights = np.vstack([np.tile(special, (len(cells), 1)), inner])
    return cell, weights, np.einsum("nj,njd->nd", weights, points[cells[cell]])
