"""The main job, and the errors that name each extra, in an environment that has none."""

import sys

import jax.numpy as jnp

import jaxnn

assert jaxnn.__file__.startswith(sys.prefix), jaxnn.__file__

f = lambda x: jnp.sin(jnp.pi * x[0]) * jnp.sin(jnp.pi * x[1])
solution = jaxnn.approximate(f, jaxnn.Box([0, 0], [1, 1]), jaxnn.ReLU(2), neurons=64)
jaxnn.save("network.npz", solution.network)
point = jnp.array([0.3, 0.4])
assert abs(jaxnn.load("network.npz")(point) - f(point)) < 1e-2
print(solution)

with open("empty.msh", "w"):
    pass
for extra, use in {
    "plot": lambda: jaxnn.plot_convergence(solution),
    "onnx": lambda: jaxnn.to_onnx(solution.network),
    "mesh": lambda: jaxnn.read_mesh("empty.msh"),
    "sklearn": lambda: __import__("jaxnn.interop.estimators"),
}.items():
    try:
        use()
    except ImportError as error:
        assert f'pip install ".[{extra}]"' in str(error), error
    else:
        raise AssertionError(f"{extra} worked without its extra")
