"""`demand-72h-paper`: ARMAConv, a BiLSTM and Monte Carlo dropout, and the paper's baselines."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch_geometric.nn import ARMAConv

from gaszoo.errors import InputError, name_some
from gaszoo.models.demand.net import DemandNet
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.prediction import NORMAL_SCORES
from gaszoo.training.scalers import Fitted, MinMax

LOOKBACK = 24
_DROPOUT, _PASSES = 0.2, 100


class WindowBatch(NamedTuple):
    inputs: Tensor  # [B, LOOKBACK, users]
    target: Tensor  # [B, horizon, users]
    naive: Tensor
    level: Tensor  # [B, users]
    edges: Tensor  # [2, edges] downstream; the source is the last node
    names: tuple[str, ...]

    @property
    def view(self) -> str:
        return "windows"


class GraphNet(Fitted, DemandNet):
    """The source is one more node, whose series is the users' total.

    Args:
        recurrent: `bilstm` is the paper's model, and the others its baselines.
        channels: Of the graph convolution.
        width: Of the recurrent layer.
        horizon: Hours out. It and `users` are taken from the training data.
        users: The columns that it forecasts.
    """

    view = "windows"
    from_data = ("users",)
    horizon: int
    edges: Tensor

    def __init__(
        self,
        recurrent: Literal["bilstm", "lstm", "bigru", "gru"] = "bilstm",
        channels: int = 4,
        width: int = 64,
        horizon: int = 72,
        users: tuple[str, ...] = (),
    ) -> None:
        super().__init__()
        self.kind, self.channels, self.width, self.scaler = recurrent, channels, width, MinMax()
        self.register_buffer("edges", torch.zeros(2, 0, dtype=torch.int64))
        self.graph = ARMAConv(1, channels, num_stacks=2, num_layers=1)
        self._build(horizon, tuple(users))

    def _build(self, horizon: int, users: tuple[str, ...]) -> None:
        self.horizon, self.users, both_ways = horizon, users, self.kind.startswith("bi")
        sizes = {"channels": self.channels, "width": self.width, "horizon": horizon}
        self.settings = {"recurrent": self.kind, "users": users} | sizes
        layer = nn.LSTM if self.kind.endswith("lstm") else nn.GRU
        self.recurrent = layer(
            (len(users) + 1) * self.channels, self.width, batch_first=True, bidirectional=both_ways
        )
        self.head = nn.Linear(self.width * (1 + both_ways), horizon * max(len(users), 1))

    def adapt(self, batches: Iterable[WindowBatch]) -> None:
        rows = []
        for batch in batches:
            if (batch.target.shape[1], batch.names) == (self.horizon, self.users):
                return
            rows.append(_with_total(batch.inputs[:, -1]))
        self._build(batch.target.shape[1], batch.names)
        self.scaler.fit(torch.cat(rows).numpy())
        self.edges = batch.edges

    def _hidden(self, inputs: Tensor) -> Tensor:
        scaled = (self.scaler(_with_total(inputs))[..., None] + 1) / 2
        mixed = self.graph(scaled.view(-1, 1, scaled.shape[2], 1), self.edges)
        states = self.recurrent(mixed.reshape(*inputs.shape[:2], -1))[0]
        return torch.cat([states[:, -1, : self.width], states[:, 0, self.width :]], dim=-1).relu()

    def _scaled(self, hidden: Tensor, dropping: bool) -> Tensor:
        scaled = self.head(nn.functional.dropout(hidden, _DROPOUT, dropping))
        scaled = scaled.to(self.scaler.middle.dtype)
        return 2 * scaled.view(len(hidden), self.horizon, -1) - 1

    def _restored(self, scaled: Tensor) -> Tensor:
        return self.scaler.restore(nn.functional.pad(scaled, (0, 1)))[..., :-1]

    def _with_dropout(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation [B, horizon, users] of 100 passes with dropout."""
        hidden = self._hidden(inputs).repeat(_PASSES, 1)
        # Drawn on the CPU, so that a forecast is the same on every device.
        kept = nn.functional.dropout(torch.ones_like(hidden, device="cpu"), _DROPOUT)
        passes = self._restored(self._scaled(hidden * kept.to(hidden), False)).unflatten(
            0, (_PASSES, -1)
        )
        return passes.mean(dim=0), passes.std(dim=0)

    def forecast_and_loss(self, batch: WindowBatch) -> tuple[Tensor, Tensor]:
        scaled = self._scaled(self._hidden(batch.inputs), self.training)
        error = (scaled - self.scaler(_with_total(batch.target))[..., :-1])[~batch.target.isnan()]
        return self._restored(scaled), (error**2).mean() / 4

    @torch.no_grad()
    def quantiles(self, panel: Panel) -> np.ndarray:
        """[steps, series, LEVELS] of a Gaussian per user."""
        if set(panel.names) != set(self.users):
            raise InputError(
                f"these weights forecast {name_some(self.users, 3)} (the shipped ones fit "
                "gaszoo.demand_case(27)); run finetune on your table first, or use demand-72h"
            )
        history = pd.DataFrame(panel.demand[: panel.seen], columns=panel.names)[list(self.users)]
        inputs = torch.tensor(
            history.interpolate().bfill()[-LOOKBACK:].to_numpy(), device=self.edges.device
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            mean, deviation = (
                x[0, :, :, None].cpu().numpy() for x in self._with_dropout(inputs[None])
            )
        return np.maximum(mean + deviation * NORMAL_SCORES, 0)[
            :, history.columns.get_indexer(panel.names)
        ]


def _with_total(demand: Tensor) -> Tensor:
    return torch.cat([demand, demand.nansum(dim=-1, keepdim=True)], dim=-1)
