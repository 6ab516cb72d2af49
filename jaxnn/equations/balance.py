"""The pure Neumann problem: when an equation is one, and whether its data are compatible."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import is_traced
from jaxnn.domains.boundary import GAUSS_DIMENSIONS, Rule, boundary_rule, interior_rule
from jaxnn.equations import fields
from jaxnn.equations.conditions import Dirichlet, Robin, boundary_data

CHECK_POINTS = 2**15
# Data may be this far from compatible, relative to their size, beyond the error of the rule.
IMBALANCE = 1e-3


def floats(pde: Any, key: PRNGKeyArray) -> tuple[bool, Array | None]:
    """Whether u is only defined up to a constant, and a factor that is NaN for bad traced data."""
    anchors = [pde.reaction, *(c.alpha for _, c in pde.boundary if isinstance(c, Robin))]
    if any(isinstance(condition, Dirichlet) for _, condition in pde.boundary) or any(
        fields.is_constant(field) and not is_traced(field) and field > 0 for field in anchors
    ):
        return False, None
    shares = [_shares(pde, jax.random.fold_in(key, variant), variant) for variant in (0, 1)]
    held = shares[0][1]
    if not all(map(fields.is_zero, anchors)) and (is_traced(held) or held):
        return False, jnp.where(held, 1, jnp.nan)
    imbalance, size, allowed = _balance(shares[0][0], shares[1][0], pde.dimension)
    if not is_traced(imbalance) and abs(imbalance) > allowed:
        volume = float(pde.domain.volume)
        raise ValueError(
            "the Neumann data are incompatible: with no reaction and only fluxes given, the "
            "integrals of the source and of the outward flux must add up to zero, but they "
            f"give {volume * imbalance:.3g} (and {volume * size:.3g} in absolute value). "
            "Correct the data, or add a reaction or a Dirichlet or Robin part"
        )
    return True, jnp.where(jnp.abs(imbalance) <= allowed, 1, jnp.nan)


def _shares(pde: Any, key: PRNGKeyArray, variant: int) -> tuple[Array, Array]:
    """What each point adds to the total load, and whether anything holds the level of u."""
    domain = pde.domain
    rule = interior_rule(domain, CHECK_POINTS, key, variant)
    edge = boundary_data(
        pde.boundary, domain, boundary_rule(domain, CHECK_POINTS // 4, key, variant)
    )
    source = fields.values_at("source", pde.source, domain, rule.points)
    reaction = fields.values_at("reaction", pde.reaction, domain, rule.points)
    return _point_loads(rule, edge, source, reaction)


@jax.jit
def _point_loads(rule: Rule, edge: Any, source: Array, reaction: Array) -> tuple[Array, Array]:
    loads = jnp.concatenate([rule.weights * source, edge.weights * edge.values])
    return loads, (reaction != 0).any() | (edge.alpha != 0).any()


@jax.jit(static_argnums=2)
def _balance(first: Array, second: Array, dimension: int) -> tuple[Array, Array, Array]:
    size = jnp.abs(first).sum()
    allowed = IMBALANCE * size + 2 * jnp.abs(first.sum() - second.sum())
    if dimension > GAUSS_DIMENSIONS:
        allowed += 3 * jnp.linalg.norm(first)
    return jax.lax.stop_gradient((first.sum(), size, allowed))
