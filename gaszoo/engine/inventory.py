"""Storage sites within a step: the limits that their inventory sets, and what is left after it."""

import numpy as np

from gaszoo.elements.storage import (
    END_SHARE,
    INTAKE_CURVE,
    LEAST_FLOW,
    MOST_FLOW,
    SLOPE_WIDTH,
    TOP_RATE,
    WITHDRAWAL_CURVE,
    WORKING_KG,
    Rate,
    rate_of,
)
from gaszoo.engine.state import State, Step
from gaszoo.jit import formula, inner

# Less than this is the rounding in a site that has just been emptied or filled.
_TRACE_KG = 1e-3


@formula
def rates_of(settings: np.ndarray, held_kg: float, steps_per_s: float) -> tuple[Rate, Rate]:
    """The most that can flow out of a site with these settings, and into it."""
    room_kg = settings[WORKING_KG] - held_kg
    return (
        rate_of(settings, WITHDRAWAL_CURVE, held_kg * (held_kg > _TRACE_KG), steps_per_s),
        rate_of(settings, INTAKE_CURVE, room_kg * (room_kg > _TRACE_KG), steps_per_s),
    )


@inner
def limit_storage(
    storages: np.ndarray, settings: np.ndarray, held_kg: np.ndarray, steps_per_s: float
) -> None:
    """Write into `settings` how much each of these terminals can give and take in a step."""
    for site in range(len(storages)):
        withdrawal, intake = rates_of(settings[storages[site]], held_kg[site], steps_per_s)
        settings[storages[site], MOST_FLOW] = withdrawal.kg_s
        settings[storages[site], LEAST_FLOW] = -intake.kg_s


@inner
def count_inventory(storages: np.ndarray, step: Step, state: State) -> None:
    """Complete a solved state. A steady one keeps its inventory."""
    for site in range(len(storages)):
        held_kg = step.past.inventory_kg[site]
        if step.rate_per_s > 0:
            held_kg -= state.equipment_flow[storages[site]] / step.rate_per_s
        state.inventory_kg[site] = held_kg if abs(held_kg) > _TRACE_KG else 0.0


@inner
def overruns_storage(storages: np.ndarray, step: Step) -> bool:
    """Whether the step's memory of earlier flows has by itself emptied or overfilled a site."""
    for site in range(len(storages)):
        held_kg = step.past.inventory_kg[site]
        if held_kg < 0 or held_kg > step.settings[storages[site], WORKING_KG] + _TRACE_KG:
            return True
    return False


@inner
def pull_back_count(storages: np.ndarray, step: Step, by_state: State, by_past: State) -> None:
    """Move the gradient by the new inventory to the old one, and to the sites' flows."""
    for site in range(len(storages)):
        by_past.inventory_kg[site] += by_state.inventory_kg[site]
        by_state.equipment_flow[storages[site]] -= by_state.inventory_kg[site] / step.rate_per_s
        by_state.inventory_kg[site] = 0.0


@inner
def pull_back_limits(
    storages: np.ndarray, step: Step, by_settings: np.ndarray, by_past: State
) -> None:
    """Move the gradient by what `limit_storage` wrote to the inventory and the curves."""
    for site in range(len(storages)):
        by = by_settings[storages[site]]
        held_kg = step.past.inventory_kg[site]
        withdrawal, intake = rates_of(step.settings[storages[site]], held_kg, step.rate_per_s)
        by_held = _pull_back_rate(withdrawal, by[MOST_FLOW], WITHDRAWAL_CURVE, by)
        by_room = _pull_back_rate(intake, -by[LEAST_FLOW], INTAKE_CURVE, by)
        by_past.inventory_kg[site] += by_held - by_room
        by[WORKING_KG] += by_room
        by[MOST_FLOW] = 0.0
        by[LEAST_FLOW] = 0.0


@formula
def _pull_back_rate(rate: Rate, by_rate: float, curve: int, by: np.ndarray) -> float:
    """Returns the gradient by what is left."""
    by[WORKING_KG] += by_rate * rate.per_working_kg
    by[curve + TOP_RATE] += by_rate * rate.per_top_rate
    by[curve + END_SHARE] += by_rate * rate.per_end_share
    by[curve + SLOPE_WIDTH] += by_rate * rate.per_slope_width
    return by_rate * rate.per_left_kg
