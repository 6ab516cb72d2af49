"""Geometry and Gauss rules of simplices, in NumPy. `corners` always has shape (c, d + 1, d)."""

import itertools
import math

import numpy as np

from jaxnn.domains.quadrature import tensor_product

ROUNDING = float(np.finfo(np.float64).eps)


def other_corners(dimension: int) -> np.ndarray:
    """Row j lists the corners of the facet opposite corner j."""
    return np.array([np.delete(np.arange(dimension + 1), j) for j in range(dimension + 1)])


def signed_volumes(corners: np.ndarray) -> np.ndarray:
    """The volumes, negative for cells of reversed orientation."""
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / math.factorial(corners.shape[2])


def barycentric_gradients(corners: np.ndarray) -> np.ndarray:
    """The gradient of each barycentric coordinate: shape (c, d + 1, d)."""
    # Minus the sum of the others would lose the digits of the first gradient in a thin cell.
    from_first = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    from_last = np.linalg.inv(corners[:, :-1] - corners[:, -1:])
    return np.concatenate([from_last[:, :, :1], from_first], axis=2).transpose(0, 2, 1).copy()


def barycentric_offsets(corners: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The values of the barycentric coordinates at the origin: shape (c, d + 1)."""
    return -np.einsum("cjd,cjd->cj", gradients, np.roll(corners, 1, axis=1))


def centroids(corners: np.ndarray) -> np.ndarray:
    """The mean corner; a coordinate that all corners share is kept to the last bit."""
    return corners[:, 0] + (corners - corners[:, :1]).mean(axis=1)


def ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair (i, starts[i] + j) with j < counts[i], as two arrays."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + np.repeat(starts + counts - np.cumsum(counts), counts)


def row_labels(rows: np.ndarray) -> np.ndarray:
    """Numbers from 0 that are equal exactly where the rows are."""
    order = np.lexsort(rows.T)
    labels = np.zeros(len(rows), np.int64)
    labels[order[1:]] = np.cumsum(np.diff(rows[order], axis=0).any(axis=1))
    return labels


def lattice_simplices(counts: tuple[int, ...]) -> np.ndarray:
    """Whole-number corners of Kuhn's triangulation of a grid: d! simplices in each cube."""
    d = len(counts)
    steps = np.eye(d, dtype=np.int64)[np.array(list(itertools.permutations(range(d))))]
    paths = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
    return (np.indices(counts).reshape(d, -1).T[:, None, None] + paths).reshape(-1, d + 1, d)


def simplex_rule(dimension: int, cells: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Barycentric points, and weights of sum one, exact to degree 2 order - 1.

    It is Stroud's conical product rule on each of cells^d equal parts of the simplex.
    """
    from scipy.special import roots_jacobi  # Slow to import.

    if dimension == 0:
        return np.ones((1, 1)), np.ones(1)
    rules = [roots_jacobi(order, 0, dimension - 1 - axis) for axis in range(dimension)]
    nodes, weights = tensor_product(rules)
    points = _gaps(np.cumprod((nodes + 1) / 2, axis=1))
    if cells > 1:
        parts = _gaps(lattice_simplices((cells,) * dimension) / cells)
        parts = parts[(parts >= 0).all(axis=(1, 2))]
        points, weights = (points @ parts).reshape(-1, dimension + 1), np.tile(weights, len(parts))
    return points, weights / weights.sum()


def _gaps(falling: np.ndarray) -> np.ndarray:
    """Barycentric coordinates in the simplex 1 >= t_1 >= ... >= t_d >= 0."""
    return -np.diff(falling, axis=-1, prepend=1, append=0)
