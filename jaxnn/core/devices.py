"""Points that are split over several devices, in one process or many."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

P = ParamSpec("P")
T = TypeVar("T")

POINT_AXIS = "jaxnn_points"


def device_mesh(devices: Any) -> Mesh | None:
    """A one-axis mesh over a list of devices or those of a mesh; None for fewer than two."""
    listed = np.ravel(devices.devices if isinstance(devices, Mesh) else devices)
    if not all(isinstance(device, jax.Device) for device in listed):
        raise TypeError(f"devices must be a list such as jax.devices(), got {devices!r:.80}")
    return Mesh(listed, (POINT_AXIS,), axis_types=(AxisType.Auto,)) if len(listed) > 1 else None


def mesh_holding(points: Any) -> Mesh | None:
    """The devices that a concrete array is spread over, as `device_mesh` gives them."""
    if not isinstance(points, jax.Array) or isinstance(points, jax.core.Tracer):
        return None
    devices = points.sharding.device_set
    return device_mesh(sorted(devices, key=lambda device: device.id)) if len(devices) > 1 else None


def gathered(array: Any) -> Any:
    """`array` whole, on this host or on every device, however it was sharded."""
    if isinstance(array, jax.core.Tracer):
        sharding = jax.typeof(array).sharding
        split = any(axis is not None for axis in sharding.spec)
        return jax.reshard(array, sharding.update(spec=PartitionSpec())) if split else array
    if isinstance(array, jax.Array) and not (
        array.is_fully_addressable or array.is_fully_replicated
    ):
        from jax.experimental.multihost_utils import process_allgather

        return process_allgather(array, tiled=True)
    return array


def on_every_device(mesh: Mesh | None, tree: T) -> T:
    """`tree` with a whole copy of each array on each device."""
    return tree if mesh is None else eqx.filter_shard(tree, NamedSharding(mesh, PartitionSpec()))


def split_by_rows(mesh: Mesh | None, tree: T) -> T:
    """Inside a compiled function, `tree` with the rows of each array shared among the devices."""
    if mesh is None:
        return tree
    return lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec(POINT_AXIS)))


def on_one_device(tree: T) -> T:
    """`tree` with the arrays that several devices hold alike as ordinary ones."""

    def ordinary(leaf: Any) -> Any:
        copied = mesh_holding(leaf) is not None and leaf.is_fully_replicated
        return jax.device_put(jax.device_get(leaf)) if copied else leaf

    return jax.tree.map(ordinary, tree)


def with_own_mesh(verb: Callable[P, T]) -> Callable[P, T]:
    """Run an eager `verb` outside any `jax.set_mesh`, which would forbid it a mesh of its own."""

    @functools.wraps(verb)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        if jax.sharding.get_abstract_mesh().empty:
            return verb(*arguments, **options)
        try:
            outside = jax.set_mesh(None)
        except ValueError:  # A trace keeps the mesh that it began with.
            if options.get("devices") is not None:
                raise ValueError(
                    "a traced call cannot take devices= while a mesh is set: call it eagerly, or "
                    "outside jax.set_mesh and shard_map"
                ) from None
            return verb(*arguments, **options)
        with outside:
            return verb(*on_one_device(arguments), **on_one_device(options))

    return call


def on_own_rows(function: Callable[[jax.Array], jax.Array], rows: jax.Array) -> jax.Array:
    """`function(rows)`, with each device that holds some of the rows working on its own.

    `function` holds its arrays as a pytree does: a module's method, or a `jax.tree_util.Partial`.
    """
    sharding = jax.typeof(rows).sharding
    mesh = sharding.mesh
    if mesh.empty or mesh.manual_axes or mesh.size == 1:
        return function(rows)
    axes = sharding.spec[0] if mesh.explicit_axes else mesh.axis_names
    if axes is None or (not mesh.explicit_axes and len(rows) < mesh.size):
        return function(gathered(rows))
    spec, count = PartitionSpec(axes), len(rows)
    if mesh.explicit_axes:
        rows = jax.reshard(rows, sharding.update(spec=spec))
    elif count % mesh.size:
        rows = jnp.pad(rows, [(0, -count % mesh.size), (0, 0)], mode="edge")
    arrays, static = eqx.partition(function, eqx.is_array)
    on_device = lambda arrays, rows: eqx.combine(arrays, static)(rows)
    specs: Any = {"in_specs": (PartitionSpec(), spec), "out_specs": spec}
    return jax.shard_map(on_device, mesh=mesh, check_vma=False, **specs)(arrays, rows)[:count]
