"""Writing what `predict` forecasts."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from gaszoo.files import replacing
from gaszoo.training.callbacks import run_folder
from gaszoo.training.data import Labels


class WritePredictions(Callback):
    """Write `predictions.parquet` in the run's folder, a batch at a time.

    It has a row per case, lead time and series. Each of several processes writes its own file.
    """

    def __init__(self) -> None:
        self.path: Path | None = None
        self._open = ExitStack()
        self._writer: pyarrow.parquet.ParquetWriter | None = None

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        rank = f"-{trainer.global_rank}" if trainer.world_size > 1 else ""
        folder = Path(trainer.strategy.broadcast(str(run_folder(trainer))))
        self.path = folder / f"predictions{rank}.parquet"
        self._writer = None

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Tensor,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        number = batch_idx * trainer.world_size + trainer.global_rank
        batches = getattr(trainer.predict_dataloaders, "dataset", None)
        labels = getattr(batches, "labels", lambda _: None)(number)
        if labels is None:
            cases = [f"batch {number}, row {row}" for row in range(len(outputs))]
            labels = Labels(cases, np.arange(outputs.shape[2]))
        table = _long_table(outputs.detach().cpu().double().numpy(), labels)
        if self._writer is None:
            assert self.path is not None
            scratch = self._open.enter_context(replacing(self.path))
            writer = pyarrow.parquet.ParquetWriter(scratch, table.schema)
            self._writer = self._open.enter_context(writer)
        self._writer.write_table(table)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open.close()

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._open.__exit__(type(exception), exception, None)


def _long_table(predictions: np.ndarray, labels: Labels) -> pyarrow.Table:
    """Of predictions [cases, lead times, series]. A series that is not forecast is left out."""
    case, lead, series = np.nonzero(~np.isnan(predictions))
    names = np.asarray(labels.series, str)
    name = series if names.ndim == 1 else case * names.shape[1] + series
    return pyarrow.table(
        {
            "case": pyarrow.array([str(label) for label in labels.cases]).take(case),
            "lead_steps": lead + 1,
            "series": pyarrow.array(names.ravel()).take(name),
            "prediction": predictions[case, lead, series],
        }
    )
