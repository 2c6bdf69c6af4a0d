"""An encoder per kind of equipment, which tells each station what its equipment is doing."""

import numpy as np
import torch
from torch import Tensor, nn

from gaszoo.elements.kind import PRESSURE
from gaszoo.elements.station import AIR_K
from gaszoo.models.surrogate.correction.stations import Stations
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# The relative change in this step and in the last, and whether a pressure is held.
_SETPOINT_FEATURES = 3
# Whether it has just started, has just stopped, and is on.
_SWITCH_FEATURES = 3
# A change by this share of a set point is half as loud as the largest.
_LOUD_SHARE = 0.02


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

    def forward(
        self,
        network: Network,
        stations: Stations,
        setpoints: Tensor,
        on: np.ndarray,
        dtype: torch.dtype,
    ) -> Tensor:
        """Codes [B, T, width, stations] of `setpoints` and `on`, which are as in a `Window`."""
        layout = layout_of(network)
        device = self.source.weight.device
        terminals = len(layout.terminals)
        controls = layout.actuators - terminals
        # Most valves never move, and those add nothing.
        on = on[:, HISTORY_ROWS - 2 : -1]
        moving = np.flatnonzero((on != on[:, :1]).any(axis=(0, 1)))
        devices = np.r_[:controls, moving[moving >= layout.valves.start]]
        switches = torch.from_numpy(_switch_features(on[..., devices])).to(device, dtype)
        if network.stations.by_id:
            setpoints = setpoints.clone()
            setpoints[..., layout.actuators_of(layout.compressors), AIR_K] = torch.nan
        levels = _setpoint_features(setpoints[:, HISTORY_ROWS - 2 :].to(dtype).to(device))
        of_controls = torch.cat([levels[..., terminals:], switches[..., :controls]], dim=2)

        compressors = _encoded(self.compressor, of_controls[..., layout.compressors])
        regulators = _encoded(self.regulator, of_controls[..., layout.regulators])
        inlets, outlets = torch.cat([compressors, regulators], dim=-1).chunk(2, dim=2)
        valves = _encoded(self.valve, switches[..., :2, controls:])
        sources = _encoded(self.source, levels[..., layout.sources])
        users = _encoded(self.user, levels[..., layout.users])
        codes = torch.cat([sources, users, inlets, valves, outlets, valves], dim=-1).relu_()

        links = layout.devices[devices]
        nodes = np.concatenate([layout.terminals, network.link_from[links], network.link_to[links]])
        station = torch.from_numpy(stations.of_node[nodes]).to(device)
        total = codes.new_zeros(*codes.shape[:3], stations.total)
        return nn.functional.softsign(total.scatter_add_(3, station.expand_as(codes), codes))


def _encoded(encoder: nn.Linear, features: Tensor) -> Tensor:
    """Of features [B, T, n, elements]."""
    codes = encoder.weight.to(features).expand(*features.shape[:2], -1, -1) @ features
    return codes if encoder.bias is None else codes + encoder.bias.to(codes)[:, None]


def _switch_features(on: np.ndarray) -> np.ndarray:
    now = on[:, 1:]
    before = on[:, :-1]
    return np.stack([now & ~before, before & ~now, now], axis=2)


def _setpoint_features(setpoints: Tensor) -> Tensor:
    """Of the last two rows of history, and the rows ahead."""
    channels = setpoints.movedim(-1, 0).contiguous()
    pressure = channels[PRESSURE]
    level = channels.nan_to_num(-torch.inf).amax(dim=0).nan_to_num(neginf=0.0)
    step = level.diff(dim=1)
    change = step / (step.abs() + _LOUD_SHARE * level[:, 1:].abs() + 1e-9)
    holds_pressure = ~pressure[:, 2:].isnan()
    return torch.stack([change[:, 1:], change[:, :-1], holds_pressure], dim=2)
