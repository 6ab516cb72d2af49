"""Points, rules and integrals."""

import jax
import jax.numpy as jnp
import numpy as np
import skfem
from scipy.stats import qmc

import jaxnn
from benchmarks.cases import Case, arrays, case, cube, shallow

POINTS = 2**7, 2**19


def bump(x, xp=jnp):
    return xp.exp(-xp.sum(x * x, axis=-1)) * xp.cos(3 * x[..., 0])


@case("Box.sample", *POINTS, "NumPy's generator")
def _(points):
    box, dtype = jaxnn.Box(np.ones(5), 3), jnp.zeros(()).dtype
    peer = lambda: 1 + 2 * np.random.default_rng(0).random((points, 5), dtype)
    return Case(lambda key: box.sample(points, key=key), jax.random.key(0), peer)


@case("Ball.sample", *POINTS, "NumPy's generator")
def _(points):
    ball, dtype = jaxnn.Ball(np.zeros(5), 1), jnp.zeros(()).dtype

    def peer():
        random = np.random.default_rng(0)
        x = random.standard_normal((points, 5), dtype)
        return x * (random.random(points, dtype) ** 0.2 / np.linalg.norm(x, axis=1))[:, None]

    return Case(lambda key: ball.sample(points, key=key), jax.random.key(0), peer)


@case("Box.sobol", *POINTS, "scipy.stats.qmc")
def _(points):
    box = jaxnn.Box(np.ones(5), 3)
    peer = lambda: 1 + 2 * qmc.Sobol(5, rng=0).random(points)
    return Case(lambda key: box.sobol(points, key=key), jax.random.key(0), peer)


@case("Box.gauss", 1, 20, "NumPy's leggauss and meshgrid")
def _(cells):
    def peer():
        nodes, weights = np.polynomial.legendre.leggauss(4)
        nodes = ((np.arange(cells)[:, None] + (nodes + 1) / 2) / cells).ravel()
        weights = np.tile(weights / (2 * cells), cells)
        points = np.stack(np.meshgrid(*3 * [nodes], indexing="ij"), axis=-1).reshape(-1, 3)
        return points, np.einsum("i,j,k", *3 * [weights]).ravel()

    return Case(lambda box: box.gauss(cells), cube(3), peer)


@case("integrate", *POINTS, "vectorised NumPy")
def _(points):
    rule = cube(5).sobol(points)
    x, weights = jax.device_get((rule.points, rule.weights))
    return Case(lambda rule: jaxnn.integrate(bump, rule), rule, lambda: weights @ bump(x, np))


@case("error", 2**7, 2**16, "vectorised NumPy")
def _(points):
    rule, network = cube(5).sobol(points), shallow(300)
    (x, weights), (w, b, a) = jax.device_get((rule.points, rule.weights)), arrays(network)
    peer = lambda: np.sqrt(weights @ (bump(x, np) - np.maximum(x @ w.T + b, 0) @ a) ** 2)
    return Case(lambda network: jaxnn.error(bump, network, rule), network, peer)


@case("box_mesh", 5, 200, "scikit-fem's init_tensor, with its boundaries")
def _(cells):
    box, axis = cube(2), np.linspace(0, 1, cells + 1)
    peer = lambda: skfem.MeshTri.init_tensor(axis, axis).with_defaults()
    return Case(lambda: jaxnn.box_mesh(box, cells), peer=peer)
