"""`fit` on real data, beside scikit-learn."""

import jax
import numpy as np
from matplotlib import cbook
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnn
from benchmarks.timing import timed

jax.config.update("jax_enable_x64", True)


def rmse(predict, x, y):
    return float(np.sqrt(np.mean((np.asarray(predict(x)) - y) ** 2)))


def elevation():
    """40,000 random cells of the Jacksboro fault grid; the other cells are the test set."""
    heights = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
    x, y = np.indices(heights.shape).reshape(2, -1).T, heights.ravel()
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [40_000])
    fit = lambda: jaxnn.fit(x[train], y[train], jaxnn.ReLU(1), neurons=512, progress=False)
    first, (solution, warm) = timed(fit)[1], timed(fit)
    print(
        f"elevation, jaxnn: test RMSE {rmse(solution.network, x[test], y[test]):.1f} m "
        f"(reported {solution.error:.1f}), {warm:.1f} s warm, {first:.1f} s first call",
        flush=True,
    )
    mean, spread = y[train].mean(), y[train].std()
    mlp = make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=512, random_state=0))
    seconds = timed(lambda: mlp.fit(x[train], (y[train] - mean) / spread))[1]
    error = rmse(lambda x: mean + spread * mlp.predict(x), x[test], y[test])
    print(f"elevation, MLPRegressor: test RMSE {error:.1f} m, {seconds:.1f} s")


def diabetes():
    x, y = load_diabetes(return_X_y=True, scaled=False)
    ratios = []
    for seed in range(20):
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [110])
        network = jaxnn.fit(x[train], y[train], jaxnn.ReLU(1), neurons=200, progress=False).network
        ridge = RidgeCV().fit(x[train], y[train])
        ratios.append(rmse(network, x[test], y[test]) / rmse(ridge.predict, x[test], y[test]))
    print(f"diabetes, RMSE over ridge's: median {np.median(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    elevation()
    diabetes()
