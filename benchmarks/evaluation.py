"""Evaluating a shallow network, beside the one-line formula under jit."""

import jax
import numpy as np

import jaxnn
from benchmarks.timing import best_times


@jax.jit
def formula(weights, biases, coefficients, x):
    return jax.nn.relu(x @ weights.T + biases) @ coefficients


def main():
    random = np.random.default_rng(0)
    print(
        "| dtype | d | points | formula | network(x) | speed-up | under jit |\n" + "|---" * 7 + "|"
    )
    for x64, d in ((True, 2), (True, 10), (True, 100), (False, 2), (False, 10)):
        with jax.enable_x64(x64):
            parts = [jax.device_put(random.normal(size=s)) for s in ((1024, d), 1024, 1024)]
            network = jaxnn.ShallowNetwork(*parts, jaxnn.ReLU())
            jitted = jax.jit(lambda x, network=network: network(x))
            for points in (1, 30, 1000, 200_000):
                x = jax.device_put(random.normal(size=(points, d)))
                calls = [
                    lambda call=call, x=x: call(x)
                    for call in (lambda x, parts=parts: formula(*parts, x), network, jitted)
                ]
                plain, ours, inside = best_times(
                    calls, 2, inner=max(500 // points, 1) + 10 * (points < 2000)
                )
                print(
                    f"| {x.dtype} | {d} | {points} | {plain * 1e3:.3g} ms | {ours * 1e3:.3g} ms "
                    f"| {plain / ours:.1f} | {plain / inside:.1f} |"
                )


if __name__ == "__main__":
    main()
