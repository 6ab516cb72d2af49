"""From the record of a finished search to a `Solution` in the user's units."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.core.checks import is_traced
from jaxnn.core.compilation import engine_jit
from jaxnn.core.linear_algebra import safe_sqrt
from jaxnn.core.status import Outcome, Status
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.solution import History, Solution
from jaxnn.greedy.tracker import Tracker
from jaxnn.problems.error import scaled_root
from jaxnn.problems.problem import Split


def report(
    split: Split,
    dictionary: Dictionary,
    final: Combination,
    tracker: Tracker,
    rtol: Float[Array, ""],
    neurons: int,
) -> Solution:
    """The solution with the atoms of `final`. A tolerance of zero stands for none."""
    solution = _measured(split._replace(complete=None), dictionary, final, tracker, rtol)
    combination, frame = solution.network, split.frame
    if not is_traced(solution):
        # Trimming on the host compiles nothing for each new length.
        combination, history, rounds = jax.device_get(
            (combination, solution.history, tracker.rounds)
        )
        neurons = max(int(combination.count), 1)
        history = jax.device_put(jax.tree.map(lambda column: column[:rounds], history))
        solution = dataclasses.replace(solution, history=history)
    else:
        combination = combination.with_capacity(neurons)
    coefficients = combination.coefficients[:neurons].reshape(neurons, *frame.output_shape)
    network = dictionary.network(
        combination.atoms[:neurons], coefficients, frame.center, frame.scale
    )
    return dataclasses.replace(solution, network=network)


@engine_jit
def _measured(
    split: Split, dictionary: Dictionary, final: Combination, tracker: Tracker, rtol: Array
) -> Solution:
    """A solution that has `final`, in the user's units, in place of its network."""
    output_scale = split.training.output_scale
    measure = split.test or split.validation
    errors = split.test.squared_errors(dictionary, final) if split.test else tracker.best_errors

    def in_units(squares: Array) -> Any:
        return split.frame.error_scale * scaled_root(safe_sqrt(squares) * output_scale)

    error, size = map(in_units, measure.in_norm(dictionary, final, errors))
    relative_error = error / jnp.where(error == 0, 1, size)
    outcome = tracker.outcome
    # The reported error has the last word on whether the tolerance was met.
    met = (relative_error <= rtol) & (rtol > 0)
    outcome = jnp.where(
        outcome == Outcome.TOLERANCE_MET.value, Outcome.NO_IMPROVEMENT.value, outcome
    )
    outcome = jnp.where(
        met & (outcome != Outcome.EXACT.value), Outcome.TOLERANCE_MET.value, outcome
    )
    turned_back = 5 * final.count < 4 * tracker.counts[tracker.rounds - 1]
    overfitted = turned_back & (outcome == Outcome.NEURONS_USED.value)
    outcome = jnp.where(overfitted, Outcome.NO_IMPROVEMENT.value, outcome)
    if (atoms := dictionary.atom_count(len(split.frame.center))) is not None:
        outcome = _exhausted_if_so(outcome, tracker, atoms)
    finite = jnp.isfinite(error) & jnp.isfinite(final.coefficients).all()
    outcome = jnp.where(finite, outcome, Outcome.NOT_FINITE.value)
    broke_off = (outcome == Outcome.NOT_FINITE.value) | (outcome == Outcome.INTERRUPTED.value)
    success = ~broke_off & (met | (rtol == 0))

    rounds = jnp.minimum(jnp.arange(len(tracker.counts)), tracker.rounds - 1)
    history = History(tracker.counts[rounds], jax.vmap(in_units)(tracker.errors[rounds]))
    final = dataclasses.replace(final, coefficients=final.coefficients * output_scale[None, :])
    l1_norm = jnp.abs(final.coefficients).sum(axis=0).reshape(split.frame.output_shape)
    return Solution(
        final, error, relative_error, final.count, history, Status(outcome), success, l1_norm
    )


def _exhausted_if_so(outcome: Array, tracker: Tracker, size: int) -> Array:
    """A finite dictionary has run out when all its atoms are in use, or a round added none."""
    last, before = tracker.counts[tracker.rounds - 1], tracker.counts[tracker.rounds - 2]
    ran_out = (last >= size) | ((tracker.rounds > 1) & (last == before))
    unexplained = (outcome == Outcome.NEURONS_USED.value) | (
        outcome == Outcome.NO_IMPROVEMENT.value
    )
    return jnp.where(ran_out & unexplained, Outcome.DICTIONARY_EXHAUSTED.value, outcome)
