"""Steering XLA: a quick compile for large programs, and kernels that must stay apart."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from jaxnn.core.backend import on_cpu
from jaxnn.core.checks import is_traced
from jaxnn.core.threads import few_blas_threads

T = TypeVar("T")

# XLA's older CPU emitters compile many small kernels a third faster, and run them as fast.
# An unknown option is an error, so this is set only on the JAX where it was measured.
QUICK_COMPILE = (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version__.startswith("0.10.") else {}
)


def engine_jit(function: Callable[..., Any], donate: Any = "none") -> Callable[..., Any]:
    """`eqx.filter_jit`, tuned for a CPU where JAX allows it: outside any other trace."""
    nested = eqx.filter_jit(function, donate=donate)
    outermost = eqx.filter_jit(function, donate=donate, compiler_options=QUICK_COMPILE)  # type: ignore[call-overload]

    @functools.wraps(function)
    def compiled(*arguments: Any) -> Any:
        if not on_cpu() or is_traced(arguments):
            return nested(*arguments)
        with few_blas_threads():
            return jax.block_until_ready(outermost(*arguments))

    return compiled


def separately(compute: Callable[[], T]) -> T:
    """`compute()` in kernels of its own. On a CPU, XLA fuses across a barrier but not a branch.

    Fused into its users, a hash is repeated for each and in their loop shapes, which do not
    vectorise, and LLVM can take minutes over it.
    """
    if not on_cpu():  # A branch would make a card wait for its host.
        return lax.optimization_barrier(compute())
    shapes = jax.eval_shape(compute)
    unused = lambda: jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    return lax.cond(lax.optimization_barrier(jnp.array(True)), compute, unused)
