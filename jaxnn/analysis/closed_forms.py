"""Variation norms that have a formula: P_0 and P_1 on an interval, and orthogonal atoms."""

from typing import Any

import jax
import numpy as np

from jaxnn.core.checks import epsilon, to_device
from jaxnn.core.functions import on_points, require_indices_in_range
from jaxnn.core.memory import require_memory
from jaxnn.dictionaries.finite import FiniteDictionary
from jaxnn.dictionaries.ridge import OFFSETS, RidgeDictionary, as_dictionary
from jaxnn.domains.ball import Ball
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain, require_domain
from jaxnn.domains.integration import default_rule
from jaxnn.networks.activations import ReLU

CELLS = 2**14
# The largest cosine between atoms, and share of f outside their span, put down to quadrature.
ORTHOGONAL = 1e-3


def closed_form_variation_norm(f: Any, domain: Domain, dictionary: Any) -> float:
    """The K1(D) norm of `f` by formula, for the dictionaries that have one.

    With `ReLU(0)` or `ReLU(1)` on an interval it is exact for the piecewise linear interpolant on
    16,384 cells. With a `FiniteDictionary` of orthogonal atoms it is the sum of |<f, h>| / |h|^2,
    or infinity if `f` is outside their span. It is host work, in float64.

    >>> vee = lambda x: jnp.abs(x[0])
    >>> round(closed_form_variation_norm(vee, jaxnn.Box(-1, 1), jaxnn.ReLU(1)), 6)
    2.0
    """
    require_domain(domain)
    require_indices_in_range(f, domain.dimension)
    dictionary = as_dictionary(dictionary)
    with jax.enable_x64(True):
        domain = in_working_precision(domain)
        if isinstance(dictionary, FiniteDictionary):
            return _orthogonal_norm(f, domain, dictionary)
        if (
            isinstance(domain, Box | Ball)
            and domain.dimension == 1
            and isinstance(dictionary, RidgeDictionary)
            and dictionary.activation in (ReLU(0), ReLU(1))
            and dictionary.offsets == OFFSETS
            and not dictionary.placement.is_set
        ):
            # The norm does not see the two end values themselves, only the limits there.
            cube = np.linspace(0, 1, CELLS + 1).clip(2.0**-40, 1 - 2.0**-40)
            values = scalar_values(f, domain.from_cube(to_device(cube[:, None])))
            if dictionary.activation == ReLU(0):
                return _steps_norm(values)
            return _ramps_norm(2 * cube - 1, values)
    raise ValueError(
        "there is a closed form only for ReLU(0) and ReLU(1) on an interval, with the default "
        "offsets and coordinates, and for orthogonal atoms; variation_norm takes any dictionary"
    )


def in_working_precision(tree: Any) -> Any:
    """`tree` with its floating-point JAX arrays in the precision that is now set."""
    inexact = lambda leaf: isinstance(leaf, jax.Array) and leaf.dtype.kind == "f"
    return jax.tree.map(lambda leaf: to_device(leaf) if inexact(leaf) else leaf, tree)


def scalar_values(f: Any, points: jax.Array) -> np.ndarray:
    """`f` at each point, which must be one number."""
    values = np.asarray(on_points(f, points))
    if values.size != len(points):
        raise ValueError(
            f"f returns shape {values.shape[1:]}, but a variation norm is that of one number: "
            "take the outputs one at a time"
        )
    return values.reshape(-1)


def _steps_norm(values: np.ndarray) -> float:
    variation = np.abs(np.diff(values)).sum()
    return float(max(variation, (variation + abs(values[0] + values[-1])) / 2))


def _ramps_norm(z: np.ndarray, values: np.ndarray) -> float:
    """|f''| plus the largest p A + q B - |f''|(|q - p c|) / 2 over 2 |p| + |q| <= 1."""
    slopes, knots = np.diff(values) / np.diff(z), z[1:-1]
    bends = np.abs(np.diff(slopes))
    bends[bends < 4 * epsilon() * CELLS * np.abs(values).max()] = 0
    mean = (values[0] + values[-1] + slopes[0] - slopes[-1]) / 2
    tilt = (slopes[0] + slopes[-1]) / 2
    # The expression is piecewise linear, so it peaks at zero or along (0, 1), (1, 0), (1, knot).
    mass, moment = np.cumsum(bends), np.cumsum(bends * knots)
    spread = knots * (2 * mass - mass[-1]) - (2 * moment - moment[-1])
    along_knots = (np.abs(mean + knots * tilt) - spread / 2) / (2 + np.abs(knots))
    return float(mass[-1] + max(0, abs(tilt) - mass[-1] / 2, along_knots.max()))


def _orthogonal_norm(f: Any, domain: Domain, dictionary: FiniteDictionary) -> float:
    rule, count = default_rule(domain), dictionary.atom_count(domain.dimension)
    require_memory(f"comparing {count} atoms", 3 * count * len(rule.weights))
    roots = np.sqrt(np.asarray(rule.weights))
    every = to_device(np.arange(count)[:, None] + 1)
    columns = roots[:, None] * np.asarray(dictionary.evaluate(every, rule.points))
    lengths = np.linalg.norm(columns, axis=0)
    units, target = (
        columns[:, lengths > 0] / lengths[lengths > 0],
        roots * scalar_values(f, rule.points),
    )
    cosines = units.T @ units
    worst = np.abs(cosines - np.eye(len(cosines))).max(initial=0)
    if not worst <= ORTHOGONAL:
        raise ValueError(
            f"the atoms are not orthogonal on the domain: two have a cosine of {worst:.2g}; "
            "variation_norm takes any dictionary"
        )
    coordinates = np.linalg.solve(cosines, units.T @ target)
    if np.linalg.norm(target - units @ coordinates) > ORTHOGONAL**2 * np.linalg.norm(target):
        return np.inf
    return float(np.sum(np.abs(coordinates) / lengths[lengths > 0]))
