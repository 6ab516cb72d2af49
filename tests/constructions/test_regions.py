import functools

import numpy as np
import pytest

import jaxnn
from jaxnn import Box, DeepNetwork, Mesh, ReLU, ShallowNetwork, count_regions
from tests import meshes

SQUARE = Box([-1, -1], [1, 1])


def lines(rows, coefficients=None):
    rows = np.array(rows, float)
    coefficients = np.sqrt(np.arange(2, len(rows) + 2)) if coefficients is None else coefficients
    return ShallowNetwork(rows[:, :2], rows[:, 2], coefficients, ReLU())


def test_compositions_of_the_hat_double_the_pieces():
    hat = ShallowNetwork([[1], [1], [1]], [0, -0.5, -1], [2, -4, 2], ReLU())
    mesh, values = jaxnn.network_to_mesh(functools.reduce(jaxnn.compose, [hat] * 5), Box(0, 1))
    assert np.allclose(mesh.points[:, 0], np.arange(33) / 32)
    assert np.allclose(values, np.arange(33) % 2)


def test_regions_of_lines_follow_the_count_of_arrangements():
    angles = np.pi * np.arange(5) / 2.5
    generic = np.column_stack([np.cos(angles), np.sin(angles), np.full(5, 0.1)])
    assert count_regions(lines(generic), SQUARE) == 16
    assert count_regions(lines(generic * [1, 1, 0]), SQUARE) == 10
    # A kink through corners, one on the boundary, one twice, and a neuron with no kink.
    assert count_regions(lines([[1, 1, 0], [1, 0, 1], [-3, -3, 0], [0, 0, 1]]), SQUARE) == 2
    assert count_regions(lines([[1, 2, 0.3], [-1, -2, -0.3]], [1, -1]), SQUARE) == 1
    assert count_regions(jaxnn.hexagon_network(), Box([-2, -2], [2, 2])) == 7


@pytest.mark.parametrize(
    ("sizes", "domain"),
    [
        ([2, 12, 12, 1], SQUARE),
        ([2, 6, 6, 6, 6, 2], Mesh(*meshes.l_shape(5))),
        ([1, 20, 20, 1], Box(1e4 - 1, 1e4 + 1)),
    ],
)
def test_network_to_mesh_to_network_is_the_same_function(sizes, domain):
    network = DeepNetwork.init(sizes, ReLU(), center=domain.coordinates()[0])
    mesh, values = jaxnn.network_to_mesh(network, domain)
    x = np.random.default_rng(0).permutation(meshes.probes(mesh.points, mesh.cells)[2])[:300]
    back = jaxnn.mesh_to_network(mesh, values)
    assert np.isclose(mesh.volume, domain.volume, rtol=1e-12) and len(mesh.cells) > 10
    assert np.abs(back(x) - np.asarray(network(x))).max() < 1e-10
    assert np.abs(back.layered()(x) - np.asarray(network(x))).max() < 1e-10


def test_regions_are_the_distinct_gradients():
    network = DeepNetwork.init([2, 12, 12, 1], ReLU())
    mesh, _, labels = regions = jaxnn.linear_regions(network, SQUARE)
    slopes = np.asarray(jaxnn.gradient(network, mesh.points[mesh.cells].mean(axis=1))).round(10)
    assert len(np.unique(slopes, axis=0)) == regions.number
    assert len(np.unique(np.column_stack([labels, slopes]), axis=0)) == regions.number
    edges = np.unique(np.sort(mesh.cells[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    assert len(mesh.points) - len(edges) + len(mesh.cells) == 1


def test_the_network_of_a_mesh_has_its_cells_as_regions():
    mesh = Mesh(*meshes.delaunay(12))
    network = jaxnn.mesh_to_network(mesh, np.random.default_rng(1).normal(size=12))
    assert count_regions(network, mesh) == count_regions(network.dense(), mesh) == len(mesh.cells)
    assert count_regions(network.with_values(mesh.points @ [0.3, 0.7]), mesh) == 1
    with pytest.raises(ValueError, match="outside the network's mesh"):
        count_regions(network, SQUARE)


@pytest.mark.parametrize(
    ("network", "domain", "message"),
    [
        (ShallowNetwork([[1, 1]], [0], [1], ReLU(2)), SQUARE, "piecewise linear"),
        (jaxnn.min_network(3), Box(0, [1, 1, 1]), "1 or 2"),
        (jaxnn.min_network(2), Box(0, 1), "1 or 2"),
        (jaxnn.min_network(2), jaxnn.Ball([0, 0], 1), "pass a Box"),
    ],
)
def test_bad_requests_are_refused(network, domain, message):
    with pytest.raises(ValueError, match=message):
        jaxnn.network_to_mesh(network, domain)


@pytest.mark.parametrize("blur", [1e-8, 1e-11, 1e-13])
def test_kinks_that_all_but_coincide_still_give_a_mesh(blur):
    random = np.random.default_rng(0)
    nearly_whole = lambda *shape: random.integers(-2, 3, shape) + blur * random.normal(size=shape)
    for _ in range(6):
        weights = [nearly_whole(8, 2), nearly_whole(8, 8), nearly_whole(1, 8)]
        network = DeepNetwork(weights, [nearly_whole(len(w)) for w in weights], ReLU())
        mesh, values = jaxnn.network_to_mesh(network, Box([-3, -3], [3, 3]))
        cells, values = random.choice(mesh.cells, 300), np.asarray(values)
        gaps = np.asarray(network(mesh.points[cells].mean(axis=1))) - values[cells].mean(axis=1)
        assert np.isclose(mesh.cell_volumes.sum(), 36, rtol=1e-12)
        assert np.abs(gaps).max() < 1e-7 * np.abs(values).max()


def test_a_huge_network_is_refused_but_many_kinks_through_one_point_are_not(monkeypatch):
    square = jaxnn.Box([-1, -1], [1, 1])
    with pytest.raises(ValueError, match="of which there are about"):
        jaxnn.count_regions(jaxnn.DeepNetwork.init([2, 2000, 2000, 1], jaxnn.ReLU()), square)
    monkeypatch.setenv("JAXNN_MEMORY_GB", "0.02")
    angles = np.pi * (np.arange(400) + 0.3) / 400
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    fan = jaxnn.ShallowNetwork(normals, 0 * angles, 1 + angles, jaxnn.ReLU())
    assert jaxnn.count_regions(fan, square) == 800
