"""What fine-tuning learns about one network, kept by element id. Both network models use it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaszoo.intake.columns import slots_of
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network


@dataclass(frozen=True)
class Calibration:
    """Ids that a network lacks are ignored, and its other elements keep the file's values.

    Args:
        friction: By pipe, a factor on the file's friction.
        volume: By pipe, a factor on the file's volume.
        offsets: By meter, how much too high it reads, in bar or kg/s.
        noise: By meter, its scatter relative to its size.
        offtakes: By unmetered user, its offtake over the metered users' total; or in kg/s
            if no user is metered.
        faults: Those that still held at the end of the record, as `faults.to_json` gives them.
        heat_transfer: By pipe, a factor on the file's heat transfer.
    """

    friction: dict[str, float] = field(default_factory=dict)
    volume: dict[str, float] = field(default_factory=dict)
    offsets: dict[str, float] = field(default_factory=dict)
    offtakes: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)
    faults: list[dict[str, Any]] = field(default_factory=list)
    heat_transfer: dict[str, float] = field(default_factory=dict)

    def log_factors(self, network: Network) -> Tensor | None:
        """[3, pipes] on friction, volume and heat transfer; None if the file's values all stand."""
        known = self.friction, self.volume, self.heat_transfer
        if not any(known):
            return None
        factors = np.array([by_pipe(part, network) for part in known])
        return torch.from_numpy(factors).log()


def by_pipe(known: dict[str, float], network: Network) -> np.ndarray:
    """A factor for each of the network's pipes, and 1 where none is known."""
    pipes = network.link["id"][layout_of(network).pipes]
    return np.array([known.get(pipe, 1.0) for pipe in pipes])


def by_meter(known: dict[str, float], network: Network, meters: np.ndarray) -> np.ndarray:
    """A value for each of these slots, and 0 where none is known."""
    slots = slots_of(network)
    return np.array([known.get(slots.name(meter), 0.0) for meter in meters.tolist()])
