"""The greedy verbs and what is built on them. A size is (dimension, neurons)."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import linprog
from sklearn.linear_model import orthogonal_mp

import jaxnn
from benchmarks.cases import Case, arrays, case, cube, shallow
from benchmarks.dense import dense_fit, dense_greedy
from jaxnn.problems.problem import points_for

SIZES, DENSE = ((2, 24), (6, 180)), "the dense baseline, on as many points"
KEY, QUIET = jax.random.key(3), {"progress": False}


def wave(x, xp=jnp):
    return xp.sin(3 * x[..., 0] + 2 * x[..., 1] * x[..., -1]) / (1 + xp.sum(x * x, axis=-1))


def samples(dimension, count):
    x = np.random.default_rng(0).random((count, dimension)).astype(jnp.zeros(()).dtype)
    return x, wave(x, np)


def beside_dense(size):
    return lambda: dense_greedy(wave, cube(size[0]), 2, size[1], points_for(*size[::-1]), KEY)


@case("approximate", *SIZES, DENSE)
def _(size):
    problem = wave, cube(size[0]), jaxnn.ReLU(2)
    call = lambda key: jaxnn.approximate(*problem, neurons=size[1], key=key, **QUIET)
    return Case(call, KEY, beside_dense(size))


@case("greedy", *SIZES, DENSE)
def _(size):
    """Traced calls of it are those of `approximate`, `fit` and `solve`."""
    problem = jaxnn.FunctionProblem(wave, cube(size[0]))
    call = lambda: jaxnn.greedy(problem, jaxnn.ReLU(2), neurons=size[1], **QUIET)
    return Case(call, peer=beside_dense(size))


@case("fit", *SIZES, DENSE)
def _(size):
    dimension, neurons = size
    x, y = samples(dimension, 1024 * (neurons // 12))
    call = lambda y: jaxnn.fit(x, y, jaxnn.ReLU(2), neurons=neurons, **QUIET)
    peer = lambda: dense_fit((2 * x - 1) / dimension**0.5, y, KEY, 2, neurons)
    estimator = jaxnn.GreedyRegressor(neurons=neurons, dtype=x.dtype.name)
    return Case(call, y, peer, lambda: estimator.fit(x, y).network_)


@case("solve", (2, 24), (3, 100))
def _(size):
    box, neurons = cube(size[0]), size[1]

    def call(reaction):
        pde = jaxnn.Elliptic(box, wave, reaction=reaction)
        return jaxnn.solve(pde, jaxnn.ReLU(2), neurons=neurons, **QUIET)

    return Case(call, jnp.array(2.0))


@case("refit", (2, 24), (6, 500), "numpy.linalg.lstsq")
def _(size):
    network, (x, y) = shallow(*size[::-1]), samples(size[0], 30 * size[1])
    w, b, _ = arrays(network)
    peer = lambda: np.linalg.lstsq(np.maximum(x @ w.T + b, 0), y)[0]
    return Case(lambda y: jaxnn.refit(network, jaxnn.DataProblem(x, y)), y, peer)


@case("refine", (2, 12), (4, 60))
def _(size):
    x, y = samples(size[0], 100 * size[1])
    network = jaxnn.initial_network(x, size[1], jaxnn.ReLU(2))
    return Case(lambda y: jaxnn.refine(network, jaxnn.DataProblem(x, y), steps=10, **QUIET), y)


@case("compress", (2, 24), (4, 120), "scikit-learn's orthogonal_mp on its own neurons")
def _(size):
    dimension, neurons = size
    network, box = shallow(16 * neurons, dimension), jaxnn.Box(-np.ones(dimension), 1)
    (w, b, a), x = arrays(network), np.asarray(box.sobol_points(points_for(neurons, dimension)))

    def peer():
        columns = np.maximum(x @ w.T + b, 0)
        lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-30)
        return orthogonal_mp(columns / lengths, columns @ a, n_nonzero_coefs=neurons)

    return Case(lambda: jaxnn.compress(network, box, neurons=neurons, **QUIET), peer=peer)


@case("variation_norm", 1, 2)
def _(dimension):
    ball, f = jaxnn.Ball(np.zeros(dimension), 1), lambda x: jnp.cos(2 * x @ x)
    return Case(lambda: jaxnn.variation_norm(f, ball, jaxnn.ReLU(1)).upper)


@case("closed_form_variation_norm", 0, 1, "scipy's linprog on 200 offsets")
def _(k):
    x, offsets = np.linspace(-1, 1, 200)[:, None], np.linspace(-2, 2, 400)
    t = np.hstack([x + offsets, offsets - x])
    atoms = np.where(t > 0, t**k, 0)
    equations = {"A_eq": np.hstack([atoms, -atoms]), "b_eq": np.cos(2 * x[:, 0])}
    f, interval = lambda x: jnp.cos(2 * x[0]), jaxnn.Box(-1, 1)
    call = lambda: jaxnn.closed_form_variation_norm(f, interval, jaxnn.ReLU(k))
    return Case(call, peer=lambda: linprog(np.ones(1600), **equations).fun)


@case("convergence_study", 3, 100)
def _(keys):
    return Case(lambda: jaxnn.convergence_study(lambda n, key: 1 / n, [8, 16, 32, 64], keys=keys))


@case("theoretical_rate", 1, 1000)
def _(d):
    return Case(lambda: jaxnn.theoretical_rate("maurey", d=d))
