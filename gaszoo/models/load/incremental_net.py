"""`load-40d-paper`: an LSTM with an increment head, which forecasts a day at a time."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gaszoo.errors import InputError, name_some
from gaszoo.models.demand.net import DemandNet
from gaszoo.models.demand.panel import DAILY, Panel
from gaszoo.models.demand.prediction import NORMAL_SCORES
from gaszoo.models.load import backbones
from gaszoo.models.load.backbones import WIDTH
from gaszoo.models.load.features import paper_features
from gaszoo.models.load.selection import select_features
from gaszoo.training.scalers import MinMax

MOST_DAYS = DAILY.least
_NOISE = 0.1
_LOSS_LEVELS = (0.1, 0.5, 0.9)
_BACKBONES = {
    "bp": backbones.back_propagation,
    "transformer": backbones.Transformer,
    "tft": backbones.TemporalFusion,
}


class DaysBatch(NamedTuple):
    features: Tensor  # [B, MOST_DAYS + horizon, features]
    history: Tensor  # [B, MOST_DAYS]
    target: Tensor  # [B, horizon]
    naive: Tensor
    level: Tensor  # [B]
    feature_names: tuple[str, ...]
    names: tuple[str, ...]  # [B] each row's series

    @property
    def view(self) -> str:
        return "windows"


class NextDay(NamedTuple):
    load: Tensor  # [B]
    increment: Tensor  # [B]
    quantiles: Tensor  # [B, levels], for the probabilistic loss only


class IncrementalNet(DemandNet):
    """The forecast is the mean of two: the load itself, and yesterday's plus the increment.

    Args:
        kind: `lstm` is the paper's model, and the others its baselines, which have no increments.
        window: Days of features that it reads.
        difference_loss: Whether to have the increment head and its loss (Eq. 13).
        select: Whether to run the cascade feature selection.
        next_day: Whether to use level 1, the next day's calendar.
        probabilistic_loss: Whether to add a pinball loss on three quantiles, as TFT has.
        features: Those that were selected. It and `ranges` come from the training data.
        ranges: By series, its lowest and highest load.
    """

    view = "windows"
    from_data = ("features", "ranges")
    spread: Tensor

    def __init__(
        self,
        kind: Literal["lstm", "bp", "transformer", "tft"] = "lstm",
        window: int = 7,
        difference_loss: bool = True,
        select: bool = True,
        next_day: bool = True,
        features: tuple[str, ...] = (),
        ranges: dict[str, list[float]] | None = None,
        probabilistic_loss: bool = False,
    ) -> None:
        super().__init__()
        if not 2 <= window <= MOST_DAYS:
            raise InputError(f"window is {window}, but must be from 2 to {MOST_DAYS}")
        self.kind, self.window, self.select, self.next_day = kind, window, select, next_day
        self.has_increments = difference_loss and kind == "lstm"
        self.probabilistic_loss = probabilistic_loss
        self.scaler = MinMax(least_range=0.5)
        self.register_buffer("spread", torch.full((DAILY.horizon,), 0.1))
        self._build(tuple(features), ranges or {})

    def _build(self, features: tuple[str, ...], ranges: dict[str, list[float]]) -> None:
        self.features, self.ranges, inputs = features, ranges, len(features) + 1
        self.settings |= {"features": features, "ranges": ranges}
        if self.kind == "lstm":
            self.backbone: nn.Module = nn.Sequential(
                nn.Linear(inputs, WIDTH), backbones.Recurrent(WIDTH, WIDTH, WIDTH)
            )
        else:
            self.backbone = _BACKBONES[self.kind](inputs, self.window)
        self.load_head = nn.Linear(WIDTH, 1 + len(_LOSS_LEVELS) * self.probabilistic_loss)
        if self.has_increments:
            self.increment_memory = backbones.Recurrent(WIDTH, 2 * WIDTH, WIDTH)
            self.increment_head = nn.Sequential(nn.Linear(WIDTH, 32), nn.ReLU(), nn.Linear(32, 1))

    def adapt(self, batches: Iterable[DaysBatch]) -> None:
        """Choose features and scales for these series, unless it already knows them."""
        seen = list(batches)
        names, offered = np.concatenate([batch.names for batch in seen]), seen[0].feature_names
        if set(names) <= set(self.ranges) and set(self.features) <= set(offered):
            return
        features = torch.cat([batch.features[:, MOST_DAYS] for batch in seen]).numpy()
        loads = torch.cat([torch.stack([b.history[:, -1], b.target[:, 0]], 1) for b in seen])
        extremes = pd.Series(loads[:, 0].numpy()).groupby(names).agg(["min", "max"])
        self.ranges = {str(name): row.tolist() for name, row in extremes.iterrows()}
        last, load = self._scaled(loads, tuple(names)).numpy().T
        usable = [self.next_day or not name.startswith("L1") for name in offered]
        chosen, known = tuple(np.array(offered)[usable].tolist()), ~np.isnan(load)
        if self.select:
            chosen = (
                select_features(features[known][:, usable], chosen, last[known], load[known])
                or chosen
            )
        self._build(chosen, self.ranges)
        self.scaler.fit(features[:, [offered.index(name) for name in chosen]])

    def _span(self, names: tuple[str, ...]) -> tuple[Tensor, Tensor]:
        """With room for the sigmoid to pass the extremes seen in training."""
        unknown = set(names) - set(self.ranges)
        if unknown:
            raise InputError(
                f"these weights do not know {name_some(unknown, 3)} (the shipped ones fit "
                "gaszoo.city_load()); run finetune on your table first, or use load-40d"
            )
        low, high = self.spread.new_tensor([self.ranges[name] for name in names]).T[..., None]
        return low - 0.1 * (high - low), 1.3 * (high - low) + 1e-9

    def _scaled(self, load: Tensor, names: tuple[str, ...]) -> Tensor:
        low, size = self._span(names)
        return (load - low) / size

    def _inputs(self, batch: DaysBatch) -> tuple[Tensor, Tensor]:
        history = self._scaled(batch.history, batch.names)
        absent = set(self.features) - set(batch.feature_names)
        if absent:
            raise InputError(f"these weights also need the columns behind {name_some(absent)}")
        chosen = batch.features[..., [batch.feature_names.index(name) for name in self.features]]
        return self.scaler(chosen)[:, MOST_DAYS + 1 - self.window :], history[:, -self.window :]

    def _next_day(self, features: Tensor, history: Tensor) -> NextDay:
        """Each day's features come with the load of the day before."""
        days = torch.cat([features, 4 * history[..., None] - 2], dim=-1)
        if self.training:
            days = days + _NOISE * days.std(dim=(0, 1)).detach() * torch.randn_like(days)
        hidden = self.backbone(days)
        newest = hidden[:, -1] if hidden.dim() == 3 else hidden
        outputs = self.load_head(newest).to(days.dtype).sigmoid()
        load = outputs[:, 0]
        if self.has_increments:
            remembered = self.increment_memory(hidden)[:, -1]
            increment = 0.2 * self.increment_head(remembered).to(days.dtype)[:, 0]
        else:
            increment = load - history[:, -1]
        return NextDay(load, increment, outputs[:, 1:])

    def online_parameters(self) -> list[nn.Parameter]:
        if not self.has_increments:
            return super().online_parameters()
        return list(self.increment_head.parameters())

    def increment_errors(self, batch: DaysBatch) -> tuple[Tensor, Tensor]:
        """Eq. 12 on each row's first day, signed, and the true increments."""
        features, history = self._inputs(batch)
        true = self._scaled(batch.target, batch.names)[:, 0] - history[:, -1]
        error = self._next_day(features[:, : self.window], history).increment - true
        return error[~true.isnan()], true[~true.isnan()]

    def forecast_and_loss(self, batch: DaysBatch) -> tuple[Tensor, Tensor]:
        """Eq. 14. Training batches are one day long."""
        features, history = self._inputs(batch)
        days = []
        for day in range(batch.target.shape[1]):
            found = self._next_day(features[:, day : day + self.window], history[:, -self.window :])
            days.append(found)
            mean_of_heads = (found.load + history[:, -1] + found.increment) / 2
            history = torch.cat([history, mean_of_heads[:, None]], dim=1)
        loads, increments, quantiles = (torch.stack(part, 1) for part in zip(*days, strict=True))
        truth = self._scaled(torch.cat([batch.history[:, -1:], batch.target], dim=1), batch.names)
        loss = (_known(loads - truth[:, 1:]) ** 2).mean()
        if self.has_increments:
            loss = loss + (_known(increments - truth.diff()) ** 2).mean()
        if self.probabilistic_loss:
            gap = _known(truth[:, 1:, None] - quantiles)
            levels = gap.new_tensor(_LOSS_LEVELS)
            loss = loss + torch.maximum(levels * gap, (levels - 1) * gap).mean()
        low, size = self._span(batch.names)
        return (low + size * history[:, self.window :]).clamp(min=0)[..., None], loss

    def note_errors(self, errors: Tensor, names: tuple[str, ...]) -> None:
        """The validation errors [B, horizon] set the intervals."""
        known = ((errors / self._span(names)[1]) ** 2).nanmean(dim=0).sqrt()
        self.spread[: len(known)] = known.nan_to_num(0.1)[: len(self.spread)]

    @torch.no_grad()
    def quantiles(self, panel: Panel) -> np.ndarray:
        """[steps, series, LEVELS] of a Gaussian."""
        features, feature_names = paper_features(panel)
        history = pd.DataFrame(panel.demand[: panel.seen]).interpolate().bfill().to_numpy()
        parts = (
            features[panel.seen - MOST_DAYS :].swapaxes(0, 1),
            history[-MOST_DAYS:].T,
            panel.demand[panel.seen :].T,
        )
        days, past, blank = (self.spread.new_tensor(part.copy()) for part in parts)
        names = tuple(panel.names)
        point = self.forecast_and_loss(
            DaysBatch(days, past, blank, blank, blank, feature_names, names)
        )[0]
        spread = (
            self._span(names)[1]
            * self.spread[torch.arange(point.shape[1]).clamp(max=len(self.spread) - 1)]
        )
        return np.maximum(
            point.cpu().numpy() + spread[..., None].cpu().numpy() * NORMAL_SCORES, 0
        ).swapaxes(0, 1)


def _known(errors: Tensor) -> Tensor:
    """A day with no truth has no error."""
    return errors.masked_fill(errors.isnan(), 0.0)
