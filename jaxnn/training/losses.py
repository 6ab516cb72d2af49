"""Losses. Each checks its targets once, and then gives a mean over any batch."""

import abc
import inspect
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import is_traced
from jaxnn.networks.activations import ReLU
from jaxnn.networks.derivatives import gradient, hessian
from jaxnn.networks.network import Network
from jaxnn.problems.norms import Sobolev
from jaxnn.training.parameters import predictions


class Loss(eqx.Module):
    """What `train` minimises."""

    @abc.abstractmethod
    def targets(self, network: Any, x: Any, y: Any, name: str) -> Any:
        """Finite targets `y` with a row for each point, in the form that the call takes."""

    @abc.abstractmethod
    def __call__(self, network: Any, x: Array, y: Any, key: PRNGKeyArray | None) -> Array: ...


class Squared(Loss):
    """The mean squared error over examples and outputs."""

    def targets(self, network: Any, x: Any, y: Any, name: str) -> Any:
        return _shaped(name, _one_array(name, y), _prediction_shape(network, x))

    def __call__(self, network: Any, x: Array, y: Array, key: PRNGKeyArray | None) -> Array:
        return jnp.mean((predictions(network, x, key) - y) ** 2)


class CrossEntropy(Loss):
    """The mean of -log(probability of the label), with the outputs as logits."""

    def targets(self, network: Any, x: Any, y: Any, name: str) -> Any:
        shape = _prediction_shape(network, x)
        if len(shape) > 1:
            raise ValueError(f"cross_entropy needs one logit for each class, got shape {shape}")
        return checked_labels(name, _one_array(name, y), max(int(np.prod(shape)), 2))

    def __call__(self, network: Any, x: Array, y: Array, key: PRNGKeyArray | None) -> Array:
        logs = jax.nn.log_softmax(as_logits(predictions(network, x, key)))
        if y.ndim == 2:
            return -jnp.sum(y * logs) / len(y)
        # A traced label cannot be checked beforehand, and must not be dropped in silence.
        known = (y >= 0) & (y < logs.shape[1])
        chosen = jnp.sum(jnp.where(y[:, None] == jnp.arange(logs.shape[1])[None], logs, 0), axis=1)
        return -jnp.mean(jnp.where(known, chosen, jnp.nan))


class SobolevLoss(Loss):
    """The squared H^m distance at the points, per output. Targets are values, then derivatives."""

    order: int = eqx.field(static=True)

    def targets(self, network: Any, x: Any, y: Any, name: str) -> Any:
        activation = getattr(network, "activation", None)
        if isinstance(activation, ReLU) and activation.k < self.order:
            raise ValueError(f"a Sobolev({self.order}) loss needs ReLU({self.order}) or smoother")
        parts = ("values", "gradients", "hessians")[: self.order + 1]
        if not isinstance(y, tuple) or len(y) != len(parts):
            raise ValueError(f"a Sobolev({self.order}) loss needs data (x, {', '.join(parts)})")
        shape = _prediction_shape(network, x)
        return tuple(
            _shaped(f"{name} ({part})", y[order], shape + x.shape[1:] * order)
            for order, part in enumerate(parts)
        )

    def __call__(self, network: Any, x: Array, y: Any, key: PRNGKeyArray | None) -> Array:
        total = jnp.sum((predictions(network, x, key) - y[0]) ** 2)
        total += jnp.sum((_derivative(network, x, key, 1) - y[1]) ** 2)
        if self.order == 2:
            # The norm counts each mixed derivative once, and a Hessian holds it twice.
            shares = (1 + jnp.eye(x.shape[1], dtype=x.dtype)) / 2
            gaps = (_derivative(network, x, key, 2) - y[2]).reshape(-1, *shares.shape)
            total += jnp.sum(shares[None] * gaps**2)
        return total / y[0].size


class OfPredictions(Loss):
    """The mean of a user's `function(predictions, targets)`."""

    function: Any

    def targets(self, network: Any, x: Any, y: Any, name: str) -> Any:
        shape = _prediction_shape(network, x)
        # (N,) against (N, 1) would broadcast to (N, N) in silence.
        if eqx.is_array(y) and y.size == len(y) * np.prod(shape):
            return _shaped(name, y, shape)
        return y[:, 0] if eqx.is_array(y) and y.shape[1:] == (1,) else y

    def __call__(self, network: Any, x: Array, y: Any, key: PRNGKeyArray | None) -> Array:
        return jnp.mean(self.function(predictions(network, x, key), y))


class OfNetwork(OfPredictions):
    """The mean of a user's `function(network, x, targets)`."""

    def __call__(self, network: Any, x: Array, y: Any, key: PRNGKeyArray | None) -> Array:
        return jnp.mean(self.function(network, x, y))


def as_loss(loss: Any) -> Loss:
    """The `Loss` that a name, a norm or a function stands for."""
    named = {"squared": Squared(), "cross_entropy": CrossEntropy(), "sobolev": SobolevLoss(1)}
    if isinstance(loss, Sobolev):
        if loss.m > 2:
            raise ValueError(f"a Sobolev loss takes derivatives up to order 2, got {loss.m}")
        return SobolevLoss(loss.m) if loss.m else Squared()
    if isinstance(loss, str) and loss in named:
        return named[loss]
    if not callable(loss):
        raise (ValueError if isinstance(loss, str) else TypeError)(
            f"loss must be one of {list(named)}, a Sobolev(m) or a function, got {loss!r:.80}"
        )
    required = sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        for p in inspect.signature(loss).parameters.values()
    )
    if required > 3:
        raise TypeError("a loss function must take (predictions, targets) or (network, x, targets)")
    if inspect.ismethod(loss):  # Each look-up makes a new method object, which would recompile.
        loss = jax.tree_util.Partial(loss.__func__, loss.__self__)
    return OfNetwork(loss) if required == 3 else OfPredictions(loss)


def as_logits(outputs: Array) -> Float[Array, "N classes"]:
    """Outputs with a column for each class. A single output is the log-odds of class 1."""
    outputs = outputs.reshape(len(outputs), -1)
    return jnp.pad(outputs, ((0, 0), (1, 0))) if outputs.shape[1] == 1 else outputs


def checked_labels(name: str, y: Any, classes: int) -> Any:
    """Labels as integers (N,), or as rows of probabilities (N, classes)."""
    if y.shape[1:] not in ((), (1,), (classes,)):
        raise ValueError(
            f"{name} must hold labels, shape ({len(y)},), or one-hot rows, shape "
            f"({len(y)}, {classes}), for a network of {classes} classes; got {y.shape}"
        )
    if y.shape[1:] == (classes,):
        if not is_traced(y) and (y.min() < 0 or np.abs(y.sum(axis=1) - 1).max() > 1e-3):
            raise ValueError(f"each row of one-hot {name} must be non-negative and sum to one")
        return y
    y = y.reshape(-1)
    if not is_traced(y) and (bad := (y < 0) | (y >= classes) | (y != np.round(y))).any():
        raise ValueError(
            f"{name}[{bad.argmax()}] is {y[bad.argmax()]:g}, but the network has {classes} "
            f"classes, so labels must be whole numbers in the range 0 to {classes - 1}"
        )
    return y.astype(np.int32)


def _prediction_shape(network: Any, x: Any) -> tuple[int, ...]:
    """The shape of the network's value at one point."""
    row = jax.ShapeDtypeStruct((1, *x.shape[1:]), x.dtype)
    return jax.eval_shape(lambda x: predictions(network, x), row).shape[1:]


def _one_array(name: str, y: Any) -> Any:
    if y is None or isinstance(y, tuple):
        raise ValueError(f"{name} must be one array for this loss: pass the data as (x, y)")
    return y


def _shaped(name: str, y: Any, shape: tuple[int, ...]) -> Any:
    if [n for n in y.shape[1:] if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(
            f"{name} must have shape {(len(y), *shape)} to match the network, got {y.shape}"
        )
    return y.reshape(len(y), *shape)


def _derivative(network: Any, x: Array, key: PRNGKeyArray | None, order: int) -> Array:
    if isinstance(network, Network):
        return (gradient if order == 1 else hessian)(network, x)
    at_point = lambda point: predictions(network, point[None], key)[0]
    return jax.vmap((jax.jacfwd if order == 1 else jax.hessian)(at_point))(x)
