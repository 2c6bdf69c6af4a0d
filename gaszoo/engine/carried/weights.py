"""Rows whose flows count volume or energy, as masses."""

import numpy as np

from gaszoo.engine.carried.carrier import carrier_for
from gaszoo.engine.carried.settle import spots_of
from gaszoo.engine.grid import Grid
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import BY_ENERGY, BY_VOLUME, HEAT, tracers_of, volume_m3_kg


def in_masses(
    network: Network, grid: Grid, rows: np.ndarray, gas: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """`rows` [rows, S] as the solve has them, given one state's `gas` and what each slot counts."""
    if not len(counted):
        return rows
    layout = layout_of(network)
    values = spots_of(network, grid, gas)
    carrier = carrier_for(network, grid.cell_km, values.shape[1])
    spot = np.zeros(layout.states, int)
    spot[layout.inflow] = grid.nodes + carrier.slicing.first[:-1]
    spot[layout.outflow] = grid.nodes + carrier.slicing.first[1:] - 1
    ends = network.link_to[layout.devices], network.link_from[layout.devices]
    spot[layout.device_flow] = np.where(rows[-1, layout.device_flow] < 0, *ends)
    spot[layout.terminal_flow] = layout.terminals
    return rows * weights_of(network, values[spot], counted)


def weights_of(network: Network, tracers: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The mass of each gas [..., n, channels] that counts as a kilogram of the network's own."""
    gas = network.gas
    own = tracers_of(gas, gas.fractions)
    by_energy = own[HEAT] / np.maximum(tracers[..., HEAT], 1.0)
    by_volume = volume_m3_kg(gas, own) / volume_m3_kg(gas, tracers)
    return np.select([counted == BY_ENERGY, counted == BY_VOLUME], [by_energy, by_volume], 1.0)
