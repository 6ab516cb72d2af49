"""The verbs: thin fronts that state a problem and hand it to `greedy`."""

from typing import Any

from jaxnn.domains.domain import Domain
from jaxnn.domains.quadrature import Quadrature
from jaxnn.greedy.driver import greedy
from jaxnn.greedy.solution import Solution
from jaxnn.problems.data import DataProblem
from jaxnn.problems.function import FunctionProblem
from jaxnn.problems.norms import Sobolev


def approximate(
    f: Any,
    domain: Domain,
    dictionary: Any,
    *,
    norm: Sobolev | None = None,
    quadrature: Quadrature | None = None,
    max_evaluations: int | None = None,
    **options: Any,
) -> Solution:
    """A network close to `f` on `domain`, with its error on points that no decision used.

    `f` maps one point (d,) to a number or to (c,); the outputs share their neurons. Wrap a NumPy
    routine in `HostFunction`. `norm` is L2 by default, or `Sobolev(m)`. `quadrature` replaces the
    rule that is fitted. `max_evaluations` caps the points at which `f` is called, validation and
    test included. The `options` are those of `greedy`: `key`, `neurons`, `rtol`, `method`,
    `progress` and `throw`.

    >>> f = lambda x: jnp.sin(3 * x[0])
    >>> solution = approximate(f, jaxnn.Box(0, 1), jaxnn.ReLU(2), neurons=32, rtol=1e-3)
    >>> bool(solution.relative_error <= 1e-3)
    True
    """
    problem = FunctionProblem(
        f, domain, norm=norm, quadrature=quadrature, max_evaluations=max_evaluations
    )
    return greedy(problem, dictionary, **options)


def fit(
    x: Any, y: Any, dictionary: Any, *, weights: Any = None, validation: Any = None, **options: Any
) -> Solution:
    """A network that fits values `y`, (N,) or (N, c), at points `x`, (N, d) or (N,).

    Some rows are held out, to stop before noise is fitted and to measure `Solution.error`, their
    root-mean-square error. The final coefficients then use all rows. `validation` is the share to
    hold out, or a separate pair (x, y) that is never fitted; with 0 the error is that of the
    fitted rows. `weights` are sample weights. The `options` are those of `greedy`.
    """
    problem = DataProblem(x, y, weights=weights, validation=validation)
    return greedy(problem, dictionary, **options)
