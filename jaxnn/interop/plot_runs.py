"""Pictures of a run: convergence, training history and sampled frequencies."""

from typing import Any

import numpy as np

from jaxnn.analysis.rates import theoretical_rate
from jaxnn.analysis.study import Study
from jaxnn.core.checks import positive_number, real_array, require_instance
from jaxnn.greedy.solution import History, Solution, network_of
from jaxnn.interop import canvas
from jaxnn.networks.activations import ReLU
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.taylor import TaylorNetwork
from jaxnn.sampling.features import FourierFeatures
from jaxnn.training.result import TrainingHistory, TrainingResult

MOST_POINTS = 500


def plot_convergence(result: Any, *, rate: Any = None, ax: Any = None, **style: Any) -> Any:
    """Draw error against size on logarithmic axes, with a dashed slope, and return the axes.

    `result` is a `Solution`, a `Study` or a pair (sizes, errors). The slope is n^-rate. By default
    it is a study's own theory, or the L2 rate 1/2 + (2k + 1)/(2d) for a ReLU^k solution;
    `rate=False` leaves it out. `style`, such as `label`, goes to matplotlib's `plot`.
    """
    given = None if rate is None or rate is False else float(positive_number("rate", rate))
    curves = _curves(result)
    ax = canvas.axes(ax)
    for name, sizes, errors, theory in curves:
        shown = (sizes > 0) & (errors > 0)
        sizes, errors = sizes[shown], errors[shown]
        (line,) = ax.plot(sizes, errors, **{"marker": ".", "label": name} | style)
        slope = theory if rate is None else given
        if slope is not None and len(sizes) > 1:
            ends = np.array([max(sizes.min(), sizes.max() / 8), sizes.max()])
            guide = 0.6 * errors[sizes.argmax()] * (ends / ends[1]) ** -slope
            note = " ($L^2$ theory)" if rate is None and isinstance(result, Solution) else ""
            label = f"$n^{{-{slope:.3g}}}${note}"
            ax.plot(ends, guide, "--", color=line.get_color(), lw=1, label=label)
    counted = "neurons" if isinstance(result, Solution | History) else "size"
    ax.set(xscale="log", yscale="log", xlabel=f"{counted} $n$", ylabel="error")
    ticker = canvas.matplotlib_module("ticker")
    ax.xaxis.set_major_locator(ticker.LogLocator(base=2, numticks=8))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    _legend(ax)
    return ax


def _curves(result: Any) -> list[tuple[str | None, np.ndarray, np.ndarray, float | None]]:
    """The name, sizes, errors and theoretical rate of each curve."""
    if isinstance(result, Study):
        return [
            (name, one.unknowns.mean(axis=1), np.mean(one.errors**2, axis=1) ** 0.5, one.theory)
            for name, one in result.items()
        ]
    theory = None
    if isinstance(result, Solution):
        network, result = result.network, result.history
        if isinstance(network, ShallowNetwork) and isinstance(network.activation, ReLU):
            theory = theoretical_rate("orthogonal", d=network.dimension, k=network.activation.k)
    if isinstance(result, History):
        result = (result.neurons, result.error)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            f"result must be a Solution, a Study or a pair (sizes, errors), got {result!r:.80}"
        )
    sizes, errors = real_array("sizes", result[0]), real_array("errors", result[1])
    if sizes.ndim != 1 or sizes.shape != errors.shape:
        raise ValueError(
            f"sizes and errors must be those of one run, both of shape (n,), got {sizes.shape} "
            f"and {errors.shape}"
        )
    return [(None, sizes, errors, theory)]


def plot_history(result: Any, *, ax: Any = None, **style: Any) -> Any:
    """Draw the training and validation loss of `train` against steps, and return the axes.

    A long history is averaged in 500 windows. `style` goes to matplotlib's `plot`.
    """
    history = result.history if isinstance(result, TrainingResult) else result
    require_instance("result", history, TrainingHistory, "what jaxnn.train returns")
    loss, held_out = np.asarray(history.loss), np.asarray(history.validation_loss)
    if loss.ndim != 1:
        raise ValueError(f"the history must be that of one run, got losses of shape {loss.shape}")
    starts = np.arange(0, len(loss), max(-(-len(loss) // MOST_POINTS), 1))
    lengths = np.diff(starts, append=len(loss))
    ax, name = canvas.axes(ax), style.pop("label", None)
    steps, means = starts + (lengths - 1) / 2, np.add.reduceat(loss, starts) / lengths
    (line,) = ax.plot(steps, means, label=name or "training", **style)
    if (measured := np.isfinite(held_out)).any():
        steps = np.asarray(history.validation_steps)[measured]
        # Several named runs keep one colour each.
        color, label = (line.get_color(), f"{name}, validation") if name else (None, "validation")
        ax.plot(steps, held_out[measured], "--", color=color, label=label)
    ax.set(xlabel="step", ylabel="loss", yscale="linear" if (loss < 0).any() else "log")
    _legend(ax)
    return ax


def plot_frequencies(network: Any, *, ax: Any = None, **style: Any) -> Any:
    """Draw the angular frequencies of a feature map or a cosine network, and return the axes.

    In 1D they are stems as tall as their coefficients. Otherwise the first two components are
    dots, with areas by coefficient. Any other shallow network shows its weights on x. `style` goes
    to matplotlib's `scatter`.
    """
    network = network_of(network)
    network = network.ridges if isinstance(network, TaylorNetwork) else network
    if isinstance(network, FourierFeatures):
        frequencies, sizes = np.asarray(network.frequencies), np.asarray(network.amplitudes)
    else:
        require_instance("network", network, ShallowNetwork, "jaxnn.sample_network(...)")
        frequencies = np.asarray(network.weights) / np.asarray(network.scale)
        sizes = np.asarray(network.coefficients)
    sizes = np.linalg.norm(sizes.reshape(len(frequencies), -1), axis=1)
    frequencies, sizes, ax = frequencies[sizes > 0], sizes[sizes > 0], canvas.axes(ax)
    if network.dimension == 1:
        dots = ax.scatter(frequencies[:, 0], sizes, **{"s": 12} | style)
        ax.vlines(frequencies[:, 0], 0, sizes, color=dots.get_edgecolor(), lw=0.6)
        ax.set(xlabel=r"$\omega$", ylabel="|coefficient|", ylim=(0, None))
    else:
        areas = np.clip(len(sizes) * sizes / sizes.sum(), 0.1, 10) * 12
        ax.scatter(*frequencies.T[:2], **{"s": areas, "linewidths": 0} | style)
        ax.set(xlabel=r"$\omega_0$", ylabel=r"$\omega_1$")
        ax.set_aspect("equal", adjustable="datalim")
    _legend(ax)
    return ax


def _legend(ax: Any) -> None:
    handles, labels = ax.get_legend_handles_labels()
    if handles:
        ax.legend(handles, labels, fontsize="small")
