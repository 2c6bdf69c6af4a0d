"""Stepping through a schedule with the second-order backward difference formula (BDF2)."""

import math

import numpy as np

from gaszoo.engine.coupling import Tracking, convert_flows, follow, observe
from gaszoo.engine.grid import Grid
from gaszoo.engine.jit import inner, kernel
from gaszoo.engine.newton import Past, State, Tangent, solve_step
from gaszoo.engine.parcels import blend
from gaszoo.network.layout import Commands

TOLERANCE = 1e-4
_SHORTEST_STEP_S = 1e-3


@inner
def ramp(before: np.ndarray, after: np.ndarray, share: float, out: np.ndarray) -> None:
    """Set points between two rows. A change of control mode waits for the later row."""
    start, end, between = before.ravel(), after.ravel(), out.ravel()
    for i in range(len(start)):
        between[i] = start[i] if math.isnan(end[i]) else end[i] + (1 - share) * (start[i] - end[i])


@inner
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """Many times faster, to run and to compile, than numba's `target[:] = source`."""
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def record(grid: Grid, state: State, past: Past, rate: float, row: np.ndarray) -> None:
    """Write the state as one row in the order of `Layout`."""
    pipes, rho, q = grid.pipes, state.rho, state.q
    count, cells = len(pipes.darcy), len(pipes.of_cell)
    copy_into(row[: grid.nodes], state.p)
    for j in range(count):
        first, last = pipes.first_cell[j], pipes.first_cell[j + 1] - 1
        f, t, volume = grid.link_from[first], grid.link_to[last], pipes.end_volume_m3[j]
        packed = 0.0
        for c in range(first, last + 1):
            packed += rho[grid.link_from[c]] + rho[grid.link_to[c]]
        row[grid.nodes + j] = q[first] + volume * rate * (rho[f] - past.rho[f])
        row[grid.nodes + count + j] = q[last] - volume * rate * (rho[t] - past.rho[t])
        row[grid.nodes + 2 * count + j] = volume * packed
    copy_into(row[grid.nodes + 3 * count :], q[cells:])


@inner
def _extrapolate(now: np.ndarray, before: np.ndarray, share: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = now[i] + share * (now[i] - before[i])


@inner
def _copy(state: State) -> State:
    return State(state.p.copy(), state.rho.copy(), state.q.copy())


@kernel
def integrate(
    grid: Grid,
    start: State,
    commands: Commands,
    step_s: float,
    tangent: Tangent,
    rows: np.ndarray,
    tracking: Tracking | None,
) -> tuple[int, State, float]:
    """Fill `rows[1:]`. Returns how many rows hold, the last state, and the net kg supplied."""
    seconds, setpoints, on = commands
    cells, links = len(grid.pipes.of_cell), len(grid.link_from)
    before, now, new = _copy(start), _copy(start), _copy(start)
    past = Past(np.empty(len(now.p)), np.empty(cells), np.zeros(len(now.p)))
    targets = setpoints[0].copy()
    supplied_kg = last_supplied_kg = rate = 0.0
    last_s = allowed_s = step_s / 4
    smooth_steps = 0
    for row in range(1, len(seconds)):
        if row > 1 and _switches(commands, row - 1):
            smooth_steps, allowed_s = 0, step_s / 4
        span_s = left_s = seconds[row] - seconds[row - 1]
        while left_s > 1e-9 * span_s:
            length_s = left_s / math.ceil(left_s / allowed_s - 1e-9)
            # Implicit Euler, until two steps lie wholly after the last jump.
            growth = length_s / last_s if smooth_steps >= 2 else 0.0
            memory = growth**2 / (1 + 2 * growth)
            rate = (1 + 2 * growth) / ((1 + growth) * length_s)
            _extrapolate(now.rho, before.rho, memory, past.rho)
            _extrapolate(now.q, before.q, memory, past.q)
            _extrapolate(now.q, before.q, growth, new.q[:cells])
            copy_into(new.q[cells:], now.q[cells:])
            for i in range(len(now.p)):
                new.p[i] = max(now.p[i] + growth * (now.p[i] - before.p[i]), 0.5 * now.p[i])
            share = 1 - (left_s - length_s) / span_s
            ramp(setpoints[row - 1], setpoints[row], share, targets)
            if tracking is not None:
                source = tracking.entering[row].copy()
                blend(tracking.entering[row - 1], source, share - length_s / span_s / 2, source)
                convert_flows(grid, tracking, source, targets, row)
            if solve_step(grid, new, past, rate, targets, on[row - 1], TOLERANCE, tangent) < 0:
                smooth_steps, allowed_s = 0, length_s / 3
                if allowed_s < _SHORTEST_STEP_S:
                    return row, now, supplied_kg
                continue
            before, now, new = now, new, before
            if tracking is not None:
                follow(grid, tracking, now, past, rate, memory, source)
            last_supplied_kg = memory * last_supplied_kg + now.q[links:].sum() / rate
            supplied_kg += last_supplied_kg
            left_s, last_s = left_s - length_s, length_s
            smooth_steps += 1
            if smooth_steps >= 2:
                allowed_s = min(step_s, 2 * length_s)
        record(grid, now, past, rate, rows[row])
        if tracking is not None:
            observe(grid, tracking, now, past, rate, row)
    return len(seconds), now, supplied_kg


@inner
def _switches(commands: Commands, row: int) -> bool:
    """Whether a device or a control mode switches at this row."""
    for d in range(commands.on.shape[1]):
        if commands.on[row, d] != commands.on[row - 1, d]:
            return True
    now, before = commands.setpoints[row].ravel(), commands.setpoints[row - 1].ravel()
    for i in range(len(now)):  # noqa: SIM110 - numba has no generators
        if math.isnan(now[i]) != math.isnan(before[i]):
            return True
    return False
