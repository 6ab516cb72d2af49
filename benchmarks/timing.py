"""Stopwatches for the benchmarks."""

import contextlib
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax


def timed(call, *arguments):
    """The result of `call(*arguments)`, and the seconds until it was ready."""
    began = time.perf_counter()
    result = jax.block_until_ready(call(*arguments))
    return result, time.perf_counter() - began


def clocked(run):
    """The result of `run`, its seconds in all, and its seconds without those of the compiler."""
    spans = []

    def listen(event, start, end, **details):
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end))

    jax.monitoring.register_event_time_span_listener(listen)
    began = time.perf_counter()
    result = jax.block_until_ready(run())
    seconds = time.perf_counter() - began
    jax.monitoring.unregister_event_time_span_listener(listen)
    compiling = reached = 0.0
    for start, end in sorted(spans):  # Traces nest, and must count once.
        compiling, reached = compiling + max(end - max(start, reached), 0), max(end, reached)
    return result, seconds, seconds - compiling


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
    return _gigabytes("VmHWM")


def gigabytes_in_use():
    """The memory that this process holds now, on Linux."""
    return _gigabytes("VmRSS")


@contextlib.contextmanager
def added_gigabytes():
    """A list that ends up with the most that a block added to the memory in use, on Linux."""
    Path("/proc/self/clear_refs").write_text("5")
    before, added = gigabytes_in_use(), []
    yield added
    added.append(peak_gigabytes() - before)


def _gigabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def in_own_process(function, *arguments):
    """`function(*arguments)`, with no compiled code and no memory from earlier calls."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
