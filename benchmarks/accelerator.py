"""The figures of docs/devices.md: python -m benchmarks.accelerator [--float32] PART..."""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxnn
from benchmarks.cases import arrays, cube, normal, shallow
from benchmarks.dense import dense_greedy
from benchmarks.evaluation import formula
from benchmarks.problems import TARGETS
from benchmarks.sampling import compare, draws
from benchmarks.timing import best_times, clocked

GAUSS10, POINTS, NEURONS = TARGETS["Gauss10"], 2**20, 512


def report(name, run):
    network, first, seconds = clocked(run)
    if seconds < 30:  # A longer run is made once, and its compile time taken off.
        seconds = best_times([run], 1)[0]
    error = jaxnn.error(GAUSS10.f, network, cube(10))
    print(f"{name}: error {error:.2e}, {seconds:.2f} s warm, {first:.1f} s first", flush=True)


def fit():
    """Gauss10 on 2^20 points."""
    problem = jaxnn.FunctionProblem(GAUSS10.f, cube(10), quadrature=cube(10).sobol(POINTS))
    options = {"neurons": NEURONS, "progress": False}
    report("jaxnn", lambda: jaxnn.greedy(problem, jaxnn.ReLU(GAUSS10.k), **options).network)


def dense():
    key = jax.random.key(1)
    report("dense", lambda: dense_greedy(GAUSS10.f, cube(10), GAUSS10.k, NEURONS, POINTS, key))


def verbs():
    """Each call beside its plain formula under jit, where it has one."""
    for d in (2, 10, 100):
        network, x = shallow(1024, d), jax.device_put(normal(10**6, d))
        parts = network.weights, network.biases, network.coefficients
        with jax.default_matmul_precision("highest"):
            calls = functools.partial(network, x), functools.partial(formula, *parts, x)
            compare(f"10^6 points, 1024 neurons, d={d}", *calls, "the formula", 2)
    phi = jaxnn.fourier_features(jaxnn.GaussianSpectrum(np.zeros(10), 3), features=1024)
    x, w = jax.device_put((normal(200_000, 10), normal(10, 1024)))
    waves = jax.jit(lambda x, w: jnp.cos(jnp.matmul(x, w, precision="highest") + w[0]) / 23)
    compare("1024 features of 200,000 points", lambda: phi(x), lambda: waves(x, w), "cos", 2)
    draws(dimensions=(2, 10))


def precision():
    """What float32 reaches; TF32 would leave about 1e-3."""
    with jax.enable_x64(False):
        network, x = shallow(1024, 64), normal(4096, 64)
        w, b, a = (part.astype(float) for part in arrays(network))
        exact = np.maximum(x @ w.T + b, 0) @ a
        for name, values in (
            ("network(x)", network(x)),
            ("the formula", jax.nn.relu(jnp.asarray(x) @ w.T + b) @ a),
        ):
            gap = np.linalg.norm(np.asarray(values) - exact) / np.linalg.norm(exact)
            print(f"{name}: relative error {gap:.1e}")
        f = lambda x: jnp.exp(x[0] - x[1] / 2)
        solution = jaxnn.approximate(f, cube(2), jaxnn.ReLU(4), neurons=64, progress=False)
        print(f"a smooth fit: {solution}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, dense, verbs, precision)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--float32", action="store_true")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", not arguments.float32)
    print(jax.devices()[0].device_kind, "with JAX", jax.__version__)
    for name in arguments.parts:
        parts[name]()
