"""The capacities that a run goes through, and the memory that they need."""

from jaxnn.core.memory import require_memory
from jaxnn.problems.problem import Problem

DEFAULT_NEURONS = 256
MOST_NEURONS_FOR_A_TOLERANCE = 2048
SMALLEST_CAPACITY = 32


def capacities(neurons: int) -> list[int]:
    """Capacities that grow fourfold to hold `neurons`.

    Early rounds then run on few points, and nearby neuron counts share their compiled code.
    """
    power = 1 << (max(neurons, SMALLEST_CAPACITY) - 1).bit_length()
    last = 3 * power // 4 if power > 128 and neurons <= 3 * power // 4 else power
    earlier = [power >> shift for shift in range(2, power.bit_length(), 2)]
    return [capacity for capacity in reversed(earlier) if capacity >= 2 * SMALLEST_CAPACITY] + [last]


def require_room(problem: Problem, capacity: int) -> None:
    """Refuse a run whose factor, rules and candidates cannot fit even with a streamed span."""
    per_row = 4 * (problem.dimension + 2) * (problem.order + 1)
    require_memory(f"a run with {capacity} neurons", 8 * capacity**2 + per_row * problem.rows(capacity))
