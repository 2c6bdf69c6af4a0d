"""Signs that a step has carried the gas further than anything could push it.

A step remembers how the gas was moving, through inertia and through BDF2's blend of earlier states.
Where a pipe runs empty or a check valve shuts, that memory overshoots, and what it overshoots by
is then trapped. Such a step is taken again with less memory.
"""

import numpy as np

from gaszoo.engine.reduction import System
from gaszoo.engine.state import State
from gaszoo.jit import inner, streaming

_BELOW_AIR_BAR = 1e-4
_OVERFILL_SHARE = 1e-3
_TRAPPED_SHARE = 5e-3


@streaming
def falls_below_air(air_bar: np.ndarray, before_bar: np.ndarray, bar: np.ndarray) -> bool:
    """All three are per end."""
    count = 0
    for end in range(len(bar)):
        count += (bar[end] < air_bar[end] - _BELOW_AIR_BAR) & (bar[end] < before_bar[end] - 1e-7)
    return count > 0


@inner
def fills_past_a_shut_control(system: System, before: State, state: State) -> bool:
    """Whether a control has just shut, while the pressure behind it went on rising."""
    for number in range(system.grid.equipment.terminals, len(state.equipment_flow)):
        if state.equipment_flow[number] == 0 and before.equipment_flow[number] > 0:
            outlet = system.reduced.equipment.to_point[number]
            if state.point_bar[outlet] > (1 + _OVERFILL_SHARE) * before.point_bar[outlet]:
                return True
    return False


@inner
def traps_more_than_any(system: System, before: State, other: State, state: State) -> bool:
    """Whether a shut control holds back a pressure that has risen above all of `other`'s."""
    highest_bar = 0.0
    for point in range(len(other.point_bar)):
        if other.point_bar[point] > highest_bar:
            highest_bar = other.point_bar[point]
    for number in range(system.grid.equipment.terminals, len(state.equipment_flow)):
        outlet = system.reduced.equipment.to_point[number]
        possible_bar = (1 + _TRAPPED_SHARE) * max(highest_bar, before.point_bar[outlet])
        if state.equipment_flow[number] == 0 and state.point_bar[outlet] > possible_bar:
            return True
    return False
