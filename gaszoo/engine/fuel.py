"""The gas that compressors' drives burn, which leaves the network as a leak does.

Fuel is a few thousandths of a station's flow. So a step is solved with it held, and again while
it moves, and the gradient goes back the same way.
"""

import numpy as np

from gaszoo.elements import station
from gaszoo.elements.leak import Escape, escape
from gaszoo.elements.piece import Side
from gaszoo.elements.station import duty_of, is_idle, nudged, nudged_flow
from gaszoo.engine.density import gas_at
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, Step, node_factor
from gaszoo.jit import formula, inner

_NUDGE = 1e-6


@formula
def _sides(system: System, step: Step, state: State, number: int) -> tuple[Side, Side]:
    grid = system.grid
    links = system.reduced.equipment
    inlet_factor = node_factor(grid, step.factors, grid.equipment.inlet_node[number])
    outlet_factor = node_factor(grid, step.factors, grid.equipment.outlet_node[number])
    return (
        gas_at(grid.curve, state.point_bar[links.from_point[number]], inlet_factor),
        gas_at(grid.curve, state.point_bar[links.to_point[number]], outlet_factor),
    )


@inner
def _burnt_kg_s(
    settings: np.ndarray, machines: np.ndarray, inlet: Side, outlet: Side, flow: float
) -> float:
    if is_idle(settings, inlet.bar, outlet.bar, flow):
        return 0.0
    duty = duty_of(settings, machines, inlet, outlet, flow)
    return duty.fuel_kw * settings[station.FUEL_KG_PER_KJ]


@inner
def refuel(system: System, step: Step, state: State, tolerance: float) -> bool:
    """Bring the state's fuel to within this share of what it needs. Returns whether any moved."""
    equipment = system.grid.equipment
    has_moved = False
    for burner in range(len(equipment.burners)):
        number = equipment.burners[burner]
        needed_kg_s = 0.0
        if step.on[number - equipment.terminals]:
            inlet, outlet = _sides(system, step, state, number)
            flow = state.equipment_flow[number]
            needed_kg_s = _burnt_kg_s(
                step.settings[number], equipment.machines, inlet, outlet, flow
            )
        if not abs(needed_kg_s - state.fuel_kg_s[burner]) <= tolerance * needed_kg_s:
            state.fuel_kg_s[burner] = needed_kg_s
            has_moved = True
    return has_moved


@formula
def fuel_point(system: System, burner: int) -> int:
    return system.reduced.point_of_node[system.grid.equipment.fuel_node[burner]]


@formula
def drawn_fuel(system: System, state: State, burner: int) -> Escape:
    """A drive gets its fuel for as long as there is pressure."""
    air_bar = system.grid.node_air_bar[system.grid.equipment.fuel_node[burner]]
    return escape(state.fuel_kg_s[burner], state.point_bar[fuel_point(system, burner)], air_bar)


@inner
def pull_back_fuel(
    system: System,
    step: Step,
    state: State,
    by_supply: np.ndarray,
    by_state: State,
    by_settings: np.ndarray,
) -> None:
    """Move the gradient by the fuel, and by the gas supplied at its points, to what sets it."""
    equipment = system.grid.equipment
    machines = equipment.machines
    links = system.reduced.equipment
    for burner in range(len(equipment.burners)):
        by_fuel = by_state.fuel_kg_s[burner] - by_supply[fuel_point(system, burner)]
        by_state.fuel_kg_s[burner] = 0.0
        if state.fuel_kg_s[burner] == 0:
            continue
        number = equipment.burners[burner]
        settings = step.settings[number]
        inlet, outlet = _sides(system, step, state, number)
        flow = state.equipment_flow[number]
        burnt = _burnt_kg_s(settings, machines, inlet, outlet, flow)

        rise = _burnt_kg_s(settings, machines, nudged(inlet), outlet, flow) - burnt
        per_inlet = rise / (nudged(inlet).bar - inlet.bar)
        by_state.point_bar[links.from_point[number]] += by_fuel * per_inlet
        rise = _burnt_kg_s(settings, machines, inlet, nudged(outlet), flow) - burnt
        per_outlet = rise / (nudged(outlet).bar - outlet.bar)
        by_state.point_bar[links.to_point[number]] += by_fuel * per_outlet
        rise = _burnt_kg_s(settings, machines, inlet, outlet, nudged_flow(flow)) - burnt
        by_state.equipment_flow[number] += by_fuel * rise / (nudged_flow(flow) - flow)

        for setting in range(station.EFFICIENCY, station.FUEL_KG_PER_KJ):
            stated = settings[setting]
            if stated > 0:
                settings[setting] = stated * (1 + _NUDGE)
                rise = _burnt_kg_s(settings, machines, inlet, outlet, flow) - burnt
                settings[setting] = stated
                by_settings[number, setting] += by_fuel * rise / (stated * _NUDGE)
