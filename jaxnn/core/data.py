"""Checks for data sets: points, their values and their weights."""

from typing import Any

import numpy as np

from jaxnn.core.checks import finite_array, is_traced, require_resolved


def checked_points(x: Any, name: str = "x") -> Any:
    """`x` as a finite (N, d) array, not yet rounded; (N,) is N points in one dimension."""
    x = finite_array(name, x)
    if x.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (N, d), or (N,) in one dimension, got {x.shape}")
    if x.size == 0:
        raise ValueError(f"there is no data: {name} has shape {x.shape}")
    return x.reshape(len(x), -1)


def checked_data(x: Any, y: Any, like: tuple[Any, Any] | None = None) -> tuple[Any, Any]:
    """Points (N, d) and values (N,) or (N, c). A validation set must be `like` the data."""
    prefix = "validation " if like else ""
    x, y = checked_points(x, f"{prefix}x"), finite_array(f"{prefix}y", y)
    if y.ndim not in (1, 2) or len(y) != len(x) or y.size == 0:
        raise ValueError(
            f"{prefix}y must have shape ({len(x)},) or ({len(x)}, c), one row for each row of "
            f"{prefix}x, got {y.shape}"
        )
    if like and (x[0].size, y[0].size) != (like[0][0].size, like[1][0].size):
        raise ValueError(
            f"validation x and y have rows of shape {x.shape[1:]} and {y.shape[1:]}, but the data "
            f"has {like[0].shape[1:]} and {like[1].shape[1:]}"
        )
    if not like and not is_traced(x):
        # A column that is constant but for rounding would be blown up into noise.
        constant = constant_columns("x", x)
        x = np.where(constant, x[0], x) if constant.any() else x
    return x, y


def constant_columns(name: str, x: np.ndarray) -> np.ndarray:
    """Which columns vary by rounding alone. It refuses others that the precision cannot resolve."""
    lowest, highest = x.min(axis=0), x.max(axis=0)
    largest, extent = np.maximum(-lowest, highest), highest - lowest
    constant = extent <= 8 * np.finfo(np.float64).eps * largest
    require_resolved(name, largest, np.where(constant, 0, extent))
    return constant


def checked_weights(weights: Any, count: int) -> Any:
    """Sample weights as a (count,) array whose largest entry is one; None weighs all alike."""
    if weights is None:
        return np.ones(count)
    weights = finite_array("weights", weights)
    if weights.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"weights must have shape ({count},), one for each row, got {weights.shape}"
        )
    if not is_traced(weights):
        if weights.min() < 0:
            row = int(weights.argmin())
            raise ValueError(f"weights[{row}] is {weights.min()}; weights must not be negative")
        if weights.max() == 0:
            raise ValueError("there is no data: all weights are zero")
    return weights.reshape(-1) / weights.max()
