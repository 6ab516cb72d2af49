import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnn
from jaxnn.dictionaries.sweep import sweep

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(-0.5, 0.5, (500, 3))


def term(*operator):
    values = RANDOM.normal(size=(500, 1))
    return jax.device_put(jaxnn.Term(POINTS, RANDOM.random(500), values, operator or None))


@pytest.mark.parametrize("k", [0, 1, 4])
def test_the_sweep_equals_dense_correlations(k):
    drift = jaxnn.Derivative(RANDOM.normal(size=(500, 1, 1, 3)), np.ones((1, 1)))
    laplacian = jaxnn.Derivative(np.eye(3)[None, :, None].repeat(2, 2), RANDOM.random((500, 3)))
    residual = (term(), term(drift, laplacian)) if k > 1 else (term(),)
    directions = jnp.array([[1, 0, 0], [0.6, 0, -0.8]])
    kinks, found = jax.jit(sweep, static_argnums=(0, 3))(
        k, directions, residual, 16, jax.random.key(0)
    )
    atoms = jnp.column_stack([directions.repeat(16, axis=0), -kinks.ravel()])
    dictionary = jaxnn.RidgeDictionary(jaxnn.ReLU(k))

    @jax.jit
    def by_autodiff(part):
        return (part.weights * part.values[:, 0]) @ jaxnn.Dictionary.apply(dictionary, atoms, part)

    expected = sum(map(by_autodiff, residual))
    assert_allclose(found.ravel(), expected, atol=1e-9)
    assert_allclose(jax.jit(dictionary.correlate)(atoms, residual)[:, 0], expected, atol=1e-9)
