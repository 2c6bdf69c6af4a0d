"""`gaszoo fit|validate|test|predict`: LightningCLI with recipes, `--weights` and `--wandb`."""

import logging
import warnings
from datetime import timedelta
from importlib import resources
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import LightningDataModule
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger

from gaszoo.errors import InputError, located, suggest
from gaszoo.files import read_yaml
from gaszoo.training.callbacks import LeadTimeErrors, SaveModel, run_folder
from gaszoo.training.module import ZooModule
from gaszoo.training.weights_and_biases import WandbReport, wandb_logger
from gaszoo.zoo.loading import load
from gaszoo.zoo.registry import models, plugins

_log = logging.getLogger("lightning.pytorch")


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
        callbacks = [SaveModel(), LeadTimeErrors()]
        if options["wandb"]:
            callbacks.append(
                WandbReport(
                    yaml.safe_load(
                        self._parser(self.subcommand).dump(self.config[str(self.subcommand)])
                    )
                )
            )
        if trainer["enable_checkpointing"] is not False:
            if not any(
                isinstance(callback, ModelCheckpoint) for callback in trainer["callbacks"] or ()
            ):
                callbacks.append(ModelCheckpoint())
            callbacks.append(
                ModelCheckpoint(
                    train_time_interval=timedelta(minutes=options["checkpoint_minutes"]),
                    filename="latest",
                )
            )
        self.trainer_defaults = {"callbacks": callbacks}
        return super().instantiate_trainer(**kwargs)

    def after_instantiate_classes(self) -> None:
        options = self.config[str(self.subcommand)]
        if options["threads"]:
            torch.set_num_threads(options["threads"])
        weights = options["weights"]
        if options["resume"]:
            found = Path(self.trainer.default_root_dir).glob("**/*.ckpt")
            newest = max(found, key=lambda path: path.stat().st_mtime, default=None)
            self.config_init[str(self.subcommand)]["ckpt_path"] = newest and str(newest)
            _log.info(
                f"Resuming from {newest}"
                if newest
                else "There is no checkpoint yet, so this starts afresh."
            )
        if weights is None and self.subcommand != "fit" and options["ckpt_path"] is None:
            if self.recipe not in models():
                raise InputError(f"say which model to {self.subcommand}: --weights NAME or FOLDER")
            weights = self.recipe
            _log.info(f"Using the shipped weights of {weights}; pass --weights for others.")
        if weights is not None:
            self.model.adopt(load(weights))
        if self.subcommand == "fit":
            self.model.card = {
                "recipe": self.recipe,
                "started_from": weights and Path(weights).name,
                "half_precision": options["half"],
            }

    def after_fit(self) -> None:
        _log.info(f"Saved the model to {run_folder(self.trainer) / 'model'}")


def run_trainer(arguments: list[str]) -> None:
    for advice in ("does not have many workers", "args parameter is intended", "LeafSpec"):
        warnings.filterwarnings("ignore", f".*{advice}")
    # Lightning advertises cloud services that gaszoo does not use.
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(
        lambda record: "Tip: " not in record.getMessage()
    )
    ZooCLI(arguments)
