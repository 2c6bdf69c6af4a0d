"""A network's coarse grid, and how the ends of its cells meet."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaszoo.engine.grid import Grid, build_grid
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network


class Mesh(NamedTuple):
    """A station is a set of points that valves, short pipes and resistors join."""

    grid: Grid
    stations: int
    point_station: np.ndarray
    end_point: np.ndarray
    end_station: np.ndarray
    end_volume_m3: np.ndarray
    end_share: np.ndarray  # of its station's volume


@lru_cache(maxsize=16)
def mesh_of(network: Network, cell_km: float) -> Mesh:
    layout, grid = layout_of(network), build_grid(network, cell_km)
    end_point = np.column_stack([grid.link_from, grid.link_to])[: grid.cells].ravel()
    volume_m3 = np.repeat(grid.pipes.end_volume_m3[grid.pipes.of_cell], 2)
    label = network.components(layout.devices[layout.regulators.stop :])
    label = np.r_[label, label.max() + 1 + np.arange(grid.points - grid.nodes)]
    # Stations that no pipe ends at hear nothing, and share the last number.
    piped = np.unique(label[end_point])
    station = np.where(np.isin(label, piped), np.searchsorted(piped, label), len(piped))
    share = volume_m3 / np.bincount(station, grid.volume_m3)[station[end_point]]
    return Mesh(
        grid,
        len(piped) + 1,
        station,
        end_point,
        station[end_point],
        volume_m3,
        share.astype(np.float32),
    )


def scaled(mesh: Mesh, log_factors: np.ndarray) -> Mesh:
    """The mesh with each pipe's friction and volume multiplied."""
    friction, volume = np.exp(log_factors)
    grid, pipes = mesh.grid, mesh.grid.pipes
    end_volume_m3 = mesh.end_volume_m3 * np.repeat(volume[pipes.of_cell], 2)
    grid = grid._replace(
        volume_m3=np.bincount(mesh.end_point, end_volume_m3, grid.points).astype(float),
        pipes=pipes._replace(
            resistance=pipes.resistance * friction, end_volume_m3=pipes.end_volume_m3 * volume
        ),
    )
    return mesh._replace(grid=grid, end_volume_m3=end_volume_m3)
