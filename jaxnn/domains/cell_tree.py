"""A binary partition of space whose leaves each list a few cells of a mesh. Host work.

Most cuts are medians along an axis. Where those would cross too many cells, as in boundary
layers and fans, the cut runs along a facet of the mesh.
"""

from typing import NamedTuple

import numpy as np

from jaxnn.domains.simplices import ROUNDING, ranges

LEAF_CELLS = {1: 2, 2: 12, 3: 64}
LEAF_CELLS_ABOVE = 384
FACET_TRIALS = 12
# A cut must leave at most this share of the cells on either side.
LARGEST_SHARE = 0.88
MOST_COPIES = 48
# A point is on a plane within this many rounding units of the coordinates nearby.
SLACK = 32


class CellTree(NamedTuple):
    """Node n sends x to `children[n]`, plus one if `planes[n] . (x, 1)` is positive.

    A leaf is its own child and lists `members[starts[n] : starts[n] + counts[n]]`. Planes
    measure distance in units of the largest coordinate of the node's cells.
    """

    planes: np.ndarray
    children: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    members: np.ndarray


def build_tree(corners: np.ndarray, facet_planes: np.ndarray) -> tuple[CellTree, int]:
    """The tree and its depth. `facet_planes`, (c, d + 1, d + 1), have unit normals."""
    total, _, d = corners.shape
    cutter = _Cutter(corners, facet_planes)
    cells, counts = np.arange(total), np.array([total])
    levels, first_node, stored = [], 0, 0
    while len(counts):
        planes = np.tile(-np.eye(d + 1)[d], (len(counts), 1))
        cut = counts > LEAF_CELLS.get(d, LEAF_CELLS_ABOVE)
        cut &= stored + len(cells) <= MOST_COPIES * total
        sides = np.zeros((2, len(cells)), bool)
        if cut.any():
            tried = np.repeat(cut, counts)
            found, sides[:, tried], useful = cutter.best_cuts(cells[tried], counts[cut])
            cut[cut] = useful
            planes[cut] = found[useful]
        moving, rank = np.repeat(cut, counts), np.cumsum(cut) - 1
        children = first_node + np.where(cut, len(counts) + 2 * rank, np.arange(len(counts)))
        kept = np.where(cut, 0, counts)
        levels.append((planes, children, stored + np.cumsum(kept) - kept, kept, cells[~moving]))
        first_node, stored = first_node + len(counts), stored + kept.sum()
        side, row = np.nonzero(sides & moving)
        nodes = 2 * np.repeat(rank, counts)[row] + side
        cells, counts = cells[row[np.argsort(nodes, kind="stable")]], np.bincount(nodes)
    return CellTree(*map(np.concatenate, zip(*levels, strict=True))), len(levels) - 1


def cells_near(tree: CellTree, hulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (i, cell) that include every cell that meets the convex hull of `hulls[i]`."""
    queries, nodes = np.arange(len(hulls)), np.zeros(len(hulls), np.int64)
    arrived = [np.empty((0, 2), np.int64)]
    while len(queries):
        leaf = tree.children[nodes] == nodes
        owners, slots = ranges(tree.starts[nodes[leaf]], tree.counts[nodes[leaf]])
        arrived.append(np.column_stack([queries[leaf][owners], tree.members[slots]]))
        queries, nodes = queries[~leaf], nodes[~leaf]
        planes = tree.planes[nodes]
        heights = np.einsum("qmd,qd->mq", hulls[queries], planes[:, :-1]) + planes[:, -1]
        slack = SLACK * ROUNDING
        side, row = np.nonzero([heights.min(axis=0) <= slack, heights.max(axis=0) >= -slack])
        queries, nodes = queries[row], tree.children[nodes[row]] + side
    pairs = np.concatenate(arrived)
    keys = np.sort(pairs[:, 0] * len(tree.members) + pairs[:, 1])
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(tree.members))


class _Cutter:
    """Chooses a plane for each node of one level. A node is a run of `counts[n]` in `cells`."""

    def __init__(self, corners: np.ndarray, facet_planes: np.ndarray) -> None:
        self.corners, self.facet_planes = corners.transpose(2, 1, 0).copy(), facet_planes
        self.lowest, self.highest = self.corners.min(axis=1), self.corners.max(axis=1)
        self.middles = self.corners.mean(axis=1)
        self.widths = self.highest - self.lowest
        self.orders = np.argsort(self.middles, axis=1)
        self.ranks = np.argsort(self.orders, axis=1)
        self.sizes = np.abs(corners).max(axis=(1, 2))
        self.random = np.random.default_rng(0)

    def best_cuts(self, cells: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        """The planes, the sides that each cell reaches, and whether each cut is worth making."""
        d, starts = len(self.corners), np.cumsum(counts) - counts
        sizes = np.maximum.reduceat(self.sizes[cells], starts)
        planes, sides = self._median_cuts(cells, counts, sizes)
        costs = _costs(sides, counts)
        # What a cut through a mesh of round cells would cost.
        usual = 2.2 * (0.5 + 0.7 * d * counts ** (-1 / d)) ** 1.5
        for _ in range(FACET_TRIALS):
            poor = np.flatnonzero(costs > usual)
            if not len(poor):
                break
            owners, rows = ranges(starts[poor], counts[poor])
            chosen = cells[starts[poor] + self.random.integers(counts[poor])]
            trial = self.facet_planes[chosen, self.random.integers(d + 1, size=len(poor))]
            trial = trial / sizes[poor, None]
            *normals, heights = np.repeat(trial.T, counts[poor], axis=1)
            for normal, along in zip(normals, self.corners, strict=True):
                heights = heights + normal * along.take(cells[rows], axis=1)
            trial_sides = _sides(heights.min(axis=0), heights.max(axis=0))
            trial_costs = _costs(trial_sides, counts[poor])
            better = trial_costs < costs[poor]
            planes[poor[better]], costs[poor[better]] = trial[better], trial_costs[better]
            sides[:, rows[better[owners]]] = trial_sides[:, better[owners]]
        return planes, sides, np.isfinite(costs)

    def _median_cuts(
        self, cells: np.ndarray, counts: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cuts across the axis along which each node is the most cells long."""
        (d, total), starts = self.middles.shape, np.cumsum(counts) - counts
        middles = self.middles.take(cells, axis=1)
        spans = np.maximum.reduceat(middles, starts, 1) - np.minimum.reduceat(middles, starts, 1)
        axes = (spans / np.add.reduceat(self.widths.take(cells, axis=1), starts, 1)).argmax(axis=0)
        entries = np.repeat(axes * total, counts) + cells
        keys = np.sort(np.repeat(np.arange(len(counts)) * total, counts) + self.ranks.take(entries))
        medians = self.orders[axes, keys[starts + counts // 2] % total]
        planes = np.column_stack([np.eye(d)[axes], -self.lowest[axes, medians]]) / sizes[:, None]
        level, size = np.repeat([self.lowest[axes, medians], sizes], counts, axis=1)
        low, high = self.lowest.take(entries) - level, self.highest.take(entries) - level
        return planes, _sides(low / size, high / size)


def _sides(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Which sides cells reach. Touching does not count: searches try both sides of a near plane."""
    below, above = low < -4 * ROUNDING, high > 4 * ROUNDING
    return np.stack([below | ~above, above | ~below])


def _costs(sides: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Low for even cuts that cross few cells, and infinite for cuts that gain too little."""
    shares = np.add.reduceat(sides, np.cumsum(counts) - counts, axis=1, dtype=np.int32) / counts
    return np.where(shares.max(axis=0) <= LARGEST_SHARE, (shares**1.5).sum(axis=0), np.inf)
