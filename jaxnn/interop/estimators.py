"""scikit-learn estimators. Importing this module needs scikit-learn."""

from functools import partial
from typing import Any, Self

import jax
import numpy as np
from scipy.special import softmax

from jaxnn.core.checks import positive_number, whole_number
from jaxnn.core.data import checked_weights
from jaxnn.core.extras import import_extra
from jaxnn.greedy.verbs import fit
from jaxnn.interop.rounding import precision
from jaxnn.networks.activations import ReLU
from jaxnn.sampling.families import GaussianSpectrum, MaternSpectrum
from jaxnn.sampling.features import fourier_features
from jaxnn.training.classification import train_classifier

import_extra("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils import check_random_state, multiclass, validation  # noqa: E402

__all__ = ["FourierFeatureTransformer", "GreedyRegressor", "NetworkClassifier"]

FEWEST_ROWS, MOST_ROWS = 256, 4096


class GreedyRegressor(base.MultiOutputMixin, base.RegressorMixin, base.BaseEstimator):
    """`jaxnn.fit` as a scikit-learn regressor, for one output or several.

    `dictionary` is an activation or a dictionary, `ReLU(2)` by default, and `neurons` the most to
    use. `rtol`, `method`, `refine` and `validation` are those of `fit`, but a missed `rtol` only
    shows in `solution_.status`. It computes in `dtype` whatever JAX's setting. After `fit` it has
    `network_` and `solution_`, which hold NumPy arrays.
    """

    def __init__(
        self,
        dictionary: Any = None,
        *,
        neurons: int = 256,
        rtol: float | None = None,
        method: Any = None,
        refine: bool = False,
        validation: Any = None,
        dtype: Any = "float64",
        random_state: Any = 0,
    ) -> None:
        self.dictionary = dictionary
        self.neurons = neurons
        self.rtol = rtol
        self.method = method
        self.refine = refine
        self.validation = validation
        self.dtype = dtype
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y`, (N,) or (N, c). A whole-number weight is the same as repeating its row."""
        X, y = validation.validate_data(self, X, y, multi_output=True, y_numeric=True)
        with _computing_in(self.dtype):
            X, y, weights = _distinct_rows(X, y, checked_weights(sample_weight, len(X)))
            solution = fit(
                X,
                y,
                ReLU(2) if self.dictionary is None else self.dictionary,
                weights=weights,
                validation=self.validation,
                neurons=self.neurons,
                rtol=self.rtol,
                method=self.method,
                refine=self.refine,
                key=_key(self.random_state),
                progress=False,
                throw=False,
            )
        if not np.isfinite(solution.error):
            raise FloatingPointError(f"the fit failed: {solution.status}")
        # JAX arrays would be rounded when unpickled in a process that is set to float32.
        self.solution_ = jax.device_get(solution)
        self.network_ = self.solution_.network
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The network's values at the rows of `X`."""
        X = _checked_rows(self, X)
        return _on_rows(self.network_, X, self.dtype)


class NetworkClassifier(base.ClassifierMixin, base.BaseEstimator):
    """`jaxnn.train_classifier` as a scikit-learn classifier, whose arguments it takes.

    It computes in `dtype` whatever JAX's setting. After `fit` it has `classes_`, `history_`, and
    `network_`, which gives a logit for each class.
    """

    def __init__(
        self,
        hidden: Any = (128,),
        activation: Any = None,
        *,
        optimizer: Any = None,
        steps: int = 2000,
        batch_size: int | None = 128,
        validation: float | None = None,
        dtype: Any = "float64",
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.steps = steps
        self.batch_size = batch_size
        self.validation = validation
        self.dtype = dtype
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train on labels `y` of any type."""
        X, y = validation.validate_data(self, X, y)
        multiclass.check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}; a classifier needs at least two")
        with _computing_in(self.dtype):
            result = train_classifier(
                X,
                labels,
                self.hidden,
                self.activation,
                optimizer=self.optimizer,
                steps=self.steps,
                batch_size=self.batch_size,
                validation=self.validation,
                key=_key(self.random_state),
                progress=False,
            )
        self.classes_ = classes
        self.network_, self.history_ = jax.device_get((result.network, result.history))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_` at the rows of `X`."""
        X = _checked_rows(self, X)
        return softmax(_on_rows(self.network_, X, self.dtype), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class at the rows of `X`."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class FourierFeatureTransformer(
    base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, base.BaseEstimator
):
    """`jaxnn.fourier_features` as a scikit-learn transformer, in place of `RBFSampler`.

    Inner products of the `n_components` features estimate exp(-gamma |x - y|^2), or with `nu` the
    Matern kernel of the same length scale, (2 gamma)^(-1/2). `gamma="scale"` is one over the
    summed variances of the columns. float32 data stays float32. After `fit` it has `features_`.
    """

    def __init__(
        self,
        *,
        gamma: float | str = "scale",
        n_components: int = 256,
        nu: float | None = None,
        draws: str = "sobol",
        random_state: Any = 0,
    ) -> None:
        self.gamma = gamma
        self.n_components = n_components
        self.nu = nu
        self.draws = draws
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the frequencies. Only the mean and the variance of `X` matter."""
        X = validation.validate_data(self, X, dtype=np.float64)
        count = whole_number("n_components", self.n_components)
        if isinstance(self.gamma, str) and self.gamma != "scale":
            raise ValueError(f'gamma must be a positive number or "scale", got {self.gamma!r}')
        with _computing_in(np.float64):
            gamma = 1 / ((X - X[0]).var(axis=0).sum() or 1) if self.gamma == "scale" else self.gamma
            center, length = X.mean(axis=0), (2 * positive_number("gamma", gamma)) ** -0.5
            family: Any = (
                GaussianSpectrum if self.nu is None else partial(MaternSpectrum, nu=self.nu)
            )
            kernel = family(center, length)
            key = _key(self.random_state)
            features = fourier_features(kernel, features=count, key=key, draws=self.draws)
        self.features_, self._n_features_out = jax.device_get(features), count
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The features of each row of `X`."""
        X = _checked_rows(self, X)
        return _on_rows(self.features_, X, X.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _computing_in(dtype: Any) -> Any:
    return jax.enable_x64(precision(dtype) == np.float64)


def _key(random_state: Any) -> jax.Array:
    return jax.random.key(check_random_state(random_state).randint(2**31 - 1))


def _distinct_rows(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[Any, Any, Any]:
    """The distinct rows in sorted order with their total weights, so that order has no effect."""
    rows = np.column_stack([x, y]).astype(np.float64)[weights > 0]
    rows, owner = np.unique(rows, axis=0, return_inverse=True)
    y = rows[:, x.shape[1] :].reshape(len(rows), *y.shape[1:])
    return rows[:, : x.shape[1]], y, np.bincount(owner.ravel(), weights[weights > 0])


def _checked_rows(estimator: Any, x: Any) -> np.ndarray:
    validation.check_is_fitted(estimator)
    return validation.validate_data(estimator, x, reset=False, dtype=[np.float64, np.float32])


def _on_rows(function: Any, x: np.ndarray, dtype: Any) -> np.ndarray:
    """`function(x)` in batches of a few lengths, since each new length is compiled."""
    length = int(np.clip(1 << (len(x) - 1).bit_length(), FEWEST_ROWS, MOST_ROWS))
    batch = np.zeros((length, x.shape[1]), dtype)
    with _computing_in(dtype):
        function = jax.device_put(function)
        result = np.empty(
            (len(x), *jax.eval_shape(type(function).__call__, function, batch).shape[1:]), dtype
        )
        for start in range(0, len(x), length):
            rows = x[start : start + length]
            batch[: len(rows)] = rows
            result[start : start + length] = np.asarray(function(batch))[: len(rows)]
    return result
