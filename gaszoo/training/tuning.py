"""A Lightning Trainer that writes no files, and training that keeps only what validates better."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NamedTuple, cast

import pandas as pd
import torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from tqdm.auto import tqdm

from gaszoo.training.module import ZooModule

VALIDATION_SHARE = 0.2
UNCHANGED = "Fine-tuning did not lower the validation error, so the model is returned unchanged."


class _Progress(Callback):
    """One bar for the whole run, on stderr."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar = tqdm(
            desc="Fine-tuning", total=trainer.estimated_stepping_batches, mininterval=0.5
        )

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()


@contextmanager
def quiet_trainer(progress: bool, *callbacks: Callback, **options: Any) -> Iterator[Trainer]:
    """Seeded, and without effect on the caller's random numbers or logging."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with torch.random.fork_rng(devices=[]), torch.enable_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        torch.default_generator.manual_seed(0)
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield Trainer(
                accelerator="cpu",
                logger=False,
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=False,
                num_sanity_val_steps=0,
                inference_mode=False,
                callbacks=[*callbacks, *[_Progress()] * progress],
                **options,
            )
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


class Tuned(NamedTuple):
    before: dict[str, float]
    after: dict[str, float]

    @property
    def improved(self) -> bool:
        return self.after is not self.before


def held_out_scores(module: ZooModule, data: LightningDataModule) -> dict[str, float]:
    """On the test split, which must have chosen nothing."""
    with quiet_trainer(False) as trainer:
        scores = dict(trainer.test(module, datamodule=data, verbose=False)[0])
    module.trainer = None
    return scores


def score_table(
    before: dict[str, float], after: dict[str, float], baseline: str, metric: str, *quantities: str
) -> pd.DataFrame:
    """A report's table, from the `held_out_scores` of a model before and after fine-tuning."""
    columns = {
        "before": [before[f"test/{name}_{metric}"] for name in quantities],
        "after": [after[f"test/{name}_{metric}"] for name in quantities],
        baseline: [after[f"test/{baseline}_{name}_{metric}"] for name in quantities],
    }
    return pd.DataFrame(columns, list(quantities))


class _KeepBest(Callback):
    def __init__(
        self, module: ZooModule, scores: dict[str, float], watched: tuple[str, ...]
    ) -> None:
        self.first, self.watched = scores, watched
        self._keep(module, scores)

    def _keep(self, module: ZooModule, scores: dict[str, float]) -> None:
        self.scores, self.state = scores, deepcopy((module.state_dict(), module.fitted()))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = {name: value.item() for name, value in trainer.callback_metrics.items()}
        no_worse = all(scores[name] <= self.first[name] for name in self.watched)
        if no_worse and scores["val/loss"] < self.scores["val/loss"]:
            self._keep(cast(ZooModule, pl_module), scores)


def adapt(module: ZooModule, data: LightningDataModule) -> None:
    """Fit the network's scalers and sizes. Any new layers are seeded, as the training is."""
    data.setup("fit")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        module.net.adapt(data.train_dataloader().dataset)


def validate(module: ZooModule, data: LightningDataModule) -> dict[str, float]:
    with quiet_trainer(False) as trainer:
        return dict(trainer.validate(module, datamodule=data, verbose=False)[0])


def train_keeping_best(
    module: ZooModule,
    data: LightningDataModule,
    steps: int,
    progress: bool,
    watched: tuple[str, ...] = (),
    checks: int = 4,
) -> Tuned:
    """Train `module` in place, and leave it at its best validation, which may be its first.

    A checkpoint counts only if none of the `watched` scores is worse than at the start.
    """
    before = validate(module, data)
    best = _KeepBest(module, before, watched)
    options = {"val_check_interval": max(steps // checks, 1), "check_val_every_n_epoch": None}
    with quiet_trainer(
        progress, best, max_steps=steps, gradient_clip_val=1.0, **options
    ) as trainer:
        trainer.fit(module.train(), datamodule=data)
    module.load_state_dict(best.state[0])
    module.restore(best.state[1])
    module.trainer = None
    return Tuned(before, best.scores)
