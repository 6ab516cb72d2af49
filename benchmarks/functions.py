"""Every public function, by each way of calling it, at two sizes and in both precisions.

Each function starts with no compiled code. Rows go to benchmarks/functions.csv, worst gap first.
"""

import argparse
import importlib
import inspect
import pkgutil
import warnings
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import pandas as pd

import jaxnn
from benchmarks import cases
from benchmarks.timing import added_gigabytes, timed

RECORD = Path(__file__).with_suffix(".csv")
BATCH, WARM_SECONDS = 4, 0.05

for module in pkgutil.iter_modules(cases.__path__):
    importlib.import_module(f"benchmarks.cases.{module.name}")


def ways(case):
    """For each way of calling, a function of nothing and how many calls it stands for."""
    if case.argument is None:
        return {"eager": (case.call, 1)}
    argument = jax.device_put(case.argument)
    batch = jax.tree.map(lambda leaf: jnp.stack(BATCH * [leaf]), argument)
    call = lambda argument: eqx.filter(case.call(argument), eqx.is_array)
    jitted, mapped = jax.jit(call), jax.jit(jax.vmap(call))
    found = {
        "eager": (lambda: case.call(case.argument), 1),
        "jit": (lambda: jitted(argument), 1),
        "vmap": (lambda: mapped(batch), BATCH),
    }
    return found | ({"scikit-learn": (case.wrapper, 1)} if case.wrapper else {})


def warm(call):
    times = [timed(call)[1]]
    while sum(times) < WARM_SECONDS * (1 if len(times) > 2 else 10):
        times.append(timed(call)[1])
    return min(times)


def measured(name, sizes, dtypes):
    build, known, peer_name = cases.CASES[name]
    warnings.simplefilter("ignore")
    rows = []
    for dtype in dtypes:
        jax.config.update("jax_enable_x64", dtype == "float64")
        for size in sizes:
            case = build(known[size])
            if case.peer:
                timed(case.peer)
            peer = warm(case.peer) if case.peer else float("nan")
            for way, (call, calls) in ways(case).items():
                with added_gigabytes() as memory:
                    first = timed(call)[1]
                seconds = warm(call) / calls
                row = {"function": name, "size": size, "dtype": dtype, "way": way}
                row |= {"first_s": first, "warm_ms": 1e3 * seconds, "added_gb": memory[0]}
                row |= {"peer_ms": 1e3 * peer, "speed_up": peer / seconds, "peer": peer_name}
                rows.append(row)
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=list(cases.CASES))
    parser.add_argument("--sizes", nargs="+", default=["small", "large"])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--record", type=Path, default=RECORD)
    options = parser.parse_args()
    public = {name for name in jaxnn.__all__ if inspect.isfunction(getattr(jaxnn, name))}
    if missing := public - set(cases.CASES):
        parser.error(f"benchmarks/cases has nothing for {sorted(missing)}")
    for name in options.functions:
        jax.clear_caches()
        table = measured(name, options.sizes, options.dtypes)
        print(table.iloc[:, :-1].to_string(index=False, float_format="{:.3g}".format), flush=True)
        if options.record.exists():
            table = pd.concat([table, pd.read_csv(options.record)])
        table = table.drop_duplicates(["function", "size", "dtype", "way"])
        table.sort_values("speed_up").to_csv(options.record, index=False, float_format="%.3g")


if __name__ == "__main__":
    main()
