"""Nonlinear equations that minimise a convex energy."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn.core.checks import epsilon, float_dtype, is_traced, to_device
from jaxnn.core.functions import traceable
from jaxnn.domains.boundary import BoundaryRule, Rule
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.equations import fields, forms
from jaxnn.equations.conditions import Dirichlet, Neumann, Robin, as_parts
from jaxnn.equations.equation import Equation
from jaxnn.equations.forms import Sampled, Weak, term
from jaxnn.equations.newton import Convex, at_jet

PROBES = 256


class Energy(Equation):
    """The minimiser of the integral of density(x, u, grad u) - source(x) u.

    `density` must be convex in (u, grad u). With |grad u|^2 / 2 + cosh(u) the equation is
    -Lap u + sinh(u) = source. `boundary` is as for `Elliptic`, where the flux is the derivative of
    the density in grad u. Errors are in the norm of the energy's second derivative at the solution.
    """

    density: Any

    def __init__(self, domain: Domain, density: Any, source: Any = 0, boundary: Any = None) -> None:
        require_domain(domain)
        self.domain, self.source = domain, fields.as_field("source", source, domain)
        boundary = Neumann() if boundary is None else boundary
        self.boundary = as_parts(boundary, domain, (Dirichlet, Neumann, Robin))
        x = jax.ShapeDtypeStruct((domain.dimension,), float_dtype())
        batch = [jax.ShapeDtypeStruct((1, *shape), x.dtype) for shape in (x.shape, (), x.shape)]
        shape = jax.eval_shape(traceable(density, "density"), *batch).shape[1:]
        if shape not in ((), (1,)):
            raise ValueError(f"density must return one number, got shape {shape}")
        # What the density closes over becomes data, so that it can be traced and differentiated.
        self.density = eqx.filter_closure_convert(density, x, jax.ShapeDtypeStruct((), x.dtype), x)

    @property
    def order(self) -> int:
        return 1

    @property
    def forms(self) -> dict[str, int]:
        return {"ritz": 1}

    def sampled(self, rule: Rule, boundary: BoundaryRule, strong: bool) -> Sampled:
        shared = self._shared(rule, boundary)
        points = rule.points if is_traced(rule.points) else np.asarray(rule.points)
        hessians = _hessians(
            self.density, points[np.linspace(0, len(points) - 1, PROBES, dtype=int)]
        )
        if not is_traced(hessians):
            _require_convex(np.asarray(hessians), bool(shared[1].kinds & {"fixed", "alpha"}))
        return _EnergyData(*shared, self.density, hessians)


@eqx.filter_jit
def _hessians(density: Any, points: Any) -> Array:
    """The density's second derivatives at small random values of u and its gradient."""
    jets = np.random.default_rng(0).uniform(-0.5, 0.5, (PROBES, points.shape[1] + 1))
    hessian = jax.vmap(jax.hessian(lambda x, jet: at_jet(density, x, jet), argnums=1))
    return jax.lax.stop_gradient(hessian(points, to_device(jets / points.shape[1] ** 0.5)))


def _require_convex(hessians: np.ndarray, held: bool) -> None:
    if not np.isfinite(hessians).all():
        raise ValueError("density must be finite and twice differentiable for small u and grad u")
    least = np.linalg.eigvalsh(hessians).min()
    if least < -(epsilon() ** 0.5) * np.abs(hessians).max() or not hessians[:, 1:, 1:].any():
        raise ValueError(
            "density must be convex in (u, grad u), and strictly so in grad u, but its second "
            f"derivative has the eigenvalue {least:.3g}"
        )
    if not held and not hessians[:, 0, 0].any():
        raise ValueError(
            "the energy has no unique minimiser: the density is linear in u, and no Dirichlet or "
            "Robin condition fixes the level of u"
        )


class _EnergyData(Sampled):
    density: Any
    hessians: Array

    def units(self) -> tuple[Array, Array]:
        a, c = self._typical()
        stiffness = a / self.boundary.length**2 + c
        return stiffness, self.size_of_solution(stiffness)

    def weak(self, fineness: Array) -> Weak:
        # The penalty is for a unit diffusion. `Convex` scales it by the one that it meets.
        penalty = forms.penalty_factor() * fineness / self.boundary.length
        robin, fluxes, fixed = self.boundary_terms(penalty)
        return Weak((), (), robin, (term(*self.rule, self.source), *fluxes), fixed)

    def with_nonlinear_part(self, linear: Any, setting: Any) -> Any:
        points, weights = self.rule
        return Convex(
            linear.terms,
            linear.output_scale,
            linear,
            self.density,
            Rule(points, weights / setting.stiffness),
            setting.frame,
            self._typical()[0],
            self.boundary.length,
        )

    def _typical(self) -> tuple[Array, Array]:
        sizes = jnp.diagonal(self.hessians, 0, 1, 2).mean(axis=0)
        return sizes[1:].mean(), sizes[0]
