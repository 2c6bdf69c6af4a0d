"""The models that ship with gaszoo. Importing this file imports no torch."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gaszoo.errors import InputError, located, suggest

if TYPE_CHECKING:
    from gaszoo.files import PathLike
    from gaszoo.training.module import ZooModule

WEIGHTS_FOLDER = Path(__file__).parent.parent / "weights"


class Entry(NamedTuple):
    task: str
    summary: str


# A saved model names its task, never a class, so opening one imports nothing of its choosing.
TASKS = {"surrogate": "gaszoo.models.surrogate.module.Surrogate"}
MODELS = {
    "surrogate-6h": Entry("surrogate", "pressures and flows of any network, 6 h at 30 min"),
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
        home, _, class_name = TASKS[saved.task].rpartition(".")
        module_class: type[ZooModule] = getattr(import_module(home), class_name)
        return module_class.from_saved(saved).eval()
