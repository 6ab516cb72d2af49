"""Long eager runs: their progress bar, and slices short enough for it and for Ctrl-C."""

from typing import Any

import jax

QUIET_SECONDS = 3.0
SLICE_SECONDS = 0.5


def paced(length: int, seconds: float, most: int) -> int:
    """How many steps the next slice takes, after one of `length` took that many `seconds`."""
    # Processes must slice alike, and their clocks differ.
    growth = SLICE_SECONDS / seconds if jax.process_count() == 1 else 1.5
    return min(max(int(length * growth), 1), most)


def progress_bar(total: int, unit: str, progress: bool | None) -> Any:
    """A tqdm bar: always for True, never for False, and for None once a run proves long."""
    from tqdm import tqdm  # Slow to import, and traced runs never need it.

    return tqdm(
        total=total,
        unit=unit,
        disable=progress is False,
        delay=0 if progress else QUIET_SECONDS,
        leave=bool(progress),
    )
