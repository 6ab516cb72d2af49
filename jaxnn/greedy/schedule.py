"""The capacities that a run goes through, and the memory that they need."""

from jaxnn.core.memory import require_memory
from jaxnn.problems.problem import Problem

DEFAULT_NEURONS = 256
MOST_NEURONS_FOR_A_TOLERANCE = 2048
SMALLEST_CAPACITY = 32
SMALL_RUN, WORTH_TWO_STAGES = 256, 1024


def capacity_for(neurons: int) -> int:
    """A round number of slots, so that nearby neuron counts share their compiled code."""
    power = 1 << (max(neurons, SMALLEST_CAPACITY) - 1).bit_length()
    return 3 * power // 4 if power > 128 and neurons <= 3 * power // 4 else power


def capacities(problem: Problem, neurons: int, may_end_early: bool) -> list[int]:
    """The capacity of each stage. Early stages run on fewer points, but each is compiled."""
    stages = [capacity_for(neurons)]
    longest = WORTH_TWO_STAGES * (1 if problem.samples_products else 2)
    while stages[0] > (SMALL_RUN if may_end_early else longest):
        stages.insert(0, capacity_for(stages[0] // 4))
    return stages


def require_room(problem: Problem, capacity: int) -> None:
    """Refuse a run whose factor, rules and candidates cannot fit even with a streamed span."""
    per_row = 4 * (problem.dimension + 2) * (problem.order + 1)
    require_memory(
        f"a run with {capacity} neurons", 8 * capacity**2 + per_row * problem.rows(capacity)
    )
