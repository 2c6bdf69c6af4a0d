"""The carried gas of a state that has always held, and a state's gas on another grid."""

import numpy as np

from gaszoo.engine.carried.carrier import (
    Carrier,
    CarryRoom,
    carrier_for,
    channels_in,
    complete_sent,
    gas_size,
    new_carry_room,
)
from gaszoo.engine.carried.factors import set_factors, store_gas, weigh_terminals
from gaszoo.engine.carried.nodes import mix
from gaszoo.engine.carried.pipes import (
    FAINT_KG_S,
    Path,
    measure,
    nth_from,
    pipe_of,
    remembered,
    warmed,
)
from gaszoo.engine.carried.table import blend_of, enthalpy_at
from gaszoo.engine.carried.transport import entering_kg_s, find_flows
from gaszoo.engine.grid import Grid
from gaszoo.engine.parcels import steady_mixtures
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, Step
from gaszoo.jit import in_place_kernel, inner
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import TRACERS, is_blend, is_thermal, widened

_FOR_EVER_S = 1e12
# Gas at rest takes after its neighbours, which needs a few passes to spread.
_FIRST_PASSES = 3
_RESTING_KG_S = 1e-6


class GasSettler:
    """Finds the gas of one state after another, each from where the last one left it.

    Args:
        network: The network.
        system: Its system, on the grid that the states have.
        sent: One row of what is sent, without blanks.
        counted: Per slot of a row, what its flow counts; or empty.
    """

    def __init__(
        self, network: Network, system: System, sent: np.ndarray, counted: np.ndarray
    ) -> None:
        self.network = network
        self.system = system
        self.counted = np.ascontiguousarray(counted)
        self.carrier = carrier_for(network, system.grid.cell_km, sent.shape[-1])
        self.room = new_carry_room(network, system.grid, self.carrier)
        self.room.sent[:] = sent
        self._is_new = True

    def settle(self, at_rest: Step, state: State) -> np.ndarray:
        """The factors of the gas that the state's flows would carry. It takes their densities."""
        room = self.room
        _find_flows(self.system, self.carrier, room, at_rest, state)
        if is_blend(self.carrier.channels):
            entering = room.sent[layout_of(self.network).sources, :TRACERS]
            mixtures = steady_mixtures(self.network, room.flows, entering)
            room.new[: len(mixtures), :TRACERS] = mixtures
        _settle(self.system.grid, self.carrier, room, state, at_rest.on, self.counted, self._is_new)
        self._is_new = False
        return room.factors

    def adopt(self, at_rest: Step, state: State, values: np.ndarray) -> None:
        """Take `values` [spots, channels] as the gas. The state's densities become theirs."""
        self.room.new[:] = values
        _find_flows(self.system, self.carrier, self.room, at_rest, state)
        _adopt(self.system.grid, self.carrier, self.room, state, self.counted)

    def gas(self, state: State) -> np.ndarray:
        """As a snapshot of this state holds it."""
        gas = np.empty(gas_size(self.system.grid, self.carrier))
        _store_gas(self.system.grid, self.room.new, state, gas)
        return gas


_find_flows = in_place_kernel(find_flows)
_store_gas = in_place_kernel(store_gas)


@in_place_kernel
def _settle(
    grid: Grid,
    carrier: Carrier,
    room: CarryRoom,
    state: State,
    on: np.ndarray,
    counted: np.ndarray,
    is_new: bool,
) -> None:
    measure(grid, carrier, state, state, room.slices)
    for number in range(len(carrier.pipe_nodes)):
        first = carrier.slicing.first
        held_kg = room.slices.after_kg[first[number] : first[number + 1]].sum()
        room.outlets.holding_kg_s[number] = _RESTING_KG_S
        room.outlets.transit_s[number] = held_kg / _through_kg_s(grid, room, number)
    for node in range(grid.nodes if is_new and carrier.is_thermal else 0):
        blend = blend_of(carrier.table, room.new, node)
        enthalpy = enthalpy_at(carrier.table, blend, room.flows[node], carrier.own_kelvin)
        room.new[node, -1] = enthalpy + carrier.height_j_kg[node]
    for turn in range(_FIRST_PASSES if is_new else 1):
        if turn > 0 or not is_new:
            mix(grid, carrier, room, on, 0.0)
        for number in range(len(carrier.pipe_nodes)):
            _fill_pipe(grid, carrier, room, number)
    _take_factors(grid, carrier, room, state, counted)


@inner
def _through_kg_s(grid: Grid, room: CarryRoom, number: int) -> float:
    at_from, at_to = entering_kg_s(grid, room.flows, number)
    return max(abs(at_from - at_to) / 2, FAINT_KG_S)


@inner
def _fill_pipe(grid: Grid, carrier: Carrier, room: CarryRoom, number: int) -> None:
    """With the gas of the node upstream."""
    pipe = pipe_of(grid, carrier, number)
    slices = room.slices
    new = room.new
    at_from, at_to = entering_kg_s(grid, room.flows, number)
    side = np.int64(at_to > at_from)
    inward = 1 - 2 * side
    flow_kg_s = _through_kg_s(grid, room, number)
    node = carrier.pipe_nodes[number, side]
    blend = blend_of(carrier.table, new, node)
    energy = new[node, -1]
    for rank in range(pipe.stop - pipe.first):
        at = nth_from(pipe, side, rank)
        seconds = slices.after_kg[at] / flow_kg_s
        for channel in range(carrier.channels):
            new[pipe.nodes + at, channel] = new[node, channel]
        if carrier.is_thermal:
            path = Path(at - inward / 2, at + inward / 2, seconds, 0.0)
            leaving = warmed(carrier.table, slices, pipe, blend, energy, path)
            # Gas that is slow against the wall spends most of its stay near its last temperature.
            decay = pipe.heat_w_m3_k * seconds * slices.m3_kg[at]
            new[pipe.nodes + at, -1] = leaving + remembered(blend, decay) * (energy - leaving)
            energy = leaving
    for outlet in range(2):
        spot = pipe.nodes + nth_from(pipe, outlet, 0)
        for channel in range(carrier.channels):
            room.outlets.held[2 * number + outlet, channel] = new[spot, channel]


@inner
def _take_factors(
    grid: Grid, carrier: Carrier, room: CarryRoom, state: State, counted: np.ndarray
) -> None:
    set_factors(grid, carrier, room, state, _FOR_EVER_S)
    weigh_terminals(grid, carrier, room, counted)
    for end in range(len(state.end_bar)):
        state.end_density[end] -= room.excess[end]


@in_place_kernel
def _adopt(
    grid: Grid, carrier: Carrier, room: CarryRoom, state: State, counted: np.ndarray
) -> None:
    measure(grid, carrier, state, state, room.slices)
    _take_factors(grid, carrier, room, state, counted)


def spots_of(network: Network, grid: Grid, gas: np.ndarray) -> np.ndarray:
    """One state's `gas` as [spots, channels]."""
    return gas[2 * grid.cells :].reshape(-1, channels_in(network, grid, gas))


def with_channels(network: Network, values: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """`values` [spots, fewer channels], completed by own gas and by the `steady` temperatures."""
    channels = steady.shape[1]
    wide = widened(values, channels)
    if is_blend(channels) and not is_blend(values.shape[1]):
        wide[:, :TRACERS] = complete_sent(network, np.zeros((0, 0)), TRACERS)[0]
    if is_thermal(channels) and not is_thermal(values.shape[1]):
        wide[:, -1] = steady[:, -1]
    return wide


def on_other_grid(network: Network, values: np.ndarray, theirs: Grid, ours: Grid) -> np.ndarray:
    """`values` [spots, channels] of the grid `theirs`, as those of `ours`."""
    channels = values.shape[1]
    their_first = carrier_for(network, theirs.cell_km, channels).slicing.first
    our_first = carrier_for(network, ours.cell_km, channels).slicing.first
    pipe = np.repeat(np.arange(len(our_first) - 1), np.diff(our_first))
    along = (np.arange(len(pipe)) - our_first[pipe] + 0.5) / np.diff(our_first)[pipe]
    count = np.diff(their_first)[pipe]
    place = their_first[pipe] + np.clip(along * count - 0.5, 0, count - 1)
    inside = values[theirs.nodes :]
    moved = [np.interp(place, np.arange(len(inside)), channel) for channel in inside.T]
    return np.vstack([values[: theirs.nodes], np.column_stack(moved)])
