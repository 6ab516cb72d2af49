"""Greedy fits with refinement beside published errors, the dense baseline, Adam and L-BFGS.

python -m benchmarks.refinement errors WIDTH [PROBLEM ...]   errors beside the published ones
python -m benchmarks.refinement dense                        time beside the dense baseline
python -m benchmarks.refinement clock [PROBLEM ...]          time of each fit, and steps a second
python -m benchmarks.refinement race [PROBLEM ...]           training for as many steps as that buys
python -m benchmarks.refinement plot                         docs/refinement.png

`clock` and `race` record their results in benchmarks/refinement.json.
"""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import optax

import jaxnn
from benchmarks.dense import dense_greedy
from benchmarks.problems import PUBLISHED
from benchmarks.timing import clocked

RECORD = Path(__file__).with_suffix(".json")
WIDTH, BATCH, PIECES = 128, 256, 8
RATES = (1e-3, 3e-3, 1e-2, 3e-2)
LBFGS = optax.lbfgs(memory_size=30)


def box_of(target):
    return jaxnn.Box(target.lower, target.upper)


def greedy(target, neurons, refine):
    options = {"neurons": neurons, "refine": refine, "progress": False}
    return jaxnn.approximate(target.f, box_of(target), jaxnn.ReLU(target.k), **options)


def errors(width, *names):
    for name in names or PUBLISHED:
        target = PUBLISHED[name]
        error, published = greedy(target, int(width), True).error, target.published[int(width)]
        print(f"{name} {width}: {error:.2e}, {published / error:.1f} times below", flush=True)


def dense():
    target, key = PUBLISHED["Gabor"], jax.random.key(0)
    ours, *seconds = clocked(lambda: greedy(target, 256, True))
    print(f"refined, 256: {ours.error:.2e} in {seconds[1]:.1f} s, {seconds[0]:.1f} s cold")
    network, *seconds = clocked(
        lambda: dense_greedy(target.f, box_of(target), target.k, 512, target.dense_points, key)
    )
    error = jaxnn.error(target.f, network, box_of(target))
    print(f"dense, 512: {error:.2e} in {seconds[1]:.1f} s, {seconds[0]:.1f} s cold")


def trainer(target, method):
    """A function that trains from a random start, and one that gives the error of a network.

    Adam gets float32 and mini-batches, which are faster; L-BFGS float64 and the full batch.
    """
    box, double = box_of(target), method == "L-BFGS"
    count = 2**16 if not double else 2**13 if box.dimension < 10 else 2**14
    x = np.asarray(box.sobol_points(count, key=jax.random.key(1)))
    y = np.asarray(jax.vmap(target.f)(x))

    def train(optimizer, steps, resume=None):
        with jax.enable_x64(double):
            start = jaxnn.initial_network(x, WIDTH, jaxnn.ReLU(target.k))
            options = {"batch_size": None if double else BATCH, "progress": False, "throw": False}
            data = x, y / y.std()
            return jaxnn.train(start, data, optimizer, steps=steps, resume=resume, **options)

    def error(result):
        return float(jaxnn.error(target.f, lambda x: y.std() * result.network(x), box))

    return train, error


def adam(rate, steps):
    return optax.adam(optax.warmup_cosine_decay_schedule(0, rate, steps // 50, steps))


def clock(*names):
    for name in names or PUBLISHED:
        target, row = PUBLISHED[name], {}
        for label, refine in (("greedy", False), ("refined", True)):
            solution, cold, warm = clocked(lambda: greedy(target, WIDTH, refine))  # noqa: B023
            row[label] = {"error": float(solution.error), "seconds": warm, "cold": cold}
        for method, optimizer, steps in (("Adam", adam(1e-3, 10**5), 8000), ("L-BFGS", LBFGS, 100)):
            train = trainer(target, method)[0]
            state = train(optimizer, 1).state
            row[method] = {"pace": steps / clocked(lambda: train(optimizer, steps, state))[2]}  # noqa: B023
        record(name, row)


def race(*names):
    for name in names or PUBLISHED:
        row = json.loads(RECORD.read_text())[name]
        for method in ("Adam", "L-BFGS"):
            train, error = trainer(PUBLISHED[name], method)
            piece = int(np.ceil(row[method]["pace"] * row["refined"]["seconds"] / PIECES))
            optimizer, state, curve = LBFGS, None, []
            if method == "Adam":  # Tuning is not charged to its time.
                rate = min(RATES, key=lambda rate: error(train(adam(rate, piece), piece)))
                optimizer, row[method]["rate"] = adam(rate, PIECES * piece), rate
            for _ in range(PIECES):
                result = train(optimizer, piece, state)
                state, curve = result.state, [*curve, error(result)]
            row[method] |= {"steps": PIECES * piece, "errors": curve}
        record(name, row)
        best = min(min(row[method]["errors"]) for method in ("Adam", "L-BFGS"))
        print(f"{name}: {best / row['refined']['error']:.1f} times below the best training run")


def record(name, row):
    rows = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    RECORD.write_text(json.dumps(rows | {name: row}, indent=1) + "\n")
    print(name, row, flush=True)


def plot():
    from matplotlib import pyplot

    rows = json.loads(RECORD.read_text())
    rows = {name: row for name, row in rows.items() if "errors" in row["Adam"]}
    size = (4 * len(rows), 3.2)
    figure, (axes,) = pyplot.subplots(
        1, len(rows), figsize=size, layout="constrained", squeeze=False
    )
    for ax, (name, row) in zip(axes, rows.items(), strict=True):
        for method in ("Adam", "L-BFGS"):
            seconds = np.arange(1, PIECES + 1) * row[method]["steps"] / row[method]["pace"] / PIECES
            ax.semilogy(seconds, row[method]["errors"], ".-", label=method)
        for label, marker in (("greedy", "ks"), ("refined", "r*")):
            ax.semilogy(row[label]["seconds"], row[label]["error"], marker, ms=9, label=label)
        ax.set(title=f"{name}, {WIDTH} neurons", xlabel="seconds")
    axes[0].set_ylabel("L2 error")
    axes[0].legend()
    figure.savefig(RECORD.parent.parent / "docs" / "refinement.png", dpi=90)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    parts = {part.__name__: part for part in (errors, dense, clock, race, plot)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
