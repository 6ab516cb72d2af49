"""The rules of an equation: their sizes, their shape, and what they cannot resolve."""

import dataclasses

import jax
from jaxtyping import PRNGKeyArray

from jaxnn.domains.boundary import GAUSS_DIMENSIONS, Rule, interior_rule
from jaxnn.domains.box import Box
from jaxnn.domains.domain import Domain
from jaxnn.problems.problem import points_for

# The spacing of the points changes by up to this share from one side of a box to the other.
BEND = 0.4
# The rule that finishes a residual search has at most this many products with pairs of neurons.
FINISHING_WORK = 2**34
MOST_FINISHING = 2**20
KINK_ERROR, LOAD_ERROR = 0.16, 0.2


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The numbers of points for `capacity` neurons in one form.

    `power` is that of ReLU atoms, and `exact` says that only the loads need a rule.
    """

    capacity: int
    dimension: int
    form: str
    exact: bool
    smooth: bool
    power: int | None

    @property
    def interior(self) -> int:
        """The points of the rule that picks the atoms."""
        if self.form == "residual":
            return points_for(self.capacity, self.dimension)
        if self.exact:
            return max(self.capacity, 128) * (32 if self.dimension == 1 else 128)
        if self.smooth and self.dimension <= 3:
            return max(self.capacity, 64) * 16 * 2**self.dimension
        return max(self.capacity * 128, min(self.capacity * 256, 2**16))

    @property
    def boundary(self) -> int:
        """The points of the boundary rule that goes with it."""
        return max(8 * self.capacity, 1024) if self.dimension <= 2 else self.interior // 2

    def finishing(self, share: float = 1, all_atoms: bool = True) -> int:
        """That share of the points which set the coefficients after a residual search.

        Solving for a few atoms alone is cheaper, and may take more.
        """
        # The rule's error matters where the residual jumps, or the true error falls fast.
        each = 1024 if self.power == 2 or self.dimension <= 3 else 256
        most = FINISHING_WORK // self.capacity**2 if all_atoms else MOST_FINISHING
        count = share * min(each * self.capacity, most)
        return 1 << (max(int(count), 2 * self.interior) - 1).bit_length()

    @property
    def fineness(self) -> float:
        """About how many waves the neurons resolve across the boundary."""
        return 1 if self.dimension == 1 else max(self.capacity ** (1 / self.dimension) / 4, 1)

    def noise(self, count: int, order: int) -> float | None:
        """How much to damp the kinks in an energy of that order, on a rule of `count` points."""
        if self.power is None or (self.exact and self.dimension == 1):
            return None
        degree, spacing = self.power - order, count ** (-1 / self.dimension)
        if self.exact:
            # The energy of a bump as narrow as the spacing, whose load the rule would get wrong.
            return LOAD_ERROR * (2**0.5 * spacing) ** (2 * degree + 1)
        return min(KINK_ERROR * spacing ** (degree + 1), count**-0.5)


def unaligned_rule(domain: Domain, count: int, key: PRNGKeyArray, variant: int | None) -> Rule:
    """`interior_rule`, with the rows of a box's Gauss points bent.

    Parallel kinks between two straight rows would hide from the rule, or make a ridge on one row
    that the rule overrates. The axes and diagonals, where that happens, are the favourite kinks.
    """
    rule = interior_rule(domain, count, key, variant)
    in_rows = variant is not None and 1 < domain.dimension <= GAUSS_DIMENSIONS
    return _bent(rule, domain) if in_rows and isinstance(domain, Box) else rule


@jax.jit
def _bent(rule: Rule, box: Box) -> Rule:
    """The rule under shears, each of which maps the box onto itself."""
    cube, weights = (rule.points - box.lower[None]) / (box.upper - box.lower)[None], rule.weights
    for axis in range(box.dimension):
        t, shear = cube[:, axis], BEND * (2 * cube[:, axis - 1] - 1)
        cube = cube.at[:, axis].add(shear * t * (1 - t))
        weights *= 1 + shear * (1 - 2 * t)
    return Rule(box.from_cube(cube), weights)
