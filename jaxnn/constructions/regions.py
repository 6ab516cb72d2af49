"""The linear regions of a ReLU network in one or two dimensions, as a mesh. Host work."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from jaxnn.constructions.host_layers import HostLayers
from jaxnn.constructions.mesh_network import MeshNetwork
from jaxnn.core.checks import epsilon, float_dtype, is_traced, require_instance, to_device
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.simplices import (
    ROUNDING,
    barycentric_gradients,
    other_corners,
    row_labels,
    signed_volumes,
)
from jaxnn.networks.activations import ReLU
from jaxnn.networks.algebra import as_deep
from jaxnn.networks.network import Network

# A neuron is zero where it is within this share of the terms that were summed to give it.
# Kinks that all but coincide can leave cells too thin to represent; the next share is then tried.
SNAPS = {
    "float64": [1024 * ROUNDING * 16**step for step in range(6)],
    "float32": [2.0**-22, 2.0**-20, 2.0**-24, 2.0**-32, 1024 * ROUNDING],
}


class LinearRegions(NamedTuple):
    """A network as a finite element function. Cell i of `mesh` is in region `labels[i]`.

    A region is a largest connected set on which the network is affine; it need not be convex.
    """

    mesh: Mesh
    values: Array
    labels: np.ndarray

    @property
    def number(self) -> int:
        """The number of regions."""
        return int(self.labels.max()) + 1


def network_to_mesh(network: Network, domain: Domain) -> tuple[Mesh, Array]:
    """A conforming mesh on whose cells a ReLU `network` is affine, and its nodal values."""
    return linear_regions(network, domain)[:2]


def count_regions(network: Network, domain: Domain) -> int:
    """The number of linear regions of a ReLU `network` in `domain`.

    >>> hat = jaxnn.piecewise_linear_network([0, 0.5, 1], [0, 1, 0])
    >>> count_regions(jaxnn.compose(hat, hat), Box(0, 1))
    4
    """
    return linear_regions(network, domain).number


def linear_regions(network: Network, domain: Domain) -> LinearRegions:
    """The mesh and values of `network_to_mesh`, with the region of every cell."""
    require_instance("network", network, Network, "solution.network")
    require_domain(domain)
    if is_traced(network, domain):
        raise TypeError("finding linear regions is host work: call it outside jit, vmap and grad")
    if domain.dimension != network.dimension or domain.dimension > 2:
        raise ValueError(
            "linear regions need a network and a domain of one dimension, 1 or 2; got "
            f"{network.dimension} inputs and a domain of dimension {domain.dimension}"
        )
    points, cells = _first_pieces(domain)
    if isinstance(network, MeshNetwork) and _fills(network, domain, points[cells]):
        return _own_regions(network)
    deep = as_deep(network)
    if deep.depth and deep.activation != ReLU(1):
        raise ValueError(f"only ReLU(1) networks are piecewise linear, got {deep.activation}")
    layers = HostLayers(deep)
    layers.require_room_to_cut(points[cells])
    for snap in SNAPS[float_dtype().name]:
        partition, gradients, sizes = layers.cut(points, cells, snap)
        try:
            vertices, simplices, pieces = partition.simplices()
            mesh = Mesh(vertices, simplices)
        except ValueError as cause:
            fault = cause
            continue
        values = to_device(layers.values(vertices))
        return LinearRegions(
            mesh, values, _labels(mesh.cells, gradients[pieces], snap * sizes[pieces])
        )
    raise ValueError(f"this network has regions that are too thin to represent: {fault}")


def _first_pieces(domain: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(domain, Mesh):
        return domain.points, domain.cells
    if isinstance(domain, Ball) and domain.dimension == 1:
        domain = Box(domain.center - domain.radius, domain.center + domain.radius)
    if not isinstance(domain, Box):
        raise ValueError(
            f"a {type(domain).__name__} is no union of triangles: pass a Box, or a Mesh of it"
        )
    bounds = np.array([domain.lower, domain.upper], np.float64)
    if domain.dimension == 1:
        return bounds, np.array([[0, 1]])
    return np.column_stack([bounds[[0, 1, 1, 0], 0], bounds[[0, 0, 1, 1], 1]]), np.arange(4)[None]


def _labels(cells: np.ndarray, gradients: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Components of the cells, joined across each facet where the gradients, (c, m, d), agree."""
    from scipy.sparse import coo_array, csgraph  # Slow to import.

    d = cells.shape[1] - 1
    facets = row_labels(np.sort(cells[:, other_corners(d)].reshape(-1, d), axis=1))
    order = np.argsort(facets)
    shared = np.flatnonzero(np.diff(facets[order]) == 0)
    a, b = order[shared] // (d + 1), order[shared + 1] // (d + 1)
    same = (np.abs(gradients[a] - gradients[b]).max(axis=2) <= noise[a] + noise[b]).all(axis=1)
    graph = coo_array((np.ones(same.sum()), (a[same], b[same])), shape=(len(cells),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def _fills(network: MeshNetwork, domain: Domain, corners: np.ndarray) -> bool:
    """Whether `domain` is the network's own mesh. It must not reach outside it."""
    probes = np.vstack([corners.reshape(-1, domain.dimension), domain.sobol_points(4096)])
    outside = np.isnan(network(probes)).reshape(len(probes), -1).any(axis=1)
    if outside.any():
        raise ValueError(
            f"the domain holds x = {probes[outside][0].tolist()}, which is outside the network's "
            "mesh: pass network.dense() for the regions of its continuation"
        )
    own = np.asarray(network.points, np.float64)[np.asarray(network.locator.cells)]
    return bool(np.abs(signed_volumes(own)).sum() <= domain.volume * (1 + 64 * epsilon()))


def _own_regions(network: MeshNetwork) -> LinearRegions:
    mesh = Mesh(network.points, network.locator.cells)
    corners, values = mesh.points[mesh.cells], np.asarray(network.values, np.float64)
    nodal, slopes = values.reshape(len(values), -1)[mesh.cells], barycentric_gradients(corners)
    gradients = np.einsum("cjm,cjd->cmd", nodal, slopes)
    # Rounding of the values, and of the points at which they were taken.
    sizes = np.abs(nodal).max(axis=1) + np.abs(gradients).max(axis=2) * np.abs(corners).max()
    noise = 8 * epsilon() * sizes * np.abs(slopes).max(axis=(1, 2))[:, None]
    return LinearRegions(mesh, network.values, _labels(mesh.cells, gradients, noise))
