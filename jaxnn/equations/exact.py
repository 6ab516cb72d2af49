"""Exact inner products of ReLU^k ridges on intervals and polygons.

Two ridges overlap on a polygon, where their product is a polynomial. That polygon is a signed sum
of triangles from one point to the clipped edges and kink lines, and each has a closed form.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnn.core.linear_algebra import matmul, project


class Outline(eqx.Module):
    """The anticlockwise edges of a polygon, which a line meets in at most `chords` segments.

    In one dimension the edges are the intervals themselves.
    """

    vertices: Float[Array, "V d"]
    edges: Int[Any, "E 2"]
    chords: int = eqx.field(static=True)


class Piece(eqx.Module):
    """The integral over `outline` of stiffness |D^order u|^2, in `metric`, plus mass u^2."""

    outline: Outline
    metric: Float[Array, "d d"]
    stiffness: Float[Array, ""]
    mass: Float[Array, ""] | None
    order: int = eqx.field(static=True)

    def in_coordinates(self, center: Array, scale: Array, factor: Array) -> "Piece":
        """`factor` times the integral over z = (x - center) / scale."""
        vertices = (self.outline.vertices - center[None, :]) / scale[None, :]
        return Piece(
            dataclasses.replace(self.outline, vertices=vertices),
            self.metric / jnp.outer(scale, scale),
            factor * self.stiffness,
            None if self.mass is None else factor * self.mass,
            self.order,
        )

    def products(self, k: int, left: Array, right: Array) -> Float[Array, "left right"]:
        """The inner products of two sets of ReLU^k atoms."""
        d = len(self.metric)
        symbol = project(matmul(left[:, :-1], self.metric), right[:, :-1]) ** self.order
        factors = {k - self.order: self.stiffness * math.perm(k, self.order) ** 2 * symbol}
        if self.mass is not None:
            factors[k] = self.mass
        factors = {
            power: factor * (math.factorial(power) ** 2 / math.factorial(2 * power + d))
            for power, factor in factors.items()
        }
        rows = jax.tree.map(lambda part: part[..., :, None], _cut(self.outline, left))
        columns = jax.tree.map(lambda part: part[..., None, :], _cut(self.outline, right))
        return _overlap(self.outline, rows, columns, factors)


class _Cut(NamedTuple):
    """How the kinks of n atoms cut an outline; the last axis of each array runs over the atoms.

    On each edge the ridge is `start` + t `rise`, and positive for t from `low` to `high`.
    `foot` is a point of the kink line near the support, whose thickness is `depth`.
    """

    atoms: Float[Array, "d+1 n"]
    edges: tuple[Float[Array, "E n"], ...]
    chords: Float[Array, "chords 2 d n"]
    foot: Float[Array, "d n"]
    depth: Float[Array, " n"]


def _cut(outline: Outline, atoms: Array) -> _Cut:
    w, b, vertices = atoms[:, :-1], atoms[:, -1], outline.vertices
    # Both edges at a vertex must see the same sign there, so the heights are computed once.
    heights = lax.optimization_barrier(project(vertices, w) + b[None, :])
    start, end = heights[outline.edges[:, 0]], heights[outline.edges[:, 1]]
    leaves, enters = (start > 0) & (end <= 0), (start <= 0) & (end > 0)
    crossing = start / jnp.where(leaves | enters, start - end, 1)
    low = jnp.where(start > 0, 0, jnp.where(enters, crossing, 1))
    high = jnp.where(end > 0, 1, jnp.where(leaves, crossing, 0))

    # Any pairing of the points where the outline leaves and enters gives the same signed chords.
    first, last = (vertices[outline.edges[:, side], :, None] for side in (0, 1))
    points = first + crossing[:, None, :] * (last - first)
    marks = jnp.stack([leaves, enters])
    ranks = jnp.where(marks, jnp.cumsum(marks, axis=1), 0)
    picks = ranks[None] == jnp.arange(1, outline.chords + 1)[:, None, None, None]
    chords = jnp.where(picks[:, :, :, None, :], points[None, None], 0).sum(axis=2)

    squared = jnp.maximum(jnp.sum(w**2, axis=1), jnp.finfo(w.dtype).tiny)
    near = b**2 < 2 * squared
    back = jnp.where(near, heights.max(axis=0) / jnp.where(near, squared, 1), 0)
    foot = vertices[jnp.argmax(heights, axis=0)] - back[:, None] * w
    depth = jnp.where(near, heights.max(axis=0) * lax.rsqrt(squared), jnp.inf)
    cut = _Cut(atoms.T, (start, end - start, low, high), chords, foot.T, depth)
    return lax.optimization_barrier(cut)


def _overlap(outline: Outline, left: _Cut, right: _Cut, factors: dict[int, Any]) -> Array:
    # Triangles start on the kink of the thinner atom. That kink then adds nothing, and the other
    # adds next to nothing where the two nearly coincide and rounding decides how they cross.
    thinner = left.depth <= right.depth
    apex = [jnp.where(thinner, a, b) for a, b in zip(left.foot, right.foot, strict=True)]
    ridge = lambda atom, x: sum((w * part for w, part in zip(atom, x, strict=False)), atom[-1])
    at_apex = (ridge(left.atoms, apex), ridge(right.atoms, apex))
    planar = len(apex) == 2

    def cross(first: Any, last: Any) -> Array:
        return (first[0] - apex[0]) * (last[1] - first[1]) - (first[1] - apex[1]) * (
            last[0] - first[0]
        )

    def add_edge(total: Array, edge: Any) -> tuple[Array, None]:
        (first, last), (s, s_rise, s_low, s_high), (t, t_rise, t_low, t_high) = edge
        low = jnp.maximum(s_low, t_low)
        high = jnp.maximum(jnp.minimum(s_high, t_high), low)
        corners = [(s + at * s_rise, t + at * t_rise) for at in (low, high)]
        size = cross(first, last) if planar else last[0] - first[0]
        return total + size * (high - low) * _simplex([at_apex] * planar + corners, factors), None

    def add_chord(total: Array, chord: Any) -> tuple[Array, None]:
        first, last = (
            [jnp.where(thinner, chord[1][side, i], chord[0][side, i]) for i in (0, 1)]
            for side in (0, 1)
        )
        atom = [jnp.where(thinner, a, b) for a, b in zip(left.atoms, right.atoms, strict=True)]
        ends = ridge(atom, first), ridge(atom, last)
        inside = [jnp.maximum(end, 0) for end in ends]
        extent = jnp.abs(ends[0]) + jnp.abs(ends[1])
        share = (inside[0] + inside[1]) / jnp.where(extent > 0, extent, 1)
        corners = [(None, jnp.where(thinner, *at_apex[::-1])), *((end, None) for end in inside)]
        return total + cross(first, last) * share * _simplex(corners, factors), None

    edges = (outline.vertices[outline.edges], left.edges, right.edges)
    total = lax.scan(jax.checkpoint(add_edge), jnp.zeros_like(at_apex[0]), edges)[0]
    if outline.chords:
        total = lax.scan(jax.checkpoint(add_chord), total, (left.chords, right.chords))[0]
    return total


def _simplex(corners: list[tuple[Any, Any]], factors: dict[int, Any]) -> Any:
    """The sum of factors[p] times the coefficient of (x y)^p in prod 1 / (1 - s x - t y).

    With (s, t) the values of two affine functions at the corners of a simplex (None for zero),
    that coefficient is the integral of (s t)^p, up to the volume and a constant.
    """
    table: dict[tuple[int, int], Any] = {(0, 0): 1.0}
    for s, t in corners:
        for i in range(max(factors) + 1):
            for j in range(max(factors) + 1):
                for value, lower in ((s, (i - 1, j)), (t, (i, j - 1))):
                    if value is not None and lower in table:
                        part = value * table[lower]
                        table[i, j] = table[i, j] + part if (i, j) in table else part
    return sum(factor * table[power, power] for power, factor in factors.items())
