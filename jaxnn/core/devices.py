"""Points that are split over several devices, in one process or many."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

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
    return device_mesh(sorted(points.sharding.device_set, key=lambda device: device.id))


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


def on_own_rows(function: Callable[[jax.Array], jax.Array], rows: jax.Array) -> jax.Array:
    """`function(rows)`, with each device that holds some of the rows working on its own."""
    sharding = jax.typeof(rows).sharding
    mesh = sharding.mesh
    if mesh.empty or mesh.manual_axes or mesh.size == 1:
        return function(rows)
    axes = sharding.spec[0] if mesh.explicit_axes else mesh.axis_names
    if axes is None or not (mesh.explicit_axes or len(rows) % mesh.size == 0):
        return function(gathered(rows))
    spec = PartitionSpec(axes)
    if mesh.explicit_axes:
        rows = jax.reshard(rows, sharding.update(spec=spec))
    return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)(rows)
