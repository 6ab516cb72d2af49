"""Reading and writing mesh files through meshio."""

import codecs
import contextlib
import io
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn.core.checks import require_instance
from jaxnn.core.extras import import_extra
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.mesh_parts import named, vertex_array
from jaxnn.interop.files import checked_path, replacing
from jaxnn.interop.mesh_groups import SIMPLICES, gmsh_groups, mask_groups, mesh_from_file

WRITERS = {".vtu": "vtu", ".vtk": "vtk42", ".msh": "gmsh22"}
# How a VTK file, legacy or XML, states its number of cells.
CELL_COUNT = re.compile(rb'(?:\nCELL_TYPES\s+|NumberOfCells\s*=\s*")(\d+)')


def read_mesh(path: str | os.PathLike, file_format: str | None = None) -> Mesh:
    """The mesh in a file that meshio reads, with its named boundaries, regions and point data.

    The cells of the highest dimension make the mesh, and those of one less name its boundaries.
    Points keep their order. `file_format` is meshio's name for a format that the ending hides.
    """
    meshio, path = import_extra("meshio", "mesh"), checked_path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no mesh file {path}")
    data, log = path.read_bytes().removeprefix(codecs.BOM_UTF8), io.StringIO()
    if file_format is None and path.suffix.lower() == ".msh":
        file_format = "ansys" if data.lstrip().startswith(b"(") else "gmsh"
    if file_format is None and path.suffix.lower() == ".ply":
        file_format = "ply"
    if file_format == "gmsh" and not data.rstrip().rpartition(b"\n")[2].startswith(b"$End"):
        raise _unreadable(path, "its last section has no $End line")
    try:
        # meshio reports faults by printing, and some by exiting.
        with (
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
            _holding(data, path) as clean,
            _Ending(clean) as file,
        ):
            contents = meshio.read(file if file_format in ("ansys", "ply") else clean, file_format)
    except ImportError:
        raise
    except (Exception, SystemExit) as cause:
        detail = log.getvalue() if isinstance(cause, SystemExit) else repr(cause)
        raise _unreadable(path, f"meshio says {detail}") from cause
    stated, found = sum(map(int, CELL_COUNT.findall(data))), sum(map(len, contents.cells))
    if found < stated:
        raise ValueError(
            f"{path} states {stated} cells, but only {found} can be read: it is truncated, or "
            "holds cells other than intervals, triangles and tetrahedra, such as strips or voxels"
        )
    try:
        return mesh_from_file(contents)
    except ValueError as cause:
        raise ValueError(f"{path}: {cause}") from cause


def write_mesh(
    path: str | os.PathLike, mesh: Mesh, point_data: Mapping[str, Any] | None = None
) -> None:
    """Write `mesh`, its names, its point data and any more `point_data` as .vtu, .vtk or .msh."""
    meshio, path = import_extra("meshio", "mesh"), checked_path(path)
    require_instance("mesh", mesh, Mesh, "jaxnn.Mesh(points, cells)")
    file_format, d = WRITERS.get(path.suffix.lower()), mesh.dimension
    if file_format is None or d >= len(SIMPLICES):
        raise ValueError(
            f"a mesh file must end in one of {list(WRITERS)} and have at most 3 dimensions, got "
            f"{path.name} and {d}"
        )
    fields = {
        name: vertex_array(f"point_data[{name!r}]", values, len(mesh.points))
        for name, values in (mesh.point_data | named("point_data", point_data)).items()
    }
    for name, values in fields.items():
        shapes = ((), (3,), (9,)) if file_format == "gmsh22" else ((), values.shape[1:2])
        if values.shape[1:] not in shapes:
            raise ValueError(
                f"a {path.suffix} file cannot hold point_data[{name!r}] of shape {values.shape}: "
                ".vtu and .vtk take (v,) and (v, c), and .msh only c = 3 or 9"
            )
    groups = gmsh_groups(mesh) if file_format == "gmsh22" else mask_groups(mesh)
    contents = meshio.Mesh(np.pad(mesh.points, ((0, 0), (0, 3 - d))), point_data=fields, **groups)
    # meshio writes only to paths.
    with replacing(path) as file, tempfile.TemporaryDirectory() as folder:
        meshio.write(Path(folder, path.name), contents, file_format)
        file.write(Path(folder, path.name).read_bytes())


@contextlib.contextmanager
def _holding(data: bytes, path: Path) -> Iterator[Path]:
    """`path`, or a copy if `data` is only part of it: meshio reads most formats only by path."""
    if len(data) == path.stat().st_size:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, path.name).write_bytes(data)
        yield Path(folder, path.name)


class _Ending(io.BufferedReader):
    """A file that raises when read past its end, where meshio's Ansys and PLY readers spin."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.empty_reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        return self._counted(super().read(size))

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._counted(super().readline(size))

    def _counted(self, data: bytes) -> bytes:
        self.empty_reads = 0 if data else self.empty_reads + 1
        if self.empty_reads > 8:
            raise EOFError("the file ends too soon")
        return data


def _unreadable(path: Path, detail: str) -> ValueError:
    return ValueError(
        f"{path} is truncated, damaged or not a mesh in the format that its ending names "
        f"({' '.join(detail.split())[:300]})"
    )
