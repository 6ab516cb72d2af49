"""Linear equations with an operator that the user writes."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn.core.checks import epsilon, is_traced, to_device, whole_number
from jaxnn.core.memory import require_memory
from jaxnn.dictionaries.terms import Derivative, Term
from jaxnn.domains.boundary import BoundaryRule, Rule
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.equations import fields, forms
from jaxnn.equations.conditions import Clamped, Dirichlet, Neumann, Robin, as_parts
from jaxnn.equations.equation import Equation
from jaxnn.equations.forms import Sampled, Weak, along, term


class LinearEquation(Equation):
    """The equation operator(u, x) = source(x), solved by least squares on its residual.

    `operator` gets u as a function of one point, and may take its derivatives at x up to `order`.
    `boundary` is as for `Elliptic`, with du/dn as the flux and also `Clamped`. A part that it does
    not name has no condition, as suits an outflow or a final time. Errors are in the H^1 norm.
    """

    operator: Callable[[Callable[[Array], Array], Array], Array]
    highest: int = eqx.field(static=True)

    def __init__(
        self, domain: Domain, operator: Any, source: Any, boundary: Any, *, order: int = 2
    ) -> None:
        require_domain(domain)
        if not callable(operator):
            raise TypeError(f"operator must be a function of (u, x), got {operator!r:.80}")
        self.domain, self.source = domain, fields.as_field("source", source, domain)
        self.operator, self.highest = operator, whole_number("order", order)
        self.boundary = as_parts(boundary, domain, (Dirichlet, Neumann, Robin, Clamped))

    @property
    def order(self) -> int:
        return self.highest

    @property
    def forms(self) -> dict[str, int]:
        return {"residual": self.highest}

    def sampled(self, rule: Rule, boundary: BoundaryRule, strong: bool) -> Sampled:
        d, count = self.dimension, len(rule.weights)
        groups = [
            list(itertools.combinations_with_replacement(range(d), m))
            for m in range(self.order + 1)
        ]
        indices = list(itertools.chain(*groups))
        require_memory(f"an operator with {len(indices)} terms", 8 * count * len(indices))
        reach = self.domain.coordinates()[1]
        probe = functools.partial(_probed, self.operator, indices, reach)
        table: Any = fields.evaluated("operator", probe, rule.points)
        if not is_traced(table):
            table = np.asarray(table)
            if table[:, -1].max() > epsilon() ** 0.5:
                raise ValueError(
                    f"operator must be linear in u and use only u and its derivatives at x up to "
                    f"order={self.order}. Move other terms to source, raise order, or see Energy"
                )
            if not table[:, :-1].any():
                raise ValueError("operator is zero for every u")
        columns = np.split(np.arange(len(indices)), np.cumsum([len(group) for group in groups]))
        parts = [_derivative(g, table[:, c], d) for g, c in zip(groups, columns, strict=False)]
        operator = tuple(part for part in parts if part.coefficients.size)
        return _LinearData(*self._shared(rule, boundary), operator, to_device(table[:, -1].max()))


def _probed(operator: Any, indices: list[tuple[int, ...]], reach: Array, x: Array) -> Array:
    """The factor of each derivative at x, followed by how far they miss a test function's image."""

    def applied(u: Any) -> Array:
        value = jnp.asarray(operator(u, x), x.dtype)
        if value.size != 1:
            raise ValueError(f"operator must return one number, got shape {value.shape}")
        return value.reshape(())

    # Lower multi-indices are padded with an extra axis, on which every factor is one.
    order, d = len(indices[-1]), len(x)
    axes = np.array([index + (d,) * (order - len(index)) for index in indices])
    repeats = [np.prod([index[: i + 1].count(a) for i, a in enumerate(index)]) for index in indices]
    monomials = lambda y: functools.reduce(jnp.multiply, list(jnp.append(y, 1)[axes.T]))
    taylor = lambda jet: applied(lambda y: jnp.sum(jet * monomials(y - x) / to_device(repeats)))
    factors = jax.grad(taylor)(jnp.zeros(len(indices), x.dtype))
    rates = to_device(np.linspace(0.7, 1.3, d)) / reach
    parts = 1.7 * factors * monomials(rates)
    actual = applied(lambda y: 1.7 * jnp.exp(jnp.sum(rates * (y - x))))
    size = jnp.abs(parts).sum() + jnp.abs(actual)
    miss = jnp.abs(actual - parts.sum()) / jnp.where(size > 0, size, 1)
    return jnp.append(factors, jax.lax.stop_gradient(miss))


def _derivative(indices: list[tuple[int, ...]], factors: Any, dimension: int) -> Derivative:
    """The terms of one order, without those known to vanish, and once only if they are constant."""
    directions = np.eye(dimension)[np.array(indices, int)]
    if not is_traced(factors):
        kept = factors.any(axis=0)
        directions, factors = directions[kept], factors[:, kept]
        factors = factors[:1] if (factors == factors[:1]).all() else factors
    return Derivative(to_device(directions[None]), to_device(factors))


class _LinearData(Sampled):
    operator: tuple[Derivative, ...]
    miss: Array

    def units(self) -> tuple[Array, Array]:
        edge, size = self.boundary, self._size()
        data = jnp.where(edge.fixed, edge.values, edge.values / (1 / edge.length + edge.alpha))
        largest = jnp.abs(
            jnp.concatenate([self.source / size, data, edge.slopes * edge.length])
        ).max()
        largest = jnp.where(self.miss <= epsilon() ** 0.5, largest, jnp.nan)
        return edge.length**-2 + 1, jnp.where(largest == 0, 1, largest)

    def weak(self, fineness: Array) -> Weak:
        axes = forms.axes(self.rule.points.shape[1])
        gradient = forms.sum_of_squares(self.rule, jnp.ones_like(axes[:, :, 0, 0]), axes)
        return Weak((gradient,), (term(*self.rule),), (), (), ())

    def strong(self, fineness: Array) -> tuple[Term, ...]:
        (points, weights), edge, size = self.rule, self.boundary, self._size()
        operator = tuple(Derivative(p.directions, p.coefficients / size) for p in self.operator)
        conditions = self.boundary_residual(edge.normals, 1, 4 * fineness / edge.length)
        terms = [term(points, weights, self.source / size, operator)]
        terms.append(conditions.with_weights(conditions.weights * edge.stated))
        if "slope" in edge.kinds:
            slope_weights = conditions.weights * edge.clamped * (edge.length / fineness / 4) ** 2
            terms.append(term(edge.points, slope_weights, edge.slopes, (along(edge.normals),)))
        return tuple(terms)

    def _size(self) -> Array:
        length = self.boundary.length
        sizes = [
            jnp.abs(p.coefficients).max(axis=1).mean() / length**p.order for p in self.operator
        ]
        return jax.lax.stop_gradient(sum(sizes[1:], sizes[0]))
