"""What a greedy run returns."""

import html
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnn.core.checks import is_traced
from jaxnn.core.status import Status


class History(eqx.Module):
    """The validation error after each round. In a traced call the last round fills the rest."""

    neurons: Int[Array, " rounds"]
    error: Float[Array, " rounds"]

    def table(self, rows: int = 10) -> str:
        """A convergence table with about that many rows, spread evenly in log(neurons)."""
        neurons, error = np.asarray(self.neurons), np.asarray(self.error)
        marks = np.geomspace(max(neurons[0], 1), max(neurons[-1], 1), rows).round()
        shown = np.unique(np.searchsorted(neurons, marks, side="right").clip(1) - 1)
        with np.errstate(all="ignore"):
            orders = -np.diff(np.log(error[shown])) / np.diff(np.log(neurons[shown]))
        lines = [f"{'neurons':>8} {'error':>10} {'order':>6}"]
        for row, order in zip(shown, [np.nan, *orders], strict=True):
            rate = f"{order:6.2f}" if np.isfinite(order) else ""
            lines.append(f"{neurons[row]:8d} {error[row]:10.2e} {rate}".rstrip())
        return "\n".join(lines)


class Solution(eqx.Module):
    """A network with its error.

    `error` is absolute, in the problem's norm, and measured on points that were not fitted;
    `relative_error` divides it by the norm of the target. `neurons` counts those in use.
    `status` says why the run ended, and `success` whether it met `rtol`, if one was given.
    `l1_norm` is the sum of |a_i| for each output, with the atoms as the dictionary defines them.
    """

    network: Any
    error: Float[Array, ""]
    relative_error: Float[Array, ""]
    neurons: Int[Array, ""]
    history: History
    status: Status
    success: Bool[Array, ""]
    l1_norm: Float[Array, "..."]

    def __repr__(self) -> str:
        if is_traced(self.error) or np.ndim(self.error):
            return f"Solution(neurons={self.neurons}, error={self.error})"
        return (
            f"Solution({int(self.neurons)} neurons, error {float(self.error):.3g}, "
            f"relative {float(self.relative_error):.3g}: {self.status})"
        )

    def _repr_html_(self) -> str:
        table = "" if np.ndim(self.error) else f"<pre>{self.history.table()}</pre>"
        return f"<p>{html.escape(repr(self))}</p>{table}"


def network_of(source: Any) -> Any:
    """The network of a `Solution`, and anything else as it is."""
    return source.network if isinstance(source, Solution) else source


class ConvergenceError(RuntimeError):
    """A run missed its `rtol` or broke down. `solution` holds the best that it found."""

    def __init__(self, message: str, solution: Solution) -> None:
        super().__init__(message, solution)
        self.solution = solution

    def __str__(self) -> str:
        return self.args[0]
