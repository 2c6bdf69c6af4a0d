"""The arrays that carry the gas: what a network gives, and the room that one run works in.

A short cell is one slice, and others are cut into an even number. Spots are the nodes, and then the
slices of each pipe from its from end on. In a thermal run, a spot's last channel is its enthalpy
plus the energy of its height.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaszoo.elements.carried import GROUND_TEMPERATURE, OUTLET_TEMPERATURE, SENT_TEMPERATURE
from gaszoo.engine.carried.table import GasTable
from gaszoo.engine.carried.tabulate import table_for
from gaszoo.engine.grid import Grid, build_grid
from gaszoo.engine.joints import JointRoom, Joints, joints_of, new_joint_room
from gaszoo.engine.parcels import Queue, Routes, new_queue, routes_of, slots_of_flows
from gaszoo.engine.state import factors_size
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import TRACERS, is_blend, is_thermal, tracers_of, widened
from gaszoo.tables.units import ZERO_CELSIUS_K

_LONGEST_SLICE_KM = 2.0
_FEWEST_WHOLE_CELLS = 3
_GRAVITY_M_S2 = 9.80665


class Slicing(NamedTuple):
    first: np.ndarray  # per pipe, its first slice; one more than there are pipes
    lane: np.ndarray  # per pipe
    per_cell: np.ndarray  # per pipe, how many slices a cell has
    cell: np.ndarray  # per slice
    along: np.ndarray  # per slice, where its middle lies in its cell, from 0 to 1


class Carrier(NamedTuple):
    channels: int
    is_thermal: bool
    table: GasTable
    slicing: Slicing
    routes: Routes  # with flows by their slots in a row of states
    joints: Joints
    pipe_nodes: np.ndarray  # [pipes, 2]
    height_j_kg: np.ndarray  # per node
    ground_kelvin: np.ndarray  # per pipe
    own_kelvin: float
    own: np.ndarray  # the tracers of the network's own gas


class Slices(NamedTuple):
    """Per slice, over the time that is being crossed."""

    before_kg: np.ndarray
    after_kg: np.ndarray
    bar: np.ndarray  # at its end
    rise_bar: np.ndarray
    m3_kg: np.ndarray  # its mean
    slope: np.ndarray  # [slices, channels]: the change across it, at the start


class Outlets(NamedTuple):
    """What the pipes hand to the nodes."""

    held: np.ndarray  # [2 pipes, channels]: the gas that was in the pipe, as it leaves at each side
    holding_kg_s: np.ndarray  # per pipe: of a flow beyond this, the rest comes straight through
    transit_s: np.ndarray  # per pipe, of the gas that does


class CarryRoom(NamedTuple):
    now: np.ndarray  # [spots, channels]
    new: np.ndarray
    flows: np.ndarray  # a row of states: the mean over the time that is being crossed
    sent: np.ndarray  # [actuators, channels] over that time
    efficiency: np.ndarray  # per compressor
    slices: Slices
    outlets: Outlets
    queue: Queue
    joint_room: JointRoom
    factors: np.ndarray  # those of the gas in `new`
    excess: np.ndarray  # per end, how much denser than that gas the state is
    retention: np.ndarray  # per pipe, the share of a step's heat that its gas still has at the end


def complete_sent(network: Network, sent: np.ndarray, channels: int) -> np.ndarray:
    """`sent` [..., actuators or none, fewer channels], with the network's values in its blanks."""
    layout = layout_of(network)
    if not channels:
        return np.zeros((*sent.shape[:-2], 0, 0))
    usual = np.full((layout.actuators, channels), np.nan)
    if is_blend(channels):
        usual[layout.sources, :TRACERS] = tracers_of(network.gas, network.gas.fractions)
    if is_thermal(channels):
        stated_c = network.node[SENT_TEMPERATURE.column][layout.terminals[layout.sources]]
        usual[layout.sources, -1] = np.nan_to_num(stated_c, nan=network.gas.temperature_c)
        controls = layout.devices[: layout.actuators - len(layout.terminals)]
        usual[len(layout.terminals) :, -1] = network.link[OUTLET_TEMPERATURE.column][controls]
        usual[:, -1] += ZERO_CELSIUS_K
    if not sent.size:
        return np.tile(usual, (*sent.shape[:-2], 1, 1))
    wide = widened(sent, channels)
    return np.where(np.isnan(wide), usual, wide)


@lru_cache(maxsize=16)
def carrier_for(network: Network, cell_km: float, channels: int) -> Carrier:
    """For the grid of `cell_km`."""
    layout = layout_of(network)
    gas = network.gas
    routes = routes_of(network)
    slots = slots_of_flows(network)
    ground_c = network.link[GROUND_TEMPERATURE.column][layout.pipes]
    return Carrier(
        channels=channels,
        is_thermal=is_thermal(channels),
        table=table_for(gas, channels),
        slicing=_slicing(network, build_grid(network, cell_km)),
        routes=routes._replace(
            moved=slots[routes.moved], first_terminal=layout.terminal_flow.start
        ),
        joints=joints_of(network),
        pipe_nodes=np.column_stack([network.link_from, network.link_to])[layout.pipes].astype(int),
        height_j_kg=_GRAVITY_M_S2 * network.site_elevation_m,
        ground_kelvin=np.nan_to_num(ground_c, nan=gas.temperature_c) + ZERO_CELSIUS_K,
        own_kelvin=gas.temperature_c + ZERO_CELSIUS_K,
        own=tracers_of(gas, gas.fractions),
    )


def _slicing(network: Network, grid: Grid) -> Slicing:
    lanes = grid.lanes
    lane = np.argsort(lanes.pipe)
    cells = lanes.cell_count[lane].astype(int)
    cell_km = network.link["length_km"][layout_of(network).pipes] / cells
    wanted = np.ceil(cell_km / _LONGEST_SLICE_KM - 1e-9).astype(int).clip(min=1)
    is_whole = (wanted == 1) & (cells >= _FEWEST_WHOLE_CELLS)
    per_cell = np.where(is_whole, 1, wanted + wanted % 2)
    first = np.r_[0, np.cumsum(per_cell * cells)]
    pipe = np.repeat(np.arange(len(lane)), per_cell * cells)
    layer, within = np.divmod(np.arange(first[-1]) - first[pipe], per_cell[pipe])
    cell = lanes.layer_start[layer].astype(int) + lane[pipe]
    return Slicing(first, lane, per_cell, cell.astype(np.uint32), (within + 0.5) / per_cell[pipe])


def gas_size(grid: Grid, carrier: Carrier) -> int:
    """The length of a state's `gas`: each end's density factor, then the spots' channels."""
    spots = grid.nodes + len(carrier.slicing.cell)
    return 2 * grid.cells + spots * carrier.channels


def channels_in(network: Network, grid: Grid, gas: np.ndarray) -> int:
    """How many channels a state's `gas` holds."""
    if not gas.shape[-1]:
        return 0
    slices = _slicing(network, grid).first[-1]
    return int((gas.shape[-1] - 2 * grid.cells) // (grid.nodes + slices))


def new_carry_room(network: Network, grid: Grid, carrier: Carrier) -> CarryRoom:
    layout = layout_of(network)
    channels = carrier.channels
    slices = len(carrier.slicing.cell)
    pipes = len(layout.pipes)
    return CarryRoom(
        now=np.zeros((grid.nodes + slices, channels)),
        new=np.zeros((grid.nodes + slices, channels)),
        flows=np.zeros(layout.states),
        sent=np.zeros((layout.actuators, channels)),
        efficiency=np.ones(layout.compressors.stop),
        slices=Slices._make([*np.zeros((5, slices)), np.zeros((slices, channels))]),
        outlets=Outlets(np.zeros((2 * pipes, channels)), np.zeros(pipes), np.zeros(pipes)),
        queue=new_queue(carrier.routes, channels),
        joint_room=new_joint_room(carrier.joints),
        factors=np.ones(factors_size(grid)),
        excess=np.zeros(2 * grid.cells),
        retention=np.zeros(pipes),
    )
