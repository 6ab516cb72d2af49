"""The host's side of a training run: chunks, the progress bar and the result."""

import dataclasses
import functools
import operator
import time
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnn.core.checks import is_traced
from jaxnn.core.devices import on_one_device
from jaxnn.core.progress import paced, progress_bar
from jaxnn.core.status import Outcome
from jaxnn.training.loop import CHUNK, Progress, Record, Task, chunk
from jaxnn.training.result import TrainingHistory, TrainingResult, TrainingState, TrainingStatus


@dataclasses.dataclass
class Run:
    """One call of `train`. `latest` changes in one assignment, so Ctrl-C finds it whole."""

    task: Task
    earlier: TrainingHistory
    latest: tuple[Progress, tuple[Record, ...]]

    def take(self, steps: int, progress: bool | None) -> None:
        """Take that many steps, in chunks short enough for a bar and for Ctrl-C."""
        start = self.latest[0]
        if is_traced(self.task, start):
            return self._take_traced(steps)
        step, length = int(start.carry.step), 4
        end = step + steps
        with progress_bar(steps, " steps", progress) as bar:
            while True:
                began = time.perf_counter()
                after, record = chunk(self.task, self.latest[0], np.int32(min(step + length, end)))
                if is_traced(after):  # The optimiser or the loss closes over a traced value.
                    return self._take_traced(steps)
                taken = int(after.carry.step) - step
                record = jax.tree.map(operator.itemgetter(slice(taken)), jax.device_get(record))
                self.latest, step = (after, (*self.latest[1], record)), step + taken
                if taken:
                    bar.set_postfix_str(f"loss {record.loss[-1]:.3g}", refresh=False)
                    bar.update(taken)
                if step == end or int(after.outcome) != Outcome.RUNNING:
                    return None
                length = paced(length, time.perf_counter() - began, CHUNK)

    def _take_traced(self, steps: int) -> None:
        start = self.latest[0]
        ends = np.minimum(np.arange(0, max(steps, 1), CHUNK) + CHUNK, steps).astype(np.int32)
        after, records = lax.scan(
            functools.partial(chunk, self.task), start, start.carry.step + ends
        )
        self.latest = after, (Record(*(column.ravel()[:steps] for column in records)),)

    def result(self, interrupted: bool = False) -> TrainingResult:
        """The run so far."""
        progress, records = self.latest
        progress = on_one_device(progress)
        traced = is_traced(progress)
        xp: Any = jnp if traced else np
        parameters, step = progress.carry.parameters, progress.carry.step
        if self.task.validation is not None:
            # The last parameters compete too, though they fall between scheduled validations.
            is_best = xp.asarray(progress.validation_loss) <= xp.asarray(progress.best_loss)
            choose = lambda a, b: jnp.where(is_best, a, b) if traced else a if is_best else b
            parameters = jax.tree.map(choose, parameters, progress.best)
        code = jnp.int32(Outcome.INTERRUPTED) if interrupted else progress.outcome
        state = TrainingState.of(progress, self._history(records, xp))
        network = eqx.combine(parameters, on_one_device(self.task.fixed))
        return TrainingResult(network, TrainingStatus(code, step), state)

    def _history(self, records: tuple[Record, ...], xp: Any) -> TrainingHistory:
        earlier = self.earlier
        loss = xp.concatenate([earlier.loss, *(record.loss for record in records)])
        measured = xp.concatenate([loss[:0], *(record.validation_loss for record in records)])
        steps = np.arange(len(earlier.loss), len(loss), dtype=np.int32) + 1
        if self.task.validation is None:
            steps, measured = steps[:0], measured[:0]
        elif xp is np:
            steps, measured = steps[~np.isnan(measured)], measured[~np.isnan(measured)]
        steps = xp.concatenate([earlier.validation_steps, steps])
        measured = xp.concatenate([earlier.validation_loss, measured])
        return jax.device_put(TrainingHistory(loss, steps, measured))
