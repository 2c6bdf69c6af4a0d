"""A Lightning model zoo for natural-gas networks."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaszoo.errors import CurtailmentWarning, InputError
from gaszoo.zoo.registry import list_models, load

if TYPE_CHECKING:
    from gaszoo.network.gas import Gas
    from gaszoo.network.gaslib import read_nomination
    from gaszoo.network.native import write_network
    from gaszoo.network.network import Network
    from gaszoo.network.read import read_network
    from gaszoo.physics.simulate import simulate
    from gaszoo.physics.violations import find_violations
    from gaszoo.results.forecast import Forecast
    from gaszoo.scenarios.builtin import demo_case, paper_case, random_case
    from gaszoo.scenarios.nomination import plan_nomination
    from gaszoo.scenarios.schedules import Variation, random_schedules
    from gaszoo.tables.io import read_table, write_table

__version__ = "0.1.0"
__all__ = [
    "CurtailmentWarning",
    "Forecast",
    "Gas",
    "InputError",
    "Network",
    "Variation",
    "demo_case",
    "find_violations",
    "list_models",
    "load",
    "paper_case",
    "plan_nomination",
    "random_case",
    "random_schedules",
    "read_network",
    "read_nomination",
    "read_table",
    "simulate",
    "write_network",
    "write_table",
]

# Imported on first use, so that `import gaszoo` costs no pandas, numba or torch.
_HOMES = {
    "network.gas": ("Gas",),
    "network.gaslib": ("read_nomination",),
    "network.native": ("write_network",),
    "network.network": ("Network",),
    "network.read": ("read_network",),
    "physics.simulate": ("simulate",),
    "physics.violations": ("find_violations",),
    "results.forecast": ("Forecast",),
    "scenarios.builtin": ("demo_case", "paper_case", "random_case"),
    "scenarios.nomination": ("plan_nomination",),
    "scenarios.schedules": ("Variation", "random_schedules"),
    "tables.io": ("read_table", "write_table"),
}

# In a checkout, datamodules/ and recipes/ lie beside this package rather than inside it.
if not Path(__file__).with_name("recipes").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gaszoo.{home}"), name)
    raise AttributeError(f"module 'gaszoo' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
