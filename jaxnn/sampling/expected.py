"""The error of a sampled network, known before it is drawn.

The mean of n independent units g with mean u has the expected squared error E |g - u|^2 / n.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnn.core.checks import is_traced, positive_number, whole_number
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.domains.domain import Domain
from jaxnn.networks.activations import AbstractActivation, Cosine
from jaxnn.problems.error import scaled_root
from jaxnn.problems.norms import NormRule, Sobolev
from jaxnn.sampling.classify import construction_for
from jaxnn.sampling.construction import difference_stencil
from jaxnn.sampling.general import BoundedConstruction
from jaxnn.sampling.monte_carlo import mean_of_draws
from jaxnn.sampling.sample import checked_request, target_on
from jaxnn.sampling.seeds import sobol_seeds
from jaxnn.sampling.spectrum import Spectrum

UNITS, POINTS, POINTS_FOR_THE_NORM = 2**14, 2**11, 2**14
# A bound adds this many standard errors of its own quadrature.
MARGIN = 3
MOST_BOUNDED_UNITS = 2**28


def expected_error(
    spectrum: Spectrum,
    domain: Domain,
    activation: AbstractActivation,
    *,
    neurons: int,
    norm: Sobolev | None = None,
) -> Array:
    """The root mean square, over keys, of the error of `sample_network` in `norm` on `domain`.

    For `Cosine()` it is the exact formula, with its integrals taken by quadrature. Otherwise it is
    Maurey's bound, the root of E |g|^2 / n, together with the bias if there is one. It describes
    the plain sampler; the stratified one does better.

    >>> bump, interval = jaxnn.GaussianSpectrum(0, 1), jaxnn.Box(-1, 1)
    >>> round(float(expected_error(bump, interval, jaxnn.Cosine(), neurons=100)), 4)
    0.0323
    """
    construction, m = checked_request(spectrum, domain, activation, norm)
    per_unit = construction.order + 1
    count = whole_number("neurons", neurons, minimum=per_unit) // per_unit
    biased = isinstance(construction, BoundedConstruction)
    noise, bias = _noise_and_bias(spectrum, domain, activation, m, count if biased else 1)
    return jnp.exp(domain.log_volume / 2) * jnp.hypot(noise / math.sqrt(count), bias)


def neurons_needed(
    spectrum: Spectrum,
    domain: Domain,
    activation: AbstractActivation,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    norm: Sobolev | None = None,
) -> int:
    """The fewest neurons whose `expected_error` is at most `atol`, or `rtol` times the norm of u.

    Given both, the larger tolerance counts. A biased sampler's count is within a factor of four.
    """
    construction, m = checked_request(spectrum, domain, activation, norm)
    if atol is None and rtol is None:
        raise TypeError("neurons_needed needs a tolerance: give atol or rtol")
    if is_traced(spectrum, domain, atol, rtol):
        raise TypeError("neurons_needed returns an array size, so it cannot be traced")
    tolerance = 0.0
    if atol is not None:
        tolerance = float(positive_number("atol", atol)) / math.exp(domain.log_volume / 2)
    if rtol is not None:
        relative = float(positive_number("rtol", rtol)) * float(_size(spectrum, domain, m))
        tolerance = max(tolerance, relative)
    errors = lambda count: map(float, _noise_and_bias(spectrum, domain, activation, m, count))
    count, (noise, bias) = 1, errors(1)
    if tolerance == 0 < noise:
        raise ValueError("the function is zero on the domain, so rtol cannot be met: give atol")
    if not isinstance(construction, BoundedConstruction):
        return (construction.order + 1) * (math.ceil((noise / tolerance) ** 2) if noise else 1)
    while (error := math.hypot(noise / math.sqrt(count), bias)) > tolerance:
        # No error falls faster than count^(-1/2), so this step does not overshoot.
        count = max(4 * count, int(count * (error / tolerance) ** 2))
        if count > MOST_BOUNDED_UNITS:
            raise ValueError(
                f"this tolerance takes over {MOST_BOUNDED_UNITS} neurons of an activation that "
                "is only bounded, whose error falls like neurons^(-1/4): loosen it"
            )
        noise, bias = errors(count)
    return (construction.order + 1) * count


def _terms(function: Any, domain: Domain, m: int, count: int) -> Any:
    return Sobolev(m).terms(function, NormRule.sobol(domain, count, jax.random.key(1)))[0][0]


@functools.partial(jax.jit, static_argnums=2)
def _size(spectrum: Spectrum, domain: Domain, m: int) -> Array:
    """The function's norm over the root of the domain's volume."""
    terms = _terms(spectrum, domain, m, POINTS_FOR_THE_NORM)
    return scaled_root(jnp.stack([scaled_root(t.values[:, 0], t.weights) for t in terms]))


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _noise_and_bias(
    spectrum: Spectrum, domain: Domain, activation: AbstractActivation, m: int, count: int
) -> tuple[Array, Array]:
    """The error of one unit and a bound on the bias, each over the root of the domain's volume."""
    construction, exact = construction_for(activation), isinstance(activation, Cosine)
    target = target_on(spectrum, domain, m, count, is_round=False)
    seeds = sobol_seeds(UNITS, domain.dimension, jax.random.key(0), mirrored=not exact)
    units = construction.units(target, seeds)
    size = jax.lax.stop_gradient(jnp.abs(units.coefficients).mean())
    size = jnp.where(size > 0, size, 1)
    terms = _terms(spectrum if exact else lambda x: 0.0, domain, m, POINTS)
    terms = [term.in_coordinates(*domain.coordinates()) for term in terms]
    shifts, factors = (part.tolist() for part in difference_stencil(construction.order))

    def squared_errors(indices: Array) -> Array:
        weights, biases, coefficients = (part[indices] for part in units)
        atoms = [jnp.column_stack([weights, biases + shift]) for shift in shifts]
        total = jnp.zeros(len(indices))
        for term in terms:
            neurons = (RidgeDictionary(activation).apply(rows, term) for rows in atoms)
            values = sum(factor * part for factor, part in zip(factors, neurons, strict=True))
            gaps = (coefficients[None, :] * values - term.values) / size
            total += jnp.sum(term.weights[:, None] * gaps**2, axis=0)
        return total

    estimate = mean_of_draws(squared_errors, UNITS, 4 * sum(len(term.weights) for term in terms))
    variance = estimate.mean if exact else estimate.mean + MARGIN * estimate.standard_error
    if isinstance(construction, BoundedConstruction):
        return size * jnp.sqrt(variance), construction.tuned(target)[2]
    return size * jnp.sqrt(variance), jnp.zeros(())
