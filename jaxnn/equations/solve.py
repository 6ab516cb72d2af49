"""The verb for equations."""

from typing import Any, Literal

from jaxnn.core.checks import require_instance
from jaxnn.dictionaries.ridge import as_dictionary
from jaxnn.domains.quadrature import Quadrature
from jaxnn.equations.axes import AxisRidges
from jaxnn.equations.equation import Equation
from jaxnn.equations.posed import Posed
from jaxnn.greedy.driver import greedy
from jaxnn.greedy.solution import Solution
from jaxnn.networks.activations import ReLU


def solve(
    pde: Equation,
    dictionary: Any,
    *,
    form: Literal["ritz", "residual"] | None = None,
    quadrature: Quadrature | None = None,
    **options: Any,
) -> Solution:
    """A network that solves `pde`, with an estimate of its error in the energy norm.

    `form` minimises the Ritz energy or the squared residual; by default it is the one that suits
    the equation, the dimension and the dictionary. `quadrature` replaces the interior rule that is
    fitted. The `options` are those of `greedy`: `key`, `neurons`, `rtol`, `method`, `refine`,
    `progress` and `throw`.

    >>> pde = jaxnn.Elliptic(jaxnn.Box(0, 1), source=2, boundary=jaxnn.Dirichlet(0))
    >>> round(float(solve(pde, jaxnn.ReLU(2), neurons=32).network([0.5])), 4)
    0.25
    """
    require_instance("pde", pde, Equation, "jaxnn.Elliptic(domain, source)")
    if isinstance(dictionary, ReLU) and pde.dimension > 4:
        dictionary = AxisRidges(dictionary)
    dictionary, projects = (
        as_dictionary(dictionary),
        getattr(options.get("method"), "projects", True),
    )
    return greedy(Posed(pde, dictionary, form, quadrature, projects), dictionary, **options)
