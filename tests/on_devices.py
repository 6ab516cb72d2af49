"""Run by test_devices.py in processes of their own, since JAX fixes its devices at start-up.

With no arguments it simulates four devices; with `port rank` it is one of two joined processes.
"""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxnn

RANDOM = np.random.default_rng(0)
X = RANDOM.random((1000, 2))
Y = np.sin(4 * X[:, 0]) * X[:, 1]


def sharded(array, axis_type=AxisType.Explicit):
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), axis_types=(axis_type,))
    sharding = NamedSharding(mesh, PartitionSpec("rows"))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def fit(x, y, **options):
    return jaxnn.fit(x, y, jaxnn.ReLU(1), neurons=32, progress=False, **options)


def check_fit_and_evaluation():
    alone, together = fit(X, Y), fit(sharded(X), sharded(Y))
    expected = np.asarray(alone.network(X))
    assert_allclose(together.network(X), expected, atol=1e-9)
    for axis_type in (AxisType.Explicit, AxisType.Auto):
        for shard in together.network(sharded(X, axis_type)).addressable_shards:
            assert len(shard.data) == len(X) // jax.device_count()
            assert_allclose(shard.data, expected[shard.index], atol=1e-9)


def check_messages_do_not_grow_with_the_points():
    def messages(count):
        x = jax.ShapeDtypeStruct((count, 3), jnp.float64)
        method = jaxnn.OrthogonalGreedy(span="gram")
        call = lambda x: fit(x, x[:, 0], devices=jax.devices(), method=method)
        text = jax.jit(call).lower(x).as_text()
        assert "all_gather" not in text
        return re.findall(r"all_reduce.*?\}\) : \((.*?)\)", text, re.DOTALL)

    assert messages(1000) == messages(50_000) != []


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    if sys.argv[1:]:
        jax.distributed.initialize(
            f"127.0.0.1:{sys.argv[1]}",
            num_processes=2,
            process_id=int(sys.argv[2]),
            coordinator_bind_address=f"127.0.0.1:{sys.argv[1]}",
            cluster_detection_method="deactivate",
        )
    else:
        jax.config.update("jax_num_cpu_devices", 4)
        check_messages_do_not_grow_with_the_points()
    check_fit_and_evaluation()
    print(f"agreed on {jax.device_count()} devices")
