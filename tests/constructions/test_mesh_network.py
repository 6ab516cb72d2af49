import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skfem

import jaxnn
from jaxnn import Mesh, mesh_to_network
from tests import meshes

CASES = {
    "delaunay": meshes.delaunay(100),
    "tetrahedra with a hole": meshes.holed(60, 3),
    "l_shape": meshes.l_shape(),
    "hole": meshes.holed(),
    "graded": meshes.graded(),
    "stretched": meshes.stretched(),
    "notch": meshes.fan(),
    "far": (meshes.holed()[0] + 1e5, meshes.holed()[1]),
}


def random_values(points, *shape):
    return np.random.default_rng(0).uniform(-1, 1, (len(points), *shape))


def coordinate_over_height(points, cells):
    corners = np.concatenate([points[cells] - points[cells[:, :1]], np.ones((*cells.shape, 1))], 2)
    return np.abs(points).max() * np.linalg.norm(np.linalg.inv(corners)[:, :-1], axis=1).max()


def scikit_fem(points, cells, values, barycentric):
    """Its points, values and gradients at the same barycentric coordinates in every cell."""
    kind = skfem.MeshTri if points.shape[1] == 2 else skfem.MeshTet
    used, cells = np.unique(cells, return_inverse=True)
    mesh = kind(points[used].T.copy(), cells.T.copy())
    rule = barycentric[:, 1:].T, np.ones(len(barycentric))
    basis = skfem.Basis(mesh, mesh.elem(), quadrature=rule)
    field = basis.interpolate(values[used])
    x = np.moveaxis(np.asarray(basis.global_coordinates()), 0, -1)
    return x, np.asarray(field), np.moveaxis(field.grad, 0, -1)


@pytest.mark.parametrize("name", CASES)
def test_both_routes_equal_scikit_fem(name):
    points, cells = CASES[name]
    values, d = random_values(points), points.shape[1]
    barycentric = meshes.probes(np.eye(d + 1), np.arange(d + 1)[None], count=6)[1]
    x, expected, _ = scikit_fem(points, cells, values, barycentric)
    network = mesh_to_network(Mesh(points, cells), values)
    tolerance = max(1e-10, 1e-14 * coordinate_over_height(points, cells))
    assert np.abs(network(x) - expected).max() <= tolerance
    assert np.abs(network.layered()(x) - expected).max() <= tolerance


def test_gradients_equal_scikit_fem_inside_cells():
    points, cells = CASES["hole"]
    values = random_values(points)
    x, _, expected = scikit_fem(points, cells, values, np.array([[0.2, 0.31, 0.49]]))
    network = mesh_to_network(Mesh(points, cells), values)
    for route in (network, network.layered()):
        assert np.allclose(jaxnn.gradient(route, x), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "arrays",
    [
        meshes.delaunay(16, 4),
        (np.array([[0.0], [5], [0.1], [6], [9]]), np.array([[0, 2], [1, 2], [3, 4]])),
    ],
)
def test_other_dimensions_and_vector_values(arrays):
    points, cells = arrays
    values, (cell, weights, x) = random_values(points, 2), meshes.probes(points, cells)
    network = mesh_to_network(Mesh(points, cells), values)
    expected = np.einsum("nj,njc->nc", weights, values[cells[cell]])
    for route in (network, network.dense()):
        assert np.abs(route(x) - expected).max() < 1e-10


def test_the_patch_on_which_the_textbook_formula_fails():
    ring = [[1, 0], [0.25, 0.25], [0, 1], [-1, 0], [0, -1]]
    mesh = Mesh([[0, 0], *ring], [[0, 1 + i, 1 + (i + 1) % 5] for i in range(5)])
    assert np.isclose(mesh_to_network(mesh, np.eye(6)[0]).dense()([0.5, 0.0]), 0.5)
    with pytest.raises(ValueError, match="not convex"):
        jaxnn.hexagon_network(ring)


def test_size_is_linear_and_depth_logarithmic():
    for points, cells in (meshes.delaunay(200), meshes.delaunay(3000), meshes.fan(300)):
        network = mesh_to_network(Mesh(points, cells), random_values(points))
        assert network.depth == 2 + math.ceil(math.log2(np.bincount(cells.ravel()).max()))
        assert sum(network.sizes) < 22 * len(cells) and network.nonzeros < 50 * len(cells)


def test_values_may_be_traced_and_points_outside_give_nan():
    mesh = Mesh(*CASES["l_shape"])
    x, values = jnp.array([[-0.3, 0.41], [0.5, 0.5]]), random_values(mesh.points)
    network = mesh_to_network(mesh, lambda x: 1 + x[0])
    assert np.allclose(network(x), [0.7, np.nan], equal_nan=True)
    assert np.allclose(jaxnn.gradient(network, x), [[1, 0], [np.nan] * 2], equal_nan=True)
    masked = jax.jit(jax.grad(lambda values: jnp.nansum(mesh_to_network(mesh, values)(x))))(values)
    plain = jax.jit(jax.grad(lambda values: network.with_values(values).layered()(x[0])))(values)
    assert np.allclose(masked, plain) and np.allclose(masked @ mesh.points, x[0])


@pytest.mark.parametrize("name", ["hole", "stretched"])
def test_float32_is_exact_to_its_rounding(name, float32):
    points, cells = CASES[name] if name == "hole" else meshes.stretched(ratio=3)
    values, (cell, weights, x) = random_values(points), meshes.probes(points, cells)
    network = mesh_to_network(Mesh(points, cells), values)
    for route in (network, network.layered()):
        gaps = np.asarray(route(x)) - (weights * values[cells[cell]]).sum(axis=1)
        assert np.abs(gaps).max() < 2e-6 * coordinate_over_height(points, cells)


def test_bad_requests_are_refused(monkeypatch):
    mesh = Mesh(*CASES["l_shape"])
    for values, message in [
        (np.ones(96), "81 points"),
        ("u", "no point data"),
        ([np.nan] * 81, "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            mesh_to_network(mesh, values)
    network = mesh_to_network(mesh, np.ones(81))
    monkeypatch.setenv("JAXNN_MEMORY_GB", "0.001")
    with pytest.raises(ValueError, match="dense network"):
        network.dense()
