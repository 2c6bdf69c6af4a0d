"""Callbacks for autoregressive models, and the one that leaves a loadable model behind."""

import math
from pathlib import Path
from typing import Any, cast

import pandas as pd
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger

from gaszoo.tables.io import write_table
from gaszoo.training.metrics import RelativeErrorQuantiles
from gaszoo.training.module import ZooModule


def run_folder(trainer: Trainer) -> Path:
    local = (logger.log_dir for logger in trainer.loggers if isinstance(logger, CSVLogger))
    return Path(next(local, trainer.default_root_dir))


class RolloutDepth(Callback):
    """Lengthen the training rollout as training goes on.

    Args:
        depths: Steps to roll out, in order.
        starts: The share of all training steps at which each depth begins. Even if left out.
    """

    def __init__(self, depths: list[int], starts: list[float] | None = None) -> None:
        self.depths = depths
        self.starts = starts or [i / len(depths) for i in range(len(depths))]
        if len(self.starts) != len(depths) or self.starts[0] != 0:
            raise ValueError("give one start per depth, the first of them 0")

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        done = trainer.global_step / trainer.estimated_stepping_batches
        depth = self.depths[sum(start <= done for start in self.starts) - 1]
        cast(ZooModule, pl_module).rollout_depth = depth


class LeadTimeErrors(Callback):
    """After `validate` or `test`, write the error at each lead time beside the baseline's."""

    def __init__(self) -> None:
        self.table = pd.DataFrame()
        self._errors: dict[tuple[str, str, int], RelativeErrorQuantiles] = {}

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        baseline_name = cast(ZooModule, pl_module).baseline_name
        for quantity, (prediction, target, baseline, floor) in outputs.items():
            for forecaster, values in (("model", prediction), (baseline_name, baseline)):
                for lead in range(target.shape[1]):
                    key = quantity, forecaster, lead + 1
                    if key not in self._errors:
                        self._errors[key] = RelativeErrorQuantiles(floor=floor).to(target.device)
                    known = ~(target + baseline)[:, lead].isnan()
                    self._errors[key].update(values[:, lead][known], target[:, lead][known])

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.table = pd.DataFrame(
            dict(zip(("quantity", "forecaster", "lead_steps"), key, strict=True))
            | {name: value.item() for name, value in errors.compute().items()}
            for key, errors in self._errors.items()
        )
        self._errors.clear()
        if trainer.is_global_zero and not getattr(trainer, "fast_dev_run", False):
            write_table(self.table, run_folder(trainer) / "errors_by_lead.csv", index=False)

    def on_validation_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if trainer.state.fn == "validate":
            self.on_test_batch_end(trainer, *args, **kwargs)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "validate":
            self.on_test_end(trainer, pl_module)


class SaveModel(Callback):
    """Keep the model with the lowest validation loss in `model/` of the run's folder."""

    def __init__(self) -> None:
        self.best = math.inf

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            loss = trainer.callback_metrics["val/loss"].item()
            if loss < self.best:
                self.best = loss
                self._save(trainer, cast(ZooModule, pl_module))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best == math.inf:
            self._save(trainer, cast(ZooModule, pl_module))

    def _save(self, trainer: Trainer, module: ZooModule) -> None:
        describe = getattr(trainer.datamodule, "describe", dict)  # type: ignore[attr-defined]
        scores = {
            name: float(f"{value.item():.6g}")
            for name, value in trainer.callback_metrics.items()
            if name.startswith("val/")
        }
        module.card |= {"training_data": describe(), "steps": trainer.global_step, "scores": scores}
        if trainer.is_global_zero:
            module.save(run_folder(trainer) / "model")
