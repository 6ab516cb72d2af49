import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnn
from jaxnn import Outcome, ReLU

SQUARE, POINT = jaxnn.Box([0, 0], [1, 1]), np.array([0.3, 0.6])


def solve(amplitude, key=None, **options):
    f = lambda x: amplitude * jnp.sin(3 * x[0] + 1) * jnp.cos(2 * x[1])
    return jaxnn.approximate(f, SQUARE, ReLU(2), key=key, **{"neurons": 64} | options)


def test_jit_and_vmap_agree_with_eager_and_report_through_status():
    keys, amplitudes = jax.random.split(jax.random.key(0), 3), jnp.array([2, 0, jnp.nan])
    batch = jax.jit(jax.vmap(lambda a, key: solve(a, key, rtol=5e-3)))(amplitudes, keys)
    eager, first = solve(2.0, keys[0], rtol=5e-3), jax.tree.map(lambda leaf: leaf[0], batch)
    assert_allclose(first.network(POINT), eager.network(POINT))
    assert first.neurons == eager.neurons < first.network.width == 64
    assert not first.network.coefficients[eager.neurons :].any()
    expected = [Outcome.TOLERANCE_MET, Outcome.EXACT, Outcome.NOT_FINITE]
    assert batch.status.code.tolist() == expected
    assert batch.success.tolist() == [True, True, False]


def test_the_gradient_is_right_even_where_the_target_is_zero():
    slope = jax.jit(jax.grad(lambda amplitude: solve(amplitude).network(POINT)))
    expected = np.sin(1.9) * np.cos(1.2)
    assert_allclose(slope(2.0), expected, atol=1e-3)
    assert_allclose(slope(0.0), expected, atol=5e-3)


def test_the_gradient_of_a_fit_is_its_hat_matrix_in_float32(float32):
    x = np.linspace(0, 1, 100)

    def prediction(y):
        network = jaxnn.fit(x, y, ReLU(1), neurons=12).network
        return network([0.5]), network

    slopes, network = jax.grad(prediction, has_aux=True)(jnp.sin(5 * x))
    design, row = (np.asarray(network.features(at), float) for at in (x, [0.5]))
    assert_allclose(slopes, row @ np.linalg.pinv(design), atol=1e-3)


def test_a_traced_call_needs_neurons_and_a_jax_target():
    with pytest.raises(TypeError, match="pass neurons="):
        jax.jit(lambda amplitude: solve(amplitude, neurons=None, rtol=0.1))(1.0)
    host = jaxnn.HostFunction(np.sum)
    with pytest.raises(TypeError, match="cannot run under jit"):
        jax.jit(lambda key: jaxnn.approximate(host, SQUARE, ReLU(), neurons=8, key=key))(
            jax.random.key(0)
        )
