"""What a surrogate network is given.

Tensor axes in this folder: B cases, H history rows, T future rows, S states in the order of
`Layout`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from gaszoo.engine.state import Snapshot
from gaszoo.network.layout import Commands, layout_of, no_leaks
from gaszoo.network.network import Network
from gaszoo.network.tracers import all_channels, widened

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
    leaks: np.ndarray | None = None  # [B, H + T, nodes]
    sent: np.ndarray | None = None  # [B, H + T, actuators, channels]
    counted: np.ndarray | None = None  # [S]
    # [3, pipes] on the file's friction, volume and heat transfer
    log_factors: Tensor | None = None
    inside: Snapshot | None = None  # [H, n] the history on the cells, where a replay gave it
    # [B, H, n]: the gas of `inside`, where that alone is known, and the cells that it is on.
    gas: np.ndarray | None = None
    gas_cell_km: float = 0.0
    # Tensors to use in place of those of `rolling.Given` or the corrector, by their names there.
    varied: Mapping[str, Tensor] = field(default_factory=dict)
    is_exact: bool = False  # solve to the last digits, as a gradient's finite differences need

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
            _stacked_leaks(network, commands),
            _stacked_sent(network, commands),
            next((np.array(case.counted[0]) for case in commands if case.counted.size), None),
        )

    def commands(self, case: int) -> Commands:
        """Those of one case."""
        rows = len(self.seconds)
        leaks = no_leaks(rows) if self.leaks is None else self.leaks[case]
        commands = Commands(self.seconds, self.setpoints[case], self.on[case], leaks)
        if self.sent is not None:
            commands = commands._replace(sent=self.sent[case])
        if self.counted is not None:
            commands = commands._replace(counted=np.tile(self.counted, (rows, 1)))
        return commands

    def shortened(self, steps: int) -> "Window":
        rows = HISTORY_ROWS + steps
        truth = None if self.truth is None else self.truth[:, :steps]
        setpoints, on = self.setpoints[:, :rows].copy(), self.on[:, :rows].copy()
        leaks = None if self.leaks is None else self.leaks[:, :rows]
        sent = None if self.sent is None else self.sent[:, :rows]
        return replace(
            self,
            seconds=self.seconds[:rows],
            setpoints=setpoints,
            on=on,
            leaks=leaks,
            sent=sent,
            truth=truth,
        )


def _stacked_leaks(network: Network, commands: Sequence[Commands]) -> np.ndarray | None:
    if not any(case.leaks.size for case in commands):
        return None
    none = np.zeros((len(commands[0].seconds), len(network.node)))
    return np.stack([case.with_leaks(none).leaks for case in commands])


def _stacked_sent(network: Network, commands: Sequence[Commands]) -> np.ndarray | None:
    channels = all_channels(*(case.sent.shape[-1] for case in commands))
    if not channels:
        return None
    nothing = np.zeros((len(commands[0].seconds), layout_of(network).actuators, 0))
    return np.stack(
        [widened(case.sent if case.sent.size else nothing, channels) for case in commands]
    )


def subdivided(seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These times and enough between them for steps of 30 min at most, and where they went."""
    places = np.r_[0, np.cumsum(np.ceil(np.diff(seconds) / STEP_S - 1e-9))].astype(int)
    return np.interp(np.arange(places[-1] + 1), places, seconds), places


def with_history_rows(seconds: np.ndarray) -> np.ndarray:
    """Put rows before the first, as far apart as the first step is long."""
    before = (seconds[1] - seconds[0]) * np.arange(HISTORY_ROWS - 1, 0, -1)
    return np.r_[seconds[0] - before, seconds]


def scored_states(network: Network) -> dict[str, np.ndarray]:
    """The paper's outputs: every node's pressure, and every pipe's and compressor's flow."""
    layout = layout_of(network)
    every = np.arange(layout.states)
    compressors = every[layout.device_flow][layout.compressors]
    return {
        "pressure": every[layout.pressure],
        "flow": np.r_[every[layout.inflow], every[layout.outflow], compressors],
    }
