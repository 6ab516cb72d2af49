"""Each form and condition on fixed neurons, which needs no search and compiles little."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from benchmarks import fem
from benchmarks.equations import cube, elliptic, laplacian
from jaxnn import Clamped, Dirichlet, Neumann, ReLU, Robin, refit

SQUARE = cube(2)


def u(x):
    return jnp.exp(x[0] / 2) * jnp.sin(2 * x[1] + 0.5)


def neurons(activation, steepness=1.0):
    random = np.random.default_rng(0)
    angles, offsets = random.uniform(0, 2 * np.pi, 128), random.uniform(-0.8, 1.2, 128)
    weights = steepness * np.column_stack([np.cos(angles), np.sin(angles)])
    return jaxnn.ShallowNetwork(weights, steepness * offsets, 0 * angles, activation, 0.5, 0.7)


def error(pde, network):
    return jaxnn.error(u, refit(network, pde), pde.domain.sobol(8192))


def mixed(outflow):
    robin = Robin(3, lambda x, normal: outflow.g(x, normal) + 3 * u(x))
    return {"x0_lower": Dirichlet(u), lambda x: x[1] == 1: robin, lambda x: True: outflow}


def test_variable_matrix_diffusion_with_mixed_conditions_in_both_forms():
    a = lambda x: jnp.array([[2 + x[0], x[1] / 2], [x[1] / 2, 1]])
    pde = elliptic(u, SQUARE, a, lambda x: 1 + x[0], mixed)
    assert error(pde, neurons(ReLU(3))) < 1e-4
    assert error(pde, neurons(jaxnn.Tanh(), 0.7)) < 1e-6


def test_convection_by_the_residual_form():
    operator = lambda v, x: -laplacian(v)(x) + jnp.array([20 * x[1], 5]) @ jax.grad(v)(x)
    pde = jaxnn.LinearEquation(SQUARE, operator, lambda x: operator(u, x), Dirichlet(u))
    assert error(pde, neurons(jaxnn.Tanh(), 0.7)) < 1e-6


def test_a_clamped_plate():
    edge = Clamped(u, lambda x, normal: jax.grad(u)(x) @ normal)
    pde = jaxnn.Biharmonic(SQUARE, lambda x: 3.75**2 * u(x), boundary=edge)
    assert error(pde, neurons(ReLU(3))) < 4e-4


def test_gradients_match_finite_differences_of_finite_elements():
    left, probe = lambda x: x[0] == 0, np.array([0.6, 0.3])

    def ours(p):
        boundary = {left: Dirichlet(lambda x: p[2] * x[1] ** 2), "x0_upper": Neumann(p[3])}
        pde = jaxnn.Elliptic(SQUARE, lambda x: p[0] * x[0] * x[1], p[1], 1, boundary)
        return refit(neurons(ReLU(2)), pde)(probe)

    def theirs(p):
        f, g, flux = (lambda x: p[0] * x[0] * x[1]), (lambda x: p[2] * x[1] ** 2), None
        flux = lambda x: p[3] * (x[0] > 1 - 1e-9)
        basis, values = fem.solve(fem.grid(2, 16), 2, f, p[1], 1.0, left, g, flux)
        return (basis.probes(probe[:, None]) @ values)[0]

    at = np.array([0.0, 2.0, 1.0, 0.5])
    expected = [(theirs(at + step) - theirs(at - step)) / 2e-4 for step in 1e-4 * np.eye(4)]
    assert np.asarray(jax.grad(ours)(at)) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_dirichlet_data_in_three_dimensions():
    rows = np.random.default_rng(0).uniform(-1, 1, (128, 4))
    ridges = jaxnn.ShallowNetwork(rows[:, :3], rows[:, 3] / 2, np.zeros(128), ReLU(3), 0.5, 0.8)
    pde = elliptic(u, cube(3), boundary=mixed)
    best = error(jaxnn.FunctionProblem(u, pde.domain), ridges)
    assert error(pde, ridges) < 3 * best


@pytest.mark.slow
@pytest.mark.parametrize("reaction", [0.0, 1.0])
def test_a_finer_rule_for_the_first_atoms_keeps_the_gradient(monkeypatch, reaction):
    monkeypatch.setattr("jaxnn.equations.rules.FINISHING_WORK", 1)
    rows = np.random.default_rng(0).uniform(-1, 1, (96, 4))
    ridges = jaxnn.ShallowNetwork(rows[:, :3], rows[:, 3] / 2, np.zeros(96), ReLU(3), 0.5, 0.8)

    def value(size):
        source = lambda x: size * (np.pi**2 + reaction) * jnp.cos(np.pi * x[0])
        return refit(ridges, jaxnn.Elliptic(cube(3), source, reaction=reaction))([0.25, 0.5, 0.5])

    np.testing.assert_allclose(jax.value_and_grad(value)(1.0), 0.5**0.5, rtol=0.01)
