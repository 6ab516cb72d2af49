import meshio
import numpy as np
import pytest

import jaxnn
from jaxnn import read_mesh, write_mesh

# The first triangle is in two groups, so it is listed twice. Node 1 is in no triangle.
GMSH = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
3
1 1 "floor"
2 1 "all"
2 2 "lower half"
$EndPhysicalNames
$Nodes
5
1 5 5 0
2 0 0 0
3 1 0 0
4 1 1 0
5 0 1 0
$EndNodes
$Elements
6
1 15 2 0 1 1
2 1 2 1 1 2 3
3 1 2 7 2 3 4
4 2 2 1 1 2 3 4
5 2 2 2 1 2 3 4
6 2 2 1 1 2 5 4
$EndElements
"""
GRID = jaxnn.box_mesh(jaxnn.Box([0, 0], [2, 1]), (3, 2))
FLAT = np.column_stack([GRID.points, np.zeros(12)])


@pytest.mark.parametrize(
    ("name", "encoding", "newline"), [("a.msh", "utf-8", "\n"), ("A.v2.MSH", "utf-8-sig", "\r\n")]
)
def test_gmsh_groups_become_names(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(GMSH, encoding, newline=newline)
    mesh = read_mesh(tmp_path / name)
    assert mesh.points.shape == (5, 2) and mesh.cells.tolist() == [[1, 2, 3], [1, 4, 3]]
    assert {k: v.tolist() for k, v in mesh.boundaries.items()} == {"floor": [[1, 2]], "7": [[2, 3]]}
    assert {k: v.tolist() for k, v in mesh.regions.items()} == {"all": [0, 1], "lower half": [0]}


@pytest.mark.parametrize("ending", ["vtu", "VTK", "msh"])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_written_meshes_come_back_whole(tmp_path, ending, d):
    mesh = jaxnn.box_mesh(jaxnn.Box(0, [1] * d), 3)
    mesh = mesh.named(regions={"a b": [0, 1], "c": [1, 2]})
    values = np.random.default_rng(0).normal(size=(len(mesh.points), 3))
    write_mesh(tmp_path / f"m.{ending}", mesh, {"u": values[:, 0], "flow": values})
    back = read_mesh(tmp_path / f"m.{ending}")
    np.testing.assert_equal((back.points, back.cells), (mesh.points, mesh.cells))
    np.testing.assert_equal((back.boundaries, back.regions), (mesh.boundaries, mesh.regions))
    np.testing.assert_equal(back.point_data, {"u": values[:, 0], "flow": values})


def test_abaqus_sets_become_names(tmp_path):
    sets = {"point_sets": {"left": np.arange(3)}, "cell_sets": {"steel": [np.arange(4)]}}
    meshio.write(tmp_path / "m.inp", meshio.Mesh(FLAT, [("triangle", GRID.cells)], **sets))
    mesh = read_mesh(tmp_path / "m.inp")
    assert np.allclose(mesh.normals[mesh.facet_rows("left")], [[-1, 0]] * 2)
    assert mesh.regions["steel"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("ending", "file_format"),
    [("msh", "gmsh22"), ("msh", "gmsh"), ("msh", "ansys"), ("vtk", "vtk42"), ("ply", "ply")],
)
def test_truncated_files_are_refused(tmp_path, ending, file_format):
    path = tmp_path / f"m.{ending}"
    meshio.write(path, meshio.Mesh(FLAT, [("triangle", GRID.cells)]), file_format, binary=False)
    data = path.read_bytes()
    assert len(read_mesh(path).cells) == 12
    for length in [*range(0, len(data) - 20, 37), len(data) - 16]:
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="truncated"):
            read_mesh(path)


@pytest.mark.parametrize(
    ("points", "extra", "message"),
    [
        (FLAT, [("quad", [[0, 3, 4, 1]])], "quadrilaterals"),
        (FLAT, [("triangle6", [[0, 6, 8, 3, 7, 4]])], "second-order"),
        (FLAT + [0, 0, 1] * FLAT[:, :1] ** 2, [], "curved"),
    ],
)
def test_other_cells_are_never_dropped(tmp_path, points, extra, message):
    meshio.write(tmp_path / "m.vtu", meshio.Mesh(points, [("triangle", GRID.cells), *extra]))
    with pytest.raises(ValueError, match=message):
        read_mesh(tmp_path / "m.vtu")


def test_bad_paths_and_data_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_mesh(tmp_path / "none.msh")
    with pytest.raises(ValueError, match="must end in"):
        write_mesh(tmp_path / "m.stl", GRID)
    with pytest.raises(ValueError, match="12 points"):
        write_mesh(tmp_path / "m.vtu", GRID, {"u": [1, 2]})
