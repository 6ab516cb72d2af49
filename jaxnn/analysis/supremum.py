"""Turning a witness into a proof, by a true bound on its supremum over the dictionary."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from jaxnn.analysis.duality import Witness
from jaxnn.analysis.relu_supremum import relu_supremum
from jaxnn.core.checks import epsilon, to_device
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.dictionaries.finite import FiniteDictionary
from jaxnn.dictionaries.fourier import FourierDictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.networks.activations import Cosine, ReLU, Sigmoid, Tanh

HIGHEST_DIMENSION = 3
MOST_ATTEMPTS = 3
# By dimension: frequencies along an axis of each grid. Every grid reaches twice as far.
FREQUENCIES, GRIDS = {1: 2048, 2: 384, 3: 64}, 12


def certified_bound(dictionary: Dictionary, term: Term, found: list[Witness]) -> float | None:
    """The best lower bound that the witnesses prove, or None if this dictionary has no proof."""
    supremum, values = _supremum(dictionary, term), np.asarray(term.values[:, 0])
    if supremum is None:
        return None
    # Atoms no higher than one cannot add up to more than their coefficients.
    best = float(np.abs(values).max()) if _is_at_most_one(dictionary) else 0.0
    roughest = np.inf
    for _ in range(MOST_ATTEMPTS):
        # A margin grows with the sum of |g_j|, so an earlier, smoother witness may prove more.
        hopeful = [w for w in found if w.estimate > 1.02 * best and _mass(w) < roughest]
        if not hopeful:
            break
        g, roughest = hopeful[-1].weights, _mass(hopeful[-1]) / 3
        pairing = g @ values - 64 * epsilon() * np.abs(g).sum()
        bound = supremum(g)
        best = max(best, pairing / bound if bound else np.inf)
    return best


def _mass(witness: Witness) -> float:
    return float(np.abs(witness.weights).sum())


def _is_at_most_one(dictionary: Dictionary) -> bool:
    activation = getattr(dictionary, "activation", None)
    bounded = isinstance(activation, Tanh | Sigmoid | Cosine) or activation == ReLU(0)
    return bounded or isinstance(dictionary, FourierDictionary)


def _supremum(dictionary: Dictionary, term: Term) -> Callable[[np.ndarray], float] | None:
    z = np.asarray(term.points)
    if isinstance(dictionary, FiniteDictionary):
        return functools.partial(_over_list, dictionary, term)
    if z.shape[1] > HIGHEST_DIMENSION:
        return None
    if isinstance(dictionary, FourierDictionary):
        return functools.partial(wave_supremum, dictionary.s, np.inf, z)
    if not isinstance(dictionary, RidgeDictionary):
        return None
    if isinstance(dictionary.activation, ReLU):
        return functools.partial(relu_supremum, dictionary.activation.k, dictionary.offsets, z)
    if isinstance(dictionary.activation, Cosine):
        return functools.partial(wave_supremum, 0, dictionary.max_weight, z)
    if isinstance(dictionary.activation, Tanh | Sigmoid):
        return functools.partial(_over_sigmoids, isinstance(dictionary.activation, Tanh), z)
    return None


def _over_list(dictionary: FiniteDictionary, term: Term, g: np.ndarray) -> float:
    paired = Term(term.points, to_device(np.ones(len(g))), to_device(g[:, None]))
    return float(np.abs(dictionary.correlations((paired,))).max())


def _over_sigmoids(signed: bool, z: np.ndarray, g: np.ndarray) -> float:
    """A sigmoid is a mean of steps H, and tanh of 2 H - 1, so none exceeds the best of those."""
    radius = 1.01 * np.linalg.norm(z, axis=1).max()
    return relu_supremum(0, (-radius, radius), z, g, shift=g.sum() / 2 * signed) * (1 + signed)


def wave_supremum(s: float, highest: float, z: np.ndarray, g: np.ndarray) -> float:
    """A bound on (1 + |w|)^-s |G(w)| for |w| <= highest, where G is the transform of g.

    Nested grids cover ever higher frequencies, until sum |g_j| itself is small enough.
    """
    dimension, mass = z.shape[1], np.abs(g).sum()
    z = z - (z.max(axis=0) + z.min(axis=0)) / 2
    curvature = np.abs(g) @ np.sum(z**2, axis=1)
    bound, covered = 0.0, 0.0
    for reach in 2.0 ** np.arange(GRIDS) / max(np.abs(z).max(), epsilon()):
        if covered >= highest or mass * (1 + covered) ** -s <= bound:
            return bound
        axis, step = np.linspace(-reach, reach, FREQUENCIES[dimension] + 1, retstep=True)
        first, *others = (np.exp(1j * np.outer(axis, column)) for column in z.T)
        if dimension == 3:
            size = np.abs([(first * (g * row)) @ others[0].T for row in others[1]])
        else:
            size = np.abs(first @ g if dimension == 1 else (first * g) @ others[0].T)
        corners = itertools.product((slice(-1), slice(1, None)), repeat=dimension)
        cells = functools.reduce(np.maximum, (size[corner] for corner in corners))
        cells = np.minimum(cells + curvature * step**2 / 8, mass)
        inner = np.minimum(np.abs(axis[:-1]), np.abs(axis[1:]))
        nearest = np.sqrt(functools.reduce(np.add.outer, [inner**2] * dimension))
        # Only frequencies outside the last grid's cube are new.
        new = functools.reduce(np.maximum.outer, [inner] * dimension) + step > covered
        heights = np.where(new & (nearest <= highest), (1 + np.maximum(nearest, covered)) ** -s, 0)
        bound, covered = max(bound, (heights * cells).max()), reach
    return bound if covered >= highest else max(bound, mass * (1 + covered) ** -s)
