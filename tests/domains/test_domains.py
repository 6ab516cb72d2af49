import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import qmc

import jaxnn
from jaxnn.domains.sobol import reverse_bits, reversed_directions


def test_direction_numbers_are_scipys():
    points = qmc.Sobol(1024, scramble=False, bits=32).random(2**12)
    # In Gray-code order, point 2^(bit + 1) - 1 is direction number `bit`.
    expected = points[2 ** np.arange(1, 13) - 1] * 2.0**32
    assert_array_equal(reverse_bits(reversed_directions()[:12]), expected)


def test_scrambled_points_are_a_nested_net_and_unbiased():
    square, keys = jaxnn.Box([0, 0], [1, 1]), jax.random.split(jax.random.key(0), 2000)
    points = np.asarray(jax.vmap(lambda key: square.sobol_points(64, key=key))(keys))
    assert_array_equal(np.histogram2d(*points[0].T, 8, [[0, 1], [0, 1]])[0], np.ones((8, 8)))
    assert_array_equal(square.sobol_points(21, key=keys[0]), points[0, :21])
    assert_allclose(points[:, 0].prod(axis=1).mean(), 0.25, atol=0.02)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 10, 100])
def test_a_ball_integrates_the_squared_radius(d):
    ball, volume = jaxnn.Ball(np.ones(d), 2), 2**d * math.pi ** (d / 2) / math.gamma(d / 2 + 1)
    found = jaxnn.integrate(lambda x: jnp.sum((x - 1) ** 2) + (x[-1] - 1) ** 2, ball)
    assert_allclose(found, volume * 4 * (d + 1) / (d + 2), rtol=1e-12 if d <= 4 else 1e-3)


def test_samples_are_uniform_in_a_ball():
    radii = np.linalg.norm(jaxnn.Ball(np.zeros(5)).sample(20000), axis=1)
    assert radii.max() <= 1
    assert_allclose(np.mean(radii < 0.8), 0.8**5, atol=0.015)


def test_box_rules_integrate():
    box, f = jaxnn.Box([0, -1], [2, 1]), lambda x: jnp.array([x[0] ** 5 * x[1] ** 2, 1])
    assert_allclose(jaxnn.integrate(f, box.gauss(cells=2, order=3)), [64 / 9, 4])
    assert_allclose(jaxnn.integrate(f, box.sobol(2**14)), [64 / 9, 4], rtol=1e-3)
    simpson = jaxnn.Quadrature([0, 0.5, 1], [1 / 6, 4 / 6, 1 / 6])
    assert_allclose(jaxnn.integrate(jaxnn.HostFunction(lambda x: x[0] ** 3), simpson), 0.25)


def test_an_integral_is_differentiable_in_its_bounds():
    integral = lambda b: jaxnn.integrate(lambda x: jnp.exp(x[0]), jaxnn.Box(0, b))
    assert_allclose(jax.jit(jax.grad(integral))(1.0), np.e)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxnn.Box([0, 1], [1, 1]), "empty on axis 1"),
        (lambda: jaxnn.Box([2], [1]), "inverted"),
        (lambda: jaxnn.Box([0, 0], [1, 1, 1]), "one shape"),
        (lambda: jaxnn.Box([0], [np.inf]), r"upper\[0\] is inf"),
        (lambda: jaxnn.Ball([0], 0), "radius must be positive"),
        (lambda: jaxnn.Box(np.zeros(50), 1).gauss(), "Gauss rule .* GB"),
        (lambda: jaxnn.Quadrature(np.ones((3, 2)), np.ones(2)), "weights must have shape"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_box_that_float32_cannot_resolve_is_refused(float32):
    with pytest.raises(ValueError, match="jax_enable_x64"):
        jaxnn.Box(1e9, 1e9 + 1)


def test_a_long_rule_takes_a_target_that_branches_on_its_own_arrays():
    rate = jnp.array(2.0)
    f = lambda x: x[0] ** 2 * rate if rate > 1 else 0
    assert_allclose(jaxnn.integrate(f, jaxnn.Box(0, 1).gauss(30_000)), 2 / 3)
