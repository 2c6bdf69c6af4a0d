"""The steady state under one row of commands."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.engine import laws
from gaszoo.engine.grid import Grid
from gaszoo.engine.jit import kernel
from gaszoo.engine.newton import Past, State, new_tangents, solve_step
from gaszoo.errors import InputError, SolveError, name_some
from gaszoo.network.layout import FLOW, PRESSURE, layout_of
from gaszoo.network.network import Network

_TOLERANCE = 1e-9
_SETTLING_STEPS = 200
_SETTLED_AFTER_S = 1e8
_PULL_M3, _PULL_RATE = 1e6, 1e-13


@kernel
def densities(grid: Grid, p: np.ndarray) -> np.ndarray:
    rho = np.empty(len(p))
    for i in range(len(p)):
        rho[i] = laws.density(grid.density_polynomial, grid.fitted_bar, p[i])[0]
        rho[i] *= grid.density_factor[i % len(grid.density_factor)]
    return rho


def steady_state(network: Network, grid: Grid, setpoints: np.ndarray, on: np.ndarray) -> State:
    """Sections that are shut off rest at the pressure of the nearest control upstream."""
    tangent, nothing = new_tangents(grid), np.zeros(grid.points)
    guess = _first_guess(network, grid, setpoints)

    def step(on_grid: Grid, start: State, past: State, rate: float) -> State | None:
        state = State(*(array.copy() for array in start))
        before = Past(past.rho, past.q, nothing)
        solved = solve_step(on_grid, state, before, rate, setpoints, on, _TOLERANCE, tangent) > 0
        return state if solved else None

    def come_to_rest(start: State) -> State | None:
        # Gas trapped behind a check valve could rest at any pressure. A faint pull towards the
        # guess decides it, and a last solve takes the pull away again.
        pulled = step(
            grid._replace(volume_m3=np.full(grid.points, _PULL_M3)), start, guess, _PULL_RATE
        )
        return pulled and step(grid, pulled, pulled, 0.0)

    if rest := come_to_rest(guess):
        return rest
    # Let the network settle in time, which follows the controls through their changes of mode.
    state, length_s = guess._replace(q=np.zeros_like(guess.q)), 60.0
    for _ in range(_SETTLING_STEPS):
        settled = length_s > _SETTLED_AFTER_S
        stepped = come_to_rest(state) if settled else step(grid, state, state, 1 / length_s)
        if stepped is None:
            length_s /= 8
        elif settled:
            return stepped
        else:
            state, length_s = stepped, length_s * 3
    raise SolveError("no steady state satisfies the first row's commands")


def _first_guess(network: Network, grid: Grid, setpoints: np.ndarray) -> State:
    layout = layout_of(network)
    terminals = len(layout.terminals)
    controls = layout.devices[: layout.regulators.stop]
    set_bar = setpoints[:, PRESSURE]
    held = ~np.isnan(set_bar)
    _require_pressure_reference(network, held[:terminals], setpoints[:terminals, FLOW])

    # Crossing a control is made far, so that each node takes the set point of its own side.
    distance = np.ones(len(network.link))
    distance[controls[held[terminals:]]] = len(network.link)
    nodes = len(network.node)
    graph = coo_array((distance, (network.link_from, network.link_to)), shape=(nodes, nodes))
    held_nodes = np.r_[layout.terminals, network.link_to[controls]][held]
    *_, nearest = dijkstra(graph, False, held_nodes, return_predecessors=True, min_only=True)
    held_bar = np.full(nodes + 1, laws.LOWEST_BAR)
    held_bar[held_nodes[::-1]] = set_bar[held][::-1]
    node_bar = held_bar[np.where(nearest < 0, nodes, nearest)]

    p = np.empty(grid.points)
    p[grid.link_to[: grid.cells]] = node_bar[network.link_to[layout.pipes]][grid.pipes.of_cell]
    p[:nodes] = node_bar
    rho, q = densities(grid, p), np.zeros(grid.flows)
    # A walking pace in every pipe gives friction a slope to start from.
    q[: grid.cells] = grid.pipes.area_m2[grid.pipes.of_cell] * rho[grid.link_from[: grid.cells]]
    return State(p, rho, q)


def _require_pressure_reference(network: Network, held: np.ndarray, flow: np.ndarray) -> None:
    layout = layout_of(network)
    part = network.components(np.arange(len(network.link)))[layout.terminals]
    adrift = ~np.isin(part, part[held]) & (flow > 0)
    if adrift.any() or not held.any():
        names = name_some(layout.terminal_ids[adrift if adrift.any() else layout.sources])
        raise InputError(
            f"nothing fixes the pressure around {names}: give one source a set_pressure_bar "
            "in the first row, or give a state to start from"
        )
