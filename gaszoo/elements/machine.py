"""One compressor unit with its drive: where on its map it runs for a flow and a head.

A unit never leaves its map. Left of the surge line it recycles gas. Below the choke line or its
least speed it makes more head than is wanted, and the surplus is throttled away. What it cannot do
shows as a load above 1. Flows are in m3/s at the inlet, heads in kJ/kg, and powers in kW.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gaszoo.jit import formula

_ISENTROPIC_EXPONENT = 1.3
HEAD_EXPONENT = 1 - 1 / _ISENTROPIC_EXPONENT
_PA_PER_BAR = 1e5
_LEAST_EFFICIENCY = 0.1

# The columns of a table of machines, which has a row for each unit of each configuration.
(
    CONFIGURATION,
    UNIT,
    FLOW_SHARE,  # of its stage's flow
    RATIO_SHARE,  # its stage's share of the logarithm of the station's ratio
    RATIO_SHARE_BEFORE,  # that of the stages before it
    MIN_RPM,
    MAX_RPM,
    SLOW_SURGE_FLOW,  # the four corners of its map
    SLOW_CHOKE_FLOW,
    FAST_SURGE_FLOW,
    FAST_CHOKE_FLOW,
    PEAK_FLOW,  # of the highest head at full speed
    SWEPT_VOLUME,  # zero unless it has pistons
    MAX_TORQUE,
    MAX_RATIO,
    SURGE_FIT,  # head by flow
) = range(16)
# Where each fit starts. Nine coefficients are by [1, x, x^2] and then by [1, speed, speed^2].
CHOKE_FIT = SURGE_FIT + 3  # head by flow
FUEL_FIT = CHOKE_FIT + 3  # net heat by shaft power
HEAD_FIT = FUEL_FIT + 3  # by flow and speed
EFFICIENCY_FIT = HEAD_FIT + 9  # by flow and speed
POWER_FIT = EFFICIENCY_FIT + 9  # the drive's most, by air temperature and speed
COLUMNS = POWER_FIT + 9

# What limits a unit, plus the flags of how it stays on its map.
BY_HEAD, BY_FLOW, BY_POWER, BY_TORQUE = range(4)
_RECYCLING = 4
_THROTTLING = 8
CONDITIONS = 16


class Task(NamedTuple):
    """What is asked of a unit, or of a station."""

    inlet_bar: float
    density: float
    flow_kg_s: float
    ratio: float
    air_c: float


class Point(NamedTuple):
    """Where a unit runs. Its flow includes the recycle, and its head what is throttled away."""

    load: float  # the largest share of any limit that it uses
    condition: int
    flow_m3_s: float
    head_kj_kg: float
    speed_rpm: float
    efficiency: float
    shaft_kw: float
    available_kw: float
    fuel_kw: float
    recycle_kg_s: float
    surge_margin: float  # the flow that is wanted over that at surge, less 1
    choke_margin: float  # the head that is wanted over the least at this flow, less 1


@formula
def head_j_kg(inlet_bar: Any, ratio: Any, inlet_density: Any) -> Any:
    """The isentropic work of a ratio of 1 or more. It takes arrays and tensors too."""
    return _PA_PER_BAR * inlet_bar / inlet_density * (ratio**HEAD_EXPONENT - 1) / HEAD_EXPONENT


@formula
def quadratic(machine: np.ndarray, fit: int, x: Any) -> Any:
    return machine[fit] + x * (machine[fit + 1] + x * machine[fit + 2])


@formula
def biquadratic(machine: np.ndarray, fit: int, x: Any, speed_rpm: Any) -> Any:
    constant = quadratic(machine, fit, speed_rpm)
    linear = quadratic(machine, fit + 3, speed_rpm)
    return constant + x * (linear + x * quadratic(machine, fit + 6, speed_rpm))


@formula
def rising_root(constant: float, linear: float, square: float) -> float:
    """Where a quadratic rises through zero, or else comes nearest to it."""
    discriminant = linear * linear - 4 * square * constant
    if discriminant <= 0:
        return -linear / (2 * square)
    if linear > 0:
        return -2 * constant / (linear + math.sqrt(discriminant))
    return (math.sqrt(discriminant) - linear) / (2 * square)


@formula
def point_of(machine: np.ndarray, task: Task) -> Point:
    """Where the unit of this row runs for a task of its own."""
    wanted_m3_s = task.flow_kg_s / task.density
    wanted_kj_kg = head_j_kg(task.inlet_bar, task.ratio, task.density) / 1e3
    if machine[SWEPT_VOLUME] > 0:
        return _of_piston(machine, task, wanted_m3_s, wanted_kj_kg)
    return _of_turbo(machine, task, wanted_m3_s, wanted_kj_kg)


@formula
def _of_turbo(machine: np.ndarray, task: Task, wanted_m3_s: float, wanted_kj_kg: float) -> Point:
    flow_m3_s = min(max(wanted_m3_s, machine[SLOW_SURGE_FLOW]), machine[FAST_CHOKE_FLOW])
    least_kj_kg = quadratic(machine, CHOKE_FIT, flow_m3_s)
    if flow_m3_s < machine[SLOW_CHOKE_FLOW]:
        least_kj_kg = biquadratic(machine, HEAD_FIT, flow_m3_s, machine[MIN_RPM])
    head_kj_kg = max(wanted_kj_kg, least_kj_kg)

    surge_m3_s = _least_flow_for(machine, head_kj_kg)
    flow_m3_s = max(flow_m3_s, surge_m3_s)

    most_kj_kg = biquadratic(
        machine, HEAD_FIT, max(flow_m3_s, machine[PEAK_FLOW]), machine[MAX_RPM]
    )
    speed_rpm = machine[MAX_RPM]
    if head_kj_kg < most_kj_kg:
        speed_rpm = min(
            max(_speed_for(machine, flow_m3_s, head_kj_kg), machine[MIN_RPM]), speed_rpm
        )
    efficiency = biquadratic(machine, EFFICIENCY_FIT, flow_m3_s, speed_rpm)
    efficiency = min(max(efficiency, _LEAST_EFFICIENCY), 1.0)

    flow_m3_s = max(flow_m3_s, wanted_m3_s)
    shaft_kw = task.density * flow_m3_s * head_kj_kg / efficiency
    available_kw = _available_kw(machine, task.air_c, speed_rpm)
    load, condition = _largest(
        wanted_kj_kg / most_kj_kg, wanted_m3_s / machine[FAST_CHOKE_FLOW], shaft_kw / available_kw
    )
    condition += _RECYCLING * (flow_m3_s > wanted_m3_s) + _THROTTLING * (head_kj_kg > wanted_kj_kg)
    return Point(
        load,
        condition,
        flow_m3_s,
        head_kj_kg,
        speed_rpm,
        efficiency,
        shaft_kw,
        available_kw,
        _fuel_kw(machine, shaft_kw),
        task.density * (flow_m3_s - wanted_m3_s),
        wanted_m3_s / surge_m3_s - 1,
        wanted_kj_kg / least_kj_kg - 1,
    )


@formula
def _of_piston(machine: np.ndarray, task: Task, wanted_m3_s: float, head_kj_kg: float) -> Point:
    """Its speed follows the flow. Below its least speed it unloads, and then recycles."""
    flow_m3_s = max(wanted_m3_s, machine[SLOW_SURGE_FLOW])
    speed_rpm = 60 * flow_m3_s / machine[SWEPT_VOLUME]
    speed_rpm = min(max(speed_rpm, machine[MIN_RPM]), machine[MAX_RPM])
    efficiency = machine[EFFICIENCY_FIT]
    shaft_kw = task.density * flow_m3_s * head_kj_kg / efficiency
    available_kw = _available_kw(machine, task.air_c, speed_rpm)
    load, condition = _largest(
        (task.ratio - 1) / (machine[MAX_RATIO] - 1),
        wanted_m3_s / machine[FAST_CHOKE_FLOW],
        shaft_kw / available_kw,
    )
    torque_knm = machine[SWEPT_VOLUME] * task.density * head_kj_kg / (2 * math.pi * efficiency)
    if torque_knm > load * machine[MAX_TORQUE]:
        load = torque_knm / machine[MAX_TORQUE]
        condition = BY_TORQUE
    return Point(
        load,
        condition + _RECYCLING * (flow_m3_s > wanted_m3_s),
        flow_m3_s,
        head_kj_kg,
        speed_rpm,
        efficiency,
        shaft_kw,
        available_kw,
        _fuel_kw(machine, shaft_kw),
        task.density * (flow_m3_s - wanted_m3_s),
        math.inf,
        math.inf,
    )


@formula
def _least_flow_for(machine: np.ndarray, head_kj_kg: float) -> float:
    """On the surge line. Above that line's end, the full speed's head may still rise with flow."""
    if head_kj_kg < quadratic(machine, SURGE_FIT, machine[FAST_SURGE_FLOW]):
        constant = machine[SURGE_FIT] - head_kj_kg
        flow_m3_s = rising_root(constant, machine[SURGE_FIT + 1], machine[SURGE_FIT + 2])
        return max(flow_m3_s, machine[SLOW_SURGE_FLOW])
    if machine[PEAK_FLOW] == machine[FAST_SURGE_FLOW]:
        return machine[PEAK_FLOW]
    return rising_root(
        quadratic(machine, HEAD_FIT, machine[MAX_RPM]) - head_kj_kg,
        quadratic(machine, HEAD_FIT + 3, machine[MAX_RPM]),
        quadratic(machine, HEAD_FIT + 6, machine[MAX_RPM]),
    )


@formula
def _speed_for(machine: np.ndarray, flow_m3_s: float, head_kj_kg: float) -> float:
    squared = flow_m3_s * flow_m3_s
    fit = HEAD_FIT
    return rising_root(
        machine[fit] + flow_m3_s * machine[fit + 3] + squared * machine[fit + 6] - head_kj_kg,
        machine[fit + 1] + flow_m3_s * machine[fit + 4] + squared * machine[fit + 7],
        machine[fit + 2] + flow_m3_s * machine[fit + 5] + squared * machine[fit + 8],
    )


@formula
def _available_kw(machine: np.ndarray, air_c: float, speed_rpm: float) -> float:
    return max(biquadratic(machine, POWER_FIT, air_c, speed_rpm), 1e-3)


@formula
def _fuel_kw(machine: np.ndarray, shaft_kw: float) -> float:
    return max(quadratic(machine, FUEL_FIT, shaft_kw), 0.0)


@formula
def _largest(by_head: float, by_flow: float, by_power: float) -> tuple[float, int]:
    if by_head >= by_flow and by_head >= by_power:
        return by_head, BY_HEAD
    if by_flow >= by_power:
        return by_flow, BY_FLOW
    return by_power, BY_POWER
