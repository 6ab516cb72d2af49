"""From an equation's data on a rule to objectives in the engine's coordinates and units."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.dictionaries.terms import Term
from jaxnn.domains.boundary import Rule
from jaxnn.equations.exact import Piece
from jaxnn.equations.forms import Sampled, faint_mass, term
from jaxnn.equations.galerkin import Galerkin, MeanZero
from jaxnn.equations.ritz import Ritz
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Frame


class Setting(eqx.Module):
    """What the objectives of one run share.

    Energies are divided by `stiffness` and the volume. `pin` is the point at which a solution
    that is only defined up to a constant is held, if it is one.
    """

    frame: Frame
    stiffness: Float[Array, ""]
    output_scale: Float[Array, " 1"]
    cell_share: Float[Array, ""]
    pin: Float[Array, "1 d"] | None

    def placed(self, terms: tuple[Term, ...], energy: bool = True) -> tuple[Term, ...]:
        """Terms in the engine's coordinates and units."""
        moved = (part.in_coordinates(self.frame.center, self.frame.scale) for part in terms)
        unit = self.stiffness if energy else 1
        return tuple(
            Term(t.points, t.weights / unit, t.values / self.output_scale[None, :], t.operator)
            for t in moved
        )

    def pinned(self) -> tuple[Term, ...]:
        """The term that holds u at `pin`, if there is one."""
        if self.pin is None:
            return ()
        return self.placed((term(self.pin, jnp.ones(1, self.pin.dtype)),), energy=False)


@eqx.filter_jit
def setting_of(
    sampled: Sampled, domain: Any, dictionary: Any, floats: bool, validity: Array | None
) -> Setting:
    """The frame and the units. A NaN in `validity` ends the run as not finite."""
    center, scale = domain.coordinates()
    own = None if dictionary is None else dictionary.coordinates(center, scale)
    stiffness, size = sampled.units()
    size = size if validity is None else size * validity
    center, scale, stiffness, size = jax.lax.stop_gradient(
        (*(own or (center, scale)), stiffness, size)
    )
    frame = Frame(center, scale, jnp.exp(domain.log_volume / 2) * jnp.sqrt(stiffness), ())
    points = jax.lax.stop_gradient(sampled.rule.points)
    middle = jnp.argmin(jnp.sum(((points - points.mean(axis=0)[None]) / scale[None]) ** 2, axis=1))
    share = jnp.exp(jnp.log(scale).sum() - domain.log_volume)
    return Setting(frame, stiffness, size[None], share, points[middle][None] if floats else None)


@eqx.filter_jit
def energy_of(
    sampled: Any, setting: Setting, pieces: tuple[Piece, ...], fineness: Array, noise: Array | None
) -> Any:
    """The Ritz energy, in which `pieces`, if there are any, stand for the sampled integrals."""
    weak = sampled.weak(fineness)
    loads, squares = weak.loads, weak.robin
    if setting.pin is not None:
        # What the rule leaves of the total load would pull at the pin.
        total = sum(jnp.sum(part.weights[:, None] * part.values) for part in loads)
        loads = (loads[0].with_values(loads[0].values - total), *loads[1:])
    if not pieces:
        squares += weak.stiffness
    if not pieces or pieces[0].mass is None:
        squares += weak.mass
    frame, constraints = setting.frame, setting.placed(weak.constraints) + setting.pinned()
    factor = setting.cell_share / setting.stiffness
    if noise is not None and pieces:
        # Only the source is sampled.
        noise *= jnp.abs(sampled.source).max() / (setting.stiffness * setting.output_scale[0])
    ritz = Ritz(
        setting.placed(loads) + constraints,
        setting.output_scale,
        tuple(piece.in_coordinates(frame.center, frame.scale, factor) for piece in pieces),
        setting.placed(squares),
        constraints,
        noise,
    )
    return sampled.with_nonlinear_part(ritz, setting)


@eqx.filter_jit
def norm_of(sampled: Any, setting: Setting) -> Any:
    """An energy of which only the squares are kept, to measure errors with."""
    weak = sampled.weak(jnp.ones_like(setting.stiffness))
    squares = (
        weak.stiffness + weak.robin + weak.mass + (faint_mass(sampled.rule, setting.stiffness),)
    )
    placed = setting.placed(squares)
    ritz = Ritz(placed[-1:], setting.output_scale, (), placed, ())
    return sampled.with_nonlinear_part(ritz, setting)


@eqx.filter_jit
def residual_of(sampled: Sampled, setting: Setting, fineness: Array, galerkin: bool) -> Objective:
    """The squared residual, or with `galerkin` the equations that pair it with the atoms."""
    terms = setting.placed(sampled.strong(fineness), energy=False) + setting.pinned()
    tests = sampled.tests() if galerkin else None
    if tests is None:
        return Objective(terms, setting.output_scale)
    return Galerkin(terms, setting.output_scale, setting.placed(tests) + setting.pinned())


@eqx.filter_jit
def with_mean_zero(objective: Objective, rule: Rule, setting: Setting) -> Objective:
    """`objective`, whose solution is shifted to have mean zero on `rule`."""
    (mean,) = setting.placed((term(*rule),), energy=False)
    mean = dataclasses.replace(mean, values=jnp.ones_like(mean.values))
    return MeanZero((mean,), setting.output_scale, objective)
