"""What a surrogate network is given.

Tensor axes in this folder: B cases, H history rows, T future rows, S states in the order of
`Layout`, P points, C cells, and E cell ends: a cell's from end, then its to end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

HISTORY_ROWS = 4
HORIZON_ROWS = 12
STEP_S = 1800.0


@dataclass(frozen=True)
class Window:
    """Cases on one network that share their row times."""

    network: Network
    seconds: np.ndarray  # [H + T]
    setpoints: np.ndarray  # [B, H + T, actuators, channels]
    on: np.ndarray  # [B, H + T, devices]
    history: np.ndarray  # [B, H, S]
    truth: np.ndarray | None = None  # [B, T, S]

    @classmethod
    def stack(
        cls,
        network: Network,
        commands: Sequence[Commands],
        history: Sequence[np.ndarray],
        truth: Sequence[np.ndarray] | None = None,
    ) -> "Window":
        return cls(
            network,
            commands[0].seconds,
            np.stack([case.setpoints for case in commands]),
            np.stack([case.on for case in commands]),
            np.stack(history, dtype=float),
            None if truth is None else np.stack(truth, dtype=float),
        )

    def to(self, *_: object, **__: object) -> "Window":
        """Lightning calls this to move a batch. A window stays in numpy, for the solve."""
        return self

    def shortened(self, steps: int) -> "Window":
        rows = HISTORY_ROWS + steps
        truth = None if self.truth is None else self.truth[:, :steps]
        parts = self.seconds[:rows], self.setpoints[:, :rows].copy(), self.on[:, :rows].copy()
        return Window(self.network, *parts, self.history, truth)


def scored_states(network: Network) -> dict[str, np.ndarray]:
    """The paper's outputs: every node's pressure, and every pipe's and compressor's flow."""
    layout = layout_of(network)
    every = np.arange(layout.states)
    compressors = every[layout.device_flow][layout.compressors]
    return {
        "pressure": every[layout.pressure],
        "flow": np.r_[every[layout.inflow], every[layout.outflow], compressors],
    }
