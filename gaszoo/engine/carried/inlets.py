"""The gas that each compressor takes in, which its power follows."""

from typing import Any, NamedTuple

import numpy as np

from gaszoo.engine.carried.transport import Seen
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network


class Inlets(NamedTuple):
    """Each is [rows, compressors], or one number for all."""

    density_factor: Any  # over that of the network's own gas
    weight: Any  # the mass of a flow, over what it counts as

    def in_masses(self, network: Network, rows: Any) -> Any:
        """`rows` [rows, S], an array or a tensor, with the compressors' flows as masses."""
        if np.all(self.weight == 1):
            return rows
        layout = layout_of(network)
        weights = np.ones(rows.shape)
        weights[:, layout.device_flow][:, layout.compressors] = self.weight
        return rows * (weights if isinstance(rows, np.ndarray) else rows.new_tensor(weights))


OWN_GAS = Inlets(1.0, 1.0)


def inlets_of(network: Network, gas: Seen) -> Inlets:
    """From the gas of some rows."""
    if not gas.density.size:
        return OWN_GAS
    layout = layout_of(network)
    density_factor = gas.density[:, network.link_from[layout.devices[layout.compressors]]]
    if not gas.weights.size:
        return Inlets(density_factor, np.ones_like(density_factor))
    return Inlets(density_factor, gas.weights[:, layout.device_flow][:, layout.compressors])
