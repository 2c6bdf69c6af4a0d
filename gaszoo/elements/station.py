"""What a running compressor station does inside: its losses, its units, its power and its fuel.

A configuration is stages in series, each of units in parallel, and every unit has a fixed share of
the station's flow and ratio. The station runs the cheapest configuration that can do its task.
"""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.elements import losses, machine
from gaszoo.elements.kind import CHANNELS, FLOW
from gaszoo.elements.machine import CONDITIONS, CONFIGURATION, Task, head_j_kg, point_of
from gaszoo.elements.piece import OPEN_KG_S_PER_BAR, SEVERAL, Piece, Port, Side, standing_open
from gaszoo.jit import formula, inner
from gaszoo.tables.units import ZERO_CELSIUS_K

# A compressor takes no set flow, so that channel carries the air's temperature, in kelvin.
AIR_K = FLOW
# A compressor's settings. The last three come from its tables of units and its gas.
(
    MOST_KG_S,
    MAX_OUTLET_BAR,
    MIN_INLET_BAR,
    MAX_RATIO,
    GAS_POWER_W,
    BYPASS,
    EFFICIENCY,
    FUEL_PER_SHAFT,
    USUAL_AIR_K,
    LOSSES,
) = range(CHANNELS, CHANNELS + 10)
FUEL_KG_PER_KJ = LOSSES + losses.LOSS_SETTINGS
FIRST_MACHINE = FUEL_KG_PER_KJ + 1
MACHINE_COUNT = FIRST_MACHINE + 1

# A station that raises the pressure by less, or passes less, idles.
_IDLE_BAR = 0.01
_IDLE_KG_S = 1e-6
# Weighs the load against pressures, so heavily that it is first heeded near its limit.
_BAR_PER_LOAD = 200.0
# A solve holds the load at 1 only to within its tolerance.
_FULL_LOAD = 1.001
_NUDGE = 1e-7


class Duty(NamedTuple):
    """What a station does. Of several units, the speed is the highest and each margin the least."""

    load: float  # the largest share of any limit that it uses; above 1 it cannot do its task
    condition: int
    first_machine: int  # the rows of the configuration that runs
    machine_count: int
    shaft_kw: float
    fuel_kw: float
    head_kj_kg: float
    efficiency: float
    speed_rpm: float
    recycle_kg_s: float
    surge_margin: float
    choke_margin: float


@formula
def has_inner_parts(settings: np.ndarray) -> bool:
    return settings[MACHINE_COUNT] > 0 or losses.has_losses(settings, LOSSES)


@formula
def is_idle(settings: np.ndarray, inlet_bar: float, outlet_bar: float, flow: float) -> bool:
    least_bar = _IDLE_BAR if has_inner_parts(settings) else 0.0
    return flow <= _IDLE_KG_S or outlet_bar <= inlet_bar + least_bar


@formula
def task_of(settings: np.ndarray, inlet: Side, outlet: Side, flow: float) -> Task:
    """What is asked of the units, between the station's losses."""
    flow = max(flow, 0.0)
    inlet_loss_bar = settings[LOSSES + losses.INLET_BAR]
    inlet_loss_bar += settings[LOSSES + losses.INLET_DRAG] * flow * flow / inlet.density
    inlet_loss_bar = min(inlet_loss_bar, 0.9 * inlet.bar)
    outlet_loss_bar = settings[LOSSES + losses.OUTLET_BAR]
    outlet_loss_bar += settings[LOSSES + losses.OUTLET_DRAG] * flow * flow / outlet.density
    suction_bar = inlet.bar - inlet_loss_bar
    # So small a loss leaves the compressibility as it was.
    density = inlet.density * suction_bar / inlet.bar
    air_k = settings[USUAL_AIR_K] if math.isnan(settings[AIR_K]) else settings[AIR_K]
    ratio = max((outlet.bar + outlet_loss_bar) / suction_bar, 1.0)
    return Task(suction_bar, density, flow, ratio, air_k - ZERO_CELSIUS_K)


@formula
def share_of(row: np.ndarray, task: Task) -> Task:
    """One unit's part of a station's task. Between stages the gas is cooled to where it began."""
    raised = task.ratio ** row[machine.RATIO_SHARE_BEFORE]
    return Task(
        task.inlet_bar * raised,
        task.density * raised,
        task.flow_kg_s * row[machine.FLOW_SHARE],
        task.ratio ** row[machine.RATIO_SHARE],
        task.air_c,
    )


@inner
def duty_of(
    settings: np.ndarray, machines: np.ndarray, inlet: Side, outlet: Side, flow: float
) -> Duty:
    """That of a running station. Its load is the least that any configuration would have."""
    task = task_of(settings, inlet, outlet, flow)
    first = int(settings[FIRST_MACHINE])
    stop = first + int(settings[MACHINE_COUNT])
    if first == stop:
        return _without_map(settings, task)
    chosen = _configured(settings, machines, first, task)
    lightest = chosen
    first += chosen.machine_count
    while first < stop:
        other = _configured(settings, machines, first, task)
        first += other.machine_count
        if other.load < lightest.load:
            lightest = other
        if other.load <= _FULL_LOAD and (chosen.load > _FULL_LOAD or _cost(other) < _cost(chosen)):
            chosen = other
    if lightest.load > _FULL_LOAD:
        return lightest
    return Duty(lightest.load, lightest.condition, *chosen[2:])


@formula
def _cost(duty: Duty) -> float:
    return max(duty.fuel_kw, duty.shaft_kw)


@formula
def _without_map(settings: np.ndarray, task: Task) -> Duty:
    head_kj_kg = head_j_kg(task.inlet_bar, task.ratio, task.density) / 1e3
    shaft_kw = task.flow_kg_s * head_kj_kg / settings[EFFICIENCY]
    return Duty(
        _share_of_stated_power(settings, shaft_kw),
        np.int64(machine.BY_POWER),  # type: ignore[arg-type]
        np.int64(0),  # type: ignore[arg-type]
        np.int64(0),  # type: ignore[arg-type]
        shaft_kw,
        shaft_kw * settings[FUEL_PER_SHAFT],
        head_kj_kg,
        settings[EFFICIENCY],
        math.nan,
        0.0,
        math.inf,
        math.inf,
    )


@formula
def _share_of_stated_power(settings: np.ndarray, shaft_kw: float) -> float:
    return 1e3 * shaft_kw * settings[EFFICIENCY] / max(settings[GAS_POWER_W], 1.0)


@inner
def _configured(settings: np.ndarray, machines: np.ndarray, first: int, task: Task) -> Duty:
    """The duty of the configuration whose rows start at `first`."""
    load = shaft_kw = fuel_kw = gas_kw = head_kj_kg = speed_rpm = recycle_kg_s = 0.0
    surge_margin = choke_margin = math.inf
    condition = 0
    row = first
    while row < len(machines) and machines[row, CONFIGURATION] == machines[first, CONFIGURATION]:
        point = point_of(machines[row], share_of(machines[row], task))
        if point.load > load:
            load = point.load
            condition = (row + 1) * CONDITIONS + point.condition
        shaft_kw += point.shaft_kw
        gas_kw += point.shaft_kw * point.efficiency
        fuel_kw += point.fuel_kw
        head_kj_kg += point.head_kj_kg * machines[row, machine.FLOW_SHARE]
        speed_rpm = max(speed_rpm, point.speed_rpm)
        recycle_kg_s += point.recycle_kg_s
        surge_margin = min(surge_margin, point.surge_margin)
        choke_margin = min(choke_margin, point.choke_margin)
        row += 1
    if _share_of_stated_power(settings, shaft_kw) > load:
        load = _share_of_stated_power(settings, shaft_kw)
        condition = machine.BY_POWER
    return Duty(
        load,
        condition,
        first,
        row - first,
        shaft_kw,
        fuel_kw,
        head_kj_kg,
        gas_kw / shaft_kw if shaft_kw > 0 else settings[EFFICIENCY],
        speed_rpm,
        recycle_kg_s,
        surge_margin,
        choke_margin,
    )


@formula
def nudged(side: Side) -> Side:
    """The gas at a slightly higher pressure, for a slope by differences."""
    rise_bar = _NUDGE * side.bar
    density = side.density + rise_bar * side.density_per_bar
    return Side(side.bar + rise_bar, density, side.density_per_bar)


@formula
def nudged_flow(flow: float) -> float:
    return flow + _NUDGE * (abs(flow) + 1e-3)


@inner
def within_load(piece: Piece, port: Port, settings: np.ndarray) -> Piece:
    """The lesser of this piece and that of a station at its full load."""
    inlet = port.inlet
    outlet = port.outlet
    flow = port.flow
    duty = duty_of(settings, port.machines, inlet, outlet, flow)
    slack_bar = _BAR_PER_LOAD * (1 - duty.load) - flow / OPEN_KG_S_PER_BAR
    if slack_bar >= piece.slack_bar:
        return piece

    rise = duty_of(settings, port.machines, inlet, outlet, nudged_flow(flow)).load - duty.load
    per_flow = _BAR_PER_LOAD * max(rise, 0.0) / (nudged_flow(flow) - flow)
    rise = duty_of(settings, port.machines, nudged(inlet), outlet, flow).load - duty.load
    per_inlet = _BAR_PER_LOAD * max(-rise, 0.0) / (_NUDGE * inlet.bar)
    rise = duty_of(settings, port.machines, inlet, nudged(outlet), flow).load - duty.load
    per_outlet = _BAR_PER_LOAD * max(rise, 0.0) / (_NUDGE * outlet.bar)
    if per_flow == 0 and per_outlet == 0:
        # At the foot of its map nothing eases the load. If that is too much, it cannot run.
        return piece if duty.load <= 1 else standing_open(port, flow)
    conductance = 1 / (per_flow + 1 / OPEN_KG_S_PER_BAR)
    reachable = flow + conductance * slack_bar
    return Piece(
        slack_bar,
        max(reachable, 0.0) if per_outlet == 0 else reachable,
        conductance * per_inlet,
        conductance * per_outlet,
        SEVERAL - duty.condition,
        0.0,
    )
