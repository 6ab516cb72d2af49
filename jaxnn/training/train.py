"""Training any Equinox module with any Optax optimiser."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import (
    device_integer,
    finite_array,
    is_traced,
    positive_number,
    random_key,
    require_instance,
    whole_number,
)
from jaxnn.core.devices import device_mesh, mesh_holding, on_every_device, with_own_mesh
from jaxnn.core.keys import light_key
from jaxnn.core.memory import require_memory
from jaxnn.core.status import Outcome
from jaxnn.greedy.solution import network_of
from jaxnn.training.batches import Cursor
from jaxnn.training.constraints import require_layers, within_budget
from jaxnn.training.examples import Examples, checked_examples, held_out
from jaxnn.training.loop import Carry, Progress, Task
from jaxnn.training.losses import as_loss
from jaxnn.training.parameters import layers, split_parameters
from jaxnn.training.result import TrainingError, TrainingHistory, TrainingResult, TrainingState
from jaxnn.training.run import Run

MOST_STEPS = 2**30


@with_own_mesh
def train(
    network: Any,
    data: Any,
    optimizer: Any,
    *,
    steps: int,
    key: PRNGKeyArray | None = None,
    batch_size: int | None = None,
    loss: Any = "squared",
    validation: Any = None,
    validate_every: int | None = None,
    patience: int | None = None,
    l1_bound: Any = None,
    path_penalty: Any = None,
    frozen: Any = None,
    resume: TrainingState | None = None,
    devices: Any = None,
    progress: bool | None = None,
    throw: bool = True,
) -> TrainingResult:
    """Take `steps` steps of an Optax `optimizer` on `data` = (x, y).

    - `network`: a jaxnn network, or any Equinox module that maps one input to one output.
    - `batch_size`: the examples in a step, reshuffled by `key` every epoch; all by default.
    - `loss`: "squared"; "cross_entropy"; `Sobolev(m)`, with data (x, values, gradients, ...); or
      a function of (predictions, targets) or of (network, x, targets), whose mean is taken.
    - `validation`: a pair (x, y), or a share of the rows to hold out. It is measured once in
      `validate_every` steps, and the best network is kept. The run stops after `patience` steps
      with no gain: by default as many as led to the best one, and at least 500.
    - `l1_bound`: a budget for the absolute sum of the outer coefficients, kept by projection.
    - `path_penalty`: the weight of `path_norm(network)` in the loss.
    - `frozen`: layer numbers, or a function that picks parts of the network, to leave as they are.
    - `resume`: the `.state` of an earlier result, to go on from for `steps` more steps.
    - `devices`: a list of devices to split each batch over; by default those of a sharded x.
    - `throw`: whether an eager run that turns NaN raises `TrainingError`, which has the `.result`.

    On Ctrl-C the `KeyboardInterrupt` carries the run so far as `.result`.

    >>> import optax
    >>> line = jaxnn.DeepNetwork.init([1, 1], jaxnn.ReLU())
    >>> result = train(line, ([0, 1, 2], [1, 3, 5]), optax.sgd(0.2), steps=200)
    >>> round(float(result.network([10.0])), 3)
    21.0
    """
    network = network_of(network)
    require_instance("network", network, eqx.Module, "jaxnn.DeepNetwork.init([2, 64, 1], ...)")
    if not all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
        raise TypeError(f"optimizer must be one such as optax.adam(1e-3), got {optimizer!r:.80}")
    steps, key, loss = _count("steps", steps, 0), random_key(key), as_loss(loss)
    require_memory(f"the history of {steps} steps", 4 * steps)
    parameters, fixed = split_parameters(network, frozen)
    dtype = jnp.result_type(*jax.tree.leaves(parameters))
    examples = checked_examples(data, network, loss, dtype)

    if l1_bound is not None:
        require_layers(network, "l1_bound")
        if layers(parameters)[-1][0] is None:
            raise ValueError("l1_bound acts on the outer coefficients, but they are frozen")
        l1_bound = jax.device_put(positive_number("l1_bound", l1_bound).astype(dtype))
        parameters = within_budget(parameters, l1_bound)
    if path_penalty is not None:
        require_layers(network, "path_penalty")
        if np.any(is_traced(path_penalty) or finite_array("path_penalty", path_penalty)):
            path_penalty = positive_number("path_penalty", path_penalty)
        path_penalty = jax.device_put(finite_array("path_penalty", path_penalty).astype(dtype))
    if validation is None and (validate_every is not None or patience is not None):
        raise ValueError("validate_every and patience need validation=, a share or a pair (x, y)")

    start, history = _start(parameters, optimizer, key, validation is not None, resume)
    held: Examples | None = None
    if isinstance(validation, tuple | list):
        held = checked_examples(validation, network, loss, dtype, "validation ")
    elif validation is not None:
        examples, held = held_out(examples, validation, jax.random.key(start.seed))
    count = len(examples.x)
    batch = count if batch_size is None else min(whole_number("batch_size", batch_size), count)
    if validate_every is None:
        # Often enough to catch the best network, at about a tenth of the cost of training.
        validate_every = MOST_STEPS if held is None else max(10, 3 * len(held.x) // batch)
    task = Task(
        fixed,
        optimizer,
        loss,
        examples,
        held,
        l1_bound,
        path_penalty,
        device_integer(_count("validate_every", validate_every)),
        device_integer(0 if patience is None else _count("patience", patience)),
        batch if batch < count else None,
        mesh_holding(data[0]) if devices is None else device_mesh(devices),
    )
    task, start = on_every_device(task.mesh, (task, start))
    return _finished(Run(task, history, (start, ())), steps, progress, throw)


def _finished(run: Run, steps: int, progress: bool | None, throw: bool) -> TrainingResult:
    try:
        run.take(steps, progress)
    except KeyboardInterrupt as interrupt:
        interrupt.result = run.result(interrupted=True)  # type: ignore[attr-defined]
        raise
    result = run.result()
    if throw and not is_traced(result) and int(result.status.code) == Outcome.NOT_FINITE:
        raise TrainingError(
            f"{result.status}. The last finite network is in this exception's .result; pass "
            "throw=False to get it without an exception",
            result,
        )
    return result


def _count(name: str, value: Any, minimum: int = 1) -> int:
    number = whole_number(name, value, minimum)
    if number > MOST_STEPS:
        raise ValueError(f"{name} must be at most {MOST_STEPS}, got {number}")
    return number


def _start(
    parameters: Any, optimizer: Any, key: PRNGKeyArray, validates: bool, resume: Any
) -> tuple[Progress, TrainingHistory]:
    dtype = jnp.result_type(np.float32, *jax.tree.leaves(parameters))
    zero, word = np.int32(0), np.uint32(0)
    # Weak types would change after one step, and compile the loop again.
    state = jax.tree.map(_strongly_typed, optimizer.init(parameters))
    carry: Any = (parameters, state, Cursor(word, word), zero)  # type: ignore[arg-type]
    best = parameters if validates else None
    rest: Any = (best, dtype.type(np.inf), zero, dtype.type(np.nan), zero)
    start = jax.device_put(Progress(Carry(*carry), _seed(key), *rest))
    if resume is None:
        empty: Any = (np.zeros(0, dtype), np.zeros(0, np.int32), np.zeros(0, dtype))
        return start, TrainingHistory(*empty)
    require_instance("resume", resume, TrainingState, "result.state")
    return resume.restored(start)._replace(outcome=start.outcome), resume.history


def _strongly_typed(leaf: Any) -> Array:
    is_weak = getattr(leaf, "weak_type", True)
    return jnp.asarray(leaf, jnp.result_type(leaf)) if is_weak else leaf


@jax.jit
def _seed(key: PRNGKeyArray) -> Array:
    return jax.random.key_data(light_key(key))[0]
