import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV

import jaxnn
from jaxnn import Outcome, ReLU

RANDOM = np.random.default_rng(0)
X, FRESH = RANDOM.random((1000, 2)), RANDOM.random((5000, 2))
NOISE = RANDOM.normal(size=1000)


def truth(x):
    return np.sin(4 * x[:, 0]) + x[:, 1] ** 2


def fit(x, y, **options):
    return jaxnn.fit(x, y, ReLU(1), neurons=128, **options)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


def test_noise_is_not_fitted():
    solution = fit(X, truth(X) + 0.2 * NOISE)
    assert solution.status == Outcome.NO_IMPROVEMENT and solution.neurons < 40
    assert_allclose(solution.error, 0.2, rtol=0.15)
    assert rmse(solution.network(FRESH), truth(FRESH)) < 0.06


def test_a_run_that_turned_back_does_not_ask_for_more_neurons():
    solution = jaxnn.fit(X, truth(X) + NOISE, ReLU(1), neurons=65)
    assert solution.neurons < 40 and solution.status == Outcome.NO_IMPROVEMENT


def test_the_final_coefficients_use_every_row_with_its_weight():
    y, weights = truth(X) + 0.05 * NOISE, 0.1 + X[:, 0]
    network = fit(X, y, weights=weights).network
    design = np.sqrt(weights)[:, None] * np.asarray(network.features(X))
    best = np.linalg.lstsq(design, np.sqrt(weights) * y)[0]
    assert_allclose(design @ np.asarray(network.coefficients), design @ best, atol=1e-8)


def test_duplicated_rows_do_not_validate_their_twins():
    solution = fit(np.tile(X[:200], (5, 1)), np.tile(NOISE[:200], 5))
    assert solution.error > 0.8 and solution.neurons < 40


def test_ordinary_inputs_give_the_same_fit():
    x, y = np.round(100 * X), np.round(100 * truth(X))
    expected = fit(x, y).network(x)
    assert_allclose(fit(x.astype(int).tolist(), y.astype(int)).network(x), expected)
    frame = pd.DataFrame(x).astype({0: "Int64"})
    assert_allclose(fit(frame, pd.Series(y)).network(frame), expected)
    assert_allclose(fit(x, y[:, None]).network(x).ravel(), expected)
    spoiled = np.vstack([x, [1e9, 1e9]]), np.append(y, 1e9)
    assert_allclose(fit(*spoiled, weights=np.arange(1001) < 1000).network(x), expected)


def test_a_constant_column_has_no_effect():
    x = np.column_stack([X[:, 0], np.full(1000, 0.1)])
    network = fit(x, np.sin(4 * x[:, 0])).network
    assert rmse(network(FRESH), np.sin(4 * FRESH[:, 0])) < 2e-3


def test_one_dimensional_data_with_more_neurons_than_points():
    x = np.linspace(0, 1, 12)
    solution = fit(x, np.abs(x - 0.4))
    assert solution.neurons <= 12 and rmse(solution.network(x), np.abs(x - 0.4)) < 0.02


def test_folds_of_nearly_one_size_share_their_compiled_code(compiled):
    fit(X, truth(X))
    compiled.clear()
    fit(X[:-3], truth(X[:-3]))
    assert compiled == []


def test_a_given_validation_set_measures_the_error():
    solution = fit(X[:800], truth(X[:800]), validation=(X[800:], truth(X[800:])))
    assert_allclose(solution.error, rmse(solution.network(X[800:]), truth(X[800:])))


def test_diabetes_is_as_good_as_ridge_regression():
    x, y = load_diabetes(return_X_y=True, scaled=False)
    for seed in range(5):
        test, train = np.split(np.random.default_rng(seed).permutation(len(x)), [110])
        network = jaxnn.fit(x[train], y[train], ReLU(1), neurons=200).network
        ridge = RidgeCV().fit(x[train], y[train])
        assert rmse(network(x[test]), y[test]) < 1.1 * rmse(ridge.predict(x[test]), y[test])


def test_refit_takes_dependent_neurons_in_other_coordinates():
    weights, biases = RANDOM.normal(size=(100, 2)).repeat(2, 0), RANDOM.normal(size=100).repeat(2)
    network = jaxnn.ShallowNetwork(weights, biases, np.ones(200), jaxnn.Tanh(), 0.3, [1, 2])
    network = jaxnn.refit(network, jaxnn.DataProblem(X, truth(X)))
    assert rmse(network(FRESH), truth(FRESH)) < 1e-6


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (np.where(X[7, 1] == X, np.nan, X), NOISE, {}, r"x\[7, 1\] is nan"),
        (X, np.append(NOISE[1:], np.inf), {}, r"y\[999\] is inf"),
        (X, NOISE[1:], {}, r"y must have shape \(1000,\)"),
        (X[:0], NOISE[:0], {}, "no data"),
        ([["a", 1]], [1], {}, "array of numbers"),
        (X, NOISE, {"weights": NOISE}, "must not be negative"),
        (X, NOISE, {"validation": 1.5}, "share"),
        (X, NOISE, {"validation": (X[:, :1], NOISE)}, "validation x and y"),
    ],
)
def test_bad_input_names_its_cause(x, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(x, y, **options)


def test_data_that_float32_would_destroy_is_refused(float32):
    with pytest.raises(ValueError, match="subtract the offset"):
        fit(1.7e9 + 60 * X, NOISE)
    with pytest.raises(ValueError, match="too large for float32"):
        fit(X, 1e40 * NOISE)
