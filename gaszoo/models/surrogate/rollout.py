"""One case rolled forward, compiled, and the gradient of that rollout.

Each row takes two implicit half steps on long cells. From how gas was stored and moved in
those and in the last rows, the corrector estimates what a fine simulation would store at each
cell end. The second half step is then solved again with that estimate, so every node still
balances. A steady state has no signals to weigh, and stays exactly steady.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.engine.adjoint import pull_back
from gaszoo.engine.grid import Grid
from gaszoo.engine.jit import inner, kernel
from gaszoo.engine.newton import Past, State, Tangent, solve_step
from gaszoo.engine.transient import copy_into, ramp, record
from gaszoo.models.surrogate.corrector import Layers, correct
from gaszoo.models.surrogate.mesh import Mesh
from gaszoo.models.surrogate.signals import RESPONSE_FEATURES, Trail, View, observe
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import Commands

_PREDICTOR_TOLERANCE, _FINAL_TOLERANCE = 0.1, 0.01
# Shorter steps are easier, and each is a good guess for the next.
CONTINUATION = (1.0, 256.0, 64.0, 16.0, 4.0, 2.0, 1.0)


class Tape(NamedTuple):
    """Room for every step, to take a gradient from; or for one step, which is then reused."""

    states: State  # [2 T, n]: each half step's result
    tangents: Tangent  # [2 T, n]
    views: View  # [T, E, n]


class Gradient(NamedTuple):
    extra: np.ndarray  # [T, E]
    log_factors: np.ndarray  # [2, pipes]: friction, volume
    injections: np.ndarray  # [1 + T, terminals]


@inner
def _half_step(tape: Tape, at: int) -> tuple[State, Tangent]:
    s, t, i = tape.states, tape.tangents, at % len(tape.states.p)
    tangent = Tangent(
        t[0][i], t[1][i], t[2][i], t[3][i], t[4][i], t[5][i], t[6][i], t[7][i], t[8][i], t[9][i]
    )
    return State(s.p[i], s.rho[i], s.q[i]), tangent


@inner
def _assign(target: State, source: State) -> None:
    copy_into(target.p, source.p)
    copy_into(target.rho, source.rho)
    copy_into(target.q, source.q)


@inner
def _solve(
    grid: Grid,
    state: State,
    start: State,
    supply: np.ndarray,
    rate: float,
    setpoints: np.ndarray,
    on: np.ndarray,
    tolerance: float,
    tangent: Tangent,
) -> bool:
    past = Past(start.rho, start.q, supply)
    for speedup in CONTINUATION:
        if solve_step(grid, state, past, rate * speedup, setpoints, on, tolerance, tangent) < 0:
            _assign(state, start)
        elif speedup == 1:
            return True
    return False


@inner
def _note_change(trail: Trail, place: int, before: State, after: State, span_s: float) -> None:
    for i in range(len(trail.rising)):
        trail.rising[i, place] = (after.rho[i] - before.rho[i]) / span_s
    for c in range(len(trail.moving) if place > 0 else 0):
        trail.moving[c, place - 1] = after.q[c] - before.q[c]


@kernel
def roll(
    mesh: Mesh,
    layers: Layers,
    codes: np.ndarray,
    corrected: np.ndarray,
    commands: Commands,
    history: State,
    imbalance: np.ndarray,
    tape: Tape,
    rows: np.ndarray,
) -> bool:
    """Fill `rows` [T, S] from `history` [H, n]. `codes` [T, stations, n] encode the commands."""
    grid, seconds = mesh.grid, commands.seconds
    points, cells = len(grid.volume_m3), len(imbalance)
    trail = Trail(np.zeros((points, 5)), np.zeros((cells, 4)), imbalance.copy())
    now = State(history.p[0].copy(), history.rho[0].copy(), history.q[0].copy())
    for h in range(1, HISTORY_ROWS):
        seen = State(history.p[h], history.rho[h], history.q[h])
        _note_change(trail, h - 1, now, seen, seconds[h] - seconds[h - 1])
        _assign(now, seen)
    supply, extra, targets = np.empty(points), np.empty(2 * cells), commands.setpoints[0].copy()

    for step in range(len(rows)):
        t = HISTORY_ROWS - 1 + step
        span_s, on = seconds[t + 1] - seconds[t], commands.on[t]
        rate, start = 2 / span_s, now
        supply[:], extra[:] = 0.0, 0.0
        for half in range(2):
            state, tangent = _half_step(tape, 2 * step + half)
            _assign(state, start)
            ramp(commands.setpoints[t], commands.setpoints[t + 1], (half + 1) / 2, targets)
            tolerance = _PREDICTOR_TOLERANCE if corrected[step] else _FINAL_TOLERANCE
            if not _solve(grid, state, start, supply, rate, targets, on, tolerance, tangent):
                return False
            _note_change(trail, 3 + half, start, state, span_s / 2)
            start = state
        middle, (end, tangent) = _half_step(tape, 2 * step)[0], _half_step(tape, 2 * step + 1)

        if corrected[step]:
            i = step % len(tape.views.signals)
            view = View(tape.views.signals[i], tape.views.history[i], tape.views.response[i])
            observe(mesh, trail, end.rho, end.q, tangent, rate, view)
            for e in range(len(extra)):
                copy_into(view.response[e, RESPONSE_FEATURES:], codes[step, mesh.end_station[e]])
            correct(mesh, layers, view, extra)
            for e in range(len(extra)):
                # No end may give up more than half the gas that it holds.
                most = 0.5 * mesh.end_volume_m3[e] * rate * middle.rho[mesh.end_point[e]]
                extra[e] = min(extra[e], most)
                supply[mesh.end_point[e]] -= extra[e]
            if not _solve(grid, end, middle, supply, rate, targets, on, _FINAL_TOLERANCE, tangent):
                return False

        _write_row(mesh, middle, end, extra, rate, trail.imbalance, rows[step])
        for i in range(points):
            trail.rising[i, 0], trail.rising[i, 1] = trail.rising[i, 1], trail.rising[i, 2]
        for c in range(cells):
            trail.moving[c, 0] = trail.moving[c, 1]
        _note_change(trail, 2, now, end, span_s)
        _assign(now, end)
    return True


@inner
def _write_row(
    mesh: Mesh,
    middle: State,
    end: State,
    extra: np.ndarray,
    rate: float,
    imbalance: np.ndarray,
    row: np.ndarray,
) -> None:
    grid, first_cell = mesh.grid, mesh.grid.pipes.first_cell
    pipes = len(first_cell) - 1
    record(grid, end, Past(middle.rho, middle.q, extra), rate, row)
    for j in range(pipes):
        row[grid.nodes + j] += extra[2 * first_cell[j]]
        row[grid.nodes + pipes + j] -= extra[2 * first_cell[j + 1] - 1]
    for c in range(len(imbalance)):
        f, t, volume = grid.link_from[c], grid.link_to[c], mesh.end_volume_m3[2 * c]
        rise = end.rho[f] - middle.rho[f] + end.rho[t] - middle.rho[t]
        imbalance[c] = (volume * rate * rise + extra[2 * c] + extra[2 * c + 1]) / 2
        # Density along a long cell follows a square root, which holds more than a straight line.
        bulge = (end.rho[f] - end.rho[t]) ** 2 / (3 * (end.rho[f] + end.rho[t]))
        row[grid.nodes + 2 * pipes + grid.pipes.of_cell[c]] += volume * bulge


@kernel
def roll_back(
    mesh: Mesh,
    seconds: np.ndarray,
    start: State,
    tape: Tape,
    by_rows: np.ndarray,
    by: Gradient,
) -> None:
    """Add to `by`, which starts at zero. Line pack passes no gradient."""
    grid, pipes = mesh.grid, mesh.grid.pipes
    points, cells, count = len(grid.volume_m3), len(pipes.of_cell), len(pipes.darcy)
    by_rho, by_p, by_q = np.zeros(points), np.empty(points), np.zeros(tape.states.q.shape[1])
    for step in range(len(by_rows) - 1, -1, -1):
        by_row, by_storage = by_rows[step], by.extra[step]
        rate = 2 / (seconds[HISTORY_ROWS + step] - seconds[HISTORY_ROWS - 1 + step])
        for j in range(count):
            first, last = pipes.first_cell[j], pipes.first_cell[j + 1] - 1
            by_inflow, by_outflow = by_row[grid.nodes + j], by_row[grid.nodes + count + j]
            by_q[first] += by_inflow
            by_q[last] += by_outflow
            by_storage[2 * first], by_storage[2 * last + 1] = by_inflow, -by_outflow
        copy_into(by_q[cells:], by_row[grid.nodes + 3 * count :])

        for half in (1, 0):
            state, tangent = _half_step(tape, 2 * step + half)
            for e in range(2 * cells * half):
                by_rho[mesh.end_point[e]] += by_storage[e] * mesh.end_volume_m3[e] * rate
            for i in range(points):
                by_p[i] = by_rho[i] * tangent.rho_slope[i] + (
                    by_row[i] if half and i < grid.nodes else 0.0
                )
            pull_back(grid, tangent, by_p, by_q)
            for i in range(points):
                by_rho[i] = by_p[i] * grid.volume_m3[i] * rate
            for e in range(2 * cells * half):
                by_rho[mesh.end_point[e]] -= by_storage[e] * mesh.end_volume_m3[e] * rate
                by_storage[e] -= by_p[mesh.end_point[e]]
            before = _half_step(tape, 2 * step + half - 1)[0] if step + half else start
            for e in range(2 * cells):
                i = mesh.end_point[e]
                stored = mesh.end_volume_m3[e] * rate * (state.rho[i] - before.rho[i])
                by_stored = by_storage[e] if half else -by_p[i]
                by.log_factors[1, pipes.of_cell[e >> 1]] += by_stored * stored
            for t, i in enumerate(grid.equipment.terminal_point):
                by.injections[step, t] += by_p[i] * (1 - half) / 2
                by.injections[step + 1, t] += by_p[i] * (1 + half) / 2
            for c in range(cells):
                j, q = pipes.of_cell[c], state.q[c]
                friction = (tangent.quadratic[j] * abs(q) + tangent.linear[j]) * q
                by.log_factors[0, j] -= by_q[c] * friction * tangent.yielding[c]
                rho = (state.rho[grid.link_from[c]] + state.rho[grid.link_to[c]]) / 2
                by_q[c] *= rho * pipes.inertia[j] * rate * tangent.yielding[c]
            by_q[cells:] = 0.0
