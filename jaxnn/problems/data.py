"""Fitting scattered data."""

import functools
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import is_traced, to_device
from jaxnn.core.data import checked_data, checked_weights
from jaxnn.core.linear_algebra import matmul
from jaxnn.dictionaries.terms import Term
from jaxnn.problems.objective import Objective, natural_scale, scaled_objective
from jaxnn.problems.problem import Frame, Problem, Split, points_for


class DataProblem(Problem):
    """The root-mean-square distance to values `y` at points `x`, with optional sample `weights`.

    `validation` is the share of the rows to hold out, or a separate pair (x, y). By default a
    fifth is held out of small data sets, and a falling share of large ones.
    """

    data: Term
    given_validation: Term | None
    held_out: int = eqx.field(static=True)
    output_shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, x: Any, y: Any, *, weights: Any = None, validation: Any = None) -> None:
        x, y = checked_data(x, y)
        weights = checked_weights(weights, len(x))
        if not is_traced(weights) and not weights.all():
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
        self.data, self.output_shape = _term(x, y, weights), y.shape[1:]
        self.given_validation, self.held_out = None, 0
        if isinstance(validation, tuple | list) and len(validation) == 2:
            x_held, y_held = checked_data(validation[0], validation[1], like=(x, y))
            self.given_validation = _term(x_held, y_held, np.ones(len(x_held)))
        else:
            self.held_out = _held_out_count(validation, len(x))

    @property
    def dimension(self) -> int:
        return self.data.points.shape[1]

    @property
    def most_neurons(self) -> int:
        return len(self.data.weights)

    def rows(self, capacity: int) -> int:
        # Data may be noisy and clustered, so take four times what a Sobol rule would need.
        return min(len(self.data.weights) - self.held_out, 4 * points_for(capacity, self.dimension))

    def splits(self, capacities: Sequence[int], key: PRNGKeyArray) -> Iterator[Split]:
        sizes = tuple(self.rows(capacity) for capacity in capacities)
        frame, trainings, validation, complete = _split(self, sizes, key)
        for size in sizes:
            left_some_out = size < len(self.data.weights)
            yield Split(
                frame, trainings[size], validation, None, complete if left_some_out else None
            )


def _term(x: Any, y: Any, weights: Any) -> Term:
    return Term(to_device(x), to_device(weights), to_device(y.reshape(len(y), -1)))


def _held_out_count(validation: Any, count: int) -> int:
    if validation is None:
        return min(round(min(count / 5, 30 * count**0.5)) or 1, count - 1)
    if not isinstance(validation, numbers.Real):
        raise TypeError(f"validation must be a share or a pair (x, y), got {validation!r:.80}")
    if not 0 <= float(validation) < 1:
        raise ValueError(f"validation must be a share in [0, 1), got {validation}")
    return min(int(np.ceil(float(validation) * count)), count - 1)


@functools.partial(jax.jit, static_argnames="sizes")
def _split(
    problem: DataProblem, sizes: tuple[int, ...], key: PRNGKeyArray
) -> tuple[Frame, dict[int, Objective], Objective, Objective]:
    data, held_out = problem.data, problem.held_out
    center, scale = _coordinates(lax.stop_gradient(data))
    output_scale = natural_scale(data)
    order = _shuffle_keeping_duplicates(lax.stop_gradient(data), key)

    def objective(term: Term, rows: Any = slice(None)) -> Objective:
        term = jax.tree.map(lambda leaf: leaf[rows], term)
        term = term.with_weights(term.weights / term.weights.sum())
        return scaled_objective((term.in_coordinates(center, scale),), output_scale)

    trainings = {size: objective(data, order[held_out : held_out + size]) for size in sizes}
    if problem.given_validation is not None:
        validation = objective(problem.given_validation)
    else:
        validation = objective(data, order[:held_out]) if held_out else trainings[sizes[-1]]
    frame = Frame(center, scale, jnp.ones((), center.dtype), problem.output_shape)
    return frame, trainings, validation, objective(data)


def _coordinates(data: Term) -> tuple[Array, Array]:
    """Each column centred and brought to one spread, and then all points into the unit ball."""
    columns = data.with_values(data.points - data.points[:1])
    center = data.points[0] + matmul(data.weights / data.weights.sum(), columns.values)
    spread = natural_scale(columns)
    radii = jnp.sum(((data.points - center[None, :]) / spread[None, :]) ** 2, axis=1)
    radius = jnp.sqrt(jnp.where(data.weights > 0, radii, 0).max())
    # A constant column says nothing about its effect, so the network must not depend on it.
    constant = (columns.values == 0).all(axis=0)
    return center, jnp.where(constant, jnp.finfo(center.dtype).max ** 0.5, spread * radius)


def _shuffle_keeping_duplicates(data: Term, key: PRNGKeyArray) -> Array:
    """A random order in which equal rows are neighbours, so that none validates its own twin."""
    rows = jnp.concatenate([data.points, data.values], axis=1)
    words = lax.bitcast_convert_type(rows, jnp.uint32).reshape(len(rows), -1)
    multipliers = np.random.default_rng(0).integers(2**32, size=(2, 1, words.shape[1])) | 1
    mixed = words[None] * multipliers.astype(np.uint32)
    hashes = jnp.sum((mixed ^ (mixed >> 15)) * np.uint32(0x2C1B3C6D), axis=2, dtype=jnp.uint32)
    index = jnp.arange(len(rows))
    # Rows meet in a hash table; those that only share a slot differ in the second hash.
    slots = hashes[0] % np.uint32(4 * len(rows))
    first = jnp.full(4 * len(rows), len(rows)).at[slots].min(index)[slots]
    first = jnp.where(hashes[1][first] == hashes[1], first, index)
    return jnp.argsort(jax.random.bits(key, (len(rows),), jnp.uint32)[first])
