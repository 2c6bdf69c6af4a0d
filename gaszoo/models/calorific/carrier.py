"""The sources' quality carried along simulated flows to every node."""

from typing import NamedTuple

import numpy as np

from gaszoo.engine.parcels import carry, flows_in, routes_of, steady_parcels
from gaszoo.engine.run import run
from gaszoo.engine.tracking import track
from gaszoo.models.calorific.flows import HYDRAULIC_STEP_S
from gaszoo.models.calorific.inputs import Inputs
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import BY_ENERGY, tracers_of, volume_m3_kg

_PARCEL_STEP_S = 900.0


class Flows(NamedTuple):
    """The rows of `Inputs` from `first` on."""

    network: Network
    step_s: float
    first: int
    states: np.ndarray
    volume_m3_kg: np.ndarray  # [rows, sources]

    def carry(
        self, sent: np.ndarray, volumes: np.ndarray, older: np.ndarray | None = None
    ) -> np.ndarray:
        """Values per cubic metre [rows, sources, n] as they are at the nodes [rows, nodes, n].

        The pipes start full of `older` [sources, n], which by default is the first row.
        """
        weighted = (
            np.concatenate([np.ones_like(sent[..., :1]), sent], axis=-1)
            * self.volume_m3_kg[..., None]
        )
        start = weighted[0].copy()
        if older is not None:
            start[:, 1:] = older * start[:, :1]
        unread = np.full((len(sent), len(self.network.node)), np.nan)
        values = self._carried(weighted, start, volumes, unread, np.empty(0))
        return values[..., 1:] / values[..., :1]

    def carry_misfit(
        self, misfit: np.ndarray, trust: np.ndarray, volumes: np.ndarray
    ) -> np.ndarray:
        """What chromatographs found wrong [rows, nodes], as it travels on with the gas."""
        nothing = np.zeros((*self.volume_m3_kg.shape, len(trust)))
        return self._carried(nothing, nothing[0], volumes, misfit, trust)

    def since(self, row: int) -> "Flows":
        return self._replace(
            first=self.first + row, states=self.states[row:], volume_m3_kg=self.volume_m3_kg[row:]
        )

    def _carried(
        self,
        entering: np.ndarray,
        start: np.ndarray,
        volumes: np.ndarray,
        readings: np.ndarray,
        trust: np.ndarray,
    ) -> np.ndarray:
        network = self.network
        linepack_kg = self.states[:, layout_of(network).linepack]
        parcels = steady_parcels(network, self.states[0], start, linepack_kg[0] * volumes)
        substeps = max(round(self.step_s / _PARCEL_STEP_S), 1)
        arrays = map(
            np.ascontiguousarray, (flows_in(network, self.states), linepack_kg, entering, readings)
        )
        return carry(routes_of(network), parcels, self.step_s, substeps, *arrays, trust)  # type: ignore[call-arg]


def simulate_flows(network: Network, inputs: Inputs, first: int, basis: np.ndarray) -> Flows:
    """Quality acts on the flows only where it is known to: by composition, or through energy."""
    grid = inputs.grid
    commands = inputs.commands.rows(slice(first, None))
    step_s, gas = min(inputs.step_s, HYDRAULIC_STEP_S), network.gas
    own = volume_m3_kg(gas, tracers_of(gas, gas.fractions))
    if inputs.fractions is None and BY_ENERGY not in basis:
        states = run(network, grid, commands, step_s).states
        return Flows(network, inputs.step_s, first, states, np.full_like(inputs.sent[first:], own))
    fractions = None if inputs.fractions is None else inputs.fractions[first:]
    tracked = track(network, grid, commands, step_s, fractions, inputs.sent[first:], basis)
    return Flows(
        network, inputs.step_s, first, tracked.states, volume_m3_kg(gas, tracked.tracking.entering)
    )
