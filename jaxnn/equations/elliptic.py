"""Second-order elliptic equations in divergence form."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon, is_traced
from jaxnn.core.functions import HostFunction
from jaxnn.dictionaries.terms import Derivative, Term
from jaxnn.domains.boundary import (
    BoundaryRule,
    Rule,
)
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.equations import fields, forms
from jaxnn.equations.balance import floats
from jaxnn.equations.conditions import Dirichlet, Neumann, Robin, as_parts
from jaxnn.equations.equation import Equation
from jaxnn.equations.exact import Piece
from jaxnn.equations.forms import Sampled, Weak, along, multiple, term
from jaxnn.equations.galerkin import STABILISATION
from jaxnn.equations.outlines import constant_pieces


class Elliptic(Equation):
    """The equation -div(a grad u) + c u = f, with a = `diffusion` and c = `reaction` >= 0.

    Each of f, a and c is a constant, a function of one point, or on a `Mesh` a dict from region
    names to those. a is a positive number or a symmetric positive definite matrix.

    `boundary` is one condition, or a dict from boundary names or predicates of a point to
    `Dirichlet`, `Neumann` or `Robin`; the rest has no flux. If nothing fixes the level of u, the
    data must be compatible, and the solution has mean zero.
    """

    diffusion: Any
    reaction: Any

    def __init__(
        self,
        domain: Domain,
        source: Any,
        diffusion: Any = 1,
        reaction: Any = 0,
        boundary: Any = None,
    ) -> None:
        require_domain(domain)
        self.domain, self.source = domain, fields.as_field("source", source, domain)
        self.diffusion = fields.as_field("diffusion", diffusion, domain, matrix=True)
        self.reaction = fields.as_field("reaction", reaction, domain)
        boundary = Neumann() if boundary is None else boundary
        self.boundary = as_parts(boundary, domain, (Dirichlet, Neumann, Robin))
        if fields.is_constant(self.diffusion):
            _require_definite(self.diffusion[None], None)
        if fields.is_constant(self.reaction):
            fields.require_sign("reaction", self.reaction[None], None, strict=False)

    @property
    def order(self) -> int:
        return 1

    @property
    def forms(self) -> dict[str, int]:
        # Where a jumps, the residual misses the condition on the flux across the jump.
        smooth = fields.cannot_jump(self.diffusion, self.dimension)
        return {"ritz": 1, "residual": 2} if smooth else {"ritz": 1}

    def order_of(self, form: str) -> int:
        if form == "residual" and not isinstance(self.diffusion, dict | HostFunction):
            return 2
        return super().order_of(form)

    def pieces(self) -> tuple[Piece, ...]:
        return constant_pieces(self.domain, self.diffusion, self.reaction, 1)

    def sampled(self, rule: Rule, boundary: BoundaryRule, strong: bool) -> Sampled:
        domain, a = self.domain, self.diffusion
        diffusion = fields.values_at("diffusion", a, domain, rule.points, matrix=True)
        _require_definite(diffusion, rule.points)
        reaction = on_boundary = drift = None
        if not fields.is_zero(self.reaction):
            reaction = fields.values_at("reaction", self.reaction, domain, rule.points)
            fields.require_sign("reaction", reaction, rule.points, strict=False)
        if strong:
            on_boundary = fields.values_at("diffusion", a, domain, boundary.points, matrix=True)
        if strong and callable(a):
            drift = fields.evaluated("the gradient of diffusion", _divergence(a), rule.points)
        return _EllipticData(*self._shared(rule, boundary), diffusion, reaction, on_boundary, drift)

    def floats(self, key: PRNGKeyArray) -> tuple[bool, Array | None]:
        return floats(self, key)


def _divergence(a: Any) -> Any:
    def at_point(x: Array) -> Array:
        slopes = jax.jacfwd(lambda x: jnp.squeeze(jnp.asarray(a(x), x.dtype)))(x)
        return slopes if slopes.ndim == 1 else jnp.trace(slopes, axis1=0, axis2=2)

    return at_point


def _require_definite(diffusion: Any, points: Any) -> None:
    if is_traced(diffusion) or diffusion.ndim == 1:
        return fields.require_sign("diffusion", diffusion, points, strict=True)
    matrices = np.asarray(diffusion)
    if np.abs(matrices - matrices.swapaxes(1, 2)).max() > 64 * epsilon() * np.abs(matrices).max():
        raise ValueError("diffusion must be a symmetric matrix; for convection see LinearEquation")
    least = np.linalg.eigvalsh(matrices)[:, 0]
    return fields.require_sign("the least eigenvalue of diffusion", least, points, strict=True)


def _mean_eigenvalue(diffusion: Array) -> Array:
    return diffusion if diffusion.ndim == 1 else jnp.diagonal(diffusion, 0, 1, 2).mean(axis=1)


class _EllipticData(Sampled):
    """`drift` is div a. It and `boundary_diffusion` are only there for the residual form."""

    diffusion: Array
    reaction: Float[Array, " N"] | None
    boundary_diffusion: Array | None
    drift: Float[Array, "N d"] | None

    def units(self) -> tuple[Array, Array]:
        a, c = self._largest()
        stiffness = a / self.boundary.length**2 + c
        # Traced data cannot be refused, so what is not elliptic turns into NaN.
        valid = (self._split()[0] > 0).all() & (self.boundary.alpha >= 0).all()
        valid &= self.reaction is None or (self.reaction >= 0).all()
        return stiffness, jnp.where(valid, self.size_of_solution(stiffness), jnp.nan)

    def weak(self, fineness: Array) -> Weak:
        (points, weights), (a, c), (size, roots) = self.rule, self._largest(), self._split()
        stiffness = forms.sum_of_squares(self.rule, size[:, None], roots)
        mass = () if self.reaction is None else (term(points, weights * self.reaction),)
        penalty = forms.penalty_factor() * (fineness * a / self.boundary.length + jnp.sqrt(a * c))
        robin, fluxes, fixed = self.boundary_terms(penalty)
        return Weak((stiffness,), mass, robin, (term(points, weights, self.source), *fluxes), fixed)

    def strong(self, fineness: Array) -> tuple[Term, ...]:
        # Divided by a, the leading part is the same at every point, which is d times cheaper.
        (points, weights), (size, roots) = self.rule, self._split()
        operator = [Derivative(roots.repeat(2, axis=2), -jnp.ones_like(roots[:1, :, 0, 0]))]
        if self.drift is not None:
            operator.append(along(-self.drift / size[:, None]))
        if self.reaction is not None:
            operator.append(multiple(self.reaction / size, points))
        (a, c), length = self._largest(), self.boundary.length
        inside = term(points, weights * length**4, self.source / size, tuple(operator))
        edge = self.boundary_residual(*self._conormals(), 4 * fineness / length + jnp.sqrt(c / a))
        softer = (1 + c / a * length**2) ** -2
        return tuple(part.with_weights(softer * part.weights) for part in (inside, edge))

    def tests(self) -> tuple[Term, ...]:
        # Nitsche's terms, which the least-squares part of `Galerkin` keeps coercive.
        edge, (conormals, size), (a, c) = self.boundary, self._conormals(), self._largest()
        penalty = 4 * size * jnp.sqrt((edge.length**-2 + c / a) / STABILISATION)
        operator = (
            multiple(jnp.where(edge.fixed, penalty, 1), edge.points),
            along(jnp.where(edge.fixed[:, None], -conormals, 0)),
        )
        inside = term(self.rule.points, self.rule.weights * self._split()[0])
        return inside, term(edge.points, edge.weights, 0, operator)

    def _largest(self) -> tuple[Array, Any]:
        c = 0.0 if self.reaction is None else self.reaction.max()
        return jax.lax.stop_gradient((_mean_eigenvalue(self.diffusion).max(), c))

    def _split(self) -> tuple[Array, Float[Array, "N d 1 d"]]:
        """a as a number times the sum of the outer squares of d vectors."""
        size = _mean_eigenvalue(self.diffusion)
        if self.diffusion.ndim == 1:
            return size, forms.axes(self.rule.points.shape[1])
        roots = jnp.linalg.cholesky(self.diffusion / size[:, None, None], upper=True)
        return size, roots[:, :, None, :]

    def _conormals(self) -> tuple[Array, Array]:
        a, normals = self.boundary_diffusion, self.boundary.normals
        assert a is not None
        conormals = a[:, None] * normals if a.ndim == 1 else (a * normals[:, None, :]).sum(axis=2)
        return conormals, jax.lax.stop_gradient(_mean_eigenvalue(a))
