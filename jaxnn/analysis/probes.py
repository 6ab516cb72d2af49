"""Probes: weights on points, through which a function and the atoms are compared.

In a few dimensions they are orthogonal polynomials. Those resolve a layer of width 1 / degree^2 at
the boundary, where atoms too small to show in an L2 error can carry a tenth of the norm.
"""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.analysis.closed_forms import scalar_values
from jaxnn.analysis.membership import GOLDEN, coordinates_of
from jaxnn.core.checks import to_device
from jaxnn.core.compilation import engine_jit
from jaxnn.core.linear_algebra import matmul
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.networks.polynomials import polynomial_count

POINTS_PER_PROBE, FEWEST_POINTS = 16, 4096
MOST_DEGREE = 192
BATCH = 256
# Singular values below this share of the largest give no probe.
INDEPENDENT = 1e-10


class Probes(NamedTuple):
    """`rows` of weights on the points of `term`, which holds f. Early rows are the smoothest."""

    term: Term
    rows: Array

    @property
    def target(self) -> np.ndarray:
        """What each probe reads on f."""
        return np.asarray(self.rows) @ np.asarray(self.term.values)[:, 0]

    @property
    def size(self) -> float:
        """The largest |f| at the points, or one."""
        return float(np.abs(self.term.values).max()) or 1.0

    def divided(self, size: float) -> "Probes":
        """The same probes on f / size."""
        return self._replace(term=self.term.with_values(self.term.values / size))

    def read(self, dictionary: Dictionary, atoms: np.ndarray) -> np.ndarray:
        """What each probe reads on each atom."""
        padded = np.resize(atoms, (-(-len(atoms) // BATCH), BATCH, atoms.shape[1]))
        parts = [_read(dictionary, self, to_device(batch)) for batch in padded]
        return np.hstack(parts)[:, : len(atoms)]


@engine_jit
def _read(dictionary: Dictionary, probes: Probes, atoms: Array) -> Array:
    return matmul(probes.rows, dictionary.apply(atoms, probes.term))


def highest_degree(dimension: int, count: int) -> int:
    """The highest degree whose polynomials number at most `count`."""
    return max(n for n in range(MOST_DEGREE + 1) if polynomial_count(dimension, n) <= count)


def polynomial_probes(
    f: Any, domain: Domain, dictionary: Dictionary, degree: int, density: float, key: PRNGKeyArray
) -> Probes:
    """The orthonormal polynomials up to `degree`, by a block three-term recurrence.

    `density` scales the number of points.
    """
    dimension = domain.dimension
    density *= POINTS_PER_PROBE * (4 if dimension == 1 else 1)
    count = math.ceil(density * polynomial_count(dimension, degree))
    points = _towards_boundary(domain, count, key)
    center, scale = map(np.asarray, domain.coordinates())
    axes = ((np.asarray(points) - center) / scale).T
    blocks = [np.full((1, len(points)), len(points) ** -0.5)]
    for n in range(1, degree + 1):
        raised = (axes[:, None] * blocks[-1]).reshape(-1, len(points))
        earlier = np.concatenate(blocks[-2:])
        raised -= (raised @ earlier.T) @ earlier
        squares, vectors = np.linalg.eigh(raised @ raised.T)
        new = slice(-math.comb(n + dimension - 1, n), None)
        blocks.append((vectors[:, new] / np.sqrt(squares[new])).T @ raised)
    term = _sampled(f, domain, dictionary, points)
    return Probes(term, to_device(np.concatenate(blocks) / len(points) ** 0.5))


def atom_probes(
    f: Any, domain: Domain, dictionary: Dictionary, atoms: np.ndarray, key: PRNGKeyArray
) -> Probes:
    """f and `atoms`, made orthonormal: for a list of atoms, or too many dimensions."""
    count = max(POINTS_PER_PROBE * len(atoms), FEWEST_POINTS)
    term = _sampled(f, domain, dictionary, domain.sobol_points(count, key=key))
    columns = np.hstack([term.values, dictionary.apply(to_device(atoms), term)])
    lengths = np.linalg.norm(columns, axis=0)
    basis, sizes, _ = np.linalg.svd(columns / np.where(lengths > 0, lengths, 1), False)
    return Probes(term, to_device(basis.T[sizes >= INDEPENDENT * sizes[0]] / count**0.5))


def _sampled(f: Any, domain: Domain, dictionary: Dictionary, points: Array) -> Term:
    values = to_device(scalar_values(f, points)[:, None])
    term = Term(points, to_device(np.ones(len(points))), values)
    return dictionary.prepared(term.in_coordinates(*coordinates_of(dictionary, domain)))


def _towards_boundary(domain: Domain, count: int, key: PRNGKeyArray) -> Array:
    """About `count` points that crowd the boundary as Chebyshev's do.

    They lie in layers, each holding a shifted lattice. An irregular set would put noise into the
    readings of the atoms, and cost a fifth of the resolution.
    """
    if not isinstance(domain, Box | Ball):
        return domain.sobol_points(count, key=key)
    dimension = domain.dimension
    round_ = isinstance(domain, Ball) and dimension > 1
    layers = (
        count if dimension == 1 else math.ceil(count ** (1 / dimension) / (2.5 if round_ else 1))
    )
    layer, place = np.indices((layers, count // layers)).reshape(2, -1)
    shift = (layer * GOLDEN + float(jax.random.uniform(key))) % 1
    cube = np.column_stack(
        [(layer + 0.5) / layers, (place + shift) / (count // layers), (place * GOLDEN + shift) % 1]
    )[:, :dimension]
    if round_:
        cube[:, 0] = np.sin(np.pi / 2 * cube[:, 0]) ** dimension
    else:
        cube = np.sin(np.pi / 2 * cube) ** 2
    return domain.from_cube(to_device(cube))
