import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn import FiniteDictionary, FourierDictionary, Outcome, RidgeDictionary

LINE = jaxnn.Box(-1, 1)


def test_tanh_reaches_eight_digits_on_an_analytic_target():
    f = lambda x: jnp.exp(x[0]) * jnp.sin(3 * x[1] + x[0] ** 2)
    box = jaxnn.Box([0, 0], [1, 1])
    solution = jaxnn.approximate(f, box, jaxnn.Tanh(), neurons=128, rtol=1e-8)
    x = np.random.default_rng(0).random((1000, 2))
    assert np.std(solution.network(x) - jax.vmap(f)(x)) < 2e-8

    front = lambda x: jnp.tanh(40 * (x[0] - 0.3 * x[1] - 0.4))
    assert jaxnn.approximate(front, box, jaxnn.Tanh(), neurons=128).relative_error < 1e-3


@pytest.mark.parametrize("spread", [8, 2], ids=["apart", "within a period"])
def test_ten_plane_waves_are_recovered_with_their_frequencies(spread):
    random = np.random.default_rng(0)
    w, phases = spread * random.normal(size=(10, 3)), random.uniform(0, 7, 10)
    a = 1 + random.random(10)
    f = lambda x: a @ jnp.cos(w @ x + phases)
    solution = jaxnn.approximate(f, jaxnn.Box([0, 0, 0], 1), FourierDictionary(1), neurons=20)
    assert solution.relative_error < 1e-8
    found = np.asarray(solution.network.folded().weights)
    assert np.abs(np.r_[found, -found][None] - w[:, None]).max(axis=2).min(axis=1).max() < 1e-5
    heights = 1 + np.linalg.norm(solution.network.weights, axis=1)
    assert solution.l1_norm == pytest.approx(np.abs(solution.network.coefficients) @ heights)


@pytest.mark.parametrize(
    "dictionary", [RidgeDictionary(jaxnn.Activation(jnp.arctan)), FourierDictionary(2)]
)
def test_operators_on_ridges_match_automatic_derivatives(dictionary):
    random = np.random.default_rng(0)
    second = jaxnn.Derivative(jnp.asarray(random.normal(size=(5, 1, 2, 2))), jnp.ones((1, 1)))
    term = jaxnn.Term(jnp.asarray(random.random((5, 2))), jnp.ones(5), jnp.ones((5, 1)), (second,))
    atoms = jnp.asarray(random.normal(size=(3, 3)))
    by_forward_mode = jax.jit(jaxnn.Dictionary.apply)(dictionary, atoms, term)
    np.testing.assert_allclose(dictionary.apply(atoms, term), by_forward_mode, atol=1e-12)


def test_an_activation_that_overflows_gets_smaller_weights():
    assert RidgeDictionary(jaxnn.Activation(jnp.exp)).max_weight < 8


class Powers(eqx.Module):
    sizes: jax.Array
    exponents: jax.Array

    def __call__(self, x):
        return self.sizes * x[0] ** self.exponents


def powers(sizes, exponents):
    return FiniteDictionary(Powers(jnp.asarray(sizes, float), jnp.asarray(exponents)))


@pytest.mark.parametrize("unit", [1, 1e-9])
@pytest.mark.parametrize(
    "dictionary",
    [
        powers([1, 1, 1, 1, 1, 1], [0, 1, 2, 3, 3, 1]),
        powers([0, 1, 1, 0, 1, 1], [5, 0, 1, 2, 2, 3]),
        powers([1e-6, 1e6, 1e-3, 1e3, 1e6, 1e-6], [0, 1, 2, 3, 3, 1]),
    ],
    ids=["duplicates", "zeros", "scales"],
)
def test_awkward_atoms_give_the_least_squares_fit(dictionary, unit):
    solution = jaxnn.approximate(lambda x: unit * jnp.exp(x[0]), LINE, dictionary, neurons=30)
    x = np.polynomial.legendre.leggauss(20)
    cubic = np.polyfit(x[0], np.exp(x[0]), 3, w=np.sqrt(x[1]))
    np.testing.assert_allclose(solution.network(x[0]) / unit, np.polyval(cubic, x[0]), atol=1e-4)
    assert solution.neurons == 4
    assert solution.status == Outcome.DICTIONARY_EXHAUSTED


def test_atoms_are_functions_of_x_and_name_themselves():
    dictionary = powers(np.ones(6), np.arange(6))
    solution = jaxnn.approximate(lambda x: 2 * x[0] ** 3, jaxnn.Box(1, 5), dictionary, neurons=30)
    assert solution.status == Outcome.EXACT
    coefficients = np.zeros(6)
    coefficients[dictionary.indices(solution.network)] = solution.network.coefficients
    np.testing.assert_allclose(coefficients, [0, 0, 0, 2, 0, 0], atol=1e-8)
    assert jaxnn.gradient(solution.network, [2.0])[0] == pytest.approx(24)


def test_whole_numbers_reach_the_atoms_exactly():
    from jaxnn.greedy.coordinates import seen_by

    x = np.arange(100.0) % 7
    problem = seen_by(powers([1], [1]), jaxnn.DataProblem(x, x))
    points = np.asarray(next(problem.splits([32], jax.random.key(0))).training.terms[0].points)
    assert set(points[:, 0]) >= set(x)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: FiniteDictionary(lambda x: x[0]), {}, r"shape \(N,\)"),
        (lambda: FiniteDictionary(lambda x: jnp.stack([x[0], x[1]])), {}, r"reads x\[1\]"),
        (lambda: FiniteDictionary(lambda x: jnp.append(x, jnp.log(x))), {}, r"atoms\(x\)\[1\]"),
        (lambda: FiniteDictionary(np.eye(3)), {}, "JAX function"),
        (lambda: FiniteDictionary(jnp.sin), {"refine": True}, "cannot move"),
        (lambda: FourierDictionary(-1), {}, "at least 0"),
        (lambda: RidgeDictionary(jaxnn.ReLU(), offsets=(1, -1)), {}, "lowest, highest"),
        (lambda: RidgeDictionary(jaxnn.ReLU(), max_weight=3), {}, "unit directions"),
        (lambda: RidgeDictionary(jaxnn.ReLU(), center=[0, 0]), {}, "has 1 inputs"),
        (lambda: RidgeDictionary(jaxnn.ReLU(), scale=0), {}, "positive"),
        (lambda: jaxnn.Activation(jnp.log), {}, "must be finite"),
        (lambda: jaxnn.Activation(jnp.sum), {}, "every entry"),
    ],
)
def test_bad_dictionaries_are_named(make, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxnn.approximate(lambda x: x[0], LINE, make(), neurons=4, **options)
