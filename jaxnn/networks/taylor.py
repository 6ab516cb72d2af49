"""ReLU^k networks with a polynomial beside their neurons, and how to write it as neurons too."""

import abc
import functools
import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.core.checks import require_instance, to_device
from jaxnn.core.linear_algebra import matmul
from jaxnn.core.sums import map_over_points
from jaxnn.networks.activations import ReLU
from jaxnn.networks.network import Network, standardised
from jaxnn.networks.polynomials import polynomial_count, polynomial_neurons
from jaxnn.networks.shallow import ShallowNetwork

LARGEST_TENSOR = 4096
MOST_POLYNOMIAL_NEURONS = 2048


class GradedPolynomial(Network):
    """The sum of factors[j] times a homogeneous polynomial of degree j."""

    factors: Float[Array, " degree+1"]

    @property
    def degree(self) -> int:
        """The highest power."""
        return self.factors.shape[-1] - 1

    @abc.abstractmethod
    def parts(self, x: Float[Array, "N d"]) -> Float[Array, "N degree+1"]:
        """The homogeneous parts, before the factors."""

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, " N"]:
        return matmul(self.parts(x), self.factors)


class TensorPolynomial(GradedPolynomial):
    """Part j is tensors[j], of shape (d,) * j, contracted j times with the point."""

    tensors: tuple[Array, ...]
    inputs: int = eqx.field(static=True)

    @property
    def dimension(self) -> int:
        return self.inputs

    def parts(self, x: Float[Array, "N d"]) -> Float[Array, "N degree+1"]:
        def at_point(point: Array) -> Array:
            return jnp.stack([functools.reduce(matmul, [point] * t.ndim, t) for t in self.tensors])

        return map_over_points(jax.vmap(at_point), x, self.tensors[-1].size)


class LazyPolynomial(GradedPolynomial):
    """The parts are the Taylor terms of `function` at zero, from t -> function(t x)."""

    function: Network

    @property
    def dimension(self) -> int:
        return self.function.dimension

    def parts(self, x: Float[Array, "N d"]) -> Float[Array, "N degree+1"]:
        along_rays = lambda t: self.function.on_rows(t * x)
        return jnp.stack(_series(along_rays, jnp.zeros((), x.dtype), self.degree), axis=1)


def taylor_polynomial(function: Network, degree: int) -> GradedPolynomial:
    """The Taylor polynomial at zero of a scalar function; its coefficients are stored if few."""
    if function.dimension**degree > LARGEST_TENSOR:
        return LazyPolynomial(jnp.ones(degree + 1), function)
    at_point = lambda point: function.on_rows(point[None])[0]
    tensors = _series(at_point, jnp.zeros(function.dimension), degree)
    return TensorPolynomial(jnp.ones(degree + 1), tensors, function.dimension)


def _series(function: Callable[[Array], Array], zero: Array, degree: int) -> tuple[Array, ...]:
    """The derivatives at `zero` up to that order, each over its factorial."""

    def deeper(lower: Callable, x: Array) -> tuple[Array, tuple[Array, ...]]:
        highest, earlier = jax.jacfwd(lower, has_aux=True)(x)
        return highest, (*earlier, highest)

    nested: Callable = lambda x: (value := function(x), (value,))
    for _ in range(degree):
        nested = functools.partial(deeper, nested)
    return tuple(part / float(math.factorial(j)) for j, part in enumerate(nested(zero)[1]))


class TaylorNetwork(Network):
    """`ridges`, a shallow ReLU^k network, plus a `polynomial` of degree k in its coordinates z."""

    ridges: ShallowNetwork
    polynomial: GradedPolynomial

    @property
    def dimension(self) -> int:
        return self.ridges.dimension

    @property
    def width(self) -> int:
        """The number of neurons, without the polynomial."""
        return self.ridges.width

    @property
    def polynomial_width(self) -> int:
        """The number of neurons that the polynomial would take: binom(d + k, k)."""
        return polynomial_count(self.dimension, self.polynomial.degree)

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, " N"]:
        z = standardised(x, self.ridges.center, self.ridges.scale)
        return self.ridges.on_rows(x) + self.polynomial.on_rows(z)


def as_shallow(network: ShallowNetwork | TaylorNetwork) -> ShallowNetwork:
    """A sampled network as a plain `ShallowNetwork` that equals it on its domain.

    A Taylor part becomes binom(d + k, k) more neurons, whose kinks lie outside the domain.
    """
    if not isinstance(network, TaylorNetwork):
        require_instance("network", network, ShallowNetwork, "solution.network")
        return network
    if network.polynomial_width > MOST_POLYNOMIAL_NEURONS:
        raise ValueError(
            f"the Taylor part, of degree {network.polynomial.degree} in {network.dimension} "
            f"dimensions, would take {network.polynomial_width} neurons, and the limit is "
            f"{MOST_POLYNOMIAL_NEURONS}: use the network as it is, or a lower power of ReLU"
        )
    rows = polynomial_neurons(network.dimension, network.polynomial.degree)
    return _merged(network, to_device(rows))


@jax.jit
def _merged(network: TaylorNetwork, rows: Float[Array, "count d+1"]) -> ShallowNetwork:
    ridges, activation = network.ridges, ReLU(network.polynomial.degree)
    weights, biases = rows[:, :-1], rows[:, -1]
    # At the nodes w / b the interpolation matrix is a scaled Gram matrix, so it is regular.
    nodes = weights / biases[:, None]
    matrix = activation(matmul(nodes, weights.T) + biases[None, :])
    coefficients = jnp.linalg.solve(matrix, network.polynomial.on_rows(nodes))
    return ShallowNetwork(
        jnp.concatenate([ridges.weights, weights]),
        jnp.concatenate([ridges.biases, biases]),
        jnp.concatenate([ridges.coefficients, coefficients]),
        activation,
        ridges.center,
        ridges.scale,
    )
