"""Between the cell blocks, tags and sets of meshio, and a Mesh with named parts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from jaxnn.domains.mesh import Mesh
from jaxnn.domains.mesh_checks import index_array
from jaxnn.domains.mesh_parts import rows_in
from jaxnn.domains.simplices import other_corners, row_labels

SIMPLICES = ("vertex", "line", "triangle", "tetra")
OTHER_CELLS = {"quad": "quadrilaterals", "hexahedron": "hexahedra", "wedge": "wedges (prisms)"}
# Cell data in which mesh generators number their groups; 0 stands for no group.
TAGS = ("gmsh:physical", "medit:ref", "CellEntityIds", "netgen:index", "su2:tag", "tetgen:ref")
# VTK files have no named groups, so each is written as cell data of ones and zeros.
MASK_PREFIX = "group:"


def mesh_from_file(contents: Any) -> Mesh:
    """The Mesh of a `meshio.Mesh`."""
    blocks = contents.cells
    for block in sorted(blocks, key=lambda block: -block.dim):
        if block.type not in SIMPLICES and len(block):
            kind = OTHER_CELLS.get(block.type, f"{block.type} cells")
            kind = "second-order or higher cells" if block.type[-1].isdigit() else kind
            raise ValueError(
                f"it holds {kind} ({len(block)} of type {block.type}), and a Mesh takes only "
                "linear intervals, triangles and tetrahedra: export it with those alone"
            )
    d = max((block.dim for block in blocks if len(block)), default=0)
    if d == 0:
        raise ValueError("it holds no intervals, triangles or tetrahedra; it may be truncated")
    listed = np.vstack([block.data for block in blocks if block.dim == d and len(block)])
    listed = index_array("cells", listed, len(contents.points), "points")
    # Gmsh 2 lists a cell once for each group that it is in.
    first = np.unique(row_labels(np.sort(listed, axis=1)), return_index=True)[1]
    cells = listed[np.sort(first)]

    members: dict[tuple[int, str], list[np.ndarray]] = defaultdict(list)
    for name, block, rows in _groups(contents):
        if len(faces := block.data[rows]):
            members[block.dim, name].append(faces)
    facets = cells[:, other_corners(d)].reshape(-1, d)
    regions, boundaries = {}, {}
    for (dimension, name), parts in members.items():
        faces = np.vstack(parts)
        if dimension == d:
            regions[name] = rows_in(cells, faces)
        elif dimension == d - 1 and (on_cells := rows_in(facets, faces) >= 0).any():
            faces = faces[on_cells]
            boundaries[name] = faces[np.sort(np.unique(rows_in(faces, faces)))]
    if contents.point_sets:
        labels = row_labels(np.sort(facets, axis=1))
        outer = facets[np.bincount(labels)[labels] == 1]
        for name, vertices in contents.point_sets.items():
            if len(faces := outer[np.isin(outer, vertices).all(axis=1)]):
                boundaries.setdefault(name, faces)
    point_data = {
        name: values[:, 0] if values.shape[1:] == (1,) else values
        for name, values in contents.point_data.items()
        if name != "gmsh:dim_tags" and values.dtype.kind in "biuf"
    }
    return Mesh(contents.points, cells, boundaries, regions, point_data)


def _groups(contents: Any) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Each name, with a block and rows of it that have that name."""
    for name, parts in contents.cell_sets.items():
        for block, rows in zip(contents.cells, parts, strict=False):
            if rows is not None and not name.startswith("gmsh:"):
                yield name, block, np.asarray(rows, np.int64)
    fields = contents.field_data.items()
    names = {tuple(value): name for name, value in fields if np.shape(value) == (2,)}
    for key, parts in contents.cell_data.items():
        for block, data in zip(contents.cells, parts, strict=True):
            if key.startswith(MASK_PREFIX):
                yield unquote(key.removeprefix(MASK_PREFIX)), block, np.flatnonzero(data)
            elif key in TAGS:
                for tag in np.unique(data[data != 0]).astype(int).tolist():
                    yield names.get((tag, block.dim), str(tag)), block, np.flatnonzero(data == tag)


def mask_groups(mesh: Mesh) -> dict[str, Any]:
    """Arguments of `meshio.Mesh` that keep the names in cell data."""
    d, names = mesh.dimension, sorted(mesh.boundaries | mesh.regions)
    blocks = [(SIMPLICES[d], mesh.cells)]
    masks = {name: [np.isin(range(len(mesh.cells)), mesh.regions.get(name, []))] for name in names}
    if mesh.boundaries:
        owners = np.repeat(list(mesh.boundaries), [len(f) for f in mesh.boundaries.values()])
        blocks.append((SIMPLICES[d - 1], np.vstack(list(mesh.boundaries.values()))))
        masks = {name: [*mask, owners == name] for name, mask in masks.items()}
    data = {MASK_PREFIX + quote(n): [m.astype(np.int32) for m in mask] for n, mask in masks.items()}
    return {"cells": blocks, "cell_data": data}


def gmsh_groups(mesh: Mesh) -> dict[str, Any]:
    """Arguments of `meshio.Mesh` that keep the names as physical groups."""
    d, blocks, tags, names = mesh.dimension, [], [], {}
    if shared := set(mesh.boundaries) & set(mesh.regions):
        raise ValueError(f"in a .msh file a boundary and a region cannot share a name: {shared}")
    first = np.zeros(len(mesh.cells), np.int32)
    for tag, (name, part) in enumerate((mesh.regions | mesh.boundaries).items(), 1):
        faces = part
        if name in mesh.regions:
            faces = mesh.cells[part[first[part] > 0]]
            first[part[first[part] == 0]] = tag
        names[name] = np.array([tag, faces.shape[1] - 1])
        if len(faces):
            blocks.append((SIMPLICES[faces.shape[1] - 1], faces))
            tags.append(np.full(len(faces), tag, np.int32))
    data = {key: [first, *tags] for key in ("gmsh:physical", "gmsh:geometrical")}
    return {"cells": [(SIMPLICES[d], mesh.cells), *blocks], "cell_data": data, "field_data": names}
