"""Compiling the engine's large programs quickly."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax

from jaxnn.core.backend import on_cpu
from jaxnn.core.checks import is_traced

# XLA's older CPU emitters compile many small kernels a third faster, and run them as fast.
# An unknown option is an error, so this is set only on the JAX where it was measured.
QUICK_COMPILE = (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version__.startswith("0.10.") else {}
)


def engine_jit(function: Callable[..., Any], donate: Any = "none") -> Callable[..., Any]:
    """`eqx.filter_jit`, with compiler options where JAX allows them: outside any other trace."""
    nested = eqx.filter_jit(function, donate=donate)
    outermost = eqx.filter_jit(function, donate=donate, compiler_options=QUICK_COMPILE)  # type: ignore[call-overload]

    @functools.wraps(function)
    def compiled(*arguments: Any) -> Any:
        return (outermost if on_cpu() and not is_traced(arguments) else nested)(*arguments)

    return compiled
