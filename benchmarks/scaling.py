"""Time and memory as inputs grow: python -m benchmarks.scaling PART...

Each figure comes from its own process, in float64.
"""

import argparse
import gc
import resource
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxnn
from benchmarks.cases import cube, normal, shallow
from benchmarks.cases.greedy import samples, wave
from benchmarks.timing import gigabytes_in_use, in_own_process, peak_gigabytes, timed

jax.config.update("jax_enable_x64", True)

QUIET, ADAM, SQUARE = {"progress": False}, optax.adam(1e-3), ([0, 0], [1, 1])


def fit(points, dimension=4, neurons=128):
    x, y = samples(dimension, points)
    return lambda: jaxnn.fit(x, y, jaxnn.ReLU(2), neurons=neurons, **QUIET)


def approximate(points):
    options = {"neurons": 128, "quadrature": cube(4).sobol(points), **QUIET}
    return lambda: jaxnn.approximate(wave, cube(4), jaxnn.ReLU(2), **options)


def train(points):
    x, y = samples(4, points)
    network = jaxnn.initial_network(x, 64, jaxnn.ReLU())
    return lambda: jaxnn.train(network, (x, y), ADAM, steps=10, **QUIET).network


def evaluate(points, neurons=512):
    network, x = shallow(neurons, 10), normal(points, 10)
    return lambda: network(x)


def features(points):
    phi = jaxnn.fourier_features(jaxnn.GaussianSpectrum(np.zeros(4), 1), features=256)
    x = normal(points, 4)
    return lambda: phi(x)


def cost(job, arguments, calls):
    call = job(*arguments)
    return min(timed(call)[1] for _ in range(calls)), peak_gigabytes()


def growth():
    for job, points in (
        (fit, 20_000),
        (approximate, 20_000),
        (train, 50_000),
        (evaluate, 200_000),
        (features, 50_000),
    ):
        few, many = (np.array(in_own_process(cost, job, (n,), 3)) for n in (points, 10 * points))
        print(
            f"{job.__name__}, {points} points: {few[0]:.3f} s and {few[1]:.2f} GB; ten times as "
            "many take {:.1f} times as long and {:.1f} times the memory".format(*many / few),
            flush=True,
        )


def largest():
    for job, arguments in ((fit, (2_000_000, 10, 512)), (evaluate, (10_000_000, 4096))):
        seconds, memory = in_own_process(cost, job, arguments, 1)
        print(f"{job.__name__}{arguments}: {seconds:.1f} s, {memory:.2f} GB", flush=True)


def refuse():
    huge = jaxnn.DeepNetwork.init([2, 2000, 2000, 2000, 1], jaxnn.ReLU())
    box, relu, many = jaxnn.Box(*SQUARE), jaxnn.ReLU(2), {"neurons": 1e9}
    spectrum, data = jaxnn.GaussianSpectrum([0, 0], 1), samples(2, 100)
    requests = {
        "approximate": lambda: jaxnn.approximate(wave, box, relu, **many),
        "solve": lambda: jaxnn.solve(jaxnn.Elliptic(box, wave, reaction=1), relu, **many),
        "sample_network": lambda: jaxnn.sample_network(spectrum, box, relu, **many),
        "fourier_features": lambda: jaxnn.fourier_features(spectrum, features=1e9),
        "variation_norm": lambda: jaxnn.variation_norm(wave, box, relu, **many),
        "initial_network": lambda: jaxnn.initial_network(data[0], 10**9, relu),
        "warm_start": lambda: jaxnn.warm_start(shallow(4, 2), data[0], width=1e9),
        "DeepNetwork.init": lambda: jaxnn.DeepNetwork.init([2, 1e6, 1e6, 1], relu),
        "gauss": lambda: cube(50).gauss(),
        "sample": lambda: box.sample(1e12),
        "sobol": lambda: box.sobol(1e12),
        "box_mesh": lambda: jaxnn.box_mesh(cube(12), 3),
        "min_network": lambda: jaxnn.min_network(1e9),
        "deepen": lambda: jaxnn.deepen(shallow(4, 2), 1e9),
        "features": lambda: shallow(100_000, 2).features(np.zeros((1_000_000, 2))),
        "hessian": lambda: jaxnn.hessian(shallow(4, 1000, 2), np.zeros((10_000, 1000))),
        "count_regions": lambda: jaxnn.count_regions(huge, box),
    }
    jax.block_until_ready(huge)
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9, 4 * 10**9))
    for name, request in requests.items():
        began = time.perf_counter()
        try:
            jax.block_until_ready(request())
        except ValueError as refusal:
            print(f"{name}: {time.perf_counter() - began:.2f} s: {refusal}", flush=True)
        else:
            raise AssertionError(f"{name} was not refused")


def refusals():
    in_own_process(refuse)


def memory_over_calls(name):
    box, relu, (x, y) = jaxnn.Box(*SQUARE), jaxnn.ReLU(2), samples(2, 500)
    network, spectrum = jaxnn.initial_network(x, 16, relu), jaxnn.GaussianSpectrum([0, 0], 1)
    few = {"neurons": 16, **QUIET}
    verb = {
        "approximate": lambda f, key: jaxnn.approximate(f, box, relu, key=key, **few),
        "fit": lambda f, key: jaxnn.fit(x, jax.vmap(f)(x), relu, key=key, **few),
        "solve": lambda f, key: jaxnn.solve(jaxnn.Elliptic(box, f, 1, 1), relu, key=key, **few),
        "refit": lambda f, key: jaxnn.refit(network, jaxnn.FunctionProblem(f, box), key=key),
        "error": lambda f, key: jaxnn.error(f, network, box, key=key),
        "sample_network": lambda f, key: jaxnn.sample_network(
            spectrum, box, relu, neurons=64, key=key
        ),
        "train": lambda f, key: jaxnn.train(
            network, (x, y + f(x[0])), ADAM, steps=20, batch_size=32, key=key, **QUIET
        ),
    }[name]
    sizes = []
    for call in range(210):
        rate = 1 + call / 100
        verb(lambda x, rate=rate: jnp.sin(rate * x[0] + x[1]), jax.random.key(call))
        if call in (9, 109, 209):
            gc.collect()
            sizes.append(f"{1e3 * gigabytes_in_use():.0f}")
    return sizes


def repeats():
    for name in ("approximate", "fit", "solve", "refit", "error", "sample_network", "train"):
        sizes = ", ".join(in_own_process(memory_over_calls, name))
        print(f"{name}: {sizes} MB after 10, 110 and 210 calls", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, largest, refusals, repeats)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for name in parser.parse_args().parts:
        parts[name]()
