"""Partitions of a 1D or 2D domain into convex pieces that neurons cut further. Host work.

`maps[homes[f], i]` holds the gradient of neuron i on piece f and its value at `center`. A value
within `noise[homes[f], i]` of zero counts as zero.
"""

import numpy as np

from jaxnn.core.memory import require_memory

# The numbers that a corner of a piece comes to need in the final mesh.
NUMBERS_PER_CORNER = 100


class Intervals:
    """Pieces of the line: `ends[f]` are the two ends of piece f, in order."""

    def __init__(self, points: np.ndarray, cells: np.ndarray, center: np.ndarray) -> None:
        self.ends, self.center = np.sort(points[cells, 0], axis=1), center

    def cut(self, maps: np.ndarray, noise: np.ndarray, homes: np.ndarray) -> np.ndarray:
        """Cut along the zero set of every neuron, and give the homes of the new pieces."""
        maps, noise = maps[homes], noise[homes]
        left, right = (
            maps[..., 0] * (x - self.center) + maps[..., 1] for x in self.ends.T[..., None]
        )
        piece, neuron = np.nonzero((left * np.sign(right) < -noise) & (np.abs(right) > noise))
        slopes, values = maps[piece, neuron].T
        roots, blur = self.center - values / slopes, noise[piece, neuron] / np.abs(slopes)
        order = np.lexsort((roots, piece))
        piece, roots, blur = piece[order], roots[order], blur[order]
        new = np.ones(len(roots), bool)
        new[1:] = (np.diff(piece) > 0) | (np.diff(roots) > np.maximum(blur[1:], blur[:-1]))
        old = np.arange(len(self.ends))
        parents, starts = np.append(old, piece[new]), np.append(self.ends[:, 0], roots[new])
        order = np.lexsort((starts, parents))
        parents, starts = parents[order], starts[order]
        last = np.diff(parents, append=-1) != 0
        stops = np.where(last, self.ends[parents, 1], np.roll(starts, -1))
        self.ends = np.column_stack([starts, stops])
        _require_room(self.ends.size)
        return homes[parents]

    def middles(self) -> np.ndarray:
        """A point inside each piece."""
        return self.ends.mean(axis=1, keepdims=True)

    def simplices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points and cells of a conforming mesh, and the piece of each cell."""
        points, cells = np.unique(self.ends, return_inverse=True)
        return points[:, None], cells.reshape(-1, 2), np.arange(len(self.ends))


class Polygons:
    """Pieces of the plane: piece f has the vertices `corners[pieces == f]`, in order round it.

    Each vertex gets one sign for a neuron and each edge one crossing, so neighbours always agree.
    """

    def __init__(self, points: np.ndarray, cells: np.ndarray, center: np.ndarray) -> None:
        used, self.corners = np.unique(cells.ravel(), return_inverse=True)
        self.points, self.center = points[used], center
        self.pieces = np.repeat(np.arange(len(cells)), cells.shape[1])

    def cut(self, maps: np.ndarray, noise: np.ndarray, homes: np.ndarray) -> np.ndarray:
        """Cut along the zero set of every neuron, and give the homes of the new pieces."""
        vertex_homes = np.empty(len(self.points), np.int64)
        vertex_homes[self.corners] = homes[self.pieces]
        following = self._following()
        for neuron in range(maps.shape[1]):
            home = vertex_homes if len(maps) > 1 else 0
            (x, y), (a, b, c) = (self.points - self.center).T, maps[home, neuron].T
            values = a * x + b * y + c
            signs = (np.sign(values) * (np.abs(values) > noise[:, neuron].max())).astype(np.int8)
            if signs.min() < 0 < signs.max():
                signs, crossed = self._cross_edges(values, signs, following)
                vertex_homes = np.append(vertex_homes, homes[crossed])
                homes = np.append(homes, homes[self._divide(signs)])
                following = self._following()
                _require_room(len(self.corners))
        return homes

    def _following(self) -> np.ndarray:
        """The position of the next corner of the same piece."""
        following = np.arange(1, len(self.pieces) + 1)
        lasts = np.flatnonzero(self.pieces != np.append(self.pieces[1:], -1))
        following[lasts] = np.append(0, lasts[:-1] + 1)
        return following

    def _cross_edges(
        self, values: np.ndarray, signs: np.ndarray, following: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Put a vertex where an edge changes sign. Gives all signs, and each new vertex's piece."""
        around = signs[self.corners]
        edges = np.flatnonzero(around * around[following] < 0)
        ends = np.sort([self.corners[edges], self.corners[following[edges]]], axis=0)
        keys = ends[0] * len(signs) + ends[1]
        _, first, new = np.unique(keys, return_index=True, return_inverse=True)
        (a, b), crossed = ends[:, first], self.pieces[edges[first]]
        share = (values[a] / (values[a] - values[b]))[:, None]
        crossings = self.points[a] + share * (self.points[b] - self.points[a])
        self.points = np.vstack([self.points, crossings])
        self.corners = np.insert(self.corners, edges + 1, len(signs) + new)
        self.pieces = np.insert(self.pieces, edges + 1, self.pieces[edges])
        return np.append(signs, np.zeros(len(first), np.int8)), crossed

    def _divide(self, signs: np.ndarray) -> np.ndarray:
        """Make the negative side of each piece with both signs a new piece, and list those."""
        around, count = signs[self.corners], self.pieces[-1] + 1
        has = np.zeros((3, count), bool)
        has[around, self.pieces] = True
        divided, following = has[1] & has[-1], self._following()
        leaves_below = divided[self.pieces] & ((around < 0) | (around[following] < 0))
        arrives_below = np.empty_like(leaves_below)
        arrives_below[following] = leaves_below
        stays, moves = ~(leaves_below & arrives_below), leaves_below | arrives_below
        numbers = count + np.cumsum(divided) - 1
        self.corners = np.append(self.corners[stays], self.corners[moves])
        self.pieces = np.append(self.pieces[stays], numbers[self.pieces[moves]])
        return np.flatnonzero(divided)

    def middles(self) -> np.ndarray:
        """A point inside each piece."""
        counts = np.bincount(self.pieces)
        sums = np.add.reduceat(self.points[self.corners] - self.center, np.cumsum(counts) - counts)
        return self.center + sums / counts[:, None]

    def simplices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points and cells of a conforming mesh, and the piece of each cell."""
        fanned = np.bincount(self.pieces) > 3
        hubs, spokes = len(self.points) + np.cumsum(fanned) - 1, fanned[self.pieces]
        fans = np.column_stack([self.corners, self.corners[self._following()], hubs[self.pieces]])
        cells = np.vstack([self.corners[~spokes].reshape(-1, 3), fans[spokes]])
        pieces = np.append(self.pieces[~spokes][::3], self.pieces[spokes])
        return np.vstack([self.points, self.middles()[fanned]]), cells, pieces


def _require_room(corners: int) -> None:
    require_memory(
        f"a mesh of this network's regions, with {corners} corners so far,",
        NUMBERS_PER_CORNER * corners,
    )
