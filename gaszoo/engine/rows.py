"""A state as one row in the order of `Layout`, and the gradient of that."""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.pipe import END_VOLUME_M3
from gaszoo.engine.fuel import drawn_fuel
from gaszoo.engine.grid import Grid
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, Step, copy_into, set_all
from gaszoo.jit import Index, formula, inner


class Offsets(NamedTuple):
    """Where each part of a row starts. The pressures start it."""

    inflow: int
    outflow: int
    linepack: int
    inventory: int
    fuel: int
    device_flow: int
    terminal_flow: int


@inner
def offsets_in(grid: Grid, row: np.ndarray) -> Offsets:
    pipes = len(grid.lanes.pipe)
    fuel = grid.nodes + 3 * pipes + len(grid.equipment.storages)
    return Offsets(
        grid.nodes,
        grid.nodes + pipes,
        grid.nodes + 2 * pipes,
        grid.nodes + 3 * pipes,
        fuel,
        fuel + len(grid.equipment.burners),
        len(row) - grid.equipment.terminals,
    )


@formula
def stored_kg_s(grid: Grid, step: Step, state: State, cell: int, end: Index) -> float:
    """How fast one end of a cell gains gas."""
    gain = state.end_density[end] - step.past.end_density[end]
    return grid.coefficients[END_VOLUME_M3, cell] * step.rate_per_s * gain


@inner
def record(system: System, step: Step, state: State, row: np.ndarray) -> None:
    """Write all but the flows through valves and short pipes, which `joints` fills in."""
    record_flows(system, step, state, row)
    grid = system.grid
    cells = len(state.cell_flow)
    offsets = offsets_in(grid, row)
    linepack = row[offsets.linepack : offsets.inventory]
    set_all(linepack, 0.0)
    for cell in range(cells):
        densities = state.end_density[cell] + state.end_density[cells + cell]
        linepack[grid.lanes.pipe_of_cell[cell]] += (
            grid.coefficients[END_VOLUME_M3, cell] * densities
        )


@inner
def record_flows(system: System, step: Step, state: State, row: np.ndarray) -> None:
    """`record` without the line pack, which alone takes every cell."""
    grid = system.grid
    lanes = grid.lanes
    cells = len(state.cell_flow)
    offsets = offsets_in(grid, row)
    for node in range(grid.nodes):
        row[node] = state.point_bar[system.reduced.point_of_node[node]]

    inflow = row[offsets.inflow :]
    outflow = row[offsets.outflow :]
    for lane in range(len(lanes.pipe)):
        last = lanes.last_cell[lane]
        at_inlet = stored_kg_s(grid, step, state, lane, lane)
        at_outlet = stored_kg_s(grid, step, state, last, cells + last)
        inflow[lanes.pipe[lane]] = state.cell_flow[lane] + at_inlet
        outflow[lanes.pipe[lane]] = state.cell_flow[last] - at_outlet

    copy_into(row[offsets.inventory : offsets.fuel], state.inventory_kg)
    for burner in range(len(state.fuel_kg_s)):
        row[offsets.fuel + burner] = drawn_fuel(system, state, burner).kg_s
    device_flow = state.equipment_flow[grid.equipment.terminals :]
    copy_into(row[offsets.device_flow : offsets.device_flow + len(device_flow)], device_flow)
    copy_into(row[offsets.terminal_flow :], state.equipment_flow)


@inner
def pull_back_record(
    system: System,
    state: State,
    by_row: np.ndarray,
    by_state: State,
    by_stored: np.ndarray,
    by_coefficients: np.ndarray,
) -> None:
    """Add what `by_row` means for the state, and for `stored_kg_s` at each end."""
    grid = system.grid
    lanes = grid.lanes
    cells = len(state.cell_flow)
    offsets = offsets_in(grid, by_row)
    for node in range(grid.nodes):
        by_state.point_bar[system.reduced.point_of_node[node]] += by_row[node]

    for lane in range(len(lanes.pipe)):
        last = lanes.last_cell[lane]
        by_inflow = by_row[offsets.inflow + lanes.pipe[lane]]
        by_outflow = by_row[offsets.outflow + lanes.pipe[lane]]
        by_state.cell_flow[lane] += by_inflow
        by_state.cell_flow[last] += by_outflow
        by_stored[lane] += by_inflow
        by_stored[cells + last] -= by_outflow

    for cell in range(cells):
        by_linepack = by_row[offsets.linepack + lanes.pipe_of_cell[cell]]
        by_density = by_linepack * grid.coefficients[END_VOLUME_M3, cell]
        by_state.end_density[cell] += by_density
        by_state.end_density[cells + cell] += by_density
        densities = state.end_density[cell] + state.end_density[cells + cell]
        by_coefficients[END_VOLUME_M3, cell] += by_linepack * densities

    for site in range(len(state.inventory_kg)):
        by_state.inventory_kg[site] += by_row[offsets.inventory + site]
    for burner in range(len(state.fuel_kg_s)):
        by_state.fuel_kg_s[burner] += by_row[offsets.fuel + burner]
    terminals = grid.equipment.terminals
    for number in range(len(state.equipment_flow)):
        first = offsets.terminal_flow if number < terminals else offsets.device_flow - terminals
        by_state.equipment_flow[number] += by_row[first + number]
