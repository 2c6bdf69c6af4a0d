"""Scores as torchmetrics, so that they add up across batches and processes."""

import math

import torch
from torch import Tensor
from torchmetrics import MeanAbsoluteError, MeanSquaredError, Metric, MetricCollection, R2Score

_SMALLEST, _LARGEST, _BINS = 1e-9, 1e3, 4800
_BIN_WIDTH = math.log(_LARGEST / _SMALLEST) / _BINS


def relative_error(prediction: Tensor, target: Tensor, floor: float) -> Tensor:
    return (prediction - target) / target.abs().clamp(min=floor)


class RelativeErrorQuantiles(Metric):
    """Quantiles of the absolute relative error, in percent, dividing by at least `floor`.

    Errors are counted in bins 0.6% wide, so memory stays fixed however many there are.
    """

    higher_is_better = False
    counts: Tensor

    def __init__(
        self, quantiles: tuple[float, ...] = (0.5, 0.95, 0.99), floor: float = 1.0
    ) -> None:
        super().__init__()
        self.quantiles, self.floor = quantiles, floor
        self.add_state("counts", torch.zeros(_BINS, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, prediction: Tensor, target: Tensor) -> None:
        error = relative_error(prediction, target, self.floor).abs().nan_to_num(_LARGEST).flatten()
        bins = ((error / _SMALLEST).log() / _BIN_WIDTH).clamp(0, _BINS - 1).long()
        self.counts += torch.bincount(bins, minlength=_BINS)

    def compute(self) -> dict[str, Tensor]:
        below = self.counts.cumsum(0).double()
        bins = torch.searchsorted(below, below[-1] * below.new_tensor(self.quantiles))
        percent = 100 * _SMALLEST * ((bins + 0.5) * _BIN_WIDTH).exp()
        names = ("median" if q == 0.5 else f"p{100 * q:g}" for q in self.quantiles)
        return {f"{name}_pct": value for name, value in zip(names, percent, strict=True)}


class MeanAbsolutePercentageError(Metric):
    """MAPE in percent. Dividing by at least `floor` keeps an idle pipe from making it infinite."""

    higher_is_better = False
    total: Tensor
    count: Tensor

    def __init__(self, floor: float = 1.0) -> None:
        super().__init__()
        self.floor = floor
        self.add_state("total", torch.tensor(0.0, dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("count", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, prediction: Tensor, target: Tensor) -> None:
        self.total += relative_error(prediction, target, self.floor).abs().sum()
        self.count += target.numel()

    def compute(self) -> Tensor:
        return 100 * self.total / self.count


def score_set(floor: float, prefix: str) -> MetricCollection:
    """MAPE, R2, MAE, RMSE and relative-error quantiles, over flat tensors."""
    scores: dict[str, Metric | MetricCollection] = {
        "mape_pct": MeanAbsolutePercentageError(floor),
        "r2": R2Score().set_dtype(torch.float64),
        "mae": MeanAbsoluteError().set_dtype(torch.float64),
        "rmse": MeanSquaredError(squared=False).set_dtype(torch.float64),
        "quantiles": RelativeErrorQuantiles(floor=floor),
    }
    return MetricCollection(scores, prefix=prefix, compute_groups=False)
