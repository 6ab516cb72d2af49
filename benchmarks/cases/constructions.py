"""Exact networks from meshes, splines and polynomials, and back."""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.tri import LinearTriInterpolator, Triangulation
from scipy.interpolate import PPoly, make_interp_spline

import jaxnn
from benchmarks.cases import Case, arrays, case, cube, normal, shallow
from tests import meshes

SQUARE = [-1, -1], [1, 1]


@case("mesh_to_network", 40, 15_000, "matplotlib's interpolator, built and called")
def _(vertices):
    points, cells = meshes.delaunay(vertices)
    values, x = normal(len(points)), points[cells].mean(axis=1)
    peer = lambda: LinearTriInterpolator(Triangulation(*points.T, cells), values)(*x.T)
    return Case(lambda: jaxnn.mesh_to_network(jaxnn.Mesh(points, cells), values)(x), peer=peer)


def on_regions(function):
    @case(function.__name__, 6, 50)
    def _(width):
        network = jaxnn.DeepNetwork.init([2, width, width, 1], jaxnn.ReLU())
        return Case(lambda: function(network, jaxnn.Box(*SQUARE)))


for each in (jaxnn.network_to_mesh, jaxnn.linear_regions, jaxnn.count_regions):
    on_regions(each)


@case("spline_to_network", 8, 300, "scipy's PPoly.from_spline")
def _(knots):
    x = np.linspace(0, 1, knots)
    spline = make_interp_spline(x, np.sin(5 * x))
    return Case(lambda: jaxnn.spline_to_network(spline), peer=lambda: PPoly.from_spline(spline))


@case("network_to_spline", 12, 3000)
def _(width):
    network, interval = shallow(width, 1, 3), jaxnn.Box(-1, 1)
    return Case(lambda: jaxnn.network_to_spline(network, interval))


@case("piecewise_linear_network", 12, 100_000, "scipy's make_interp_spline")
def _(count):
    nodes = np.linspace(0, 1, count)
    values = np.sin(5 * nodes)
    peer = lambda: make_interp_spline(nodes, values, 1)
    return Case(lambda values: jaxnn.piecewise_linear_network(nodes, values), values, peer)


@case("polynomial_network", (2, 2), (4, 4))
def _(size):
    dimension, degree = size
    powers = [p for p in np.ndindex(*dimension * [degree + 1]) if sum(p) <= degree]
    terms = dict(zip(powers, normal(len(powers)), strict=True))
    return Case(lambda: jaxnn.polynomial_network(terms, jaxnn.ReLU(degree)))


case("min_network", 3, 500)(lambda inputs: Case(lambda: jaxnn.min_network(inputs)))
case("max_network", 3, 500)(lambda inputs: Case(lambda: jaxnn.max_network(inputs)))


@case("hexagon_network", 6, 60)
def _(corners):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return Case(lambda: jaxnn.hexagon_network(np.column_stack([np.cos(angles), np.sin(angles)])))


@case("kink_test", 16, 4000)
def _(points):
    f = lambda x: jnp.maximum(jnp.minimum(x[0], x[1]), 0)
    return Case(lambda: jaxnn.kink_test(f, [-1, 0], [1, 0], points=points))


@case("neuron_rank", 12, 400, "numpy.linalg.matrix_rank, on 32 points a neuron")
def _(width):
    network, box = shallow(width), cube(5)
    (w, b, _), x = arrays(network), jax.device_get(box.sobol_points(32 * width))
    peer = lambda: np.linalg.matrix_rank(np.maximum(x @ w.T + b, 0))
    return Case(lambda: jaxnn.neuron_rank(network, box), peer=peer)
