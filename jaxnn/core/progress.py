"""The progress bar of long eager runs."""

from typing import Any

QUIET_SECONDS = 3.0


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
