"""Integrals of a function over a domain."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.functions import on_points, require_indices_in_range
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.quadrature import Quadrature

DEFAULT_POINTS = 2**16
GAUSS_ORDER = 8
GAUSS_CELLS = {1: 512, 2: 32, 3: 5, 4: 2}


def default_rule(domain: Domain, key: PRNGKeyArray | None = None) -> Quadrature:
    """About 65,000 points: composite Gauss up to four dimensions, else scrambled Sobol."""
    if isinstance(domain, Mesh):
        return _mesh_rule(domain, key)
    if not isinstance(domain, Box | Ball):
        return domain.gauss()
    if domain.dimension in GAUSS_CELLS:
        return domain.gauss(GAUSS_CELLS[domain.dimension], GAUSS_ORDER)
    return domain.sobol(DEFAULT_POINTS, key=key)


def _mesh_rule(mesh: Mesh, key: PRNGKeyArray | None) -> Quadrature:
    """Few cells are subdivided; many get a lower order, but never one below degree 3."""
    if mesh.dimension not in GAUSS_CELLS:
        return mesh.sobol(DEFAULT_POINTS, key=key)
    along_axis = (DEFAULT_POINTS / len(mesh.cells)) ** (1 / mesh.dimension)
    order = min(max(round(along_axis), 2), GAUSS_ORDER)
    return mesh.gauss(min(max(round(along_axis / order), 1), GAUSS_CELLS[mesh.dimension]), order)


def integrate(f: Any, domain: Domain | Quadrature, *, key: PRNGKeyArray | None = None) -> Array:
    """The integral of `f`, a function of one point, by `default_rule` or by your `Quadrature`.

    >>> round(float(integrate(lambda x: x[0] * x[1], Box([0, 0], [2, 1]))), 5)
    1.0
    """
    if not isinstance(domain, Quadrature):
        require_domain(domain)
    rule = domain if isinstance(domain, Quadrature) else default_rule(domain, key)
    require_indices_in_range(f, rule.dimension)
    return jnp.tensordot(rule.weights, on_points(f, rule.points), 1, precision="highest")
