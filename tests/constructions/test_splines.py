import jax
import numpy as np
import pytest
from scipy import interpolate

import jaxnn
from jaxnn import Box, ReLU, ShallowNetwork

NODES = np.array([-1, -0.8, -0.35, 0, 0.2, 0.7, 1.1, 1.6, 2])
VALUES = np.cos(3 * NODES)
X = np.append(np.linspace(-1, 1.999, 247), NODES[:-1])
SPLINES = {
    **{f"degree {k}": interpolate.make_interp_spline(NODES, VALUES, k) for k in (0, 1, 2, 5)},
    "vector": interpolate.CubicSpline(NODES, np.column_stack([VALUES, 1e-9 * NODES**4])),
    "fitpack": interpolate.UnivariateSpline(NODES, VALUES, s=0),
    "tck": interpolate.splrep(NODES, VALUES),
    "pchip": interpolate.PchipInterpolator(NODES, VALUES),
    "jumps": interpolate.PPoly(np.arange(24).reshape(3, 8) % 5 - 2.0, NODES),
}


def test_piecewise_linear_functions_equal_numpy():
    network = jaxnn.piecewise_linear_network(NODES[::-1] + 1e6, VALUES[::-1])
    assert np.allclose(network(X + 1e6), np.interp(X, NODES, VALUES), atol=1e-8)
    hats = jax.jit(jax.grad(lambda values: jaxnn.piecewise_linear_network(NODES, values)(0.1)))
    assert np.allclose(hats(VALUES), [0, 0, 0, 0.5, 0.5, 0, 0, 0, 0])


@pytest.mark.parametrize("name", SPLINES)
def test_splines_become_networks_and_come_back(name):
    spline = SPLINES[name]
    expected = interpolate.splev(X, spline) if name == "tck" else spline(X)
    network = jaxnn.spline_to_network(spline)
    assert isinstance(network, jaxnn.NetworkSum if name in ("pchip", "jumps") else ShallowNetwork)
    tolerance = 1e-11 * np.abs(expected).max(axis=0)
    assert (np.abs(network(X) - expected) <= tolerance).all()
    back = jaxnn.network_to_spline(network, Box(-1, 2))
    assert (np.abs(back(X[:247]) - expected[:247]) <= tolerance).all()


def test_the_cubic_b_spline_peaks_at_two_thirds():
    network = jaxnn.spline_to_network(interpolate.BSpline.basis_element(np.arange(5.0)))
    assert network.activation == ReLU(3) and np.isclose(network(2.0), 2 / 3)


def test_any_network_of_one_input_is_a_spline():
    weights, biases = [[2], [-1], [0], [0], [1], [4]], [-1, 0.3, 2, -1, 9, -2]
    network = ShallowNetwork(weights, biases, [1, 2, 3, 4, 5, 6], ReLU(2), center=0.5, scale=-2)
    spline = jaxnn.network_to_spline(network, Box(-1, 2))
    assert np.allclose(spline.x, [-1, -0.5, -0.1, 2]) and np.allclose(spline(X), network(X))


def test_bad_splines_are_refused():
    with pytest.raises(ValueError, match="twice"):
        jaxnn.piecewise_linear_network([0, 1, 1], [0, 1, 2])
    with pytest.raises(ValueError, match="shape"):
        jaxnn.piecewise_linear_network([0, 1, 2], [0, 1])
    with pytest.raises(TypeError, match="BSpline"):
        jaxnn.spline_to_network(np.sin)
    rough = interpolate.make_interp_spline(np.arange(2000), np.resize([1, -1, 0.3], 2000), 5)
    with pytest.raises(ValueError, match="rounding"):
        jaxnn.spline_to_network(rough)
