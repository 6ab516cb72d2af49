"""Lower bounds by duality: |f|_K1 >= |sum g_j f(x_j)| / sup |sum g_j h(x_j)|, for any weights g.

Point values carry no quadrature error. Good weights are the residual of the best fit under a
budget just short of the norm, and each bound that they give is the next budget.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import to_device
from jaxnn.core.compilation import engine_jit
from jaxnn.core.keys import light_key
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.greedy.corrective import Corrected
from jaxnn.problems.objective import Objective

CANDIDATES, MOST_ROUNDS = 384, 64
# Rounds end when the estimate has grown by less than this share in that many.
STALL, PATIENCE = 1e-3, 16
# The budget stays this share below the estimate: the residual must not vanish.
HELD_BACK = 0.002
FORGETTING = 0.7
# The error falls ever more slowly with the budget, so a tangent finds about a third of the rest.
EXTRAPOLATION = 3


class Witness(NamedTuple):
    """Weights g on the points, and the bound that they give if the search found the supremum."""

    estimate: float
    weights: np.ndarray


class Pursuit(NamedTuple):
    """Ever better witnesses, the best one's fit, and the norm extrapolated from it."""

    witnesses: list[Witness]
    fit: Combination
    relative_error: float
    norm: float


def pursue(dictionary: Dictionary, term: Term, capacity: int, key: PRNGKeyArray) -> Pursuit:
    """Fit the values of `term`, which should be of size one, under a rising budget."""
    values = np.asarray(term.values[:, 0])
    objective = Objective((dictionary.prepared(term),), to_device([1]))
    state = _begin(objective, dictionary, capacity, key)
    found, mean = [Witness(0.0, values)], np.zeros_like(values)
    best = Pursuit(found, state.iterate.combination, 1.0, 0.0)
    budget, waited = 0.0, 0
    for number in range(MOST_ROUNDS):
        fit, residual = state.iterate.combination, state.iterate.residual[0]
        errors, index = np.asarray(residual.values)[:, 0], np.array(number)
        atoms, supremum = _search(dictionary, residual, errors, fit, key, index)
        if not supremum > 0:
            break
        # Successive residuals overshoot at different atoms, so their mean overshoots less.
        latest = errors / float(supremum)
        mean = FORGETTING * mean + latest
        averaged = mean / float(_search(dictionary, residual, mean, fit, key, index)[1])
        weights = max(latest, averaged, key=lambda g: g @ values) / len(values)
        estimate, held = float(weights @ values), errors @ (values - errors)

        waited += 2 if fit.count > 0.95 * capacity else 1
        if estimate > (1 + STALL) * found[-1].estimate:
            waited = 0
        if estimate > found[-1].estimate:
            found.append(Witness(estimate, weights))
            missing = errors @ errors / held - HELD_BACK if held > 0 else 0
            norm = max(estimate, budget * (1 + min(EXTRAPOLATION * missing, 3)))
            best = Pursuit(found, fit, float(np.sqrt(errors @ errors / (values @ values))), norm)
        if waited >= PATIENCE:
            break
        budget = (1 - HELD_BACK) * found[-1].estimate
        state = _solved(objective, dictionary, state, atoms, to_device([budget]))
    return best


@engine_jit
def _begin(
    objective: Objective, dictionary: Dictionary, capacity: int, key: PRNGKeyArray
) -> Corrected:
    atoms = jnp.zeros_like(jax.eval_shape(lambda: dictionary.sample(1, objective.dimension, key)))
    return Corrected.of(
        objective, dictionary, Combination(atoms, jnp.zeros((1, 1)), jnp.int32(0)), capacity
    )


@engine_jit
def _search(
    dictionary: Dictionary,
    rule: Term,
    values: Array,
    chosen: Combination,
    key: PRNGKeyArray,
    number: Array,
) -> tuple[Array, Array]:
    """Candidates for `values`, and the largest correlation among them and the chosen atoms."""
    residual, key = (rule.with_values(values[:, None]),), jax.random.fold_in(light_key(key), number)
    atoms = dictionary.strongest(residual, chosen, CANDIDATES, key)
    known = jnp.where(chosen.in_use[:, None], chosen.atoms, atoms[:1])
    return atoms, jnp.abs(dictionary.correlate(jnp.concatenate([atoms, known]), residual)).max()


@engine_jit
def _solved(
    objective: Objective, dictionary: Dictionary, state: Corrected, atoms: Array, budget: Array
) -> Corrected:
    chosen = state.iterate.combination
    width = len(chosen.atoms) // 4
    room = jnp.maximum(len(chosen.atoms) - chosen.count, width // 3)
    return state.with_best_of(objective, dictionary, atoms, budget, width, room, True)
