"""Changing the precision of parameters, when the user asks for it."""

from typing import Any

import numpy as np


def precision(dtype: Any) -> np.dtype:
    """`dtype` as float32 or float64."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, got {dtype!r}")
    return np.dtype(dtype)


def rounded(name: str, array: Any, dtype: np.dtype) -> np.ndarray:
    """The parameter called `name` in `dtype`, unless that would turn a number into infinity."""
    array, largest = np.asarray(array, np.float64), float(np.finfo(dtype).max)
    if name == "scale":
        # A huge scale only says that the network ignores that input.
        array = np.clip(array, -largest, largest)
    if (np.isfinite(array) & (np.abs(array) > largest)).any():
        raise ValueError(f"{name} holds {np.abs(array).max():.3g}, which is too large for {dtype}")
    return array.astype(dtype)
