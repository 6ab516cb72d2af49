import jax
import numpy as np
import pytest

from jaxnn import convergence_study, theoretical_rate


@pytest.mark.parametrize(
    ("setting", "options", "rate"),
    [
        ("relaxed", {}, 0.5),
        ("variation", {"d": 2, "k": 0}, 0.75),
        ("orthogonal", {"d": 1, "k": 2, "m": 1}, 2),
        ("stratified", {"d": 3, "k": 0}, 2 / 3),
        ("stratified", {"d": 2, "k": 1}, 1),
        ("elements", {"d": 1, "k": 3}, 4),
        ("barron", {"d": 2, "k": 1, "s": 100}, 2),
        ("barron", {"d": 2, "k": 1, "s": 0.5}, 0.5),
        ("polynomials", {"d": 4, "s": 2}, 0.5),
    ],
)
def test_rates_match_the_literature(setting, options, rate):
    assert theoretical_rate(setting, **options) == pytest.approx(rate)


def test_a_study_finds_the_rates_of_two_quadrature_rules():
    def monte_carlo(n, key):
        return abs(
            np.random.default_rng(np.asarray(jax.random.key_data(key))).random(n).mean() - 0.5
        )

    def trapezoid(n, key):
        return n + 1, abs(np.trapezoid(np.linspace(0, 1, n + 1) ** 2, dx=1 / n) - 1 / 3)

    methods = {"random": monte_carlo, "trapezoid": trapezoid}
    study = convergence_study(methods, [100, 400, 1600, 6400], keys=30, theory={"random": 0.5})
    assert 0.01 < study["random"].uncertainty < 0.1
    assert abs(study["random"].rate - 0.5) < 3 * study["random"].uncertainty
    assert study["trapezoid"].slope == pytest.approx(-2, abs=0.01)
    assert "6401" in study.table()
    assert "0.50" in study.table().splitlines()[-1]


def test_bad_requests_are_named():
    with pytest.raises(ValueError, match="pass d"):
        theoretical_rate("elements")
    with pytest.raises(ValueError, match="at most k"):
        theoretical_rate("variation", d=2, k=1, m=2)
    with pytest.raises(ValueError, match="three different sizes"):
        convergence_study(lambda n, key: 1 / n, [4, 8])
    with pytest.raises(ValueError, match="gave the error nan"):
        convergence_study(lambda n, key: np.nan, [4, 8, 16])
