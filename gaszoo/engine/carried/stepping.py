"""The carried gas inside the simulator's time loop.

The gas moves far more slowly than pressure does, so it is carried once in a few steps, and at each
row. Over the steps that follow, the densities glide to those that it has found, and on by as much
as each pipe's have lately been drifting.
"""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.engine.carried.carrier import Carrier, CarryRoom, carrier_for, new_carry_room
from gaszoo.engine.carried.factors import load_gas, set_factors, to_masses, weigh_terminals
from gaszoo.engine.carried.pipes import measure
from gaszoo.engine.carried.transport import (
    Seen,
    carry,
    copy_spots,
    find_efficiencies,
    find_flows,
    look,
    new_seen,
    set_sent,
    show,
)
from gaszoo.engine.grid import Grid
from gaszoo.engine.joints import fill_row
from gaszoo.engine.reduction import System
from gaszoo.engine.rows import record_flows
from gaszoo.engine.state import State, Step, copy_into, copy_state, factors_in, new_states, set_all
from gaszoo.jit import Index, in_place_kernel, inner, pick, streaming
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import MOLES, is_blend

_STEPS_PER_CARRY = 8
# Gases whose densities are further apart than this are carried at every step.
_ALIKE_SHARE = 0.03
_ELAPSED, _PERIOD = range(2)


class Stepping(NamedTuple):
    carrier: Carrier
    room: CarryRoom
    sent: np.ndarray  # [rows, actuators, channels]
    counted: np.ndarray
    longest_s: float  # between two carries
    clock: np.ndarray  # the seconds since the last carry, and until the next
    since: State  # at the last carry
    step_row: np.ndarray
    step_sum: np.ndarray  # a row of states, integrated over the last step
    total: np.ndarray  # and since the last carry
    foresight: float  # how much of the drift is expected to go on
    drift_per_s: np.ndarray  # per pipe, that which is expected of its density
    end_drift_per_s: np.ndarray
    factors: np.ndarray  # of the step that is being solved
    seen: Seen  # [rows]


def start_stepping(
    network: Network, system: System, commands: Commands, step_s: float, at_rest: Step
) -> Stepping:
    """From the state of `at_rest`, which has its gas. The commands' `sent` has no blanks."""
    grid = system.grid
    layout = layout_of(network)
    sent = np.ascontiguousarray(commands.sent)
    carrier = carrier_for(network, grid.cell_km, sent.shape[-1])
    room = new_carry_room(network, grid, carrier)
    counted = np.ascontiguousarray(commands.counted[0])
    steps = _STEPS_PER_CARRY
    if is_blend(carrier.channels):
        held = at_rest.past.gas[2 * grid.cells + MOLES :: carrier.channels]
        moles = np.r_[sent[:, layout.sources, MOLES].ravel(), held]
        steps = steps if np.ptp(moles) < _ALIKE_SHARE * moles.min() else 1
    stepping = Stepping(
        carrier=carrier,
        room=room,
        sent=sent,
        counted=counted,
        longest_s=steps * float(step_s),
        clock=np.array([0.0, steps * step_s]),
        since=new_states(system),
        step_row=np.zeros(layout.states),
        step_sum=np.zeros(layout.states),
        total=np.zeros(layout.states),
        foresight=float(steps > 1),
        drift_per_s=np.zeros(len(layout.pipes)),
        end_drift_per_s=np.zeros(2 * grid.cells),
        factors=room.factors.copy(),
        seen=new_seen(grid.nodes, carrier.channels, len(counted), len(sent)),
    )
    _start(system, stepping, at_rest)
    return stepping


@in_place_kernel
def _start(system: System, stepping: Stepping, at_rest: Step) -> None:
    room = stepping.room
    state = at_rest.past
    load_gas(state.gas, room.new)
    set_sent(stepping.sent[0], stepping.sent[0], 0.0, room.sent)
    measure(system.grid, stepping.carrier, state, state, room.slices)
    find_flows(system, stepping.carrier, room, at_rest, state)
    _commit(system, stepping, state)
    _show(system, stepping, at_rest, state, np.int64(0))


@inner
def begin_step(
    system: System,
    stepping: Stepping | None,
    span_s: float,
    length_s: float,
    settings: np.ndarray,
) -> None:
    """Set the factors of a step in a row of `span_s`. Its commanded flows become masses."""
    if stepping is None:
        return
    period_s = span_s / math.ceil(span_s / stepping.longest_s - 1e-9)
    stepping.clock[_PERIOD] = period_s
    elapsed_s = stepping.clock[_ELAPSED] + length_s
    _glide(system.grid, stepping, max(1 - elapsed_s / period_s, 0.0), elapsed_s)
    to_masses(system.grid, stepping.factors, settings)


@streaming
def _glide(grid: Grid, stepping: Stepping, left: float, elapsed_s: float) -> None:
    goal = factors_in(grid, stepping.room.factors).offset
    offset = factors_in(grid, stepping.factors).offset
    for end in range(len(offset)):
        ahead = elapsed_s * stepping.end_drift_per_s[end]
        offset[end] = goal[end] + left * stepping.room.excess[end] + ahead


class Moment(NamedTuple):
    """Where a step that has been solved ends."""

    row: int  # that it leads to
    share: float  # of the way there
    span_s: float  # of the whole way
    length_s: float
    memory: float  # BDF2's, of the step before


@inner
def end_step(
    system: System, stepping: Stepping | None, step: Step, state: State, moment: Moment
) -> None:
    """Add up what the step has moved, and carry the gas if that is due."""
    if stepping is None:
        return
    room = stepping.room
    record_flows(system, step, state, stepping.step_row)
    _add_up(
        stepping.step_row, 1 / step.rate_per_s, moment.memory, stepping.step_sum, stepping.total
    )
    stepping.clock[_ELAPSED] += moment.length_s
    seconds = stepping.clock[_ELAPSED]
    is_at_row = moment.share > 1 - 1e-9
    if seconds < stepping.clock[_PERIOD] - moment.length_s / 2 and not is_at_row:
        return

    for slot in range(len(room.flows)):
        room.flows[slot] = stepping.total[slot] / seconds
    fill_row(stepping.carrier.joints, step.on, step.leaks, room.flows, room.joint_room)
    find_efficiencies(system, room, step, state)
    middle = moment.share - seconds / moment.span_s / 2
    set_sent(stepping.sent[moment.row - 1], stepping.sent[moment.row], middle, room.sent)
    carry(system.grid, stepping.carrier, room, stepping.since, state, step.on, seconds)
    if is_at_row:
        _show(system, stepping, step, state, moment.row)
    _commit(system, stepping, state)


@streaming
def _add_up(
    row: np.ndarray, seconds: float, memory: float, step_sum: np.ndarray, total: np.ndarray
) -> None:
    for slot in range(len(row)):
        step_sum[slot] = memory * step_sum[slot] + seconds * row[slot]
        total[slot] += step_sum[slot]


@inner
def _show(system: System, stepping: Stepping, step: Step, state: State, row: Index) -> None:
    room = stepping.room
    set_sent(stepping.sent[row], stepping.sent[row], 0.0, room.sent)
    find_flows(system, stepping.carrier, room, step, state)
    look(system.grid, stepping.carrier, room, step.on)
    seen = pick(stepping.seen, row)
    show(system.grid, stepping.carrier, room, stepping.counted, stepping.factors, seen)


@inner
def _commit(system: System, stepping: Stepping, state: State) -> None:
    grid = system.grid
    room = stepping.room
    set_factors(grid, stepping.carrier, room, state, stepping.clock[_PERIOD])
    weigh_terminals(grid, stepping.carrier, room, stepping.counted)
    copy_into(stepping.factors, room.factors)
    if stepping.clock[_ELAPSED] > 0:
        _foresee(grid, stepping, stepping.clock[_ELAPSED])
    copy_spots(room.now, room.new, len(room.now))
    copy_state(stepping.since, state)
    set_all(stepping.total, 0.0)
    stepping.clock[_ELAPSED] = 0.0


@inner
def _foresee(grid: Grid, stepping: Stepping, elapsed_s: float) -> None:
    """Per pipe, since a front soon leaves any one end. It lasts as long as the gas and its heat."""
    room = stepping.room
    lanes = grid.lanes
    cells = len(lanes.pipe_of_cell)
    drift_per_s = stepping.drift_per_s
    for lane in range(len(lanes.pipe)):
        drift_per_s[lanes.pipe[lane]] *= 2 * lanes.cell_count[lane] * elapsed_s
    for cell in range(cells):
        drift_per_s[lanes.pipe_of_cell[cell]] -= room.excess[cell] + room.excess[cells + cell]
    for lane in range(len(lanes.pipe)):
        lasting = stepping.foresight * room.retention[lanes.pipe[lane]] ** 2
        drift_per_s[lanes.pipe[lane]] *= lasting / (2 * lanes.cell_count[lane] * elapsed_s)
    for cell in range(cells):
        drift = drift_per_s[lanes.pipe_of_cell[cell]]
        stepping.end_drift_per_s[cell] = stepping.end_drift_per_s[cells + cell] = drift
