"""Weights & Biases, which is imported and contacted only when `--wandb` asks for it."""

import os
from pathlib import Path
from typing import Any, cast

import pandas as pd
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from gaszoo.training.callbacks import LeadTimeErrors, run_folder
from gaszoo.training.module import Comparison, ZooModule


def wandb_logger(root: str) -> WandbLogger:
    """Without a key the run is kept offline, for `wandb sync`, rather than prompting."""
    Path(root).mkdir(parents=True, exist_ok=True)
    return WandbLogger(
        project=os.environ.get("WANDB_PROJECT", "gaszoo"),
        save_dir=Path(root).resolve(),
        offline=not _is_logged_in(),
    )


def _is_logged_in() -> bool:
    """`wandb login` keeps its key in .netrc, which wandb reads only once a run starts."""
    import wandb
    from requests.utils import get_netrc_auth

    settings = wandb.setup().settings
    return bool(
        os.environ.get("WANDB_API_KEY")
        or settings.api_key
        or settings.identity_token_file
        or get_netrc_auth(settings.base_url)
    )


class WandbReport(Callback):
    """Adds the settings, rollout plots, error tables and the model to a Trainer's W&B run."""

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings, self.first = settings or {}, dict[str, Comparison]()

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        *_: Any,
    ) -> None:
        if batch_idx == 0:
            self.first = outputs

    on_test_batch_end = on_validation_batch_end  # type: ignore[assignment]

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        import wandb
        from matplotlib import pyplot

        from gaszoo.results.plots import rollout_figure

        logger = next(
            (logger for logger in trainer.loggers if isinstance(logger, WandbLogger)), None
        )
        if logger is None or not trainer.is_global_zero:
            return
        run, module = logger.experiment, cast(ZooModule, pl_module)
        run.config.update(self.settings, allow_val_change=True)
        scores = pd.Series(
            {name: value.item() for name, value in trainer.callback_metrics.items()}, name="value"
        )
        found: dict[str, Any] = {
            "errors": wandb.Table(dataframe=scores.rename_axis("score").reset_index())
        }
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, LeadTimeErrors) and len(callback.table):
                found["errors_by_lead"] = wandb.Table(dataframe=callback.table)
        for quantity, comparison in self.first.items():
            forecast, truth, baseline = (x[0].float().cpu().numpy() for x in comparison[:3])
            figure = rollout_figure(forecast, truth, baseline, module.baseline_name)
            found[f"rollout/{quantity}"] = wandb.Image(figure)
            pyplot.close(figure)
        run.log(found)
        if stage == "fit" and (folder := run_folder(trainer) / "model").is_dir():
            artifact = wandb.Artifact(f"{module.task}-{run.id}", "model", metadata=module.card)
            artifact.add_dir(str(folder))
            run.log_artifact(artifact)
