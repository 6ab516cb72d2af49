"""Writing a network as a sum of a dictionary's atoms, which gives its path norm."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon, to_device
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.dictionaries.expansion import Expansion
from jaxnn.dictionaries.fourier import FourierDictionary
from jaxnn.dictionaries.ridge import OFFSETS, RidgeDictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.dictionaries.wave_search import wave_heights
from jaxnn.domains.ball import sphere_from_cube
from jaxnn.domains.domain import Domain
from jaxnn.domains.sobol import sobol_points
from jaxnn.networks.activations import Cosine, ReLU
from jaxnn.networks.polynomials import constant_neurons
from jaxnn.networks.shallow import ShallowNetwork

GOLDEN = (5**0.5 - 1) / 2


def coordinates_of(dictionary: Dictionary, domain: Domain) -> tuple[Array, Array]:
    """The center and scale that define the dictionary's atoms on this domain."""
    return dictionary.coordinates(*domain.coordinates()) or domain.coordinates()


def neurons_in(network: ShallowNetwork, center: Array, scale: Array) -> Float[Array, "n d+1"]:
    """The network's neurons as rows (w, b) for z = (x - center) / scale."""
    weights = network.weights * (scale / network.scale)[None, :]
    return jnp.column_stack([weights, network.preactivations(center[None, :])[0]])


def covering(dictionary: Dictionary, term: Term, count: int, key: PRNGKeyArray) -> np.ndarray:
    """At most `count` atoms from all over the dictionary, for the points of `term`."""
    z, dimension = np.asarray(term.points), term.points.shape[1]
    if not (isinstance(dictionary, RidgeDictionary) and isinstance(dictionary.activation, ReLU)):
        return np.unique(dictionary.normalised(dictionary.sample(count, dimension, key)), axis=0)
    cube = np.array(sobol_points(count, max(dimension, 2), key))
    if dimension == 2:
        cube[:, 0] = np.arange(count) * GOLDEN % 1  # A lattice leaves the smallest holes.
    directions = np.asarray(sphere_from_cube(to_device(cube[:, :dimension]), dimension))
    lowest, highest = np.array([(t.min(), t.max()) for t in map(z.dot, directions)]).T
    # Kinks crowd the boundary as the zeros of polynomials do, and a few lie beyond it.
    depths = np.sin(np.linspace(0, np.pi / 2, count - count // 32)) ** 2
    offsets = -lowest - (highest - lowest) * np.pad(depths, (count // 32, 0), constant_values=-1e9)
    return np.column_stack([directions, offsets.clip(*dictionary.offsets)])


def as_atoms(network: Any, domain: Domain, dictionary: Dictionary) -> tuple[Array, Array] | None:
    """Atoms and coefficients whose sum is `network` on the domain, if its neurons give them."""
    if isinstance(network, Expansion):
        frames = ((network.center, network.scale), coordinates_of(dictionary, domain))
        same = eqx.tree_equal(network.dictionary, dictionary) and np.array_equal(*frames)
        return (network.atoms, network.coefficients.reshape(-1)) if same else None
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


def kink_mass(atoms: np.ndarray, coefficients: np.ndarray, k: int, z: np.ndarray) -> float:
    """A lower bound on the norm of a sum of P_k atoms on a convex domain that holds the points z.

    Only the two atoms on a plane can make a kink along it, so every representation pays for it.
    """
    cuts = np.array([(t := z @ atom[:-1] + atom[-1]).min() < 0 < t.max() for atom in atoms])
    facing = np.where(atoms @ GOLDEN ** np.arange(atoms.shape[1]) < 0, -1, 1)
    planes = np.unique((facing[:, None] * atoms).round(5) + 0.0, axis=0, return_inverse=True)[1]
    return float(np.abs(np.bincount(planes.ravel(), cuts * coefficients * facing ** (k + 1))).sum())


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
