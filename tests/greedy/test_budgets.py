import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize

import jaxnn
from jaxnn import Outcome, RelaxedGreedy
from jaxnn.greedy.l1_ball import minimise_in_l1_ball

DISC = jaxnn.Ball([0, 0], 1)
# Offsets in (-1, 1) and x itself as the coordinates, on a disc of another size.
OWN = jaxnn.RidgeDictionary(jaxnn.ReLU(), offsets=(-1, 1), center=0, scale=1)
SMALL_DISC = jaxnn.Ball([0.2, 0], 0.5)


def three_ramps(x):
    return jnp.maximum(x[0] - 0.1, 0) - 0.5 * jnp.maximum(x[1], 0) + 0.5 * jnp.maximum(1 - x[0], 0)


def test_relaxed_greedy_keeps_its_budget_and_its_bound():
    solution = jaxnn.approximate(three_ramps, SMALL_DISC, OWN, neurons=64, method=RelaxedGreedy(2))
    network, history = solution.network, solution.history
    assert solution.l1_norm == pytest.approx(np.abs(network.coefficients).sum())
    assert solution.l1_norm <= 2
    np.testing.assert_allclose(np.linalg.norm(network.folded().weights, axis=1), 1)
    assert np.abs(network.folded().biases).max() <= 1
    largest_atom = 1.7 * np.sqrt(SMALL_DISC.volume)
    assert (history.error * np.sqrt(history.neurons) <= 2 * 2 * largest_atom).all()
    # With a line search, each step adds at least 1 / (2 M sup|h|)^2 to 1 / error^2.
    first = float(jaxnn.error(three_ramps, lambda x: 0 * x[0], SMALL_DISC))
    assert solution.error**-2 >= first**-2 + solution.neurons / (2 * 2 * largest_atom) ** 2
    assert solution.status == Outcome.NEURONS_USED


@pytest.mark.parametrize("budget", [0.01, 0.5, 1, 1.4])
def test_a_budget_that_is_too_small_is_the_status(budget):
    method = RelaxedGreedy(budget)
    solution = jaxnn.approximate(three_ramps, SMALL_DISC, OWN, neurons=64, method=method)
    assert solution.status == Outcome.BUDGET_TOO_SMALL
    assert solution.l1_norm <= budget
    with pytest.raises(jaxnn.ConvergenceError, match="raise l1_bound"):
        jaxnn.approximate(three_ramps, SMALL_DISC, OWN, neurons=64, method=method, rtol=1e-3)


def test_corrective_steps_reach_the_optimal_rate_within_the_budget():
    f, method = lambda x: jnp.exp(-x @ x / 2), RelaxedGreedy(3, corrective=True)
    solution = jaxnn.approximate(f, DISC, jaxnn.ReLU(), neurons=128, method=method)
    neurons, errors = map(np.asarray, (solution.history.neurons, solution.history.error))
    assert np.polyfit(np.log(neurons[neurons >= 16]), np.log(errors[neurons >= 16]), 1)[0] < -1.1
    assert solution.l1_norm <= 3
    assert solution.status == Outcome.NEURONS_USED


def test_pure_greedy_takes_orthogonal_atoms_by_size():
    sines = jaxnn.FiniteDictionary(lambda x: jnp.sin(jnp.arange(1, 5) * x[0]))
    f = lambda x: jnp.sin(x[0]) - 3 * jnp.sin(3 * x[0]) + 0.1 * jnp.sin(4 * x[0])
    solution = jaxnn.approximate(
        f, jaxnn.Box(0, np.pi), sines, neurons=2, method=jaxnn.PureGreedy()
    )
    assert sines.indices(solution.network).tolist() == [2, 0]
    np.testing.assert_allclose(solution.network.coefficients, [-3, 1], atol=1e-3)


@pytest.mark.parametrize("budget", [1e-3, 1, 1e6])
def test_the_budgeted_solve_agrees_with_scipy(budget):
    random = np.random.default_rng(0)
    columns, y = random.normal(size=(30, 8)) * np.geomspace(0.1, 10, 8), random.normal(size=30)
    columns[:, 1] = columns[:, 5]
    error = lambda a: np.sum((columns @ a - y) ** 2)
    within = {"type": "ineq", "fun": lambda p: budget - p.sum()}
    best = minimize(
        lambda p: error(p[:8] - p[8:]),
        np.zeros(16),
        bounds=[(0, None)] * 16,
        constraints=within,
        tol=1e-12,
    )
    a = np.asarray(jax.jit(minimise_in_l1_ball)(columns.T @ columns, columns.T @ y, float(budget)))
    assert np.abs(a).sum() <= budget * (1 + 1e-12)
    assert error(a) == pytest.approx(best.fun, rel=1e-7)


@pytest.mark.parametrize("budget", [0, -1, np.nan, [1, 2]])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(ValueError, match="l1_bound"):
        RelaxedGreedy(budget)
