"""Two resolutions of one norm, whose difference tells how much of it the finer still misses.

A network that merely lies close to f can cost well under the norm: for ReLU^2 and a Gaussian, a
tenth less at a distance of 1e-5. So, as in adaptive finite elements, the rest is extrapolated.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxnn.analysis.basis_pursuit import Cheapest, basis_pursuit
from jaxnn.analysis.duality import Pursuit
from jaxnn.analysis.membership import as_atoms
from jaxnn.analysis.probes import Probes, atom_probes, highest_degree, polynomial_probes
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.greedy.driver import greedy
from jaxnn.networks.activations import ReLU
from jaxnn.problems.function import FunctionProblem

# Extrapolating from a lower degree, or in more dimensions, was seen to fall short of the norm.
LOWEST_DEGREE, HIGHEST_DIMENSION = 10, 3
ATOM_PROBES = 256
# On a line, and in more dimensions.
NEURONS_PER_PROBE = (4, 10)
# The coarse level has this share of the degree, fewer points, and a larger misfit and rtol.
COARSER, MORE_MISFIT, MORE_RTOL = 2 / 3, 3, 16
# With polynomial probes the cost nears the norm like (degree + SHIFT)^-2.
SHIFT = 5
# By dimension: a cost that grows by a larger factor from the coarse level is not yet converging.
DIVERGING = {1: 1.05, 2: 1.12, 3: 1.25}
# The last solves allow this share of the pursuit's misfit, and end at this duality gap.
FINAL_MISFIT, GAP = 1 / 6, 2e-3


class Levels(NamedTuple):
    """Probes for f / `size`: polynomials at two resolutions, or else just some `atoms`.

    The fine cost misses the norm by about `rest` times its difference from the coarse one.
    """

    fine: Probes
    size: float
    coarse: Probes | None = None
    rest: float = np.inf
    atoms: np.ndarray | None = None

    @classmethod
    def of(
        cls, problem: FunctionProblem, dictionary: Dictionary, neurons: int, key: PRNGKeyArray
    ) -> "Levels":
        """As many probes as a pool of that many atoms can serve."""
        f, domain, dimension = problem.f, problem.domain, problem.dimension
        count, listed = (
            neurons // NEURONS_PER_PROBE[dimension > 1],
            dictionary.atom_count(dimension),
        )
        degree = highest_degree(dimension, count)
        if listed is not None or dimension > HIGHEST_DIMENSION or degree < LOWEST_DEGREE:
            atoms = _likely_atoms(problem, dictionary, min(count, listed or ATOM_PROBES), key)
            fine = atom_probes(f, domain, dictionary, atoms, key)
            return cls(fine.divided(fine.size), fine.size, atoms=atoms)
        # The degrees differ by an even number, since a symmetric f has only every other one.
        lower = degree - 2 * round((1 - COARSER) * degree / 2)
        # For steps, and in 3D, the spacing of the points limits the cost as much as the degree.
        sparse = dimension == 3 or getattr(dictionary, "activation", None) == ReLU(0)
        fine = polynomial_probes(f, domain, dictionary, degree, 1, key)
        coarse = polynomial_probes(f, domain, dictionary, lower, 1 / 4 if sparse else 1, key)
        rest = 1 / (((degree + SHIFT) / (lower + SHIFT)) ** 2 - 1)
        return cls(fine.divided(fine.size), fine.size, coarse.divided(fine.size), rest)

    def solved(
        self, dictionary: Dictionary, pursuit: Pursuit, rtol: float
    ) -> tuple[Cheapest, float]:
        """The cheapest sum on the fine level, and what its cost misses; infinity if unknown."""
        misfit = max(FINAL_MISFIT * pursuit.misfit, rtol)
        fine = basis_pursuit(pursuit.readings, self.fine.target, misfit, GAP)
        if self.coarse is None:
            return fine, np.inf
        readings = self.coarse.read(dictionary, pursuit.atoms)
        misfit = max(MORE_MISFIT * misfit, MORE_RTOL * rtol)
        coarse = basis_pursuit(readings, self.coarse.target, misfit, GAP)
        if fine.cost > DIVERGING[self.fine.term.points.shape[1]] * coarse.cost:
            return fine, np.inf
        return fine, self.rest * max(fine.cost - coarse.cost, 0)


def exact_sum(
    problem: FunctionProblem,
    dictionary: Dictionary,
    atoms: np.ndarray,
    rtol: float,
    key: PRNGKeyArray,
) -> np.ndarray:
    """The cheapest coefficients that give f itself, if it lies in the span of `atoms`."""
    probes = atom_probes(problem.f, problem.domain, dictionary, atoms, key)
    readings, target = probes.read(dictionary, atoms), probes.target / probes.size
    return probes.size * basis_pursuit(readings, target, rtol, GAP).coefficients


def _likely_atoms(
    problem: FunctionProblem, dictionary: Dictionary, count: int, key: PRNGKeyArray
) -> np.ndarray:
    """Those of a greedy fit, which may be exact, and then others at random."""
    fit = greedy(problem, dictionary, key=key, neurons=count, progress=False, throw=False)
    chosen = as_atoms(fit.network, problem.domain, dictionary)
    drawn = np.asarray(dictionary.sample(count, problem.dimension, key))
    atoms = np.concatenate([chosen[0], drawn] if chosen else [drawn])
    return atoms[np.sort(np.unique(atoms, axis=0, return_index=True)[1])[:count]]
