"""Measurements of `solve`, in float64. Run `python -m benchmarks.pdes PART [arguments]`.

- `published [A:64,128 F ...] [--keys 5] [--refine]`: errors beside the published tables.
- `large`, `dense`: problem D at 2048 neurons, and beside the dense baseline at 256.
- `tanh`, `meshes [file.msh ...]`, `gradients`: smooth atoms, and agreement with scikit-fem.
- `single`: errors in float32.
- `projection`: `approximate` beside the same fit with exact inner products.
- `peers D|P1|P4`: error and time beside scikit-fem and a network trained by Adam.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxnn
from benchmarks import equations, fem, pde_peers
from benchmarks.problems import front, gabor
from benchmarks.timing import peak_gigabytes, timed
from tests.meshes import l_shape

jax.config.update("jax_enable_x64", True)


def solved(pde, dictionary, neurons, key=0, **options):
    options |= {"neurons": neurons, "key": jax.random.key(key), "progress": False}
    return timed(functools.partial(jaxnn.solve, pde, dictionary, **options))


def measurer(case):
    """A function from a solution to its L2 error and its estimate over the true energy error."""
    rule = case.pde.domain.sobol(2**15, key=jax.random.key(99))
    exact, pde = jax.jit(jax.vmap(case.u))(rule.points), case.pde
    if isinstance(pde, jaxnn.Energy):
        pde = jaxnn.Elliptic(pde.domain, 0, 1, lambda x: jnp.cosh(case.u(x)))
    energy = equations.energy_measure(pde, case.u, rule)
    distance = lambda network: float(jnp.sqrt(rule.weights @ (network(rule.points) - exact) ** 2))
    return distance, lambda solution: float(solution.error) / energy(solution.network)


def energy_gap(case, network):
    """For G: how far the energy is above its minimum, relative to the gap of u = 0."""
    rule = case.pde.domain.gauss(48)
    x, source = rule.points, jax.jit(jax.vmap(case.pde.source))(rule.points)
    energy = lambda u, g: rule.weights @ (jnp.sum(g**2, axis=1) / 2 + jnp.cosh(u) - source * u)
    least = energy(*jax.jit(jax.vmap(jax.value_and_grad(case.u)))(x))
    gap = energy(network(x), jaxnn.gradient(network, x)) - least
    return float(gap / (energy(0 * source, 0 * x) - least))


def published(names, keys, refine):
    for entry in names or ["A", "B", "C", "D", "E", "F", "G", "P1", "P3", "P4"]:
        name, _, widths = entry.partition(":")
        case = equations.case(name)
        distance, effectivity = measurer(case)
        for n in map(int, widths.split(",") if widths else case.published):
            runs = [solved(case.pde, jaxnn.ReLU(case.k), n, k, refine=refine) for k in range(keys)]
            measure = (lambda net, c=case: energy_gap(c, net)) if name == "G" else distance
            error = np.median([measure(solution.network) for solution, _ in runs])
            ratios = [effectivity(solution) for solution, _ in runs]
            print(
                f"{name} n={n}: {error:.2e}, {error / case.published.get(n, np.nan):.2g} of "
                f"published; estimate/true {min(ratios):.2f} to {max(ratios):.2f}; "
                f"first {runs[0][1]:.1f} s, last {runs[-1][1]:.2f} s; {runs[0][0].status.name}",
                flush=True,
            )


def large():
    published(["D:2048"], 2, False)
    print(f"peak memory {peak_gigabytes():.2f} GB")


def dense():
    case = equations.case("D")
    distance = measurer(case)[0]
    network, seconds = pde_peers.dense_ritz(case.pde, 2, 256, cells=72)
    print(f"dense n=256: {distance(network):.2e} in {seconds:.1f} s", flush=True)
    runs = [solved(case.pde, jaxnn.ReLU(2), 256, key) for key in range(4)][1:]
    error, ours = np.median([(distance(run.network), time) for run, time in runs], axis=0)
    print(f"solve n=256: {error:.2e} in {ours:.2f} s, {seconds / ours:.0f} times faster")


def tanh():
    u = lambda x: jnp.sin(jnp.pi * x[0] + 0.3) * jnp.cos(2 * x[1]) + jnp.exp(x[0] * x[1])
    pde = equations.elliptic(u, equations.cube(2), c=0.0, boundary=lambda _: jaxnn.Dirichlet(u))
    distance, effectivity = measurer(equations.Case(pde, u, 0, {}))
    x = pde.domain.sobol_points(2**15)
    solution, seconds = solved(pde, jaxnn.Tanh(), 384)
    largest = jnp.abs(solution.network(x) - jax.vmap(u)(x)).max()
    print(
        f"{solution.neurons} neurons: L2 {distance(solution.network):.1e}, maximum {largest:.1e}, "
        f"estimate/true {effectivity(solution):.2f}, {seconds:.1f} s with compiling"
    )


def meshes(files):
    named = {"L-shape": jaxnn.Mesh(*l_shape(5))} | {file: jaxnn.read_mesh(file) for file in files}
    for name, mesh in named.items():
        solution, _ = solved(
            jaxnn.Elliptic(mesh, 1, boundary=jaxnn.Dirichlet(0)), jaxnn.ReLU(2), 256
        )
        basis, values = fem.solve(
            fem.refined(mesh, 5 if len(mesh.cells) < 50 else 4), 2, 1.0, fixed=True
        )
        relative, energy = fem.distances(basis, values, solution.network)
        print(
            f"{name}: relative L2 distance {relative:.1e} from {basis.N} unknowns, "
            f"estimate/true {solution.error / energy:.2f}",
            flush=True,
        )


def gradients():
    probe = np.array([0.6, 0.3])

    def ours(p):
        source, g = (lambda x: p[0] * jnp.sin(3 * x[0]) * x[1]), (lambda x: p[2] * x[0] * x[1] ** 2)
        pde = jaxnn.Elliptic(equations.cube(2), source, p[1], 1, jaxnn.Dirichlet(g))
        return jaxnn.solve(pde, jaxnn.ReLU(2), neurons=256, progress=False).network(probe)

    def theirs(p):
        source, g = (lambda x: p[0] * np.sin(3 * x[0]) * x[1]), (lambda x: p[2] * x[0] * x[1] ** 2)
        basis, values = fem.solve(fem.grid(2, 32), 2, source, p[1], 1.0, True, g)
        return (basis.probes(probe[:, None]) @ values)[0]

    for at in np.array([[5.0, 2.0, 1.0], [0.0, 2.0, 1.0], [0.0, 2.0, 0.0]]):
        expected = np.array([theirs(at + step) - theirs(at - step) for step in 1e-4 * np.eye(3)])
        print(
            f"source, diffusion, data = {at}: {jax.grad(ours)(at)} for {expected / 2e-4}",
            flush=True,
        )


def single():
    jax.config.update("jax_enable_x64", False)
    u = lambda x: jnp.exp(x[0] / 2) * jnp.sin(2 * x[1] + 0.5)
    held = lambda a: equations.elliptic(u, equations.cube(2), a, 0.0, lambda _: jaxnn.Dirichlet(u))
    cases = {name: equations.case(name) for name in ("B", "D", "P1")} | {
        "Dirichlet square": equations.Case(held(1.0), u, 2, {}),
        "with variable diffusion": equations.Case(held(lambda x: 1 + x @ x), u, 2, {}),
    }
    for name, case in cases.items():
        distance, effectivity = measurer(case)
        solution, _ = solved(case.pde, jaxnn.ReLU(case.k), 256)
        print(
            f"{name}: {distance(solution.network):.1e} with {solution.neurons} neurons, "
            f"estimate/true {effectivity(solution):.2f}, {solution.status.name}",
            flush=True,
        )


def projection():
    square = equations.cube(2)
    for f, k in ((gabor, 1), (front, 2)):
        # With next to no diffusion, the energy is the squared L2 distance from the source.
        exact = jaxnn.Elliptic(square, f, diffusion=1e-14, reaction=1)
        for problem in (jaxnn.FunctionProblem(f, square), exact):
            run = functools.partial(jaxnn.greedy, problem, jaxnn.ReLU(k), neurons=512)
            solution, seconds = [timed(functools.partial(run, progress=False)) for _ in range(2)][1]
            error = jaxnn.error(f, solution.network, square.sobol(2**16))
            print(f"{f.__name__}, {type(problem).__name__}: {error:.2e} in {seconds:.2f} s")


def peers(name):
    case = equations.case(name)
    distance = measurer(case)[0]
    solved(case.pde, jaxnn.ReLU(case.k), 256)
    solution, seconds = solved(case.pde, jaxnn.ReLU(case.k), 256, key=1)
    print(f"solve, 256 neurons: {distance(solution.network):.1e} in {seconds:.2f} s", flush=True)
    for degree, cells in pde_peers.GRIDS.get(name, []):
        unknowns, error, seconds = pde_peers.finite_elements(case, degree, cells)
        print(f"degree {degree}, {unknowns} unknowns: {error:.1e} in {seconds:.2f} s", flush=True)
    network, seconds = pde_peers.adam(case.pde, 256)
    print(f"Adam, 256 neurons: {distance(network):.1e} in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--keys", type=int, default=5)
    parser.add_argument("--refine", action="store_true")
    given = parser.parse_args()
    {
        "published": lambda: published(given.names, given.keys, given.refine),
        "large": large,
        "dense": dense,
        "tanh": tanh,
        "meshes": lambda: meshes(given.names),
        "gradients": gradients,
        "single": single,
        "projection": projection,
        "peers": lambda: [peers(name) for name in given.names],
    }[given.part]()
