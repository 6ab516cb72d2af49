"""What a set of neurons can represent: its numerical rank, and the kink test for shallowness."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxnn.core.checks import epsilon, finite_array, positive_number, require_instance, whole_number
from jaxnn.core.functions import on_points, require_indices_in_range
from jaxnn.core.memory import require_memory
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain, require_domain_of
from jaxnn.domains.mesh import Mesh
from jaxnn.networks.shallow import ShallowNetwork

FEWEST_POINTS = 4096
POINTS_PER_NEURON = 16
NOISE_UNITS = 64


def neuron_rank(
    network: ShallowNetwork,
    domain: Domain,
    *,
    rtol: float | None = None,
    key: PRNGKeyArray | None = None,
) -> int:
    """How many of the network's neurons are linearly independent as functions on `domain`.

    It counts the singular values above `rtol` (64 eps by default) times the largest, of the
    neurons' values at Sobol points, each neuron scaled to unit length.

    >>> affine = ShallowNetwork([[1, 0], [0, 1], [1, 1], [1, -1]], [3] * 4, [1] * 4, jaxnn.ReLU())
    >>> neuron_rank(affine, Box([-1, -1], [1, 1]))
    3
    """
    require_instance("network", network, ShallowNetwork, "solution.network")
    require_domain_of(network, domain)
    rtol = NOISE_UNITS * epsilon() if rtol is None else positive_number("rtol", rtol)
    count = max(FEWEST_POINTS, POINTS_PER_NEURON * network.width)
    require_memory(f"the rank of {network.width} neurons", 4 * count * network.width)
    points = np.vstack([domain.sobol_points(count, key=key), *_telling_points(network, domain)])
    features = np.asarray(network.features(points), np.float64)
    peaks = np.abs(features).max(axis=0)
    features = features[:, peaks > 0] / peaks[peaks > 0]
    singular = np.linalg.svd(features / np.linalg.norm(features, axis=0), compute_uv=False)
    return int((singular > rtol * singular.max(initial=0)).sum())


def _telling_points(network: ShallowNetwork, domain: Any) -> list[np.ndarray]:
    """Points that a sample misses: where each neuron peaks and, in 1D, between close kinks."""
    weights = np.asarray(network.weights, np.float64) / np.asarray(network.scale)
    if isinstance(domain, Box):
        points = [np.where(weights > 0, domain.upper, domain.lower)]
    elif isinstance(domain, Ball):
        lengths = np.linalg.norm(weights, axis=1, keepdims=True)
        points = [domain.center + domain.radius * weights / np.where(lengths > 0, lengths, 1)]
    elif isinstance(domain, Mesh):
        outline = domain.points[np.unique(domain.facets)]
        points = [outline[(weights @ outline.T).argmax(axis=1)]]
    else:
        return []
    if domain.dimension == 1:
        sloped = weights[:, 0] != 0
        kinks = np.asarray(network.center) - np.asarray(network.biases)[sloped] / weights[sloped, 0]
        center, radius = map(np.asarray, domain.coordinates())
        kinks = np.unique(kinks[np.abs(kinks - center) < radius])
        wide = np.diff(kinks) > NOISE_UNITS * epsilon() * (np.abs(center) + radius)
        middles = (kinks[1:] + kinks[:-1])[wide, None] / 2
        inside = np.asarray(domain.locate(middles)) >= 0 if isinstance(domain, Mesh) else ...
        points.append(middles[inside])
    return points


class KinkTest(NamedTuple):
    """The `jumps` of the normal derivative at `points` of a line, known to `tolerance`."""

    points: np.ndarray
    jumps: np.ndarray
    tolerance: float

    @property
    def not_shallow(self) -> bool:
        """True proves that no shallow ReLU network equals the function. False proves nothing."""
        return bool(np.ptp(self.jumps, axis=0).max() > 2 * self.tolerance)


def kink_test(f: Any, start: Any, end: Any, *, points: int = 64) -> KinkTest:
    """How the slope of a piecewise linear `f` of two inputs jumps across the segment.

    A neuron's kink is a whole line with one jump along it. So if the jump varies along the
    segment, away from the points where other kinks cross, `f` is not a shallow ReLU network on any
    domain that holds the segment.

    >>> kink_test(jaxnn.hexagon_network(), [-2, 0], [2, 0]).not_shallow
    True
    """
    start, end = finite_array("start", start), finite_array("end", end)
    if start.shape != (2,) or end.shape != (2,) or (start == end).all():
        raise ValueError(f"start and end must be two distinct points (2,), got {start} and {end}")
    require_indices_in_range(f, 2)
    count, (dx, dy) = whole_number("points", points, minimum=2), end - start
    # An irrational shift keeps the points off crossings at round positions.
    line = start + ((np.arange(count) + 0.5**0.5) / count)[:, None] * (end - start)
    share, length = epsilon() ** (1 / 3), np.hypot(dx, dy)
    offsets = share * np.array([-1, -0.5, 0, 0.5, 1])[:, None, None] * np.array([-dy, dx])
    values = np.asarray(on_points(f, (line + offsets).reshape(-1, 2)), np.float64)
    values, step = values.reshape(5, count, *values.shape[1:]), share * length
    wide = (values[0] - 2 * values[2] + values[4]) / step
    narrow = (values[1] - 2 * values[2] + values[3]) / (step / 2)
    slope = np.abs(np.diff(values, axis=0)).max() / (step / 2) + np.ptp(values) / length
    rounding = epsilon() * (np.abs(values).max() + slope * np.abs(line).max()) / step
    tolerance = float(max(NOISE_UNITS * rounding, 4 * share * slope))
    # The two steps disagree where another kink, or curvature, comes within the wider one.
    clean = np.abs(wide - narrow).reshape(count, -1).max(axis=1) <= tolerance / 4
    if clean.sum() < 2:
        raise ValueError(
            f"f is not linear within {step:.2g} of either side of the segment: the kink test "
            "needs a piecewise linear function, and a shorter segment looks closer"
        )
    return KinkTest(line[clean], wide[clean], tolerance)
