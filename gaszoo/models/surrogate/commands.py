"""An encoder per equipment type, which tells each station what its equipment is doing."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from gaszoo.engine.jit import kernel
from gaszoo.models.surrogate.mesh import Mesh
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import FLOW, PRESSURE, RATIO, layout_of

_SETPOINT_FEATURES = 3
_SWITCH_FEATURES = 3


class CommandEncoders(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        both = _SETPOINT_FEATURES + _SWITCH_FEATURES
        self.source = nn.Linear(_SETPOINT_FEATURES, width)
        self.user = nn.Linear(_SETPOINT_FEATURES, width, bias=False)
        # A control speaks differently to its inlet and to its outlet; a valve has no direction.
        self.compressor = nn.Linear(both, 2 * width)
        self.regulator = nn.Linear(both, 2 * width)
        self.valve = nn.Linear(_SWITCH_FEATURES - 1, width, bias=False)

    def forward(self, mesh: Mesh, window: Window) -> Tensor:
        """[B, T, stations, width]"""
        network, device = window.network, self.source.weight.device
        layout = layout_of(network)
        # Most valves never move, and those add nothing.
        on = window.on[:, HISTORY_ROWS - 2 : -1]
        moving = np.flatnonzero((on != on[:, :1]).any(axis=(0, 1)))
        devices = np.r_[: layout.regulators.stop, moving[moving >= layout.valves.start]]
        now, before = (
            on[:, rows][..., devices].transpose(2, 0, 1) for rows in (np.s_[1:], np.s_[:-1])
        )
        switches = np.stack([now & ~before, before & ~now, now], axis=-1, dtype=np.float32)
        setpoints = _setpoint_features(window.setpoints)
        controls = np.concatenate(
            [setpoints[len(layout.terminals) :], switches[: layout.regulators.stop]], axis=-1
        )

        def encode(encoder: nn.Module, features: np.ndarray) -> Tensor:
            return encoder(torch.from_numpy(features).to(device))

        valves = encode(self.valve, switches[layout.regulators.stop :, ..., :2])
        inlets, outlets = torch.cat(
            [
                encode(self.compressor, controls[layout.compressors]),
                encode(self.regulator, controls[layout.regulators]),
            ]
        ).chunk(2, dim=-1)
        sources, users = (
            encode(self.source, setpoints[layout.sources]),
            encode(self.user, setpoints[layout.users]),
        )
        codes = torch.cat([sources, users, inlets, valves, outlets, valves]).relu()
        links = layout.devices[devices]
        nodes = np.concatenate([layout.terminals, network.link_from[links], network.link_to[links]])
        total = codes.new_zeros(mesh.stations, *codes.shape[1:])
        total.index_add_(0, torch.from_numpy(mesh.point_station[nodes]).to(device), codes)
        return nn.functional.softsign(total).permute(1, 2, 0, 3)


@kernel
def _setpoint_features(setpoints: np.ndarray) -> np.ndarray:
    """[actuators, B, T, 3]: the relative change in this step and the last, and the control mode."""
    cases, rows, actuators, _ = setpoints.shape
    features = np.empty((actuators, cases, rows - HISTORY_ROWS, _SETPOINT_FEATURES), np.float32)
    for a in range(actuators):
        for k in range(cases):
            level = change = 0.0
            for t in range(HISTORY_ROWS - 2, rows):
                pressure, last_level, last_change = setpoints[k, t, a, PRESSURE], level, change
                level = np.fmax(
                    np.fmax(pressure, setpoints[k, t, a, RATIO]), setpoints[k, t, a, FLOW]
                )
                level = 0.0 if math.isnan(level) else level
                change = (level - last_level) / (abs(level - last_level) + 0.02 * abs(level) + 1e-9)
                if t >= HISTORY_ROWS:
                    features[a, k, t - HISTORY_ROWS, 0] = change
                    features[a, k, t - HISTORY_ROWS, 1] = last_change
                    features[a, k, t - HISTORY_ROWS, 2] = not math.isnan(pressure)
    return features
