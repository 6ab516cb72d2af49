"""Functions with reference errors, shared by the benchmarks and the tests."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np


class Target(NamedTuple):
    """A function on a box, the ReLU power to use, and the dense baseline's number of points."""

    f: Callable
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    k: int
    dense_points: int
    published: dict[int, float] | None = None


def on_unit_cube(f, d, k, published=None):
    errors = published and dict(zip((64, 128, 256, 512), published, strict=True))
    return Target(f, (0.0,) * d, (1.0,) * d, k, 2**15 if d <= 2 else 2**16, errors)


def rotation(d):
    return np.linalg.qr(np.random.default_rng(d).standard_normal((d, d)))[0]


def gabor(x):
    return jnp.exp(-jnp.sum((x - 0.5) ** 2) / 0.045) * jnp.cos(16 * jnp.pi * x[0])


def sines(x):
    return jnp.prod(jnp.sin(jnp.pi * x))


def gaussian(x):
    return jnp.exp(-(0.703**2) * jnp.sum((x - 0.5) ** 2))


def rotated_gaussian(x):
    return jnp.exp(-jnp.sum(((x - 0.4) @ rotation(8) * np.geomspace(3, 0.3, 8)) ** 2))


def kinks(x):
    return jnp.abs(jnp.linalg.norm(x - 0.4) - 0.6) + jnp.abs((x - 0.5) @ rotation(5)[0] - 0.1)


def front(x):
    return jnp.tanh(20 * (x[1] - 0.5 - 0.2 * jnp.sin(5 * x[0]) + 0.3 * x[0]))


def borehole(x):
    """Water flow through a borehole, in m^3 a year (Morris, Mitchell and Ylvisaker's test case)."""
    well, influence, upper_flow, upper_head, lower_flow, lower_head, length, conductivity = x
    log = jnp.log(influence / well)
    resistance = (
        1 + 2 * length * upper_flow / (log * well**2 * conductivity) + upper_flow / lower_flow
    )
    return 2 * jnp.pi * upper_flow * (upper_head - lower_head) / (log * resistance)


# Errors from the logs of the code for J. Xu and X. Xu, arXiv:2407.17763.
PUBLISHED = {
    "Gabor": on_unit_cube(gabor, 2, 1, (7.33e-2, 2.84e-2, 1.15e-2, 4.64e-3)),
    "sines3": on_unit_cube(sines, 3, 1, (1.90e-2, 9.14e-3, 4.25e-3, 1.94e-3)),
    "sines4": on_unit_cube(sines, 4, 4, (3.73e-2, 1.26e-2, 2.36e-3, 6.42e-4)),
    "Gauss10": on_unit_cube(gaussian, 10, 4, (2.97e-2, 1.32e-2, 6.71e-3, 1.71e-3)),
}
OTHERS = {
    "front2": on_unit_cube(front, 2, 2),
    "kinks5": on_unit_cube(kinks, 5, 1),
    "rotated8": on_unit_cube(rotated_gaussian, 8, 2),
    "borehole": Target(
        borehole,
        (0.05, 100, 63070, 990, 63.1, 700, 1120, 9855),
        (0.15, 50000, 115600, 1110, 116, 820, 1680, 12045),
        k=3,
        dense_points=2**16,
    ),
}
TARGETS = PUBLISHED | OTHERS
