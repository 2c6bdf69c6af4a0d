from .errors import CurtailmentWarning as CurtailmentWarning
from .errors import InputError as InputError
from .models.surrogate.what_if import what_if as what_if
from .network.gas import Gas as Gas
from .network.gaslib import read_nomination as read_nomination
from .network.native import write_network as write_network
from .network.network import Network as Network
from .network.read import read_network as read_network
from .physics.simulate import simulate as simulate
from .physics.violations import find_violations as find_violations
from .results.forecast import Forecast as Forecast
from .results.plots import plot_gate as plot_gate
from .scenarios.builtin import demo_case as demo_case
from .scenarios.builtin import paper_case as paper_case
from .scenarios.builtin import random_case as random_case
from .scenarios.nomination import plan_nomination as plan_nomination
from .scenarios.schedules import Variation as Variation
from .scenarios.schedules import random_schedules as random_schedules
from .tables.io import read_table as read_table
from .tables.io import write_table as write_table
from .zoo.registry import finetune as finetune
from .zoo.registry import list_models as list_models
from .zoo.registry import load as load

__version__: str
