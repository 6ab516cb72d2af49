import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from scipy import special

import jaxnn

RANDOM = np.random.default_rng(0)
WEIGHTS, BIASES, COEFFICIENTS = (RANDOM.normal(size=shape) for shape in [(7, 3), 7, 7])
CENTER, SCALE = np.array([1.0, -2.0, 0.5]), np.array([0.5, 2.0, 1.0])
X = 3 * RANDOM.normal(size=(50, 3))

ACTIVATIONS = {
    "step": (jaxnn.ReLU(0), lambda t: 1.0 * (t > 0)),
    "relu": (jaxnn.ReLU(), lambda t: np.maximum(t, 0)),
    "relu3": (jaxnn.ReLU(3), lambda t: np.maximum(t, 0) ** 3),
    "cosine": (jaxnn.Cosine(), np.cos),
    "tanh": (jaxnn.Tanh(), np.tanh),
    "sigmoid": (jaxnn.Sigmoid(), special.expit),
    "softplus": (jaxnn.Softplus(), lambda t: np.logaddexp(t, 0)),
    "gelu": (jaxnn.GELU(), lambda t: t * special.ndtr(t)),
    "silu": (jaxnn.Activation(jax.nn.silu), lambda t: t * special.expit(t)),
    "elu": (jaxnn.Activation(jax.nn.elu), lambda t: np.where(t > 0, t, np.expm1(t))),
    "bump": (jaxnn.Activation(lambda t: jnp.exp(-(t**2))), lambda t: np.exp(-(t**2))),
    "hard": (jaxnn.Activation(jax.nn.hard_tanh), lambda t: np.clip(t, -1, 1)),
}


def run(model, x):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(["y"], {"x": x})[0]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-13), ("float32", 1e-5)])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_matches_its_formula(name, dtype, tolerance):
    activation, formula = ACTIVATIONS[name]
    network = jaxnn.ShallowNetwork(WEIGHTS, BIASES, COEFFICIENTS, activation, CENTER, SCALE)
    expected = formula((X - CENTER) / SCALE @ WEIGHTS.T + BIASES) @ COEFFICIENTS
    values = run(jaxnn.to_onnx(network, dtype=dtype), X.astype(dtype))
    assert values.dtype == dtype
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("sizes", [(3, 1), (3, 5, 4, 1), (3, 5, 2)])
def test_deep_networks_take_any_batch(sizes, tmp_path):
    weights = [RANDOM.normal(size=shape) for shape in zip(sizes[1:], sizes[:-1], strict=True)]
    biases = [RANDOM.normal(size=size) for size in sizes[1:]]
    network = jaxnn.DeepNetwork(weights, biases, jaxnn.Tanh(), CENTER, SCALE)
    jaxnn.to_onnx(network, tmp_path / "model.onnx")
    model, expected = onnx.load(tmp_path / "model.onnx"), np.asarray(network(X))
    for batch in (1, 50):
        np.testing.assert_allclose(run(model, X[:batch]), expected[:batch], atol=1e-13, strict=True)


def test_a_float32_network_keeps_its_digits_far_from_the_origin(float32):
    network = jaxnn.ShallowNetwork([[1.0]], [0.0], [[1.0, 2.0]], jaxnn.ReLU(), 101325, 0.3)
    values = run(jaxnn.to_onnx(network), np.float32([[101325.75]]))
    np.testing.assert_allclose(values, [[2.5, 5.0]], rtol=1e-6)


def test_an_ignored_input_survives_rounding():
    network = jaxnn.ShallowNetwork([[1.0, 1.0]], [0.0], [1.0], jaxnn.ReLU(), 0, [1, 1e154])
    assert run(jaxnn.to_onnx(network, dtype="float32"), np.float32([[2, 7]])) == [2]


def test_what_cannot_be_exported_is_refused():
    network = lambda activation, size=1: jaxnn.ShallowNetwork([[1]], [0], [size], activation)
    with pytest.raises(ValueError, match="'lgamma'"):
        jaxnn.to_onnx(network(jaxnn.Activation(jax.lax.lgamma)))
    with pytest.raises(ValueError, match="too large for float32"):
        jaxnn.to_onnx(network(jaxnn.ReLU(), 1e100), dtype="float32")
    with pytest.raises(ValueError, match="float32 or float64"):
        jaxnn.to_onnx(network(jaxnn.ReLU()), dtype="int32")
    with pytest.raises(TypeError, match="must be a Network"):
        jaxnn.to_onnx("model.onnx", network(jaxnn.ReLU()))
