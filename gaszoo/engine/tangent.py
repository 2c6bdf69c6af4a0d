"""A step's equations, linearised at a state and factored."""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.catalogue import apply_law
from gaszoo.elements.leak import escape
from gaszoo.elements.piece import Piece, Port, Side
from gaszoo.elements.pipe import END_VOLUME_M3, cell_tangent
from gaszoo.elements.valve import VALVE_KG_S_PER_BAR
from gaszoo.engine import linear
from gaszoo.engine.density import denser, gas_at
from gaszoo.engine.elimination import couple
from gaszoo.engine.fuel import drawn_fuel, fuel_point
from gaszoo.engine.grid import Grid
from gaszoo.engine.linear import Conductances, Field, Matrix
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, Step, factors_in, node_factor, set_all
from gaszoo.jit import Index, formula, inner, streaming


class Tangent(NamedTuple):
    """Room for one linearisation. Its flows are those at unchanged pressures."""

    matrix: Matrix
    change: Field  # the surplus in kg/s, which the solve turns into the change in bar
    density_per_bar: np.ndarray  # per end
    cell_flow: np.ndarray
    yielding: np.ndarray
    missed_per_step_squared: np.ndarray
    equipment_flow: np.ndarray
    equipment: Conductances


def new_tangent(system: System) -> Tangent:
    cells = system.grid.cells
    equipment = len(system.grid.equipment.law)
    return Tangent(
        matrix=linear.new_matrix(system),
        change=linear.new_field(system),
        density_per_bar=np.zeros(2 * cells),
        cell_flow=np.zeros(cells),
        yielding=np.zeros(cells),
        missed_per_step_squared=np.zeros(cells),
        equipment_flow=np.zeros(equipment),
        equipment=linear.new_conductances(equipment),
    )


@formula
def piece_of(
    system: System,
    step: Step,
    number: int,
    inlet_bar: float,
    outlet_bar: float,
    flow: float,
    stage: int,
) -> Piece:
    """The condition that binds one piece of equipment at these pressures and this flow."""
    grid = system.grid
    equipment = grid.equipment
    if number < equipment.terminals:
        # No terminal's law reads the density.
        side = Side(outlet_bar, 0.0, 0.0)
        port = Port(side, side, flow, True, stage, equipment.machines)
    else:
        inlet_factor = node_factor(grid, step.factors, equipment.inlet_node[number])
        outlet_factor = node_factor(grid, step.factors, equipment.outlet_node[number])
        inlet = gas_at(grid.curve, inlet_bar, inlet_factor)
        outlet = gas_at(grid.curve, outlet_bar, outlet_factor)
        is_on = step.on[number - equipment.terminals]
        port = Port(inlet, outlet, flow, is_on, stage, equipment.machines)
    return apply_law(equipment.law[number], port, step.settings[number])


@formula
def piece_at(system: System, step: Step, state: State, number: int, stage: int) -> Piece:
    links = system.reduced.equipment
    inlet_bar = state.point_bar[links.from_point[number]]
    outlet_bar = state.point_bar[links.to_point[number]]
    flow = state.equipment_flow[number]
    return piece_of(system, step, number, inlet_bar, outlet_bar, flow, stage)


@inner
def linearise_equipment(
    system: System, step: Step, state: State, tangent: Tangent, stage: int
) -> float:
    """Returns the largest slack in bar, which is zero once every control has settled."""
    largest_bar = 0.0
    for number in range(len(state.equipment_flow)):
        piece = piece_at(system, step, state, number, stage)
        tangent.equipment_flow[number] = piece.flow
        tangent.equipment.per_from[number] = piece.per_from
        tangent.equipment.per_to[number] = piece.per_to
        if abs(piece.slack_bar) > largest_bar:
            largest_bar = abs(piece.slack_bar)
    return largest_bar


@inner
def linearise_and_factor(system: System, step: Step, state: State, tangent: Tangent) -> None:
    """All but `linearise_equipment`, which comes first. It leaves the surplus in `change`."""
    reduced = system.reduced
    matrix = tangent.matrix
    surplus = tangent.change.points
    if len(step.factors):
        _linearise_cells_of_carried_gas(system.grid, step, state, tangent)
    else:
        _linearise_cells(system.grid, step, state, tangent)
    set_all(matrix.coupling, 0.0)
    for point in range(len(surplus)):
        drift_bar = state.point_bar[point] - step.past.point_bar[point]
        matrix.excess.points[point] = reduced.anchor[point]
        surplus[point] = -reduced.anchor[point] * drift_bar
    for node in range(len(step.leaks)):
        leaking = reduced.point_of_node[node]
        lost = escape(step.leaks[node], state.point_bar[leaking], system.grid.node_air_bar[node])
        matrix.excess.points[leaking] += lost.per_bar
        surplus[leaking] -= lost.kg_s
    for burner in range(len(state.fuel_kg_s)):
        burnt = drawn_fuel(system, state, burner)
        matrix.excess.points[fuel_point(system, burner)] += burnt.per_bar
        surplus[fuel_point(system, burner)] -= burnt.kg_s

    links = reduced.equipment
    conductances = tangent.equipment
    for number in range(len(links.place)):
        flow = tangent.equipment_flow[number]
        if number < system.grid.equipment.terminals:
            matrix.excess.points[links.to_point[number]] += conductances.per_to[number]
            surplus[links.to_point[number]] += flow
        elif links.from_point[number] != links.to_point[number]:
            place = links.place[number]
            couple(
                matrix.coupling, place, conductances.per_from[number], conductances.per_to[number]
            )
            surplus[links.from_point[number]] -= flow
            surplus[links.to_point[number]] += flow

    valves = reduced.valves
    for valve in range(len(valves.place)):
        conductance = VALVE_KG_S_PER_BAR * step.on[reduced.valve_device[valve]]
        drop_bar = (
            state.point_bar[valves.from_point[valve]] - state.point_bar[valves.to_point[valve]]
        )
        couple(matrix.coupling, valves.place[valve], conductance, conductance)
        surplus[valves.from_point[valve]] -= conductance * drop_bar
        surplus[valves.to_point[valve]] += conductance * drop_bar
    linear.factor(system, matrix)


@streaming
def _linearise_cells(grid: Grid, step: Step, state: State, tangent: Tangent) -> None:
    cells = len(state.cell_flow)
    for cell in range(cells):
        inlet = gas_at(grid.curve, state.end_bar[cell], 1.0)
        outlet = gas_at(grid.curve, state.end_bar[np.uint64(cells + cell)], 1.0)
        _linearise_cell(grid, step, state, tangent, cell, (inlet, outlet), (inlet, outlet))


@streaming
def _linearise_cells_of_carried_gas(grid: Grid, step: Step, state: State, tangent: Tangent) -> None:
    """Each end stores its own gas, while their mean moves between them."""
    cells = len(state.cell_flow)
    factors = factors_in(grid, step.factors)
    for cell in range(cells):
        far = np.uint64(cells + cell)
        inlet = gas_at(grid.curve, state.end_bar[cell], 1.0)
        outlet = gas_at(grid.curve, state.end_bar[far], 1.0)
        stored = (
            _as_stored(inlet, factors.scale[cell], factors.offset[cell]),
            _as_stored(outlet, factors.scale[far], factors.offset[far]),
        )
        moving = denser(inlet, factors.cell[cell]), denser(outlet, factors.cell[cell])
        _linearise_cell(grid, step, state, tangent, cell, stored, moving)


@formula
def _as_stored(own: Side, scale: float, offset: float) -> Side:
    return Side(own.bar, scale * own.density + offset, scale * own.density_per_bar)


@formula
def _linearise_cell(
    grid: Grid,
    step: Step,
    state: State,
    tangent: Tangent,
    cell: int,
    stored: tuple[Side, Side],
    moving: tuple[Side, Side],
) -> None:
    far = np.uint64(len(state.cell_flow) + cell)
    inlet, outlet = stored
    state.end_density[cell] = inlet.density
    state.end_density[far] = outlet.density
    tangent.density_per_bar[cell] = inlet.density_per_bar
    tangent.density_per_bar[far] = outlet.density_per_bar

    law = cell_tangent(
        grid.coefficients,
        cell,
        moving[0],
        moving[1],
        state.cell_flow[cell],
        step.past.cell_flow[cell],
        step.rate_per_s,
    )
    tangent.cell_flow[cell] = law.flow
    tangent.matrix.cells.per_from[cell] = law.per_from
    tangent.matrix.cells.per_to[cell] = law.per_to
    tangent.yielding[cell] = law.yielding
    tangent.missed_per_step_squared[cell] = law.missed_per_step_squared

    storing_m3_s = grid.coefficients[END_VOLUME_M3, cell] * step.rate_per_s
    stored_at_inlet = storing_m3_s * (inlet.density - step.past.end_density[cell])
    stored_at_outlet = storing_m3_s * (outlet.density - step.past.end_density[far])
    tangent.matrix.excess.ends[cell] = storing_m3_s * inlet.density_per_bar
    tangent.matrix.excess.ends[far] = storing_m3_s * outlet.density_per_bar
    tangent.change.ends[cell] = -law.flow - stored_at_inlet
    tangent.change.ends[far] = law.flow - stored_at_outlet


@formula
def side_at(state: State, tangent: Tangent, end: Index) -> Side:
    return Side(state.end_bar[end], state.end_density[end], tangent.density_per_bar[end])
