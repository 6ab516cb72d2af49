"""What a training run returns, and the state from which it goes on."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnn.core.checks import finite_array, is_traced
from jaxnn.core.status import Outcome, Status


class TrainingHistory(eqx.Module):
    """The loss on each step's batch before that step, and the scheduled validation losses.

    In a traced call all three have an entry for each step, and a loss not measured is NaN.
    """

    loss: Float[Array, " steps"]
    validation_steps: Int[Array, " validations"]
    validation_loss: Float[Array, " validations"]


class TrainingState(eqx.Module):
    """All that `train(..., resume=state)` needs. It holds only named arrays, so it can be saved."""

    arrays: dict[str, Array]
    history: TrainingHistory

    @classmethod
    def of(cls, tree: Any, history: TrainingHistory) -> "TrainingState":
        """The state that holds the arrays of `tree`."""
        plain = lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf
        return cls({name: plain(leaf) for name, leaf in _named(tree).items()}, history)

    def restored(self, like: Any) -> Any:
        """The tree `like` with this state's arrays, which must suit it."""
        wanted = TrainingState.of(like, self.history).arrays
        for name in sorted(wanted.keys() | self.arrays.keys()):
            here, there = (_described(arrays.get(name)) for arrays in (self.arrays, wanted))
            if here != there:
                raise ValueError(
                    f"resume has {here} at {name}, where this call has {there}: pass the network, "
                    "optimizer, frozen layers and validation of the run that made it"
                )
        leaves = [
            jax.random.wrap_key_data(self.arrays[name], impl=jax.random.key_impl(leaf))
            if _is_key(leaf)
            else self.arrays[name]
            for name, leaf in _named(like).items()
        ]
        return jax.tree.unflatten(jax.tree.structure(like), leaves)

    def with_hyperparameters(self, **values: Any) -> "TrainingState":
        """The state with new values for what `optax.inject_hyperparams` exposes."""
        arrays = dict(self.arrays)
        for name, value in values.items():
            found = [path for path in arrays if path.endswith(f".hyperparams['{name}']")]
            if not found or any(path.count(f"_states['{name}']") for path in arrays):
                raise ValueError(
                    f"the optimizer has no constant hyperparameter {name!r}: build it as in "
                    "optax.inject_hyperparams(optax.adam)(learning_rate=1e-3)"
                )
            for path in found:
                arrays[path] = jax.device_put(finite_array(name, value).astype(arrays[path].dtype))
        return dataclasses.replace(self, arrays=arrays)


class TrainingStatus(Status):
    """Why training ended, and after which step. Code zero means that all the steps were taken."""

    step: Int[Array, "..."]

    __eq__ = Status.__eq__

    @property
    def name(self) -> str:
        return super().name if self.code else "STEPS_TAKEN"

    def __str__(self) -> str:
        if is_traced(self.code) or np.ndim(self.code):
            return f"codes {self.code} at steps {self.step}"
        return {
            Outcome.NO_IMPROVEMENT: f"stopped at step {self.step}: validation stopped improving",
            Outcome.INTERRUPTED: f"interrupted after step {self.step}",
            Outcome.NOT_FINITE: (
                f"the loss or the weights turned NaN or infinite at step {self.step + 1}; lower "
                "the learning rate, or check the loss and the size of the targets"
            ),
        }.get(Outcome(int(self.code)), f"all {self.step} steps were taken")


class TrainingResult(eqx.Module):
    """A trained `network`: the best on the validation data if there is any, else the last."""

    network: Any
    status: TrainingStatus
    state: TrainingState

    @property
    def history(self) -> TrainingHistory:
        """The losses since the first step, across resumed calls."""
        return self.state.history

    @property
    def steps(self) -> Int[Array, ""]:
        """The steps taken, across resumed calls."""
        return self.status.step

    @property
    def success(self) -> Bool[Array, ""]:
        """Whether the run ended by its steps or by early stopping."""
        return (self.status != Outcome.NOT_FINITE) & (self.status != Outcome.INTERRUPTED)

    def __repr__(self) -> str:
        losses = self.history.loss
        shown = not is_traced(losses) and losses.ndim == 1 and len(losses)
        return f"TrainingResult({f'loss {float(losses[-1]):.3g}, ' if shown else ''}{self.status})"


class TrainingError(FloatingPointError):
    """A run turned NaN. `result` holds the last finite state, and `network` its network."""

    def __init__(self, message: str, result: TrainingResult) -> None:
        super().__init__(message, result)
        self.result, self.network = result, result.network

    def __str__(self) -> str:
        return self.args[0]


def _named(tree: Any) -> dict[str, Array]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _is_key(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _described(array: Array | None) -> str:
    return "nothing" if array is None else f"{array.dtype}{list(array.shape)}"
