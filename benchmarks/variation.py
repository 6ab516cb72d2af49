"""Dictionaries, budgets, variation norms and compression. Name parts to run only those."""

import functools
import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxnn
from benchmarks.known_norms import gaussian_norm, random_atoms
from benchmarks.problems import rotation, sines
from benchmarks.timing import timed

jax.config.update("jax_enable_x64", True)

SQUARE, DISC = jaxnn.Box([-1, -1], [1, 1]), jaxnn.Ball([0, 0], 1)
BOXES = {"(0,1)^2": jaxnn.Box([0, 0], [1, 1]), "(-1,1)^2": SQUARE}
SMOOTH = {"tanh": jaxnn.Tanh(), "Fourier": jaxnn.FourierDictionary()}
approximate = functools.partial(jaxnn.approximate, progress=False)


def analytic(x):
    return jnp.exp(x[0]) * jnp.sin(3 * x[1] + x[0] ** 2)


def gaussian(x):
    return jnp.exp(-jnp.sum(x**2) / 2)


def samples(box):
    x, test = (np.asarray(box.sobol_points(4096, key=jax.random.key(i))) for i in (1, 2))
    return x, np.asarray(jax.vmap(analytic)(x)), test, np.asarray(jax.vmap(analytic)(test))


def relative(values, truth):
    return np.linalg.norm(values.ravel() - truth) / np.linalg.norm(truth)


def swim_error(box, neurons):
    """The best of three seeds and three regularisations."""
    from sklearn.pipeline import make_pipeline
    from swimnetworks import Dense, Linear

    (x, y, test, truth), errors = samples(box), []
    for seed, damping in itertools.product(range(3), (1e-8, 1e-11, 1e-14)):
        layer = Dense(
            layer_width=neurons, activation="tanh", parameter_sampler="tanh", random_seed=seed
        )
        model = make_pipeline(layer, Linear(regularization_scale=damping)).fit(x, y[:, None])
        errors.append(relative(model.transform(test), truth))
    return min(errors)


def random_features_error(box, neurons):
    """RBFSampler with least squares: the median of five seeds, at the best of 13 gammas."""
    from sklearn.kernel_approximation import RBFSampler

    x, y, test, truth = samples(box)

    def error(gamma, seed):
        features = RBFSampler(gamma=gamma, n_components=neurons, random_state=seed).fit(x)
        coefficients = np.linalg.lstsq(features.transform(x), y)[0]
        return relative(features.transform(test) @ coefficients, truth)

    return min(np.median([error(g, s) for s in range(5)]) for g in np.geomspace(0.01, 10, 13))


def smooth():
    for neurons, (name, box) in itertools.product((128, 256), BOXES.items()):
        cells = []
        for label, dictionary in SMOOTH.items():
            run = functools.partial(approximate, analytic, box, dictionary, neurons=neurons)
            solution, seconds = timed(run)
            cells.append(f"{label} {solution.relative_error:.1e} in {seconds:.1f} s")
        print(name, neurons, *cells, f"swimnetworks {swim_error(box, neurons):.1e}")


def refined():
    for (name, box), neurons in itertools.product(BOXES.items(), (32, 64)):
        errors = [
            approximate(analytic, box, d, neurons=neurons, refine=True) for d in SMOOTH.values()
        ]
        cells = [f"{d} {e.relative_error:.1e}" for d, e in zip(SMOOTH, errors, strict=True)]
        print(name, neurons, *cells, f"RBFSampler {random_features_error(box, neurons):.1e}")


def waves():
    cube = jaxnn.Box([0, 0, 0], [1, 1, 1])

    def run(spread, seed):
        random = np.random.default_rng(seed)
        w = spread * random.normal(size=(10, 3))
        phases, a = random.uniform(0, 7, 10), random.normal(size=10)
        f = lambda x: a @ jnp.cos(w @ x + phases)
        solution = approximate(f, cube, jaxnn.FourierDictionary(), neurons=20)
        return f"{solution.relative_error:.0e} ({solution.neurons})"

    for spread in (1, 3, 6, 12, 24):
        print(f"frequencies of deviation {spread}:", *(run(spread, seed) for seed in range(5)))


def finite():
    from sklearn.linear_model import orthogonal_mp

    random = np.random.default_rng(0)
    x, angles = random.uniform(-1, 1, (20_000, 2)), random.uniform(0, 7, 4096)
    w, b = np.stack([np.cos(angles), np.sin(angles)]), random.uniform(-1.4, 1.4, 4096)
    y = np.asarray(jax.vmap(analytic)(x))
    families = {
        "ramps": lambda x: jnp.maximum(x @ w + b, 0),
        "bumps": lambda x: jnp.exp(-200 * jnp.sum((x[:, None] - w * b) ** 2, axis=0)),
    }

    def tabulated(atoms):
        table = np.asarray(jax.jit(jax.vmap(atoms, out_axes=1))(x)).T
        return table / np.maximum(np.sqrt(np.einsum("ij,ij->j", table, table)), 1e-300)

    def theirs(atoms):
        table, before = timed(lambda: tabulated(atoms))
        coefficients, seconds = timed(lambda: orthogonal_mp(table, y, n_nonzero_coefs=256))
        error = relative(table @ coefficients, y)
        return f"{error:.2e} in {seconds:.1f} s, after {before:.1f} s for its table"

    def ours(dictionary):
        run = lambda: jaxnn.fit(x, y, dictionary, neurons=256, validation=0, progress=False)
        cold, (solution, warm) = timed(run)[1], timed(run)
        error, rounds = relative(solution.network(x), y), len(solution.history.error)
        return f"{error:.2e} in {warm:.1f} s ({cold:.1f} s at first; {rounds} rounds)"

    for name, atoms in families.items():
        print(name, "jaxnn", ours(jaxnn.FiniteDictionary(atoms)), "orthogonal_mp", theirs(atoms))


def norms():
    """On the disc. Ten random atoms have their sum as their norm, but for a rare coincidence."""
    for k in (1, 2):
        targets = {f"ten atoms, seed {seed}": random_atoms(k, seed) for seed in (1, 2, 3)}
        for length in (1, 0.5):
            bump = lambda x, length=length: gaussian(x / length)
            targets[f"Gaussian of length {length}"] = bump, gaussian_norm(2, k, length)
        for name, (f, known) in targets.items():
            norm, seconds = timed(functools.partial(jaxnn.variation_norm, f, DISC, jaxnn.ReLU(k)))
            ratio = norm.upper / norm.lower
            print(f"k={k} {name}: norm {known:.3f} {norm} ratio {ratio:.3f} in {seconds:.1f} s")


def relaxed():
    """The status at each share of the norm, with the error's largest share of Maurey's bound."""
    waves = lambda x: jnp.cos(3 * x[0] + 1) + jnp.sin(4 * x[1]) / 2
    fronts = lambda x: jnp.tanh(5 * x[0]) + jnp.tanh(3 * x[1] + 1) / 2
    listed = jaxnn.FiniteDictionary(lambda x: jnp.sin(jnp.pi * jnp.arange(1, 200) * x[0]))
    series = lambda x: jnp.sin(jnp.pi * jnp.arange(1, 200) * x[0]) @ jnp.arange(1, 200.0) ** -2
    narrow = lambda x: gaussian(2 * x)
    # Each with its norm (for fronts and waves, a known sum) and the largest L2 norm of an atom.
    ramp, square, one = np.sqrt(np.pi * np.array([4.25, 22.125, 1]))
    cases = {
        "ReLU, Gaussian": (gaussian, DISC, jaxnn.ReLU(), gaussian_norm(2, 1, 1), ramp),
        "ReLU, narrow": (narrow, DISC, jaxnn.ReLU(), gaussian_norm(2, 1, 0.5), ramp),
        "ReLU, ten atoms": (random_atoms(1, 1)[0], DISC, jaxnn.ReLU(), random_atoms(1, 1)[1], ramp),
        "ReLU^2, narrow": (narrow, DISC, jaxnn.ReLU(2), gaussian_norm(2, 2, 0.5), square),
        "tanh": (fronts, DISC, jaxnn.Tanh(), 1.5, one),
        "Fourier": (waves, DISC, jaxnn.FourierDictionary(1), 6.5, one),
        "finite": (series, jaxnn.Box(-1, 1), listed, np.sum(np.arange(1, 200.0) ** -2), 1),
    }
    for name, (f, domain, dictionary, norm, height) in cases.items():
        cells = []
        for share in (0.125, 0.5, 0.7, 0.9, 1.01, 1.5, 5):
            method = jaxnn.RelaxedGreedy(share * norm)
            solution = approximate(f, domain, dictionary, neurons=64, method=method)
            assert solution.l1_norm <= share * norm
            history = solution.history
            used = (history.error * np.sqrt(history.neurons)).max() / (2 * share * norm * height)
            too_small = solution.status == jaxnn.Outcome.BUDGET_TOO_SMALL
            cells.append(f"{share}: {'too small' if too_small else f'{used:.2f}'}")
        print(name, *cells, sep="  ")


def from_history(f, domain, k, method=None, neurons=256):
    """A method for a study that reads every size off one run for each key."""
    solutions, calls = {}, itertools.count()

    def run(n, key):
        seed = next(calls) % 2
        if seed not in solutions:
            solutions[seed] = approximate(
                f, domain, jaxnn.ReLU(k), neurons=neurons, key=key, method=method
            )
        history = solutions[seed].history
        row = np.flatnonzero(np.asarray(history.neurons) <= n)[-1]
        return history.neurons[row], history.error[row]

    return run, solutions


def budgets():
    # The Gaussian's norm on the disc is 2.61, and ramps there have L2 norms of at most 3.66.
    budget, height = 3.0, np.sqrt(np.pi * 4.25)
    methods = {
        "relaxed": jaxnn.RelaxedGreedy(budget),
        "corrective": jaxnn.RelaxedGreedy(budget, corrective=True),
        "orthogonal": None,
        "pure": jaxnn.PureGreedy(),
    }
    runs = {name: from_history(gaussian, DISC, 1, method) for name, method in methods.items()}
    settings = dict(zip(methods, ("relaxed", "variation", "orthogonal", "pure"), strict=True))
    theory = {name: jaxnn.theoretical_rate(s, d=2, k=1) for name, s in settings.items()}
    studied = {name: run for name, (run, _) in runs.items()}
    print(jaxnn.convergence_study(studied, (16, 32, 64, 128, 256), keys=2, theory=theory))
    print({name: f"{solutions[0].l1_norm:.2f}" for name, (_, solutions) in runs.items()})
    history = runs["relaxed"][1][0].history
    share = history.error * np.sqrt(history.neurons) / (2 * budget * height)
    print(f"relaxed: at most {share.max():.3f} of its bound")


def element_error(d, k, n, key):
    """The L2 projection onto degree-k elements on a uniform mesh with about n unknowns."""
    import skfem

    kinds = {
        1: (skfem.MeshLine1, skfem.ElementLineP1, skfem.ElementLineP2),
        2: (skfem.MeshTri, skfem.ElementTriP1, skfem.ElementTriP2),
        3: (skfem.MeshTet, skfem.ElementTetP1, skfem.ElementTetP2),
    }[d]
    axis = np.linspace(0, 1, max(round((n ** (1 / d) - 1) / k), 1) + 1)
    mesh = skfem.MeshLine(axis) if d == 1 else kinds[0].init_tensor(*[axis] * d)
    basis = skfem.Basis(mesh, kinds[k](), intorder=7)
    f = lambda x: np.prod(np.sin(np.pi * x), axis=0)
    square = skfem.Functional(lambda w: (w.u - f(w.x)) ** 2)
    return basis.N, np.sqrt(square.assemble(basis, u=basis.interpolate(basis.project(f))))


def elements():
    for d, k in itertools.product((1, 2, 3), (1, 2)):
        sizes = sorted({element_error(d, k, n, None)[0] for n in (32, 64, 128, 300)})
        network = from_history(sines, jaxnn.Box(np.zeros(d), 1), k, neurons=sizes[-1])[0]
        methods = {
            "neurons": network,
            "elements": functools.partial(element_error, d, k),
            # A neuron has d + 1 free parameters.
            "(d+1) times as many": lambda n, key, d=d, k=k: element_error(d, k, n * (d + 1), key),
        }
        theory = {
            name: jaxnn.theoretical_rate(setting, d=d, k=k)
            for name, setting in (("neurons", "orthogonal"), ("elements", "elements"))
        }
        study = jaxnn.convergence_study(methods, sizes, keys=2, theory=theory)
        print(f"d={d} k={k}\n{study}")


def compression():
    cube = jaxnn.Box(-np.ones(5), 1)
    f = lambda x: jnp.sin(2 * x @ rotation(5)[0]) * jnp.exp(-jnp.sum(x**2) / 4) + x[0] * x[1]
    x = cube.sobol_points(8192)
    start = jaxnn.initial_network(x, 4096, jaxnn.ReLU())
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, 1000))
    data = (x, jax.vmap(f)(x))
    wide = jaxnn.train(start, data, optimizer, steps=1000, batch_size=64, progress=False).network
    print(f"the wide network is {jaxnn.error(f, wide, cube):.2e} from its target")

    sizes = {
        "|a| |w|": jnp.abs(wide.coefficients) * jnp.linalg.norm(wide.weights, axis=1),
        "|a| |h|": jnp.abs(wide.coefficients) * jnp.linalg.norm(wide.features(x[:1024]), axis=0),
    }
    for name, size in sizes.items():
        kept = jnp.argsort(-size)[:256]
        parts = (wide.weights[kept], wide.biases[kept], wide.coefficients[kept])
        pruned = jaxnn.ShallowNetwork(*parts, wide.activation, wide.center, wide.scale)
        pruned = jaxnn.refit(pruned, jaxnn.FunctionProblem(wide, cube))
        print(f"largest by {name}, refitted: {jaxnn.error(wide, pruned, cube):.2e}")
    print("greedy:", jaxnn.compress(wide, cube, neurons=256, progress=False))
    sampled = jaxnn.compress(wide, cube, neurons=256, method="maurey")
    print(f"Maurey: {sampled.error:.2e}, bound {sampled.bound:.2e}")


PARTS = (smooth, refined, waves, finite, norms, relaxed, budgets, elements, compression)

if __name__ == "__main__":
    for name in sys.argv[1:] or [part.__name__ for part in PARTS]:
        {part.__name__: part for part in PARTS}[name]()
