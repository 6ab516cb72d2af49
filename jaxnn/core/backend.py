"""The loop shapes that suit a CPU, and those that suit an accelerator."""

from typing import NamedTuple

import jax


class Shapes(NamedTuple):
    """Sizes that change the speed and the rounding, and nothing else."""

    chunk_numbers: int
    """The scratch of one chunk of points: a CPU's cache, or enough to fill a card."""
    product_batches: int
    """The most parts that the rows of a tall product are cut into."""
    partial_products: int
    """The most numbers in the results of those parts together."""
    symmetric_panel: int
    """The most rows in a block of a symmetric product, whose lower blocks are skipped."""


CPU = Shapes(2**21, 16, 2**18, 256)
ACCELERATOR = Shapes(2**26, 256, 2**21, 2048)


def on_cpu() -> bool:
    """Whether JAX runs on a CPU by default."""
    return jax.default_backend() == "cpu"


def shapes() -> Shapes:
    """The sizes for JAX's default backend."""
    return CPU if on_cpu() else ACCELERATOR
