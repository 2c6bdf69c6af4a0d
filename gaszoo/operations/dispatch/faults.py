"""What the history shows to be wrong with the controls, and so what cannot be asked of them."""

import math

import numpy as np

from gaszoo.elements.kind import CHANNELS
from gaszoo.estimation.faults import Fault, Form
from gaszoo.intake.columns import slots_of
from gaszoo.models.surrogate.request import Request
from gaszoo.network.layout import layout_of


def stuck_actuators(request: Request) -> np.ndarray:
    """Those whose switch is not as it is logged, such as a unit that has tripped unseen."""
    layout = layout_of(request.network)
    first = slots_of(request.network).on.start - len(layout.terminals)
    numbers = np.array([fault.slot - first for fault in _lasting(request, Form.SWITCH)], int)
    return numbers[numbers < layout.actuators]


def sizes_of(request: Request, form: Form) -> np.ndarray:
    """[actuators, channels]: the size of each set point's fault of this form, or NaN."""
    sizes = np.full((layout_of(request.network).actuators, CHANNELS), np.nan)
    for fault in _lasting(request, form):
        sizes.flat[fault.slot - slots_of(request.network).setpoints.start] = fault.size
    return sizes


def _lasting(request: Request, form: Form) -> list[Fault]:
    faults = request.estimate.faults
    return [fault for fault in faults if fault.form is form and fault.until_s == math.inf]
