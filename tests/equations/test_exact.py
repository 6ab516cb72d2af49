"""Exact inner products, against rules that are fine enough to resolve every kink."""

import itertools

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.integrate import quad

import jaxnn
from jaxnn.domains.boundary import boundary_rule
from jaxnn.equations.outlines import constant_pieces
from tests.meshes import holed, l_shape

METRIC = np.array([[2.0, 0.5], [0.5, 1.0]])


@eqx.filter_jit
def products(piece, k, atoms):
    return piece.products(k, atoms, atoms)


def hard_atoms():
    """Random ridges, with repeated, opposed, nearly equal, wall-hugging and constant ones."""
    random = np.random.default_rng(0).uniform(-1, 1, (6, 3))
    first = random[0]
    special = [first, -first, first + 1e-13, [1, 0, 0], [-1, 0, 0], [0, 1, 1], [1, 1, 0]]
    return np.vstack([random, special, [[0, 0, 1], [0, 0, 0], [1, 0, 3], [1, 1, -1.9]]])


def by_clipping(points, cells, atoms, k):
    """The same integrals by clipping each triangle to both half planes, with a Gauss rule."""
    nodes, weights = np.polynomial.legendre.leggauss(4)
    s, t = (grid.ravel() for grid in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    weights = np.outer(weights, weights).ravel() * s / 4

    def clipped(polygon, atom):
        heights, kept = [atom[:2] @ p + atom[2] for p in polygon], []
        for i, (p, a) in enumerate(zip(polygon, heights, strict=True)):
            q, b = polygon[(i + 1) % len(polygon)], heights[(i + 1) % len(polygon)]
            kept += [p] * int(a > 0) + ([p + a / (a - b) * (q - p)] if (a > 0) != (b > 0) else [])
        return kept

    gram = np.zeros((len(atoms), len(atoms)))
    for i, j in zip(*np.triu_indices(len(atoms)), strict=True):
        symbol = k**2 * atoms[i, :2] @ METRIC @ atoms[j, :2]
        for cell in cells:
            polygon = clipped(clipped(list(points[cell]), atoms[i]), atoms[j])
            for b, c in itertools.pairwise(polygon[1:]):
                x = polygon[0] + np.outer(s, b - polygon[0]) + np.outer(s * t, c - b)
                both = np.prod(x @ atoms[[i, j], :2].T + atoms[[i, j], 2], axis=1)
                area = abs(np.linalg.det([b - polygon[0], c - b]))
                gram[i, j] += area * weights @ (symbol * both ** (k - 1) + 3 * both**k)
    return gram + np.triu(gram, 1).T


@pytest.mark.parametrize(("mesh", "k"), [(l_shape(3), 1), (holed(24), 3)], ids=["L", "hole"])
def test_products_on_polygons_match_clipped_triangles(mesh, k):
    (piece,) = constant_pieces(jaxnn.Mesh(*mesh), METRIC, np.array(3.0), 1)
    expected = by_clipping(*mesh, hard_atoms(), k)
    np.testing.assert_allclose(products(piece, k, hard_atoms()), expected, rtol=1e-11, atol=1e-12)


def test_a_fine_mesh_of_a_polygon_has_only_the_polygons_edges():
    (piece,) = constant_pieces(jaxnn.Mesh(*l_shape(17)), METRIC, np.array(0.0), 1)
    assert (len(piece.outline.edges), piece.outline.chords) == (6, 2)


def test_products_on_an_interval_match_scipy():
    atoms = np.array([[1, 0.2], [-1, 0.5], [1, 2], [-1, -0.4], [1, -0.99]])
    (piece,) = constant_pieces(jaxnn.Box(-1, 1), np.ones(()), np.array(2.0), 2)

    def integral(a, b):
        ramps = lambda x: max(a[0] * x + a[1], 0) * max(b[0] * x + b[1], 0)
        kinks = np.clip([-a[1] / a[0], -b[1] / b[0]], -1, 1)
        return quad(lambda x: 36 * ramps(x) + 2 * ramps(x) ** 3, -1, 1, points=kinks)[0]

    expected = [[integral(a, b) for b in atoms] for a in atoms]
    np.testing.assert_allclose(products(piece, 3, atoms), expected, rtol=1e-12, atol=1e-18)


@pytest.mark.parametrize(
    "domain",
    [jaxnn.Box([0, 1, 0], [2, 2, 3]), jaxnn.Ball([1, 0], 2), jaxnn.Ball([0] * 5, 0.5)],
    ids=["box", "disc", "ball5"],
)
def test_boundary_rules_obey_the_divergence_theorem(domain):
    points, weights, normals, _ = map(np.asarray, boundary_rule(domain, 256, jax.random.key(0), 0))
    assert weights @ np.sum(points * normals, axis=1) == pytest.approx(domain.dimension)
