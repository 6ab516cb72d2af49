"""Activation functions, each with its derivatives."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnn.core.checks import whole_number
from jaxnn.core.trigonometry import TURN, cos_turns


class AbstractActivation(eqx.Module):
    """A scalar function applied to every entry of an array."""

    @abc.abstractmethod
    def __call__(self, t: Array) -> Array: ...

    def derivative(self, t: Array, order: int = 1) -> Array:
        """The derivative of that order at every entry of `t`."""
        if order == 0:
            return self(t)
        t = jnp.asarray(t, jnp.result_type(t, float))
        return jax.jvp(lambda t: self.derivative(t, order - 1), (t,), (jnp.ones_like(t),))[1]


class ReLU(AbstractActivation):
    """max(t, 0)^k. For k = 0 it is the step: 1 where t > 0, else 0."""

    k: int = eqx.field(static=True)

    def __init__(self, k: int = 1) -> None:
        self.k = whole_number("the power k of ReLU", k, minimum=0)

    def __call__(self, t: Array) -> Array:
        return self.derivative(t, 0)

    def derivative(self, t: Array, order: int = 1) -> Array:
        """k!/(k - order)! max(t, 0)^(k - order); zero at the kink and for orders above k."""
        t = jnp.asarray(t, jnp.result_type(t, float))
        power = self.k - order
        if power < 0:
            return jnp.zeros_like(t)
        # Written with t <= 0 so that NaN passes through and the slope at the kink is zero.
        value = jnp.where(t <= 0, 0, t**power if power else jnp.sign(t))
        for factor in range(power + 1, self.k + 1):
            value = factor * value
        return value


class Cosine(AbstractActivation):
    """cos(t)."""

    def __call__(self, t: Array) -> Array:
        return cos_turns(jnp.asarray(t) * (1 / TURN))


class Tanh(AbstractActivation):
    """tanh(t)."""

    def __call__(self, t: Array) -> Array:
        return jnp.tanh(t)


class Sigmoid(AbstractActivation):
    """1 / (1 + exp(-t))."""

    def __call__(self, t: Array) -> Array:
        return jax.nn.sigmoid(jnp.asarray(t, jnp.result_type(t, float)))


class Softplus(AbstractActivation):
    """log(1 + exp(t))."""

    def __call__(self, t: Array) -> Array:
        return jax.nn.softplus(t)


class GELU(AbstractActivation):
    """t Phi(t), with the exact normal distribution function Phi."""

    def __call__(self, t: Array) -> Array:
        return jax.nn.gelu(t, approximate=False)


class Activation(AbstractActivation):
    """Your own activation: a JAX function `fn` that acts on every entry of an array.

    Compiled code is keyed on `fn`, so make one `Activation` and reuse it. `name` labels it in
    saved files, and defaults to the function's name.
    """

    fn: Callable[[Array], Array] = eqx.field(static=True)
    name: str = eqx.field(static=True)

    def __init__(self, fn: Callable[[Array], Array], name: str | None = None) -> None:
        if not callable(fn):
            raise TypeError(f"Activation needs a function, got {fn!r:.80}")
        self.fn = fn
        self.name = name or str(getattr(fn, "__name__", type(fn).__name__))

    def __call__(self, t: Array) -> Array:
        return self.fn(t)


def require_activation(activation: object) -> None:
    """Raise a TypeError unless `activation` is one."""
    if not isinstance(activation, AbstractActivation):
        raise TypeError(
            "activation must be one such as jaxnn.ReLU(2) or jaxnn.Tanh(), or "
            f"jaxnn.Activation(fn) for your own function; got {activation!r:.80}"
        )
