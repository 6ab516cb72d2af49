"""The plate equation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import to_device
from jaxnn.domains.boundary import BoundaryRule, Rule
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.equations import fields, forms
from jaxnn.equations.conditions import Clamped, Dirichlet, Neumann, as_parts
from jaxnn.equations.equation import Equation
from jaxnn.equations.exact import Piece
from jaxnn.equations.forms import Sampled, Weak, along, term
from jaxnn.equations.outlines import constant_pieces


class Biharmonic(Equation):
    """The equation Lap^2 u + c u = f, whose energy is the integral of |Hessian u|^2 + c u^2.

    `boundary` is `Clamped`, `Dirichlet` (simply supported) or `Neumann(0)` (free, the default), or
    a dict of those as for `Elliptic`. A plate that is free all round needs a `reaction`.
    """

    reaction: Any

    def __init__(
        self, domain: Domain, source: Any, reaction: Any = 0, boundary: Any = None
    ) -> None:
        require_domain(domain)
        self.domain, self.source = domain, fields.as_field("source", source, domain)
        self.reaction = fields.as_field("reaction", reaction, domain)
        boundary = Neumann() if boundary is None else boundary
        self.boundary = as_parts(boundary, domain, (Clamped, Dirichlet, Neumann))
        free = [c for _, c in self.boundary if isinstance(c, Neumann)]
        if not all(fields.is_zero(condition.g) for condition in free):
            raise ValueError("Biharmonic takes Neumann(0) for a free edge, and no other flux")
        if len(free) == len(self.boundary) and fields.is_zero(self.reaction):
            raise ValueError(
                "with free edges and no reaction, Biharmonic has no unique solution: pass "
                "reaction= above zero, or boundary=jaxnn.Clamped() or jaxnn.Dirichlet(0)"
            )

    @property
    def order(self) -> int:
        return 2

    @property
    def forms(self) -> dict[str, int]:
        return {"ritz": 2}

    def pieces(self) -> tuple[Piece, ...]:
        return constant_pieces(self.domain, np.ones(()), self.reaction, 2)

    def sampled(self, rule: Rule, boundary: BoundaryRule, strong: bool) -> Sampled:
        reaction = fields.values_at("reaction", self.reaction, self.domain, rule.points)
        fields.require_sign("reaction", reaction, rule.points, strict=False)
        return _PlateData(*self._shared(rule, boundary), reaction)


class _PlateData(Sampled):
    reaction: Float[Array, " N"]

    def units(self) -> tuple[Array, Array]:
        stiffness = self.boundary.length**-4 + self.reaction.max()
        size = self.size_of_solution(stiffness)
        return stiffness, jnp.where((self.reaction >= 0).all(), size, np.nan)

    def weak(self, fineness: Array) -> Weak:
        (points, weights), edge = self.rule, self.boundary
        pairs = np.column_stack(np.triu_indices(points.shape[1]))
        times = to_device(np.where(pairs[:, 0] == pairs[:, 1], 1, 2)[None, :])
        directions = to_device(np.eye(points.shape[1])[pairs][None])
        frequency = fineness / edge.length + jax.lax.stop_gradient(self.reaction.max()) ** 0.25
        fixed = self.boundary_terms(4 * forms.penalty_factor() * frequency**3)[2]
        if "slope" in edge.kinds:
            penalty = forms.penalty_factor() * frequency * edge.weights * edge.clamped
            fixed += (term(edge.points, penalty, edge.slopes, (along(edge.normals),)),)
        return Weak(
            (forms.sum_of_squares(self.rule, times, directions),),
            (term(points, weights * self.reaction),),
            (),
            (term(points, weights, self.source),),
            fixed,
        )
