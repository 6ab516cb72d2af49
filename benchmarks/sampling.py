"""The figures of docs/sampling.md: python -m benchmarks.sampling [--float32] PART...

The parts are rates, strata, gains, kernel, transform and draws. Only the last two are timings.
"""

import argparse
import functools
import math

import jax
import numpy as np

import jaxnn
from benchmarks.timing import best_times

KEYS = 32
# Dimension, power, neurons and the slope -1/2 - min(1, k + 1/2) / d.
STRATIFIED_RATES = [
    (1, 0, (16, 256), -1.0),
    (1, 1, (8, 48), -1.5),
    (2, 0, (32, 512), -0.75),
    (2, 1, (32, 512), -1.0),
    (3, 0, (64, 1024), -0.67),
    (3, 1, (64, 1024), -0.83),
]


def rms_error(spectrum, domain, activation, neurons, stratified=False, keys=KEYS):
    """The root mean square error over keys and over points of the domain."""
    return float(_rms_error(spectrum, domain, activation, neurons, stratified, keys))


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _rms_error(spectrum, domain, activation, neurons, stratified, keys):
    x = domain.sobol_points(1024)
    truth = spectrum(x)

    def squared_error(key):
        network = jaxnn.sample_network(
            spectrum, domain, activation, neurons=neurons, key=key, stratified=stratified
        )
        return ((network(x) - truth) ** 2).mean()

    return jax.lax.map(squared_error, jax.random.split(jax.random.key(0), keys)).mean() ** 0.5


def slope(dimension, activation, sizes, stratified, keys=KEYS):
    """The slope of log error against log neurons, for the Gaussian on the unit ball."""
    origin = np.zeros(dimension)
    problem = jaxnn.GaussianSpectrum(origin, 1), jaxnn.Ball(origin, 1), activation
    errors = [rms_error(*problem, n, stratified, keys) for n in sizes]
    return np.polyfit(np.log(sizes), np.log(errors), 1)[0]


def rates():
    for d in (1, 10, 100):
        for activation in (jaxnn.Cosine(), jaxnn.ReLU(1), jaxnn.Tanh()):
            found = slope(d, activation, (32, 512), False, 128)
            print(f"plain d={d} {activation}: slope {found:.2f}", flush=True)


def strata():
    for d, k, sizes, predicted in STRATIFIED_RATES:
        found = slope(d, jaxnn.ReLU(k), sizes, True)
        print(f"stratified d={d} k={k}: slope {found:.2f}, predicted {predicted}", flush=True)


def gains():
    domains = jaxnn.Ball([0, 0], 1), jaxnn.Box([-1, -1], [1, 1])
    for activation in (jaxnn.Cosine(), *map(jaxnn.ReLU, range(4))):
        ratios = [
            rms_error(spectrum, domain, activation, 1024, True)
            / rms_error(spectrum, domain, activation, 1024)
            for domain in domains
            for spectrum in (jaxnn.GaussianSpectrum([0.2, -0.1], scale) for scale in (0.3, 1))
        ]
        print(
            f"{activation}: disc 0.3, disc 1, square 0.3, square 1:",
            np.round(ratios, 3),
            flush=True,
        )


def kernel():
    from scipy.spatial.distance import pdist, squareform
    from sklearn.kernel_approximation import RBFSampler

    for d in (2, 10):
        x = np.random.default_rng(0).standard_normal((400, d))
        squared = pdist(x, "sqeuclidean")
        for narrowing in (1, 4, 16, 100):
            gamma = narrowing / np.median(squared)
            exact = np.exp(-gamma * squareform(squared))
            spectrum = jaxnn.GaussianSpectrum(np.zeros(d), (2 * gamma) ** -0.5)

            def mean_error(maps, x=x, exact=exact):
                features = (np.asarray(phi(x)) for phi in maps)
                return np.mean([np.mean((z @ z.T - exact) ** 2) for z in features])

            peer = mean_error(
                RBFSampler(gamma=gamma, n_components=1024, random_state=seed).fit_transform
                for seed in range(40)
            )
            keys = jax.random.split(jax.random.key(0), 40)
            ratios = {
                draws: mean_error(
                    jaxnn.fourier_features(spectrum, features=1024, key=key, draws=draws)
                    for key in keys
                )
                / peer
                for draws in ("sobol", "orthogonal", "independent")
            }
            shown = ", ".join(f"{draws} {ratio:.3f}" for draws, ratio in ratios.items())
            print(f"d={d} gamma={narrowing}/median: RBFSampler {peer:.1e}; of that, {shown}")


def compare(label, ours, peer, peer_name, repeats):
    """Print the best warm time of each."""

    own, other = 1000 * np.array(best_times([ours, peer], repeats))
    print(
        f"{label}: jaxnn {own:.3g} ms, {peer_name} {other:.3g} ms, {other / own:.1f}x", flush=True
    )


def transform():
    from sklearn.kernel_approximation import RBFSampler

    for d in (2, 10, 100):
        x = np.random.default_rng(0).standard_normal((100_000, d)).astype(jax.numpy.zeros(1).dtype)
        phi = jaxnn.fourier_features(jaxnn.GaussianSpectrum(np.zeros(d), d**0.5), features=1024)
        peer = RBFSampler(gamma=0.5 / d, n_components=1024, random_state=0).fit(x)
        calls = functools.partial(phi, x), functools.partial(peer.transform, x)
        compare(f"{x.dtype} d={d}", *calls, "RBFSampler", 2)


def numpy_cosines(shape, center, scale):
    """The weights, biases and coefficients of many cosine networks for a Gaussian."""
    weights = np.random.default_rng(0).standard_normal((math.prod(shape), len(center)))
    weights *= 1 / scale
    return weights, weights @ -center, np.full(shape, 1 / shape[1])


def numpy_relus(shape, center, scale, k=1):
    """The same for ReLU^k networks on the unit ball, without their Taylor part."""
    random, count, d = np.random.default_rng(0), math.prod(shape), len(center)
    weights = random.standard_normal((count, d))
    weights /= np.sqrt(np.einsum("ij,ij->i", weights, weights))[:, None]
    radii = np.sqrt(random.chisquare(d + k + 1, count)) / scale
    starts = (k + 1) * np.pi / 2 - radii * (weights @ center)

    def integral(angles):
        arches = np.rint(angles / np.pi)
        return 2 * arches + np.sin(angles - np.pi * arches)

    first = integral(starts)
    area = integral(starts + radii) - first
    reached = first + random.random(count) * area
    arches = np.rint(reached / 2)
    biases = (starts - np.pi * arches - np.arcsin(reached - 2 * arches)) / radii
    mass = (2**0.5 / scale) ** (k + 1) * math.gamma((d + k + 1) / 2) / math.gamma(d / 2)
    signs = 1 - 2 * (arches.astype(np.int64) & 1)
    return weights, biases, 2 * mass / (math.factorial(k) * shape[1]) * signs * area / radii


def draws(dimensions=(1, 2, 3, 10)):
    keys = jax.random.split(jax.random.key(0), 1000)
    for activation, peer in ((jaxnn.Cosine(), numpy_cosines), (jaxnn.ReLU(1), numpy_relus)):
        for d in dimensions:
            center = np.full(d, 0.1)
            problem = jaxnn.GaussianSpectrum(center, 0.5), jaxnn.Ball(np.zeros(d), 1), activation
            draw = functools.partial(jaxnn.sample_network, *problem, neurons=1024)
            ours = functools.partial(jax.jit(jax.vmap(lambda key, draw=draw: draw(key=key))), keys)
            theirs = functools.partial(peer, (1000, 1024), center, 0.5)
            compare(f"{activation} d={d}", ours, theirs, "NumPy", 5)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rates, strata, gains, kernel, transform, draws)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--float32", action="store_true")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", not arguments.float32)
    for name in arguments.parts:
        parts[name]()
