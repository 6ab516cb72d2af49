import gc
import math
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnn
from benchmarks.problems import PUBLISHED
from jaxnn import Box, Outcome, ReLU, approximate

SQUARE = Box([0, 0], [1, 1])


def wave(x):
    return jnp.sin(3 * x[0] + 1) * jnp.cos(2 * x[-1])


def true_error(f, network, box):
    lower, upper = np.asarray(box.lower), np.asarray(box.upper)
    x = np.random.default_rng(0).uniform(lower, upper, (50000, box.dimension))
    gaps = np.asarray(jax.jit(jax.vmap(f))(x) - network(x))
    return np.sqrt(np.sum(gaps**2) / len(x) * np.prod(upper - lower))


@pytest.mark.parametrize("name", ["Gabor", "Gauss10"])
def test_published_errors_are_met_and_reported_honestly(name):
    target = PUBLISHED[name]
    box = Box(target.lower, target.upper)
    solution = approximate(target.f, box, ReLU(target.k), neurons=256)
    truth = true_error(target.f, solution.network, box)
    assert truth <= target.published[256]
    assert_allclose(solution.error, truth, rtol=0.15)
    assert_allclose(np.linalg.norm(solution.network.weights, axis=1), 1)
    assert solution.network.width == solution.neurons == 256


@pytest.mark.parametrize(("d", "k"), [(1, 0), (1, 2), (2, 2), (3, 1)])
def test_the_rate_of_the_theory_is_reached(d, k):
    history = approximate(wave, Box(np.zeros(d), 1), ReLU(k), neurons=64).history
    neurons, errors = np.asarray(history.neurons), np.asarray(history.error)
    slope = np.polyfit(np.log(neurons[neurons >= 12]), np.log(errors[neurons >= 12]), 1)[0]
    assert -slope >= 0.5 + (2 * k + 1) / (2 * d) - 0.1


@pytest.mark.parametrize(("d", "k"), [(2, 2), (5, 3), (10, 2)])
def test_polynomials_are_exact(d, k):
    f, box = lambda x: (1 + x[0] - 2 * x[-1]) ** k + x[0] * x[1], Box(np.zeros(d), 1)
    solution = approximate(f, box, ReLU(k), neurons=max(2 * math.comb(d + k, k), 64))
    assert solution.status == Outcome.EXACT
    assert true_error(f, solution.network, box) < 1e-12


@pytest.mark.parametrize("value", [0, 7])
def test_constants_are_exact(value):
    solution = approximate(lambda x: value, SQUARE, ReLU(2), neurons=64, rtol=1e-10)
    assert solution.success
    assert_allclose(solution.network([0.2, 0.9]), value, atol=1e-12)


def test_a_tolerance_stops_the_run_and_a_miss_keeps_the_work():
    solution = approximate(wave, SQUARE, ReLU(2), neurons=64, rtol=1e-2)
    assert solution.status == Outcome.TOLERANCE_MET and solution.neurons < 40
    assert solution.relative_error <= 1e-2
    with pytest.raises(jaxnn.ConvergenceError, match="raise neurons") as miss:
        approximate(wave, SQUARE, ReLU(2), neurons=64, rtol=1e-9)
    assert miss.value.solution.neurons == 64
    assert not approximate(wave, SQUARE, ReLU(2), neurons=64, rtol=1e-9, throw=False).success


def test_a_tolerance_alone_sizes_the_network_over_stages():
    solution = approximate(wave, SQUARE, ReLU(2), rtol=2e-5)
    assert 128 < solution.neurons < 512 and solution.relative_error <= 2e-5
    assert (np.diff(solution.history.neurons) > 0).all()
    assert_allclose(solution.error, true_error(wave, solution.network, SQUARE), rtol=0.15)


def test_units_do_not_matter():
    plain = approximate(wave, SQUARE, ReLU(2), neurons=64).relative_error
    shift, stretch = jnp.array([101325.0, 0]), jnp.array([1, 1e-6])
    for factor in (1e-9, 1e9):
        f = lambda x, factor=factor: factor * wave((x - shift) / stretch)
        found = approximate(f, Box(shift, shift + stretch), ReLU(2), neurons=64).relative_error
        assert_allclose(found, plain, rtol=1e-3)


def test_outputs_of_any_size_share_their_neurons():
    f = lambda x: jnp.array([1e6 * x[0] ** 2, 1e-6 * wave(x)])
    network = approximate(f, SQUARE, ReLU(2), neurons=64).network
    assert network.coefficients.shape == (64, 2)
    assert true_error(lambda x: f(x)[1], lambda x: network(x)[:, 1], SQUARE) < 1e-9


def test_a_sobolev_error_counts_the_derivatives():
    box, norm = Box([0, 0], [2, 0.5]), jaxnn.Sobolev(1)
    solution = approximate(wave, box, ReLU(2), neurons=64, norm=norm)
    slope = true_error(jax.grad(wave), lambda x: jaxnn.gradient(solution.network, x), box)
    truth = np.hypot(slope, true_error(wave, solution.network, box))
    assert truth < 0.02
    assert_allclose(solution.error, truth, rtol=0.05)
    assert_allclose(jaxnn.error(wave, solution.network, box, norm=norm), truth, rtol=0.05)


def test_a_simulator_is_called_within_its_budget():
    calls = []

    def simulator(x):
        calls.append(x)
        return math.sin(3 * x[0] + 1) * math.cos(2 * x[1])

    solution = approximate(jaxnn.HostFunction(simulator), SQUARE, ReLU(2), max_evaluations=200)
    assert len(calls) <= 200
    assert true_error(wave, solution.network, SQUARE) < 0.01


def test_a_coarse_rule_is_not_overfitted():
    solution = approximate(wave, SQUARE, ReLU(1), neurons=64, quadrature=SQUARE.gauss(2, 4))
    assert_allclose(solution.error, true_error(wave, solution.network, SQUARE), rtol=0.1)
    assert solution.error <= 1.1 * solution.history.error.min()


def test_both_spans_agree():
    def run(span):
        method = jaxnn.OrthogonalGreedy(span=span)
        return approximate(wave, SQUARE, ReLU(2), neurons=64, method=method).error

    assert_allclose(run("gram"), run(None), rtol=0.2)


def test_a_gram_factor_hands_over_when_it_runs_out_of_digits():
    assert approximate(lambda x: jnp.sin(3 * x[0]), SQUARE, ReLU(4)).relative_error < 1e-9


def test_the_textbook_method_adds_one_atom_a_round():
    method = jaxnn.OrthogonalGreedy(textbook=True)
    solution = approximate(wave, jaxnn.Ball([0, 0]), ReLU(1), neurons=32, method=method)
    assert solution.history.neurons.tolist() == list(range(33))
    assert solution.relative_error < 0.06


def test_a_new_target_compiles_no_engine_and_is_not_kept(compiled):
    approximate(wave, SQUARE, ReLU(2), neurons=64)
    compiled.clear()
    target = lambda x: wave(x[::-1])
    approximate(target, Box([1, 1], [2, 3]), ReLU(2), neurons=50, rtol=0.1, key=jax.random.key(1))
    assert not any(part in name for name in compiled for part in ("advance", "begin", "measured"))
    reference = weakref.ref(target)
    del target
    gc.collect()
    assert reference() is None


def test_an_interrupt_carries_the_best_network(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tqdm.tqdm.update", interrupt)
    with pytest.raises(KeyboardInterrupt) as stop:
        approximate(wave, SQUARE, ReLU(2), neurons=64)
    assert stop.value.solution.status == Outcome.INTERRUPTED
    assert 0 < stop.value.solution.relative_error < 1


def test_float32_stops_at_its_floor_and_keeps_digits_off_centre(float32):
    solution = approximate(wave, Box(0, 1), ReLU(3), neurons=128, rtol=1e-10, throw=False)
    assert solution.network.weights.dtype == np.float32 and solution.relative_error < 2e-5
    assert "jax_enable_x64" in str(solution.status)
    shifted = approximate(lambda x: wave(x - 101325), Box(101325, 101326), ReLU(3), neurons=128)
    assert_allclose(shifted.network([101325.5]), wave([0.5]), atol=1e-4)


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: jnp.log(x[0] - 0.5), {}, r"f is nan at x = \["),
        (lambda x: jnp.outer(x, x), {}, r"shape \(c,\)"),
        (lambda x: x[2], {}, r"x\[2\], but the domain has dimension 2"),
        (lambda x: math.sin(x[0]), {}, "HostFunction"),
        (lambda x: 1j * x[0], {}, "real numbers"),
        (wave, {"neurons": 0}, "at least 1"),
        (wave, {"neurons": 10**9}, "GB"),
        (wave, {"rtol": -1}, "rtol must be positive"),
        (wave, {"norm": jaxnn.Sobolev(3)}, "too smooth"),
        (wave, {"key": 3}, "jax.random.key"),
    ],
)
def test_bad_input_names_its_cause(f, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        approximate(f, SQUARE, ReLU(2), **options)
