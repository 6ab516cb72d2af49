import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn import Box, Mesh
from tests import meshes

SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]), np.array([[0, 1, 2], [0, 2, 3]])


@pytest.fixture(scope="module")
def l_shape():
    return Mesh(
        *meshes.l_shape(),
        boundaries={"notch": lambda x: (x[0] >= 0) & (x[1] >= 0)},
        regions={"left": lambda x: x[0] < 0, "low": lambda x: x[0] < 2 and x[1] < 0},
    )


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_gauss_rules_are_exact_to_their_degree(d):
    simplex = Mesh(np.vstack([np.zeros(d), np.eye(d)]), [range(d + 1)])
    rule = simplex.gauss(cells=2, order=3)
    x, weights = np.asarray(rule.points), np.asarray(rule.weights)
    powers = np.bincount(np.arange(5) % d)
    exact = math.prod(map(math.factorial, powers)) / math.factorial(5 + d)
    assert len(x) == 6**d
    assert weights @ (x**powers).prod(axis=1) == pytest.approx(exact, rel=1e-13)


@pytest.mark.parametrize(
    "arrays", [meshes.holed(), meshes.holed(60, 3), ([0, 1, 3], [[1, 0], [1, 2]])]
)
def test_boundary_rules_and_normals_meet_the_divergence_theorem(arrays):
    mesh = Mesh(*arrays)
    (outer, normals), inner = jax.tree.map(np.asarray, (mesh.boundary_gauss(), mesh.gauss()))
    flux = outer.weights @ (outer.points**3 * normals).sum(axis=1)
    assert flux == pytest.approx(inner.weights @ (3 * inner.points**2).sum(axis=1), rel=1e-12)


def test_named_parts_work_on_a_traced_mesh(l_shape):
    @jax.jit
    def measure(mesh):
        rule, normals = mesh.boundary_gauss("notch")
        x = jnp.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5]])
        area = mesh.gauss(region="left").weights.sum()
        return rule.weights @ normals, area, mesh.region_at(x, ["left", "low"])

    total_normal, area, regions = measure(l_shape)
    assert np.allclose(total_normal, [1, 1]) and np.isclose(area, 2)
    assert regions.tolist() == [0, 1, -1]


def test_a_predicate_finds_a_curved_boundary_by_its_vertices():
    mesh = Mesh(*meshes.fan(), boundaries={"rim": lambda x: abs(np.hypot(x[0], x[1]) - 1) < 1e-9})
    assert len(mesh.boundaries["rim"]) == 40


def test_box_meshes_fill_the_box_and_name_its_faces():
    mesh = jaxnn.box_mesh(Box([0, 0, 1], [2, 1, 4]), (2, 3, 1))
    assert len(mesh.cells) == 36 and np.isclose(mesh.volume, 6)
    rows = mesh.facet_rows("x1_lower")
    assert np.allclose(mesh.normals[rows], [0, -1, 0])
    assert np.isclose(mesh.facet_areas[rows].sum(), 6)


def test_samples_are_uniform_and_inside(l_shape):
    x = np.asarray(l_shape.sobol_points(4096))
    assert not (x > 0).all(axis=1).any()
    assert np.allclose(x.mean(axis=0), -1 / 6, atol=2e-3)
    center, scale = map(np.asarray, l_shape.coordinates())
    assert np.linalg.norm((x - center) / scale, axis=1).max() <= 1


def test_integrate_refines_a_coarse_mesh():
    value = jaxnn.integrate(lambda x: jnp.cos(20 * x[0]), Mesh(*SQUARE))
    assert float(value) == pytest.approx(math.sin(20) / 20, abs=1e-11)


def test_approximate_works_on_a_mesh(l_shape):
    f = lambda x: jnp.sin(x[0] + 2 * x[1] ** 2)
    solution = jaxnn.approximate(f, l_shape, jaxnn.ReLU(2), neurons=64)
    measured = float(jaxnn.error(f, solution.network, l_shape.gauss(2)))
    assert measured < 3e-3 and float(solution.error) == pytest.approx(measured, rel=0.2)


def test_location_costs_few_cells_on_hard_meshes():
    for arrays in (meshes.fan(2000), meshes.stretched(40), meshes.graded(40)):
        mesh = Mesh(*arrays)
        assert mesh.tree.counts.max() <= 24 and mesh.locator.depth <= 24


def test_points_outside_have_no_cell(l_shape):
    x = [[1e-9, 1e-9], [2, 0], [np.nan, 0], [np.inf, 0], [1e-17, 0.3], [-0.1, -0.2]]
    assert (np.asarray(l_shape.locate(x)) >= 0).tolist() == [False] * 4 + [True] * 2


def test_ordinary_arrays_just_work():
    points = np.vstack([[9, 9, 9], np.column_stack([SQUARE[0], np.zeros(4)])])
    mesh = Mesh(points.tolist(), [[1.0, 2, 3], [1, 4, 3]], point_data={"u": [7, 0, 1, 2, 1]})
    assert mesh.dimension == 2 and np.isclose(mesh.volume, 1)
    assert np.isclose(mesh.interpolate("u", [0.25, 0.5]), 0.75)


HANGING = np.vstack([SQUARE[0], [0.5, 0.5]]), [[0, 1, 2], [0, 4, 3], [4, 2, 3]]
# Two pyramids that split their common square along different diagonals.
CROSSED = (
    [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0.5, 0.5, 1], [0.5, 0.5, -1]],
    [[0, 1, 2, 4], [0, 2, 3, 4], [0, 1, 3, 5], [1, 2, 3, 5]],
)


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        (SQUARE[0], SQUARE[1] + 1, "counted from 1"),
        (SQUARE[0], [[0, 1, 7]], "out of range"),
        (SQUARE[0], [[0, 1, -1]], "out of range"),
        (SQUARE[0], [[0, 1, 2.5]], "whole numbers"),
        (SQUARE[0], [[0, 1, 1]], "zero volume"),
        ([[0, 0], [0.1, 0.3], [0.3, 0.9]], [[0, 1, 2]], "zero volume"),
        (*HANGING, "vertex 4 is a hanging node"),
        (np.vstack([SQUARE[0], [0.5, 0.500001]]), HANGING[1], "hanging node"),
        (np.vstack([SQUARE[0], [0.5, 0.499999]]), HANGING[1], "hanging node"),
        (*CROSSED, "not conforming"),
        (SQUARE[0][SQUARE[1]].reshape(6, 2), [[0, 1, 2], [3, 4, 5]], "coincide"),
        (SQUARE[0], [[0, 1, 2], [2, 1, 0]], "duplicates"),
        (SQUARE[0], [[0, 1, 2], [0, 1, 3]], "overlap"),
        (np.column_stack([SQUARE[0], [0, 0, 0.1, 0]]), SQUARE[1], "curved"),
        (SQUARE[0], [[0, 1, 2, 3]], "quadrilaterals"),
        (np.column_stack([SQUARE[0], np.zeros(4)]), [[0, 1, 2, 3]], "quadrilaterals"),
        (meshes.l_shape()[0].T, meshes.l_shape()[1].T, "transpose"),
        (SQUARE[0], np.zeros((0, 3)), "shape"),
        (SQUARE[0] * np.nan, SQUARE[1], "finite"),
    ],
)
def test_bad_meshes_are_refused_with_the_cause(points, cells, message):
    with pytest.raises(ValueError, match=message):
        Mesh(points, cells)


def test_bad_names_and_values_are_refused():
    mesh = Mesh(*SQUARE, boundaries={"diagonal": [[2, 0]]})
    for call, message in [
        (lambda: mesh.boundary_gauss("top"), "no boundary named 'top'.*diagonal"),
        (lambda: mesh.boundary_gauss("diagonal"), "inside of the mesh"),
        (lambda: mesh.boundary_gauss(lambda x: x[0] > 5), "matches nothing"),
        (lambda: mesh.boundary_gauss(lambda x: x[0] - 0.25), "True or False"),
        (lambda: mesh.named(boundaries={"b": [[1, 3]]}), "no facet"),
        (lambda: mesh.named(point_data={"u": [1, 2]}), "4 points"),
        (lambda: mesh.interpolate([1, 2, 3], [0, 0]), "4 points"),
        (lambda: jaxnn.box_mesh(Box([0, 0], [1, 1]), 10**6), "GB"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
