"""Leaving local minima: the atoms that matter least make way for new greedy choices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnn.core.checks import epsilon, is_traced
from jaxnn.core.compilation import engine_jit
from jaxnn.core.linear_algebra import diagonal, stable_cholesky
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.greedy.elimination import without_weakest
from jaxnn.greedy.refinement import Refined, Refinement, refined
from jaxnn.problems.objective import Objective

# The share of the atoms that an exchange replaces shrinks after a gain, and halves after none.
FIRST_SHARE, SHRINKING, LEAST_SHARE = 0.3, 0.85, 0.04
WORTHWHILE = 0.99**2
# No exchange starts with fewer steps left than it needs to settle.
STEPS_TO_SETTLE = 16

# ReLU^k atoms are first rebuilt through these shares of their number, in few steps at each: a
# narrow network finds good directions, and the atoms added later follow them.
GROWTH, STEPS_A_WIDTH, FEWEST_TO_REBUILD = (0.15, 0.22, 0.33, 0.5, 0.7), 8, 48

Regrow = Callable[[Combination, Int[Array, ""], Int[Array, ""]], Combination]
"""Greedy steps from a combination up to a number of atoms, with a seed for the search."""


class _Search(NamedTuple):
    """`phase` counts the widths of `GROWTH`, then one round at full width, then the exchanges."""

    best: Refined
    steps_left: Int[Array, ""]
    share: Float[Array, ""]
    phase: Int[Array, ""]
    exchanging: Bool[Array, ""]
    done: Bool[Array, ""]


class _Round(NamedTuple):
    """If it `changes` the atoms, drop a `share` and regrow to `width`. Then take `steps`."""

    changes: Bool[Array, ""]
    share: Float[Array, ""]
    width: Int[Array, ""]
    steps: Int[Array, ""]


def refined_with_exchanges(
    task: Refinement,
    start: Combination,
    goal: Array,
    regrow: Regrow,
    watch: Callable[[Refined], None],
) -> Refined:
    """Refine until it slows, exchange, and repeat; then spend the steps left on the best result.

    Exchanges end once the relative error meets `goal`. `watch` is called after each eager step.
    """

    def one_round(search: _Search) -> _Search:
        best, plan = search.best.combination, _planned(search, start.count)

        def exchanged() -> Combination:
            return regrow(_weeded(task, best, plan.share), plan.width, search.steps_left)

        if is_traced(search):
            begin = lax.cond(plan.changes, exchanged, lambda: best)
        else:
            begin = exchanged() if plan.changes else best
        seen = lambda found: watch(_better(_better(found, search.best), given))
        # Smooth atoms gain little a step but go on gaining, so they are left until they stall.
        hasty = search.exchanging & (not task.dictionary.needs_all_digits)
        found, steps = refined(task, begin, plan.steps, hasty, seen)
        return _after(search, found, steps, task, goal)

    search, given = _first(task, start)
    if is_traced(search):
        search = lax.while_loop(lambda search: ~search.done, one_round, search)
    while not is_traced(search) and not search.done:
        search = one_round(search)
    return _better(search.best, given)


@jax.jit
def _better(new: Refined, old: Refined) -> Refined:
    return either(new.errors.sum() < old.errors.sum(), new, old)


@eqx.filter_jit
def _first(task: Refinement, start: Combination) -> tuple[_Search, Refined]:
    """The search, and what it must beat: a rebuilt network may come out worse than `start`."""
    unknown = jnp.full_like(start.coefficients[0], jnp.inf)
    share, no = jnp.asarray(FIRST_SHARE, unknown.dtype), jnp.array(False)
    may_rebuild = type(task.training) is Objective and not task.dictionary.needs_all_digits
    rebuilds = may_rebuild & (start.count >= FEWEST_TO_REBUILD)
    errors = task.validation.squared_errors(task.dictionary, start) if may_rebuild else unknown
    phase = jnp.where(rebuilds, 0, len(GROWTH)).astype(task.steps.dtype)
    search = _Search(Refined(start, unknown, no), task.steps, share, phase, ~no, no)
    return search, Refined(start, errors, no)


@jax.jit
def _planned(search: _Search, full: Array) -> _Round:
    growing, count = search.phase < len(GROWTH), search.best.combination.count
    grown = full * jnp.asarray(GROWTH)[jnp.minimum(search.phase, len(GROWTH) - 1)]
    at_full_width = (search.phase == len(GROWTH)) & (count == full)
    first_cut = (search.phase == 0) * (1 - GROWTH[0])
    share = jnp.where(search.phase > len(GROWTH), search.share, first_cut)
    return _Round(
        search.exchanging & ~at_full_width,
        share.astype(search.share.dtype),
        jnp.where(growing, grown.astype(full.dtype), full),
        jnp.where(growing, STEPS_A_WIDTH, search.steps_left),
    )


@eqx.filter_jit
def _after(search: _Search, found: Refined, steps: Array, task: Refinement, goal: Any) -> _Search:
    gained = found.errors.sum() < WORTHWHILE * search.best.errors.sum()
    exchanged = search.phase > len(GROWTH)
    share = search.share * jnp.where(exchanged, jnp.where(gained, SHRINKING, 0.5), 1)
    best, steps_left = _better(found, search.best), search.steps_left - steps
    goal = jnp.maximum(lax.stop_gradient(goal), epsilon(share.dtype) ** 0.85)
    met = (best.errors <= goal**2 * task.validation.squared_norms()).all()
    exchanging = (share > LEAST_SHARE) & (steps_left >= STEPS_TO_SETTLE) & ~met
    done = ~search.exchanging | (steps_left <= 0)
    return _Search(best, steps_left, share, search.phase + 1, exchanging, done)


@engine_jit
def _weeded(task: Refinement, full: Combination, share: Array) -> Combination:
    """Without that share of its atoms, each in turn the one whose loss the others best make up."""
    used = full.in_use
    gram = task.training.gram(task.dictionary, full.atoms)
    gram = jnp.where(used[:, None] & used[None, :], gram, 0)
    # The shift keeps the digits that taking atoms out of the inverse will use up.
    shift = jnp.diag(64 * epsilon(gram.dtype) * diagonal(gram))
    dropped = jnp.floor(share * full.count).astype(full.count.dtype)
    return without_weakest(stable_cholesky(gram + shift), full, dropped)[0]
