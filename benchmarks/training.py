"""Steps a second of `train` beside a Python loop and scikit-learn, and accuracy on digits.

python -m benchmarks.training [speed] [compile] [digits]
"""

import sys
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPRegressor

import jaxnn
from benchmarks.timing import best_times

ROWS = 4096
# Name, inputs, hidden widths, batch, steps.
CASES = [
    ("shallow 2-64-1", 2, 64, 128, 4096),
    ("deep 16-64-1", 16, [64], 128, 4096),
    ("deep 16-64-64-1", 16, [64, 64], 128, 1024),
    ("deep 64-1024-1024-1", 64, [1024, 1024], 512, 48),
]


def regression_data(inputs):
    x = np.random.default_rng(0).normal(size=(ROWS, inputs))
    return x, np.sin(x.sum(axis=1) / inputs**0.5)


def python_loop(x, y, hidden, batch, steps, optimizer):
    """A jitted step on bare arrays, which cuts its own batch from data on the device."""
    deep = jaxnn.initial_network(x, np.atleast_1d(hidden), jaxnn.ReLU())
    start = [(w.T, b) for w, b in zip(deep.weights, deep.biases, strict=True)]
    x, y = (array.astype(deep.center.dtype) for array in (x, y))

    def loss(layers, values, y):
        for w, b in layers[:-1]:
            values = jax.nn.relu(values @ w + b)
        return jnp.mean(((values @ layers[-1][0] + layers[-1][1])[:, 0] - y) ** 2)

    @jax.jit
    def step(layers, state, first, x, y):
        x, y = (jax.lax.dynamic_slice_in_dim(array, first, batch) for array in (x, y))
        value, slope = jax.value_and_grad(loss)(layers, x, y)
        updates, state = optimizer.update(slope, state, layers)
        return optax.apply_updates(layers, updates), state, (first + batch) % ROWS, value

    def run():
        layers, state, random = start, optimizer.init(start), np.random.default_rng(0)
        first = jnp.int32(0)
        for index in range(steps):
            if index * batch % ROWS == 0:
                order = random.permutation(ROWS)
                xs, ys = jax.device_put((x[order], y[order]))
            layers, state, first, _ = step(layers, state, first, xs, ys)
        return layers

    return run


def ours(x, y, hidden, batch, steps, optimizer):
    network = jaxnn.initial_network(x, hidden, jaxnn.ReLU())
    options = {"steps": steps, "batch_size": batch, "progress": False}
    return lambda: jaxnn.train(network, (x, y), optimizer, **options).network


def scikit_learn(x, y, hidden, batch, steps, optimizer):
    """The same layers, batches, Adam steps and precision."""
    epochs, dtype = steps * batch // ROWS, jnp.zeros(()).dtype
    options = {"alpha": 0, "batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs}
    model = MLPRegressor(hidden_layer_sizes=hidden, **options)

    def run():
        with warnings.catch_warnings(action="ignore"):
            return model.fit(x.astype(dtype), y.astype(dtype)).coefs_

    return run


def compare():
    for name, inputs, hidden, batch, steps in CASES:
        arguments = (*regression_data(inputs), hidden, batch, steps, optax.adam(1e-3))
        runs = [make(*arguments) for make in (ours, python_loop, scikit_learn)]
        mine, loop, other = steps / np.array(best_times(runs, 2))
        print(
            f"{jnp.zeros(()).dtype} {name:20} steps/s: train {mine:.1f}, Python loop {loop:.1f} "
            f"({mine / loop:.2f} times), scikit-learn {other:.1f} ({mine / other:.2f} times)",
            flush=True,
        )


def fresh_optimizer():
    x, y = regression_data(2)
    fresh = lambda: ours(x, y, 64, 128, 10, optax.adam(1e-3))()
    first, again = best_times([fresh, ours(x, y, 64, 128, 10, optax.adam(1e-3))], 2)
    print(f"10 steps at width 64: fresh optimiser {first:.2f} s, reused {1e3 * again:.1f} ms")


def digits():
    x, labels = load_digits(return_X_y=True)
    orders = [np.random.default_rng(seed).permutation(len(x)) for seed in range(5)]
    for name, order in [*enumerate(orders), ("in file order", np.arange(len(x)))]:
        seen, unseen = np.split(order, [1400])
        began = time.perf_counter()
        network = jaxnn.train_classifier(x[seen], labels[seen], progress=False).network
        seconds = time.perf_counter() - began
        linear = jaxnn.logistic_regression(x[seen], labels[seen])
        shares = [float(jaxnn.accuracy(n, x[unseen], labels[unseen])) for n in (network, linear)]
        print(f"split {name}: network {shares[0]:.1%} in {seconds:.2f} s, linear {shares[1]:.1%}")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["speed", "compile", "digits"]
    for double in (False, True):
        jax.config.update("jax_enable_x64", double)
        if "speed" in parts:
            compare()
    if "compile" in parts:
        fresh_optimizer()
    if "digits" in parts:
        digits()
