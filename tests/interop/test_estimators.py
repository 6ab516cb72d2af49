import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from jaxnn.interop.estimators import FourierFeatureTransformer, GreedyRegressor, NetworkClassifier

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"pressure": 101325 + RANDOM.uniform(size=200), "t": RANDOM.uniform(size=200)})
TARGET = np.sin(3 * (FRAME.pressure - 101325)) * FRAME.t
ESTIMATORS = [
    GreedyRegressor(neurons=32),
    NetworkClassifier(hidden=(16,), steps=300),
    FourierFeatureTransformer(n_components=16),
]


@pytest.mark.slow
@parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check, float32):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_the_regressor_is_tuned_on_a_data_frame_in_float64_whatever_the_setting(float32):
    grid = {"greedyregressor__neurons": [2, 32]}
    search = GridSearchCV(make_pipeline(GreedyRegressor()), grid, cv=2, refit=False)
    search.fit(FRAME, TARGET)
    assert search.best_params_ == {"greedyregressor__neurons": 32}
    assert search.best_score_ > 0.99

    regressor = GreedyRegressor(neurons=32).fit(FRAME[:100], TARGET[:100])
    predicted = pickle.loads(pickle.dumps(regressor)).predict(FRAME)
    np.testing.assert_array_equal(predicted, regressor.predict(FRAME), strict=True)
    assert predicted.dtype == np.float64
    with pytest.raises(ValueError, match="same order"):
        regressor.predict(FRAME[["t", "pressure"]])


def test_the_classifier_takes_any_labels_in_a_grid_search():
    x, y = make_moons(400, noise=0.1, random_state=0)
    frame, labels = pd.DataFrame(x, columns=["a", "b"]), np.array(["up", "down"])[y]
    pipeline = make_pipeline(StandardScaler(), NetworkClassifier(steps=500))
    search = GridSearchCV(pipeline, {"networkclassifier__hidden": [(), (32,)]}, cv=2)
    search.fit(frame, labels)
    assert search.best_params_ == {"networkclassifier__hidden": (32,)}
    assert search.best_score_ > 0.97
    assert search.classes_.tolist() == ["down", "up"]
    assert np.mean((search.predict_proba(frame)[:, 0] > 0.5) == y) > 0.97


@pytest.mark.parametrize(("nu", "kernel"), [(None, RBF(0.5)), (1.5, Matern(0.5, nu=1.5))])
def test_inner_products_of_features_match_scikit_learns_kernels(nu, kernel):
    transformer = FourierFeatureTransformer(gamma=2, nu=nu, n_components=2048)
    features = transformer.fit_transform(FRAME)
    np.testing.assert_allclose(features @ features.T, kernel(FRAME - FRAME.min()), atol=0.05)


def test_the_transformer_works_in_a_pipeline_and_on_many_rows():
    transformer = FourierFeatureTransformer(n_components=64).set_output(transform="pandas")
    pipeline = make_pipeline(transformer, Ridge(1e-6))
    search = GridSearchCV(pipeline, {"fourierfeaturetransformer__gamma": [1e4, "scale"]}, cv=2)
    assert search.fit(FRAME, TARGET).best_score_ > 0.99
    assert search.best_params_ == {"fourierfeaturetransformer__gamma": "scale"}
    many = transformer.fit(FRAME).transform(pd.concat([FRAME] * 25))
    assert many.columns[0] == "fourierfeaturetransformer0"
    np.testing.assert_allclose(many[-200:], transformer.transform(FRAME), atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (GreedyRegressor(neurons=0), "neurons must be at least 1"),
        (GreedyRegressor(dtype="int32"), "float32 or float64"),
        (NetworkClassifier(), "one class"),
        (FourierFeatureTransformer(gamma=-1), "gamma must be positive"),
        (FourierFeatureTransformer(gamma="auto"), '"scale"'),
    ],
)
def test_bad_settings_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(FRAME, np.ones(200))
