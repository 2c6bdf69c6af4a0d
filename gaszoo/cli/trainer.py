"""`gaszoo fit|validate|test|predict`: LightningCLI with recipes, `--weights` and `--wandb`."""

import logging
import warnings
from contextlib import ExitStack
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import Callback, LightningDataModule
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import (
    LightningArgumentParser,
    LightningCLI,
    LRSchedulerCallable,
    OptimizerCallable,
)
from lightning.pytorch.loggers import CSVLogger
from torch.optim.lr_scheduler import ReduceLROnPlateau

from gaszoo.cli.outputs import files_named_in
from gaszoo.errors import InputError, located, suggest
from gaszoo.files import check_writable, protecting, read_yaml
from gaszoo.training.callbacks import LatestCheckpoint, LeadTimeErrors, SaveModel, run_folder
from gaszoo.training.module import ZooModule
from gaszoo.training.predictions import WritePredictions
from gaszoo.training.weights_and_biases import WandbReport, wandb_logger
from gaszoo.zoo.loading import load
from gaszoo.zoo.registry import models, plugins

_log = logging.getLogger("lightning.pytorch")
# In a run's folder: what each command writes, and what a logger does.
_WRITTEN = {
    "fit": "model/model.json",
    "validate": "errors_by_lead.csv",
    "test": "errors_by_lead.csv",
    "predict": "predictions.parquet",
}
_LOGGED = ("metrics.csv", "hparams.yaml")


def recipes() -> dict[str, Path]:
    folders = [
        *(plugin.recipes for plugin in plugins() if plugin.recipes),
        Path(str(resources.files("gaszoo.recipes"))),
    ]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def _with_bases(name: str) -> list[str]:
    """A recipe's path, after that of the shipped recipe that it names as its `base`."""
    shipped = recipes()
    if not Path(name).is_file() and name not in shipped:
        hint = suggest(name, shipped) or f" The recipes are: {', '.join(shipped)}."
        raise InputError(f"'{name}' is neither a file nor a recipe's name.{hint}")
    path = Path(name) if Path(name).is_file() else shipped[name]
    with located(path):
        base = read_yaml(path).get("base")
        if base is not None and base not in shipped:
            raise InputError(f"its base '{base}' is not a shipped recipe.{suggest(base, shipped)}")
    return [*(_with_bases(str(shipped[base])) if base else ()), str(path)]


class ZooCLI(LightningCLI):
    def __init__(self, arguments: list[str]) -> None:
        self.recipe: str | None = None
        self.predictions = WritePredictions()
        self.recipe_paths: list[str] = []
        with ExitStack() as self.guards:
            super().__init__(
                ZooModule,
                LightningDataModule,
                subclass_mode_model=True,
                subclass_mode_data=True,
                auto_configure_optimizers=False,
                parser_kwargs={"prog": "gaszoo"},
                args=self._with_recipe_paths(arguments),
            )

    def _with_recipe_paths(self, arguments: list[str]) -> list[str]:
        words = [
            w
            for word in arguments
            for w in (word.split("=", 1) if word.startswith("--config=") else [word])
        ]
        resolved = []
        for before, word in zip(["", *words], words, strict=False):
            if before in ("--config", "-c"):
                self.recipe = self.recipe or Path(word).stem
                first, *overlays = _with_bases(word)
                self.recipe_paths += [first, *overlays]
                resolved += [first, *(part for path in overlays for part in ("--config", path))]
            else:
                resolved.append(word)
        return resolved

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--resume", action="store_true", help="Go on from the newest checkpoint."
        )
        parser.add_argument(
            "--checkpoint_minutes", type=float, default=2.0, help="Time between checkpoints."
        )
        parser.add_argument("--half", type=bool, default=False, help="Save in half precision.")
        parser.add_argument("--base", type=str | None, help="In a recipe: the one that it changes.")
        parser.add_argument(
            "--weights", type=str | None, help="A model's name or folder, to start from or to test."
        )
        parser.add_argument(
            "--wandb", action="store_true", help="Log to Weights & Biases as well as to CSV."
        )
        parser.add_argument(
            "--threads", type=int, default=0, help="Torch threads; 0 leaves its default."
        )
        # Lightning's own two flags build the optimiser before a network has adapted to its data.
        parser.add_argument(
            "--optimizer", type=OptimizerCallable | None, help="In place of AdamW and one cycle."
        )
        parser.add_argument(
            "--lr_scheduler", type=LRSchedulerCallable | None, help="Steps --optimizer each epoch."
        )

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        options = self.config_init[str(self.subcommand)]
        trainer = options["trainer"]
        root = trainer["default_root_dir"] or "runs"
        loggers = trainer["logger"]
        if loggers is None or loggers is True:
            loggers = CSVLogger(root, name="")
        if options["wandb"]:
            chosen = loggers if isinstance(loggers, list) else [loggers] if loggers else []
            loggers = [*chosen, wandb_logger(root)]
        if loggers is False and self.save_config_callback is not None:
            self.save_config_kwargs = self.save_config_kwargs | {"overwrite": True}
        trainer["logger"] = loggers
        if trainer["accelerator"] == "auto" and MPSAccelerator.is_available():
            # Apple's GPUs have no double precision, which the physics needs.
            trainer["accelerator"] = "cpu"
        self.trainer_defaults = {"callbacks": self._callbacks(options)}
        return super().instantiate_trainer(**kwargs)

    def _callbacks(self, options: Any) -> list[Callback]:
        callbacks = [SaveModel(), LeadTimeErrors(), self.predictions]
        if options["wandb"]:
            settings = self._parser(self.subcommand).dump(self.config[str(self.subcommand)])
            callbacks.append(WandbReport(yaml.safe_load(settings)))
        if options["trainer"]["enable_checkpointing"] is not False:
            given = options["trainer"]["callbacks"] or []
            given = given if isinstance(given, list) else [given]
            if not any(isinstance(callback, ModelCheckpoint) for callback in given):
                callbacks.append(ModelCheckpoint())
            callbacks.append(LatestCheckpoint(options["checkpoint_minutes"]))
        return callbacks

    def after_instantiate_classes(self) -> None:
        options = self.config_init[str(self.subcommand)]
        if options["threads"]:
            torch.set_num_threads(options["threads"])
        if options["resume"]:
            options["ckpt_path"] = self._newest_checkpoint()
        weights = options["weights"]
        if weights is None and self.subcommand != "fit" and options["ckpt_path"] is None:
            if self.recipe not in models():
                raise InputError(f"say which model to {self.subcommand}: --weights NAME or FOLDER")
            weights = self.recipe
            _log.info(f"Using the shipped weights of {weights}; pass --weights for others.")
        if weights is not None:
            self.model.adopt(load(weights))
        self._guard_files(weights)
        if self.subcommand == "fit":
            self.model.card = {"recipe": self.recipe, "half_precision": options["half"]}
            # A resumed run keeps what its checkpoint says.
            if options["ckpt_path"] is None:
                self.model.card["started_from"] = weights and Path(weights).name
        if self.subcommand == "predict" and options["return_predictions"] is None:
            options["return_predictions"] = False
        if options["optimizer"] is not None:
            self.model.configure_optimizers = partial(
                _chosen_optimizers, self.model, options["optimizer"], options["lr_scheduler"]
            )
        elif options["lr_scheduler"] is not None:
            raise InputError("--lr_scheduler needs --optimizer")

    def _guard_files(self, weights: str | None) -> None:
        """Before any work: the run's files can be written, and none of them is an input."""
        data = self.config[str(self.subcommand)]["data"].as_dict()
        inputs = files_named_in([self.recipe_paths, weights, data])
        self.guards.enter_context(protecting(inputs))
        if not self.trainer.is_global_zero:
            return
        folder = run_folder(self.trainer)
        check_writable(folder / _WRITTEN[str(self.subcommand)])
        if getattr(self.trainer, "fast_dev_run", False):
            return
        # Lightning writes these itself, past our own guards.
        for name in ("config.yaml", *(_LOGGED if self.trainer.loggers else ())):
            check_writable(folder / name)

    def _newest_checkpoint(self) -> str | None:
        found = Path(self.trainer.default_root_dir).glob("**/*.ckpt")
        newest = max(found, key=lambda path: path.stat().st_mtime, default=None)
        if newest is None:
            _log.info("There is no checkpoint yet, so this starts afresh.")
            return None
        _log.info(f"Resuming from {newest}")
        return str(newest)

    def after_fit(self) -> None:
        if self.trainer.is_global_zero:
            _log.info(f"Saved the model to {run_folder(self.trainer) / 'model'}")

    def after_predict(self) -> None:
        if self.predictions.path is not None and self.predictions.path.exists():
            _log.info(f"Wrote {self.predictions.path}")


def _chosen_optimizers(
    model: ZooModule, make_optimizer: OptimizerCallable, make_scheduler: LRSchedulerCallable | None
) -> Any:
    optimizer = make_optimizer(model.parameters())
    if make_scheduler is None:
        return optimizer
    scheduler = make_scheduler(optimizer)
    if not isinstance(scheduler, ReduceLROnPlateau):
        return [optimizer], [scheduler]
    plateau = {
        "scheduler": scheduler,
        "monitor": getattr(scheduler, "monitor", "val/loss"),
        "frequency": model.trainer.check_val_every_n_epoch or 1,
    }
    return {"optimizer": optimizer, "lr_scheduler": plateau}


def run_trainer(arguments: list[str]) -> None:
    for advice in ("does not have many workers", "args parameter is intended", "LeafSpec"):
        warnings.filterwarnings("ignore", f".*{advice}")
    # Lightning advertises cloud services that gaszoo does not use.
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(
        lambda record: "Tip: " not in record.getMessage()
    )
    ZooCLI(arguments)
