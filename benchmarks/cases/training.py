"""Training and classification. A size is (rows, inputs) unless it says otherwise."""

import jax
import numpy as np
import optax
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import jaxnn
from benchmarks.cases import Case, case, normal, shallow
from benchmarks.training import python_loop, regression_data

SIZES, QUIET = ((256, 4), (12_800, 50)), {"progress": False}


def labelled(rows, inputs):
    x = normal(rows, inputs)
    return x, np.argmax(x @ normal(inputs, 4) + normal(rows, 4), axis=1)


@case("train", ([40], 64, 1500), ([500, 500], 256, 60), "a Python loop over a jitted step")
def _(size):
    (hidden, batch, steps), (x, y), optimizer = size, regression_data(12), optax.adam(1e-3)
    options = {"steps": steps, "batch_size": batch, **QUIET}
    call = lambda network: jaxnn.train(network, (x, y), optimizer, **options).network
    peer = python_loop(x, y, hidden, batch, steps, optimizer)
    return Case(call, jaxnn.initial_network(x, hidden, jaxnn.ReLU()), peer)


@case("train_classifier", *SIZES, "MLPClassifier, for as many steps")
def _(size):
    (x, labels), steps = labelled(*size), 400
    epochs = steps * 128 // len(x)
    peer = MLPClassifier(128, batch_size=128, max_iter=epochs, n_iter_no_change=epochs)
    wrapper = jaxnn.NetworkClassifier(steps=steps, dtype=x.dtype.name)
    call = lambda x: jaxnn.train_classifier(x, labels, steps=steps, **QUIET).network
    return Case(call, x, lambda: peer.fit(x, labels), lambda: wrapper.fit(x, labels).network_)


@case("logistic_regression", *SIZES, "scikit-learn's, at tol=1e-8")
def _(size):
    x, labels = labelled(*size)
    peer = lambda: LogisticRegression(tol=1e-8).fit(x, labels)
    return Case(lambda x: jaxnn.logistic_regression(x, labels), x, peer)


@case("linearly_separable", (60, 3), (3000, 20), "scipy's linprog, for feasibility")
def _(size):
    x = normal(*size)
    signs = np.sign(x @ normal(size[1]))
    rows = -signs[:, None] * np.column_stack([x, np.ones(len(x))])
    peer = lambda: linprog(0 * rows[0], rows, -np.ones(len(x)), bounds=(None, None)).success
    return Case(lambda: jaxnn.linearly_separable(x, signs), peer=peer)


def beside_numpy(name, ours, theirs):
    @case(name, (20, 4), (100_000, 50), "the same layers in NumPy")
    def _(size):
        x, labels = labelled(*size)
        network = jaxnn.initial_network(x, [128], jaxnn.ReLU(), outputs=4)
        (w, v), (b, c) = jax.device_get((network.weights, network.biases))
        peer = lambda: theirs(np.maximum(x @ w.T + b, 0) @ v.T + c, labels)
        return Case(lambda x: ours(network, x, labels), x, peer)


beside_numpy("accuracy", jaxnn.accuracy, lambda logits, y: np.mean(logits.argmax(axis=1) == y))
beside_numpy("class_labels", lambda n, x, _: jaxnn.class_labels(n, x), lambda z, _: z.argmax(1))
beside_numpy(
    "class_probabilities",
    lambda network, x, _: jaxnn.class_probabilities(network, x),
    lambda logits, _: softmax(logits, axis=1),
)


@case("initial_network", *SIZES)
def _(size):
    return Case(lambda x: jaxnn.initial_network(x, 200, jaxnn.ReLU(2)), normal(*size))


@case("warm_start", *SIZES)
def _(size):
    network = shallow(100, size[1])
    return Case(lambda x: jaxnn.warm_start(network, x, width=200), normal(*size))
