"""`calorific-15h`'s network: weights on what plain transport may have missed, and a spread."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gaszoo.models.calorific.evidence import FEATURES, SIGNALS, SIZES

STUDENT_DEGREES = 3.0


class TransportBatch(NamedTuple):
    """One row per node and origin: `Evidence`, then the truth [B, leads] and the last value [B]."""

    carried: Tensor
    signals: Tensor
    sizes: Tensor
    features: Tensor
    target: Tensor
    last: Tensor


class TransportNet(nn.Module):
    """Shared by every node and lead time, so its weights hold no topology."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.settings = {"width": width}
        head = nn.Linear(width, SIGNALS + SIZES)
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        self.layers = nn.Sequential(
            nn.Linear(FEATURES, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), head
        )

    def forward(
        self, carried: Tensor, signals: Tensor, sizes: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The centre and scale of a Student's t distribution, in MJ/m3."""
        weights, spreads = self.layers(features).float().split([SIGNALS, SIZES], dim=-1)
        scale = (nn.functional.softplus(spreads - 3) * sizes).sum(-1) + 1e-5
        return carried + (weights * signals).sum(-1), scale

    def forecast_and_loss(self, batch: TransportBatch) -> tuple[Tensor, Tensor]:
        centre, scale = self(*batch[:4])
        known = ~batch.target.isnan()
        error, scale = (centre - batch.target.nan_to_num())[known].float(), scale[known]
        surprise = (
            scale.log()
            + (STUDENT_DEGREES + 1) / 2 * ((error / scale) ** 2 / STUDENT_DEGREES).log1p()
        )
        # The likelihood forgives outliers, but the bill does not.
        size = torch.linalg.vector_norm(batch.sizes, dim=-1)[known]
        return centre[..., None], (surprise + 4 * error.abs() / (size + 0.01)).mean()
