"""The distance between a function and a network."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import random_key, to_device
from jaxnn.core.functions import require_indices_in_range
from jaxnn.dictionaries.terms import Term
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.domains.integration import DEFAULT_POINTS
from jaxnn.domains.quadrature import Quadrature
from jaxnn.networks.network import Network
from jaxnn.problems.norms import Sobolev, as_norm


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
        points, weights, size = domain.points, domain.weights, jnp.ones(())
    else:
        require_domain(domain)
        points = domain.sobol_points(DEFAULT_POINTS, key=jax.random.fold_in(random_key(key), 1))
        weights = to_device(np.full(DEFAULT_POINTS, 1 / DEFAULT_POINTS))
        size = jnp.exp(domain.log_volume / 2)
    require_indices_in_range(f, domain.dimension)
    thinned = isinstance(domain, Domain)
    terms, shape = norm.terms(f, points, weights, thinned)
    if isinstance(network, Network):
        others = _network_terms(network, terms)
    else:
        others = norm.terms(network, points, weights, thinned)[0]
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
