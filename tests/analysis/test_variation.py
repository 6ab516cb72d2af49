import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog

import jaxnn
from benchmarks.known_norms import gaussian_norm, random_atoms
from jaxnn import ReLU, closed_form_variation_norm, variation_norm
from jaxnn.analysis.basis_pursuit import basis_pursuit
from jaxnn.analysis.membership import as_atoms
from jaxnn.analysis.relu_supremum import relu_supremum
from jaxnn.analysis.supremum import wave_supremum

LINE, DISC = jaxnn.Box(-1, 1), jaxnn.Ball([0, 0], 1)
SINES = jaxnn.FiniteDictionary(lambda x: jnp.sin(jnp.pi * jnp.arange(1, 4) * x[0]))
KNOWN = [
    (0, lambda x: 1 + 0 * x[0], 1),
    (0, lambda x: x[0], 2),
    (0, lambda x: x[0] + 3, 4),
    (1, lambda x: 1 + 0 * x[0], 0.5),
    (1, lambda x: x[0], 1),
    (1, lambda x: jnp.abs(x[0]), 2),
    (1, lambda x: 1 - jnp.abs(x[0]), 2.5),
]


@pytest.mark.parametrize(("k", "f", "norm"), KNOWN)
def test_closed_forms_give_the_known_values(k, f, norm):
    assert closed_form_variation_norm(f, LINE, ReLU(k)) == pytest.approx(norm)


@pytest.mark.parametrize(("k", "f", "norm"), KNOWN)
def test_the_bracket_holds_the_known_values(k, f, norm):
    bracket = variation_norm(f, LINE, ReLU(k))
    assert bracket.rigorous
    assert 0.99 * norm <= bracket.lower <= norm * (1 + 1e-9)
    assert norm <= bracket.upper <= 1.01 * norm
    assert bracket.upper == pytest.approx(np.abs(bracket.network.coefficients).sum())
    distance = float(jaxnn.error(f, bracket.network, LINE))
    assert bracket.distance == pytest.approx(distance, rel=0.3)
    assert distance < (1e-3 if k else 1e-2) * norm


def test_atoms_at_the_boundary_are_paid_for():
    # Much of this norm lies within 0.1 of the ends, where atoms are small and easily left out.
    f = lambda x: jnp.cosh(6 * x[0])
    norm, bracket = closed_form_variation_norm(f, LINE, ReLU()), variation_norm(f, LINE, ReLU())
    assert bracket.lower <= norm <= bracket.upper <= 1.03 * bracket.lower


@pytest.mark.parametrize("f", [lambda x: 1.0 * (x[0] > 0.2), lambda x: jnp.abs(x[0]) ** 0.5])
def test_an_infinite_norm_gets_no_finite_bound(f):
    bracket = variation_norm(f, LINE, ReLU())
    assert 10 < bracket.lower < bracket.upper == np.inf


@pytest.mark.parametrize("unit", [0, 1e-9, 1e9])
def test_the_bracket_scales_with_the_function(unit):
    bracket = variation_norm(lambda x: unit * jnp.abs(x[0]), LINE, ReLU())
    assert 1.98 * unit <= bracket.lower <= bracket.upper <= 2.02 * unit


def test_a_network_starts_from_its_path_norm():
    # Two kinks too close for any probe to part, and two neurons that cancel.
    biases, coefficients = [0.3, 0.3001, 0.5, 1.0], [1, -1, 2, -1]
    f = jaxnn.ShallowNetwork([[1], [1], [1], [2]], biases, coefficients, ReLU())
    bracket = variation_norm(f, LINE, ReLU())
    assert (bracket.lower, bracket.upper, bracket.distance) == pytest.approx((2, 2, 0))


@pytest.mark.slow
def test_the_bracket_holds_the_norm_of_a_gaussian_on_the_disc():
    # Networks within 1e-5 of this function cost as little as 2.5.
    norm = gaussian_norm(2, 2, 1)
    assert norm == pytest.approx(2.7605, abs=1e-3)
    bracket = variation_norm(lambda x: jnp.exp(-x @ x / 2), DISC, ReLU(2))
    assert bracket.lower <= norm <= bracket.upper <= 1.1 * bracket.lower


@pytest.mark.slow
def test_the_bracket_holds_the_norm_of_ten_atoms_on_the_disc():
    f, norm = random_atoms(2, 1)
    bracket = variation_norm(f, DISC, ReLU(2))
    assert bracket.lower <= norm <= bracket.upper <= 1.1 * bracket.lower


@pytest.mark.slow
def test_a_list_of_atoms_bounds_only_what_it_spans():
    f = lambda x: 2 * jnp.sin(jnp.pi * x[0]) - 0.5 * jnp.sin(3 * jnp.pi * x[0])
    bracket = variation_norm(f, LINE, SINES)
    assert (bracket.lower, bracket.upper) == pytest.approx((2.5, 2.5), rel=0.005)
    assert variation_norm(lambda x: x[0], LINE, SINES).upper == np.inf


@pytest.mark.parametrize("misfit", [1e-9, 0.1])
def test_basis_pursuit_agrees_with_scipy(misfit):
    random = np.random.default_rng(0)
    matrix, y = random.normal(size=(12, 60)), random.normal(size=12)
    cheapest = basis_pursuit(matrix, y, misfit, 1e-9)
    fitted = matrix @ cheapest.coefficients
    least = linprog(np.ones(120), A_eq=np.c_[matrix, -matrix], b_eq=fitted).fun
    assert np.abs(cheapest.coefficients).sum() == pytest.approx(least)
    np.testing.assert_allclose(y - fitted, misfit**2 * cheapest.dual, atol=1e-7)
    assert np.abs(cheapest.dual @ matrix).max() == pytest.approx(1)
    np.testing.assert_allclose(np.abs(cheapest.spending(2 * least)).sum(), 2 * least)


@pytest.mark.parametrize("seed", range(4))
def test_the_ramp_formula_agrees_with_a_linear_program(seed):
    knots = np.linspace(-1, 1, 9)
    values = np.random.default_rng(seed).normal(size=9) + seed**3 * (1 + (-1) ** seed * knots)
    offsets = np.append(knots, 2)
    atoms = np.maximum(np.c_[knots[:, None] + offsets, offsets - knots[:, None]], 0)
    least = linprog(np.ones(40), A_eq=np.c_[atoms, -atoms], b_eq=values).fun
    f = lambda x: jnp.interp((x[0] - 4) / 2, knots, values)
    assert closed_form_variation_norm(f, jaxnn.Box(2, 6), ReLU()) == pytest.approx(least)


def test_orthonormal_atoms_give_the_l1_norm():
    f = lambda x: 2 * jnp.sin(jnp.pi * x[0]) - 0.5 * jnp.sin(3 * jnp.pi * x[0])
    assert closed_form_variation_norm(f, LINE, SINES) == pytest.approx(2.5)
    assert closed_form_variation_norm(lambda x: x[0], LINE, SINES) == np.inf
    with pytest.raises(ValueError, match="not orthogonal"):
        closed_form_variation_norm(f, jaxnn.Box(0, 0.5), SINES)


@pytest.mark.parametrize(("k", "dimension"), [(0, 1), (0, 2), (1, 2), (2, 2), (3, 1), (2, 3)])
def test_the_supremum_is_never_below_a_dense_search(k, dimension, monkeypatch):
    # With the coarsest grid the margin has to do all the work.
    monkeypatch.setitem(relu_supremum.__globals__, "MOST_REFINEMENT", {dimension: 1})
    random = np.random.default_rng(k)
    z = random.uniform(-1, 1, (12, dimension)) / dimension**0.5
    g = random.normal(size=12)
    powers = np.column_stack([np.ones(12), *(z**p for p in range(1, k + 1))])
    g -= powers @ np.linalg.lstsq(powers, g)[0]
    w = random.normal(size=(200_000, dimension))
    t = w / np.linalg.norm(w, axis=1, keepdims=True) @ z.T + random.uniform(-2, 2, (len(w), 1))
    sampled = np.abs(np.where(t > 0, t**k, 0) @ g).max()
    assert (1 - 1e-12) * sampled <= relu_supremum(k, (-2, 2), z, g) <= (1.3 if k else 3) * sampled


@pytest.mark.parametrize("dimension", [1, 2])
def test_the_supremum_over_waves_is_never_below_a_dense_search(dimension):
    random = np.random.default_rng(0)
    z, g = random.uniform(-1, 1, (12, dimension)), random.normal(size=12)
    w = random.normal(size=(100_000, dimension)) * random.exponential(3, (100_000, 1))
    g -= g.mean()
    sampled = (np.abs(np.exp(1j * w @ z.T) @ g) / (1 + np.linalg.norm(w, axis=1))).max()
    assert sampled <= wave_supremum(1, np.inf, z, g) <= 1.1 * sampled


@pytest.mark.parametrize("k", [0, 1, 2])
def test_any_network_is_rewritten_in_the_dictionary(k):
    weights = [[3, 4], [0, 0], [0.1, 0], [1, 0], [0, 0]]
    network = jaxnn.ShallowNetwork(weights, [1, 2, 5, -9, -1], [1, -2, 3, 4, 5], ReLU(k))
    box, dictionary = jaxnn.Box([0, 0], [1, 2]), jaxnn.RidgeDictionary(ReLU(k))
    atoms, coefficients = as_atoms(network, box, dictionary)
    np.testing.assert_allclose(dictionary.normalised(atoms), atoms, atol=1e-14)
    x = np.random.default_rng(0).random((20, 2)) * [1, 2]
    same = dictionary.network(atoms, coefficients, *box.coordinates())
    np.testing.assert_allclose(same(x), network(x), atol=1e-10)


def test_bad_requests_are_named():
    with pytest.raises(ValueError, match="one number"):
        variation_norm(lambda x: x, DISC, ReLU())
    with pytest.raises(ValueError, match="GB of memory"):
        variation_norm(lambda x: x[0], LINE, ReLU(), neurons=10**9)
    with pytest.raises(ValueError, match="closed form only"):
        closed_form_variation_norm(lambda x: x[0], LINE, ReLU(2))
