"""Gas quality inside the simulator's time loop: it follows the flows, and acts on density."""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import FLOW
from gaszoo.elements.pipe import END_VOLUME_M3
from gaszoo.engine.grid import Grid
from gaszoo.engine.joints import JointRoom, Joints, fill_row, joints_of, new_joint_room
from gaszoo.engine.parcels import Parcels, Routes, advance, blend, parcel_at
from gaszoo.engine.reduction import System
from gaszoo.engine.rows import offsets_in, record
from gaszoo.engine.state import State, Step, copy_into
from gaszoo.jit import inner
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# The first tracers, all per kilogram: MJ, kmol, and kmol weighted by summation factor or hydrogen.
FIRST_TRACERS = 4
HEAT, MOLES, SUMMATION, HYDROGEN = range(FIRST_TRACERS)
BY_MASS, BY_VOLUME, BY_ENERGY = range(3)
_EASING = 0.25
# So that a node with no pipe still has a gas.
_TRACE_KG = 1e-9


class TrackingRoom(NamedTuple):
    joints: Joints
    joint_room: JointRoom
    row: np.ndarray
    flows: np.ndarray  # ordered as the masses moved are
    moved_kg: np.ndarray
    entering: np.ndarray  # [sources, tracers] in this step
    unread: np.ndarray  # per node, NaN: a simulation has no chromatographs
    held: np.ndarray  # [places, first tracers]
    held_kg: np.ndarray  # per place


class Tracking(NamedTuple):
    routes: Routes
    parcels: Parcels
    entering: np.ndarray  # [rows, sources, tracers]
    own: np.ndarray  # the first tracers of the network's own gas
    basis: np.ndarray  # per terminal, what its flow command counts
    z_fit: np.ndarray  # [3, 6] for `mixture_terms`; empty if every gas has the same density
    z_fitted_bar: float
    room: TrackingRoom
    at_nodes: np.ndarray  # [rows, nodes, tracers], filled by the run
    at_ends: np.ndarray  # [rows, 2 pipes, 3], likewise: from ends, then to ends
    conversions: np.ndarray  # [rows, terminals], likewise: mass over the mass commanded


def new_tracking_room(network: Network, grid: Grid, entering: np.ndarray) -> TrackingRoom:
    layout = layout_of(network)
    joints = joints_of(network)
    flows = 2 * len(layout.pipes) + layout.states - layout.device_flow.start
    return TrackingRoom(
        joints=joints,
        joint_room=new_joint_room(joints),
        row=np.zeros(layout.states),
        flows=np.zeros(flows),
        moved_kg=np.zeros(flows),
        entering=entering.copy(),
        unread=np.full(grid.nodes, np.nan),
        held=np.zeros((grid.places, FIRST_TRACERS)),
        held_kg=np.zeros(grid.places),
    )


@inner
def mixture_terms(gas: np.ndarray, own: np.ndarray) -> tuple[float, ...]:
    """What the compressibility of a mixture depends on, beside the network's own gas."""
    summation = gas[SUMMATION] / gas[MOLES] - own[SUMMATION] / own[MOLES]
    hydrogen = gas[HYDROGEN] / gas[MOLES] - own[HYDROGEN] / own[MOLES]
    heavier = own[MOLES] / gas[MOLES] - 1
    return summation, hydrogen, heavier, summation**2, hydrogen**2, summation * hydrogen


@inner
def cubic_metres(gas: np.ndarray) -> np.ndarray:
    """Proportional to the standard volume of a kilogram."""
    return gas[MOLES] * (1 - (gas[SUMMATION] / gas[MOLES]) ** 2)


@inner
def set_entering(tracking: Tracking, row: int, share: float) -> None:
    """The sources' gases at a share of the way to this row."""
    entering = tracking.entering
    for source in range(entering.shape[1]):
        blend(
            entering[row - 1, source], entering[row, source], share, tracking.room.entering[source]
        )


@inner
def convert_flows(grid: Grid, tracking: Tracking, settings: np.ndarray, row: int) -> None:
    """Commands in volume or energy arrive as mass of the network's own gas."""
    entering = tracking.room.entering
    for terminal in range(grid.equipment.terminals):
        node = grid.equipment.outlet_node[terminal]
        is_source = terminal < len(entering)
        gas = entering[terminal] if is_source else tracking.parcels.at_nodes[node]
        factor = 1.0
        if tracking.basis[terminal] == BY_ENERGY:
            factor = tracking.own[HEAT] / max(gas[HEAT], 1.0)
        elif tracking.basis[terminal] == BY_VOLUME:
            factor = cubic_metres(tracking.own) / cubic_metres(gas)
        links = tracking.routes.first_end[node + 1] - tracking.routes.first_end[node]
        if row > 0 and links > 1 and not is_source:
            # Where gases meet, the offtake changes the mixture, and following it at once rings.
            last = tracking.conversions[row, terminal] or tracking.conversions[row - 1, terminal]
            factor = last + _EASING * (factor - last)
        tracking.conversions[row, terminal] = factor
        settings[terminal, FLOW] *= factor


@inner
def follow(system: System, step: Step, state: State, tracking: Tracking, memory: float) -> None:
    """Move the parcels by exactly the masses that the step just solved has moved."""
    room = tracking.room
    _find_flows(system, step, state, room)
    for link_end in range(len(room.flows)):
        remembered_kg = memory * room.moved_kg[link_end]
        room.moved_kg[link_end] = remembered_kg + room.flows[link_end] / step.rate_per_s
    no_trust = room.unread[:0]
    advance(
        tracking.routes,
        tracking.parcels,
        room.moved_kg,
        room.entering,
        room.unread,
        no_trust,
        False,
    )
    if len(tracking.z_fit):
        update_density(system, state, tracking)


@inner
def observe(system: System, step: Step, state: State, tracking: Tracking, row: int) -> None:
    """Note the gas that is now arriving at each node, and at each end of each pipe."""
    room = tracking.room
    routes = tracking.routes
    parcels = tracking.parcels
    _find_flows(system, step, state, room)
    advance(routes, parcels, room.flows, tracking.entering[row], room.unread, room.unread[:0], True)
    for node in range(system.grid.nodes):
        copy_into(tracking.at_nodes[row, node], parcels.at_nodes[node])
    for end in range(len(routes.pipe)):
        pipe = routes.pipe[end]
        side = routes.side[end]
        if pipe >= 0:
            is_arriving = room.flows[routes.moved[end]] * (2 * side - 1) > 0
            parcel = parcel_at(parcels, pipe, side * (parcels.held[pipe] - 1))
            gas = parcels.values[parcel] if is_arriving else parcels.at_nodes[routes.node[end]]
            copy_into(tracking.at_ends[row, routes.moved[end]], gas)


@inner
def _find_flows(system: System, step: Step, state: State, room: TrackingRoom) -> None:
    record(system, step, state, room.row)
    fill_row(room.joints, step.on, step.leaks, room.row, room.joint_room)
    offsets = offsets_in(system.grid, room.row)
    pipe_ends = offsets.linepack - offsets.inflow
    copy_into(room.flows[:pipe_ends], room.row[offsets.inflow :])
    copy_into(room.flows[pipe_ends:], room.row[offsets.device_flow :])


@inner
def update_density(system: System, state: State, tracking: Tracking) -> None:
    """Each place's gas is the mean of the parcels that fill its half cells."""
    grid = system.grid
    held = tracking.room.held
    held_kg = tracking.room.held_kg
    for place in range(len(held)):
        is_node = place < grid.nodes
        held_kg[place] = _TRACE_KG * is_node
        for tracer in range(FIRST_TRACERS):
            held[place, tracer] = (
                _TRACE_KG * tracking.parcels.at_nodes[place, tracer] if is_node else 0.0
            )
    for lane in range(len(grid.lanes.pipe)):
        _pour_pipe(grid, state, tracking, lane)

    # The masses have served once they are divided by, and their room takes the factors.
    factor = held_kg
    pipes = len(grid.lanes.pipe)
    for place in range(len(held)):
        for tracer in range(FIRST_TRACERS):
            held[place, tracer] /= held_kg[place]
        if place < grid.nodes:
            bar = state.point_bar[system.reduced.point_of_node[place]]
        else:
            bar = state.end_bar[pipes + place - grid.nodes]
        factor[place] = _density_factor(tracking, held[place], bar)
    copy_into(grid.node_factor, factor)
    for end in range(len(grid.end_factor)):
        grid.end_factor[end] = factor[grid.lanes.end_place[end]]


@inner
def _pour_pipe(grid: Grid, state: State, tracking: Tracking, lane: int) -> None:
    """Share one pipe's parcels out among its half cells, from its from end on."""
    parcels = tracking.parcels
    pipe = grid.lanes.pipe[lane]
    rank = 0
    parcel = parcel_at(parcels, pipe, rank)
    left_kg = parcels.mass_kg[parcel]
    for half in range(2 * grid.lanes.cell_count[lane]):
        cell = np.int64(grid.lanes.layer_start[half // 2]) + lane
        end = cell + half % 2 * len(state.cell_flow)
        place = grid.lanes.end_place[end]
        wanted_kg = grid.coefficients[END_VOLUME_M3, cell] * state.end_density[end]
        tracking.room.held_kg[place] += wanted_kg
        while wanted_kg > 0:
            is_last = rank == parcels.held[pipe] - 1
            taken_kg = wanted_kg if is_last else min(wanted_kg, left_kg)
            for tracer in range(MOLES, FIRST_TRACERS):
                tracking.room.held[place, tracer] += taken_kg * parcels.values[parcel, tracer]
            wanted_kg -= taken_kg
            left_kg -= taken_kg
            if wanted_kg > 0:
                rank += 1
                parcel = parcel_at(parcels, pipe, rank)
                left_kg = parcels.mass_kg[parcel]


@inner
def _density_factor(tracking: Tracking, gas: np.ndarray, bar: float) -> float:
    """The density of a gas over that of the network's own."""
    fit = tracking.z_fit
    terms = mixture_terms(gas, tracking.own)
    x = min(bar / tracking.z_fitted_bar, 1.0)
    log_z_ratio = 0.0
    for term in range(len(terms)):
        log_z_ratio += terms[term] * x * (fit[0, term] + x * (fit[1, term] + x * fit[2, term]))
    return tracking.own[MOLES] / gas[MOLES] * math.exp(log_z_ratio)
