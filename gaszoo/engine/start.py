"""The state to start a run from, out of what is known at the nodes and the pipes' ends."""

import math

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.elements.pipe import CLIMB, friction_in
from gaszoo.engine.density import gas_at
from gaszoo.engine.grid import Grid
from gaszoo.engine.rows import offsets_in
from gaszoo.engine.run import run
from gaszoo.engine.spread import spread_over_nodes
from gaszoo.engine.state import Snapshot
from gaszoo.jit import in_place_kernel, inner
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network


def is_complete(network: Network, rows: np.ndarray) -> bool:
    """Whether these rows give every pressure and every pipe's flows."""
    return not np.isnan(rows[:, : layout_of(network).outflow.stop]).any()


def snapshots_from_rows(
    network: Network, grid: Grid, rows: np.ndarray, gas: np.ndarray | None = None
) -> Snapshot:
    """From complete rows [..., S], and their `gas` if they have any. Other flows may be NaN."""
    layout = layout_of(network)
    flat = np.ascontiguousarray(rows.reshape(-1, layout.states), dtype=float)
    place_bar = np.empty((len(flat), grid.places))
    place_bar[:, : grid.nodes] = flat[:, layout.pressure]
    cell_flow = np.empty((len(flat), grid.cells))
    gas = np.zeros((len(flat), 0)) if gas is None else np.array(gas.reshape(len(flat), -1))
    _fill_pipes(grid, flat, gas, place_bar, cell_flow)
    device_flow = flat[:, layout.device_flow][:, : layout.joints.start]
    equipment_flow = np.hstack([flat[:, layout.terminal_flow], device_flow])
    equipment_flow[np.isnan(equipment_flow)] = 0.0
    inventory_kg = flat[:, layout.inventory]
    inventory_kg = np.where(
        np.isnan(inventory_kg), grid.equipment.stated_inventory_kg, inventory_kg
    )
    working_kg = network.node["working_gas_kg"][layout.terminals[layout.storages]]
    parts = place_bar, cell_flow, equipment_flow, inventory_kg.clip(0, working_kg), gas
    return Snapshot(*(part.reshape(*rows.shape[:-1], part.shape[1]) for part in parts))


@in_place_kernel
def _fill_pipes(
    grid: Grid, rows: np.ndarray, gas: np.ndarray, place_bar: np.ndarray, cell_flow: np.ndarray
) -> None:
    """Flow along each pipe is a line, and squared pressure the cubic with the right end slopes."""
    lanes = grid.lanes
    cells = len(lanes.pipe_of_cell)
    for row in range(len(rows)):
        offsets = offsets_in(grid, rows[row])
        for lane in range(len(lanes.pipe)):
            count = lanes.cell_count[lane]
            inflow = rows[row, offsets.inflow + lanes.pipe[lane]]
            outflow = rows[row, offsets.outflow + lanes.pipe[lane]]
            for layer in range(count):
                cell = np.int64(lanes.layer_start[layer]) + lane
                cell_flow[row, cell] = inflow + (layer + 0.5) / count * (outflow - inflow)
            if count == 1:
                continue
            from_bar = rows[row, lanes.end_place[lane]]
            to_bar = rows[row, lanes.end_place[cells + lanes.last_cell[lane]]]
            rise = to_bar**2 - from_bar**2
            from_factor = gas[row, lane] if gas.shape[1] else 1.0
            to_factor = gas[row, cells + lanes.last_cell[lane]] if gas.shape[1] else 1.0
            from_rise = squared_rise_per_cell(grid, lane, from_bar, inflow, from_factor)
            from_bend = count * from_rise - rise
            to_bend = count * squared_rise_per_cell(grid, lane, to_bar, outflow, to_factor) - rise
            for layer in range(1, count):
                along = layer / count
                line = from_bar**2 + along * rise
                bulge = along * (1 - along) * ((1 - along) * from_bend - along * to_bend)
                squared = line + min(max(bulge, -0.5 * line), 0.5 * line)
                cut = lanes.end_place[np.int64(lanes.layer_start[layer]) + lane]
                place_bar[row, cut] = math.sqrt(squared)


@inner
def squared_rise_per_cell(grid: Grid, cell: int, bar: float, flow: float, factor: float) -> float:
    """By the momentum equation without inertia."""
    density = gas_at(grid.curve, bar, factor).density
    friction = friction_in(grid.coefficients, cell, flow).force
    return -2 * bar * (friction / density + density * grid.coefficients[CLIMB, cell])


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
