"""Mixing at the nodes, and what equipment does to the gas on its way there.

Valves, resistors and regulators keep the enthalpy, so the gas cools as its pressure falls.
"""

import math

import numpy as np

from gaszoo.engine.carried.carrier import Carrier, CarryRoom
from gaszoo.engine.carried.pipes import FAINT_KG_S, PA_PER_BAR, passed_through, pipe_of
from gaszoo.engine.carried.table import Blend, GasTable, blend_of, enthalpy_at, properties
from gaszoo.engine.density import DensityCurve, gas_at
from gaszoo.engine.grid import Grid
from gaszoo.engine.parcels import arriving_at, order_upstream_first
from gaszoo.engine.rows import offsets_in
from gaszoo.engine.state import set_all
from gaszoo.jit import formula, inner, spliced

_COMPRESSION_STEPS = 4
_LEAST_RATIO = 1 + 1e-6


@inner
def mix(grid: Grid, carrier: Carrier, room: CarryRoom, on: np.ndarray, per_step_s: float) -> None:
    """Set the nodes of `room.new`. `per_step_s` is one over the time that is being crossed.

    Where nothing flows, a node takes the gas of its pipes and of its open valves.
    """
    routes = carrier.routes
    new = room.new
    mixed = room.queue.mixed
    order_upstream_first(routes, room.queue, room.flows, room.outlets.holding_kg_s)
    for turn in range(grid.nodes):
        node = room.queue.order[turn]
        set_all(mixed, 0.0)
        total_kg_s = 0.0
        for end in range(routes.first_end[node], routes.first_end[node + 1]):
            if routes.pipe[end] >= 0:
                total_kg_s += _add_from_pipe(grid, carrier, room, end, per_step_s)
            else:
                total_kg_s += _add_from_device(grid, carrier, room, end, on)
        source = routes.source[node]
        if source >= 0 and room.flows[routes.first_terminal + source] > 0:
            total_kg_s += _add_from_source(carrier, room, node, source)
        if total_kg_s > 0:
            for channel in range(carrier.channels):
                new[node, channel] = mixed[channel] / total_kg_s


@spliced
def _add_from_pipe(
    grid: Grid, carrier: Carrier, room: CarryRoom, end: int, per_step_s: float
) -> float:
    """Each of these adds a flow's channels to the mixture, and returns that flow."""
    routes = carrier.routes
    outlets = room.outlets
    mixed = room.queue.mixed
    number = routes.pipe[end]
    side = routes.side[end]
    kg_s = max(arriving_at(routes, room.flows, end), FAINT_KG_S)
    through_kg_s = max(kg_s - outlets.holding_kg_s[number], 0.0)
    upstream = routes.node[routes.twin[end]]
    for channel in range(carrier.channels):
        value = room.new[upstream, channel]
        if through_kg_s > 0 and carrier.is_thermal and channel == carrier.channels - 1:
            pipe = pipe_of(grid, carrier, number)
            seconds = outlets.transit_s[number]
            share = seconds * per_step_s
            value = passed_through(
                carrier.table, room.slices, pipe, room.new, upstream, 1 - side, seconds, share
            )
        mixed[channel] += through_kg_s * value
        mixed[channel] += (kg_s - through_kg_s) * outlets.held[2 * number + side, channel]
    return kg_s


@spliced
def _add_from_device(
    grid: Grid, carrier: Carrier, room: CarryRoom, end: int, on: np.ndarray
) -> float:
    routes = carrier.routes
    device = routes.moved[end] - offsets_in(grid, room.flows).device_flow
    is_open_joint = device >= carrier.joints.first_device and on[device]
    kg_s = max(arriving_at(routes, room.flows, end), FAINT_KG_S * is_open_joint)
    upstream = routes.node[routes.twin[end]]
    actuator = grid.equipment.terminals + device
    is_working = kg_s > 0 and actuator < len(room.sent) and routes.side[end] == 1 and on[device]
    for channel in range(carrier.channels):
        value = room.new[upstream, channel]
        if is_working and carrier.is_thermal and channel == carrier.channels - 1:
            blend = blend_of(carrier.table, room.new, upstream)
            outlet_bar = room.flows[routes.node[end]]
            height = carrier.height_j_kg[upstream]
            set_kelvin = room.sent[actuator, -1]
            is_compressor = device < len(room.efficiency)
            if is_compressor:
                inlet_bar = room.flows[upstream]
                head = isentropic_head(
                    carrier.table, grid.curve, blend, value - height, inlet_bar, outlet_bar
                )
                value += head / room.efficiency[device]
            if not math.isnan(set_kelvin):
                wanted = height + enthalpy_at(carrier.table, blend, outlet_bar, set_kelvin)
                value = min(value, wanted) if is_compressor else max(value, wanted)
        room.queue.mixed[channel] += kg_s * value
    return kg_s


@formula
def _add_from_source(carrier: Carrier, room: CarryRoom, node: int, source: int) -> float:
    kg_s = room.flows[carrier.routes.first_terminal + source]
    for channel in range(carrier.channels):
        value = room.sent[source, channel]
        if carrier.is_thermal and channel == carrier.channels - 1:
            blend = blend_of(carrier.table, room.sent, source)
            value = enthalpy_at(carrier.table, blend, room.flows[node], value)
            value += carrier.height_j_kg[node]
        room.queue.mixed[channel] += kg_s * value
    return kg_s


@inner
def isentropic_head(
    table: GasTable,
    curve: DensityCurve,
    blend: Blend,
    enthalpy: float,
    inlet_bar: float,
    outlet_bar: float,
) -> float:
    """In J/kg: the integral of volume over pressure, by the midpoint rule in its logarithm."""
    if outlet_bar < _LEAST_RATIO * inlet_bar:
        return 0.0
    log_step = math.log(outlet_bar / inlet_bar) / _COMPRESSION_STEPS
    half_ratio = math.exp(log_step / 2)
    bar = inlet_bar
    head = trial = 0.0
    for half in range(2 * _COMPRESSION_STEPS):
        swell = properties(table, blend, bar, enthalpy + trial).swell
        work = log_step * PA_PER_BAR * bar * swell / gas_at(curve, bar, 1.0).density
        head += half % 2 * work
        trial = head if half % 2 else head + work / 2
        bar *= half_ratio
    return head
