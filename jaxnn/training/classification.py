"""Classifiers: networks whose outputs are logits. One output is the log-odds of class 1."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnn.core.checks import (
    finite_array,
    is_traced,
    positive_number,
    random_key,
    to_device,
    whole_number,
)
from jaxnn.core.data import checked_data
from jaxnn.core.memory import require_memory
from jaxnn.networks.activations import AbstractActivation, ReLU
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.network import Network, as_array
from jaxnn.training.examples import checked_inputs
from jaxnn.training.initial import initial_network
from jaxnn.training.losses import CrossEntropy, as_logits, checked_labels
from jaxnn.training.parameters import predictions
from jaxnn.training.result import TrainingResult
from jaxnn.training.train import train


def class_probabilities(network: Any, x: Any) -> Float[Array, "... classes"]:
    """The probability of each class at each row of `x`, or at one point for a jaxnn network."""
    return jax.nn.softmax(_logits(network, x))


def class_labels(network: Any, x: Any) -> Int[Array, "..."]:
    """The most probable class at each row of `x`."""
    return jnp.argmax(_logits(network, x), axis=-1)


def accuracy(network: Any, x: Any, labels: Any) -> Float[Array, ""]:
    """The share of the rows of `x` whose most probable class is their label, integer or one-hot."""
    logits, labels = jnp.atleast_2d(_logits(network, x)), finite_array("labels", labels)
    if labels.shape[:1] != logits.shape[:1]:
        raise ValueError(f"x has {len(logits)} rows, but labels has shape {labels.shape}")
    labels = checked_labels("labels", labels, logits.shape[1])
    labels = labels.argmax(axis=1) if labels.ndim == 2 else labels
    return jnp.mean(logits.argmax(axis=1) == labels, dtype=logits.dtype)


def train_classifier(
    x: Any,
    labels: Any,
    hidden: Any = (128,),
    activation: AbstractActivation | None = None,
    *,
    classes: int | None = None,
    optimizer: Any = None,
    steps: int = 2000,
    batch_size: int | None = 128,
    key: PRNGKeyArray | None = None,
    **options: Any,
) -> TrainingResult:
    """A network with those `hidden` widths, trained by cross-entropy; `options` go to `train`.

    The defaults are ReLU, AdamW, and as many `classes` as the largest label implies.
    """
    x, labels, classes = _labelled(x, labels, classes)
    start_key, batch_key = jax.random.split(random_key(key))
    network = initial_network(x, hidden, activation or ReLU(), outputs=classes, key=start_key)
    optimizer = _default_optimizers()[0] if optimizer is None else optimizer
    options |= {"steps": steps, "batch_size": batch_size, "key": batch_key}
    return train(network, (x, labels), optimizer, loss="cross_entropy", **options)


def logistic_regression(
    x: Any, labels: Any, *, penalty: Any = 1.0, classes: int | None = None, steps: int = 200
) -> DeepNetwork:
    """The classifier with no hidden layer, by at most that many `steps` of L-BFGS.

    It minimises the summed cross-entropy plus `penalty` / 2 times the squared weights, which act
    on the scaled inputs. Without a penalty, separable classes would have no minimiser.

    >>> network = logistic_regression([0, 1, 2, 3], [0, 0, 1, 1])
    >>> class_labels(network, [[0.5], [2.5]]).tolist()
    [0, 1]
    """
    x, labels, classes = _labelled(x, labels, classes)
    loss = _Penalised(to_device(positive_number("penalty", penalty) / len(x)))
    network = initial_network(x, [], ReLU(), outputs=classes)
    # Validating on the data itself ends the run once the loss has stopped falling.
    options: Any = {"validation": (x, labels), "validate_every": 3, "patience": 3, "loss": loss}
    return train(network, (x, labels), _default_optimizers()[1], steps=steps, **options).network


def linearly_separable(x: Any, labels: Any) -> bool:
    """Whether some classifier with no hidden layer gets every label right, with no ties.

    Labels may be any numbers, or one-hot rows. It is decided by a linear program, on the host, in
    which gaps below about 1e-7 of the data's extent count as contact.

    >>> linearly_separable([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    False
    """
    from scipy import optimize, sparse  # Slow to import.

    if is_traced(x, labels):
        raise TypeError("linearly_separable runs on the host, so not under jit, vmap or grad")
    x, labels = checked_data(x, labels)
    labels = labels.argmax(axis=1) if labels[0].size > 1 else labels.ravel()
    names, labels = np.unique(labels, return_inverse=True)
    classes, extent = len(names), np.ptp(x, axis=0)
    if classes == 1:
        return True
    require_memory("the linear program", 32 * classes * (x.size + len(x)))
    z = np.column_stack([(x - x.mean(axis=0)) / np.where(extent > 0, extent, 1), np.ones(len(x))])
    # For each point and each other class: that class's score minus its own is at most -margin.
    point, other = np.nonzero(labels[:, None] != np.arange(classes))
    signs = np.eye(classes)[other] - np.eye(classes)[labels[point]]
    rows = [sparse.csr_array(z[point] * sign[:, None]) for sign in signs.T[1:]]
    matrix = sparse.hstack([*rows, np.ones((len(point), 1))])
    cost = np.r_[np.zeros(matrix.shape[1] - 1), -1]
    answer = optimize.linprog(cost, matrix, np.zeros(len(point)), bounds=(-1, 1))
    if not answer.success:
        raise RuntimeError(f"the linear program failed: {answer.message}")
    return bool((matrix @ np.r_[answer.x[:-1], 0]).max() < -1e-9)


class _Penalised(eqx.Module):
    weight: Array

    def __call__(self, network: DeepNetwork, x: Array, labels: Array) -> Array:
        penalty = self.weight / 2 * jnp.sum(network.weights[0] ** 2)
        return CrossEntropy()(network, x, labels, None) + penalty


@functools.cache
def _default_optimizers() -> tuple[Any, Any]:
    """Made once, so that each compiles once."""
    import optax  # Slow to import.

    return optax.adamw(3e-3, weight_decay=0.1), optax.lbfgs()


def _labelled(x: Any, labels: Any, classes: int | None) -> tuple[Any, Any, int]:
    x, labels = checked_data(x, labels)
    if classes is None and labels[0].size > 1:
        classes = labels.shape[1]
    elif classes is None:
        if is_traced(labels):
            raise TypeError("under jit or vmap, pass classes=: it sets array sizes")
        classes = max(int(labels.max()) + 1, 2)
    return x, checked_labels("labels", labels, whole_number("classes", classes, 2)), classes


def _logits(network: Any, x: Any) -> Array:
    x = as_array(x) if isinstance(network, Network) else x
    if isinstance(network, Network) and x.shape == (network.dimension,) != (1,):
        return _logits(network, x[None])[0]
    return _compiled_logits(network, checked_inputs(x, network))


@eqx.filter_jit
def _compiled_logits(network: Any, x: Array) -> Array:
    return as_logits(predictions(eqx.nn.inference_mode(network), x))
