"""The spectral Barron norm."""

import functools

import jax
from jaxtyping import Array, Float

from jaxnn.sampling.spectrum import Spectrum, require_spectrum


def barron_norm(spectrum: Spectrum, s: float) -> Float[Array, ""]:
    """B_s, the integral of (1 + |w|)^s |uh(w)|, for any real s >= 0.

    It is an upper bound for the Barron norm on a domain, which is the least B_s over all
    extensions. Gaussians and Materns at whole s, and plane waves at any s, have closed forms; the
    rest is quadrature. For a sum of spectra it is the sum of their norms.

    >>> round(float(barron_norm(jaxnn.GaussianSpectrum(0, 1), 1)), 5)
    1.79788
    """
    require_spectrum(spectrum)
    return _norm(spectrum, spectrum.require_moment(s, "the Barron norm"))


@functools.partial(jax.jit, static_argnums=1)
def _norm(spectrum: Spectrum, s: float) -> Array:
    return spectrum.barron_mass(s)
