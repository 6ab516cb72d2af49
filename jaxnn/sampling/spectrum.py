"""Spectra: functions given as sums or integrals of cosine waves, from which waves can be drawn."""

import abc
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import (
    finite_array,
    is_traced,
    one_number,
    random_key,
    require_instance,
    to_device,
    whole_number,
)
from jaxnn.core.linear_algebra import safe_sqrt
from jaxnn.core.memory import require_memory
from jaxnn.networks.network import Network
from jaxnn.sampling.seeds import Seeds, choose, independent_seeds, row_products, sobol_seeds

QUADRATURE_WAVES = 2**16


class Waves(NamedTuple):
    """Drawn waves cos(frequencies[i] . x + phases[i]), each standing for masses[i].

    The mean of masses * g(frequencies, phases) estimates the integral of g against the density
    that they were drawn from, without bias. Where the draws follow it exactly, every mass is the
    density's integral.
    """

    frequencies: Float[Array, "n d"]
    phases: Float[Array, " n"]
    masses: Float[Array, " n"]
    radii: Float[Array, " n"]
    directions: Float[Array, "n d"]

    @classmethod
    def of(cls, frequencies: Array, phases: Array, masses: Array) -> "Waves":
        """The waves, with the length and the unit direction of each frequency."""
        radii = lengths(frequencies)
        directions = frequencies / jnp.where(radii > 0, radii, 1)[:, None]
        return cls(frequencies, phases, masses, radii, directions)

    def replaced(self, mask: Array, others: "Waves") -> "Waves":
        """These waves, with `others` where `mask` holds."""
        masks = (mask.reshape(-1, *[1] * (part.ndim - 1)) for part in self)
        return Waves(*map(jnp.where, masks, others, self))


class Spectrum(Network):
    """A real function u(x), the integral of |uh(w)| cos(w . x + phase(w)) over frequencies w.

    Call it like a network. Spectra can be added, subtracted, multiplied by numbers, `shifted` and
    `stretched`. Each has a `center`, about which its phases vary least.
    """

    center: eqx.AbstractVar[Float[Array, " d"]]

    # Makes NumPy scalars defer to __rmul__.
    __array_ufunc__ = None

    @property
    def decay(self) -> float:
        """The moments of every order below this one are finite."""
        return math.inf

    @abc.abstractmethod
    def waves(self, seeds: Seeds, s: float) -> Waves:
        """One wave for each seed from the density |w|^s |uh|. Opposite directions mirror it."""

    @abc.abstractmethod
    def mass(self, s: float) -> Float[Array, ""]:
        """The moment C_s, the integral of |w|^s |uh|, for an `s` below `decay`."""

    @abc.abstractmethod
    def transformed(self, factor: Any, stretch: Any, shift: Any) -> "Spectrum":
        """The spectrum of factor * u((x - shift) / stretch), for checked arguments."""

    def barron_mass(self, s: float) -> Float[Array, ""]:
        """B_s, the integral of (1 + |w|)^s |uh|, for an `s` below `decay`."""
        terms = binomial_terms(s)
        if float(s).is_integer():
            return jnp.sum(jnp.stack([factor * self.mass(power) for power, factor in terms]))
        seeds, total = quadrature_seeds(self.dimension), jnp.zeros(())
        for power, factor in terms:
            waves = self.waves(seeds, power)
            total += factor * jnp.mean(waves.masses * _fractional_share(waves.radii, s))
        return total

    def mixed_waves(self, seeds: Seeds, terms: Sequence[tuple[float, Any]]) -> Waves:
        """Waves from |uh| times the sum of factor * |w|^power over `terms` (power, factor)."""
        for power, _ in terms:
            self.require_moment(power)
        if len(terms) == 1:
            waves = self.waves(seeds, terms[0][0])
            return waves._replace(masses=terms[0][1] * waves.masses)
        masses = jnp.stack([factor * self.mass(power) for power, factor in terms])
        parts, chances, levels = choose(masses, seeds.levels)
        drawn = [self.mixed_waves(seeds._replace(levels=levels), [term]) for term in terms]
        waves = drawn[0]
        for part, others in enumerate(drawn[1:], 1):
            waves = waves.replaced(parts == part, others)
        return waves._replace(masses=waves.masses / chances)

    def draw(
        self, n: int, *, key: PRNGKeyArray | None = None, s: float = 0, one_plus: bool = False
    ) -> Waves:
        """`n` independent waves from |w|^s |uh|, or with `one_plus` from (1 + |w|)^s |uh|."""
        n, s = whole_number("n", n), self.require_moment(s)
        require_memory(f"drawing {n} waves", 4 * n * (self.dimension + 2))
        return _draw(self, random_key(key), n, s, bool(one_plus))

    def moment(self, s: float) -> Float[Array, ""]:
        """C_s, the integral of |w|^s |uh|."""
        return _moment(self, self.require_moment(s))

    def require_moment(self, s: Any, purpose: str = "this") -> float:
        """`s` as the order of a finite moment."""
        if is_traced(s):
            raise TypeError("s selects the formula, so it cannot be traced: make it static")
        order = finite_array("s", s)
        if order.ndim or order < 0:
            raise ValueError(f"s must be one number that is not negative, got {s}")
        if order >= self.decay:
            raise ValueError(
                f"{purpose} needs the spectrum's moment of order {float(order):g}, the integral of "
                f"|w|^{float(order):g} |uh|, which is infinite: the function is too rough, and "
                f"only moments below order {self.decay:.3g} are finite"
            )
        return float(order)

    def shifted(self, shift: Any) -> "Spectrum":
        """The spectrum of u(x - shift)."""
        return self.transformed(1, 1, per_axis("shift", shift, self.dimension))

    def stretched(self, stretch: Any) -> "Spectrum":
        """The spectrum of u(x / stretch), for a positive number or one for each axis."""
        return self.transformed(1, per_axis("stretch", stretch, self.dimension, positive=True), 0)

    def __mul__(self, factor: Any) -> "Spectrum":
        if isinstance(factor, Spectrum):
            raise TypeError("a spectrum can be multiplied by a number, but not by a spectrum")
        return self.transformed(to_device(one_number("the factor of a spectrum", factor)), 1, 0)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "Spectrum":
        return self * (1 / divisor)

    def __neg__(self) -> "Spectrum":
        return self * -1

    def __add__(self, other: Any) -> "Spectrum":
        if isinstance(other, int) and other == 0:  # Where the built-in sum starts.
            return self
        from jaxnn.sampling.sums import SpectrumSum  # It subclasses this class.

        return SpectrumSum([self, other])

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Spectrum":
        return self + -other


def require_spectrum(spectrum: Any, name: str = "spectrum") -> None:
    """Raise a TypeError unless `spectrum` is one."""
    example = "jaxnn.GaussianSpectrum([0, 0], 1) or jaxnn.spectrum_of(f, domain)"
    require_instance(name, spectrum, Spectrum, example)


def per_axis(name: str, value: Any, dimension: int, positive: bool = False) -> Array:
    """`value` as a finite array of shape () or (dimension,)."""
    array = finite_array(name, value)
    if array.shape not in ((), (dimension,)):
        raise ValueError(
            f"{name} must be a number or have shape ({dimension},) for a spectrum of dimension "
            f"{dimension}, got {array.shape}"
        )
    if positive and not is_traced(array) and np.any(array <= 0):
        raise ValueError(f"{name} must be positive, got {value}")
    return to_device(array)


def lengths(vectors: Array) -> Array:
    """The length of each row, with a finite gradient at zero."""
    return safe_sqrt(row_products(vectors, vectors))


def quadrature_seeds(dimension: int, count: int = QUADRATURE_WAVES) -> Seeds:
    """Fixed seeds for integrals over frequencies."""
    return sobol_seeds(count, dimension, jax.random.key(0), mirrored=False)


def binomial_terms(s: float) -> list[tuple[float, float]]:
    """(power, factor) of (1 + r)^s, or for s = j + f with 0 < f < 1, of (1 + r)^j (1 + r^f)."""
    whole = math.floor(s)
    shifts = [0, s - whole] if s > whole else [0]
    return [(j + shift, float(math.comb(whole, j))) for j in range(whole + 1) for shift in shifts]


def _fractional_share(radii: Array, s: float) -> Array:
    """(1 + r)^s over the sum of `binomial_terms(s)`, which lies between 1/2 and 1."""
    return (1 + radii) ** (s % 1) / (1 + radii ** (s % 1)) if s % 1 else jnp.ones_like(radii)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _draw(spectrum: Spectrum, key: PRNGKeyArray, count: int, s: float, one_plus: bool) -> Waves:
    seeds = independent_seeds(count, spectrum.dimension, key)
    if not one_plus:
        return spectrum.waves(seeds, s)
    waves = spectrum.mixed_waves(seeds, binomial_terms(s))
    return waves._replace(masses=waves.masses * _fractional_share(waves.radii, s))


@functools.partial(jax.jit, static_argnums=1)
def _moment(spectrum: Spectrum, s: float) -> Array:
    return spectrum.mass(s)
