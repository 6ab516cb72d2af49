"""A ReLU network in float64 NumPy, followed layer by layer as an affine map on each piece."""

import itertools

import numpy as np

from jaxnn.constructions.partitions import NUMBERS_PER_CORNER, Intervals, Polygons
from jaxnn.core.memory import require_memory
from jaxnn.core.sums import chunk_length
from jaxnn.networks.deep import DeepNetwork

PROBES, PROBE_RADIUS = 33, 1 / 128


class HostLayers:
    """The layers of a `DeepNetwork`, whatever the working precision, with nothing to compile."""

    def __init__(self, network: DeepNetwork) -> None:
        wide = lambda array: np.asarray(array, np.float64)
        self.layers = list(zip(map(wide, network.weights), map(wide, network.biases), strict=True))
        self.origin, self.scale = wide(network.center), wide(network.scale)
        self.scalar = network.scalar

    def values(self, points: np.ndarray) -> np.ndarray:
        """The network at (N, d) points."""
        parts = []
        for part in _chunks(len(points), max(len(bias) for _, bias in self.layers)):
            values = (points[part] - self.origin) / self.scale
            for layer, (weight, bias) in enumerate(self.layers):
                values = (np.maximum(values, 0) if layer else values) @ weight.T + bias
            parts.append(values[:, 0] if self.scalar else values)
        return np.concatenate(parts)

    def require_room_to_cut(self, corners: np.ndarray) -> None:
        """Refuse at once a network that has far too many regions in cells with these corners."""
        if corners.shape[2] == 1:
            return
        random = np.random.default_rng(0)
        edges = corners[:, [1, -1]] - corners[:, :1]
        areas = np.abs(np.linalg.det(edges)) / (2 if corners.shape[1] == 3 else 1)
        around = corners[random.choice(len(corners), PROBES, p=areas / areas.sum())]
        probes = np.einsum("pj,pjd->pd", random.dirichlet(np.ones(around.shape[1]), PROBES), around)
        # Each neuron's value at each probe, and its slopes in units of the bounding box.
        extent = np.ptp(corners, axis=(0, 1))
        slopes = np.broadcast_to(np.diag(extent / self.scale), (PROBES, 2, 2))
        maps = np.concatenate([((probes - self.origin) / self.scale)[:, None], slopes], axis=1)
        spread = np.zeros((PROBES, 2, 2))
        for (weight, bias), (_, following) in itertools.pairwise(self.layers):
            maps = (maps.reshape(3 * PROBES, -1) @ weight.T).reshape(PROBES, 3, -1)
            maps[:, 0] += bias
            steepness = np.hypot(maps[:, 1], maps[:, 2])
            near = np.abs(maps[:, 0]) < PROBE_RADIUS * steepness
            normals = maps[:, 1:] * (near / np.where(near, steepness, 1))[:, None]
            # The determinant sums sin^2 of the angle between each two kinks that pass a probe.
            spread += normals @ normals.swapaxes(1, 2)
            crossings = np.linalg.det(spread) / (2 * PROBE_RADIUS) ** 2
            # The median ignores the few points where many kinks meet.
            count = int(np.median(crossings) * areas.sum() / extent.prod())
            require_memory(
                f"a mesh of this network's regions, of which there are about {count:.1e} or more,",
                count * max(4 * NUMBERS_PER_CORNER, 8 * len(following)),
            )
            maps *= maps[:, :1] > 0

    def cut(
        self, points: np.ndarray, cells: np.ndarray, snap: float
    ) -> tuple[Intervals | Polygons, np.ndarray, np.ndarray]:
        """Cut convex `cells` along every kink.

        Also gives each output's change across the domain along each axis, (pieces, outputs, d),
        and the size of the terms that were summed to give it, (pieces, outputs).
        """
        low, high = points[cells].min(axis=(0, 1)), points[cells].max(axis=(0, 1))
        center, (weight, bias) = (low + high) / 2, self.layers[0]
        partition = (Intervals if len(center) == 1 else Polygons)(points, cells, center)
        # Positions carry a rounding error that grows with their distance from the origin.
        reach = np.append((high - low) / 2 + np.abs(center) / 64, 1)
        at_center = weight @ ((center - self.origin) / self.scale) + bias
        maps = np.column_stack([weight / self.scale, at_center])[None]
        sizes, homes = np.abs(maps) @ reach + np.abs(bias), np.zeros(len(cells), np.int64)
        for weight, bias in self.layers[1:]:
            homes = partition.cut(maps, snap * sizes, homes)
            middles = np.column_stack([partition.middles() - center, np.ones(len(homes))])
            maps, sizes = _next_maps(maps, homes, middles, weight, bias, reach)
            homes = np.arange(len(homes))
        return partition, (maps * reach)[homes, :, :-1], sizes[homes]


def _next_maps(
    maps: np.ndarray,
    homes: np.ndarray,
    middles: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    reach: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The next layer's affine maps on each piece, and the size of the terms in them."""
    count, width = middles.shape
    require_memory(
        f"a layer of {len(bias)} on {count} regions", 2 * count * len(bias) * (width + 1)
    )
    result, sizes = np.empty((count, len(bias), width)), np.empty((count, len(bias)))
    for part in _chunks(count, maps[0].size):
        local = maps[homes[part]]
        local = local * (local @ middles[part, :, None] > 0)
        result[part] = np.tensordot(local, weight, (1, 1)).transpose(0, 2, 1)
        sizes[part] = np.abs(local) @ reach @ np.abs(weight.T) + np.abs(bias)
    result[..., -1] += bias
    return result, sizes


def _chunks(count: int, width: int) -> list[slice]:
    length = chunk_length(8 * width)
    return [slice(start, start + length) for start in range(0, count, length)]
