"""How the ends of a network's cells meet."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaszoo.elements.pipe import END_VOLUME_M3
from gaszoo.engine.grid import build_grid
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network


class Stations(NamedTuple):
    """A station is a cut, or a set of nodes that valves, short pipes and resistors join."""

    total: int
    of_node: np.ndarray
    of_end: np.ndarray
    end_share: np.ndarray  # of its station's volume, as the network's file has it


@lru_cache(maxsize=16)
def stations_of(network: Network, cell_km: float) -> Stations:
    layout = layout_of(network)
    grid = build_grid(network, cell_km)
    label = network.components(layout.devices[layout.actuators - len(layout.terminals) :])
    label = np.r_[label, label.max() + 1 + np.arange(grid.places - grid.nodes)]
    piped, of_end = np.unique(label[grid.lanes.end_place], return_inverse=True)
    # Stations that no pipe ends at hear nothing, and share the last number.
    of_place = np.full(grid.places, len(piped))
    has_pipe = np.isin(label, piped)
    of_place[has_pipe] = np.searchsorted(piped, label[has_pipe])
    volume_m3 = np.tile(grid.coefficients[END_VOLUME_M3], 2)
    share = volume_m3 / np.bincount(of_end, volume_m3)[of_end]
    return Stations(
        len(piped) + 1, of_place[: grid.nodes], of_end.astype(np.uint32), share.astype(np.float32)
    )
