"""One timed case for each public function, at a small and a large size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxnn

CASES = {}


class Case(NamedTuple):
    """`call(argument)` beside `peer()`. With an argument it is also timed under jit and vmap."""

    call: Callable
    argument: Any = None
    peer: Callable | None = None
    wrapper: Callable | None = None


def case(name, small, large, peer=""):
    """Register a function from a size to a `Case`; `peer` says what that is compared with."""

    def register(build):
        CASES[name] = build, {"small": small, "large": large}, peer
        return build

    return register


def normal(*shape):
    """A NumPy array in the working precision."""
    return np.random.default_rng(shape).normal(size=shape).astype(jax.numpy.zeros(()).dtype)


def shallow(width, dimension=5, k=1):
    parts = normal(width, dimension) / dimension**0.5, normal(width) / 2, normal(width + 1)[1:]
    return jaxnn.ShallowNetwork(*parts, jaxnn.ReLU(k))


def arrays(network):
    """The weights, biases and coefficients of a shallow network, on the host."""
    return jax.device_get((network.weights, network.biases, network.coefficients))


def cube(dimension):
    return jaxnn.Box(np.zeros(dimension), 1)
