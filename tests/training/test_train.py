import gc
import weakref

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn
from jaxnn.training import run
from jaxnn.training.batches import Cursor, next_batch

RNG = np.random.default_rng(0)
X = RNG.uniform(5, 7, (50, 2))
Y = np.sin(2 * X[:, 0]) * (X[:, 1] - 6)
NOISY, HELD = (X[:30], Y[:30] + 0.3 * RNG.normal(size=30)), (X[30:], Y[30:])
ADAM = optax.inject_hyperparams(optax.adam)(learning_rate=0.02)
SGD = optax.inject_hyperparams(optax.sgd)(learning_rate=0.05)


@pytest.fixture(scope="module")
def network():
    return jaxnn.initial_network(X, 16, jaxnn.ReLU(2))


def validated(network, steps, data=NOISY, **options):
    return jaxnn.train(network, data, ADAM, steps=steps, batch_size=8, validation=HELD, **options)


def mean_square(network, x=X, y=Y):
    return float(np.mean((network(x) - y) ** 2))


def assert_same(first, second):
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_steps_equal_gradient_descent_written_in_numpy(network):
    z, (w, b, a) = (
        (X - network.center) / network.scale,
        jax.device_get(jax.tree.leaves(network)[:3]),
    )
    z, losses = np.asarray(z), []
    for _ in range(20):
        t = np.maximum(z @ w.T + b, 0)
        gap = t**2 @ a - Y
        back, step = 2 * gap[:, None] * t * a, 0.05 * 2 / len(X)
        w, b, a = w - step * back.T @ z, b - step * back.sum(0), a - step * gap @ t**2
        losses.append(np.mean(gap**2))
    result = jaxnn.train(network, (X.tolist(), Y[:, None]), SGD, steps=20)
    np.testing.assert_allclose(result.history.loss, losses, rtol=1e-10)
    np.testing.assert_allclose(result.network.weights, w, rtol=1e-10)
    assert_same(result.network, jaxnn.train(network, (X, Y), SGD, steps=20).network)
    assert result.success and result.steps == 20 and result.status.name == "STEPS_TAKEN"


@pytest.mark.parametrize(("count", "size"), [(3, 2), (64, 16), (1001, 128)])
def test_each_epoch_visits_every_example_once_in_a_new_order(count, size):
    def batch(cursor, _):
        return next_batch(cursor, jnp.uint32(5), count, size)[::-1]

    rows = jax.lax.scan(batch, Cursor(jnp.uint32(0), jnp.uint32(0)), length=2 * count)[1]
    epochs = np.asarray(rows, int).reshape(-1, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert len(np.unique(epochs, axis=0)) >= (len(epochs) if count > 3 else 2)
    if count > 1000:
        # Two examples share a batch about as often as chance has it, however near their rows are.
        batches = np.argsort(epochs) // size
        for gap in (1, 2, 256, 512):
            together = np.mean(batches[:, gap:] == batches[:, :-gap])
            assert together == pytest.approx(size / count, rel=0.1)


def test_early_stopping_keeps_the_best_network(network):
    result = validated(network, 100_000, patience=200)
    history = result.history
    best = int(np.argmin(history.validation_loss))
    assert result.status == jaxnn.Outcome.NO_IMPROVEMENT and result.success
    assert len(history.loss) == result.steps == history.validation_steps[best] + 200
    assert mean_square(result.network, *HELD) == pytest.approx(float(history.validation_loss[best]))


def test_a_run_resumed_from_a_file_equals_an_uninterrupted_one(network, tmp_path):
    jaxnn.save(tmp_path / "state", validated(network, 37).state)
    resumed = validated(network, 58, resume=jaxnn.load(tmp_path / "state"))
    assert_same(resumed, validated(network, 95))
    with pytest.raises(ValueError, match="resume has"):
        jaxnn.train(network, NOISY, SGD, steps=1, resume=resumed.state)


def test_ctrl_c_leaves_a_state_to_go_on_from(network, monkeypatch):
    calls, chunk = [], run.chunk

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return chunk(*arguments)

    monkeypatch.setattr(run, "chunk", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        validated(network, 50)
    so_far = caught.value.result
    assert 0 < so_far.steps < 50 and not so_far.success
    resumed = validated(network, 50 - int(so_far.steps), resume=so_far.state)
    assert_same(resumed, validated(network, 50))


def test_a_reused_optimizer_never_recompiles(network, compiled):
    first = validated(network, 30)
    compiled.clear()
    halted = first.state.with_hyperparameters(learning_rate=0)
    second = validated(network, 5000, resume=halted, key=jax.random.key(3), patience=70)
    assert "jit(chunk)" not in compiled
    assert np.ptp(second.history.validation_loss[2:]) == 0


def test_a_fresh_optimizer_compiles_once_is_not_kept_and_spares_what_is_frozen(network, compiled):
    optimizer = optax.adamw(0.01, weight_decay=1.0)
    alive = weakref.ref(optimizer.update)
    trained = jaxnn.train(network, (X, Y), optimizer, steps=50, frozen=[0]).network
    assert compiled.count("jit(chunk)") == 1
    del optimizer
    gc.collect()
    assert alive() is None
    for name in ("weights", "biases", "center", "scale"):
        assert_same(getattr(trained, name), getattr(network, name))
    assert mean_square(trained) < mean_square(network)


def test_nan_names_its_step_and_keeps_the_last_finite_network(network):
    start = jaxnn.train(network, (X, Y), SGD, steps=0).state.with_hyperparameters(learning_rate=9)
    go = lambda steps, **options: jaxnn.train(
        network, (X, Y), SGD, steps=steps, resume=start, **options
    )
    with pytest.raises(jaxnn.TrainingError) as caught:
        go(1000)
    result = caught.value.result
    steps = int(result.steps)
    assert f"at step {steps + 1}" in str(caught.value) and not result.success
    assert np.isfinite(result.history.loss).all() and np.isfinite(mean_square(result.network))
    assert_same(result.network, go(steps).network)
    assert go(steps + 1, throw=False).status == jaxnn.Outcome.NOT_FINITE


def test_an_l1_budget_gives_the_constrained_least_squares_solution(network):
    from scipy.optimize import minimize

    both = np.hstack([network.features(X), -network.features(X)])
    budget = {"type": "ineq", "fun": lambda a: 0.5 - a.sum()}
    objective = lambda a: np.mean((both @ a - Y) ** 2)
    best = minimize(objective, np.zeros(32), bounds=[(0, 1)] * 32, constraints=budget, tol=1e-12)
    trained = jaxnn.train(network, (X, Y), SGD, steps=5000, l1_bound=0.5, frozen=0).network
    assert np.abs(trained.coefficients).sum() <= 0.5 + 1e-15
    assert mean_square(trained) == pytest.approx(best.fun, rel=1e-5)


def test_a_path_penalty_enters_the_loss():
    deep = jaxnn.DeepNetwork([[[1, -2], [0, 3]], [[-1, 2]]], [[1, -1], [7]], jaxnn.ReLU(), 6)
    assert jaxnn.path_norm(deep) == 1 * 4 + 2 * 4
    result = jaxnn.train(deep, (X, Y), SGD, steps=100, path_penalty=0.1)
    assert float(result.history.loss[0]) == pytest.approx(mean_square(deep) + 1.2)
    assert jaxnn.path_norm(result.network) < 6


def test_a_sobolev_loss_is_the_h2_distance():
    square = jaxnn.ShallowNetwork([[1, 2]], [0], [1], jaxnn.ReLU(2))
    t, zero = X @ [1, 2], np.zeros((50, 2, 2))
    data = (X, zero[:, 0, 0], zero[:, 0], zero)
    result = jaxnn.train(square, data, ADAM, steps=2, loss=jaxnn.Sobolev(2))
    expected = np.mean(t**4 + 4 * t**2 * (1 + 4) + (2**2 + 4**2 + 8**2))
    assert float(result.history.loss[0]) == pytest.approx(expected)
    assert result.history.loss[1] < expected


def test_any_module_and_loss_train_in_float32_with_dropout(float32):
    keys = jax.random.split(jax.random.key(0))
    parts = [eqx.nn.MLP(2, 8, 16, 1, key=keys[0]), eqx.nn.Dropout(0.05)]
    model = eqx.nn.Sequential([*parts, eqx.nn.Linear(8, 1, key=keys[1])])
    options = {"loss": optax.huber_loss, "validation": 0.2, "frozen": lambda net: net[2].bias}
    result = jaxnn.train(model, (X - 6, Y), ADAM, steps=300, **options)
    predictions = jax.vmap(eqx.nn.inference_mode(result.network))(X - 6)[:, 0]
    assert predictions.dtype == np.float32 and np.mean((predictions - Y) ** 2) < 0.1 * np.var(Y)
    assert_same(result.network[2].bias, model[2].bias)


def test_train_runs_under_jit_and_vmap_over_learning_rates(network):
    def final(rate):
        return jaxnn.train(network, (X, Y), optax.sgd(rate), steps=20)

    results = jax.jit(jax.vmap(final))(jnp.array([0.05, 100.0]))
    eager = jaxnn.train(network, (X, Y), SGD, steps=20)
    np.testing.assert_allclose(results.history.loss[0], eager.history.loss, rtol=1e-10)
    assert results.success.tolist() == [True, False]
    assert np.isfinite(results.network.weights).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": (X, Y[:-1])}, "lengths must be the same"),
        ({"data": (X, np.where(np.arange(50) == 7, np.nan, Y))}, r"y\[7\] is nan"),
        ({"data": (X[:, :1], Y)}, "has 2 inputs"),
        ({"data": (X, X)}, r"y must have shape \(50,\)"),
        ({"data": (X, np.arange(50) % 3), "loss": "cross_entropy"}, "range 0 to 1"),
        ({"loss": "sobolev"}, "x, values, gradients"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"frozen": [0, 1]}, "nothing to train"),
        ({"frozen": [2]}, "layers are 0 to 1"),
        ({"l1_bound": 0}, "l1_bound must be positive"),
        ({"path_penalty": -1}, "path_penalty must be positive"),
        ({"patience": 5}, "need validation="),
        ({"network": jaxnn.ShallowNetwork([[1, 1]], [0], [1], jaxnn.ReLU(0))}, "slope zero"),
    ],
)
def test_bad_input_names_its_cause(network, changes, message):
    with pytest.raises(ValueError, match=message):
        jaxnn.train(**{"network": network, "data": (X, Y), "optimizer": SGD, "steps": 1} | changes)
