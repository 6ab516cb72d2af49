"""Other ways to solve -Lap u + u = f with a given flux: what `solve` is compared with."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
import skfem
from jax import lax
from jax.scipy.linalg import solve_triangular

import jaxnn
from benchmarks import fem
from benchmarks.dense import CANDIDATES, TILE
from jaxnn.domains.boundary import boundary_rule

GRIDS = {"D": [(1, 64), (1, 256), (2, 16), (2, 48)], "P1": [(1, 16), (1, 32), (2, 8), (2, 16)]}


def warm_time(function, *arguments):
    """The result and the seconds of one call, without compiling."""
    compiled = jax.jit(function).lower(*arguments).compile()
    start = time.perf_counter()
    return jax.block_until_ready(compiled(*arguments)), time.perf_counter() - start


def finite_elements(case, degree, cells):
    """The unknowns, the L2 error and the seconds, for a case whose u is a product of cosines."""
    d = case.pde.dimension
    frequency = np.pi * (2 if d == 2 else 1)
    u = lambda x: np.prod(np.cos(frequency * x), axis=0)
    # The direct solver is the faster one in the plane, and conjugate gradients in space.
    solver = skfem.solver_iter_pcg(rtol=1e-8) if d == 3 else None
    start = time.perf_counter()
    source = lambda x: (1 + d * frequency**2) * u(x)
    basis, values = fem.solve(fem.grid(d, cells), degree, source, c=1.0, solver=solver)
    seconds = time.perf_counter() - start
    fine = skfem.CellBasis(basis.mesh, basis.elem, intorder=2 * degree + 2)
    squared = skfem.Functional(lambda w: (w.u - u(w.x)) ** 2).assemble(fine, u=values)
    return basis.N, np.sqrt(squared), seconds


def adam(pde, neurons, steps=20000, batch=128):
    """A tanh network trained on the squared residual, with a rate that decays from 0.01."""
    d, key = pde.dimension, jax.random.key(0)
    x, edge = pde.domain.sobol_points(2**16), boundary_rule(pde.domain, 2**16, key, None)
    g = pde.boundary[0][1].g
    flux = jax.jit(jax.vmap(g))(edge.points, edge.normals) if callable(g) else 0 * edge.weights
    data = (2 * x - 1, jax.jit(jax.vmap(pde.source))(x), 2 * edge.points - 1, edge.normals, flux)
    optimizer = optax.adam(optax.cosine_decay_schedule(1e-2, steps, 1e-3), b2=0.99)

    def loss(parameters, z, source, z_edge, normals, flux):
        w, b, a = parameters
        t, t_edge = jnp.tanh(z @ w + b), jnp.tanh(z_edge @ w + b)
        inside = (t + 8 * t * (1 - t**2) * jnp.sum(w**2, axis=0)) @ a - source
        outflow = (2 * (1 - t_edge**2) * (normals @ w)) @ a - flux
        return jnp.mean(inside**2) + 20 * jnp.mean(outflow**2)

    def train(parameters, data):
        def step(state, number):
            part = [array[(number + jnp.arange(batch) * 521) % len(array)] for array in data]
            updates, memory = optimizer.update(jax.grad(loss)(state[0], *part), state[1])
            return (optax.apply_updates(state[0], updates), memory), None

        numbers = jax.random.randint(key, (steps,), 0, 2**16)
        return lax.scan(step, (parameters, optimizer.init(parameters)), numbers)[0][0]

    random = np.random.default_rng(0).standard_normal((d + 1, neurons))
    start = (random[:d] * 2 / d, random[d], np.zeros(neurons))
    single = lambda tree: jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), tree)
    (w, b, a), seconds = warm_time(train, single(start), single(data))
    return jaxnn.ShallowNetwork(*map(np.float64, (w.T, b, a)), jaxnn.Tanh(), 0.5, 0.5), seconds


def dense_ritz(pde, k, neurons, cells):
    """`benchmarks.dense` for the energy, on a square with no flux and (4 cells)^2 Gauss points."""
    rule, (center, scale) = pde.domain.gauss(cells, 4), pde.domain.coordinates()
    count, roots = len(rule.weights), jnp.sqrt(rule.weights)

    def run(z, source, key):
        def step(state, inputs):
            basis, residual = state
            slot, random = inputs[0], jax.random.uniform(inputs[1], (2, CANDIDATES))
            angles = 2 * jnp.pi * random[0]
            atoms = jnp.stack([jnp.cos(angles), jnp.sin(angles), 2 * random[1] - 1], axis=1)
            atoms = lax.optimization_barrier(atoms)
            ramps = lambda a, z: jnp.maximum(a[:, :1] * z[:1] + a[:, 1:2] * z[1:] + a[:, 2:], 0)

            def correlate(tile):
                t, r = ramps(atoms, tile[0]), tile[1]
                slopes = atoms[:, :1] * r[None, 1] + atoms[:, 1:2] * r[None, 2]
                return jnp.sum(t ** (k - 1) * (t * r[None, 0] + k / scale[0] * slopes), axis=1)

            tiled = lambda rows: rows.reshape(len(rows), -1, TILE).swapaxes(0, 1)
            tiles = tiled(z), tiled(roots[None] * residual.reshape(3, count))
            atom = atoms[jnp.argmax(jnp.abs(lax.map(correlate, tiles).sum(axis=0)))]
            t = ramps(atom[None], z)
            parts = jnp.concatenate([t, k / scale[0] * atom[:2, None] * (t > 0)]) * t ** (k - 1)
            column, above = (roots[None] * parts).ravel(), jnp.zeros(neurons)
            for _ in range(2):
                projection = basis @ column
                column, above = column - projection @ basis, above + projection
            length = jnp.linalg.norm(column)
            coordinate = column @ residual / length
            state = basis.at[slot].set(column / length), residual - coordinate * column / length
            return state, (atom, above.at[slot].set(length), coordinate)

        start = jnp.zeros((neurons, 3 * count)), jnp.pad(roots * source, (0, 2 * count))
        inputs = jnp.arange(neurons), jax.random.split(key, neurons)
        _, (atoms, factor, coordinates) = lax.scan(step, start, inputs)
        return atoms, solve_triangular(factor.T, coordinates)

    z, source = ((rule.points - center) / scale).T, jax.vmap(pde.source)(rule.points)
    (atoms, outer), seconds = warm_time(run, z, source, jax.random.key(0))
    network = jaxnn.ShallowNetwork(atoms[:, :2], atoms[:, 2], outer, jaxnn.ReLU(k), center, scale)
    return network, seconds
