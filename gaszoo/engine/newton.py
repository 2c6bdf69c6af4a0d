"""One implicit step of the whole network, by Newton's method.

Whole Newton steps nearly always converge in two or three iterations, but controls can chase each
other in a cycle. The step is then solved again with care: each iteration stops just past the first
control that changes its condition (Katzenelson's method), and so cannot cycle.
"""

import math

import numpy as np

from gaszoo.elements.piece import CAREFUL, GUESS, OPEN_KG_S_PER_BAR, QUICK, is_same_condition
from gaszoo.elements.pipe import AREA_M2
from gaszoo.engine import linear
from gaszoo.engine.fuel import refuel
from gaszoo.engine.grid import Grid
from gaszoo.engine.inventory import count_inventory, limit_storage
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, Step, copy_state
from gaszoo.engine.tangent import (
    Tangent,
    linearise_and_factor,
    linearise_equipment,
    piece_at,
    piece_of,
)
from gaszoo.jit import formula, inner, spliced, streaming

_QUICK_ITERATIONS = 20
_CAREFUL_ITERATIONS = 200
_SLACK_BAR = 1e-6
# A cell's error is relative to its flow plus that of this speed, and its flow leaps by no more
# than its own size plus that of the second.
_CRAWL_M_S = 0.1
_LEAP_M_S = 30.0
_ROUNDING = 1e-15
_TRICKLE_KG_S = 1e-12
_WIDE_GAP_BAR = 0.1
_OFF_PATH_BAR = 1e-7
_SMALLEST_SHARE = 1e-20
_BISECTIONS = 45
# Fuel jumps where a station changes its configuration, so a step stops following it in the end.
_REFUELLINGS = 6
_WIDEST_FUEL_SHARE = 0.01


@inner
def solve_step(
    system: System, step: Step, tolerance: float, restart: State, state: State, tangent: Tangent
) -> bool:
    """Turn the guess `state` into the solution. False if there is none within the tolerance.

    `restart` is the guess of the careful attempt.
    """
    storages = system.grid.equipment.storages
    limit_storage(storages, step.settings, step.past.inventory_kg, step.rate_per_s)
    for attempt in range(2):
        is_careful = attempt > 0
        if is_careful:
            copy_state(state, restart)
        if _iterate(system, step, tolerance, state, tangent, is_careful):
            count_inventory(storages, step, state)
            return True
    return False


@spliced
def _iterate(
    system: System, step: Step, tolerance: float, state: State, tangent: Tangent, is_careful: bool
) -> bool:
    _level_open_valves(system, step.on, state.point_bar)
    linear.spread_to_pipe_ends(system, state.point_bar, state.end_bar)
    linearise_equipment(system, step, state, tangent, GUESS)
    if is_careful:
        _start_at_commanded_flows(state, tangent)
        linearise_equipment(system, step, state, tangent, CAREFUL)
    allowed_slack_bar = _SLACK_BAR + 0.01 * tolerance
    refuel(system, step, state, 0.0)
    refuellings = 0
    fuel_share = min(10 * tolerance, _WIDEST_FUEL_SHARE)
    for _ in range(_CAREFUL_ITERATIONS if is_careful else _QUICK_ITERATIONS):
        linearise_and_factor(system, step, state, tangent)
        linear.substitute(system, tangent.matrix, tangent.change, False)
        share = _share_on_path(system, step, state, tangent) if is_careful else 1.0
        unsettled = _move_equipment(system, state, tangent, share)
        unsettled += _move_cells(system.grid, state, tangent, share, tolerance)
        unsettled += _move_pressures(state, tangent, share, tolerance)
        slack_bar = linearise_equipment(
            system, step, state, tangent, CAREFUL if is_careful else QUICK
        )
        if unsettled == 0 and slack_bar < allowed_slack_bar and share == 1:
            refuellings += 1
            if refuellings > _REFUELLINGS or not refuel(system, step, state, fuel_share):
                return True
    return False


@inner
def _start_at_commanded_flows(state: State, tangent: Tangent) -> None:
    """The way there from the last commands would lead through every control's other conditions."""
    for number in range(len(state.equipment_flow)):
        if tangent.equipment.per_from[number] == 0 and tangent.equipment.per_to[number] == 0:
            state.equipment_flow[number] = tangent.equipment_flow[number]


@inner
def _level_open_valves(system: System, on: np.ndarray, point_bar: np.ndarray) -> None:
    """A guess with a drop across an open valve has a flow that drowns all others in rounding."""
    valves = system.reduced.valves
    is_level = False
    while not is_level:
        is_level = True
        for valve in range(len(valves.place)):
            inlet = valves.from_point[valve]
            outlet = valves.to_point[valve]
            if (
                abs(point_bar[inlet] - point_bar[outlet]) > 1e-8
                and on[system.reduced.valve_device[valve]]
            ):
                point_bar[inlet] = point_bar[outlet] = max(point_bar[inlet], point_bar[outlet])
                is_level = False


@inner
def _move_equipment(system: System, state: State, tangent: Tangent, share: float) -> int:
    """Returns how many flows are still in doubt. The next iteration has less to round."""
    unsettled = 0
    for number in range(len(state.equipment_flow)):
        flow = _moved_flow(system, state, tangent, number, share)
        closed_a_wide_gap = abs(tangent.equipment_flow[number]) > _WIDE_GAP_BAR * OPEN_KG_S_PER_BAR
        unsettled += abs(flow) == _TRICKLE_KG_S and closed_a_wide_gap
        state.equipment_flow[number] = flow
    return unsettled


@formula
def _moved_flow(system: System, state: State, tangent: Tangent, number: int, share: float) -> float:
    links = system.reduced.equipment
    change = tangent.change.points
    solved = tangent.equipment_flow[number]
    solved += tangent.equipment.per_from[number] * change[links.from_point[number]]
    solved -= tangent.equipment.per_to[number] * change[links.to_point[number]]
    if abs(solved) < _ROUNDING * abs(tangent.equipment_flow[number]):
        # Its sign is lost in rounding, and must not shut a check valve that has just opened.
        solved = math.copysign(_TRICKLE_KG_S, tangent.equipment_flow[number])
    if share == 1:
        return solved
    return state.equipment_flow[number] + share * (solved - state.equipment_flow[number])


@formula
def _within(value: float, low: float, high: float) -> float:
    raised = value if value > low else low
    return raised if raised < high else high


@formula
def _bounded_change(bar: float, change_bar: float) -> float:
    return _within(change_bar, -0.75 * bar, bar + 1.0)


@streaming
def _move_cells(grid: Grid, state: State, tangent: Tangent, share: float, tolerance: float) -> int:
    """Returns how many cells the quadratic terms leave outside the tolerance."""
    cells = len(state.cell_flow)
    conductances = tangent.matrix.cells
    unsettled = 0
    for cell in range(cells):
        from_change = tangent.change.ends[cell]
        to_change = tangent.change.ends[np.uint64(cells + cell)]
        pushed = conductances.per_from[cell] * from_change - conductances.per_to[cell] * to_change
        flow_change = tangent.cell_flow[cell] - state.cell_flow[cell] + pushed
        flow_per_speed = grid.coefficients[AREA_M2, cell] * state.end_density[cell]
        leap = abs(state.cell_flow[cell]) + _LEAP_M_S * flow_per_speed
        flow = state.cell_flow[cell] + _within(share * flow_change, -leap, leap)
        state.cell_flow[cell] = flow

        missed = tangent.missed_per_step_squared[cell] * flow_change * flow_change
        squares = abs((from_change - to_change) * (from_change + to_change))
        missed += 0.5 * conductances.per_from[cell] * squares / state.end_bar[cell]
        is_close = missed < tolerance * (abs(flow) + _CRAWL_M_S * flow_per_speed)
        unsettled += 0 if is_close & (abs(flow_change) < leap) else 1
    return unsettled


@streaming
def _move_pressures(state: State, tangent: Tangent, share: float, tolerance: float) -> int:
    """Returns how many pressures moved too far for their tangent to hold."""
    unsettled = 0
    for point in range(len(state.point_bar)):
        change_bar = share * tangent.change.points[point]
        unsettled += 0 if abs(change_bar) < 0.5 * state.point_bar[point] else 1
        state.point_bar[point] += _bounded_change(state.point_bar[point], change_bar)
    allowed_share = math.sqrt(tolerance)
    for end in range(len(state.end_bar)):
        change_bar = _bounded_change(state.end_bar[end], share * tangent.change.ends[end])
        unsettled += 0 if abs(change_bar) < allowed_share * state.end_bar[end] else 1
        state.end_bar[end] += change_bar
        # The density that the solve balanced, so that no mass is lost between steps.
        state.end_density[end] += tangent.density_per_bar[end] * change_bar
    return unsettled


@inner
def _share_on_path(system: System, step: Step, state: State, tangent: Tangent) -> float:
    """How much of the Newton step takes the first control just past a change of its condition."""
    share = 1.0
    for point in range(len(state.point_bar)):
        change_bar = tangent.change.points[point]
        bounded_bar = _bounded_change(state.point_bar[point], change_bar)
        if bounded_bar != change_bar:
            share = min(share, bounded_bar / change_bar)
    for number in range(len(state.equipment_flow)):
        on_path = _SMALLEST_SHARE
        trial = share
        for _ in range(_BISECTIONS):
            if _leaves_path(system, step, state, tangent, number, trial):
                share = trial
            elif trial == share:
                break
            else:
                on_path = trial
            trial = math.sqrt(on_path * share)
    return share


@inner
def _leaves_path(
    system: System, step: Step, state: State, tangent: Tangent, number: int, share: float
) -> bool:
    """On the path, a control's slack shrinks in proportion to the share."""
    inlet = system.reduced.equipment.from_point[number]
    outlet = system.reduced.equipment.to_point[number]
    inlet_bar = state.point_bar[inlet] + share * tangent.change.points[inlet]
    outlet_bar = state.point_bar[outlet] + share * tangent.change.points[outlet]
    flow = _moved_flow(system, state, tangent, number, share)
    before = piece_at(system, step, state, number, CAREFUL)
    after = piece_of(system, step, number, inlet_bar, outlet_bar, flow, CAREFUL)
    off_path_bar = abs(after.slack_bar - (1 - share) * before.slack_bar)
    return off_path_bar > _OFF_PATH_BAR and not is_same_condition(before, after)
