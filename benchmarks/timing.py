"""Stopwatches for the benchmarks."""

import resource
import time

import jax


def timed(call):
    """The result of `call()`, and the seconds until it was ready."""
    began = time.perf_counter()
    result = jax.block_until_ready(call())
    return result, time.perf_counter() - began


def best_times(calls, repeats=3, inner=1):
    """The least warm time of each call. They take turns, so that noise falls on all alike."""
    best = [float("inf")] * len(calls)
    for _ in range(repeats):
        for index, call in enumerate(calls):
            timed(call)  # Compiles, and waits for the memory of the call before to be freed.
            best[index] = min(best[index], sum(timed(call)[1] for _ in range(inner)) / inner)
    return best


def peak_gigabytes():
    """The most memory that this process has held, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
