"""A network cut into cells, as the flat arrays that the kernels read.

Pressure lives at points: the nodes, then the cuts inside pipes. Flow lives on cells, devices
and terminals, in that order. Each cell stores half its volume at either end.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.constants import g

from gaszoo.engine.elimination import Plan, plan_elimination
from gaszoo.engine.laws import HIGHEST_BAR, LOWEST_BAR
from gaszoo.errors import InputError
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

MAX_CELLS = 5_000_000
DEFAULT_ROUGHNESS_MM = 0.02
DEFAULT_EFFICIENCY = 0.8


class Pipes(NamedTuple):
    """One value per pipe, or per cell where it says so. Pressures are in bar."""

    first_cell: np.ndarray  # one more than there are pipes
    darcy: np.ndarray  # NaN where friction follows from roughness
    laminar: np.ndarray  # over the flow, what is added to a stated `darcy`
    fittings: np.ndarray  # their drag factor, spread along the pipe as a Darcy factor
    relative_roughness: np.ndarray
    reynolds_per_flow: np.ndarray
    area_m2: np.ndarray
    of_cell: np.ndarray
    resistance: np.ndarray  # of one cell: L / (2 D A^2)
    inertia: np.ndarray  # of one cell: L / A
    climb: np.ndarray  # of one cell: g dh
    end_volume_m3: np.ndarray  # half a cell


class Equipment(NamedTuple):
    """Limits per terminal and per device. An absent limit is infinite."""

    terminal_point: np.ndarray
    max_supply_kg_s: np.ndarray
    top_bar: np.ndarray
    compressors_end: int
    regulators_end: int
    resistors_end: int
    capacity_kg_s: np.ndarray
    max_outlet_bar: np.ndarray
    min_inlet_bar: np.ndarray
    max_ratio: np.ndarray
    gas_power_w: np.ndarray
    bypass: np.ndarray
    drag: np.ndarray
    loss_bar: np.ndarray


class Grid(NamedTuple):
    nodes: int
    volume_m3: np.ndarray
    link_from: np.ndarray
    link_to: np.ndarray
    density_polynomial: tuple[float, ...]
    fitted_bar: float
    density_factor: np.ndarray  # per point: the density of its gas over the network's own
    pipes: Pipes
    equipment: Equipment
    plan: Plan

    @property
    def cells(self) -> int:
        return len(self.pipes.of_cell)

    @property
    def points(self) -> int:
        return len(self.volume_m3)

    @property
    def flows(self) -> int:
        return len(self.link_from) + len(self.equipment.terminal_point)


@lru_cache(maxsize=16)
def build_grid(network: Network, cell_km: float) -> Grid:
    """Cut each pipe into equal cells no longer than `cell_km`."""
    layout, nodes = layout_of(network), len(network.node)
    counts = np.maximum(np.ceil(network.link["length_km"][layout.pipes] / cell_km - 1e-9), 1)
    if counts.sum() > MAX_CELLS:
        raise InputError(f"cell_km={cell_km} gives more than the limit of {MAX_CELLS:,} cells")
    pipes = _pipes(network, counts.astype(np.int64))
    first = pipes.first_cell.astype(np.int64)

    cell_to = nodes + np.arange(first[-1]) - pipes.of_cell
    cell_from = cell_to - 1
    cell_from[first[:-1]] = network.link_from[layout.pipes]
    cell_to[first[1:] - 1] = network.link_to[layout.pipes]
    points = int(nodes + first[-1] - len(layout.pipes))
    ends, end_volume = np.r_[cell_from, cell_to], np.tile(pipes.end_volume_m3[pipes.of_cell], 2)
    link_from = np.r_[cell_from, network.link_from[layout.devices]]
    link_to = np.r_[cell_to, network.link_to[layout.devices]]
    return Grid(
        nodes,
        np.bincount(ends, end_volume, points).astype(float),
        link_from.astype(np.uint32),
        link_to.astype(np.uint32),
        network.gas.density_polynomial,
        network.gas.fitted_up_to_bar,
        np.ones(points),
        pipes,
        _equipment(network),
        plan_elimination(link_from, link_to, points),
    )


def _pipes(network: Network, counts: np.ndarray) -> Pipes:
    link, rows = network.link, layout_of(network).pipes
    length_m, diameter_m = link["length_km"][rows] * 1e3 / counts, link["diameter_mm"][rows] / 1e3
    area_m2 = math.pi / 4 * diameter_m**2
    height_m = _elevations_m(network)
    rise_m = height_m[network.link_to[rows]] - height_m[network.link_from[rows]]
    roughness = _or(link["roughness_mm"][rows], DEFAULT_ROUGHNESS_MM) / 1e3 / diameter_m
    darcy, reynolds_per_flow = (
        link["friction_factor"][rows],
        diameter_m / (area_m2 * network.gas.viscosity_pa_s),
    )
    fully_rough = np.isnan(darcy) & (network.gas.friction == "nikuradse")
    return Pipes(
        first_cell=np.r_[0, np.cumsum(counts)].astype(np.uint32),
        darcy=np.where(fully_rough, (1.14 - 2 * np.log10(roughness + 1e-9)) ** -2, darcy),
        laminar=fully_rough * 64 / reynolds_per_flow,
        fittings=_or(link["drag_factor"][rows], 0.0) * diameter_m / (length_m * counts),
        relative_roughness=roughness,
        reynolds_per_flow=reynolds_per_flow,
        area_m2=area_m2,
        of_cell=np.repeat(np.arange(len(rows), dtype=np.uint32), counts),
        resistance=length_m / (2 * diameter_m * area_m2**2) / 1e5,
        inertia=length_m / area_m2 / 1e5,
        climb=g * rise_m / counts / 1e5,
        end_volume_m3=area_m2 * length_m / 2,
    )


def _elevations_m(network: Network) -> np.ndarray:
    """Nodes joined without a pipe share one height, or gravity would drive gas round loops."""
    site = network.components(network.link["kind"] != "pipe")
    given = network.node["elevation_m"]
    known = np.bincount(site, ~np.isnan(given))
    return (np.bincount(site, _or(given, 0.0)) / np.maximum(known, 1))[site]


def _equipment(network: Network) -> Equipment:
    layout = layout_of(network)

    def device(column: str, default: float = math.inf) -> np.ndarray:
        return _or(network.link[column][layout.devices], default)

    top_bar = np.fmin(network.node["max_pressure_bar"][layout.terminals], HIGHEST_BAR)
    area_m2 = math.pi / 4 * (np.maximum(device("diameter_mm"), 1) / 1e3) ** 2
    return Equipment(
        terminal_point=layout.terminals.astype(np.uint32),
        max_supply_kg_s=_or(network.node["max_supply_kg_s"][layout.terminals], math.inf),
        top_bar=top_bar,
        compressors_end=layout.compressors.stop,
        regulators_end=layout.regulators.stop,
        resistors_end=layout.resistors.stop,
        capacity_kg_s=device("capacity_kg_s"),
        max_outlet_bar=device("max_outlet_pressure_bar"),
        min_inlet_bar=np.maximum(device("min_inlet_pressure_bar", 0.0), LOWEST_BAR),
        max_ratio=device("max_ratio", HIGHEST_BAR),
        gas_power_w=device("max_power_mw") * 1e6 * device("efficiency", DEFAULT_EFFICIENCY),
        bypass=device("bypass", 1.0) > 0,
        drag=device("drag_factor", 0.0) / (2 * area_m2**2) / 1e5,
        loss_bar=device("pressure_loss_bar", 0.0),
    )


def _or(values: np.ndarray, default: float) -> np.ndarray:
    return np.where(np.isnan(values), default, values)
