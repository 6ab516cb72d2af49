"""Drawing a network from a spectrum."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxnn.core.checks import is_traced, random_key, to_device, whole_number
from jaxnn.core.linear_algebra import padded_to
from jaxnn.core.memory import require_memory
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.networks.activations import AbstractActivation, ReLU, require_activation
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.problems.norms import Sobolev, as_norm
from jaxnn.sampling.classify import construction_for
from jaxnn.sampling.construction import Construction, Target, Units, difference_stencil
from jaxnn.sampling.seeds import independent_seeds
from jaxnn.sampling.spectrum import Spectrum, require_spectrum
from jaxnn.sampling.strata import MOST_STRATIFIED_DIMENSIONS, POOL_PER_NEURON


def sample_network(
    spectrum: Spectrum,
    domain: Domain,
    activation: AbstractActivation,
    *,
    neurons: int,
    key: PRNGKeyArray | None = None,
    stratified: bool = False,
    norm: Sobolev | None = None,
) -> Any:
    """A random network whose mean over keys is the spectrum's function on `domain`.

    Nothing is fitted, and `expected_error` gives the error beforehand. `stratified` spreads the
    neurons evenly, which keeps the mean and lowers the error. `norm=Sobolev(m)` draws for the H^m
    norm. `ReLU(k)` gives a `TaylorNetwork`, which holds a polynomial of degree k beside its
    neurons; every other activation gives a `ShallowNetwork`. An activation that is bounded but
    neither periodic nor simple in its tails has a bias, which shrinks as `neurons` grows.

    >>> bump, disc = jaxnn.GaussianSpectrum([0, 0], 1), jaxnn.Ball([0, 0], 1)
    >>> network = sample_network(bump, disc, jaxnn.Cosine(), neurons=256, key=jax.random.key(0))
    >>> network.width, float(network([0, 0]))
    (256, 1.0)
    """
    construction, m = checked_request(spectrum, domain, activation, norm)
    neurons = whole_number("neurons", neurons, minimum=construction.order + 1)
    pooled = stratified and isinstance(activation, ReLU)
    pooled = pooled and domain.dimension <= MOST_STRATIFIED_DIMENSIONS
    numbers = 4 * neurons * (domain.dimension + 2) * (2 * POOL_PER_NEURON if pooled else 1)
    require_memory(f"sampling {neurons} neurons", numbers)
    return _sample(
        spectrum,
        domain,
        random_key(key),
        activation,
        neurons,
        m,
        bool(stratified),
        _is_round(domain),
    )


def checked_request(
    spectrum: Spectrum, domain: Domain, activation: AbstractActivation, norm: Sobolev | None
) -> tuple[Construction, int]:
    """The construction and the order of the norm, if they suit the spectrum and the domain."""
    require_spectrum(spectrum)
    require_domain(domain)
    require_activation(activation)
    if spectrum.dimension != domain.dimension:
        raise ValueError(
            f"the spectrum has dimension {spectrum.dimension}, but the domain has dimension "
            f"{domain.dimension}"
        )
    construction, m = construction_for(activation), as_norm(norm).m
    name = getattr(activation, "name", activation)
    purpose = f"sampling {name} neurons" + (f" for H^{m}" if m else "")
    spectrum.require_moment(construction.needed_moment(m), purpose)
    return construction, m


def _is_round(domain: Domain) -> bool:
    """Whether the domain's coordinates are known to scale every axis alike."""
    if isinstance(domain, Box) and not is_traced(domain):
        return not np.ptp(np.asarray(domain.upper) - np.asarray(domain.lower))
    return isinstance(domain, Ball) or domain.dimension == 1


def target_on(spectrum: Spectrum, domain: Domain, m: int, count: int, is_round: bool) -> Target:
    """The spectrum in the domain's coordinates."""
    center, scale = jax.lax.stop_gradient(domain.coordinates())
    if is_round:
        scale = scale[0]  # An isotropic spectrum then stays so, and is faster to draw from.
    moved = spectrum.transformed(1, 1, -center).transformed(1, 1 / scale, 0)
    return Target(moved, center, scale, m, count)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6, 7))
def _sample(
    spectrum: Spectrum,
    domain: Domain,
    key: PRNGKeyArray,
    activation: AbstractActivation,
    neurons: int,
    m: int,
    stratified: bool,
    is_round: bool,
) -> Any:
    construction = construction_for(activation)
    target = target_on(spectrum, domain, m, neurons // (construction.order + 1), is_round)
    if stratified:
        units = construction.stratified_units(target, key)
    else:
        units = construction.units(target, independent_seeds(target.count, domain.dimension, key))
    weights, biases, coefficients = (
        padded_to(part, neurons) for part in _expanded(units, construction.order)
    )
    ridges = ShallowNetwork(
        weights, biases, coefficients / target.count, activation, target.center, target.scale
    )
    return construction.completed(target, ridges)


def _expanded(units: Units, order: int) -> Units:
    """Each difference of shifts as its neurons."""
    if order == 0:
        return units
    shifts, factors = (to_device(part)[None, :] for part in difference_stencil(order))
    return Units(
        jnp.repeat(units.weights, order + 1, axis=0),
        (units.biases[:, None] + shifts).ravel(),
        (units.coefficients[:, None] * factors).ravel(),
    )
