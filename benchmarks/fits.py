"""The problem table: `approximate` beside the dense baseline.

Each method and problem runs in its own process, so that first-call time and peak memory are its
own. Errors are measured on 2^18 independent points.
"""

import argparse

import jax
import numpy as np

import jaxnn
from benchmarks.dense import dense_greedy
from benchmarks.problems import TARGETS
from benchmarks.timing import best_times, in_own_process, peak_gigabytes, timed
from jaxnn.problems.problem import points_for

jax.config.update("jax_enable_x64", True)


def true_error(target, network):
    box = jaxnn.Box(target.lower, target.upper)
    rule = box.sobol(2**18, key=jax.random.key(12345))
    return float(jaxnn.error(target.f, network, rule))


def run_ours(name, neurons):
    target = TARGETS[name]

    def run(seed):
        box, key = jaxnn.Box(target.lower, target.upper), jax.random.key(seed)
        return jaxnn.approximate(
            target.f, box, jaxnn.ReLU(target.k), neurons=neurons, key=key, progress=False
        )

    first = timed(lambda: run(0))[1]
    warm = [timed(lambda seed=seed: run(seed)) for seed in (1, 2, 3)]
    memory = peak_gigabytes()
    solution, seconds = warm[0][0], np.median([seconds for _, seconds in warm])
    errors = [true_error(target, solution.network) for solution, _ in warm]
    return {
        "error": np.median(errors),
        "reported / true": float(solution.error) / errors[0],
        "warm": seconds,
        "first": first,
        "memory": memory,
        "flops": product_flops(solution, len(target.lower)),
    }


def product_flops(solution, dimension):
    """The flops of the products between candidates and atoms, which no layout can avoid."""
    width = solution.network.width
    candidates = jaxnn.OrthogonalGreedy().candidate_count(width)
    points = points_for(width, dimension)
    return 2 * points * candidates * float(np.sum(solution.history.neurons[:-1] + candidates))


def run_dense(name, neurons):
    """One run, since it is long; its compile time is measured apart and taken off."""
    target, compiling = TARGETS[name], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("/compile/" in event))
    )
    box = jaxnn.Box(target.lower, target.upper)
    network, first = timed(
        lambda: dense_greedy(
            target.f, box, target.k, neurons, target.dense_points, jax.random.key(1)
        )
    )
    result = {"warm": first - sum(compiling), "first": first, "memory": peak_gigabytes()}
    return result | {"error": true_error(target, network)}


def product_rate():
    matrix = jax.random.normal(jax.random.key(0), (1536, 1536))
    return 2 * 1536**3 / best_times([lambda: matrix @ matrix])[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--neurons", type=int, default=512)
    parser.add_argument("--no-dense", action="store_true", help="skip the slow baseline")
    options = parser.parse_args()
    rate = product_rate()
    print(f"Matrix products run at {rate / 1e9:.0f} GFLOP/s. n = {options.neurons}.\n")
    print("| problem | method | error | warm | first call | peak memory | notes |")
    print("|---" * 7 + "|")

    def row(name, method, result, notes):
        print(
            f"| {name} | {method} | {result['error']:.2e} | {result['warm']:.2f} s "
            f"| {result['first']:.1f} s | {result['memory']:.2f} GB | {notes} |",
            flush=True,
        )

    for name in options.problems:
        ours = in_own_process(run_ours, name, options.neurons)
        published = (TARGETS[name].published or {}).get(options.neurons)
        notes = f"published {published:.2e}; " if published else ""
        notes += f"reported/true error {ours['reported / true']:.2f}; "
        row(name, "jaxnn", ours, notes + f"{ours['flops'] / ours['warm'] / rate:.0%} of that rate")
        if not options.no_dense:
            dense = in_own_process(run_dense, name, options.neurons)
            row(name, "dense", dense, f"{dense['warm'] / ours['warm']:.0f} times slower")


if __name__ == "__main__":
    main()
