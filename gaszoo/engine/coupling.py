"""Gas quality inside the simulator's time loop: parcels follow the flows, for the results.

What a composition does to the density is the work of `carried`.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import FLOW
from gaszoo.engine.grid import Grid
from gaszoo.engine.joints import JointRoom, Joints, fill_row, joints_of, new_joint_room
from gaszoo.engine.parcels import Parcels, Routes, advance, blend, parcel_at
from gaszoo.engine.reduction import System
from gaszoo.engine.rows import offsets_in, record_flows
from gaszoo.engine.state import State, Step, copy_into
from gaszoo.jit import inner
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import BY_ENERGY, BY_VOLUME, HEAT, MOLES, SUMMATION

_EASING = 0.25


class TrackingRoom(NamedTuple):
    joints: Joints
    joint_room: JointRoom
    row: np.ndarray
    flows: np.ndarray  # ordered as the masses moved are
    moved_kg: np.ndarray
    entering: np.ndarray  # [sources, tracers] in this step
    unread: np.ndarray  # per node, NaN: a simulation has no chromatographs


class Tracking(NamedTuple):
    routes: Routes
    parcels: Parcels
    entering: np.ndarray  # [rows, sources, tracers]
    own: np.ndarray  # the first tracers of the network's own gas
    basis: np.ndarray  # per terminal, what its flow command counts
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
    )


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
    record_flows(system, step, state, room.row)
    fill_row(room.joints, step.on, step.leaks, room.row, room.joint_room)
    offsets = offsets_in(system.grid, room.row)
    pipe_ends = offsets.linepack - offsets.inflow
    copy_into(room.flows[:pipe_ends], room.row[offsets.inflow :])
    copy_into(room.flows[pipe_ends:], room.row[offsets.device_flow :])
