"""Run by test_devices.py in processes of their own, since JAX fixes its devices at start-up.

With no arguments it simulates four devices; with `port rank` it is one of two joined processes.
"""

import re
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxnn

RANDOM = np.random.default_rng(0)
X = RANDOM.random((1000, 2))
Y = np.sin(4 * X[:, 0]) * X[:, 1]
SGD = optax.sgd(1e-3)


def sharded(array, axis_type=AxisType.Explicit):
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), axis_types=(axis_type,))
    sharding = NamedSharding(mesh, PartitionSpec("rows"))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def assert_split_alike(found, expected):
    for shard in found.addressable_shards:
        assert len(shard.data) == len(expected) // jax.device_count()
        assert_allclose(shard.data, np.asarray(expected)[shard.index], atol=1e-9)


def fit(x, y, **options):
    return jaxnn.fit(x, y, jaxnn.ReLU(1), neurons=32, progress=False, **options)


def check_fit_and_evaluation():
    alone, together = fit(X, Y), fit(sharded(X), sharded(Y))
    expected = np.asarray(alone.network(X))
    assert_allclose(together.network(X), expected, atol=1e-9)
    for axis_type in (AxisType.Explicit, AxisType.Auto):
        assert_split_alike(together.network(sharded(X, axis_type)), expected)


def check_training():
    shallow = jaxnn.initial_network(X, 16, jaxnn.ReLU(2))
    foreign = eqx.nn.MLP(2, "scalar", 8, 1, key=jax.random.key(0))
    # This loss is no mean over rows, and neither the batch nor the held-out rows divide evenly.
    root = lambda predicted, y: jnp.mean((predicted - y) ** 4) ** 0.25
    for network, optimizer, options in (
        (shallow, optax.adam(1e-2), {"batch_size": 51, "validation": 0.111, "loss": root}),
        (foreign, optax.lbfgs(), {}),
    ):
        alone, together = (
            jaxnn.train(network, data, optimizer, steps=20, **options)
            for data in ((X, Y), (sharded(X), sharded(Y)))
        )
        assert_allclose(together.history.loss, alone.history.loss, rtol=1e-8)
        assert_allclose(jax.vmap(together.network)(X), jax.vmap(alone.network)(X), atol=1e-8)


def check_sampling():
    spectrum, disc = jaxnn.GaussianSpectrum([0, 0], 1), jaxnn.Ball([0, 0], 1)
    features = jaxnn.fourier_features(spectrum, features=8)
    seeds = np.arange(16, dtype=np.uint32).reshape(8, 2)

    @jax.jit
    @jax.vmap
    def draw(key):
        return jaxnn.sample_network(spectrum, disc, jaxnn.ReLU(), neurons=8, key=key)(X[:3])

    for axis_type in (AxisType.Explicit, AxisType.Auto):
        assert_split_alike(features(sharded(X, axis_type)), features(X))
    assert_split_alike(draw(sharded(seeds, AxisType.Auto)), draw(seeds))


def check_with_a_mesh_set():
    def results(x, y):
        network = fit(x, y).network
        trained = jaxnn.train(network, (x, y), SGD, steps=3).network
        return network(x), trained(x), jaxnn.gradient(network, x)

    expected = jax.device_get(results(X, Y))
    for axis_type in (AxisType.Explicit, AxisType.Auto):
        x, y = sharded(X, axis_type), sharded(Y, axis_type)
        with jax.set_mesh(x.sharding.mesh):
            jax.tree.map(assert_split_alike, results(x, y), expected)


def check_training_sends_only_sums():
    network = jaxnn.initial_network(X, 16, jaxnn.ReLU(2))

    def messages(count, batch_size):
        options = {"steps": 3, "batch_size": batch_size, "devices": jax.devices()}
        call = lambda x: jaxnn.train(network, (x, x[:, 0]), SGD, **options).network
        text = jax.jit(call).lower(np.zeros((count, 2))).compile().as_text()
        return re.findall(r"= (.*?) (all-\w+|all-to-all|collective-permute)\(", text)

    assert messages(1000, None) == messages(40_000, None) != []
    assert messages(1000, 100) == messages(40_000, 4000) != []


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
    jax.config.update("jax_platforms", "cpu")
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
        check_training_sends_only_sums()
        check_messages_do_not_grow_with_the_points()
    check_training()
    check_sampling()
    check_fit_and_evaluation()
    check_with_a_mesh_set()
    print(f"agreed on {jax.device_count()} devices")
