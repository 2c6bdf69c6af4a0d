"""The daily-load paper's backbones, which read days [B, window, features]."""

import warnings
from itertools import pairwise

import torch
from torch import Tensor, nn

from gaszoo.errors import InputError

WIDTH = 64


class Recurrent(nn.Module):
    """The paper's own: an input layer, then LSTM layers with dropout. It keeps every day."""

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.LSTM(a, b, batch_first=True) for a, b in pairwise(sizes))

    def forward(self, days: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            days = layer(nn.functional.dropout(days, 0.5, self.training and number > 0))[0]
        return days


def back_propagation(features: int, window: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(features * window, 128), nn.ReLU(), nn.Linear(128, WIDTH), nn.ReLU()
    )


class Transformer(nn.Module):
    def __init__(self, features: int, window: int) -> None:
        super().__init__()
        self.embed, self.position = (
            nn.Linear(features, WIDTH),
            nn.Parameter(0.1 * torch.randn(window, WIDTH)),
        )
        self.encoder = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)

    def forward(self, days: Tensor) -> Tensor:
        return self.encoder(self.embed(days) + self.position)[:, -1]


class TemporalFusion(nn.Module):
    """pytorch-forecasting's TFT, with the last day as its one step ahead."""

    def __init__(self, features: int, window: int) -> None:
        super().__init__()
        try:
            from pytorch_forecasting import QuantileLoss, TemporalFusionTransformer
        except ImportError:
            raise InputError("the TFT baseline needs the extra: pip install '.[tft]'") from None
        names = [f"x{number}" for number in range(features)]
        with warnings.catch_warnings(action="ignore"):
            self.model = TemporalFusionTransformer(
                hidden_size=16,
                output_size=WIDTH,
                loss=QuantileLoss(),
                max_encoder_length=window - 1,
                x_reals=names,
                time_varying_reals_encoder=names,
                time_varying_reals_decoder=names,
            )
        self.model.transform_output = lambda prediction, **_: prediction

    def forward(self, days: Tensor) -> Tensor:
        ones = torch.ones(len(days), dtype=torch.int64, device=days.device)
        batch: dict[str, Tensor | None] = {"target_scale": None}
        for part, values in (("encoder", days[:, :-1]), ("decoder", days[:, -1:])):
            batch |= {
                f"{part}_cont": values,
                f"{part}_cat": values[..., :0].long(),
                f"{part}_lengths": ones * values.shape[1],
            }
        return self.model(batch).prediction[:, 0]
