"""What a network must do to forecast demand or daily load."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaszoo.errors import InputError
from gaszoo.models.demand.panel import Panel
from gaszoo.training.architecture import Architecture

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MEDIAN = LEVELS.index(0.5)


class EvidenceBatch(NamedTuple):
    """A row per series and origin. In a forecast, `target`, `naive` and `weight` are empty.

    Attributes:
        base: [B, leads] The series' fitted response to weather and calendar, in its own unit.
        spread: [B, 1] By how much that usually misses.
        doubt: [B, leads] What not knowing the weather adds to the spread.
        signals: [B, leads, n] Candidate corrections, in spreads, such as the latest misses.
        facts: [B, leads, n] The lead time, calendar and weather.
        context: [B, n] A summary of the series.
        level: [B, 1] Its mean.
        target: [B, leads] The truth, NaN where it is unknown.
        naive: [B, leads] The seasonal naive forecast.
        weight: [B, 1] Makes errors in any unit comparable.
        names: Each row's series.
    """

    base: Tensor
    spread: Tensor
    doubt: Tensor
    signals: Tensor
    facts: Tensor
    context: Tensor
    level: Tensor
    target: Tensor
    naive: Tensor
    weight: Tensor
    names: tuple[str, ...]

    @property
    def view(self) -> str:
        return "evidence"


class DemandNet(Architecture):
    """Forecasts demand as quantiles. A new one needs only `__init__` and `forward`.

    Attributes:
        view: What the DataModule must give it. `evidence` is an `EvidenceBatch`. `windows` is the
            papers' raw history of one table; such a network has `forecast_and_loss` and
            `quantiles` in place of `forward`.
        levels: Of the quantiles.
        horizon: The steps that it forecasts, if they are not the task's usual number.
    """

    view: ClassVar[Literal["evidence", "windows"]] = "evidence"
    levels: ClassVar[tuple[float, ...]] = LEVELS
    horizon: int | None = None

    def forward(self, batch: EvidenceBatch) -> Any:
        """Quantiles [B, leads, levels] in each series' unit, which never cross or go below zero."""
        raise NotImplementedError

    def forecast_and_loss(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The median [B, leads, 1], and the pinball loss."""
        quantiles = self(batch)
        return quantiles[..., MEDIAN, None], pinball_loss(quantiles, batch)

    def quantiles(self, panel: Panel) -> np.ndarray:
        """For the `windows` view: the forecast [steps, series, levels] after a panel's history."""
        raise NotImplementedError

    def add_series(self, names: Iterable[str]) -> None:
        """Told which series it is about to be fine-tuned on."""

    def note_errors(self, errors: Tensor, names: tuple[str, ...]) -> None:
        """Told its errors [B, leads] after each validation of daily load, to set intervals by."""

    def online_parameters(self) -> list[nn.Parameter]:
        """Those that `OnlineUpdate` may tune as days come in."""
        raise InputError(
            "online updating needs a network with an increment head, as in load-40d-paper"
        )

    def increment_errors(self, batch: Any) -> tuple[Tensor, Tensor]:
        """For `OnlineUpdate`: the errors in each row's first increment, and the true increments."""
        raise NotImplementedError


def pinball_loss(quantiles: Tensor, batch: EvidenceBatch) -> Tensor:
    """Of quantiles [..., B, leads, levels], with the median counted four times."""
    known = ~batch.target.isnan()
    levels = quantiles.new_tensor(LEVELS)
    gap = batch.target.nan_to_num()[..., None] - nn.functional.leaky_relu(quantiles, 0.02)
    pinball = torch.maximum(levels * gap, (levels - 1) * gap) @ (1 + 3 * (levels == 0.5).to(levels))
    # A series that wakes from nothing misses by thousands of spreads, and must not drown the rest.
    return (pinball * known * batch.weight / len(LEVELS)).mean(dim=-1).log1p().mean()
