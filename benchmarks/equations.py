"""Equations with exact solutions and published errors, shared by the benchmarks and the tests."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxnn


class Case(NamedTuple):
    """An equation, its solution, the ReLU power to use, and published L2 errors by neurons."""

    pde: jaxnn.Problem
    u: Callable
    k: int
    published: dict[int, float]


def laplacian(u):
    return lambda x: jnp.trace(jax.hessian(u)(x))


def elliptic(u, domain, a=1.0, c=1.0, boundary=None):
    """-div(a grad u) + c u = f for a given u, by default with its flux on the boundary."""
    flux = lambda x: jnp.dot(a(x) if callable(a) else jnp.asarray(a), jax.grad(u)(x))
    source = lambda x: -jnp.trace(jax.jacfwd(flux)(x)) + (c(x) if callable(c) else c) * u(x)
    outflow = jaxnn.Neumann(lambda x, normal: flux(x) @ normal)
    return jaxnn.Elliptic(domain, source, a, c, boundary(outflow) if boundary else outflow)


def cube(d, lower=0.0):
    return jaxnn.Box([lower] * d, [1.0] * d)


def energy_measure(pde, u, rule):
    """From a network to its true error in the energy norm, less any Robin part."""
    at = lambda field, x: field(x) if callable(field) else jnp.asarray(field)
    plate = isinstance(pde, jaxnn.Biharmonic)

    def density(x, value, derivative):
        gap = (jax.hessian if plate else jax.grad)(u)(x) - derivative
        weighted = gap if plate else jnp.dot(at(pde.diffusion, x), gap)
        return jnp.sum(gap * weighted) + at(pde.reaction, x) * (u(x) - value) ** 2

    densities, x = jax.jit(jax.vmap(density)), rule.points
    derivative = jaxnn.hessian if plate else jaxnn.gradient
    return lambda net: float(jnp.sqrt(rule.weights @ densities(x, net(x), derivative(net, x))))


def bumps(x):
    g = lambda t: jnp.exp(-100 * t**2)
    return ((1 + x) ** 2 * (1 - x**2) * (g(x + 0.5) / 2 + g(x) + g(x - 0.5) / 2))[0]


def cosines(frequency):
    return lambda x: jnp.prod(jnp.cos(frequency * jnp.pi * x))


def gaussian(x):
    return jnp.exp(-((7.03 / len(x)) ** 2) * jnp.sum((x - 0.5) ** 2))


def plate(x):
    return jnp.prod((x**2 - 1) ** 4)


def ripple(x):
    """cos(pi r / 2), written so that it has derivatives at r = 0."""
    return jnp.cos(jnp.pi * jnp.sqrt(x @ x + 1e-12) / 2)


def sinh_density(x, u, gradient):
    return gradient @ gradient / 2 + jnp.cosh(u)


def case(name):
    """A to G: Siegel, Hong, Jin, Hao and Xu (2023). P1, P3, P4: the logs for arXiv:2407.17763."""
    table = lambda *errors: {64 * 2**row: error for row, error in enumerate(errors)}
    natural = lambda outflow: jaxnn.Neumann(0)
    line, sums = cube(1, -1.0), lambda x: jnp.sum(jnp.cos(jnp.pi * x))
    if name == "A":
        errors = table(8.45e-6, 9.68e-7, 1.18e-7, 1.44e-8, 1.83e-9, 2.50e-10)
        return Case(elliptic(cosines(1), line, boundary=natural), cosines(1), 2, errors)
    if name == "B":
        pde = elliptic(cosines(0.5), line, boundary=lambda _: jaxnn.Dirichlet(0))
        return Case(pde, cosines(0.5), 2, table(4.17e-5, 1.04e-5, 2.63e-6, 8.10e-7))
    if name == "C":
        return Case(elliptic(bumps, line), bumps, 2, table(2.08e-4, 1.99e-5, 2.34e-6, 2.85e-7))
    if name == "D":
        pde = elliptic(cosines(2), cube(2), boundary=natural)
        return Case(pde, cosines(2), 2, table(2.26e-3, 5.86e-4, 1.42e-4))
    if name == "E":
        source = lambda x: laplacian(laplacian(plate))(x) + plate(x)
        pde = jaxnn.Biharmonic(cube(2, -1.0), source, reaction=1)
        return Case(pde, plate, 3, table(3.36e-3, 4.24e-4, 8.25e-5))
    if name == "F":
        a = lambda x: jnp.sqrt(1 + jnp.sum((x - 0.5) ** 2))
        pde = elliptic(sums, cube(10), a, boundary=natural)
        return Case(pde, sums, 2, table(4.63e-3, 4.44e-4, 5.41e-5))
    if name == "G":  # The published figures are relative gaps in the energy.
        source = lambda x: -laplacian(ripple)(x) + jnp.sinh(ripple(x))
        pde = jaxnn.Energy(jaxnn.Ball([0, 0], 2), sinh_density, source)
        return Case(pde, ripple, 2, table(2.96, 6.95e-1, 2.54e-1, 7.70e-2, 2.90e-2, 1.39e-2))
    if name == "P1":
        pde = elliptic(cosines(1), cube(3), boundary=natural)
        return Case(pde, cosines(1), 3, table(5.69e-3, 1.13e-3, 2.73e-4, 7.50e-5, 1.99e-5))
    errors = {
        "P3": table(1.07e-2, 4.58e-3, 7.32e-4, 1.49e-4, 1.61e-4),
        "P4": table(4.77e-2, 1.62e-2, 6.96e-3, 1.70e-3, 1.45e-3),
    }[name]
    return Case(elliptic(gaussian, cube(4 if name == "P3" else 10)), gaussian, 4, errors)
