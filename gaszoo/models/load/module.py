"""The daily load's LightningModule."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from gaszoo.models.demand.module import Demand
from gaszoo.models.demand.panel import DAILY, Pace
from gaszoo.models.demand.reading import Reads
from gaszoo.training.module import Comparison


class Load(Demand):
    """Forecasts a city's or region's daily load, as a distribution.

    Args:
        net: A `DemandNet`, such as `MixerNet`, which serves any city.
        learning_rate: The peak of a one-cycle schedule.
        weight_decay: AdamW's weight decay.
    """

    task = "load"
    architectures: ClassVar[Mapping[str, str]] = {
        "MixerNet": "gaszoo.models.demand.mixer_net",
        "IncrementalNet": "gaszoo.models.load.incremental_net",
    }
    pace: ClassVar[Pace] = DAILY
    windows_hold: ClassVar[Reads] = "all drivers"

    def validation_step(self, batch: Any, batch_idx: int) -> dict[str, Comparison]:
        comparisons = super().validation_step(batch, batch_idx)
        if self.trainer.state.fn == "fit":
            shares = (comparisons["demand"].prediction - comparisons["demand"].target)[..., 0]
            level = batch.level.view(-1, 1)
            self._errors.append((shares.to(level) * level, batch.names))
        return comparisons

    def on_validation_epoch_start(self) -> None:
        self._errors: list[tuple[Tensor, tuple[str, ...]]] = []

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        if self._errors:
            errors, names = zip(*self._errors, strict=True)
            self.net.note_errors(torch.cat(errors), sum(names, ()))
