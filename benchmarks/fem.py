"""scikit-fem solutions of -div(a grad u) + c u = f: the peer and the oracle for `solve`."""

import numpy as np
import skfem
from skfem.helpers import dot, grad

ELEMENTS = {
    (2, 1): skfem.ElementTriP1,
    (2, 2): skfem.ElementTriP2,
    (3, 1): skfem.ElementTetP1,
    (3, 2): skfem.ElementTetP2,
}


def grid(dimension, cells):
    """The unit square or cube, with that many cells along each axis."""
    kind = skfem.MeshTri if dimension == 2 else skfem.MeshTet
    return kind.init_tensor(*[np.linspace(0, 1, cells + 1)] * dimension)


def refined(mesh, times):
    """A `jaxnn.Mesh` of triangles, split that many times."""
    used, cells = np.unique(mesh.cells, return_inverse=True)
    return skfem.MeshTri(mesh.points[used].T.copy(), cells.reshape(-1, 3).T.copy()).refined(times)


def solve(mesh, degree, f, a=1.0, c=0.0, fixed=None, g=0.0, flux=None, solver=None):
    """The basis and the coefficients. Data are numbers or functions of x, shape (d, ...).

    u = g on the facets where `fixed` holds (True for all), and the others have `flux`.
    """
    at = lambda field, x: field(x) if callable(field) else field + 0 * x[0]
    basis = skfem.Basis(mesh, ELEMENTS[mesh.dim(), degree]())
    form = lambda u, v, w: at(a, w.x) * dot(grad(u), grad(v)) + at(c, w.x) * u * v
    matrix = skfem.BilinearForm(form).assemble(basis)
    x = np.asarray(basis.global_coordinates())
    load = skfem.LinearForm(lambda v, w: w.f * v).assemble(basis, f=at(f, x))
    if flux is not None:
        load += skfem.LinearForm(lambda v, w: at(flux, w.x) * v).assemble(basis.boundary())
    if fixed is None:
        return basis, skfem.solve(matrix, load, solver=solver)
    facets = None if fixed is True else mesh.facets_satisfying(fixed, boundaries_only=True)
    system = skfem.condense(matrix, load, x=at(g, basis.doflocs), D=basis.get_dofs(facets))
    return basis, skfem.solve(*system, solver=solver)


def distances(basis, coefficients, network, a=1.0):
    """From a network: the relative L2 distance, and the absolute one in the energy of `a`."""
    import jaxnn

    field, x = basis.interpolate(coefficients), np.asarray(basis.global_coordinates())
    points, values = np.moveaxis(x, 0, -1), np.asarray(field)
    gap = np.asarray(network(points)) - values
    slopes = np.asarray(jaxnn.gradient(network, points)) - np.moveaxis(field.grad, 0, -1)
    energy = np.sum(basis.dx * (a(x) if callable(a) else a) * np.sum(slopes**2, axis=-1))
    return np.sqrt(np.sum(basis.dx * gap**2) / np.sum(basis.dx * values**2)), np.sqrt(energy)
