"""The models that ship with gaszoo, and those that plugins add. Importing this file imports no
torch.
"""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

WEIGHTS_FOLDER = Path(__file__).parent.parent / "weights"


class Task(NamedTuple):
    """Import paths of a task's LightningModule and of the function that fine-tunes it."""

    module: str
    finetune: str


class Entry(NamedTuple):
    task: str
    summary: str
    weights: str | Path | None = None  # a plugin's: a folder, a URL or hf://owner/repository


class Plugin(NamedTuple):
    """What another package offers through the entry point group `gaszoo.plugins`."""

    models: Mapping[str, Entry]
    tasks: Mapping[str, Task] = MappingProxyType({})
    recipes: Path | None = None
    architectures: Sequence[str] = ()  # modules that use @gaszoo.register, imported when needed


# A saved model names its task, never a class, so opening one imports nothing of its choosing.
TASKS = {
    "surrogate": Task(
        "gaszoo.models.surrogate.module:Surrogate", "gaszoo.models.surrogate.finetune:finetune"
    ),
    "calorific": Task(
        "gaszoo.models.calorific.module:Calorific", "gaszoo.models.calorific.finetune:finetune"
    ),
    "demand": Task("gaszoo.models.demand.module:Demand", "gaszoo.models.demand.finetune:finetune"),
    "load": Task("gaszoo.models.load.module:Load", "gaszoo.models.demand.finetune:finetune"),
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


@cache
def plugins() -> list[Plugin]:
    found = []
    for point in entry_points(group="gaszoo.plugins"):
        try:
            found.append(Plugin(*point.load()))
        except Exception as error:  # one broken package must not take the zoo with it
            warnings.warn(f"the plugin {point.name} is left out: {error!r}", stacklevel=2)
    return found


def import_architectures() -> None:
    """Let every plugin register its networks."""
    for plugin in plugins():
        for module in plugin.architectures:
            try:
                import_module(module)
            except Exception as error:  # as above
                warnings.warn(f"the plugin module {module} is left out: {error!r}", stacklevel=2)


def models() -> dict[str, Entry]:
    """A plugin cannot replace one of our own."""
    return MODELS | {
        name: entry
        for plugin in plugins()
        for name, entry in plugin.models.items()
        if name not in MODELS
    }


def find_task(name: object) -> Task | None:
    return TASKS.get(str(name)) or next(
        (p.tasks[str(name)] for p in plugins() if str(name) in p.tasks), None
    )


def list_models() -> list[str]:
    return list(models())
