"""Stepping through a schedule with the second-order backward difference formula (BDF2)."""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import CHANNELS
from gaszoo.engine.carried.stepping import Moment, Stepping, begin_step, end_step
from gaszoo.engine.coupling import Tracking, convert_flows, follow, observe, set_entering
from gaszoo.engine.inventory import overruns_storage
from gaszoo.engine.newton import solve_step
from gaszoo.engine.overshoot import falls_below_air, fills_past_a_shut_control
from gaszoo.engine.reduction import System
from gaszoo.engine.rows import record
from gaszoo.engine.state import State, Step, copy_into, new_states, set_all
from gaszoo.engine.tangent import Tangent, new_tangent
from gaszoo.jit import in_place_kernel, inner, pick, streaming
from gaszoo.network.layout import Commands

_TOLERANCE = 1e-4
_SHORTEST_STEP_S = 1e-3
_RING = 3


class Room(NamedTuple):
    states: State  # a ring of the state before, the state now and the next
    remembered: State  # BDF2's blend of the last two, which stands in for the past
    tangent: Tangent
    settings: np.ndarray
    factors: np.ndarray


class Progress(NamedTuple):
    rows: int  # how many hold
    newest: int  # the last state's place in the ring
    supplied_kg: float  # net, over all terminals, less the fuel


def new_room(system: System, start: State, stepping: Stepping | None) -> Room:
    without_gas = start._replace(gas=np.zeros(0))
    states = State(*(np.tile(part, (_RING, 1)) for part in without_gas))
    settings = system.grid.equipment.settings.copy()
    factors = np.zeros(0) if stepping is None else stepping.factors
    return Room(states, new_states(system), new_tangent(system), settings, factors)


@inner
def ramp(before: np.ndarray, after: np.ndarray, share: float, settings: np.ndarray) -> None:
    """Set points between two rows. A change of control mode waits for the later row."""
    for actuator in range(len(before)):
        for channel in range(CHANNELS):
            start = before[actuator, channel]
            end = after[actuator, channel]
            between = end + (1 - share) * (start - end)
            settings[actuator, channel] = start if math.isnan(end) else between


@inner
def pull_back_ramp(
    after: np.ndarray,
    share: float,
    by_settings: np.ndarray,
    by_before: np.ndarray,
    by_after: np.ndarray,
) -> None:
    """Move the gradient by the set points out of `by_settings`, to the two rows."""
    for actuator in range(len(after)):
        for channel in range(CHANNELS):
            later_share = 0.0 if math.isnan(after[actuator, channel]) else share
            by_before[actuator, channel] += (1 - later_share) * by_settings[actuator, channel]
            by_after[actuator, channel] += later_share * by_settings[actuator, channel]
            by_settings[actuator, channel] = 0.0


@in_place_kernel
def integrate(
    system: System,
    commands: Commands,
    step_s: float,
    room: Room,
    rows: np.ndarray,
    tracking: Tracking | None,
    stepping: Stepping | None,
) -> Progress:
    """Fill `rows[1:]`, from the state that `room` was made with."""
    newest = 0
    smooth_steps = 0
    has_inertia = True
    supplied_kg = step_supplied_kg = 0.0
    last_s = allowed_s = step_s / 4
    for row in range(1, len(commands.seconds)):
        if row > 1 and _switches(commands, row - 1):
            smooth_steps = 0
            allowed_s = step_s / 4
        span_s = left_s = commands.seconds[row] - commands.seconds[row - 1]
        while left_s > 1e-9 * span_s:
            length_s = left_s / math.ceil(left_s / allowed_s - 1e-9)
            # Implicit Euler, until two steps lie wholly after the last jump.
            growth = length_s / last_s if smooth_steps >= 2 else 0.0
            memory = growth**2 / (1 + 2 * growth)
            rate_per_s = (1 + 2 * growth) / ((1 + growth) * length_s)
            state = pick(room.states, (newest + 1) % _RING)
            past = _prepare(room, newest, growth, memory, state)
            if not has_inertia:
                set_all(past.cell_flow, 0.0)
            share = 1 - (left_s - length_s) / span_s
            ramp(commands.setpoints[row - 1], commands.setpoints[row], share, room.settings)
            if tracking is not None:
                set_entering(tracking, row, share - length_s / span_s / 2)
                convert_flows(system.grid, tracking, room.settings, row)
            begin_step(system, stepping, span_s, length_s, room.settings)
            on = commands.on[row - 1]
            step = Step(past, rate_per_s, room.settings, on, commands.leaks[row - 1], room.factors)

            if memory > 0 and overruns_storage(system.grid.equipment.storages, step):
                smooth_steps = 0
                continue
            if not solve_step(system, step, _TOLERANCE, past, state, room.tangent):
                smooth_steps = 0
                allowed_s = length_s / 3
                if allowed_s < _SHORTEST_STEP_S:
                    return Progress(row, newest, supplied_kg)
                continue
            if has_inertia and falls_below_air(
                system.grid.end_air_bar, past.end_bar, state.end_bar
            ):
                smooth_steps = 0
                has_inertia = False
                continue
            if memory > 0 and fills_past_a_shut_control(system, past, state):
                smooth_steps = 0
                continue

            newest = (newest + 1) % _RING
            if tracking is not None:
                follow(system, step, state, tracking, memory)
            end_step(system, stepping, step, state, Moment(row, share, span_s, length_s, memory))
            step_supplied_kg *= memory
            for terminal in range(system.grid.equipment.terminals):
                step_supplied_kg += state.equipment_flow[terminal] / rate_per_s
            for burner in range(len(state.fuel_kg_s)):
                step_supplied_kg -= state.fuel_kg_s[burner] / rate_per_s
            supplied_kg += step_supplied_kg
            left_s -= length_s
            last_s = length_s
            smooth_steps += 1
            has_inertia = True
            if smooth_steps >= 2:
                allowed_s = min(step_s, 2 * length_s)
            if left_s <= 1e-9 * span_s:
                record(system, step, state, rows[row])
                if tracking is not None:
                    observe(system, step, state, tracking, row)
    return Progress(len(commands.seconds), newest, supplied_kg)


@inner
def _prepare(room: Room, newest: int, growth: float, memory: float, guess: State) -> State:
    """Extrapolate the last two states to a `guess`, and return the past of the next step."""
    now = pick(room.states, newest)
    before = pick(room.states, (newest + _RING - 1) % _RING)
    past = room.remembered
    _extrapolate(now.end_density, before.end_density, memory, past.end_density)
    _extrapolate(now.inventory_kg, before.inventory_kg, memory, past.inventory_kg)
    _extrapolate(now.cell_flow, before.cell_flow, memory, past.cell_flow)
    _extrapolate(now.cell_flow, before.cell_flow, growth, guess.cell_flow)
    _extrapolate_pressure(now.point_bar, before.point_bar, growth, guess.point_bar)
    _extrapolate_pressure(now.end_bar, before.end_bar, growth, guess.end_bar)
    copy_into(guess.equipment_flow, now.equipment_flow)
    return State(
        now.point_bar,
        now.end_bar,
        past.end_density,
        past.cell_flow,
        now.equipment_flow,
        past.inventory_kg,
        now.fuel_kg_s,
        now.gas,
    )


@streaming
def _extrapolate(now: np.ndarray, before: np.ndarray, share: float, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = now[index] + share * (now[index] - before[index])


@streaming
def _extrapolate_pressure(
    now: np.ndarray, before: np.ndarray, share: float, out: np.ndarray
) -> None:
    for index in range(len(out)):
        ahead = now[index] + share * (now[index] - before[index])
        out[index] = ahead if ahead > 0.5 * now[index] else 0.5 * now[index]


@inner
def _switches(commands: Commands, row: int) -> bool:
    """Whether a device, a leak or a control mode switches at this row."""
    for node in range(commands.leaks.shape[1]):
        if commands.leaks[row, node] != commands.leaks[row - 1, node]:
            return True
    for device in range(commands.on.shape[1]):
        if commands.on[row, device] != commands.on[row - 1, device]:
            return True
    for actuator in range(commands.setpoints.shape[1]):
        for channel in range(CHANNELS):
            is_unused = math.isnan(commands.setpoints[row, actuator, channel])
            if is_unused != math.isnan(commands.setpoints[row - 1, actuator, channel]):
                return True
    return False
