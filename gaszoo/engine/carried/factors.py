"""How the carried gas acts on the flow: the factors of a step, and a state's `gas`.

A step takes each end's density as `scale * own gas's + offset`. That is the gas's density at the
present pressure, with the slope of gas that has no time to lose its heat of compression. Without
that slope, the temperature would follow the pressure one step late, and pump up waves.
"""

import numpy as np

from gaszoo.elements.kind import FLOW
from gaszoo.engine.carried.carrier import Carrier, CarryRoom
from gaszoo.engine.carried.pipes import PA_PER_BAR, Pipe, height_at, pipe_of, retained
from gaszoo.engine.carried.table import blend_of, properties, properties_inline
from gaszoo.engine.density import gas_at
from gaszoo.engine.grid import Grid
from gaszoo.engine.rows import offsets_in
from gaszoo.engine.state import Factors, State, factors_in
from gaszoo.jit import Index, formula, inner, streaming
from gaszoo.network.tracers import BY_ENERGY, BY_VOLUME, HEAT, MOLES, SUMMATION

_MOST_STIFFENING = 0.6


@inner
def set_factors(
    grid: Grid, carrier: Carrier, room: CarryRoom, state: State, seconds: float
) -> float:
    """Set `room.factors` from `room.new`, for steps of about `seconds`.

    Returns the largest share by which an end's density in `state` is not that of its gas.
    """
    factors = factors_in(grid, room.factors)
    for number in range(len(carrier.pipe_nodes)):
        _average_over_ends(grid, carrier, room, number, seconds)
    misfit = _anchor(grid, state, factors, room.excess)

    equipment = grid.equipment
    for number in range(2 * equipment.terminals, 2 * len(equipment.law)):
        nodes = equipment.outlet_node if number % 2 else equipment.inlet_node
        node = nodes[number // 2]
        enthalpy = room.new[node, -1] - carrier.height_j_kg[node] if carrier.is_thermal else 0.0
        blend = blend_of(carrier.table, room.new, node)
        factors.node[node] = 1 / properties(carrier.table, blend, room.flows[node], enthalpy).swell
    return misfit


@formula
def _average_over_ends(
    grid: Grid, carrier: Carrier, room: CarryRoom, number: int, seconds: float
) -> None:
    """Leave each end's swell in `scale`, and in `offset` how that rises with pressure in a step."""
    slices = room.slices
    factors = factors_in(grid, room.factors)
    cells = np.uint64(len(factors.cell))
    pipe = pipe_of(grid, carrier, number)
    per_cell = carrier.slicing.per_cell[number]
    per_end = max(per_cell // 2, 1)
    share = 1 / per_end
    retention = 1.0
    for first in range(pipe.first, pipe.stop, per_end):
        swell = swelling = 0.0
        for at in range(first, first + per_end):
            spot = np.uint64(pipe.nodes + at)
            energy = room.new[spot, np.uint64(carrier.channels - 1)]
            enthalpy = energy - height_at(pipe, at) if carrier.is_thermal else 0.0
            blend = blend_of(carrier.table, room.new, spot)
            gas = properties_inline(carrier.table, blend, slices.bar[np.uint64(at)], enthalpy)
            m3_kg = slices.m3_kg[np.uint64(at)]
            swell += share * gas.swell
            swelling += share * (gas.swell_per_bar + gas.swell_per_j * PA_PER_BAR * m3_kg)
            if at == pipe.first and carrier.is_thermal:
                cooling_per_s = pipe.heat_w_m3_k * m3_kg * gas.kelvin_per_j
                retention = retained(
                    seconds * (cooling_per_s + _flushing_per_s(grid, room, pipe, number))
                )
        cell = np.uint64(carrier.slicing.cell[np.uint64(first)])
        along = carrier.slicing.along[np.uint64(first)]
        one = cell + cells if along > 0.5 else cell
        other = cell if along < 0.5 else cell + cells
        factors.scale[one] = factors.scale[other] = swell
        factors.offset[one] = factors.offset[other] = retention * swelling
    room.retention[number] = retention


@formula
def _flushing_per_s(grid: Grid, room: CarryRoom, pipe: Pipe, number: int) -> float:
    """How often new gas takes the place of all that a pipe holds."""
    offsets = offsets_in(grid, room.flows)
    inflow = abs(room.flows[offsets.inflow + number])
    outflow = abs(room.flows[offsets.outflow + number])
    return min(inflow, outflow) / (room.slices.after_kg[pipe.first] * (pipe.stop - pipe.first))


@streaming
def _anchor(grid: Grid, state: State, factors: Factors, excess: np.ndarray) -> float:
    """Turn what `_average_over_ends` left into the factors at the state's pressures."""
    cells = len(factors.cell)
    for cell in range(cells):
        factors.cell[cell] = 2 / (factors.scale[cell] + factors.scale[np.uint64(cells + cell)])
    for end in range(2 * cells):
        own = gas_at(grid.curve, state.end_bar[end], 1.0)
        factor = 1 / factors.scale[end]
        stiffening = factors.offset[end] * factor * own.density / own.density_per_bar
        stiffening = stiffening if stiffening < _MOST_STIFFENING else _MOST_STIFFENING
        stiffening = stiffening if stiffening > -_MOST_STIFFENING else -_MOST_STIFFENING
        factors.scale[end] = factor * (1 - stiffening)
        factors.offset[end] = factor * stiffening * own.density
        excess[end] = state.end_density[end] - factor * own.density
    misfit = 0.0
    for end in range(2 * cells):
        if abs(excess[end]) > misfit * state.end_density[end]:
            misfit = abs(excess[end]) / state.end_density[end]
    return misfit


@formula
def weight_of(carrier: Carrier, values: np.ndarray, spot: Index, basis: int) -> float:
    """The mass of a gas that has the volume or the energy of a kilogram of the network's own."""
    own = carrier.own
    if basis == BY_ENERGY:
        return own[HEAT] / max(values[spot, HEAT], 1.0)
    if basis == BY_VOLUME:
        own_volume = own[MOLES] - own[SUMMATION] ** 2 / own[MOLES]
        return own_volume / (
            values[spot, MOLES] - values[spot, SUMMATION] ** 2 / values[spot, MOLES]
        )
    return 1.0


@inner
def weigh_terminals(grid: Grid, carrier: Carrier, room: CarryRoom, counted: np.ndarray) -> None:
    """Set the terminals' `room.factors`, from what each slot of a row counts."""
    weights = factors_in(grid, room.factors).terminal
    for terminal in range(len(weights) if len(counted) else 0):
        node = grid.equipment.outlet_node[terminal]
        basis = counted[carrier.routes.first_terminal + terminal]
        if carrier.routes.source[node] >= 0:
            weights[terminal] = weight_of(carrier, room.sent, terminal, basis)
        else:
            weights[terminal] = weight_of(carrier, room.new, np.int64(node), basis)


@inner
def to_masses(grid: Grid, factors: np.ndarray, settings: np.ndarray) -> None:
    """Weigh the terminals' commanded flows, or the gradient by them."""
    if len(factors):
        weights = factors_in(grid, factors).terminal
        for terminal in range(len(weights)):
            settings[terminal, FLOW] *= weights[terminal]


@inner
def store_gas(grid: Grid, values: np.ndarray, state: State, gas: np.ndarray) -> None:
    """Write the `gas` that a run can start from."""
    ends = len(state.end_bar)
    for end in range(ends):
        gas[end] = state.end_density[end] / gas_at(grid.curve, state.end_bar[end], 1.0).density
    channels = values.shape[1]
    for spot in range(len(values)):
        for channel in range(channels):
            gas[ends + spot * channels + channel] = values[spot, channel]


@inner
def load_gas(gas: np.ndarray, values: np.ndarray) -> None:
    channels = values.shape[1]
    ends = len(gas) - len(values) * channels
    for spot in range(len(values)):
        for channel in range(channels):
            values[spot, channel] = gas[ends + spot * channels + channel]
