"""How steeply each cell's share of a hat function must fall outside the cell. Host work.

With lam the barycentric coordinates of cell S, extended affinely, the neuron

    psi = relu(relu(lam_v) - sum over j != v of K_j relu(-lam_j))

equals the hat phi_v on S. The K_j are chosen so that psi <= phi_v on the whole mesh, which makes
phi_v the maximum of psi over the cells at v. They are 2 + kappa h_j, with h_j the heights of S:
distances, unlike the lam_j, are alike on all sides of a thin cell, which keeps rounding small.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from jaxnn.domains.cell_tree import cells_near
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.simplices import other_corners, ranges

LEAST_PENALTY = 2.0
# Just above the least kappa, so that rounding cannot lift psi over the hat along a whole face.
MARGIN = 1.0625
PAIRS_AT_ONCE = 2**14
SUPPORTS_AT_ONCE = 2**11


def penalties(mesh: Mesh, gradients: np.ndarray) -> np.ndarray:
    """K, shape (c (d + 1), d): a row for each corner of each cell, against the other corners."""
    d = mesh.dimension
    vertices = mesh.cells.ravel()
    others = mesh.cells[:, other_corners(d)].reshape(-1, d)
    slopes = gradients[:, other_corners(d)].reshape(-1, d, d)
    heights = 1 / np.linalg.norm(slopes, axis=2)
    kappa = np.zeros(len(vertices))
    current = lambda corners: LEAST_PENALTY + MARGIN * kappa[corners, None] * heights[corners]

    def coordinates(corners: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """lam_j at the vertices `targets`, as (j, target, pair); exact at those of S itself."""
        offsets = mesh.points[targets] - mesh.points[vertices[corners], None]
        lam = (slopes[corners] @ offsets.transpose(0, 2, 1)).transpose(1, 2, 0)
        same = others[corners].T[:, None] == targets.T
        return np.ascontiguousarray(np.where(same.any(axis=0), same, lam))

    def hold_below(corners: np.ndarray, lam: np.ndarray) -> None:
        np.maximum.at(kappa, corners, _least_kappa(lam, heights[corners].T))

    # psi is linear along rays from v, so if it is below the hat on the patch of v, it is zero
    # beyond the patch along every ray that starts in it.
    for corners, neighbours in _patch_pairs(vertices):
        hold_below(corners, coordinates(corners, others[neighbours]))

    # From the boundary, a ray may also cross a hole or a notch and meet the mesh again.
    exposed = np.flatnonzero(np.isin(vertices, mesh.facets))
    for part in np.array_split(exposed, -(-len(exposed) // SUPPORTS_AT_ONCE)):
        apex, base = mesh.points[vertices[part], None], mesh.points[others[part]]
        supports = np.hstack([base, apex + (apex - base) / (current(part)[:, :, None] - 1)])
        rows, cells = cells_near(mesh.tree, supports)
        for start in range(0, len(rows), PAIRS_AT_ONCE):
            corners = part[rows[start : start + PAIRS_AT_ONCE]]
            targets = mesh.cells[cells[start : start + PAIRS_AT_ONCE]]
            lam = coordinates(corners, targets)
            apart = (targets != vertices[corners, None]).all(axis=1)
            apart &= _may_meet_support(lam, current(corners).T)
            hold_below(corners[apart], lam[:, :, apart])
    return current(np.arange(len(vertices)))


def _patch_pairs(vertices: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """All ordered pairs of distinct corners at one vertex, in parts of bounded size."""
    order, counts = np.argsort(vertices, kind="stable"), np.bincount(vertices)
    starts, sizes = (np.cumsum(counts) - counts)[vertices[order]], counts[vertices[order]]
    breaks = np.flatnonzero(np.diff(np.cumsum(sizes) // PAIRS_AT_ONCE)) + 1
    for part in np.split(np.arange(len(order)), breaks):
        owners, slots = ranges(starts[part], sizes[part])
        distinct = part[owners] != slots
        yield order[part[owners[distinct]]], order[slots[distinct]]


def _may_meet_support(lam: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """False where one of the 2^d affine pieces of psi is negative on the whole of a cell."""
    meets = np.ones(lam.shape[2], bool)
    for outside in itertools.product((0, 1), repeat=len(lam)):
        factors = np.array(outside)[:, None] * penalty - 1
        meets &= (1 + (factors[:, None] * lam).sum(axis=0)).max(axis=0) > 0
    return meets


def _least_kappa(lam: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The least kappa with psi <= phi_v on a cell whose vertices other than v have these `lam`.

    At the point with weights mu >= 0 on those vertices, lam_v - phi_v = sum_i mu_i (1 - sum_j
    lam_ji). Kappa is a ratio of functions that are linear in mu between the planes lam_j = 0, so
    it peaks on a ray where k such planes cross a face of k + 1 vertices. Minors give that ray.
    """
    d, count, pairs = lam.shape
    excess, kappa = 1 - lam.sum(axis=0), np.zeros(pairs)
    minors: dict[tuple[tuple[int, ...], ...], np.ndarray] = {((), ()): np.ones(pairs)}
    for k in range(count):
        for planes in itertools.combinations(range(d), k):
            for face in itertools.combinations(range(count), k + 1):
                ray = [minors[planes, face[:i] + face[i + 1 :]] for i in range(k + 1)]
                for j in range(planes[-1] + 1 if planes else 0, d if k + 1 < count else 0):
                    terms = ((-1) ** i * ray[i] * lam[j, face[i]] for i in range(k + 1))
                    minors[(*planes, j), face] = sum(terms, np.zeros(pairs))
                # Where the planes miss the face, abs gives another point of it, which is harmless.
                mu = np.abs(ray)
                outside = np.maximum(-np.einsum("jip,ip->jp", lam[:, face], mu), 0)
                gain = np.einsum("ip,ip->p", excess[face, :], mu) - LEAST_PENALTY * outside.sum(0)
                distance = np.einsum("jp,jp->p", heights, outside)
                np.maximum(kappa, gain / np.where(distance > 0, distance, np.inf), out=kappa)
    return kappa
