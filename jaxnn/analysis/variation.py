"""The variation norm K1(D), bracketed from both sides."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.analysis.closed_forms import in_working_precision
from jaxnn.analysis.duality import Witness, pursue
from jaxnn.analysis.levels import GAP, Levels, exact_sum
from jaxnn.analysis.membership import as_atoms, coordinates_of, covering, kink_mass
from jaxnn.analysis.supremum import certified_bound
from jaxnn.core.checks import is_traced, positive_number, random_key, to_device, whole_number
from jaxnn.core.memory import require_memory
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.dictionaries.ridge import as_dictionary
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.networks.activations import ReLU
from jaxnn.problems.error import error
from jaxnn.problems.function import FunctionProblem

NEURONS, NEURONS_ON_A_LINE, FEWEST_NEURONS = 7680, 1024, 64
TEST_POINTS = 8192
# `upper` allows for this many times the part of the norm that seems to be missing.
SAFETY = 1.6
# A network's own path norm is a proof, so it is preferred to a sum this much lower.
PROOF_IS_WORTH = 1.03
# Without levels to compare, only a sum within this many times rtol of f bounds its norm.
SAME_FUNCTION = 1e3


class VariationNorm(eqx.Module):
    """A bracket on the K1(D) norm of f, and the best `estimate` within it.

    `lower` is proven if `rigorous`; otherwise its supremum over the atoms was only searched for.
    `upper` is the sum of |a_i| of `network`, whose L2 distance from f is `distance`. That sum
    includes what closing the distance is seen to cost. Where that cannot be told, `upper` is
    infinite, `network` is the cheapest one near f, and `estimate` is its sum.
    """

    lower: Float[Array, ""]
    upper: Float[Array, ""]
    estimate: Float[Array, ""]
    network: Any
    distance: Float[Array, ""]
    relative_distance: Float[Array, ""]
    rigorous: bool = eqx.field(static=True)

    def __repr__(self) -> str:
        return (
            f"VariationNorm(lower {float(self.lower):.5g} "
            f"({'rigorous' if self.rigorous else 'not proven'}), upper {float(self.upper):.5g} "
            f"by {self.network.width} atoms at relative distance {self.relative_distance:.2g}, "
            f"estimate {float(self.estimate):.4g})"
        )


def variation_norm(
    f: Any,
    domain: Domain,
    dictionary: Any,
    *,
    key: PRNGKeyArray | None = None,
    neurons: int | None = None,
    rtol: float = 1e-9,
) -> VariationNorm:
    """Bracket the least M for which `f` is in M times the closed convex hull of the +-atoms.

    The network behind `upper` has at most `neurons` atoms, and more of them narrow the bracket.
    The default is 7680, or 1024 for a continuous dictionary on a line.
    Features of `f` below the share `rtol` are taken for noise, so raise it for an inexact `f`.
    A `ShallowNetwork` as `f` starts from its own path norm, at distance zero.
    This is host work, done in float64 whatever JAX's setting.
    """
    problem, dictionary = FunctionProblem(f, domain), as_dictionary(dictionary)
    dictionary.require_order(0)
    if neurons is None:
        easy = domain.dimension == 1 and dictionary.atom_count(1) is None
        neurons = NEURONS_ON_A_LINE if easy else NEURONS
    neurons, rtol = whole_number("neurons", neurons, FEWEST_NEURONS), positive_number("rtol", rtol)
    if is_traced(problem, dictionary, key, rtol):
        raise TypeError("variation_norm is host work: call it outside jit, vmap and grad")
    with jax.enable_x64(True):
        require_memory(f"a bracket with {neurons} neurons", neurons**2)
        problem, dictionary = in_working_precision((problem, dictionary))
        bracket = _bracket(problem, dictionary, neurons, float(rtol), random_key(key))
    as_set = lambda leaf: to_device(np.asarray(leaf))
    return jax.tree.map(lambda leaf: as_set(leaf) if leaf.dtype.kind == "f" else leaf, bracket)


def _bracket(
    problem: FunctionProblem, dictionary: Dictionary, neurons: int, rtol: float, key: PRNGKeyArray
) -> VariationNorm:
    f, domain, keys = problem.f, problem.domain, jax.random.split(key, 4)
    levels, own = Levels.of(problem, dictionary, neurons, keys[0]), as_atoms(f, domain, dictionary)
    known = [atoms[: neurons // 4] for atoms in (own and own[0], levels.atoms) if atoms is not None]
    pool = np.concatenate([covering(dictionary, levels.fine.term, neurons // 2, keys[1]), *known])
    pursuit = pursue(dictionary, levels.fine, pool, neurons, rtol, keys[2])
    lower, rigorous = _lower(dictionary, domain, levels, pursuit.witnesses, own)
    cheapest, missing = levels.solved(dictionary, pursuit, rtol)
    size, rule = levels.size, domain.sobol(TEST_POINTS, key=keys[3])

    def bracket(atoms: Any, coefficients: Any, bounds: bool = True) -> VariationNorm:
        """The result with this sum as its network; `bounds` says if that bounds the norm."""
        atoms, copies = np.unique(atoms, axis=0, return_inverse=True)
        coefficients = np.bincount(copies.ravel(), coefficients)
        center, scale = coordinates_of(dictionary, domain)
        network = dictionary.network(to_device(atoms), to_device(coefficients), center, scale)
        distance, norm = (error(f, other, rule) for other in (network, lambda x: 0 * x[0]))
        upper = np.abs(coefficients).sum() if bounds else np.inf
        estimate = np.clip(size * (cheapest.cost + np.nan_to_num(missing, posinf=0)), lower, upper)
        ends = to_device(min(lower, upper)), to_device(upper), to_device(estimate)
        return VariationNorm(*ends, network, distance, distance / (norm or 1), rigorous)

    needed = size * (cheapest.cost + SAFETY * missing) * (1 + GAP)
    spent = cheapest.spending(needed / size) if lower <= needed < np.inf else None
    if own is not None and (spent is None or np.abs(own[1]).sum() <= PROOF_IS_WORTH * needed):
        return bracket(*own)
    if levels.atoms is not None:
        heavy = pursuit.atoms[np.argsort(-np.abs(cheapest.coefficients))[: len(levels.atoms) // 2]]
        atoms = np.unique(np.concatenate([levels.atoms, heavy]), axis=0)
        exact = bracket(atoms, exact_sum(problem, dictionary, atoms, rtol, keys[0]))
        if exact.relative_distance <= SAME_FUNCTION * rtol and lower <= (1 + GAP) * exact.upper:
            return exact
    if spent is None:
        return bracket(pursuit.atoms, size * cheapest.coefficients, bounds=False)
    return bracket(pursuit.atoms, size * spent)


def _lower(
    dictionary: Dictionary,
    domain: Domain,
    levels: Levels,
    witnesses: list[Witness],
    own: tuple[Array, Array] | None,
) -> tuple[float, bool]:
    """The lower bound, and whether it is proven."""
    proven = certified_bound(dictionary, levels.fine.term, witnesses)
    lower = levels.size * (witnesses[-1].estimate if proven is None else proven)
    activation, z = getattr(dictionary, "activation", None), np.asarray(levels.fine.term.points)
    if own is not None and isinstance(activation, ReLU) and isinstance(domain, Box | Ball):
        lower = max(lower, kink_mass(np.asarray(own[0]), np.asarray(own[1]), activation.k, z))
    return lower, proven is not None
