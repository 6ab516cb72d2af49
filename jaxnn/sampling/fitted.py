"""The spectrum of an arbitrary smooth function of up to three variables."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxnn.core.checks import epsilon, is_traced, positive_number, to_device
from jaxnn.core.functions import HostFunction, on_points, require_indices_in_range
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.sampling import extension
from jaxnn.sampling.plane_waves import FittedSpectrum

# The highest harmonic of each attempt, by dimension: on the box, and from points of the domain.
ON_THE_BOX = {1: (24, 48, 96, 192, 384), 2: (24, 48, 96, 192, 384), 3: (24, 48, 80)}
ON_THE_DOMAIN = {1: (32, 128), 2: (10, 18), 3: (6,)}
TEST_POINTS = 4096
# A grid is fine enough when the waves that matter stay below this share of its top frequency.
ROOM = 0.8
DEFAULT_AIM, DEFAULT_LIMIT = 1e-6, 1e-2


def spectrum_of(
    f: Any, domain: Domain, *, rtol: float | None = None, throw: bool = True
) -> FittedSpectrum:
    """Plane waves that match `f`, a scalar function of one point, on `domain`, for d <= 3.

    `f` is extended smoothly to a periodic function on a larger box, with Fourier moments as small
    as the fit allows. The result's `error` and `relative_error` say how well it matches, in L2. By
    default it aims at 1e-6 and accepts 1e-2; a missed `rtol` raises unless `throw=False`. This is
    host work: call it outside `jit`.

    >>> spectrum = spectrum_of(lambda x: jnp.exp(x[0]), jaxnn.Box(0, 1))
    >>> bool(spectrum.relative_error < 1e-4), round(float(spectrum([1])), 3)
    (True, 2.718)
    """
    require_domain(domain)
    if domain.dimension not in ON_THE_BOX:
        raise ValueError(
            f"spectrum_of works on a grid, in up to 3 dimensions, but the domain has "
            f"{domain.dimension}: use a spectrum in closed form, or jaxnn.approximate"
        )
    require_indices_in_range(f, domain.dimension)
    limit = DEFAULT_LIMIT if rtol is None else float(positive_number("rtol", rtol))
    aim = max(DEFAULT_AIM if rtol is None else limit, 50 * epsilon())
    points = domain.sobol_points(TEST_POINTS, key=jax.random.key(1))
    values = _values(f, points)
    if isinstance(domain, Box):
        lower, upper = (np.asarray(bound, float) for bound in (domain.lower, domain.upper))
        center, half = np.asarray(to_device((lower + upper) / 2), float), (upper - lower) / 2
    else:
        center, half = (np.asarray(part, float) for part in domain.coordinates())
    y, unit = (np.asarray(points, float) - center) / half, np.abs(values).max() or 1.0
    size = np.sqrt(np.mean((values / unit) ** 2))

    found: list[tuple[float, float, float, np.ndarray, np.ndarray]] = []
    for attempt in _attempts(f, domain, center, half, unit, aim):
        attempt = attempt.pruned(aim * size / 4)
        gap = np.sqrt(np.mean((attempt(y) - values / unit) ** 2)) / (size or 1)
        frequencies, waves = attempt.real_waves()
        cost = np.abs(waves) @ (1 + np.sum(frequencies**2, axis=1))
        found.append((max(gap, aim), cost, gap, frequencies, waves))
        # A grid that is barely fine enough matches f by large waves that cancel.
        fastest = np.abs(frequencies[np.abs(waves) > 100 * aim * size]).max(initial=0)
        if gap <= aim and fastest < ROOM * attempt.frequencies[-1]:
            break
    *_, relative, frequencies, waves = min(found, key=lambda attempt: attempt[:2])
    error = relative * size * unit * np.exp(float(domain.log_volume) / 2)
    if throw and not relative <= limit:
        raise ValueError(
            f"the spectrum matches f only to a relative error of {relative:.2g}, above {limit:g}: "
            "f is too rough, or varies too fast, for the finest grid or for this precision. Loosen "
            "rtol, pass throw=False to get it anyway, or use jaxnn.approximate"
        )
    return FittedSpectrum(
        frequencies / half,
        unit * np.abs(waves),
        np.angle(waves),
        center,
        error=error,
        relative_error=relative,
    )


def _attempts(
    f: Any, domain: Domain, center: np.ndarray, half: np.ndarray, unit: float, aim: float
) -> Iterator[extension.Extension]:
    """Ever finer extensions of f / unit; last, those that do not look outside the domain."""
    is_box, d = isinstance(domain, Box), domain.dimension
    # Outside its domain f may be undefined, and a host routine may say so in any way.
    with contextlib.suppress(*(() if is_box else (ValueError,))):
        for harmonics in ON_THE_BOX[d] if is_box or not isinstance(f, HostFunction) else ():
            y = np.stack(np.meshgrid(*[extension.nodes(harmonics)] * d, indexing="ij"), axis=-1)
            values = _values(f, (center + half * y).reshape(-1, d)).reshape(y.shape[:-1])
            yield extension.extended_grid(values / unit, harmonics, aim)
    for harmonics in () if is_box else ON_THE_DOMAIN[d]:
        points = domain.sobol_points(2 * TEST_POINTS, key=jax.random.key(2))
        y = (np.asarray(points, float) - center) / half
        yield extension.extended_scatter(y, _values(f, points) / unit, harmonics, aim)


def _values(f: Any, points: Any) -> np.ndarray:
    values = on_points(f, points)
    if is_traced(values):
        raise TypeError(
            "spectrum_of chooses its grid from the values of f, so it cannot be traced: call it "
            "outside jit, vmap and grad"
        )
    if values.size != len(points):
        raise ValueError(f"f must return one number, got shape {values.shape[1:]}")
    return np.asarray(values, float).ravel()
