"""`load` and `finetune`, for any task."""

import inspect
import os
import warnings
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from gaszoo.errors import InputError, located, suggest
from gaszoo.files import PathLike
from gaszoo.training.module import ZooModule
from gaszoo.training.saved import read_checkpoint, read_saved
from gaszoo.zoo import download
from gaszoo.zoo.registry import WEIGHTS_FOLDER, find_task, import_architectures, models


def load(
    model: PathLike, catalogue: PathLike | None = None, *, pretrained: bool = True
) -> ZooModule:
    """Open a model in eval mode: by name, folder, checkpoint, URL or `hf://owner/repository`.

    A name is looked up in `catalogue`, or in the one that GASZOO_CATALOGUE names, before the
    installed models. Nothing is downloaded unless one of these gives an address.

    With `pretrained=False` it is the architecture alone, with new weights, for you to train.
    """
    path = _locate(model, catalogue or os.environ.get("GASZOO_CATALOGUE"))
    with located(path):
        saved = read_checkpoint(path) if path.is_file() else read_saved(path)
        task = find_task(saved.task)
        if task is None:
            raise InputError(
                f"its task '{saved.task}' is unknown; it needs a plugin or a newer gaszoo"
            )
        module_class: type[ZooModule] = resolve_name(task.module)
        if module_class.find_architecture(saved.architecture) is None:
            import_architectures()
        build = module_class.from_saved if pretrained else module_class.untrained
        try:
            module = build(saved)
        except InputError:
            raise
        except Exception as error:  # settings of any shape reach any layer's constructor
            raise InputError(f"model.json is damaged: {type(error).__name__}: {error}") from None
        _check_numbers(saved.architecture_settings, type(module.net))
        _check_numbers(saved.module_settings, module_class)
        return module.eval()


def _check_numbers(settings: dict[str, Any], built: type) -> None:
    """A setting that a constructor only stores would otherwise fail at the first forecast."""
    for name, parameter in inspect.signature(built).parameters.items():
        is_numeric = parameter.annotation in (int, float, bool)
        if is_numeric and not isinstance(settings.get(name, 0), int | float):
            raise InputError(f"model.json is damaged: its {name} is not a number")


def _locate(model: PathLike, catalogue: PathLike | None) -> Path:
    if not isinstance(model, str):
        return Path(model)
    if download.is_address(model):
        return download.fetch_model(model)
    listed = {}
    try:
        if catalogue and "/" not in model:
            listed = download.read_catalogue(str(catalogue))
        if model in listed:
            return download.fetch_listed(str(catalogue), listed[model])
    except InputError as error:
        if model not in models() and not Path(model).exists():
            raise
        warnings.warn(f"{error}; the {model} on this machine is used", stacklevel=3)
    if model in models():
        weights = models()[model].weights
        return _locate(weights, None) if weights else WEIGHTS_FOLDER / model
    if not Path(model).exists():
        names = [*models(), *listed]
        hint = suggest(model, names) or f" The models are: {', '.join(names)}."
        raise InputError(f"'{model}' is neither a model's name nor a folder.{hint}")
    return Path(model)


def finetune(model: ZooModule, data: pd.DataFrame | None = None, **keywords: Any) -> ZooModule:
    """A new model, fitted to `data` and no worse on a later part of it. `model` is unchanged.

    Takes the keywords of the model's `forecast`, and `steps` and `progress`. The result's
    `report` has the error before and after, on a last part that chose nothing.
    """
    task = find_task(getattr(model, "task", None))
    if task is None:
        raise InputError("the first argument must be a model, as gaszoo.load returns")
    if keywords.get("steps") is not None and keywords["steps"] < 1:
        raise InputError(f"steps is {keywords['steps']}, but must be 1 or more")
    tuned: ZooModule = resolve_name(task.finetune)(model, data, **keywords)
    if keywords.get("progress", True) and tuned.report is not None:
        print(tuned.report)
    return tuned.eval()
