"""Fit a function of two variables with a ReLU^2 network, and print how the error falls."""

import jax
import jax.numpy as jnp

import jaxnn

jax.config.update("jax_enable_x64", True)


def f(x):
    return jnp.sin(jnp.pi * x[0]) * jnp.sin(jnp.pi * x[1])


box = jaxnn.Box([0, 0], [1, 1])
solution = jaxnn.approximate(f, box, jaxnn.ReLU(2), neurons=256, key=jax.random.key(0))

print(solution)
print(solution.history.table())
print("The theory gives order 1/2 + (2k + 1)/(2d) = 1.75.")

point = jnp.array([0.3, 0.4])
print(f"At {point}: network {solution.network(point):.6f}, function {f(point):.6f}")
