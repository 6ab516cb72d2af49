"""The exponents that theory gives for the error of n neurons, or of n unknowns."""

from collections.abc import Callable

from jaxnn.core.checks import positive_number, whole_number


def _variation(d: int, k: int, m: int, s: float) -> float:
    return 1 / 2 + (2 * (k - m) + 1) / (2 * d)


def _barron(d: int, k: int, m: int, s: float) -> float:
    if s < m + 1 / 2:
        raise ValueError(f'the "barron" rate needs s >= m + 1/2, got s={s} and m={m}')
    return 1 / 2 + min((2 * (s - m) - 1) / (2 * (d + 1)), k - m + 1 / 2)


RATES: dict[str, Callable[[int, int, int, float], float]] = {
    "maurey": lambda d, k, m, s: 1 / 2,
    "relaxed": lambda d, k, m, s: 1 / 2,
    "pure": lambda d, k, m, s: 0.182,
    "stratified": lambda d, k, m, s: 1 / 2 + min(1, k - m + 1 / 2) / d,
    "variation": _variation,
    "orthogonal": _variation,
    "barron": _barron,
    "elements": lambda d, k, m, s: (k + 1 - m) / d,
    "polynomials": lambda d, k, m, s: max(s - m, 0) / d,
}
ANY_DICTIONARY = ("maurey", "relaxed", "pure")
NEED_SMOOTHNESS = ("barron", "polynomials")


def theoretical_rate(
    setting: str, *, d: int | None = None, k: int = 1, m: int = 0, s: float | None = None
) -> float:
    """The r for which the worst H^m error in `setting` falls like n^-r, logarithms aside.

    `d` is the dimension, `k` the power of ReLU or the degree of the elements, and `s` the
    smoothness of the target. docs/variation.md lists the settings.

    >>> theoretical_rate("orthogonal", d=2, k=1), theoretical_rate("elements", d=2, k=1)
    (1.25, 1.0)
    """
    if setting not in RATES:
        raise ValueError(f"setting must be one of {', '.join(RATES)}; got {setting!r}")
    if d is None and setting not in ANY_DICTIONARY:
        raise ValueError(f'the "{setting}" rate depends on the dimension: pass d')
    if s is None and setting in NEED_SMOOTHNESS:
        raise ValueError(f'the "{setting}" rate depends on the smoothness: pass s')
    k, m = whole_number("k", k, 0), whole_number("m", m, 0)
    if m > k and setting not in (*ANY_DICTIONARY, "polynomials"):
        raise ValueError(f"pieces of degree k={k} are not in H^{m}: m must be at most k")
    smoothness = 0.0 if s is None else float(positive_number("s", s))
    return RATES[setting](1 if d is None else whole_number("d", d), k, m, smoothness)
