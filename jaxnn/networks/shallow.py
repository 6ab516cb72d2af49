"""Networks with one hidden layer."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import matmul, project
from jaxnn.networks.activations import AbstractActivation, require_activation
from jaxnn.networks.network import Network, as_array, input_map, on_batch, parameter, standardised
from jaxnn.networks.ridge_sums import ridge_sum


class ShallowNetwork(Network):
    """The sum of a_i sigma(w_i . z + b_i), where z = (x - center) / scale.

    `weights` has shape (n, d) and `biases` (n,). `coefficients` has shape (n,) for a scalar
    output or (n, c) for c outputs. `center` and `scale` are numbers or (d,) arrays, and are not
    trained.

    >>> hat = ShallowNetwork([[1], [1], [1]], [0, -0.5, -1], [2, -4, 2], jaxnn.ReLU())
    >>> float(hat([0.25]))
    0.5
    """

    weights: Float[Array, "n d"]
    biases: Float[Array, " n"]
    coefficients: Float[Array, "n ..."]
    activation: AbstractActivation
    center: Float[Array, " d"]
    scale: Float[Array, " d"]

    def __init__(
        self,
        weights: Any,
        biases: Any,
        coefficients: Any,
        activation: AbstractActivation,
        center: Any = 0,
        scale: Any = 1,
    ) -> None:
        require_activation(activation)
        self.weights = parameter("weights", weights)
        self.biases = parameter("biases", biases)
        self.coefficients = parameter("coefficients", coefficients)
        self.activation = activation
        if self.weights.ndim != 2:
            raise ValueError(f"weights must have shape (n, d), got {self.weights.shape}")
        n, d = self.weights.shape
        if self.biases.shape != (n,):
            raise ValueError(f"biases must have shape ({n},), got {self.biases.shape}")
        if self.coefficients.shape[:1] != (n,) or self.coefficients.ndim > 2:
            raise ValueError(
                f"coefficients must have shape ({n},) or ({n}, c), got {self.coefficients.shape}"
            )
        self.center, self.scale = input_map(center, scale, self.weights, d)

    def __call__(self, x: Any) -> Array:
        # Bare arrays dispatch faster than a pytree, which is half the time of a call on one point.
        own = vars(self)
        arrays = own["weights"], own["biases"], own["coefficients"], own["center"], own["scale"]
        return _evaluator(own["activation"])(*arrays, as_array(x))

    @property
    def width(self) -> int:
        """The number of neurons, n."""
        return self.weights.shape[-2]

    @property
    def dimension(self) -> int:
        return self.weights.shape[-1]

    def preactivations(self, x: Float[Array, "N d"]) -> Float[Array, "N n"]:
        """w_i . z + b_i at N points."""
        z = standardised(x, self.center, self.scale)
        return project(z, self.weights) + self.biases[None, :]

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        return self.combine_derivatives(x, 0, self.coefficients)

    def combine_derivatives(self, x: Float[Array, "N d"], order: int, factors: Array) -> Array:
        """The sum over neurons of sigma^(order)(w_i . z + b_i) factors[i], in bounded memory."""
        profile = functools.partial(self.activation.derivative, order=order)
        z = standardised(x, self.center, self.scale)
        return ridge_sum(profile, z, self.weights, self.biases, factors)

    def features(self, x: Any) -> Float[Array, "... n"]:
        """The value of every neuron, before the coefficients."""
        return _features(self, as_array(x))

    def folded(self) -> "ShallowNetwork":
        """The same function with center 0 and scale 1.

        It loses digits when the center is far larger than the scale.
        """
        weights = self.weights / jnp.expand_dims(self.scale, 0)
        biases = self.biases - matmul(weights, self.center)
        return ShallowNetwork(weights, biases, self.coefficients, self.activation)


@functools.lru_cache(maxsize=64)
def _evaluator(activation: AbstractActivation) -> Any:
    def on_rows(w: Array, b: Array, a: Array, center: Array, scale: Array, x: Array) -> Array:
        return ridge_sum(activation, standardised(x, center, scale), w, b, a)

    def evaluate(*arrays: Array) -> Array:
        return on_batch(Partial(on_rows, *arrays[:-1]), arrays[-1], arrays[0].shape[-1])

    return jax.jit(evaluate)


@jax.jit
def _features(network: ShallowNetwork, x: Array) -> Array:
    on_rows = lambda network, rows: network.activation(network.preactivations(rows))
    return on_batch(Partial(on_rows, network), x, network.dimension)
