"""What fine-tuning learns about one network, kept by element id."""

from dataclasses import dataclass, field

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
    """

    friction: dict[str, float] = field(default_factory=dict)
    volume: dict[str, float] = field(default_factory=dict)
    offsets: dict[str, float] = field(default_factory=dict)
    offtakes: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)

    def log_factors(self, network: Network) -> Tensor | None:
        if not self.friction:
            return None
        pipes = network.link["id"][layout_of(network).pipes]
        factors = [[known.get(p, 1.0) for p in pipes] for known in (self.friction, self.volume)]
        return torch.tensor(factors, dtype=torch.float64).log()


def by_meter(known: dict[str, float], network: Network, meters: np.ndarray) -> np.ndarray:
    slots = slots_of(network)
    return np.array([known.get(slots.name(meter), 0.0) for meter in meters.tolist()])
