"""Leaving local minima: the atoms that matter least make way for new greedy choices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnn.core.checks import epsilon, is_traced
from jaxnn.core.linear_algebra import diagonal, stable_cholesky
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.greedy.elimination import without_weakest
from jaxnn.greedy.refinement import Refined, Refinement, either, refined

# The share of the atoms that an exchange replaces shrinks after a gain, and halves after none.
FIRST_SHARE, SHRINKING, LEAST_SHARE = 0.3, 0.85, 0.04
WORTHWHILE = 0.99**2
# No exchange starts with fewer steps left than it needs to settle.
STEPS_TO_SETTLE = 16

Regrow = Callable[[Combination, Int[Array, ""], Int[Array, ""]], Combination]
"""Greedy steps from a combination up to a number of atoms, with a seed for the search."""


class _Search(NamedTuple):
    best: Refined
    steps_left: Int[Array, ""]
    share: Float[Array, ""]
    started: Bool[Array, ""]
    exchanging: Bool[Array, ""]
    done: Bool[Array, ""]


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
        best = search.best.combination

        def exchanged() -> Combination:
            return regrow(_weeded(task, best, search.share), best.count, search.steps_left)

        wanted = search.started & search.exchanging
        if is_traced(search):
            begin = lax.cond(wanted, exchanged, lambda: best)
        else:
            begin = exchanged() if wanted else best
        seen = lambda found: watch(_better(found, search.best))
        found, steps = refined(task, begin, search.steps_left, search.exchanging, seen)
        return _after(search, found, steps, task, goal)

    search = _first(task, start)
    if is_traced(search):
        return lax.while_loop(lambda search: ~search.done, one_round, search).best
    while not search.done:
        search = one_round(search)
    return search.best


@jax.jit
def _better(new: Refined, old: Refined) -> Refined:
    return either(new.errors.sum() < old.errors.sum(), new, old)


@eqx.filter_jit
def _first(task: Refinement, start: Combination) -> _Search:
    unknown = jnp.full_like(start.coefficients[0], jnp.inf)
    share, no = jnp.asarray(FIRST_SHARE, unknown.dtype), jnp.array(False)
    return _Search(Refined(start, unknown, no), task.steps, share, no, ~no, no)


@eqx.filter_jit
def _after(search: _Search, found: Refined, steps: Array, task: Refinement, goal: Any) -> _Search:
    gained = found.errors.sum() < WORTHWHILE * search.best.errors.sum()
    share = search.share * jnp.where(search.started, jnp.where(gained, SHRINKING, 0.5), 1)
    best, steps_left = _better(found, search.best), search.steps_left - steps
    goal = jnp.maximum(lax.stop_gradient(goal), epsilon(share.dtype) ** 0.85)
    met = (best.errors <= goal**2 * task.validation.squared_norms()).all()
    exchanging = (share > LEAST_SHARE) & (steps_left >= STEPS_TO_SETTLE) & ~met
    done = ~search.exchanging | (steps_left <= 0)
    return _Search(best, steps_left, share, jnp.array(True), exchanging, done)


@eqx.filter_jit
def _weeded(task: Refinement, full: Combination, share: Array) -> Combination:
    """Without that share of its atoms, each in turn the one whose loss the others best make up."""
    used = full.in_use
    gram = task.training.gram(task.dictionary, full.atoms)
    gram = jnp.where(used[:, None] & used[None, :], gram, 0)
    # The shift keeps the digits that taking atoms out of the inverse will use up.
    shift = jnp.diag(64 * epsilon(gram.dtype) * diagonal(gram))
    dropped = jnp.floor(share * full.count).astype(full.count.dtype)
    return without_weakest(stable_cholesky(gram + shift), full, dropped)[0]
