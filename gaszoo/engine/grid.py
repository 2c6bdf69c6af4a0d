"""A network cut into cells, as the flat arrays that the kernels read.

Each pipe has a lane, the longest first. Layer k holds the k-th cell of every pipe that has one, so
neighbouring cells in memory are independent and share the processor's vector lanes.

Ends are the from ends of all cells, then their to ends. Places are the nodes, then the cuts inside
pipes. Equipment is whatever has a law: the terminals, then the devices other than plain valves.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaszoo.elements import catalogue, station
from gaszoo.elements.kind import CHANNELS
from gaszoo.elements.pipe import INERTIA
from gaszoo.engine import parameters
from gaszoo.engine.density import DensityCurve
from gaszoo.errors import InputError
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

MAX_CELLS = 5_000_000
_BLOCKED_INERTIA = 1e12


class Lanes(NamedTuple):
    layer_start: np.ndarray  # the first cell of each layer, and then the number of cells
    pipe: np.ndarray  # per lane, its number among the network's pipes
    cell_count: np.ndarray  # per lane
    last_cell: np.ndarray  # per lane; its first cell has the lane's own number
    pipe_of_cell: np.ndarray
    end_place: np.ndarray


class Equipment(NamedTuple):
    terminals: int
    law: np.ndarray
    inlet_node: np.ndarray  # a terminal's node is its inlet and its outlet
    outlet_node: np.ndarray
    settings: np.ndarray  # [equipment, settings]: blank set points, then the limits
    machines: np.ndarray  # the units of all compressor stations
    storages: np.ndarray  # the terminals that are storage sites
    stated_inventory_kg: np.ndarray  # per site
    burners: np.ndarray  # the equipment that burns gas
    fuel_node: np.ndarray  # per burner


class Grid(NamedTuple):
    nodes: int
    lanes: Lanes
    coefficients: np.ndarray  # [coefficient, cell]
    equipment: Equipment
    node_air_bar: np.ndarray
    end_air_bar: np.ndarray
    curve: DensityCurve
    cell_km: float

    @property
    def cells(self) -> int:
        return len(self.lanes.pipe_of_cell)

    @property
    def places(self) -> int:
        return self.nodes + self.cells - len(self.lanes.pipe)


@lru_cache(maxsize=16)
def build_grid(network: Network, cell_km: float) -> Grid:
    """Cut each pipe into equal cells no longer than `cell_km`."""
    counts = cell_counts(network, cell_km)
    lanes = _lanes(network, counts)
    nodes = parameters.node_attributes(network)
    links = parameters.link_attributes(network)
    by_pipe = np.array(parameters.pipe_coefficients(network, nodes, links, counts, np.log10))
    return Grid(
        len(network.node),
        lanes,
        by_pipe.take(lanes.pipe_of_cell, axis=1),
        equipment_of(network),
        np.array(network.air_bar),
        _air_at_places(network, lanes)[lanes.end_place],
        DensityCurve(network.gas.density_polynomial, float(network.gas.fitted_up_to_bar)),
        float(cell_km),
    )


def cell_counts(network: Network, cell_km: float) -> np.ndarray:
    """Per pipe, how many cells it is cut into."""
    length_km = network.link["length_km"][layout_of(network).pipes]
    counts = np.maximum(np.ceil(length_km / cell_km - 1e-9), 1)
    if counts.sum() > MAX_CELLS:
        raise InputError(f"cell_km={cell_km} gives more than the limit of {MAX_CELLS:,} cells")
    return counts.astype(np.int64)


def pipes_by_lane(network: Network) -> np.ndarray:
    """The same order at any resolution."""
    return np.argsort(-network.link["length_km"][layout_of(network).pipes], kind="stable")


def with_held_flows(grid: Grid, is_held: np.ndarray) -> Grid:
    """The grid in which the cells `is_held` keep the flow that they start with."""
    coefficients = grid.coefficients.copy()
    coefficients[INERTIA, is_held] = _BLOCKED_INERTIA
    return grid._replace(coefficients=coefficients)


def _lanes(network: Network, counts: np.ndarray) -> Lanes:
    pipe = pipes_by_lane(network)
    links = layout_of(network).pipes[pipe]
    cell_count = counts[pipe]
    widths = len(pipe) - np.cumsum(np.bincount(cell_count))[:-1]
    layer_start = np.r_[0, np.cumsum(widths)].astype(np.int64)
    layer = np.repeat(np.arange(len(widths)), widths)
    lane = np.arange(len(layer)) - layer_start[layer]
    last_cell = layer_start[cell_count - 1] + np.arange(len(pipe))

    # Every cell after the first layer starts at a cut.
    first_cut = len(network.node) - len(pipe)
    from_place = first_cut + np.arange(len(layer))
    from_place[: len(pipe)] = network.link_from[links]
    to_place = first_cut + layer_start[layer + 1] + lane
    to_place[last_cell] = network.link_to[links]
    return Lanes(
        layer_start.astype(np.uint64),
        pipe.astype(np.uint32),
        cell_count.astype(np.uint32),
        last_cell.astype(np.uint32),
        pipe[lane].astype(np.uint32),
        np.r_[from_place, to_place].astype(np.uint32),
    )


def _air_at_places(network: Network, lanes: Lanes) -> np.ndarray:
    """A cut takes the air of its pipe's higher end."""
    pipes = layout_of(network).pipes
    air_bar = network.air_bar
    thinner_bar = np.minimum(air_bar[network.link_from[pipes]], air_bar[network.link_to[pipes]])
    return np.concatenate([air_bar, thinner_bar[lanes.pipe_of_cell[len(pipes) :]]])


@lru_cache(maxsize=16)
def equipment_of(network: Network) -> Equipment:
    """The same at any resolution."""
    layout = layout_of(network)
    nodes = parameters.node_attributes(network)
    links = parameters.link_attributes(network)
    limits = [
        np.column_stack(parameters.equipment_limits(network, kind, nodes, links, network.air_bar))
        for kind in catalogue.EQUIPMENT
    ]
    counts = [len(table) for table in limits]
    width = max(station.MACHINE_COUNT + 1, *(CHANNELS + table.shape[1] for table in limits))
    settings = np.full((sum(counts), width), np.nan)
    for rows, table in zip(np.split(settings, np.cumsum(counts)[:-1]), limits, strict=True):
        rows[:, CHANNELS : CHANNELS + table.shape[1]] = table
    _set_stations(network, settings[layout.actuators_of(layout.compressors)])
    devices = layout.devices[: layout.joints.start]
    return Equipment(
        len(layout.terminals),
        np.repeat([catalogue.law_number(kind) for kind in catalogue.EQUIPMENT], counts),
        np.r_[layout.terminals, network.link_from[devices]].astype(np.uint32),
        np.r_[layout.terminals, network.link_to[devices]].astype(np.uint32),
        settings,
        network.stations.machines,
        layout.storages,
        nodes["inventory_kg"][layout.terminals[layout.storages]],
        len(layout.terminals) + layout.burners,
        layout.fuel_nodes,
    )


def _set_stations(network: Network, settings: np.ndarray) -> None:
    """Complete the compressors' settings with the rows of their units, and their fuel."""
    layout = layout_of(network)
    settings[:, station.FUEL_KG_PER_KJ :] = 0.0
    for row, name in zip(settings, layout.device_ids[layout.compressors], strict=True):
        if units := network.stations.by_id.get(name):
            row[station.FIRST_MACHINE] = units.first_machine
            row[station.MACHINE_COUNT] = units.machine_count
    if len(layout.burners):
        # A drive's heat is net, since its exhaust's water stays steam.
        gas = network.gas
        net_share = gas.fractions @ gas.reference.net_mj_kmol
        net_share /= gas.fractions @ gas.reference.gross_mj_kmol
        settings[:, station.FUEL_KG_PER_KJ] = 1e-3 / (net_share * gas.gross_mj_kg)
