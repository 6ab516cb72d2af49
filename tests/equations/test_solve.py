"""Whole runs, against closed forms, published errors and scikit-fem."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from benchmarks import fem
from benchmarks.equations import case, cube, elliptic, energy_measure, ripple
from jaxnn import Dirichlet, Elliptic, ReLU, solve
from tests.meshes import l_shape


def errors(pde, u, solution):
    """The L2 error, and the estimate over the true energy error."""
    rule = pde.domain.sobol(8192, key=jax.random.key(5))
    true = energy_measure(pde, u, rule)(solution.network)
    return float(jaxnn.error(u, solution.network, rule)), float(solution.error) / true


def test_dirichlet_data_keep_third_order():
    pde, u, k, published = case("B")
    coarse, fine = (errors(pde, u, solve(pde, ReLU(k), neurons=n)) for n in (33, 64))
    assert np.log(coarse[0] / fine[0]) / np.log(64 / 33) > 2.7
    assert fine[0] < published[64] / 10
    assert 1 / 3 < fine[1] < 3


def test_knots_come_near_the_best_quadratic_spline():
    u = lambda x: jnp.exp(4 * x[0])
    pde = elliptic(u, jaxnn.Box(-1, 1), boundary=lambda _: Dirichlet(u))
    # Asymptotically the least error is the 2/7-norm of the third derivative / (174 intervals^3).
    best = 64 * (7 / 4 * np.sinh(8 / 7)) ** 3.5 / (174 * 62**3)
    assert errors(pde, u, solve(pde, ReLU(2), neurons=64))[0] < 1.3 * best


def test_a_tolerance_is_met_in_the_true_energy_norm():
    pde, u, k, _ = case("B")
    solution = solve(pde, ReLU(k), neurons=64, rtol=1e-3)
    assert solution.status == jaxnn.Outcome.TOLERANCE_MET
    assert solution.neurons < 40
    size = np.sqrt(1 + np.pi**2 / 4)
    assert solution.error / solution.relative_error == pytest.approx(size, rel=0.01)
    assert solution.error / errors(pde, u, solution)[1] < 1.5e-3 * size


def test_units_do_not_matter():
    def relative_error(length, a, size):
        u = lambda x: size * jnp.cos(x[0] / length)
        pde = elliptic(u, jaxnn.Box(0, length), a, a / length**2, lambda _: Dirichlet(u))
        network = solve(pde, ReLU(2), neurons=64).network
        return float(jaxnn.error(u, network, pde.domain)) / (size * length**0.5)

    assert relative_error(1e-4, 1e-9, 1e12) == pytest.approx(relative_error(1, 1, 1), rel=0.3)


def test_traced_data_that_are_not_elliptic_give_a_failed_status():
    def run(a):
        pde = Elliptic(jaxnn.Box(-1, 1), 2.0, a, 1.0, Dirichlet(0))
        solution = solve(pde, ReLU(2), neurons=64)
        return solution.network(jnp.zeros(1)), solution.success

    (value, success), (_, failure) = (jax.jvp(run, (a,), (1.0,))[0] for a in (1.0, -1.0))
    assert value == pytest.approx(2 - 2 / np.cosh(1), abs=1e-6)
    assert success and not failure


def test_a_square_beats_the_published_error_and_refinement_halves_it():
    pde, u, k, published = case("D")
    for refine, share in ((False, 1.25), (True, 0.5)):
        error, effectivity = errors(pde, u, solve(pde, ReLU(k), neurons=64, refine=refine))
        assert error < share * published[64]
        assert 1 / 3 < effectivity < 3


def test_parallel_kinks_do_not_fit_the_rule_of_the_loads():
    u = lambda x: jnp.cos(jnp.pi * x[0])
    pde = elliptic(u, cube(2), boundary=lambda _: jaxnn.Neumann(0))
    network = solve(pde, ReLU(2), neurons=64).network
    assert energy_measure(pde, u, pde.domain.sobol(8192))(network) < 2e-3


@pytest.mark.slow
def test_two_materials_on_an_l_shape_agree_with_finite_elements():
    regions = {"soft": lambda x: x[0] < -0.5, "hard": lambda x: x[0] > -0.5}
    mesh, bottom = jaxnn.Mesh(*l_shape(5), regions=regions), lambda x: x[1] < -0.999
    boundary = {bottom: Dirichlet(lambda x: x[0])}
    pde = Elliptic(mesh, 1, {"soft": 1, "hard": 5}, boundary=boundary)
    solution = solve(pde, ReLU(2), neurons=64)
    a = lambda x: np.where(x[0] < -0.5, 1.0, 5.0)
    reference = fem.solve(fem.refined(mesh, 3), 2, 1.0, a, fixed=bottom, g=lambda x: x[0])
    relative, energy = fem.distances(*reference, solution.network, a)
    assert relative < 0.02
    assert 1 / 3 < solution.error / energy < 3


@pytest.mark.slow
def test_pure_neumann_in_three_dimensions_has_mean_zero():
    u = lambda x: jnp.sin(x[0] + 2 * x[1]) * x[2] - (np.sin(1) + np.sin(2) - np.sin(3)) / 4
    pde = elliptic(u, cube(3), a=np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]), c=0.0)
    error, effectivity = errors(pde, u, solve(pde, ReLU(3), neurons=64))
    assert error < 2e-4
    assert 1 / 3 < effectivity < 3


@pytest.mark.slow
def test_a_convex_energy_finds_its_minimiser():
    pde = case("G").pde
    solution = solve(pde, ReLU(2), neurons=64)
    assert jaxnn.error(ripple, solution.network, pde.domain.sobol(8192)) < 0.01


def test_single_precision_reaches_four_digits(float32):
    pde, u, k, _ = case("B")
    solution = solve(pde, ReLU(k), neurons=64)
    error, effectivity = errors(pde, u, solution)
    assert error < 1e-4
    assert 1 / 3 < effectivity < 3


@pytest.mark.slow
def test_single_precision_stops_at_its_floor_and_says_so(float32):
    pde, u, k, _ = case("B")
    solution = solve(pde, ReLU(k), rtol=1e-6, throw=False)
    assert errors(pde, u, solution)[0] < 1e-4
    assert "float32" in str(solution.status)


@pytest.mark.slow
def test_single_precision_holds_dirichlet_data_in_the_plane(float32):
    u = lambda x: jnp.prod(jnp.sin(jnp.pi * x))
    pde = elliptic(u, cube(2), c=0.0, boundary=lambda _: Dirichlet(0))
    error, effectivity = errors(pde, u, solve(pde, ReLU(2), neurons=256))
    assert error < 5e-4
    assert 1 / 3 < effectivity < 3


@pytest.mark.slow
def test_a_sum_over_ten_axes_is_found_unaided():
    pde, u, k, published = case("F")
    assert errors(pde, u, solve(pde, ReLU(k), neurons=64))[0] < published[64]


@pytest.mark.slow
def test_the_smooth_modes_keep_up_with_many_neurons_in_three_dimensions():
    pde, u, k, published = case("P1")
    error, effectivity = errors(pde, u, solve(pde, ReLU(k), neurons=512, key=jax.random.key(1)))
    assert error < published[512] / 4
    assert 1 / 3 < effectivity < 3


@pytest.mark.slow
def test_no_key_keeps_a_round_that_rounding_has_spoilt_in_single_precision(float32):
    u = lambda x: jnp.exp(x[0] / 2) * jnp.sin(2 * x[1] + 0.5)
    pde, rule = elliptic(u, cube(2), c=0.0, boundary=lambda _: Dirichlet(u)), cube(2).sobol(4096)
    for seed in range(10):
        solution = solve(pde, ReLU(2), neurons=256, key=jax.random.key(seed))
        assert jaxnn.error(u, solution.network, rule) < 2e-3


def test_a_high_power_stops_at_its_floor_with_a_sound_network():
    pde, u, *_ = case("A")
    for seed in range(3):
        solution = solve(pde, ReLU(4), neurons=256, key=jax.random.key(seed))
        assert jaxnn.error(u, solution.network, pde.domain) < 1e-7
