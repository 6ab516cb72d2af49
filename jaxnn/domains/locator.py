"""Point location in a mesh, and the linear interpolation that follows it, in JAX."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import epsilon, to_device
from jaxnn.core.sums import map_over_points
from jaxnn.domains.cell_tree import SLACK, CellTree

# A search stops at a cell that misses the point by at most this many rounding units.
CLOSE = 4
MOST_FORKS = 10
# Sets the chunk length: every point of a chunk waits for the slowest, so chunks are short.
SCRATCH = 256


class Locator(eqx.Module):
    """Finds the cell of a point by a `CellTree`.

    `walls[c, j] . (x, 1)` is the distance inside facet j of cell c, in units of the cell's
    largest coordinate. `frames[c]` holds the first corner, then the gradients of the other
    corners' barycentric coordinates.
    """

    planes: Float[Array, "nodes d+1"]
    children: Int[Array, " nodes"]
    starts: Int[Array, " nodes"]
    counts: Int[Array, " nodes"]
    members: Int[Array, " copies"]
    walls: Float[Array, "c d+1 d+1"]
    frames: Float[Array, "c d+1 d"]
    cells: Int[Array, "c d+1"]
    depth: int = eqx.field(static=True)

    @classmethod
    def of(
        cls, tree: CellTree, depth: int, walls: np.ndarray, frames: np.ndarray, cells: np.ndarray
    ) -> "Locator":
        """The locator with these host arrays moved to the device."""
        whole = lambda array: jax.device_put(array.astype(np.int32))
        with jax.ensure_compile_time_eval():
            planes, walls_, frames_ = map(to_device, (tree.planes, walls, frames))
            children, starts, counts, members = map(whole, tree[1:])
            return cls(
                planes, children, starts, counts, members, walls_, frames_, whole(cells), depth
            )

    def locate(self, x: Float[Array, "N d"]) -> Int[Array, " N"]:
        """The cell of each point, or -1 for one that is outside by more than rounding."""
        fixed, x = lax.stop_gradient((self, x))
        return map_over_points(fixed._search, x, SCRATCH)

    def interpolate(self, values: Float[Array, "v ..."], x: Float[Array, "N d"]) -> Array:
        """The piecewise linear function with these nodal values, and NaN outside."""
        cell = self.locate(x)
        inside, cell = cell >= 0, jnp.maximum(cell, 0)
        frames = lax.stop_gradient(self.frames)[cell]
        offsets = jnp.where(inside[:, None], x - frames[:, 0], 0)
        nodal = values.reshape(len(values), -1)[self.cells[cell]]
        result = nodal[:, 0]
        for j in range(1, x.shape[1] + 1):
            coordinate = (frames[:, j] * offsets).sum(axis=1)
            result = result + coordinate[:, None] * (nodal[:, j] - nodal[:, 0])
        # Outside, the gradient in x is NaN too, but that in the values stays usable under a mask.
        missing = jnp.where(inside, 0, jnp.nan).astype(x.dtype) * x.sum(axis=1)
        result = jnp.where(inside[:, None], result, 0) + missing[:, None]
        return result.reshape(len(x), *values.shape[1:])

    def _search(self, x: Array) -> Array:
        """Route r takes the far side of the i-th plane within rounding of x if r has bit i set."""
        unit = max(epsilon(x.dtype), epsilon(self.walls.dtype))
        close = CLOSE * epsilon(self.walls.dtype)
        x = x.astype(self.walls.dtype)

        def follow(state: tuple[Any, ...]) -> tuple[Any, ...]:
            route, routes, cell, margin = state
            leaf, forks = self._descend(x, route, SLACK * unit)
            counts = jnp.where(route < routes, self.counts[leaf], 0)
            cell, margin = self._scan(x, self.starts[leaf], counts, cell, margin, close)
            routes = jnp.maximum(routes, 1 << jnp.minimum(forks, MOST_FORKS))
            return route + 1, jnp.where(margin < -close, routes, 0), cell, margin

        unfinished = lambda state: (state[0] < state[1]).any()
        nowhere = jnp.zeros_like(x[:, 0], jnp.int32), jnp.full_like(x[:, 0], -jnp.inf)
        start = jnp.int32(0), jnp.ones_like(x[:, 0], jnp.int32), *nowhere
        *_, cell, margin = lax.while_loop(unfinished, follow, start)
        return jnp.where(margin >= -SLACK * unit, cell, -1)

    def _descend(self, x: Array, route: Array, slack: float) -> tuple[Array, Array]:
        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            node, forks = state
            height = _affine(self.planes[node], x)
            near = jnp.abs(height) <= slack
            flipped = near & ((route >> forks) & 1 == 1)
            return self.children[node] + ((height > 0) ^ flipped), forks + near

        root = jnp.zeros_like(x[:, 0], jnp.int32)
        return lax.fori_loop(0, self.depth, step, (root, root))

    def _scan(
        self, x: Array, starts: Array, counts: Array, cell: Array, margin: Array, close: float
    ) -> tuple[Array, Array]:
        """The listed cell that each point is deepest inside, and how deep."""

        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            slot, cell, margin = state
            searching = (slot < counts) & (margin < -close)
            trial = self.members[jnp.where(searching, starts + slot, 0)]
            walls = self.walls[trial]
            depth = _affine(walls[:, 0], x)
            for j in range(1, walls.shape[1]):
                depth = jnp.minimum(depth, _affine(walls[:, j], x))
            better = searching & (depth > margin)
            return slot + 1, jnp.where(better, trial, cell), jnp.where(better, depth, margin)

        unfinished = lambda state: ((state[0] < counts) & (state[2] < -close)).any()
        return lax.while_loop(unfinished, step, (jnp.int32(0), cell, margin))[1:]


def _affine(planes: Array, x: Array) -> Array:
    return sum((planes[:, i] * x[:, i] for i in range(x.shape[1])), planes[:, -1])
