"""What all equations share: they are problems that take their form once the dictionary is known."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

from jaxtyping import Array, PRNGKeyArray

from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.domains.boundary import BoundaryRule, Rule
from jaxnn.domains.domain import Domain
from jaxnn.equations.conditions import BoundaryData, Parts, boundary_data
from jaxnn.equations.exact import Piece
from jaxnn.equations.fields import values_at
from jaxnn.equations.forms import Sampled
from jaxnn.equations.posed import Posed
from jaxnn.problems.problem import Problem, Split


class Equation(Problem):
    """A boundary value problem for a scalar function u on `domain`."""

    domain: Domain
    source: Any
    boundary: Parts

    @property
    def dimension(self) -> int:
        return self.domain.dimension

    @property
    @abc.abstractmethod
    def forms(self) -> dict[str, int]:
        """Those of "ritz" and "residual" that are safe here, each with its highest derivative."""

    @abc.abstractmethod
    def sampled(self, rule: Rule, boundary: BoundaryRule, strong: bool) -> Sampled:
        """The data on these rules, checked. With `strong`, also what the residual form needs."""

    def order_of(self, form: str) -> int:
        """The highest derivative in a form that the user asks for."""
        if form not in self.forms:
            raise ValueError(
                f"this {type(self).__name__} has no {form} form, only {' or '.join(self.forms)}"
            )
        return self.forms[form]

    def pieces(self) -> tuple[Piece, ...]:
        """The parts of the domain where the energy has constant coefficients, if they cover it."""
        return ()

    def floats(self, key: PRNGKeyArray) -> tuple[bool, Array | None]:
        """Whether u is only defined up to a constant, and a factor that is NaN for bad data."""
        return False, None

    def for_dictionary(self, dictionary: Dictionary, projects: bool = True) -> Problem:
        return Posed(self, dictionary, projects=projects)

    def rows(self, capacity: int) -> int:
        return Posed(self, None).rows(capacity)

    def splits(self, capacities: Sequence[int], key: PRNGKeyArray) -> Iterator[Split]:
        return Posed(self, None).splits(capacities, key)

    def _shared(self, rule: Rule, boundary: BoundaryRule) -> tuple[Rule, BoundaryData, Array]:
        edge = boundary_data(self.boundary, self.domain, boundary)
        return rule, edge, values_at("source", self.source, self.domain, rule.points)
