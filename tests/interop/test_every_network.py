"""Each kind of network that the library returns, through a file and through ONNX."""

import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import onnxruntime
import optax
import pytest

import jaxnn
from jaxnn.interop.description import _fields, our_classes
from jaxnn.networks.taylor import LazyPolynomial

X = np.random.default_rng(0).uniform(size=(9, 2))
SQUARE = jaxnn.Box([0, 0], [1, 1])
LOAD_AND_CALL = """
import sys, jax, numpy, jaxnn
jax.config.update("jax_enable_x64", True)
values = jaxnn.load(sys.argv[1])(numpy.load(sys.argv[2]))
numpy.save(sys.argv[2], values)
"""


@pytest.fixture(scope="module")
def networks():
    shallow = jaxnn.ShallowNetwork([[1, -2], [0.5, 3]], [0.1, -0.2], [3, -2], jaxnn.ReLU(2), 0.5, 2)
    deep = jaxnn.DeepNetwork.init([2, 4, 3, 2], jaxnn.GELU())
    mesh = jaxnn.mesh_to_network(jaxnn.box_mesh(SQUARE, 2), np.sin(np.arange(9)))
    bump = jaxnn.GaussianSpectrum([0.5, 0.5], 0.7)
    sampled = jaxnn.sample_network(bump, SQUARE, jaxnn.ReLU(2), neurons=8)
    return {
        "shallow": shallow,
        "deep": deep,
        "mesh": mesh,
        "sparse": mesh.layered(),
        "taylor": sampled,
        "lazy taylor": jaxnn.TaylorNetwork(sampled.ridges, LazyPolynomial(jnp.ones(3), bump)),
        "features": jaxnn.fourier_features(bump, features=5),
        "sum": jaxnn.NetworkSum((shallow, mesh)),
        "stack": jaxnn.NetworkStack((shallow, deep)),
        "chain": jaxnn.NetworkChain(shallow, deep),
    }


def through_a_file(value, folder, **options):
    jaxnn.save(folder / "saved.npz", value)
    return jaxnn.load(folder / "saved.npz", **options)


def test_each_comes_back_bit_for_bit(networks, tmp_path):
    spectrum = jaxnn.MaternSpectrum([0, 0]) + jaxnn.PlaneWaves([[1, 2]])
    for value in [*networks.values(), spectrum, jaxnn.box_mesh(SQUARE, 2)]:
        assert eqx.tree_equal(through_a_file(value, tmp_path), value, typematch=True)


def test_a_new_process_needs_only_the_path(networks, tmp_path):
    stack = jaxnn.NetworkStack(tuple(networks.values()))
    paths = [tmp_path / "all.npz", tmp_path / "x.npy"]
    jaxnn.save(paths[0], stack)
    np.save(paths[1], X)
    root = Path(jaxnn.__file__).parent.parent
    subprocess.run([sys.executable, "-c", LOAD_AND_CALL, *paths], check=True, cwd=root)
    np.testing.assert_array_equal(np.load(paths[1]), stack(X))


def test_onnxruntime_agrees_with_each(networks):
    stack = jaxnn.NetworkStack(tuple(networks.values()))
    session = onnxruntime.InferenceSession(jaxnn.to_onnx(stack).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"x": X})[0], stack(X), atol=1e-12)


def test_an_expansion_asks_for_its_atoms_and_has_no_onnx_form(tmp_path):
    def monomials(x):
        return jnp.array([1, x[0], x[0] * x[1]])

    parameters = jnp.array([[3.0], [1.0]]), jnp.array([2.0, -1.0]), jnp.zeros(2), jnp.ones(2)
    expansion = jaxnn.Expansion(jaxnn.FiniteDictionary(monomials), *parameters)
    with pytest.raises(ValueError, match="your own function 'monomials'"):
        through_a_file(expansion, tmp_path)
    loaded = through_a_file(expansion, tmp_path, custom={"monomials": monomials})
    np.testing.assert_allclose(loaded(X), 2 * X[:, 0] * X[:, 1] - 1)
    with pytest.raises(TypeError, match="not Expansion"):
        jaxnn.to_onnx(expansion)


def test_a_solution_keeps_its_error_and_history(tmp_path):
    solution = jaxnn.approximate(lambda x: jnp.sin(x @ x), SQUARE, jaxnn.ReLU(2), neurons=64)
    loaded = through_a_file(solution, tmp_path)
    assert eqx.tree_equal(loaded, solution)
    assert repr(loaded) == repr(solution)


def test_training_resumes_from_a_file(networks, tmp_path):
    run = networks["shallow"], (X, X[:, 0]), optax.adam(1e-2)
    saved = through_a_file(jaxnn.train(*run, steps=5), tmp_path)
    resumed = jaxnn.train(*run, steps=5, resume=saved.state)
    assert eqx.tree_equal(resumed.network, jaxnn.train(*run, steps=10).network)


def test_a_name_and_its_fields_tell_the_classes_apart():
    marks = [(cls.__name__, *sorted(_fields(cls))) for cls in our_classes()]
    assert sorted(marks) == sorted(set(marks))
