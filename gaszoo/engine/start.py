"""The state to start a run from, out of what is known at the nodes and the pipes' ends."""

import numpy as np
import pandas as pd

from gaszoo.engine import laws
from gaszoo.engine.grid import Grid
from gaszoo.engine.jit import inner, kernel
from gaszoo.engine.newton import State, set_friction
from gaszoo.engine.run import run
from gaszoo.engine.spread import spread_over_nodes
from gaszoo.engine.steady import densities
from gaszoo.network.layout import FLOW, PRESSURE, Commands, layout_of
from gaszoo.network.network import Network


def is_complete(network: Network, rows: np.ndarray) -> bool:
    """Whether these rows give every pressure and every pipe's flows."""
    return not np.isnan(rows[:, : layout_of(network).outflow.stop]).any()


def states_from_rows(network: Network, grid: Grid, rows: np.ndarray) -> State:
    """A batch of states from complete rows. Flows outside pipes are only a first guess."""
    layout = layout_of(network)
    p, q = np.empty((len(rows), grid.points)), np.empty((len(rows), grid.flows))
    p[:, : grid.nodes] = rows[:, layout.pressure]
    others = rows[:, layout.device_flow.start :]
    q[:, grid.cells :] = np.where(np.isnan(others), 0.0, others)
    for case, row in enumerate(rows):
        fill_pipes(grid, row[layout.inflow].copy(), row[layout.outflow].copy(), p[case], q[case])
    return State(p, densities(grid, p.ravel()).reshape(p.shape), q)


@inner
def _squared_pressure_slope(grid: Grid, pipe: int, p: float, friction: float) -> float:
    """d(p^2) per cell, by the momentum equation without inertia."""
    rho = laws.density(grid.density_polynomial, grid.fitted_bar, p)[0]
    return -2 * p * (friction / rho + rho * grid.pipes.climb[pipe])


@inner
def _friction(grid: Grid, flows: np.ndarray) -> np.ndarray:
    friction, linear = np.empty(len(flows)), np.empty(len(flows))
    set_friction(grid.pipes, flows, friction, linear)
    for j, flow in enumerate(flows):
        friction[j] = (friction[j] * abs(flow) + linear[j]) * flow
    return friction


@kernel
def fill_pipes(
    grid: Grid, inflow: np.ndarray, outflow: np.ndarray, p: np.ndarray, q: np.ndarray
) -> None:
    """Fill the inside of each pipe with the cubic in p^2 that has the right ends and slopes."""
    at_inlet, at_outlet = _friction(grid, inflow), _friction(grid, outflow)
    for j in range(len(inflow)):
        first, stop = grid.pipes.first_cell[j], grid.pipes.first_cell[j + 1]
        count = stop - first
        for c in range(first, stop):
            q[c] = inflow[j] + (c - first + 0.5) / count * (outflow[j] - inflow[j])
        if count == 1:
            continue
        p_from, p_to = p[grid.link_from[first]], p[grid.link_to[stop - 1]]
        rise = p_to**2 - p_from**2
        bend_from = count * _squared_pressure_slope(grid, j, p_from, at_inlet[j]) - rise
        bend_to = count * _squared_pressure_slope(grid, j, p_to, at_outlet[j]) - rise
        for c in range(first, stop - 1):
            x = (c - first + 1) / count
            line = p_from**2 + x * rise
            bulge = x * (1 - x) * ((1 - x) * bend_from - x * bend_to)
            p[grid.link_to[c]] = np.sqrt(line + min(max(bulge, -0.5 * line), 0.5 * line))


def complete_state(
    network: Network, grid: Grid, commands: Commands, known: np.ndarray
) -> np.ndarray:
    """The first row's steady state, shifted to agree with the pressures that are `known` [S]."""
    layout = layout_of(network)
    row = run(network, grid, anchored(network, commands, known[None]).rows(slice(1))).states[0]
    misfit = known[layout.pressure] / row[layout.pressure] - 1
    row[layout.pressure] *= 1 + spread_over_nodes(network, row, commands, 0, misfit[None])[0]
    return row


def anchored(network: Network, commands: Commands, known: np.ndarray) -> Commands:
    """Where only flows are commanded, one terminal follows its measured pressure instead.

    Otherwise nothing fixes the level of pressure, and the flow meters' errors pile up in it.
    """
    layout = layout_of(network)
    if not np.isnan(commands.setpoints[0, layout.sources, PRESSURE]).all():
        return commands
    measured_bar = pd.DataFrame(known[:, layout.terminals]).interpolate().bfill().to_numpy()
    usable, setpoints = ~np.isnan(measured_bar[0]), commands.setpoints.copy()
    if usable.any():
        flow = np.abs(setpoints[0, : len(usable), FLOW]) + 1e6 * (layout.terminal_sign > 0)
        largest = np.argmax(np.where(usable, flow, -np.inf))
        setpoints[:, largest, PRESSURE] = measured_bar[:, largest]
        setpoints[:, largest, FLOW] = np.nan
    return commands._replace(setpoints=setpoints)
