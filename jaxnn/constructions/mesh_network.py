"""A linear finite element function as an exact ReLU network."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnn.constructions.penalties import penalties
from jaxnn.core.checks import finite_array, float_dtype, is_traced, require_instance, to_device
from jaxnn.core.memory import require_memory
from jaxnn.domains.locator import Locator
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.mesh_parts import vertex_array
from jaxnn.domains.simplices import (
    barycentric_gradients,
    barycentric_offsets,
    other_corners,
    ranges,
)
from jaxnn.networks.activations import ReLU
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.network import Network
from jaxnn.networks.sparse import SparseLayer, SparseNetwork


class MeshNetwork(Network):
    """A sparse ReLU network whose last hidden layer sums to the hat functions of a mesh.

    Neuron i of that layer belongs to the hat of vertex `owners[i]`, and its output weight is the
    value there. On one cell the active neurons reduce to its d + 1 barycentric coordinates, so a
    call finds the cell and evaluates only those. It gives NaN outside the mesh. `layered()` is the
    same function on the mesh, computed layer by layer.
    """

    values: Float[Array, "v ..."]
    hidden: tuple[SparseLayer, ...]
    owners: Int[Array, " neurons"]
    center: Float[Array, " d"]
    points: Float[Array, "v d"]
    locator: Locator

    def __repr__(self) -> str:
        return f"MeshNetwork({len(self.locator.cells)} cells, sizes={self.sizes})"

    @property
    def dimension(self) -> int:
        return self.center.shape[-1]

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.hidden)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The layer sizes from input to output."""
        return jax.eval_shape(MeshNetwork.layered, self).sizes

    @property
    def nonzeros(self) -> int:
        """The number of stored weights."""
        return jax.eval_shape(MeshNetwork.layered, self).nonzeros

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        return self.locator.interpolate(self.values, x)

    def with_values(self, values: Any) -> "MeshNetwork":
        """The network of other nodal values on the same mesh, at no cost; it may be traced."""
        values = finite_array("values", vertex_array("values", values, len(self.points)))
        return eqx.tree_at(lambda network: network.values, self, _scalar_or_vector(values))

    def layered(self) -> SparseNetwork:
        """The plain network. Outside the mesh it is finite, and zero a cell's width away."""
        layers = (*self.hidden, _output_layer(self.values, self.owners))
        unit = to_device(np.ones(self.dimension))
        return SparseNetwork(layers, ReLU(), self.center, unit, self.values.ndim == 1)

    def dense(self) -> DeepNetwork:
        """`layered()` with full matrices, whose size grows as the square of the mesh."""
        return self.layered().dense()


def mesh_to_network(mesh: Mesh, values: Any) -> MeshNetwork:
    """The ReLU network that equals the linear finite element function with these nodal values.

    `values` has shape (v,) or (v, c), or names point data, or is a function to interpolate. There
    are 2 + ceil(log2 p) hidden layers, with p the most cells at a vertex. Building is host work,
    but `values` may be traced.

    >>> mesh = Mesh([[0, 0], [1, 0], [0, 1], [1, 1]], [[0, 1, 2], [1, 3, 2]])
    >>> network = mesh_to_network(mesh, [0, 0, 0, 4])
    >>> network.sizes, float(network([0.75, 0.5]))
    ((2, 12, 6, 6, 1), 1.0)
    """
    from scipy.sparse import csr_array  # Slow to import.

    require_instance("mesh", mesh, Mesh, "jaxnn.read_mesh(path) or jaxnn.Mesh(points, cells)")
    if is_traced(mesh.points, mesh.cells):
        raise TypeError(
            "mesh_to_network is host work, so the mesh cannot be traced: convert it once outside "
            "jit, and call network.with_values(values) inside"
        )
    values = _scalar_or_vector(mesh.nodal_values(values))
    d, corners, count = mesh.dimension, mesh.points[mesh.cells], mesh.cells.size
    require_memory(f"the network of {len(corners)} cells", 20 * count * (d + 1))
    # The point of the bounding box nearest the origin: no coordinate grows by centring on it.
    center = np.clip(0, corners.min(axis=(0, 1)), corners.max(axis=(0, 1))).astype(float_dtype())
    gradients = barycentric_gradients(corners)
    slopes = gradients.reshape(count, d)
    offsets = barycentric_offsets(corners - center, gradients).ravel()
    first = SparseLayer.of(csr_array(np.vstack([slopes, -slopes])), np.append(offsets, -offsets))

    rows = np.arange(count).reshape(-1, d + 1)
    columns = np.column_stack([rows.ravel(), count + rows[:, other_corners(d)].reshape(count, d)])
    weights = np.column_stack([np.ones(count), -penalties(mesh, gradients)])
    entries = weights.ravel(), (np.repeat(rows.ravel(), d + 1), columns.ravel())
    second = SparseLayer.of(csr_array(entries, shape=(count, 2 * count)))

    maxima, owners = _maximum_layers(mesh.cells.ravel())
    hidden = (first, second, *maxima)
    owners = jax.device_put(owners.astype(np.int32))
    return MeshNetwork(
        values, hidden, owners, to_device(center), to_device(mesh.points), mesh.locator
    )


def _maximum_layers(owners: np.ndarray) -> tuple[list[SparseLayer], np.ndarray]:
    """Layers that take the maximum of the neurons with each owner, by max(a, b) = a + relu(b - a).

    A candidate is a sum of neurons of the latest layer. Also gives the owners of the last layer.
    """
    from scipy.sparse import csr_array, eye_array

    candidates = eye_array(len(owners), format="csr")[np.argsort(owners, kind="stable")]
    counts, layers = np.bincount(owners), []
    while counts.max() > 1:
        owners, ranks = ranges(np.zeros_like(counts), counts)
        is_second = ranks % 2 == 1
        seconds, every = np.flatnonzero(is_second), np.arange(len(owners))
        firsts = csr_array((np.ones(len(seconds)), (seconds, seconds - 1)), (len(every),) * 2)
        layers.append(SparseLayer.of(candidates - firsts @ candidates))
        candidates = csr_array((np.ones(len(every)), (np.cumsum(~is_second) - 1, every)))
        counts = (counts + 1) // 2
    return layers, owners


@jax.jit
def _output_layer(values: Array, owners: Array) -> SparseLayer:
    weights = values.reshape(len(values), -1)[owners].T
    rows, columns = jnp.indices(weights.shape, jnp.int32).reshape(2, -1)
    return SparseLayer(rows, columns, weights.ravel(), jnp.zeros_like(weights[:, 0]))


def _scalar_or_vector(values: Any) -> Array:
    if values.ndim > 2:
        raise ValueError(f"values must have shape (v,) or (v, c), got {values.shape}")
    return to_device(values)
