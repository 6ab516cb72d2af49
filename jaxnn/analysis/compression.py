"""Turning a wide or deep network into a narrow shallow one."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.analysis.maurey import maurey_sample, solution_of
from jaxnn.analysis.membership import neurons_in
from jaxnn.core.checks import is_traced, require_instance, to_device, whole_number
from jaxnn.core.linear_algebra import row_lengths
from jaxnn.core.status import Outcome
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.dictionaries.smooth_search import best_of
from jaxnn.dictionaries.terms import Residual
from jaxnn.domains.domain import Domain, require_domain_of
from jaxnn.greedy.schedule import MOST_NEURONS_FOR_A_TOLERANCE
from jaxnn.greedy.solution import Solution
from jaxnn.greedy.verbs import approximate
from jaxnn.networks.activations import ReLU
from jaxnn.networks.network import Network
from jaxnn.networks.shallow import ShallowNetwork

# How many of a network's own neurons are tried against the residual in a round.
SEEDS_PER_ROUND = 512


def compress(
    network: Network,
    domain: Domain,
    *,
    neurons: int | None = None,
    rtol: Any = None,
    key: PRNGKeyArray | None = None,
    method: Any = None,
    dictionary: Any = None,
    **options: Any,
) -> Solution:
    """A shallow network close to `network` on `domain`, with at most `neurons` or within `rtol`.

    By default a greedy run chooses among the network's own neurons and new ones of its activation;
    `dictionary` names other atoms, and `method` and the `options` are those of `approximate`.
    `method="maurey"` draws from a shallow network's neurons instead, which is less accurate but
    has an a priori `.bound`. A shallow network that is already narrow enough comes back as it is.
    """
    require_instance("network", network, Network, "a ShallowNetwork or a DeepNetwork")
    require_domain_of(network, domain)
    if neurons is None and rtol is None:
        raise TypeError("compress needs neurons= or rtol=, to know how far to go")
    neurons = None if neurons is None else whole_number("neurons", neurons)
    if isinstance(method, str):
        if method != "maurey":
            raise ValueError(f'method must be "maurey" or a greedy method, got {method!r}')
        if dictionary is not None:
            raise TypeError('method="maurey" draws the network\'s own neurons: drop dictionary=')
        return maurey_sample(network, domain, neurons, rtol, key, **options)

    options |= {"neurons": neurons, "rtol": rtol, "key": key, "method": method}
    if dictionary is not None or not isinstance(network, ShallowNetwork):
        default = getattr(network, "activation", ReLU())
        return approximate(network, domain, dictionary or default, **options)
    may_keep = method is None and network.width <= (neurons or MOST_NEURONS_FOR_A_TOLERANCE)
    if may_keep and not is_traced(network, domain, key, rtol):
        if rtol is not None and network.width > 1:
            fewer: dict[str, Any] = options | {"neurons": network.width - 1, "throw": False}
            solution = approximate(network, domain, _Seeded(network, domain), **fewer)
            if solution.success:
                return solution
        zero = to_device(0)
        return solution_of(network, domain, zero, zero, network.width, Outcome.EXACT)
    return approximate(network, domain, _Seeded(network, domain), **options)


class _Seeded(RidgeDictionary):
    """A ridge dictionary that also proposes a network's own neurons, the heavy ones most often."""

    seeds: Float[Array, "n d+1"] = eqx.field(kw_only=True)
    log_masses: Float[Array, " n"] = eqx.field(kw_only=True)

    def __init__(self, network: ShallowNetwork, domain: Domain) -> None:
        super().__init__(network.activation)
        network, domain = jax.lax.stop_gradient((network, domain))
        rows = to_device(neurons_in(network, *domain.coordinates()))
        masses = jnp.abs(network.coefficients).reshape(len(rows), -1).sum(axis=1)
        if isinstance(network.activation, ReLU):
            lengths = row_lengths(rows[:, :-1])
            masses = masses * (lengths[:, 0] + jnp.abs(rows[:, -1])) ** network.activation.k
            masses = jnp.where(rows[:, -1] > -lengths[:, 0], masses, 0)
            rows = rows / jnp.where(lengths > 0, lengths, 1)
        self.seeds, self.log_masses = self.normalised(rows), jnp.log(masses).astype(jnp.float32)

    def propose(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        search_key, key = jax.random.split(key)
        score = self.log_masses + jax.random.gumbel(key, self.log_masses.shape, jnp.float32)
        drawn = self.seeds[jax.lax.top_k(score, min(SEEDS_PER_ROUND, len(score)))[1]]
        few = min(count // 8, len(drawn))
        own = jnp.concatenate([drawn[:few], best_of(self, drawn, residual, few)])
        return jnp.concatenate(
            [own, super().propose(residual, chosen, count - 2 * few, search_key)]
        )
