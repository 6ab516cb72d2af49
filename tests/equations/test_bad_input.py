import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn import Biharmonic, Dirichlet, Elliptic, Energy, LinearEquation, Neumann, ReLU, Robin
from tests.meshes import l_shape

BOX = jaxnn.Box([0, 0], [1, 1])
MESH = jaxnn.Mesh(*l_shape(3), regions={"left": lambda x: x[0] < 0})
held = lambda **data: Elliptic(BOX, **({"source": 1, "reaction": 1} | data))

CASES = {
    "inverted diffusion": (lambda: held(diffusion=-1), "diffusion is -1"),
    "diffusion through zero": (lambda: held(diffusion=lambda x: x[0] - 0.5), "diffusion is -0.4"),
    "indefinite matrix": (lambda: held(diffusion=[[1, 2], [2, 1]]), "least eigenvalue"),
    "unsymmetric matrix": (lambda: held(diffusion=[[1, 0.5], [0, 1]]), "symmetric"),
    "diffusion as a vector": (lambda: held(diffusion=[1, 2]), r"matrix of shape \(2, 2\)"),
    "negative reaction": (lambda: held(reaction=-1), "reaction is -1"),
    "negative alpha": (lambda: held(boundary=Robin(-1, 0)), "alpha of Robin is -1"),
    "NaN source": (lambda: held(source=lambda x: jnp.log(x[0] - 0.5)), "source is nan at x"),
    "vector source": (lambda: held(source=lambda x: x), r"source must be one number.*\(2,\)"),
    "third coordinate": (lambda: held(source=lambda x: x[2]), r"source reads x\[2\]"),
    "unknown face": (lambda: held(boundary={"west": Dirichlet(0)}), "'west'.*x0_lower"),
    "empty predicate": (
        lambda: held(boundary={lambda x: x[0] > 2: Dirichlet(0)}),
        "matches nothing",
    ),
    "unknown mesh part": (lambda: Elliptic(MESH, 1, boundary={"rim": Dirichlet(0)}), "'rim'"),
    "unknown region": (lambda: Elliptic(MESH, 1, {"right": 1}), "region 'right'"),
    "uncovered cells": (lambda: Elliptic(MESH, 1, {"left": 1}), "2 cells are in none"),
    "incompatible": (lambda: Elliptic(BOX, 1, boundary=Neumann(0.25)), "incompatible.* 2 "),
    "vanishing reaction": (lambda: held(reaction=lambda x: 0 * x[0]), "incompatible"),
    "loose plate": (lambda: Biharmonic(BOX, 1), "no unique solution"),
    "flux on a plate": (lambda: Biharmonic(BOX, 1, 1, Neumann(1)), "free edge"),
    "concave density": (lambda: Energy(BOX, lambda x, u, g: g @ g - u**2), "must be convex"),
    "loose energy": (lambda: Energy(BOX, lambda x, u, g: g @ g), "no unique minimiser"),
    "nonlinear operator": (
        lambda: LinearEquation(BOX, lambda u, x: u(x) ** 2 + u(x), 1, Dirichlet(0)),
        "must be linear",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_bad_data_are_named(name):
    make, message = CASES[name]
    with pytest.raises(ValueError, match=message):
        jaxnn.solve(make(), ReLU(2), neurons=64)


def test_a_rough_activation_is_refused():
    for pde, k, form in [
        (held(), 0, None),
        (held(), 1, "residual"),
        (Biharmonic(BOX, 1, 1), 1, None),
    ]:
        with pytest.raises(ValueError, match=rf"ReLU\({k}\): use ReLU\({k + 1}\)"):
            jaxnn.solve(pde, ReLU(k), form=form)


def test_wrong_kinds_of_argument_are_refused():
    with pytest.raises(TypeError, match="boundary must be one of Dirichlet"):
        held(boundary=0)
    with pytest.raises(TypeError, match="needs a Mesh"):
        held(diffusion={"left": 1})
    with pytest.raises(TypeError, match="pde must be"):
        jaxnn.solve(np.sin, ReLU(2))
    with pytest.raises(ValueError, match="no residual form"):
        jaxnn.solve(Biharmonic(BOX, 1, 1), ReLU(4), form="residual")
    with pytest.raises(ValueError, match="needs OrthogonalGreedy"):
        jaxnn.solve(held(), ReLU(2), form="ritz", method=jaxnn.PureGreedy())


def test_a_diffusion_that_can_jump_never_gets_the_residual_form():
    cube, atoms = jaxnn.Box(0, [1, 1, 1]), jaxnn.RidgeDictionary(ReLU(3))
    form = lambda a: Elliptic(cube, 1, a, 1).for_dictionary(atoms).form
    assert form(lambda x: 1 + jnp.sin(x[0]) ** 2) == "residual"
    assert form(lambda x: jnp.where(x[0] < 0.5, 1, 10)) == "ritz"
    assert form(lambda x: jnp.array([1.0, 5.0])[(2 * x[0]).astype(int)]) == "ritz"
