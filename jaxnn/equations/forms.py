"""An equation on one rule, as terms in the user's coordinates, and their operators."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import epsilon, is_single, to_device
from jaxnn.dictionaries.terms import Derivative, Term
from jaxnn.domains.boundary import Rule
from jaxnn.equations.conditions import BoundaryData


class Weak(NamedTuple):
    """The energy a(u, u) - 2 l(u), of which `stiffness`, `mass` and `robin` make up a(u, u).

    Each of `constraints` is to hold exactly, and its weights include a penalty.
    """

    stiffness: tuple[Term, ...]
    mass: tuple[Term, ...]
    robin: tuple[Term, ...]
    loads: tuple[Term, ...]
    constraints: tuple[Term, ...]


class Sampled(eqx.Module):
    """The data of an equation at the points of a rule and of a boundary rule."""

    rule: Rule
    boundary: BoundaryData
    source: Float[Array, " N"]

    @abc.abstractmethod
    def units(self) -> tuple[Array, Array]:
        """The typical size of a(u, u) / u^2 per volume, and of u."""

    @abc.abstractmethod
    def weak(self, fineness: Array) -> Weak:
        """The energy, for networks that resolve that many waves along an axis."""

    def strong(self, fineness: Array) -> tuple[Term, ...]:
        """The equation and its boundary conditions as a sum of squares, free of units but u's."""
        raise NotImplementedError

    def tests(self) -> tuple[Term, ...] | None:
        """For each term of `strong`, what to pair its residual with to get Galerkin's equations."""
        return None

    def with_nonlinear_part(self, linear: Any, setting: Any) -> Any:
        """The whole energy, given the objective that was made from `weak`."""
        return linear

    def size_of_solution(self, stiffness: Array) -> Array:
        """A guess from the source and the boundary data; one if they vanish."""
        edge = self.boundary
        flux = edge.values / (stiffness * edge.length + edge.alpha)
        parts = (self.source / stiffness, edge.slopes * edge.length)
        largest = jnp.abs(jnp.concatenate([*parts, jnp.where(edge.fixed, edge.values, flux)])).max()
        return jnp.where(largest == 0, 1, largest)

    def boundary_terms(self, penalty: Array) -> tuple[tuple[Term, ...], ...]:
        """The Robin, load and constraint terms of a second-order energy."""
        edge = self.boundary
        robin = term(edge.points, edge.weights * edge.alpha)
        flux = term(edge.points, edge.weights * ~edge.fixed, edge.values)
        fixed = term(edge.points, penalty * edge.weights * edge.fixed, edge.values)
        pairs = ((robin, "alpha"), (flux, "flux"), (fixed, "fixed"))
        return tuple((part,) if kind in edge.kinds else () for part, kind in pairs)

    def boundary_residual(self, conormals: Array, stiffness: Any, frequency: Array) -> Term:
        """u - g where it is fixed, else the flux along `conormals`, in the trace norms of H^2."""
        edge = self.boundary
        operator = (
            multiple(jnp.where(edge.fixed, 1, edge.alpha), edge.points),
            along(jnp.where(edge.fixed[:, None], 0, conormals)),
        )
        size = jnp.where(edge.fixed, 1, stiffness * frequency + edge.alpha)
        weights = edge.weights * edge.length * (frequency * edge.length) ** 3 / size**2
        return term(edge.points, weights, edge.values, operator)


def penalty_factor() -> int:
    """How many times the stiffness of the boundary a penalty is.

    A large one makes the multipliers converge fast, and takes digits from the Gram matrix.
    """
    return 4 if is_single() else 16


def term(points: Array, weights: Array, values: Any = 0, operator: Any = None) -> Term:
    """A term with one output."""
    values = jnp.broadcast_to(jnp.asarray(values, weights.dtype), weights.shape)
    return Term(points, weights, values[:, None], operator)


def multiple(factors: Float[Array, " N"], points: Array) -> Derivative:
    """u -> factors u."""
    return Derivative(jnp.zeros((1, 1, 0, points.shape[1]), points.dtype), factors[:, None])


def along(directions: Float[Array, "N d"]) -> Derivative:
    """u -> directions . grad u."""
    return Derivative(directions[:, None, None, :], jnp.ones((1, 1), directions.dtype))


def sum_of_squares(rule: Rule, factors: Array, directions: Float[Array, "N s m d"]) -> Term:
    """The sum over s of factors[s] (D^m u[directions[s]])^2, as one longer term."""
    count, summands = len(rule.weights), directions.shape[1]
    directions = jnp.broadcast_to(directions, (count, *directions.shape[1:]))
    weights = jnp.broadcast_to(rule.weights[:, None] * factors, (count, summands))
    ones = jnp.ones((1, 1), weights.dtype)
    operator = Derivative(directions.reshape(count * summands, 1, *directions.shape[2:]), ones)
    return term(rule.points.repeat(summands, axis=0), weights.ravel(), 0, (operator,))


def axes(dimension: int) -> Float[Array, "1 d 1 d"]:
    """The directions with which `sum_of_squares` gives |grad u|^2."""
    return to_device(np.eye(dimension)[None, :, None, :])


def faint_mass(rule: Rule, stiffness: Array) -> Term:
    """A term that only gives a constant solution a norm for its error to be relative to."""
    return term(*rule[:1], rule.weights * jax.lax.stop_gradient(stiffness) * epsilon() ** 0.75)
