"""Structured meshes of boxes."""

import math
from typing import Any

import numpy as np

from jaxnn.core.checks import require_instance, whole_number
from jaxnn.domains.box import Box
from jaxnn.domains.mesh import Mesh, require_mesh_memory
from jaxnn.domains.simplices import lattice_simplices, other_corners


def box_mesh(box: Box, cells: Any = 1) -> Mesh:
    """A grid of `cells` blocks along each axis (one number, or d), each cut into d! simplices.

    Its boundaries have the names of the box's faces.

    >>> len(box_mesh(Box([0, 0], [2, 1]), (4, 2)).cells)
    16
    """
    require_instance("box", box, Box, "jaxnn.Box([0, 0], [1, 1])")
    d = box.dimension
    if np.shape(cells) not in ((), (d,)):
        raise ValueError(f"cells must be one number or {d}, one for each axis, got {cells}")
    counts = tuple(whole_number("cells", count) for count in np.broadcast_to(cells, d))
    require_mesh_memory(math.prod(counts) * math.factorial(d), d)
    nodes = tuple(count + 1 for count in counts)
    lattice = np.indices(nodes).reshape(d, -1).T
    axes = map(np.linspace, box.lower.tolist(), box.upper.tolist(), nodes)
    points = np.column_stack([axis[steps] for axis, steps in zip(axes, lattice.T, strict=True)])
    simplices = np.ravel_multi_index(tuple(np.moveaxis(lattice_simplices(counts), 2, 0)), nodes)
    facets = simplices[:, other_corners(d)].reshape(-1, d)
    ends = [lattice[:, axis] == end for axis in range(d) for end in (0, counts[axis])]
    faces = {name: facets[on[facets].all(axis=1)] for name, on in zip(box.faces, ends, strict=True)}
    return Mesh(points, simplices, faces)
