"""Splines in one dimension as shallow ReLU^k networks, and back."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxnn.constructions.polynomials import exact_polynomials
from jaxnn.core.checks import (
    ENABLE_X64,
    epsilon,
    finite_array,
    float_dtype,
    is_traced,
    positive_number,
    require_instance,
    require_resolved,
)
from jaxnn.domains.box import Box
from jaxnn.domains.mesh_parts import vertex_array
from jaxnn.domains.simplices import ROUNDING
from jaxnn.networks.activations import ReLU
from jaxnn.networks.composites import NetworkSum
from jaxnn.networks.shallow import ShallowNetwork

# A jump that moves a spline by less than this share of its size within a cell is rounding.
SMOOTH = 4096 * ROUNDING


def piecewise_linear_network(nodes: Any, values: Any) -> ShallowNetwork:
    """The ReLU network that joins `values`, (n,) or (n, c), at `nodes`, in any order, by lines.

    Its n neurons are the changes of slope, then a constant. It is constant left of the nodes and
    goes straight on to their right. Both arguments may be traced.

    >>> piecewise_linear_network([0, 0.2, 0.7, 1], [1, 2, 0, 3]).coefficients.round(3).tolist()
    [5.0, -9.0, 14.0, 1.0]
    """
    nodes = finite_array("nodes", nodes)
    if nodes.shape[1:] not in ((), (1,)) or nodes.size < 2:
        raise ValueError(f"nodes must have shape (n,) with n >= 2, got {nodes.shape}")
    values = finite_array("values", vertex_array("values", values, len(nodes)))
    xp: Any = jnp if is_traced(nodes, values) else np
    order = nodes.reshape(-1).argsort()
    nodes, values = nodes.reshape(-1)[order], xp.asarray(values)[order]
    gaps, center = nodes[1:] - nodes[:-1], nodes[0].astype(float_dtype())
    if not is_traced(nodes):
        if not gaps.all():
            raise ValueError(f"nodes holds {nodes[gaps.argmin()]} twice; they must be distinct")
        require_resolved("nodes", nodes[:1], nodes[-1:] - nodes[:1])
    slopes = xp.diff(values, axis=0) / gaps.reshape(-1, *[1] * (values.ndim - 1))
    coefficients = xp.concatenate([slopes[:1], xp.diff(slopes, axis=0), values[:1]])
    weights = np.append(np.ones(len(gaps)), 0)[:, None]
    biases = xp.append(center - nodes[:-1], 1)
    network = ShallowNetwork(weights, biases, coefficients, ReLU(), center)
    if xp is np and len(nodes) > 2:
        _require_faithful(network, nodes, values, epsilon() ** (1 / 3))
    return network


def spline_to_network(spline: Any, *, rtol: float | None = None) -> ShallowNetwork | NetworkSum:
    """A SciPy spline of degree k as a shallow ReLU^k network, with a neuron at each inner knot.

    It takes a `BSpline`, `PPoly`, `BPoly`, `UnivariateSpline` or (t, c, k). Beyond the ends the
    outer pieces go on. Where a lower derivative jumps too (repeated knots, PCHIP, Akima), the
    result is a `NetworkSum` with one shallow network for each power. Neurons cancel more as knots
    get closer; a relative error above `rtol`, by default eps^(1/3), raises a ValueError.
    """
    rtol = epsilon() ** (1 / 3) if rtol is None else positive_number("rtol", rtol)
    spline, knots, k = _pieces(spline)
    require_resolved("the spline", knots[:1], knots[-1:] - knots[:1])
    center = float(float_dtype().type((knots[0] + knots[-1]) / 2))
    # A power of two divides exactly, so that a step falls on its knot to the last bit.
    scale = 2.0 ** round(math.log2((knots[-1] - knots[0]) / 2))
    middles, z = (knots[1:] + knots[:-1]) / 2, (knots - center) / scale
    at_middles = lambda p: np.moveaxis(spline(middles, p), getattr(spline, "axis", 0), 0)
    taylor = np.array([at_middles(p) * scale**p / math.factorial(p) for p in range(k + 1)])
    taylor, shape = finite_array("the spline", taylor), taylor.shape[2:]
    if len(shape) > 1:
        raise ValueError(f"the spline must give numbers or vectors, got values of shape {shape}")
    taylor, widths = taylor.reshape(k + 1, len(middles), -1), np.diff(z)
    before = _shifted(taylor[:, :-1], (knots[1:-1] - middles[:-1]) / scale)
    jumps = _shifted(taylor[:, 1:], (knots[1:-1] - middles[1:]) / scale) - before
    sizes = _shifted(np.abs(taylor), widths / 2)[0].max(axis=0)

    # Neurons point away from the middle piece, which halves the distance over which they cancel.
    # Steps point left, so that the value at a jump is that on its right, as in SciPy.
    parts, home = [], int(np.searchsorted(knots[1:-1], center, "right"))
    polynomial = _shifted(taylor[:, [home]], (center - middles[[home]]) / scale)[:, 0]
    for p in range(k + 1):
        effect = np.abs(jumps[p]) * np.minimum(widths[1:], widths[:-1])[:, None] ** p
        kept = np.flatnonzero((effect > SMOOTH * sizes * (p < k)).any(axis=1))
        signs = np.where((kept >= home) & (p > 0), 1.0, -1.0)
        rows = signs[:, None] * np.column_stack([np.ones(len(kept)), -z[1:-1][kept]])
        outer = signs[:, None] ** (p + 1) * jumps[p, kept]
        if p == 0:
            polynomial[0] += jumps[0, kept[kept >= home]].sum(axis=0)
        if p == k:
            more, monomials = exact_polynomials([(power,) for power in range(k + 1)], k)
            rows, outer = np.vstack([rows, more]), np.vstack([outer, monomials @ polynomial])
        if len(rows):
            outer = outer.reshape(-1, *shape)
            parts.append(ShallowNetwork(rows[:, :1], rows[:, 1], outer, ReLU(p), center, scale))
    network = parts[0] if len(parts) == 1 else NetworkSum(tuple(reversed(parts)))
    _require_faithful(network, middles, taylor[0], rtol, sizes)
    return network


def network_to_spline(network: ShallowNetwork | NetworkSum, domain: Box) -> Any:
    """A shallow ReLU^k network of one input as a `scipy.interpolate.PPoly` on an interval."""
    from scipy.interpolate import PPoly  # Slow to import.

    require_instance("domain", domain, Box, "jaxnn.Box(0, 1)")
    parts: Any = network.parts if isinstance(network, NetworkSum) else (network,)
    for part in parts:
        require_instance("network", part, ShallowNetwork, "spline_to_network gives")
        if not isinstance(part.activation, ReLU) or (part.dimension, domain.dimension) != (1, 1):
            raise ValueError(
                "a spline needs ReLU(k) neurons of one input on an interval, got "
                f"{part.activation} with {part.dimension} inputs in dimension {domain.dimension}"
            )
    low, high = float(domain.lower[0]), float(domain.upper[0])
    neurons = [_neurons(part, (low + high) / 2) for part in parts]
    kinks = np.sort(np.concatenate([kinks for *_, kinks in neurons]))
    blur = 4 * ROUNDING * max(abs(low), abs(high))
    kinks = kinks[(kinks > low + blur) & (kinks < high - blur)]
    knots = np.concatenate([[low], kinks[np.diff(kinks, prepend=low) > blur], [high]])
    middles, shape = (knots[1:] + knots[:-1]) / 2, parts[0].coefficients.shape[1:]
    powers = np.zeros((max(p.activation.k for p in parts) + 1, len(middles), math.prod(shape)))
    for part, (w, b, a, kinks) in zip(parts, neurons, strict=True):
        k, places = part.activation.k, np.searchsorted(middles, kinks)
        for p in range(k + 1):
            terms = math.comb(k, p) * (w**p * b ** (k - p))[:, None] * a
            rising, falling = np.zeros((2, len(knots), a.shape[1]))
            np.add.at(rising, places[w >= 0], terms[w >= 0])
            np.add.at(falling, places[w < 0], terms[w < 0])
            powers[p] += rising.cumsum(axis=0)[:-1] + falling[::-1].cumsum(axis=0)[-2::-1]
    local = _shifted(powers, knots[:-1] - (low + high) / 2)
    return PPoly(local[::-1].reshape(*local.shape[:2], *shape), knots)


def _neurons(network: ShallowNetwork, origin: float) -> tuple[np.ndarray, ...]:
    """w, b and a of a sigma(w (x - origin) + b), and the kinks; a constant's is at infinity."""
    arrays = network.weights[:, 0], network.biases, network.center, network.scale
    w, b, center, scale = (np.asarray(array, np.float64) for array in arrays)
    w, b = w / scale, b + w * (origin - center) / scale
    kinks = origin - np.divide(b, w, out=np.where(b > 0, np.inf, -np.inf), where=w != 0)
    return w, b, np.asarray(network.coefficients, np.float64).reshape(len(w), -1), kinks


def _pieces(spline: Any) -> tuple[Any, np.ndarray, int]:
    """Something to call as `spline(x, derivative)`, its distinct knots, and its degree."""
    from scipy import interpolate  # Slow to import.

    if isinstance(spline, tuple | list) and len(spline) == 3:
        t, c, k = spline
        spline = interpolate.BSpline(t, np.transpose(c) if isinstance(c, list) else c, k)
    if isinstance(spline, interpolate.UnivariateSpline):
        knots = spline.get_knots()
        k = len(spline.get_coeffs()) - len(knots) + 1
        spline = interpolate.BSpline(np.pad(knots, k, "edge"), spline.get_coeffs(), k)
    if isinstance(spline, interpolate.BSpline):
        return spline, np.unique(spline.t[spline.k : len(spline.t) - spline.k]), spline.k
    if isinstance(spline, interpolate.PPoly | interpolate.BPoly):
        return spline, np.unique(spline.x), len(spline.c) - 1
    raise TypeError(
        "spline must be a SciPy BSpline, PPoly (such as CubicSpline), BPoly, UnivariateSpline or "
        f"a tuple (t, c, k), got {spline!r:.80}"
    )


def _shifted(taylor: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Taylor coefficients, (k + 1, pieces, c), about points that are `steps` further on."""
    taylor = taylor.copy()
    for lowest in range(len(taylor) - 1):
        for p in range(len(taylor) - 2, lowest - 1, -1):
            taylor[p] += steps[:, None] * taylor[p + 1]
    return taylor


def _require_faithful(network: Any, x: Any, values: Any, rtol: float, sizes: Any = None) -> None:
    """Refuse a network whose neurons cancel so much that it misses `values` at some of `x`."""
    rows, values = np.linspace(0, len(x) - 1, 256).round().astype(int), values.reshape(len(x), -1)
    sizes = np.abs(values).max(axis=0) if sizes is None else sizes
    gaps = np.abs(np.asarray(network(x[rows, None])).reshape(len(rows), -1) - values[rows])
    error = (gaps / np.where(sizes > 0, sizes, 1)).max()
    if not error <= rtol:
        raise ValueError(
            f"a shallow network loses this function to rounding, with a relative error of "
            f"{error:.2g}: its knots are too many or too close for how rough it is. Use fewer "
            "knots or a lower degree; mesh_to_network holds a piecewise linear function on any grid"
            + f"; or {ENABLE_X64}"
            * (float_dtype() == np.float32)
        )
