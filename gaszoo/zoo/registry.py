"""The models that ship with gaszoo. Importing this file imports no torch."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from gaszoo.errors import InputError, located, suggest

if TYPE_CHECKING:
    import pandas as pd

    from gaszoo.files import PathLike
    from gaszoo.training.module import ZooModule

WEIGHTS_FOLDER = Path(__file__).parent.parent / "weights"


class Task(NamedTuple):
    """Import paths of a task's LightningModule and of the function that fine-tunes it."""

    module: str
    finetune: str


class Entry(NamedTuple):
    task: str
    summary: str


# A saved model names its task, never a class, so opening one imports nothing of its choosing.
TASKS = {
    "surrogate": Task(
        "gaszoo.models.surrogate.module:Surrogate", "gaszoo.tuning.surrogate:finetune"
    ),
    "calorific": Task(
        "gaszoo.models.calorific.module:Calorific", "gaszoo.tuning.calorific:finetune"
    ),
    "demand": Task("gaszoo.models.demand.module:Demand", "gaszoo.tuning.demand:finetune"),
    "load": Task("gaszoo.models.load.module:Load", "gaszoo.tuning.demand:finetune"),
}
MODELS = {
    "surrogate-6h": Entry("surrogate", "pressures and flows of any network, 6 h at 30 min"),
    "surrogate-6h-paper": Entry("surrogate", "the published graph network, for the demo network"),
    "calorific-15h": Entry("calorific", "calorific value at every user of any network, 15 h"),
    "calorific-15h-paper": Entry("calorific", "the published CNN-LSTM, which needs only a table"),
    "demand-72h": Entry("demand", "hourly demand of any users, 72 h, as a distribution"),
    "demand-72h-paper": Entry("demand", "the published GCN-BiLSTM, for the built-in users"),
    "load-40d": Entry("load", "daily load of any city or region, 40 days, as a distribution"),
    "load-40d-paper": Entry("load", "the published incremental LSTM, for the built-in city"),
}


def list_models() -> list[str]:
    return list(MODELS)


def load(model: "PathLike") -> "ZooModule":
    """Open a pretrained model by name, or a saved one by folder, in eval mode."""
    is_name = isinstance(model, str) and model in MODELS
    folder = WEIGHTS_FOLDER / model if is_name else Path(model)
    if not folder.is_dir():
        hint = suggest(str(model), MODELS) or f" The models are: {', '.join(MODELS)}."
        raise InputError(f"'{model}' is neither a model's name nor a folder.{hint}")
    from gaszoo.training.saved import read_saved

    with located(folder):
        saved = read_saved(folder)
        if saved.task not in TASKS:
            raise InputError(f"its task '{saved.task}' is unknown to this version of gaszoo")
        module_class: type[ZooModule] = resolve_name(TASKS[saved.task].module)
        return module_class.from_saved(saved).eval()


def finetune(
    model: "ZooModule", data: "pd.DataFrame | None" = None, **keywords: Any
) -> "ZooModule":
    """A new model, fitted to `data` and no worse on its last part. `model` is unchanged.

    Takes the keywords of the model's `forecast`, and `steps` and `progress`. The result's
    `report` has the validation error before and after.
    """
    if getattr(model, "task", None) not in TASKS:
        raise InputError("the first argument must be a model, as gaszoo.load returns")
    tuned: ZooModule = resolve_name(TASKS[model.task].finetune)(model, data, **keywords)
    if keywords.get("progress", True) and tuned.report is not None:
        print(tuned.report)
    return tuned.eval()
