"""The distance between a function and a network."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import random_key
from jaxnn.core.functions import require_indices_in_range
from jaxnn.dictionaries.terms import Term
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.domains.integration import DEFAULT_POINTS
from jaxnn.domains.quadrature import Quadrature
from jaxnn.networks.network import Network
from jaxnn.problems.norms import NormRule, Sobolev, as_norm


def error(
    f: Any,
    network: Any,
    domain: Domain | Quadrature,
    *,
    norm: Sobolev | None = None,
    key: PRNGKeyArray | None = None,
) -> Array:
    """The norm of f - network, L2 by default, on 65,536 Sobol points or on your `Quadrature`.

    `network` may be any JAX function of one point.
    """
    norm = as_norm(norm)
    if isinstance(domain, Quadrature):
        rule, size = NormRule(domain.points, domain.weights, thinned=False), jnp.ones(())
    else:
        require_domain(domain)
        rule = NormRule.sobol(domain, DEFAULT_POINTS, jax.random.fold_in(random_key(key), 1))
        size = jnp.exp(domain.log_volume / 2)
    require_indices_in_range(f, domain.dimension)
    (terms,), shape = norm.terms(f, rule)
    if isinstance(network, Network):
        others = _network_terms(network, terms)
    else:
        (others,), _ = norm.terms(network, rule)
    outputs = others[0].values.shape[1]
    if outputs != terms[0].values.shape[1]:
        raise ValueError(f"f returns shape {shape}, but the network has {outputs} outputs")
    return size * _distance(terms, others)


@jax.jit
def _network_terms(network: Network, terms: tuple[Term, ...]) -> tuple[Term, ...]:
    as_columns = lambda points: network(points).reshape(len(points), -1)
    return tuple(term.with_values(term.apply(as_columns)) for term in terms)


@jax.jit
def _distance(terms: tuple[Term, ...], others: tuple[Term, ...]) -> Array:
    gaps = jnp.concatenate([a.values - b.values for a, b in zip(terms, others, strict=True)])
    weights = jnp.concatenate([term.weights for term in terms])
    return scaled_root(gaps, weights[:, None])


def scaled_root(values: Array, weights: Any = 1.0) -> Array:
    """The root of the sum of weights * values^2, safe from overflow and with a finite gradient."""
    largest = jax.lax.stop_gradient(jnp.abs(values).max())
    total = jnp.sum(weights * (values / jnp.where(largest > 0, largest, 1)) ** 2)
    return largest * jnp.sqrt(jnp.where(largest == 0, 1, total))
