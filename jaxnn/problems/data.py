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
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import device_integer, is_traced, to_device
from jaxnn.core.data import checked_data, checked_weights
from jaxnn.core.devices import mesh_holding
from jaxnn.core.keys import light_key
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
    held_out: Array
    sizes: tuple[int, int] = eqx.field(static=True)
    output_shape: tuple[int, ...] = eqx.field(static=True)
    mesh: Mesh | None = eqx.field(static=True)

    def __init__(self, x: Any, y: Any, *, weights: Any = None, validation: Any = None) -> None:
        self.mesh = mesh_holding(x)
        x, y = checked_data(x, y)
        weights = checked_weights(weights, len(x))
        if not is_traced(weights) and not weights.all():
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
        self.data, self.output_shape = _term(x, y, weights), y.shape[1:]
        self.given_validation = None
        if isinstance(validation, tuple | list) and len(validation) == 2:
            x_held, y_held = checked_data(validation[0], validation[1], like=(x, y))
            self.given_validation, validation = _term(x_held, y_held, np.ones(len(x_held))), 0
        held_out = _held_out_count(validation, len(x))
        self.held_out = device_integer(held_out)
        most_held_out = _held_out_count(validation, _round_size(len(x))) if held_out else 0
        self.sizes = _round_size(len(x) - held_out), most_held_out

    @property
    def dimension(self) -> int:
        return self.data.points.shape[1]

    @property
    def most_neurons(self) -> int:
        return len(self.data.weights)

    @property
    def devices(self) -> Mesh | None:
        return self.mesh

    def rows(self, capacity: int) -> int:
        # Data may be noisy and clustered, so take four times what a Sobol rule would need.
        return min(self.sizes[0], 4 * points_for(capacity, self.dimension))

    def splits(self, capacities: Sequence[int], key: PRNGKeyArray) -> Iterator[Split]:
        sizes = tuple(self.rows(capacity) for capacity in capacities)
        frame, trainings, validation, complete = _split(self, sizes, key)
        for size in sizes:
            left_some_out = size < self.sizes[0] or self.sizes[1] > 0
            rest = complete if left_some_out else None
            yield Split(frame, trainings[size], validation, None, rest)


def _round_size(count: int) -> int:
    """Rows are padded to one of a few sizes, so that similar data sets share compiled code."""
    step = 1 << max((count - 1).bit_length() - (4 if count > 2048 else 0), 7)
    return -(-count // step) * step


def _term(x: Any, y: Any, weights: Any) -> Term:
    spare = _round_size(len(x)) - len(x)

    def padded(array: Any, mode: Any) -> Array:
        pad: Any = jnp.pad if is_traced(array) else np.pad
        return to_device(pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1), mode))

    return Term(
        padded(x, "edge"), padded(weights, "constant"), padded(y.reshape(len(y), -1), "edge")
    )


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
    data, held_out = lax.optimization_barrier((problem.data, problem.held_out))  # No folding.
    center, scale = _coordinates(lax.stop_gradient(data))
    output_scale = natural_scale(data)
    order = _shuffle_keeping_duplicates(lax.stop_gradient(data), key)

    def objective(term: Term) -> Objective:
        term = term.with_weights(term.weights / term.weights.sum())
        return scaled_objective((term.in_coordinates(center, scale),), output_scale)

    def part(first: Any, size: int, end: Any) -> Objective:
        places = first + jnp.arange(size)
        term = jax.tree.map(lambda leaf: leaf[order[jnp.minimum(places, end - 1)]], data)
        return objective(term.with_weights(jnp.where(places < end, term.weights, 0)))

    trainings = {size: part(held_out, size, len(order)) for size in sizes}
    if problem.given_validation is not None:
        validation = objective(problem.given_validation)
    elif problem.sizes[1]:
        validation = part(0, problem.sizes[1], held_out)
    else:
        validation = objective(data)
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
    """A random order in which equal rows are neighbours, so that none validates its own twin.

    Rows without weight come last.
    """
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
    priorities = jax.random.bits(light_key(key), (len(rows),), jnp.uint32)[first] >> 1
    return jnp.argsort(jnp.where(data.weights > 0, priorities, np.uint32(2**31)))
