"""A storage site: a source with an inventory, whose rates in and out depend on how full it is.

Each rate is flat over part of the range and falls in a straight line over the rest, as storage
contracts state them.
"""

from typing import Any, NamedTuple

import numpy as np

from gaszoo.elements.kind import CHANNELS, NO_LIMIT, Attribute, Given
from gaszoo.jit import formula
from gaszoo.tables import units

# A terminal's settings. At a storage site, each step sets the two limits on flow from the curves.
MOST_FLOW, TOP_BAR, AIR_BAR, LEAST_FLOW, WORKING_KG, WITHDRAWAL_CURVE = range(
    CHANNELS, CHANNELS + 6
)
# A curve: its highest rate, the share of that which is left at its end, and the share of the
# working gas over which it falls.
TOP_RATE, END_SHARE, SLOPE_WIDTH = range(3)
INTAKE_CURVE = WITHDRAWAL_CURVE + 3

_AS_STORAGE = "make its kind storage"
_SHARE = units.NO_UNIT | dict.fromkeys(("%", "pct", "percent"), units.Unit(0.01))


def _share(quantity: str, default: float) -> Attribute:
    return Attribute(quantity, "", _SHARE, 0, 1, default=default, advice=_AS_STORAGE)


STORAGE_ATTRIBUTES = (
    Attribute(
        "working_gas",
        "kg",
        units.AMOUNT,
        0,
        default=NO_LIMIT,
        advice=_AS_STORAGE,
        synonyms=("working_gas_volume", "working_gas_capacity", "max_inventory"),
    ),
    Attribute(
        "inventory",
        "kg",
        units.AMOUNT,
        0,
        default=0.0,
        advice=_AS_STORAGE,
        synonyms=("initial_inventory",),
    ),
    Attribute("max_intake", "kg_s", units.FLOW, 0, default=NO_LIMIT, advice=_AS_STORAGE),
    _share("withdrawal_when_empty", default=1.0),
    _share("withdrawal_falls_below", default=1.0),
    _share("intake_when_full", default=1.0),
    _share("intake_falls_above", default=0.0),
)


def storage_settings(given: Given) -> tuple[Any, ...]:
    """From `LEAST_FLOW` on."""
    return (
        -given["max_intake_kg_s"],
        given["working_gas_kg"],
        given["max_supply_kg_s"],
        given["withdrawal_when_empty"],
        given["withdrawal_falls_below"],
        given["max_intake_kg_s"],
        given["intake_when_full"],
        1 - given["intake_falls_above"],
    )


class Rate(NamedTuple):
    """The most that can flow, and its derivatives."""

    kg_s: float
    per_left_kg: float
    per_working_kg: float
    per_top_rate: float
    per_end_share: float
    per_slope_width: float


@formula
def rate_of(settings: np.ndarray, curve: int, left_kg: float, steps_per_s: float) -> Rate:
    """The limit on one direction of flow.

    Args:
        settings: The site's.
        curve: `WITHDRAWAL_CURVE` or `INTAKE_CURVE`.
        left_kg: The gas that is left to take out, or the room that is left to fill.
        steps_per_s: No step moves more than is left. Zero in a steady state.
    """
    if left_kg <= 0:
        return Rate(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    top_kg_s = settings[curve + TOP_RATE]
    end_share = settings[curve + END_SHARE]
    sloping_kg = settings[curve + SLOPE_WIDTH] * settings[WORKING_KG]
    rate = Rate(top_kg_s, 0.0, 0.0, 1.0, 0.0, 0.0)
    if left_kg < sloping_kg:
        along = left_kg / sloping_kg
        share = end_share + (1 - end_share) * along
        gained_kg_s = top_kg_s * (1 - end_share) * along
        rate = Rate(
            top_kg_s * share,
            gained_kg_s / left_kg,
            -gained_kg_s / settings[WORKING_KG],
            share,
            top_kg_s * (1 - along),
            -gained_kg_s / settings[curve + SLOPE_WIDTH],
        )
    if 0 < left_kg * steps_per_s < rate.kg_s:
        return Rate(left_kg * steps_per_s, steps_per_s, 0.0, 0.0, 0.0, 0.0)
    return rate
