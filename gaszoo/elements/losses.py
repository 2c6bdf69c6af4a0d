"""The pressure that a station loses in its own filters, coolers and piping, on either side."""

import math
from typing import Any

import numpy as np

from gaszoo.elements.attributes import AS_RESISTOR
from gaszoo.elements.kind import Attribute, Given
from gaszoo.jit import formula
from gaszoo.tables import units

# These four settings lie together, wherever a kind puts them.
LOSS_SETTINGS = 4
INLET_BAR, INLET_DRAG, OUTLET_BAR, OUTLET_DRAG = range(LOSS_SETTINGS)
SIDES = ("inlet", "outlet")


def _attributes_of(side: str) -> tuple[Attribute, ...]:
    fixed = Attribute(f"{side}_pressure_loss", "bar", units.PRESSURE_DIFFERENCE, 0, 50, default=0.0)
    drag = Attribute(f"{side}_drag_factor", low=0, high=1e6, default=0.0)
    bore = Attribute(f"{side}_drag_bore", "mm", units.LENGTH, 0, 1e4, default=1.0)
    return tuple(attribute._replace(advice=AS_RESISTOR) for attribute in (fixed, drag, bore))


LOSS_ATTRIBUTES = (*_attributes_of("inlet"), *_attributes_of("outlet"))


def drag_coefficient(drag_factor: Any, diameter_mm: Any) -> Any:
    """The drop in bar is this, times the flow squared, over the density."""
    area_m2 = math.pi / 4 * (diameter_mm.clip(min=1) / 1e3) ** 2
    return drag_factor / (2 * area_m2**2) / 1e5


def loss_settings(given: Given) -> tuple[Any, ...]:
    settings = []
    for side in SIDES:
        settings.append(given[f"{side}_pressure_loss_bar"])
        settings.append(
            drag_coefficient(given[f"{side}_drag_factor"], given[f"{side}_drag_bore_mm"])
        )
    return tuple(settings)


@formula
def has_losses(settings: np.ndarray, first: int) -> bool:
    fixed_bar = settings[first + INLET_BAR] + settings[first + OUTLET_BAR]
    return fixed_bar + settings[first + INLET_DRAG] + settings[first + OUTLET_DRAG] > 0
