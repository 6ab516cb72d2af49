"""The atoms that a stage starts from."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxnn.core.checks import is_traced, to_device
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.schedule import SMALLEST_CAPACITY
from jaxnn.greedy.stage import Stage
from jaxnn.problems.objective import Objective


def first_combination(stage: Stage, neurons: int) -> Combination:
    """The dictionary's polynomials if they are few, else its constants, else nothing."""
    training = stage.training
    most = max(min(neurons // 2, SMALLEST_CAPACITY), min(neurons, stage.capacity) // 3)
    atoms = _polynomials(stage, most)
    if atoms is None:
        shape = jax.eval_shape(
            lambda key: stage.dictionary.sample(1, training.dimension, key), stage.key
        )
        atoms = np.zeros((0, shape.shape[1]))
    return _unweighted(atoms, max(len(atoms), SMALLEST_CAPACITY), training.outputs)


def polynomials_if_exact(stage: Stage, start: Combination, neurons: int) -> Combination:
    """`start`, or all the dictionary's polynomials if they now fit and the target is one.

    A large polynomial basis would waste neurons on any other target.
    """
    atoms = _polynomials(stage, min(neurons // 2, stage.capacity))
    if atoms is None or len(atoms) <= len(start.atoms):
        return start
    exact = _spans_target(stage.training, stage.dictionary, to_device(atoms))
    polynomials = _unweighted(atoms, len(atoms), stage.training.outputs)
    if not is_traced(exact):
        return polynomials if exact else start
    start = start.with_capacity(len(atoms))
    return jax.tree.map(lambda new, old: jnp.where(exact, new, old), polynomials, start)


def _polynomials(stage: Stage, most: int) -> np.ndarray | None:
    if not stage.method.starts_from_polynomials:
        return None
    return stage.dictionary.polynomial_atoms(stage.training.dimension, most)


def _unweighted(atoms: np.ndarray, slots: int, outputs: int) -> Combination:
    padded = np.pad(atoms, ((0, slots - len(atoms)), (0, 0)))
    count = jax.device_put(np.int32(len(atoms)))
    return Combination(to_device(padded), to_device(np.zeros((slots, outputs))), count)


@eqx.filter_jit
def _spans_target(objective: Objective, dictionary: Dictionary, atoms: Array) -> Bool[Array, ""]:
    """Whether `atoms` reproduce the target to half the digits, judged on a few points."""
    few = objective.thinned(2 * len(atoms) + 32)
    target = few.target_columns()
    columns = jnp.concatenate([few.columns(dictionary, atoms), target], axis=1)
    leftover = jnp.sum(jnp.linalg.qr(columns, mode="r")[len(atoms) :, len(atoms) :] ** 2, axis=0)
    matched = (leftover <= jnp.finfo(target.dtype).eps * jnp.sum(target**2, axis=0)).all()
    return matched & (few.rows > len(atoms))
