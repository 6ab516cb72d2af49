"""The front of the one greedy engine: it checks a request, runs it and raises if it fails."""

from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from jaxnn.core.checks import (
    is_traced,
    positive_number,
    random_key,
    require_instance,
    to_device,
    whole_number,
)
from jaxnn.core.devices import device_mesh, with_own_mesh
from jaxnn.dictionaries.ridge import as_dictionary
from jaxnn.greedy import refined_stage, schedule
from jaxnn.greedy.coordinates import seen_by
from jaxnn.greedy.method import Method
from jaxnn.greedy.orthogonal import OrthogonalGreedy
from jaxnn.greedy.run import Run
from jaxnn.greedy.solution import ConvergenceError, Solution
from jaxnn.problems.problem import Problem


@with_own_mesh
def greedy(
    problem: Problem,
    dictionary: Any,
    *,
    key: PRNGKeyArray | None = None,
    neurons: int | None = None,
    rtol: Any = None,
    method: Method | None = None,
    refine: bool = False,
    devices: Any = None,
    progress: bool | None = None,
    throw: bool = True,
) -> Solution:
    """Minimise `problem` over sums of atoms of `dictionary`, adding atoms round by round.

    - `dictionary`: a `Dictionary`, or an activation such as `ReLU(2)` for its ridge dictionary.
    - `key`: the source of all randomness; `jax.random.key(0)` by default.
    - `neurons`: the most to use. The default is 256, or 2048 with `rtol`. Traced calls need it.
    - `rtol`: stop once the error is at most this share of the norm of the target.
    - `method`: `OrthogonalGreedy()` by default.
    - `refine`: whether to move all the atoms at once after choosing them. It takes several times
      as long, and keeps only what lowers the error on points that are not fitted.
    - `devices`: a list of devices to split the points over; by default those of sharded points.
    - `progress`: whether to show a bar. By default an eager run shows one after three seconds.
    - `throw`: whether an eager run that misses `rtol` raises `ConvergenceError`.

    On Ctrl-C the `KeyboardInterrupt` carries the best result so far as `.solution`.
    """
    require_instance("problem", problem, Problem, "jaxnn.FunctionProblem(f, domain)")
    dictionary, method = as_dictionary(dictionary), OrthogonalGreedy() if method is None else method
    require_instance("method", method, Method, "jaxnn.OrthogonalGreedy()")
    if jax.sharding.get_abstract_mesh().explicit_axes:
        raise ValueError(
            "a traced greedy run cannot use the explicit axes of jax.set_mesh: wrap your function "
            "in jax.sharding.auto_axes, or make the mesh with AxisType.Auto"
        )
    mesh = problem.devices if devices is None else device_mesh(devices)
    problem = problem.for_dictionary(dictionary, method.projects)
    dictionary.require_order(problem.order)
    default = schedule.DEFAULT_NEURONS if rtol is None else schedule.MOST_NEURONS_FOR_A_TOLERANCE
    width = default if neurons is None else whole_number("neurons", neurons)
    refined_stage.require_refinable(refine, dictionary, method, problem.dimension)
    problem = seen_by(dictionary, problem)
    tolerance = to_device(0 if rtol is None else positive_number("rtol", rtol))
    run = Run(problem, dictionary, method, width, tolerance, random_key(key), bool(refine), mesh)
    try:
        solution = run.to_end(progress, may_trace=neurons is not None)
    except KeyboardInterrupt as interrupt:
        interrupt.solution = run.so_far()  # type: ignore[attr-defined]
        raise
    if throw and not is_traced(solution) and not solution.success:
        missed = "" if rtol is None else f" against rtol={float(rtol):.3g}"
        raise ConvergenceError(
            f"the relative error is {float(solution.relative_error):.3g}{missed} with "
            f"{solution.neurons} neurons: {solution.status}. The best result is this exception's "
            ".solution; pass throw=False to get it without an exception",
            solution,
        )
    return solution
