"""Draws docs/images/overview.png: `python docs/make_overview.py`."""

from pathlib import Path

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure

import jaxnn

jax.config.update("jax_enable_x64", True)


def f(x):
    return jnp.sin(jnp.pi * x[0]) * jnp.sin(2 * jnp.pi * x[1] ** 2)


square = jaxnn.Box([0, 0], [1, 1])
solutions = {k: jaxnn.approximate(f, square, jaxnn.ReLU(k), neurons=256) for k in (1, 2, 3)}
small = jaxnn.approximate(f, square, jaxnn.ReLU(2), neurons=256, rtol=1e-2)

figure = Figure(figsize=(12, 3.7), layout="constrained")
fit, error, convergence = figure.subplots(1, 3)
jaxnn.plot_kinks(small, square, ax=jaxnn.plot_fit(small, square, ax=fit), color="white", alpha=0.6)
fit.set_title(f"{small.neurons} ReLU$^2$ neurons and their kinks")
jaxnn.plot_error(f, solutions[2], square, ax=error)
error.set_title(f"The error with {solutions[2].neurons}")
for k, solution in solutions.items():
    jaxnn.plot_convergence(solution, label=f"ReLU$^{k}$", marker="", ax=convergence)
convergence.set(title="Convergence", ylabel="$L^2$ error", xlim=(8, None))
figure.savefig(Path(__file__).parent / "images" / "overview.png", dpi=110)
