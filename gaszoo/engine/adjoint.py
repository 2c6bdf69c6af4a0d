"""The gradient through a solved step, by one transposed solve.

A name that starts with `by_` is the gradient of the final result by what follows.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import CHANNELS, NO_LIMIT
from gaszoo.elements.piece import NO_DRIVER, QUICK
from gaszoo.elements.pipe import CLIMB, END_VOLUME_M3, INERTIA, mean_density, pull_back_friction
from gaszoo.elements.station import FUEL_KG_PER_KJ
from gaszoo.engine import linear
from gaszoo.engine.fuel import pull_back_fuel
from gaszoo.engine.grid import Grid
from gaszoo.engine.inventory import limit_storage, pull_back_count, pull_back_limits
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, Step, set_all
from gaszoo.engine.tangent import (
    Tangent,
    linearise_and_factor,
    linearise_equipment,
    piece_at,
    side_at,
)
from gaszoo.jit import inner, spliced, streaming

# Each pass carries the gradient once more through the fuel, which shrinks it a hundredfold.
_PASSES_WITH_FUEL = 4
_NUDGE = 1e-6


class ByStep(NamedTuple):
    """The gradients by what a step was given."""

    past: State
    settings: np.ndarray  # [equipment, settings]
    coefficients: np.ndarray  # [coefficient, cell]


@inner
def linearise_solution(system: System, step: Step, state: State, tangent: Tangent) -> None:
    """Make the tangent that `pull_back` needs. That is cheaper than to have kept it."""
    storages = system.grid.equipment.storages
    limit_storage(storages, step.settings, step.past.inventory_kg, step.rate_per_s)
    linearise_equipment(system, step, state, tangent, QUICK)
    linearise_and_factor(system, step, state, tangent)


@inner
def pull_back(
    system: System, step: Step, state: State, tangent: Tangent, by_state: State, by: ByStep
) -> None:
    """Add to `by` what `by_state` means for the step's inputs, and clear `by_state`."""
    storages = system.grid.equipment.storages
    pull_back_count(storages, step, by_state, by.past)
    for _ in range(_PASSES_WITH_FUEL if len(state.fuel_kg_s) else 1):
        _pull_back_solve(system, step, state, tangent, by_state, by)
        pull_back_fuel(system, step, state, tangent.change.points, by_state, by.settings)
    pull_back_limits(storages, step, by.settings, by.past)
    clear(by_state)


@spliced
def _pull_back_solve(
    system: System, step: Step, state: State, tangent: Tangent, by_state: State, by: ByStep
) -> None:
    """With the fuel held. It leaves the gradient by the gas supplied in `tangent.change`."""
    links = system.reduced.equipment
    by_supply = tangent.change  # by pressure at first, and after the solve by gas supplied there
    _gather_cells(tangent, by_state)
    for point in range(len(by_supply.points)):
        by_supply.points[point] = by_state.point_bar[point]
    for number in range(len(links.place)):
        by_flow = by_state.equipment_flow[number]
        by_supply.points[links.from_point[number]] += tangent.equipment.per_from[number] * by_flow
        by_supply.points[links.to_point[number]] -= tangent.equipment.per_to[number] * by_flow
    linear.substitute(system, tangent.matrix, by_supply, True)

    _pull_back_cells(system.grid, step, state, tangent, by_state.cell_flow, by)
    for point in range(len(by_supply.points)):
        by.past.point_bar[point] += system.reduced.anchor[point] * by_supply.points[point]
    for number in range(len(links.place)):
        by_forced = by_state.equipment_flow[number] + by_supply.points[links.to_point[number]]
        if number >= system.grid.equipment.terminals:
            by_forced -= by_supply.points[links.from_point[number]]
        piece = piece_at(system, step, state, number, QUICK)
        if piece.driver > NO_DRIVER:
            by.settings[number, piece.driver] += by_forced * piece.per_driver
        elif piece.driver < NO_DRIVER:
            _pull_back_several(system, step, state, number, by_forced, by.settings[number])
    _clear_hydraulics(by_state)


@inner
def _pull_back_several(
    system: System, step: Step, state: State, number: int, by_flow: float, by_settings: np.ndarray
) -> None:
    """By differences, for a piece that several of a station's settings decide."""
    settings = step.settings[number]
    piece = piece_at(system, step, state, number, QUICK)
    for setting in range(CHANNELS, FUEL_KG_PER_KJ):
        stated = settings[setting]
        if 0 < stated < NO_LIMIT:
            settings[setting] = stated * (1 + _NUDGE)
            nudged = piece_at(system, step, state, number, QUICK)
            settings[setting] = stated
            if nudged.driver == piece.driver:
                by_settings[setting] += by_flow * (nudged.flow - piece.flow) / (stated * _NUDGE)


@inner
def clear(by_state: State) -> None:
    _clear_hydraulics(by_state)
    set_all(by_state.inventory_kg, 0.0)
    set_all(by_state.fuel_kg_s, 0.0)


@inner
def _clear_hydraulics(by_state: State) -> None:
    set_all(by_state.point_bar, 0.0)
    set_all(by_state.end_density, 0.0)
    set_all(by_state.cell_flow, 0.0)
    set_all(by_state.equipment_flow, 0.0)


@streaming
def _gather_cells(tangent: Tangent, by_state: State) -> None:
    cells = len(by_state.cell_flow)
    for cell in range(cells):
        far = np.uint64(cells + cell)
        by_flow = by_state.cell_flow[cell]
        by_inlet = by_state.end_density[cell] * tangent.density_per_bar[cell]
        by_outlet = by_state.end_density[far] * tangent.density_per_bar[far]
        tangent.change.ends[cell] = by_inlet + tangent.matrix.cells.per_from[cell] * by_flow
        tangent.change.ends[far] = by_outlet - tangent.matrix.cells.per_to[cell] * by_flow


@streaming
def _pull_back_cells(
    grid: Grid, step: Step, state: State, tangent: Tangent, by_flow: np.ndarray, by: ByStep
) -> None:
    cells = len(by_flow)
    by_supply = tangent.change.ends
    rate_per_s = step.rate_per_s
    for cell in range(cells):
        far = np.uint64(cells + cell)
        storing_m3_s = grid.coefficients[END_VOLUME_M3, cell] * rate_per_s
        by.past.end_density[cell] += by_supply[cell] * storing_m3_s
        by.past.end_density[far] += by_supply[far] * storing_m3_s
        at_inlet = by_supply[cell] * (state.end_density[cell] - step.past.end_density[cell])
        at_outlet = by_supply[far] * (state.end_density[far] - step.past.end_density[far])
        by.coefficients[END_VOLUME_M3, cell] -= rate_per_s * (at_inlet + at_outlet)
    for cell in range(cells):
        far = np.uint64(cells + cell)
        by_force = (by_flow[cell] + by_supply[far] - by_supply[cell]) * tangent.yielding[cell]
        density = mean_density(side_at(state, tangent, cell), side_at(state, tangent, far))
        by_speeding = -by_force * density * rate_per_s
        speedup = state.cell_flow[cell] - step.past.cell_flow[cell]
        by.past.cell_flow[cell] -= by_speeding * grid.coefficients[INERTIA, cell]
        by.coefficients[INERTIA, cell] += by_speeding * speedup
        by.coefficients[CLIMB, cell] -= by_force * density * density
        flow = state.cell_flow[cell]
        pull_back_friction(grid.coefficients, cell, flow, -by_force, 0.0, by.coefficients)
