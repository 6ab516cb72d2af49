"""Writing a network as a sum of a dictionary's atoms, which gives its path norm."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import epsilon, to_device
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.dictionaries.fourier import FourierDictionary
from jaxnn.dictionaries.ridge import OFFSETS, RidgeDictionary
from jaxnn.dictionaries.wave_search import wave_heights
from jaxnn.domains.domain import Domain
from jaxnn.networks.activations import Cosine, ReLU
from jaxnn.networks.polynomials import constant_neurons
from jaxnn.networks.shallow import ShallowNetwork


def coordinates_of(dictionary: Dictionary, domain: Domain) -> tuple[Array, Array]:
    """The center and scale that define the dictionary's atoms on this domain."""
    return dictionary.coordinates(*domain.coordinates()) or domain.coordinates()


def neurons_in(network: ShallowNetwork, center: Array, scale: Array) -> Float[Array, "n d+1"]:
    """The network's neurons as rows (w, b) for z = (x - center) / scale."""
    weights = network.weights * (scale / network.scale)[None, :]
    return jnp.column_stack([weights, network.preactivations(center[None, :])[0]])


def as_atoms(network: Any, domain: Domain, dictionary: Dictionary) -> tuple[Array, Array] | None:
    """Atoms and coefficients whose sum is `network` on the domain, if its neurons give them."""
    if not isinstance(network, ShallowNetwork) or not network.width:
        return None
    rows = np.asarray(neurons_in(network, *coordinates_of(dictionary, domain)))
    coefficients = np.asarray(network.coefficients).reshape(-1)
    if isinstance(dictionary, FourierDictionary) and isinstance(network.activation, Cosine):
        atoms = to_device(rows)
        return atoms, coefficients / wave_heights(dictionary.s, atoms[:, :-1])
    if not isinstance(dictionary, RidgeDictionary) or dictionary.activation != network.activation:
        return None
    if isinstance(network.activation, ReLU):
        standard = dictionary.offsets == OFFSETS and not dictionary.placement.is_set
        rows, coefficients = _unit_ridges(rows, coefficients, network.activation.k, standard)
    atoms = to_device(rows)
    belong = np.allclose(dictionary.normalised(atoms), rows, rtol=0, atol=64 * epsilon())
    return (atoms, to_device(coefficients)) if belong else None


def _unit_ridges(
    rows: np.ndarray, coefficients: np.ndarray, k: int, standard: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The same sum with unit directions; with `standard`, on the unit ball and in P_k."""
    lengths = np.linalg.norm(rows[:, :-1], axis=1)
    directions = np.where(lengths[:, None] > 0, rows[:, :-1], np.eye(1, rows.shape[1] - 1))
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    vanishes = standard & (rows[:, -1] <= -lengths)
    far = standard & (rows[:, -1] > OFFSETS[1] * lengths)
    near = ~far
    offsets = np.where(vanishes, -1, rows[:, -1] / np.where(lengths > 0, lengths, 1))
    atoms = np.column_stack([directions * (vanishes | (lengths > 0))[:, None], offsets])[near]
    weights = np.where(vanishes, 0, coefficients * lengths**k)[near]

    # Past the highest offset a neuron is a polynomial in t = w.z, which k + 1 atoms span.
    slopes, shifts = constant_neurons(1, k).T
    t = np.linspace(-1, 1, k + 1)[:, None]
    values = coefficients[far] * (t * lengths[far] + rows[far, -1]) ** k
    shares = np.linalg.solve((t * slopes + shifts) ** k, values)
    parts = [
        np.column_stack([slope * directions[far], np.full(far.sum(), shift)])
        for slope, shift in zip(slopes, shifts, strict=True)
    ]
    return np.concatenate([atoms, *parts]), np.concatenate([weights, shares.ravel()])
