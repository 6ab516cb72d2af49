from pathlib import Path

import numpy as np
import pytest

import jaxnn
from jaxnn.interop.storage import VERSION

X = np.random.default_rng(0).uniform(size=(9, 2))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_of_every_format_version_loads(version):
    """If a change to a network's fields fails this, raise VERSION and convert the old files."""
    stack = jaxnn.load(Path(__file__).with_name(f"format_{version}.npz"))
    x, y = X.T
    expected = {
        "ShallowNetwork": np.pi * np.maximum((x - 0.5) / 2 - (y - 0.25) / 4, 0) ** 2,
        "DeepNetwork": 3 * np.tanh(x + 2 * y + 0.5) - 1,
        "MeshNetwork": 4 * np.maximum(x + y - 1, 0),
        "TaylorNetwork": np.maximum(x - y, 0) + 1 + 2 * x + 3 * y,
        "FourierFeatures": 2 * np.cos(3 * x + 4 * y + 1),
    }
    assert [type(part).__name__ for part in stack.parts] == list(expected)
    np.testing.assert_allclose(stack(X), np.column_stack(list(expected.values())), atol=1e-13)
