"""Callbacks for autoregressive models, and the one that leaves a loadable model behind."""

import math
from copy import deepcopy
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import pandas as pd
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from gaszoo.tables.io import write_table
from gaszoo.training.metrics import RelativeErrorQuantiles
from gaszoo.training.module import ZooModule
from gaszoo.training.saved import Saved, write_saved
from gaszoo.training.schedule import share_done

# Enough to feed a forecast back once.
_TRIAL_DEPTH = 2


def run_folder(trainer: Trainer) -> Path:
    """Where a run keeps its files. A trial run has its own folder, so that it replaces nothing."""
    if getattr(trainer, "fast_dev_run", False):
        return Path(trainer.default_root_dir) / "fast_dev_run"
    local = (logger.log_dir for logger in trainer.loggers if isinstance(logger, CSVLogger))
    return Path(next(local, trainer.default_root_dir))


class RolloutDepth(Callback):
    """Lengthen the training rollout as training goes on. A `fast_dev_run` trains on two steps.

    Args:
        depths: Steps to roll out, in order.
        starts: The share of the run at which each depth begins. Even if left out. A run with no
            set end has the last depth throughout.
    """

    def __init__(self, depths: list[int], starts: list[float] | None = None) -> None:
        self.depths = depths
        self.starts = starts or [i / len(depths) for i in range(len(depths))]
        if len(self.starts) != len(depths) or self.starts[0] != 0:
            raise ValueError("give one start per depth, the first of them 0")

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        done = share_done(trainer)
        begun = sum(done is None or start <= done for start in self.starts)
        depth = self.depths[begun - 1]
        if getattr(trainer, "fast_dev_run", False):
            depth = min(depth, _TRIAL_DEPTH)
        cast(ZooModule, pl_module).rollout_depth = depth

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        cast(ZooModule, pl_module).rollout_depth = None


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
    """Keep the model with the lowest validation loss in `model/` of the run's folder.

    Checkpoints carry that model, so a resumed run starts with it and must beat it.
    """

    def __init__(self) -> None:
        self.best = math.inf
        self._kept: Saved | None = None

    def state_dict(self) -> dict[str, Any]:
        if self._kept is None:
            return {}
        return {"best": self.best, "kept": self._kept._asdict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]
        self._kept = Saved(**state_dict["kept"])

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        cast(ZooModule, pl_module).check_savable()
        self._write(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            loss = trainer.callback_metrics["val/loss"].item()
            if loss < self.best:
                self.best = loss
                self._keep(trainer, cast(ZooModule, pl_module))
                self._write(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._kept is None or self.best == math.inf:
            self._keep(trainer, cast(ZooModule, pl_module))
        assert self._kept is not None
        stopper = trainer.early_stopping_callback
        if isinstance(stopper, EarlyStopping):
            self._kept.card["stopped_improving"] = stopper.wait_count >= stopper.patience
        self._write(trainer)

    def _keep(self, trainer: Trainer, module: ZooModule) -> None:
        describe = getattr(trainer.datamodule, "describe", dict)  # type: ignore[attr-defined]
        scores = {
            name: float(f"{value.item():.6g}")
            for name, value in trainer.callback_metrics.items()
            if name.startswith("val/")
        }
        module.card |= {"training_data": describe(), "steps": trainer.global_step, "scores": scores}
        self._kept = deepcopy(module.saved())

    def _write(self, trainer: Trainer) -> None:
        if self._kept is not None and trainer.is_global_zero:
            write_saved(self._kept, run_folder(trainer) / "model")


class StopAtPlateau(EarlyStopping):
    """Early stopping on the validation loss, which ignores gains too small to matter.

    Args:
        patience: How many validations in a row may bring no gain.
        least_gain: The share by which the loss must fall below its best.
    """

    def __init__(self, patience: int = 8, least_gain: float = 0.005) -> None:
        super().__init__("val/loss", patience=patience, check_on_train_epoch_end=False)
        self.least_gain = least_gain

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best_score.isfinite():
            self.min_delta = -self.least_gain * abs(self.best_score.item())


class LatestCheckpoint(ModelCheckpoint):
    """Write `latest.ckpt` at intervals, and when training ends.

    Args:
        minutes: The time between checkpoints.
    """

    def __init__(self, minutes: float = 2.0) -> None:
        super().__init__(
            filename="latest",
            train_time_interval=timedelta(minutes=minutes),
            enable_version_counter=False,
        )

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not getattr(trainer, "fast_dev_run", False):
            trainer.save_checkpoint(self.format_checkpoint_name({}), weights_only=False)
