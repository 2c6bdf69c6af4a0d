"""One step of the carried gas, and the gas that a row shows."""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.elements.station import EFFICIENCY, MACHINE_COUNT, duty_of
from gaszoo.engine.carried.carrier import Carrier, CarryRoom
from gaszoo.engine.carried.factors import weight_of
from gaszoo.engine.carried.nodes import mix
from gaszoo.engine.carried.pipes import (
    FAINT_KG_S,
    change_to_outlet,
    drain,
    measure,
    nth_from,
    pipe_of,
    refill,
    set_slopes,
)
from gaszoo.engine.carried.table import blend_of, properties
from gaszoo.engine.density import gas_at
from gaszoo.engine.grid import Grid
from gaszoo.engine.joints import fill_row
from gaszoo.engine.parcels import arriving_at
from gaszoo.engine.reduction import System
from gaszoo.engine.rows import offsets_in, record_flows
from gaszoo.engine.state import State, Step, copy_into, factors_in, set_all
from gaszoo.jit import formula, inner


class Seen(NamedTuple):
    """The gas at a row, or at several."""

    nodes: np.ndarray  # [nodes, channels], with the temperature in kelvin
    density: np.ndarray  # per node, the factor that equipment was solved with
    weights: np.ndarray  # per slot of a row, a flow's mass over what it counts as; or empty


def new_seen(nodes: int, channels: int, counted: int, *rows: int) -> Seen:
    """`counted` is the length of a row, or 0. With no channels, nothing is seen."""
    return Seen(
        nodes=np.zeros((*rows, nodes, channels)),
        density=np.zeros((*rows, nodes if channels else 0)),
        weights=np.zeros((*rows, counted)),
    )


@inner
def set_sent(before: np.ndarray, after: np.ndarray, share: float, sent: np.ndarray) -> None:
    """What is sent between two rows."""
    for actuator in range(len(sent)):
        for channel in range(sent.shape[1]):
            start = before[actuator, channel]
            sent[actuator, channel] = start + share * (after[actuator, channel] - start)


@inner
def copy_spots(target: np.ndarray, source: np.ndarray, spots: int) -> None:
    """The first `spots`."""
    for channel in range(source.shape[1]):
        for spot in range(spots):
            target[spot, channel] = source[spot, channel]


@inner
def find_flows(system: System, carrier: Carrier, room: CarryRoom, step: Step, state: State) -> None:
    """Set `room.flows` to those at the end of a step."""
    record_flows(system, step, state, room.flows)
    fill_row(carrier.joints, step.on, step.leaks, room.flows, room.joint_room)
    find_efficiencies(system, room, step, state)


@inner
def find_efficiencies(system: System, room: CarryRoom, step: Step, state: State) -> None:
    """A station with a map has that of its duty."""
    grid = system.grid
    equipment = grid.equipment
    node_factor = factors_in(grid, room.factors).node
    for compressor in range(len(room.efficiency)):
        number = equipment.terminals + compressor
        settings = step.settings[number]
        flow = state.equipment_flow[number]
        room.efficiency[compressor] = settings[EFFICIENCY]
        if settings[MACHINE_COUNT] > 0 and flow > 0 and step.on[compressor]:
            inlet = equipment.inlet_node[number]
            outlet = equipment.outlet_node[number]
            room.efficiency[compressor] = duty_of(
                settings,
                equipment.machines,
                gas_at(grid.curve, room.flows[inlet], node_factor[inlet]),
                gas_at(grid.curve, room.flows[outlet], node_factor[outlet]),
                flow,
            ).efficiency


@formula
def entering_kg_s(grid: Grid, flows: np.ndarray, pipe: int) -> tuple[float, float]:
    """At a pipe's two sides."""
    offsets = offsets_in(grid, flows)
    return flows[offsets.inflow + pipe], -flows[offsets.outflow + pipe]


@inner
def carry(
    grid: Grid,
    carrier: Carrier,
    room: CarryRoom,
    before: State,
    after: State,
    on: np.ndarray,
    seconds: float,
) -> None:
    """From `room.now` to `room.new`, by `room.flows` and `room.sent`."""
    outlets = room.outlets
    measure(grid, carrier, before, after, room.slices)
    for number in range(len(carrier.pipe_nodes)):
        pipe = pipe_of(grid, carrier, number)
        entering = entering_kg_s(grid, room.flows, number)
        set_slopes(carrier, room, pipe, number, entering)
        for side in range(2):
            leaving_kg = seconds * max(-entering[side], FAINT_KG_S)
            drain(carrier, room, pipe, 2 * number + side, leaving_kg, seconds)
        held_kg = 0.0
        for at in range(pipe.first, pipe.stop):
            held_kg += room.slices.before_kg[np.uint64(at)]
        inflow_kg_s = max(entering[0], entering[1], FAINT_KG_S)
        outflow_kg_s = max(-entering[0], -entering[1], FAINT_KG_S)
        through_kg = max(seconds * outflow_kg_s - held_kg, 0.0)
        leaves_after_s = (held_kg + through_kg / 2) / outflow_kg_s
        outlets.holding_kg_s[number] = held_kg / seconds
        outlets.transit_s[number] = max(leaves_after_s - through_kg / 2 / inflow_kg_s, 0.0)

    copy_spots(room.new, room.now, grid.nodes)
    mix(grid, carrier, room, on, 1 / seconds)
    for number in range(len(carrier.pipe_nodes)):
        at_from, at_to = entering_kg_s(grid, room.flows, number)
        pipe = pipe_of(grid, carrier, number)
        entering_kg = at_from * seconds, at_to * seconds
        if carrier.channels == 1:
            refill(carrier, room, pipe, number, entering_kg, seconds, 1)
        else:
            refill(carrier, room, pipe, number, entering_kg, seconds, carrier.channels)


@inner
def look(grid: Grid, carrier: Carrier, room: CarryRoom, on: np.ndarray) -> None:
    """Set the nodes of `room.new` to the gas that is arriving at this moment, at `room.flows`."""
    outlets = room.outlets
    for number in range(len(carrier.pipe_nodes)):
        pipe = pipe_of(grid, carrier, number)
        entering = entering_kg_s(grid, room.flows, number)
        outlets.holding_kg_s[number] = math.inf
        for side in range(2):
            outlet = 2 * number + side
            spot = pipe.nodes + nth_from(pipe, side, 0)
            for channel in range(carrier.channels):
                outlets.held[outlet, channel] = room.new[spot, channel]
                if entering[side] < -FAINT_KG_S:
                    outlets.held[outlet, channel] += change_to_outlet(
                        carrier, room.slices, pipe, room.new, outlet, channel, -entering[side]
                    )
    mix(grid, carrier, room, on, 0.0)


@inner
def show(
    grid: Grid,
    carrier: Carrier,
    room: CarryRoom,
    counted: np.ndarray,
    factors: np.ndarray,
    seen: Seen,
) -> None:
    """Write what `look` found. `factors` are those that the row was solved with."""
    routes = carrier.routes
    new = room.new
    copy_spots(seen.nodes, new, grid.nodes)
    copy_into(seen.density, factors_in(grid, factors).node)
    for node in range(grid.nodes if carrier.is_thermal else 0):
        blend = blend_of(carrier.table, new, node)
        enthalpy = new[node, -1] - carrier.height_j_kg[node]
        seen.nodes[node, -1] = properties(carrier.table, blend, room.flows[node], enthalpy).kelvin
    if len(counted) == 0:
        return

    set_all(seen.weights, 1.0)
    for end in range(len(routes.node)):
        slot = routes.moved[end]
        if arriving_at(routes, room.flows, end) <= 0:
            seen.weights[slot] = weight_of(carrier, new, routes.node[end], counted[slot])
        elif routes.pipe[end] >= 0:
            outlet = 2 * routes.pipe[end] + routes.side[end]
            seen.weights[slot] = weight_of(carrier, room.outlets.held, outlet, counted[slot])
    # The very weights that the solve used, so that a command that was met reads as met.
    weights = factors_in(grid, factors).terminal
    for terminal in range(len(weights)):
        seen.weights[routes.first_terminal + terminal] = weights[terminal]
