"""Evaluating a user's function of one point on many points."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import (
    ENABLE_X64,
    float_dtype,
    is_traced,
    out_of_range,
    real_array,
    to_device,
)
from jaxnn.core.sums import chunk_length, map_over_points

# One batch length for every rule means that a target's operations compile once.
EAGER_BATCH = 8192
# A guess at the numbers that a function needs for one point.
SCRATCH = 256
# From this many batches on, compiling a function is quicker than running it step by step.
BATCHES_WORTH_COMPILING = 12
NOT_TRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class HostFunction:
    """Marks a NumPy routine, such as a simulator, that JAX cannot trace.

    `function` gets a float64 array: one point (d,), or with `batched=True` many, (N, d).
    It cannot be differentiated, nor used under `jit` or `vmap`.
    """

    def __init__(self, function: Callable[[np.ndarray], Any], batched: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"HostFunction needs a callable, got {function!r:.80}")
        self.function = function
        self.batched = batched

    def __call__(self, point: Any) -> np.ndarray:
        return self.on_points(np.asarray(point, np.float64)[None])[0]

    def on_points(self, points: np.ndarray, name: str = "f") -> np.ndarray:
        """The values at (N, d) points; it stops at the first that is not finite."""
        if self.batched:
            values = real_array(name, self.function(points.copy()))
            if values.shape[:1] != points.shape[:1]:
                raise ValueError(
                    f"{name} is batched, so {len(points)} points need values of shape "
                    f"({len(points)},) or ({len(points)}, c), got {values.shape}"
                )
            return _require_finite(name, points, values)
        rows = [
            _require_finite(name, point[None], real_array(name, self.function(point.copy()))[None])
            for point in points
        ]
        return np.concatenate(rows)

    def remembering(self) -> "HostFunction":
        """The same function, calling the routine at most once for each distinct point."""
        known: dict[bytes, np.ndarray] = {}

        def look_up(points: np.ndarray) -> np.ndarray:
            keys = [point.tobytes() for point in points]
            new = {key: row for row, key in enumerate(keys) if key not in known}
            if new:
                known.update(zip(new, self.on_points(points[list(new.values())]), strict=True))
            return np.stack([known[key] for key in keys])

        return HostFunction(look_up, batched=True)


def on_points(function: Any, points: Float[Array, "N d"], *extras: Array, name: str = "f") -> Array:
    """`function(point, *extra)` for each row, with a clear error for a value that is not finite."""
    if isinstance(function, HostFunction):
        if is_traced(points):
            raise TypeError(
                f"{name} is a HostFunction, which cannot run under jit or vmap: "
                "make this call eagerly, or write the function with jax.numpy"
            )
        return to_device(function.on_points(np.asarray(points, np.float64), name))
    batched = traceable(function, name)
    if is_traced(points, extras):
        if extras:
            return batched(points, *extras)
        return map_over_points(batched, points, SCRATCH)
    host = [np.asarray(array) for array in (points, *extras)]
    length = max(EAGER_BATCH, chunk_length(SCRATCH))
    if 2 * len(points) <= 3 * length:  # A batch costs milliseconds, however short it is.
        length = len(points)
    if len(points) >= BATCHES_WORTH_COMPILING * length:
        batched = jax.jit(jax.ensure_compile_time_eval()(batched))
    parts = [
        batched(*(jax.device_put(array[start : start + length]) for array in host))
        for start in range(0, len(points), length)
    ]
    if is_traced(parts):
        return jnp.concatenate(parts)
    return to_device(_require_finite(name, host[0], np.concatenate(parts)))


def on_point_sets(function: Any, sets: Sequence[Float[Array, "N d"]]) -> list[Any]:
    """`on_points` for each set. Small sets share one call, since it is calls that take the time."""
    lengths = [len(points) for points in sets]
    if is_traced(sets) or sum(lengths) > 2 * EAGER_BATCH:
        return [on_points(function, points) for points in sets]
    joined: Any = np.concatenate(sets)
    values = on_points(function, joined)
    xp: Any = jnp if is_traced(values) else np
    return xp.split(xp.asarray(values), np.cumsum(lengths)[:-1])


def traceable(function: Any, name: str = "f") -> Callable[..., Array]:
    """`jax.vmap(function)` with real floating-point values, and errors that name the cause."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of one point, got {function!r:.80}")

    def at_point(point: Array, *extras: Array) -> Array:
        try:
            with jax.default_matmul_precision("highest"):  # Keeps TF32 out of the target.
                value = function(point, *extras)
        except NOT_TRACEABLE as cause:
            raise TypeError(
                f"JAX cannot trace {name}: write it with jax.numpy (jnp.where in place of if), "
                f"or pass jaxnn.HostFunction({name})"
            ) from cause
        return to_device(real_array(f"the value of {name}", value))

    return jax.vmap(at_point)


def require_indices_in_range(function: Any, dimension: int, name: str = "f") -> None:
    """Refuse a function that reads past the end of its point, which JAX clamps in silence."""
    if isinstance(function, HostFunction) or not callable(function):
        return
    try:
        with np.errstate(all="ignore"):
            jax.eval_shape(lambda: function(np.ones(dimension, float_dtype()).view(_StrictPoint)))
    except _IndexPastEnd as cause:
        raise ValueError(
            f"{name} reads x[{cause}], but the domain has dimension {dimension}"
        ) from None
    except Exception:  # Any other fault is reported by the real evaluation.
        return


class _IndexPastEnd(Exception):
    pass


class _StrictPoint(np.ndarray):
    def __iter__(self) -> Any:
        return iter(np.asarray(self))

    def __getitem__(self, index: Any) -> Any:
        last = index[-1] if isinstance(index, tuple) and index[:1] == (...,) else index
        if isinstance(last, int) and self.ndim == 1 and not -len(self) <= last < len(self):
            raise _IndexPastEnd(last)
        return super().__getitem__(index)


def _require_finite(name: str, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    bad = out_of_range(values)
    if bad.any():
        row = int(np.argwhere(bad)[0, 0])
        remedy = f"; if that is float32 overflow, {ENABLE_X64}" * (float_dtype() == np.float32)
        raise ValueError(
            f"{name} is {values[row]} at x = {points[row].tolist()}; "
            f"it must be finite on the whole domain{remedy}"
        )
    return values
