"""Convergence studies: errors over sizes and keys, with fitted rates beside the theory."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxnn.core.checks import random_key, whole_number
from jaxnn.greedy.solution import Solution

Run = Callable[[int, PRNGKeyArray], Any]


@dataclasses.dataclass(frozen=True)
class Series:
    """One method's `errors` and the `unknowns` that it used, each of shape (sizes, keys).

    The root-mean-square error falls like unknowns^-rate, give or take `uncertainty`, one standard
    error. That is the larger of the scatter about the line and the scatter between keys.
    """

    unknowns: np.ndarray
    errors: np.ndarray
    rate: float
    uncertainty: float
    theory: float | None

    @property
    def slope(self) -> float:
        """The slope on logarithmic axes, which is minus the rate."""
        return -self.rate


class Study(dict[str, Series]):
    """The `Series` of each method by name. It prints as a table."""

    def table(self) -> str:
        """Unknowns and root-mean-square errors by size, then the rates and the theory."""
        columns = [["", *[""] * len(next(iter(self.values())).errors), "rate", "theory"]]
        for name, series in self.items():
            pairs = zip(series.unknowns.mean(axis=1), _rms(series.errors), strict=True)
            cells = [f"{unknowns:.0f}: {error:.2e}" for unknowns, error in pairs]
            theory = "" if series.theory is None else f"{series.theory:.2f}"
            columns.append([name, *cells, f"{series.rate:.2f} +- {series.uncertainty:.2f}", theory])
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))

    __repr__ = table


def convergence_study(
    methods: Run | Mapping[str, Run],
    sizes: Sequence[int],
    *,
    keys: int = 3,
    key: PRNGKeyArray | None = None,
    theory: float | Mapping[str, float] | None = None,
) -> Study:
    """Run each method at each size with `keys` keys, and fit the rate at which its error falls.

    A method is a function of (n, key) that returns an error, a pair (unknowns, error), or a
    `Solution`. Pass one, which gets the name "error", or a dict of them. `theory` is the expected
    rate, or a dict of rates by name; see `theoretical_rate`.

    >>> round(convergence_study(lambda n, key: 3 / n**2, [1, 10, 100])["error"].rate, 6)
    2.0
    """
    named = dict(methods) if isinstance(methods, Mapping) else {"error": methods}
    if not named or not all(map(callable, named.values())):
        raise TypeError(f"methods must be a function of (n, key) or a dict of them, got {methods}")
    sizes = [whole_number("each of sizes", size) for size in sizes]
    if len(set(sizes)) < 3:
        raise ValueError(f"a rate and its uncertainty need three different sizes, got {sizes}")
    expected = theory if isinstance(theory, Mapping) else dict.fromkeys(named, theory)
    if unknown := set(expected) - set(named):
        raise ValueError(f"theory names {sorted(unknown)}, but the methods are {list(named)}")
    all_keys = jax.random.split(random_key(key), (len(sizes), whole_number("keys", keys)))
    study = Study()
    for name, run in named.items():
        rows = zip(sizes, all_keys, strict=True)
        results = np.array([[_measure(name, run, n, key) for key in row] for n, row in rows])
        unknowns, errors = results[..., 0], results[..., 1]
        study[name] = Series(unknowns, errors, *_fitted(unknowns, errors), expected.get(name))
    return study


def _measure(name: str, run: Run, size: int, key: PRNGKeyArray) -> tuple[float, float]:
    result = run(size, key)
    if isinstance(result, Solution):
        result = (result.neurons, result.error)
    unknowns, error = result if isinstance(result, tuple) else (size, result)
    if not 0 <= float(error) < np.inf:
        raise ValueError(f"method {name!r} gave the error {error} at size {size}")
    return float(unknowns), float(error)


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(errors, axis=1) / np.sqrt(errors.shape[1])


def _fitted(unknowns: np.ndarray, errors: np.ndarray) -> tuple[float, float]:
    """The rate and its standard error; NaN if a method was exact or never changed its size."""
    from scipy.stats import linregress  # Slow to import.

    if not (errors.all() and unknowns.all() and np.ptp(unknowns.mean(axis=1))):
        return np.nan, np.nan
    x = np.log(unknowns.mean(axis=1))
    line = linregress(x, np.log(_rms(errors)))
    by_key = np.polyfit(x, np.log(errors), 1)[0]
    between_keys = np.sqrt(by_key.var() / max(len(by_key) - 1, 1))
    return -float(line.slope), float(max(line.stderr, between_keys))
