"""Why a run ended, as a value that can live inside `jit` and `vmap`."""

import enum
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Int

from jaxnn.core.checks import ENABLE_X64, is_traced


class Outcome(enum.IntEnum):
    """The codes that a `Status` holds."""

    RUNNING = 0
    TOLERANCE_MET = 1
    NEURONS_USED = 2
    EXACT = 3
    PRECISION_FLOOR = 4
    NO_IMPROVEMENT = 5
    NOT_FINITE = 6
    INTERRUPTED = 7
    BUDGET_TOO_SMALL = 8
    DICTIONARY_EXHAUSTED = 9


ADVICE = {
    Outcome.RUNNING: "still running",
    Outcome.TOLERANCE_MET: "the tolerance was met",
    Outcome.NEURONS_USED: "all the neurons allowed were used; raise neurons for a smaller error",
    Outcome.EXACT: f"reproduced to rounding; if this is float32, {ENABLE_X64} for more digits",
    Outcome.PRECISION_FLOOR: (
        f"rounding stops the error from falling; if this is float32, {ENABLE_X64} to go further"
    ),
    Outcome.NO_IMPROVEMENT: (
        "more neurons stopped helping on held-out points; more data, evaluations or quadrature "
        "points would be needed to go further"
    ),
    Outcome.NOT_FINITE: "a NaN or infinite value turned up; check the inputs and the target",
    Outcome.INTERRUPTED: "interrupted; this is the best network so far",
    Outcome.BUDGET_TOO_SMALL: (
        "the coefficient budget is too small to reach the target; raise l1_bound, for which "
        "variation_norm gives the size"
    ),
    Outcome.DICTIONARY_EXHAUSTED: (
        "the dictionary is exhausted: no atom that is left lowers the error; add atoms to it"
    ),
}


class Status(eqx.Module):
    """An array of `Outcome` codes. It prints as advice, and `==` compares it with an outcome."""

    code: Int[Array, "..."]

    def __eq__(self, other: Any) -> Any:
        return self.code == (other.code if isinstance(other, Status) else other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.code, dtype)

    @property
    def name(self) -> str:
        """The name of the outcome of one finished run."""
        return Outcome(int(self.code)).name

    def __str__(self) -> str:
        if is_traced(self.code):
            return "traced"
        return " | ".join(ADVICE[Outcome(code)] for code in np.unique(self.code))

    def __repr__(self) -> str:
        return f"Status({self})"
