"""What `import jaxnn` adds to importing jax, equinox and optax, in fresh processes."""

import statistics
import subprocess
import sys

PROGRAM = """
import time
start = time.perf_counter()
import jax, equinox, optax
middle = time.perf_counter()
import jaxnn
print(middle - start, time.perf_counter() - middle)
"""


def main(repeats=5):
    # The first run writes the bytecode, as pip does at installation.
    command = [sys.executable, "-E", "-c", PROGRAM]
    runs = [subprocess.check_output(command).split() for _ in range(repeats + 1)][1:]
    base, added = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"jax, equinox and optax: {base:.3f} s; jaxnn adds {added:.3f} s (median of {repeats})")


if __name__ == "__main__":
    main()
