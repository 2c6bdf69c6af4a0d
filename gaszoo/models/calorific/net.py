"""What a network must do to forecast calorific value."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from gaszoo.training.architecture import Architecture

STUDENT_DEGREES = 3.0


class TransportBatch(NamedTuple):
    """A row per node and origin, in MJ/m3. In a forecast, `target` and `last` are empty.

    Attributes:
        carried: [B, leads] The value that plain transport of the sources' gas gives.
        signals: [B, leads, n] Candidate corrections, such as the chromatographs' recent misfits.
        sizes: [B, leads, n] How large each possible cause of error could be.
        features: [B, leads, n] Scaled facts about the node and the lead time.
        target: [B, leads] The truth, NaN where it is unknown.
        last: [B] The last value before the origin.
    """

    carried: Tensor
    signals: Tensor
    sizes: Tensor
    features: Tensor
    target: Tensor
    last: Tensor

    @property
    def view(self) -> str:
        return "transport"


class TableBatch(NamedTuple):
    """A row per origin: the last hours of a table's columns, and the next hours of its targets."""

    inputs: Tensor  # [B, lookback, columns]
    target: Tensor  # [B, horizon, targets]
    last: Tensor  # [B, targets]
    columns: tuple[str, ...]
    targets: tuple[str, ...]

    @property
    def view(self) -> str:
        return "table"


class CalorificNet(Architecture):
    """Forecasts calorific value. A new one needs only `__init__` and `forward`.

    Attributes:
        view: What the DataModule must give it. `transport` is a `TransportBatch`. `table` is the
            paper's `TableBatch`, which needs no gas network. Such a network's `forward` returns
            [B, horizon, targets]. It has its own `forecast_and_loss`, and its `adapt` sets the
            attributes `lookback`, `horizon`, `columns` and `targets`.
    """

    view: ClassVar[Literal["transport", "table"]] = "transport"

    @abstractmethod
    def forward(self, batch: Any) -> Any:
        """The centre and scale [B, leads] of a Student's t distribution, in MJ/m3."""

    def forecast_and_loss(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The centre [B, leads, 1], and the negative log-likelihood plus the absolute error."""
        centre, scale = self(batch)
        known = ~batch.target.isnan()
        error = (centre - batch.target.nan_to_num())[known]
        scale = scale[known]
        surprise = (
            scale.log()
            + (STUDENT_DEGREES + 1) / 2 * ((error / scale) ** 2 / STUDENT_DEGREES).log1p()
        )
        # The likelihood forgives outliers, but the bill does not.
        size = torch.linalg.vector_norm(batch.sizes, dim=-1)[known]
        return centre[..., None], (surprise + 4 * error.abs() / (size + 0.01)).mean()
