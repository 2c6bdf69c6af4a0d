"""The state to start a run from, out of what is known at the nodes and the pipes' ends."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu

from gaszoo.network.layout import FLOW, PRESSURE, Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.physics import laws
from gaszoo.physics.grid import Grid, build_grid
from gaszoo.physics.jit import inner, kernel
from gaszoo.physics.newton import State
from gaszoo.physics.run import run
from gaszoo.physics.steady import densities

_REPLAY_CELL_KM = 10.0
_REPLAY_STEP_S = 300.0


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
def _squared_pressure_slope(grid: Grid, pipe: int, p: float, flow: float) -> float:
    """d(p^2) per cell, by the momentum equation without inertia."""
    pipes = grid.pipes
    quadratic, linear = pipes.darcy[pipe], 0.0
    if np.isnan(quadratic):
        quadratic, linear = laws.friction_terms(
            abs(flow), pipes.reynolds_per_flow[pipe], pipes.relative_roughness[pipe]
        )
    rho = laws.density(grid.density_polynomial, grid.fitted_bar, p)[0]
    friction = pipes.resistance[pipe] * (quadratic * abs(flow) + linear) * flow
    return -2 * p * (friction / rho + rho * pipes.climb[pipe])


@kernel
def fill_pipes(
    grid: Grid, inflow: np.ndarray, outflow: np.ndarray, p: np.ndarray, q: np.ndarray
) -> None:
    """Fill the inside of each pipe with the cubic in p^2 that has the right ends and slopes."""
    for j in range(len(inflow)):
        first, stop = grid.pipes.first_cell[j], grid.pipes.first_cell[j + 1]
        count = stop - first
        for c in range(first, stop):
            q[c] = inflow[j] + (c - first + 0.5) / count * (outflow[j] - inflow[j])
        if count == 1:
            continue
        p_from, p_to = p[grid.link_from[first]], p[grid.link_to[stop - 1]]
        rise = p_to**2 - p_from**2
        bend_from = count * _squared_pressure_slope(grid, j, p_from, inflow[j]) - rise
        bend_to = count * _squared_pressure_slope(grid, j, p_to, outflow[j]) - rise
        for c in range(first, stop - 1):
            x = (c - first + 1) / count
            line = p_from**2 + x * rise
            bulge = x * (1 - x) * ((1 - x) * bend_from - x * bend_to)
            p[grid.link_to[c]] = np.sqrt(line + min(max(bulge, -0.5 * line), 0.5 * line))


def estimate_states(network: Network, commands: Commands, known: np.ndarray) -> np.ndarray:
    """Fill in incomplete rows by simulation, shifted to agree with the pressures that are known."""
    if is_complete(network, known):
        return known
    layout = layout_of(network)
    commands = _anchored(network, commands, known)
    states = run(network, build_grid(network, _REPLAY_CELL_KM), commands, _REPLAY_STEP_S).states
    misfit = pd.DataFrame(known[:, layout.pressure] / states[:, layout.pressure]).ffill().bfill()
    states[:, layout.pressure] *= 1 + spread_over_nodes(network, misfit.to_numpy() - 1)
    return np.where(np.isnan(known), states, known)


def _anchored(network: Network, commands: Commands, known: np.ndarray) -> Commands:
    """With no source holding pressure, the first row's steady state needs a measured one."""
    layout, setpoints = layout_of(network), commands.setpoints.copy()
    sources = setpoints[:, layout.sources]
    measured_bar = (
        pd.DataFrame(known[:, layout.terminals[layout.sources]]).ffill().bfill().to_numpy()
    )
    usable = ~np.isnan(measured_bar[0])
    if np.isnan(sources[0, :, PRESSURE]).all() and usable.any():
        largest = np.argmax(np.where(usable, sources[0, :, FLOW], -np.inf))
        sources[:, largest, PRESSURE], sources[:, largest, FLOW] = measured_bar[:, largest], np.nan
    return commands._replace(setpoints=setpoints)


def spread_over_nodes(network: Network, values: np.ndarray) -> np.ndarray:
    """Fill the NaN columns of [rows, nodes] so that values vary evenly along the pipes."""
    given, link = ~np.isnan(values[0]), network.link
    conductance = 1 / np.fmax(link["length_km"], 1e-3)
    conductance[link.of_kind("compressor", "regulator")] = 1e-4
    edges = coo_array((conductance, (network.link_from, network.link_to)), shape=(len(given),) * 2)
    adjacency = (edges + edges.T).tocsr()
    laplacian = (diags_array(adjacency.sum(axis=1) + 1e-9) - adjacency).tocsr()[~given]
    filled = values.copy()
    if not given.all():
        pull = laplacian[:, given] @ values[:, given].T
        filled[:, ~given] = -splu(laplacian[:, ~given].tocsc()).solve(pull).T
    return filled
