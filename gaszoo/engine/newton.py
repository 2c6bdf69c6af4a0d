"""One implicit step of the whole network, by Newton's method.

The step solves, with `rate` the inverse of its length (zero for a steady state):

    volume * rate * (rho - past.rho) = net inflow + past.supply      at every point
    dq/dt = rate * (q - past.q)                                      in every cell
"""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.engine import laws
from gaszoo.engine.elimination import factor, substitute
from gaszoo.engine.grid import Equipment, Grid, Pipes
from gaszoo.engine.jit import inner, kernel
from gaszoo.network.layout import FLOW, PRESSURE, RATIO

MAX_ITERATIONS = 60
UNDAMPED_ITERATIONS = 12
_SLACK_BAR = 1e-6
# Keeps a point with no storage at its last pressure when nothing else decides it.
ANCHOR_KG_S_PER_BAR = 1e-7
_CRAWL_M_S = 0.1
LEAP_M_S = 30.0


class State(NamedTuple):
    p: np.ndarray  # [points] bar
    rho: np.ndarray  # [points] kg/m3
    q: np.ndarray  # [cells + devices + terminals] kg/s


class Past(NamedTuple):
    rho: np.ndarray
    q: np.ndarray
    supply: np.ndarray


class Tangent(NamedTuple):
    """The last linearisation, which the gradient of a step reuses."""

    rho_slope: np.ndarray
    a: np.ndarray
    b: np.ndarray
    yielding: np.ndarray
    quadratic: np.ndarray
    linear: np.ndarray
    coupling: np.ndarray
    inverse_pivot: np.ndarray
    change_bar: np.ndarray
    flow: np.ndarray


def new_tangents(grid: Grid, *cases: int) -> Tangent:
    """Room for one linearisation, or for a batch of them."""
    points, flows, pipes = grid.points, grid.flows, len(grid.pipes.darcy)
    entries = 2 * len(grid.plan.neighbour)
    sizes = points, flows, flows, grid.cells, pipes, pipes, entries, points, points, flows
    return Tangent(*(np.empty((*cases, size)) for size in sizes))


@kernel
def solve_step(
    grid: Grid,
    state: State,
    past: Past,
    rate: float,
    setpoints: np.ndarray,
    on: np.ndarray,
    tolerance: float,
    tangent: Tangent,
) -> int:
    """Turn the guess `state` into the solution. Returns the iterations, negated on failure."""
    _follow_flow_commands(grid, state, setpoints, on)
    for iteration in range(1, MAX_ITERATIONS + 1):
        _linearise_points(grid, state, past, rate, tangent)
        _linearise_pipes(grid, state, past, rate, tangent)
        if iteration == 1:
            _linearise_equipment(grid, state, setpoints, on, tangent)
        _assemble(grid, tangent)
        factor(grid.plan, tangent.coupling, tangent.inverse_pivot)
        substitute(grid.plan, tangent.coupling, tangent.inverse_pivot, tangent.change_bar, False)
        # Controls can chase each other in a cycle, which steps of uneven length break.
        damped = iteration > UNDAMPED_ITERATIONS and iteration % 4 != 0
        share = 0.3 + 0.6 * (iteration * 0.618 % 1) if damped else 1.0
        error = _update(grid, state, tangent, share)
        slack_bar = _linearise_equipment(grid, state, setpoints, on, tangent)
        if not error < math.inf:
            break
        if error < tolerance and slack_bar < _SLACK_BAR + 0.01 * tolerance and not damped:
            return iteration
    return -MAX_ITERATIONS


@inner
def _follow_flow_commands(grid: Grid, state: State, setpoints: np.ndarray, on: np.ndarray) -> None:
    """Start each flow control at its new command, unless pressure is holding it back."""
    p, q, equipment = state.p, state.q, grid.equipment
    cells, links = len(grid.pipes.of_cell), len(grid.link_from)
    terminals = len(equipment.terminal_point)
    for t in range(terminals):
        flow, here = setpoints[t, FLOW], p[equipment.terminal_point[t]]
        room = equipment.top_bar[t] - here if flow > 0 else here - laws.LOWEST_BAR
        if room > 1e-4 and not math.isnan(flow):
            q[links + t] = min(flow, equipment.max_supply_kg_s[t])
    for d in range(equipment.compressors_end, equipment.regulators_end):
        flow, e = setpoints[terminals + d, FLOW], cells + d
        if on[d] and p[grid.link_from[e]] - p[grid.link_to[e]] > 1e-4 and not math.isnan(flow):
            q[e] = min(flow, equipment.capacity_kg_s[d])


@inner
def _linearise_points(grid: Grid, state: State, past: Past, rate: float, tangent: Tangent) -> None:
    p, rho, slope, volume = state.p, state.rho, tangent.rho_slope, grid.volume_m3
    excess, surplus = tangent.inverse_pivot, tangent.change_bar
    for i in range(len(p)):
        density, per_bar = laws.density(grid.density_polynomial, grid.fitted_bar, p[i])
        rho[i], slope[i] = density * grid.density_factor[i], per_bar * grid.density_factor[i]
    for i in range(len(p)):
        storing = volume[i] * rate
        excess[i] = storing * slope[i] if storing > 0 else ANCHOR_KG_S_PER_BAR
        surplus[i] = past.supply[i] - storing * (rho[i] - past.rho[i])


@inner
def set_friction(
    pipes: Pipes, flows: np.ndarray, quadratic: np.ndarray, linear: np.ndarray
) -> None:
    """The two terms of each pipe's friction per cell, at these flows.

    It takes all pipes at once, because passing `pipes` costs more than one pipe's arithmetic.
    """
    for j in range(len(flows)):
        darcy, laminar = pipes.darcy[j], pipes.laminar[j]
        if math.isnan(darcy):
            darcy, laminar = laws.friction_terms(
                abs(flows[j]), pipes.reynolds_per_flow[j], pipes.relative_roughness[j]
            )
        quadratic[j] = (darcy + pipes.fittings[j]) * pipes.resistance[j]
        linear[j] = laminar * pipes.resistance[j]


@inner
def _linearise_pipes(grid: Grid, state: State, past: Past, rate: float, tangent: Tangent) -> None:
    p, rho, q = state
    pipes, slope = grid.pipes, tangent.rho_slope
    flows = tangent.linear  # room that `set_friction` reads before it writes
    for j in range(len(flows)):
        flows[j] = 0.5 * (abs(q[pipes.first_cell[j]]) + abs(q[pipes.first_cell[j + 1] - 1]))
    set_friction(pipes, flows, tangent.quadratic, tangent.linear)
    for c in range(len(pipes.of_cell)):
        j, f, t = pipes.of_cell[c], grid.link_from[c], grid.link_to[c]
        per_flow = tangent.quadratic[j] * abs(q[c])
        change, tangent.a[c], tangent.b[c], tangent.yielding[c] = laws.pipe_cell(
            p[f] - p[t],
            rho[f],
            rho[t],
            slope[f],
            slope[t],
            pipes.climb[j],
            pipes.inertia[j] * rate,
            q[c] - past.q[c],
            (per_flow + tangent.linear[j]) * q[c],
            2 * per_flow + tangent.linear[j],
        )
        tangent.flow[c] = q[c] + change


@inner
def _linearise_equipment(
    grid: Grid, state: State, setpoints: np.ndarray, on: np.ndarray, tangent: Tangent
) -> float:
    """Returns the largest slack, which is zero once every control has settled."""
    p, rho, q = state
    limits: Equipment = grid.equipment
    flow, a, b = tangent.flow, tangent.a, tangent.b
    cells, links = len(grid.pipes.of_cell), len(grid.link_from)
    terminals, worst = len(limits.terminal_point), 0.0
    for d in range(limits.resistors_end):
        e, f, t = cells + d, grid.link_from[cells + d], grid.link_to[cells + d]
        if d >= limits.regulators_end:
            if limits.drag[d] > 0:
                upstream = rho[f] if q[e] >= 0 else rho[t]
                piece = laws.drag_resistor(p[f], p[t], q[e], upstream, limits.drag[d])
            else:
                piece = laws.fixed_loss_resistor(p[f], p[t], q[e], limits.loss_bar[d])
        elif not on[d]:
            bypassed = d < limits.compressors_end and limits.bypass[d]
            piece = (
                laws.holding(p[f] - p[t], 1.0, 1.0, q[e]) if bypassed else laws.passing(0.0, q[e])
            )
        else:
            set_bar = np.fmin(setpoints[terminals + d, PRESSURE], limits.max_outlet_bar[d])
            most = np.fmin(setpoints[terminals + d, FLOW], limits.capacity_kg_s[d])
            if d >= limits.compressors_end:
                piece = laws.regulator(p[f], p[t], q[e], set_bar, most)
            else:
                piece = laws.compressor(
                    p[f],
                    p[t],
                    q[e],
                    rho[f],
                    set_bar,
                    np.fmin(setpoints[terminals + d, RATIO], limits.max_ratio[d]),
                    most,
                    limits.min_inlet_bar[d],
                    limits.gas_power_w[d],
                )
        worst = max(worst, abs(piece[0]))
        _, flow[e], a[e], b[e] = piece
    for d in range(limits.resistors_end, links - cells):
        at = np.uint64(cells + d)
        a[at] = b[at] = laws.OPEN_KG_S_PER_BAR * on[np.uint64(d)]
        flow[at] = a[at] * (p[grid.link_from[at]] - p[grid.link_to[at]])
    for t in range(terminals):
        at = np.uint64(links + t)
        slack, flow[at], a[at], b[at] = laws.terminal(
            p[limits.terminal_point[t]],
            q[at],
            setpoints[t, PRESSURE],
            setpoints[t, FLOW],
            limits.max_supply_kg_s[t],
            limits.top_bar[t],
        )
        worst = max(worst, abs(slack))
    return worst


@inner
def _assemble(grid: Grid, tangent: Tangent) -> None:
    coupling, surplus, flow = tangent.coupling, tangent.change_bar, tangent.flow
    links, place = len(grid.link_from), grid.plan.link_place
    coupling[:] = 0.0
    for e in range(links):
        coupling[place[e]] += tangent.a[e]
        coupling[place[e] ^ np.uint32(1)] += tangent.b[e]
        surplus[grid.link_from[e]] -= flow[e]
        surplus[grid.link_to[e]] += flow[e]
    for t, point in enumerate(grid.equipment.terminal_point):
        tangent.inverse_pivot[point] += tangent.b[links + t]
        surplus[point] += flow[links + t]


@inner
def _update(grid: Grid, state: State, tangent: Tangent, share: float) -> float:
    """Take `share` of the Newton step. Returns the relative error that it leaves."""
    p, rho, q = state
    change, flow, a, b = tangent.change_bar, tangent.flow, tangent.a, tangent.b
    pipes, links = grid.pipes, len(grid.link_from)
    error = 0.0
    for c in range(len(pipes.of_cell)):
        j, f, t = pipes.of_cell[c], grid.link_from[c], grid.link_to[c]
        step = flow[c] + a[c] * change[f] - b[c] * change[t] - q[c]
        per_speed = pipes.area_m2[j] * rho[f]
        leap = abs(q[c]) + LEAP_M_S * per_speed
        q[c] += share * min(max(step, -leap), leap)
        # The quadratic terms that the linearisation left out, as a flow.
        missed = tangent.quadratic[j] * step * step * tangent.yielding[c]
        missed += 0.5 * a[c] / p[f] * abs(change[f] ** 2 - change[t] ** 2)
        error = max(error, missed / (abs(q[c]) + _CRAWL_M_S * per_speed))
    for d in range(len(pipes.of_cell), links):
        e = np.uint64(d)
        solved = flow[e] + a[e] * change[grid.link_from[e]] - b[e] * change[grid.link_to[e]]
        q[e] = solved + (1 - share) * (q[e] - solved)
    for t, point in enumerate(grid.equipment.terminal_point):
        solved = flow[links + t] - b[links + t] * change[point]
        q[links + t] = solved + (1 - share) * (q[links + t] - solved)
    swing = 0.0
    for i in range(len(p)):
        swing += (change[i] / p[i]) ** 2
    for i in range(len(p)):
        step = share * min(max(change[i], -0.75 * p[i]), p[i] + 1.0)
        p[i] += step
        # The density that the solve balanced, so that no mass is lost between steps.
        rho[i] += tangent.rho_slope[i] * step
    return error + swing / len(p) + (1.0 if swing > 0.5 else 0.0)
