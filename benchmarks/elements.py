"""Meshes to networks and back: conversion, evaluation beside two peers, and linear regions.

Run `python -m benchmarks.elements [triangles]`.
"""

import sys

import jax
import numpy as np
import skfem
from matplotlib.tri import LinearTriInterpolator, Triangulation

import jaxnn
from benchmarks.timing import peak_gigabytes, timed
from tests import meshes

# scikit-fem tests each point against the candidate cells of all points, so it needs batches.
BATCHES = (16, 32, 64, 128, 256)


def best_time(function, repeats=5):
    return min(timed(function)[1] for _ in range(repeats))


def convert(points, cells):
    values = np.random.default_rng(0).uniform(-1, 1, len(points))
    mesh, mesh_time = timed(jaxnn.Mesh, points, cells)
    network, network_time = timed(jaxnn.mesh_to_network, mesh, values)
    peak = peak_gigabytes()
    held = sum(leaf.nbytes for leaf in jax.tree.leaves(network)) / 1e6
    print(
        f"{mesh}: mesh {mesh_time:.2f} s, network {network_time:.2f} s, peak {peak:.2f} GB, "
        f"{held:.0f} MB, depth {network.depth}, {sum(network.sizes[1:-1])} neurons"
    )
    return mesh, network


def evaluate(name, mesh, network, count, with_scikit_fem=True):
    x, values = np.asarray(mesh.sample(count)), np.asarray(network.values)
    ours, first = timed(network, x)
    print(f"{name}: jaxnn {best_time(lambda: network(x)):.4f} s (first call {first:.2f} s)")
    print(f"  layer by layer differs by {np.abs(network.layered()(x[:64]) - ours[:64]).max():.1e}")
    if mesh.dimension == 2:
        grid = Triangulation(*mesh.points.T, mesh.cells)
        peer, set_up = timed(LinearTriInterpolator, grid, values)
        gap, seconds = np.abs(peer(*x.T) - np.asarray(ours)).max(), best_time(lambda: peer(*x.T))
        print(f"  matplotlib {seconds:.4f} s (set-up {set_up:.2f} s), differs by {gap:.1e}")
    if with_scikit_fem:
        grid = skfem.MeshTri(mesh.points.T.copy(), mesh.cells.T.copy())
        peer = skfem.Basis(grid, grid.elem()).interpolator(values)
        run = lambda x, size: np.hstack([peer(x[i : i + size].T) for i in range(0, len(x), size)])
        run(x[:8], 8)
        size = min(BATCHES, key=lambda size: timed(run, x[:1024], size)[1])
        theirs, seconds = timed(run, x, size)
        gap = np.abs(theirs - ours).max()
        print(f"  scikit-fem {seconds:.2f} s (best batch {size}), differs by {gap:.1e}")


def main(triangles):
    jax.config.update("jax_enable_x64", True)
    jaxnn.mesh_to_network(jaxnn.Mesh(*meshes.l_shape()), np.zeros(81))
    for share in (0.1, 0.3, 1):
        unstructured = convert(*meshes.delaunay(int(share * triangles / 2)))
    side = round((triangles / 2) ** 0.5) + 1
    evaluate("Delaunay", *unstructured, triangles, with_scikit_fem=False)
    evaluate("grid", *convert(*meshes.grid(*2 * [np.linspace(0, 1, side)])), triangles)
    evaluate("stretched", *convert(*meshes.stretched(side)), triangles, with_scikit_fem=False)
    evaluate("3D", *convert(*meshes.delaunay(triangles // 20, 3)), triangles, with_scikit_fem=False)
    square = jaxnn.Box([-1, -1], [1, 1])
    for seed in range(3):
        deep = jaxnn.DeepNetwork.init([2, 40, 40, 1], jaxnn.ReLU(), key=jax.random.key(seed))
        regions, seconds = timed(jaxnn.linear_regions, deep, square)
        print(f"(40, 40): {regions.number} regions, {regions.mesh}, {seconds:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
