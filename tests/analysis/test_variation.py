import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog

import jaxnn
from jaxnn import ReLU, closed_form_variation_norm, variation_norm
from jaxnn.analysis.membership import as_atoms
from jaxnn.analysis.relu_supremum import relu_supremum
from jaxnn.analysis.supremum import wave_supremum

LINE, DISC = jaxnn.Box(-1, 1), jaxnn.Ball([0, 0], 1)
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


@pytest.mark.parametrize(("k", "f", "norm"), KNOWN[3:])
def test_the_bracket_holds_the_known_values(k, f, norm):
    bracket = variation_norm(f, LINE, ReLU(k), neurons=64)
    assert bracket.rigorous
    assert 0.99 * norm <= bracket.lower <= norm
    assert bracket.lower <= bracket.upper <= 1.01 * norm
    assert bracket.upper == pytest.approx(np.abs(bracket.network.coefficients).sum())
    assert bracket.distance < 2e-4 * norm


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
    sines = jaxnn.FiniteDictionary(lambda x: jnp.sin(jnp.pi * jnp.arange(1, 4) * x[0]))
    f = lambda x: 2 * jnp.sin(jnp.pi * x[0]) - 0.5 * jnp.sin(3 * jnp.pi * x[0])
    assert closed_form_variation_norm(f, LINE, sines) == pytest.approx(2.5)
    assert closed_form_variation_norm(lambda x: x[0], LINE, sines) == np.inf
    with pytest.raises(ValueError, match="not orthogonal"):
        closed_form_variation_norm(f, jaxnn.Box(0, 0.5), sines)


def test_ten_ramps_in_the_plane_are_bracketed():
    random = np.random.default_rng(0)
    angles, a = random.uniform(0, 7, 10), random.normal(size=10)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    f = jaxnn.ShallowNetwork(directions, random.uniform(-1, 1, 10), a, ReLU())
    bracket = variation_norm(f, DISC, ReLU(), neurons=128)
    assert bracket.lower <= bracket.upper <= min(1.1 * bracket.lower, np.abs(a).sum())
    distance = float(jaxnn.error(f, bracket.network, DISC))
    assert distance == pytest.approx(float(bracket.distance), rel=0.3)


@pytest.mark.parametrize(("k", "dimension"), [(0, 1), (0, 2), (1, 2), (2, 2), (3, 1), (1, 3)])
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
    assert sampled <= relu_supremum(k, (-2, 2), z, g) <= (1.3 if k else 3) * sampled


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
    with pytest.raises(ValueError, match="closed form only"):
        closed_form_variation_norm(lambda x: x[0], LINE, ReLU(2))
