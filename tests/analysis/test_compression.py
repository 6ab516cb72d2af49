import jax
import numpy as np
import pytest

import jaxnn

SQUARE = jaxnn.Box([-1, -1], [1, 1])


def wide_network(distinct):
    random = np.random.default_rng(0)
    rows = np.resize(random.normal(size=(distinct, 3)) * [1, 1, 0.5], (300, 3))
    return jaxnn.ShallowNetwork(rows[:, :2], rows[:, 2], random.normal(size=300), jaxnn.ReLU())


def test_greedy_compression_beats_pruning():
    wide = wide_network(300)
    solution = jaxnn.compress(wide, SQUARE, neurons=32)
    x = np.random.default_rng(1).uniform(-1, 1, (4000, 2))
    features, y = np.asarray(wide.features(x)), np.asarray(wide(x))
    kept = features[:, np.argsort(-np.abs(wide.coefficients) * features.std(axis=0))[:32]]
    pruned = np.sqrt(4 * np.mean((kept @ np.linalg.lstsq(kept, y)[0] - y) ** 2))
    assert solution.network.width == 32
    assert solution.error < 0.6 * pruned
    actual = np.sqrt(4 * np.mean((solution.network(x) - y) ** 2))
    assert solution.error == pytest.approx(actual, rel=0.1)


def test_repeated_neurons_are_merged_and_a_narrow_network_is_kept():
    wide = wide_network(6)
    assert jaxnn.compress(wide, SQUARE, neurons=32).relative_error < 1e-10
    kept = jaxnn.compress(wide, SQUARE, neurons=300)
    assert kept.network is wide
    assert kept.error == 0


def test_maurey_sampling_has_the_mean_error_that_theory_gives():
    wide, keys = wide_network(300), jax.random.split(jax.random.key(0), 64)
    draw = lambda key: jaxnn.compress(wide, SQUARE, neurons=8, key=key, method="maurey")
    solutions = jax.lax.map(draw, keys)
    x = np.random.default_rng(1).uniform(-1, 1, (4000, 2))
    norm = lambda values: np.sqrt(4 * np.mean(np.square(values), axis=0))
    total = np.abs(wide.coefficients) @ norm(wide.features(x))
    np.testing.assert_allclose(solutions.bound, total / 8**0.5, rtol=0.02)
    expected = (total**2 - norm(wide(x)) ** 2) / 8
    assert np.mean(solutions.error**2) == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize(
    ("domain", "options", "message"),
    [
        (SQUARE, {}, "neurons= or rtol="),
        (jaxnn.Box(0, 1), {"neurons": 4}, "2 inputs"),
        (SQUARE, {"neurons": 4, "method": "prune"}, "maurey"),
        (SQUARE, {"neurons": 10**9, "method": "maurey"}, "GB of memory"),
        (SQUARE, {"neurons": 0}, "at least 1"),
    ],
)
def test_bad_requests_are_named(domain, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxnn.compress(wide_network(6), domain, **options)
