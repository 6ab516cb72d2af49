"""Compiling a function of optimisers and losses without keeping them alive."""

import weakref
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax


def weak_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `eqx.filter_jit`, but code compiled for a function among the arguments dies with it.

    Every Optax optimiser is a fresh closure, so a strong cache would grow with each one.
    """
    compiled: dict[tuple[tuple[int, int], ...], Callable[..., Any]] = {}

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        weak = {index: leaf for index, leaf in enumerate(leaves) if _is_held_weakly(leaf)}
        key = tuple((index, id(leaf)) for index, leaf in weak.items())
        if key not in compiled:
            forget = lambda _: compiled.pop(key, None)
            references = {index: weakref.ref(leaf, forget) for index, leaf in weak.items()}
            compiled[key] = _compile(function, references)
        others = [None if index in weak else leaf for index, leaf in enumerate(leaves)]
        return compiled[key](structure, others)

    return call


def _is_held_weakly(leaf: Any) -> bool:
    return not eqx.is_array(leaf) and type(leaf).__weakrefoffset__ != 0


def _compile(function: Callable[..., Any], references: dict[int, Any]) -> Callable[..., Any]:
    def restored(static: Any, arrays: list[Any]) -> Any:
        structure, constants = static
        leaves = [b if a is None else a for a, b in zip(arrays, constants, strict=True)]
        for index, reference in references.items():
            leaves[index] = reference()
        return function(*jax.tree.unflatten(structure, leaves))

    restored.__name__ = function.__name__
    jitted = jax.jit(restored, static_argnums=0)

    def call(structure: Any, leaves: list[Any]) -> Any:
        arrays, constants = eqx.partition(leaves, eqx.is_array)
        return jitted((structure, tuple(constants)), arrays)

    return call
