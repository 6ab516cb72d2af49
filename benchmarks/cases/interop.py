"""Files and plots."""

import tempfile
from pathlib import Path

import meshio
import numpy as np
import optax
from matplotlib.figure import Figure

import jaxnn
from benchmarks.cases import Case, arrays, case, cube, normal, shallow

WIDTHS, CELLS = (12, 400_000), (4, 150)
FOLDER = tempfile.TemporaryDirectory()


def path(name):
    return Path(FOLDER.name, name)


@case("save", *WIDTHS, "numpy.savez")
def _(width):
    network = shallow(width)
    peer = lambda: np.savez(path("peer.npz"), *arrays(network))
    return Case(lambda: jaxnn.save(path("own.npz"), network), peer=peer)


@case("load", *WIDTHS, "numpy.load")
def _(width):
    jaxnn.save(path("own.npz"), shallow(width))
    return Case(lambda: jaxnn.load(path("own.npz")), peer=lambda: dict(np.load(path("own.npz"))))


@case("to_onnx", *WIDTHS)
def _(width):
    network = shallow(width)
    return Case(lambda: jaxnn.to_onnx(network))


@case("write_mesh", *CELLS, "meshio, without names")
def _(cells):
    mesh = jaxnn.box_mesh(cube(2), cells)
    bare = meshio.Mesh(np.pad(mesh.points, ((0, 0), (0, 1))), [("triangle", mesh.cells)])
    peer = lambda: bare.write(path("peer.vtu"))
    return Case(lambda: jaxnn.write_mesh(path("own.vtu"), mesh), peer=peer)


@case("read_mesh", *CELLS, "meshio, which checks nothing")
def _(cells):
    jaxnn.write_mesh(path("own.vtu"), jaxnn.box_mesh(cube(2), cells))
    return Case(lambda: jaxnn.read_mesh(path("own.vtu")), peer=lambda: meshio.read(path("own.vtu")))


def plotted(plot, small, large, arguments):
    @case(plot.__name__, small, large)
    def _(size):
        given = arguments(size)
        return Case(lambda: plot(*given, ax=Figure().add_subplot()))


def in_the_plane(width):
    return shallow(width, 2), jaxnn.Box([-1, -1], [1, 1])


def trained(steps):
    x = normal(8, 2)
    return (jaxnn.train(shallow(4, 2), (x, x[:, 0]), optax.sgd(0.01), steps=steps),)


def features(count):
    return (jaxnn.fourier_features(jaxnn.GaussianSpectrum([0, 0], 1), features=count),)


plotted(jaxnn.plot_fit, 12, 2000, in_the_plane)
plotted(jaxnn.plot_error, 12, 2000, lambda width: (lambda x: x[0], *in_the_plane(width)))
plotted(jaxnn.plot_kinks, 12, 2000, in_the_plane)
plotted(jaxnn.plot_regions, 6, 60, in_the_plane)
plotted(jaxnn.plot_mesh, *CELLS, lambda cells: (jaxnn.box_mesh(cube(2), cells),))
plotted(jaxnn.plot_convergence, 5, 5000, lambda n: ((1 + np.arange(n), 1 / (1 + np.arange(n))),))
plotted(jaxnn.plot_history, 20, 100_000, trained)
plotted(jaxnn.plot_frequencies, 20, 20_000, features)
