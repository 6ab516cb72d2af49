import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression

import jaxnn


def test_digits_are_classified_to_97_percent():
    x, labels = load_digits(return_X_y=True)
    seen, unseen = np.split(np.random.default_rng(0).permutation(len(x)), [1400])
    network = jaxnn.train_classifier(x[seen], labels[seen]).network
    share = np.mean(jaxnn.class_labels(network, x[unseen]) == labels[unseen])
    assert share >= 0.97
    one_hot = np.eye(10)[labels[unseen]]
    assert float(jaxnn.accuracy(network, x[unseen], one_hot)) == pytest.approx(share)


def test_logistic_regression_by_lbfgs_agrees_with_scikit_learn():
    x, labels = load_iris(return_X_y=True)
    network = jaxnn.logistic_regression(x, np.eye(3)[labels], penalty=0.5)
    z = np.asarray((x - network.center) / network.scale)
    expected = LogisticRegression(tol=1e-10).fit(z, labels, np.full(len(z), 2)).predict_proba(z)
    assert network.depth == 0
    np.testing.assert_allclose(jaxnn.class_probabilities(network, x), expected, atol=1e-5)
    np.testing.assert_allclose(jaxnn.class_probabilities(network, x[0]), expected[0], atol=1e-5)


def test_one_output_is_the_log_odds_of_class_one():
    network = jaxnn.DeepNetwork([[[1]]], [[0]], jaxnn.ReLU())
    np.testing.assert_allclose(jaxnn.class_probabilities(network, [[np.log(3)]]), [[0.25, 0.75]])
    with pytest.raises(ValueError, match="range 0 to 1"):
        jaxnn.accuracy(network, [[0], [1]], [1, 2])


def test_linear_separability_matches_known_cases():
    x, labels = load_iris(return_X_y=True)
    assert jaxnn.linearly_separable(1e-9 * x, labels == 0)
    assert not jaxnn.linearly_separable(x, labels)
    # No line cuts the middle class from the rest, yet three linear scores order them all.
    assert jaxnn.linearly_separable([0, 1, 2], [0, 1, 2])
    assert not jaxnn.linearly_separable([0, 1, 1, 2], [0, 0, 1, 1])
    assert jaxnn.linearly_separable([0, 1, 1 + 1e-5, 2], [-1, -1, 1, 1])


def test_initial_kinks_cross_the_data_and_deep_powers_stay_bounded():
    x = np.random.default_rng(0).normal(size=(200, 2)) * [1e-3, 50] + [1e5, 0]
    t = jaxnn.initial_network(x, 64, jaxnn.ReLU(3)).preactivations(x)
    assert (np.abs(t).min(axis=0) < 1e-6).all() and (t.max(axis=0) > 1e-6).all()
    deep = jaxnn.initial_network(x, [16] * 4, jaxnn.ReLU(3), outputs=2, key=jax.random.key(1))
    assert deep(x).shape == (200, 2) and 1e-3 < np.abs(deep(x)).max() < 10


def test_a_warm_start_is_wider_and_the_same_function():
    x = np.linspace(-1, 1, 200)
    hat = jaxnn.ShallowNetwork([[1], [1], [1]], [0, -0.5, -1], [2, -4, 2], jaxnn.ReLU(), 0.1, 2)
    wide = jaxnn.warm_start(hat, x, width=10)
    assert wide.width == 10
    np.testing.assert_allclose(wide(x), hat(x), atol=1e-14)
    sampled = jaxnn.sample_network(
        jaxnn.GaussianSpectrum([0], 0.5), jaxnn.Box(-1, 1), jaxnn.ReLU(), neurons=8
    )
    np.testing.assert_allclose(jaxnn.warm_start(sampled)(x), sampled(x), atol=1e-10)
