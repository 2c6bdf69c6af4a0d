"""`calorific-15h`'s network: weights on what plain transport may have missed, and a spread."""

from torch import Tensor, nn

from gaszoo.models.calorific.evidence import FEATURES, SIGNALS, SIZES
from gaszoo.models.calorific.net import CalorificNet, TransportBatch


class TransportNet(CalorificNet):
    """Shared by every node and lead time, so its weights hold no topology.

    Args:
        width: Of the hidden layers.
    """

    tuning_rate = 5e-4

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        head = nn.Linear(width, SIGNALS + SIZES)
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        self.layers = nn.Sequential(
            nn.Linear(FEATURES, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), head
        )

    def forward(self, batch: TransportBatch) -> tuple[Tensor, Tensor]:
        """The centre and scale of a Student's t distribution, in MJ/m3."""
        outputs = self.layers(batch.features).to(batch.carried.dtype)
        weights, spreads = outputs.split([SIGNALS, SIZES], dim=-1)
        scale = (nn.functional.softplus(spreads - 3) * batch.sizes).sum(-1) + 1e-5
        return batch.carried + (weights * batch.signals).sum(-1), scale
