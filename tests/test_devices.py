import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxnn
from jaxnn.dictionaries.sweep import sweep
from jaxnn.greedy.basis import Basis
from jaxnn.networks.ridge_sums import ridge_sum

ROOT = Path(__file__).parent.parent


def outputs(*argument_lists):
    command = [sys.executable, "-m", "tests.on_devices"]
    processes = [
        subprocess.Popen(command + arguments, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        for arguments in argument_lists
    ]
    try:
        return [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.slow
def test_four_devices_agree_with_one():
    assert "agreed on 4 devices" in outputs([])[0]


@pytest.mark.slow
def test_two_processes_agree_with_one():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    assert all("agreed on 2 devices" in text for text in outputs([port, "0"], [port, "1"]))


def test_the_float32_engine_lowers_at_full_precision(float32, accelerator_shapes):
    def value(x):
        f, box = lambda z: jnp.sin(z @ x), jaxnn.Box([0, 0, 0], 1)
        return jaxnn.approximate(f, box, jaxnn.ReLU(2), neurons=32).network(x)

    require_lowering(value)


def test_float32_training_and_sampling_lower_at_full_precision(float32, accelerator_shapes):
    def value(x):
        spectrum, ball = jaxnn.GaussianSpectrum(x, 1), jaxnn.Ball([0, 0, 0], 1)
        points = ball.sobol_points(24)
        network = jaxnn.warm_start(jaxnn.sample_network(spectrum, ball, jaxnn.ReLU(), neurons=24))
        trained = jaxnn.train(network, (points, spectrum(points)), optax.adam(0.1), steps=2)
        return jaxnn.laplacian(trained.network, x), jaxnn.fourier_features(spectrum, features=6)(x)

    require_lowering(value)


def require_lowering(function):
    exported = jax.export.export(jax.jit(function), platforms=["tpu", "cuda"])(jnp.ones(3))
    products = [line for line in exported.mlir_module().splitlines() if "dot_general %" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_the_loops_of_an_accelerator_give_the_same_sums(request):
    normal = np.random.default_rng(0).normal
    drift = jaxnn.Derivative(normal(size=(512, 1, 1, 6)), np.ones((1, 1)))
    rule = normal(size=(512, 6)) / 8, np.full(512, 0.1), normal(size=(512, 2))
    terms = jaxnn.Term(*rule), jaxnn.Term(*rule, (drift,))
    chosen = jaxnn.Combination(normal(size=(320, 7)), normal(size=(320, 2)), 300)
    ridges, directions = jaxnn.RidgeDictionary(jaxnn.ReLU(2)), np.eye(6)[:3]
    neurons = normal(size=(20, 6)), normal(size=20), normal(size=20)

    def sums(terms, chosen):
        objective = jaxnn.Objective(terms, np.ones(2))
        return (
            sweep(2, directions, terms, 16, jax.random.key(0)),
            objective.gram(ridges, chosen.atoms),
            objective.cross_products(ridges, chosen, chosen.atoms[:8], terms),
            ridge_sum(ridges.activation, terms[0].points, *neurons),
            Basis(chosen.atoms * chosen.in_use[:, None], chosen.count).combined(chosen.atoms),
        )

    expected = jax.jit(lambda *given: sums(*given))(terms, chosen)
    request.getfixturevalue("accelerator_shapes")
    found = jax.jit(lambda *given: sums(*given))(terms, chosen)
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-9), found, expected)
