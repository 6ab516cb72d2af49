import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

import jaxnn
from jaxnn.core.trigonometry import arcsin_turns, cos_turns

DRAWS = 2**16
X = np.random.default_rng(0).uniform(-1, 1, (8, 2))


def normal_density(w):
    return jnp.exp(-w @ w / 2) / (2 * np.pi) ** (len(w) / 2)


def assert_draws_rebuild(spectrum, truth, s):
    waves = jax.tree.map(np.asarray, spectrum.draw(DRAWS, s=s, one_plus=True))
    values = waves.masses / (1 + waves.radii) ** s * np.cos(X @ waves.frequencies.T + waves.phases)
    assert (np.abs(values.mean(axis=1) - truth) < 4 * values.std(axis=1) / DRAWS**0.5).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_polynomial_cosine_and_arcsine_are_exact_to_rounding(dtype):
    t, eps = np.linspace(-1, 1, 1001, dtype=dtype), np.finfo(dtype).eps
    assert np.abs(jax.jit(cos_turns)(t) - np.cos(2 * np.pi * t.astype(float))).max() < 6 * eps
    assert np.abs(jax.jit(arcsin_turns)(t) - np.arcsin(t.astype(float)) / (2 * np.pi)).max() < eps


@pytest.mark.parametrize(
    ("d", "s", "norm"), [(1, 1, 1.797885), (2, 2, 5.506628), (10, 2, 17.16866), (3, 1.5, 4.286722)]
)
def test_barron_norms_of_the_gaussian(d, s, norm):
    assert jaxnn.barron_norm(jaxnn.GaussianSpectrum(np.ones(d), 1), s) == pytest.approx(norm, 1e-6)


def test_moments_of_an_anisotropic_gaussian():
    along = lambda angle: np.hypot(np.cos(angle) / 0.1, np.sin(angle) / 2) ** 3
    truth = stats.chi(2).moment(3) * integrate.quad(along, 0, np.pi)[0] / np.pi
    spectrum = jaxnn.GaussianSpectrum([0, 1], [0.1, 2])
    assert spectrum.moment(3) == pytest.approx(truth, 1e-9)
    assert spectrum.draw(DRAWS, s=3).masses.mean() == pytest.approx(truth, 0.02)


@pytest.mark.parametrize("s", [0, 3])
def test_tilted_gaussian_radii_are_chi_distributed(s):
    waves = jaxnn.GaussianSpectrum([0, 0, 0], 0.5).draw(DRAWS, s=s)
    assert stats.kstest(np.asarray(waves.radii), stats.chi(3 + s, scale=2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("nu", [0.2, 0.5, 3.2, 40])
def test_matern_values_match_the_bessel_form(nu):
    t = np.sqrt(2 * nu) * np.linalg.norm(X, axis=1) / 0.7
    truth = 2 ** (1 - nu) / special.gamma(nu) * t**nu * special.kv(nu, t)
    np.testing.assert_allclose(jaxnn.MaternSpectrum([0, 0], 0.7, nu)(X), truth, 1e-10)


def test_sums_scalings_and_shifts_evaluate_and_draw_their_function():
    factor = np.array([[0.5, 0], [0.4, 0.9]])
    parts = 2 * jaxnn.GaussianSpectrum([0, 0], factor) - jaxnn.LaplaceSpectrum([0, 0], 2)
    spectrum = (parts + jaxnn.PlaneWaves([[1, 2]], -0.5, 0.3)).stretched([2, 1]).shifted([0.3, 0])
    y = (X - [0.3, 0]) / [2, 1]
    truth = 2 * np.exp(-np.sum(np.linalg.solve(factor, y.T) ** 2, axis=0) / 2)
    truth -= np.exp(-np.linalg.norm(y, axis=1) / 2) + 0.5 * np.cos(y @ [1, 2] + 0.3)
    np.testing.assert_allclose(spectrum(X), truth, atol=1e-12)
    assert_draws_rebuild(spectrum, truth, 0.5)


def test_a_transform_with_its_mass_off_the_origin():
    peak = np.array([6.0, 0])
    transform = lambda w: (normal_density(w - peak) - normal_density(w + peak)) / 2j
    spectrum = jaxnn.TransformSpectrum(transform, 2)
    truth = np.exp(-np.sum(X**2, axis=1) / 2) * np.sin(X @ peak)
    np.testing.assert_allclose(spectrum(X), truth, atol=0.01)
    assert_draws_rebuild(spectrum, truth, 0)


def test_transforms_that_cannot_be_right_are_refused():
    cauchy = lambda w: 1 / (np.pi * (1 + w @ w))
    with pytest.raises(ValueError, match="infinite"):
        jaxnn.barron_norm(jaxnn.TransformSpectrum(cauchy, 1), 1)
    with pytest.raises(ValueError, match="angular frequencies"):
        jaxnn.TransformSpectrum(cauchy, 1, function=lambda x: jnp.exp(-2 * np.pi * abs(x[0])))
    with pytest.raises(ValueError, match="not integrable"):
        jaxnn.TransformSpectrum(lambda w: 1 / (1 + abs(w[0])), 1)
    with pytest.raises(ValueError, match="real function"):
        jaxnn.TransformSpectrum(lambda w: normal_density(w - 1), 1)


def test_spectrum_of_matches_and_reports_its_error():
    f, box = lambda x: 1e9 * jnp.exp(x[0]) * jnp.sin(x[1] / 50), jaxnn.Box([0, 100], [1, 300])
    spectrum = jaxnn.spectrum_of(f, box)
    assert spectrum.relative_error < 1e-6
    assert spectrum.error == pytest.approx(float(jaxnn.error(f, spectrum, box.gauss(8))), 0.3)
    assert spectrum.moment(0) < 4 * 1e9 * np.e


def test_spectrum_of_needs_no_values_outside_the_domain():
    f = lambda x: jnp.where(x @ x > 1.01, jnp.nan, jnp.cos(x[0] + x[1] ** 2))
    spectrum = jaxnn.spectrum_of(f, jaxnn.Ball([0, 0], 1), rtol=1e-3)
    np.testing.assert_allclose(spectrum(X / 2), jax.vmap(f)(X / 2), atol=3e-3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: jaxnn.GaussianSpectrum([0, 0], 0), "length_scale must be positive"),
        (lambda: jaxnn.MaternSpectrum([0, 0], [1, -1]), "length_scale must be positive"),
        (lambda: jaxnn.GaussianSpectrum([0, 0], [1, 1, 1]), "dimension 2"),
        (lambda: jaxnn.GaussianSpectrum([0, 0], np.ones((2, 2))), "regular"),
        (lambda: jaxnn.GaussianSpectrum(0) + jaxnn.GaussianSpectrum([0, 0]), "one dimension"),
        (lambda: jaxnn.PlaneWaves([[1, 2]], [1, 2]), "amplitudes"),
        (lambda: jaxnn.barron_norm(jaxnn.GaussianSpectrum(0), -1), "not negative"),
        (lambda: jaxnn.spectrum_of(jnp.sum, jaxnn.Ball(np.zeros(4))), "3 dimensions"),
        (lambda: jaxnn.spectrum_of(lambda x: jnp.sign(x[0]), jaxnn.Box(-1, 2)), "too rough"),
    ],
)
def test_bad_spectra_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
