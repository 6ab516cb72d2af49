"""Convergence slopes beside the theory, and a long run in two dimensions."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import jaxnn
from benchmarks.problems import PUBLISHED
from benchmarks.timing import peak_gigabytes, timed

jax.config.update("jax_enable_x64", True)


def slopes():
    f = lambda x: jnp.prod(jnp.sin(jnp.pi * x))
    print("| d | k | theory | measured |\n" + "|---" * 4 + "|")
    for d, k in itertools.product((1, 2, 3), (0, 1, 2)):
        box = jaxnn.Box(np.zeros(d), 1)
        history = jaxnn.approximate(f, box, jaxnn.ReLU(k), neurons=128, progress=False).history
        neurons, errors = np.asarray(history.neurons), np.asarray(history.error)
        slope = np.polyfit(np.log(neurons[neurons >= 16]), np.log(errors[neurons >= 16]), 1)[0]
        print(f"| {d} | {k} | {0.5 + (2 * k + 1) / (2 * d):.2f} | {-slope:.2f} |", flush=True)


def long_run():
    f, box = PUBLISHED["Gabor"].f, jaxnn.Box([0, 0], [1, 1])
    solution, seconds = timed(lambda: jaxnn.approximate(f, box, jaxnn.ReLU(1), neurons=2048))
    print(solution.history.table(16))
    print(f"{solution}; true error {jaxnn.error(f, solution.network, box):.3g}")
    print(f"{seconds:.0f} s with compiling, {peak_gigabytes():.1f} GB")


if __name__ == "__main__":
    long_run()
    slopes()
