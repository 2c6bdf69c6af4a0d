"""A network's state: as a step holds it, and in the form that any system can start from."""

from typing import NamedTuple

import numpy as np

from gaszoo.engine.density import gas_at
from gaszoo.engine.grid import Grid
from gaszoo.engine.reduction import System
from gaszoo.jit import formula, in_place_kernel, inner, streaming


class State(NamedTuple):
    """Pressures are in bar, densities in kg/m3 and flows in kg/s."""

    point_bar: np.ndarray
    end_bar: np.ndarray
    end_density: np.ndarray
    cell_flow: np.ndarray
    equipment_flow: np.ndarray
    inventory_kg: np.ndarray  # per storage site
    fuel_kg_s: np.ndarray  # per compressor that burns gas
    gas: np.ndarray  # as in a snapshot. Only a row has it, and a solve leaves it alone.


class Snapshot(NamedTuple):
    """A state that does not depend on which nodes are merged."""

    place_bar: np.ndarray
    cell_flow: np.ndarray
    equipment_flow: np.ndarray  # only a first guess
    inventory_kg: np.ndarray
    # The carried gas, if any: each end's density over the own gas's, then [spots, channels].
    gas: np.ndarray = np.zeros(0)


class Factors(NamedTuple):
    """What the carried gas does to a step. Each part compares it with the network's own gas."""

    scale: np.ndarray  # per end: its density is scale * the own gas's + offset
    offset: np.ndarray
    cell: np.ndarray  # on the density of the gas that moves through a cell
    node: np.ndarray  # on the density that equipment sees
    terminal: np.ndarray  # on a commanded flow that counts volume or energy


def factors_size(grid: Grid) -> int:
    return 5 * grid.cells + grid.nodes + grid.equipment.terminals


@formula
def node_factor(grid: Grid, factors: np.ndarray, node: int) -> float:
    """The density that equipment sees at a node, over the own gas's. `factors` may be empty."""
    return factors_in(grid, factors).node[node] if len(factors) else 1.0


@formula
def factors_in(grid: Grid, flat: np.ndarray) -> Factors:
    cells = len(grid.lanes.pipe_of_cell)
    return Factors(
        flat[: 2 * cells],
        flat[2 * cells : 4 * cells],
        flat[4 * cells : 5 * cells],
        flat[5 * cells : 5 * cells + grid.nodes],
        flat[5 * cells + grid.nodes :],
    )


class Step(NamedTuple):
    """What one implicit step solves, with `rate_per_s` zero for a steady state:

    volume * rate * (density - past density) = net inflow     at every point and cut
    d flow / dt = rate * (flow - past flow)                   in every cell
    """

    past: State
    rate_per_s: float
    settings: np.ndarray  # [equipment, settings]
    on: np.ndarray  # [devices]
    leaks: np.ndarray  # [nodes], or empty
    factors: np.ndarray  # `Factors` in one array, or empty


def new_states(system: System, *cases: int, gas_size: int = 0) -> State:
    """Room for one state, or for a batch of them."""
    cells = system.grid.cells
    return State(
        point_bar=np.zeros((*cases, len(system.reduced.anchor))),
        end_bar=np.zeros((*cases, 2 * cells)),
        end_density=np.zeros((*cases, 2 * cells)),
        cell_flow=np.zeros((*cases, cells)),
        equipment_flow=np.zeros((*cases, len(system.grid.equipment.law))),
        inventory_kg=np.zeros((*cases, len(system.grid.equipment.storages))),
        fuel_kg_s=np.zeros((*cases, len(system.grid.equipment.burners))),
        gas=np.zeros((*cases, gas_size)),
    )


def state_of(system: System, snapshot: Snapshot) -> State:
    state = new_states(system, gas_size=len(snapshot.gas))
    _load(system, snapshot, state)
    return state


def snapshot_of(system: System, state: State) -> Snapshot:
    """Of one state, or of a batch."""
    nodes = state.point_bar[..., system.reduced.point_of_node]
    cuts = state.end_bar[..., len(system.grid.lanes.pipe) : system.grid.cells]
    place_bar = np.ascontiguousarray(np.concatenate([nodes, cuts], axis=-1))
    return Snapshot(
        place_bar,
        state.cell_flow.copy(),
        state.equipment_flow.copy(),
        state.inventory_kg.copy(),
        state.gas.copy(),
    )


@inner
def load(system: System, snapshot: Snapshot, state: State) -> None:
    """Each pipe keeps the gas that it has, even where a valve is about to join it to another."""
    grid = system.grid
    for node in range(grid.nodes):
        state.point_bar[system.reduced.point_of_node[node]] = snapshot.place_bar[node]
    for end in range(len(state.end_bar)):
        state.end_bar[end] = snapshot.place_bar[grid.lanes.end_place[end]]
    _set_densities(grid, state.end_bar, state.end_density)
    copy_into(state.gas, snapshot.gas)
    for end in range(len(state.end_bar) if len(state.gas) else 0):
        state.end_density[end] *= state.gas[end]
    copy_into(state.cell_flow, snapshot.cell_flow)
    copy_into(state.equipment_flow, snapshot.equipment_flow)
    copy_into(state.inventory_kg, snapshot.inventory_kg)


_load = in_place_kernel(load)


@inner
def pull_back_load(system: System, state: State, by_state: State, by_snapshot: Snapshot) -> None:
    """Add what the gradient by a loaded state means for its snapshot. This uses up `by_state`."""
    grid = system.grid
    # Of the nodes that share a point, the last one gave its pressure.
    for node in range(grid.nodes - 1, -1, -1):
        point = system.reduced.point_of_node[node]
        by_snapshot.place_bar[node] += by_state.point_bar[point]
        by_state.point_bar[point] = 0.0
    for end in range(len(state.end_bar)):
        gas = gas_at(grid.curve, state.end_bar[end], state.gas[end] if len(state.gas) else 1.0)
        by_bar = by_state.end_density[end] * gas.density_per_bar
        by_snapshot.place_bar[grid.lanes.end_place[end]] += by_bar
    copy_into(by_snapshot.cell_flow, by_state.cell_flow)
    copy_into(by_snapshot.inventory_kg, by_state.inventory_kg)


@streaming
def _set_densities(grid: Grid, end_bar: np.ndarray, end_density: np.ndarray) -> None:
    for end in range(len(end_bar)):
        end_density[end] = gas_at(grid.curve, end_bar[end], 1.0).density


@inner
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """Many times faster, to run and to compile, than numba's `target[:] = source`."""
    for index in range(len(target)):
        target[index] = source[index]


@inner
def set_all(target: np.ndarray, value: float) -> None:
    for index in range(len(target)):
        target[index] = value


@inner
def copy_state(target: State, source: State) -> None:
    copy_into(target.point_bar, source.point_bar)
    copy_into(target.end_bar, source.end_bar)
    copy_into(target.end_density, source.end_density)
    copy_into(target.cell_flow, source.cell_flow)
    copy_into(target.equipment_flow, source.equipment_flow)
    copy_into(target.inventory_kg, source.inventory_kg)
    copy_into(target.fuel_kg_s, source.fuel_kg_s)
