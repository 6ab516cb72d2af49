import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn.greedy import refinement

SQUARE = jaxnn.Box([0, 0], [1, 1])


def bump(x):
    return jnp.exp(-8 * jnp.sum((x - 0.4) ** 2))


def fitted(f=bump, **options):
    return jaxnn.approximate(f, SQUARE, jaxnn.ReLU(2), neurons=32, **options)


def true_error(f, network, **options):
    return jaxnn.error(f, network, SQUARE, key=jax.random.key(7), **options)


@pytest.fixture(scope="module")
def plain():
    return fitted()


@pytest.fixture(scope="module")
def moved():
    return fitted(refine=True)


def test_the_error_falls_and_the_report_describes_the_refined_network(plain, moved):
    assert moved.error < plain.error / 2
    assert moved.error == pytest.approx(float(true_error(bump, moved.network)), rel=0.05)
    assert moved.history.error[-1] == pytest.approx(float(moved.error), rel=0.1)
    assert moved.network.width == moved.neurons == 32
    np.testing.assert_allclose(np.linalg.norm(moved.network.weights, axis=1), 1)


def test_exchanges_leave_a_minimum_that_moving_alone_cannot():
    sines = lambda x: jnp.prod(jnp.sin(3 * jnp.pi * x))
    problem = jaxnn.FunctionProblem(sines, SQUARE)
    only_moved = jaxnn.refine(fitted(sines).network, problem)
    assert fitted(sines, refine=True).error < 0.95 * true_error(sines, only_moved)


def test_a_tolerance_that_only_refinement_meets_is_a_success(plain, moved):
    rtol = float(np.sqrt(plain.relative_error * moved.relative_error))
    assert not fitted(rtol=rtol, throw=False).success
    assert fitted(rtol=rtol, refine=True).status == jaxnn.Outcome.TOLERANCE_MET


def test_units_do_not_matter_and_nothing_recompiles(moved, compiled):
    small = fitted(lambda x: 2.0**-30 * bump(x), refine=True)
    assert small.relative_error == pytest.approx(float(moved.relative_error), rel=1e-6)
    assert not {"jit(_step)", "jit(_begin)"} & set(compiled)


def test_a_network_of_the_same_width_is_recovered_in_its_own_coordinates():
    rng = np.random.default_rng(0)
    w, b, a = rng.normal(size=(4, 2)), rng.normal(size=4) / 8, rng.uniform(1, 2, 4)
    network = lambda w, b, a: jaxnn.ShallowNetwork(w, b, a, jaxnn.ReLU(2), [0.4, 0.5], [3, 2])
    teacher = network(w, b, a)
    start = network(w + 0.05 * rng.normal(size=w.shape), b + 0.01, np.zeros(4))
    student = jaxnn.refine(start, jaxnn.FunctionProblem(teacher, SQUARE))
    assert true_error(teacher, student) < 1e-10
    np.testing.assert_array_equal(student.center, teacher.center)
    np.testing.assert_array_equal(student.scale, teacher.scale)


def test_a_network_that_cannot_be_beaten_comes_back_unchanged(moved):
    same = jaxnn.refine(moved.network, jaxnn.FunctionProblem(moved.network, SQUARE))
    np.testing.assert_array_equal(same.weights, moved.network.weights)
    np.testing.assert_array_equal(same.coefficients, moved.network.coefficients)


def test_fitting_a_coarse_rule_does_not_make_a_network_worse(plain):
    problem = jaxnn.FunctionProblem(bump, SQUARE, quadrature=SQUARE.gauss(cells=2, order=3))
    assert true_error(bump, jaxnn.refine(plain.network, problem)) <= 1.01 * plain.error


def test_shares_of_the_atoms_move_in_turn_for_vector_outputs_in_a_sobolev_norm(monkeypatch):
    monkeypatch.setattr(refinement, "MOST_PARAMETERS", 6)
    rng = np.random.default_rng(1)
    w, b, a = rng.normal(size=(3, 2)), rng.normal(size=3), rng.normal(size=(3, 2)) * [1, 1e4]
    teacher = jaxnn.ShallowNetwork(2 * w, b, a, jaxnn.Tanh(), 0.5)
    start = jaxnn.ShallowNetwork(2 * w + 0.1, b - 0.1, a, jaxnn.Tanh(), 0.5)
    norm = jaxnn.Sobolev(1)
    student = jaxnn.refine(start, jaxnn.FunctionProblem(teacher, SQUARE, norm=norm))
    errors = [true_error(teacher, network, norm=norm) for network in (start, student)]
    assert errors[1] < 1e-4 * errors[0]


def test_refinement_runs_under_jit_and_grad():
    ramp = jaxnn.ShallowNetwork([[1]], [0], [1], jaxnn.ReLU())

    def value(height):
        f = lambda x: height * jnp.maximum(x[0] - 0.25, 0)
        return jaxnn.refine(ramp, jaxnn.FunctionProblem(f, jaxnn.Box(-1, 1)))(jnp.array([0.75]))

    np.testing.assert_allclose(jax.jit(jax.value_and_grad(value))(3.0), (1.5, 0.5), rtol=1e-8)


def test_bad_requests_name_their_cause(plain):
    with pytest.raises(ValueError, match="slope zero"):
        jaxnn.approximate(bump, SQUARE, jaxnn.ReLU(0), refine=True)
    with pytest.raises(TypeError, match="refine must be True or False"):
        fitted(refine="yes")
    with pytest.raises(ValueError, match="1 outputs, but the problem has 2"):
        jaxnn.refine(plain.network, jaxnn.FunctionProblem(lambda x: x, SQUARE))
    with pytest.raises(ValueError, match="2 inputs, but the problem has 1"):
        jaxnn.refine(plain.network, jaxnn.FunctionProblem(bump, jaxnn.Box(0, 1)))
