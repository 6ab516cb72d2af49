"""Running the engine with the points of its rules split over devices.

Every sum over points ends in `across_devices`, so the same code runs on each device's share.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from jaxnn.core.devices import POINT_AXIS
from jaxnn.dictionaries.terms import Term
from jaxnn.problems.objective import Objective

SPLIT, WHOLE = PartitionSpec(POINT_AXIS), PartitionSpec()


def mesh_for(objective: Objective, mesh: Mesh | None) -> Mesh | None:
    """`mesh` if the objective is a plain sum over points; exact integrals are not split."""
    return mesh if type(objective) is Objective else None


def over_devices(
    mesh: Mesh | None, function: Callable[[Any, Any], tuple[Any, Any]], shared: Any, own: Any
) -> tuple[Any, Any]:
    """`function(shared, own)`, which returns each device's own value and one that all share.

    The `Term`s in `shared` are split by rows. An own value has a leading device axis out here.
    """
    if mesh is None:
        return function(shared, own)
    is_term = lambda node: isinstance(node, Term)
    even = lambda node: _evenly_divisible(node, mesh.size) if is_term(node) else node
    arrays, static = eqx.partition(jax.tree.map(even, shared, is_leaf=is_term), eqx.is_array)

    def spec(node: Any) -> Any:
        by_length = lambda leaf: SPLIT if len(leaf) > 1 else WHOLE
        return jax.tree.map(by_length, node) if is_term(node) else WHOLE

    def on_device(arrays: Any, own: Any) -> tuple[Any, Any]:
        own, result = function(eqx.combine(arrays, static), jax.tree.map(lambda x: x[0], own))
        return jax.tree.map(lambda x: jnp.asarray(x)[None], own), result

    in_specs = jax.tree.map(spec, arrays, is_leaf=is_term), SPLIT
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=in_specs, out_specs=(SPLIT, WHOLE), check_vma=False
    )(arrays, own)


def _evenly_divisible(term: Term, devices: int) -> Term:
    """The term with weightless rows added, so that every device has the same number."""
    count = len(term.weights)
    spare = max(-count % devices, 2 * devices - count)

    def padded(leaf: jax.Array) -> jax.Array:
        widths = [(0, spare)] + [(0, 0)] * (leaf.ndim - 1)
        return jnp.pad(leaf, widths, mode="edge") if len(leaf) == count else leaf

    return jax.tree.map(padded, term).with_weights(jnp.pad(term.weights, (0, spare)))
