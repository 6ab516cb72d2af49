"""The atoms that a stage starts from."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxnn.core.checks import device_integer, is_traced, to_device
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.schedule import SMALLEST_CAPACITY
from jaxnn.greedy.stage import Stage
from jaxnn.problems.objective import Objective

# Polynomials that may not be needed get at most one neuron in three and one row in this many.
ROWS_PER_POLYNOMIAL = 24


def first_combination(stage: Stage, neurons: int) -> Combination:
    """The dictionary's polynomials if they are few, else its constants, else nothing.

    With them in the span, correlations rank atoms by their kinks rather than their smooth parts.
    """
    atoms = _first_atoms(stage, neurons)
    return _unweighted(atoms, max(len(atoms), SMALLEST_CAPACITY), stage.training.outputs)


def polynomials_if_exact(stage: Stage, start: Combination, neurons: int) -> Combination:
    """`start`, or all the dictionary's polynomials if they fit and the target is one.

    A large polynomial basis would waste neurons on any other target.
    """
    atoms = _polynomials(stage, min(neurons // 2, stage.capacity))
    if atoms is None or len(atoms) <= len(_first_atoms(stage, neurons)):
        return start
    exact = _spans_target(stage.training, stage.dictionary, to_device(atoms))
    polynomials = _unweighted(atoms, max(len(atoms), len(start.atoms)), stage.training.outputs)
    if not is_traced(exact):
        return polynomials if exact else start
    start = start.with_capacity(len(polynomials.atoms))
    return either(exact, polynomials, start)


def _first_atoms(stage: Stage, neurons: int) -> np.ndarray:
    most = max(min(neurons // 2, SMALLEST_CAPACITY), min(neurons, stage.capacity) // 3)
    atoms = _polynomials(stage, min(most, stage.training.rows // ROWS_PER_POLYNOMIAL))
    if atoms is not None:
        return atoms
    sample = lambda key: stage.dictionary.sample(1, stage.training.dimension, key)
    return np.zeros((0, jax.eval_shape(sample, stage.key).shape[1]))


def _polynomials(stage: Stage, most: int) -> np.ndarray | None:
    if not stage.method.starts_from_polynomials:
        return None
    return stage.dictionary.polynomial_atoms(stage.training.dimension, most)


def _unweighted(atoms: np.ndarray, slots: int, outputs: int) -> Combination:
    padded = np.pad(atoms, ((0, slots - len(atoms)), (0, 0)))
    count = device_integer(len(atoms))
    return Combination(to_device(padded), to_device(np.zeros((slots, outputs))), count)


@eqx.filter_jit
def _spans_target(objective: Objective, dictionary: Dictionary, atoms: Array) -> Bool[Array, ""]:
    """Whether `atoms` reproduce the target to half the digits, judged on a few points."""
    few = objective.thinned(4 * len(atoms) + 128)
    target = few.target_columns()
    columns = jnp.concatenate([few.columns(dictionary, atoms), target], axis=1)
    leftover = jnp.sum(jnp.linalg.qr(columns, mode="r")[len(atoms) :, len(atoms) :] ** 2, axis=0)
    matched = (leftover <= jnp.finfo(target.dtype).eps * jnp.sum(target**2, axis=0)).all()
    return matched & (sum((term.weights > 0).sum() for term in few.terms) > len(atoms))
