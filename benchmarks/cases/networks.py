"""Evaluating, differentiating and combining networks."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import block_diag

import jaxnn
from benchmarks.cases import Case, arrays, case, normal, shallow

POINTS, WIDTHS, FORMULA = (20, 70_000), (12, 3000), "the formula under jit"


def beside_formula(name, ours, theirs):
    @case(name, *POINTS, FORMULA)
    def _(points):
        network, x = shallow(300, k=3), jax.device_put(normal(points, 5))
        parts = network.weights, network.biases, network.coefficients
        formula = jax.jit(lambda w, b, a, x: theirs(lambda x: jax.nn.relu(x @ w.T + b) ** 3, a)(x))
        return Case(lambda x: ours(network, x), x, lambda: formula(*parts, x))


def at_each_point(derivative):
    return lambda features, a: jax.vmap(derivative(lambda x: features(x) @ a))


def trace_of_hessian(f):
    return lambda x: jnp.trace(jax.hessian(f)(x))


beside_formula("ShallowNetwork()", lambda n, x: n(x), lambda h, a: lambda x: h(x) @ a)
beside_formula("ShallowNetwork.features", lambda n, x: n.features(x), lambda h, a: h)
beside_formula("gradient", jaxnn.gradient, at_each_point(jax.grad))
beside_formula("hessian", jaxnn.hessian, at_each_point(jax.hessian))
beside_formula("laplacian", jaxnn.laplacian, at_each_point(trace_of_hessian))


@case("DeepNetwork()", *POINTS, "Equinox's MLP under jit")
def _(points):
    network = jaxnn.DeepNetwork.init([5, 96, 96, 96, 3], jaxnn.ReLU())
    peer, x = eqx.nn.MLP(5, 3, 96, 3, key=jax.random.key(0)), jax.device_put(normal(points, 5))
    layers, static = eqx.partition(peer, eqx.is_array)
    call = jax.jit(lambda layers, x: jax.vmap(eqx.combine(layers, static))(x))
    return Case(network, x, lambda: call(layers, x))


@case("DeepNetwork.init", 12, 700, "Equinox's MLP")
def _(width):
    key, sizes = jax.random.key(1), [5, width, width, 3]
    call = lambda key: jaxnn.DeepNetwork.init(sizes, jaxnn.ReLU(), key=key)
    return Case(call, key, lambda: eqx.nn.MLP(5, 3, width, 2, key=key))


def on_networks(name, ours, theirs=None):
    @case(name, *WIDTHS, "NumPy on the bare arrays" if theirs else "")
    def _(width):
        network = shallow(width)
        parts = arrays(network)
        return Case(ours, network, theirs and (lambda: theirs(*parts)))


def twice(*parts):
    return [np.concatenate([part, part]) for part in parts]


MATRIX = np.random.default_rng(0).normal(size=(5, 3))
on_networks("add_networks", lambda n: jaxnn.add_networks(n, n), twice)
on_networks("scale_network", lambda n: jaxnn.scale_network(n, 2.5), lambda w, b, a: 2.5 * a)
on_networks(
    "stack_networks",
    lambda n: jaxnn.stack_networks(n, n),
    lambda w, b, a: (twice(w, b), block_diag(a, a).T),
)
on_networks(
    "change_input",
    lambda n: jaxnn.change_input(n, MATRIX, 1),
    lambda w, b, a: (w @ MATRIX, b + w.sum(axis=1)),
)
on_networks("path_norm", jaxnn.path_norm, lambda w, b, a: abs(a) @ (abs(w).sum(axis=1) + abs(b)))
on_networks("as_deep", jaxnn.as_deep)
on_networks("deepen", jaxnn.deepen)


@case("compose", 12, 1000, "NumPy on the bare arrays")
def _(width):
    outer, inner = shallow(width, 1), shallow(width)
    w, a = arrays(outer)[0], arrays(inner)[2]
    return Case(lambda inner: jaxnn.compose(outer, inner), inner, lambda: np.outer(w, a))


@case("polynomial_count", 2, 200)
def _(dimension):
    return Case(lambda: jaxnn.polynomial_count(dimension, 4))
