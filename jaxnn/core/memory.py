"""The memory limit that requests are checked against before any long work."""

import os

from jaxnn.core.checks import float_dtype

MEMORY_VARIABLE = "JAXNN_MEMORY_GB"
DEFAULT_MEMORY_GB = 8.0


def memory_limit() -> float:
    """The bytes that one call may plan to use."""
    return float(os.environ.get(MEMORY_VARIABLE, DEFAULT_MEMORY_GB)) * 1e9


def require_memory(request: str, numbers: int) -> None:
    """Refuse a `request` that needs more floating-point `numbers` than the limit holds."""
    size = min(numbers * float_dtype().itemsize, 10**300)
    if size > memory_limit():
        raise ValueError(
            f"{request} needs about {size / 1e9:.3g} GB of memory, and the limit is "
            f"{memory_limit() / 1e9:.3g} GB. Ask for less, or set the environment variable "
            f"{MEMORY_VARIABLE} to the memory that you have"
        )
