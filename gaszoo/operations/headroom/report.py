"""The table that `headroom` returns, and what it says in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gaszoo.elements.kind import CHANNELS, FLOW
from gaszoo.errors import name_some
from gaszoo.intake.columns import bind, slots_of
from gaszoo.intake.header import column_names
from gaszoo.network.network import Network
from gaszoo.operations.headroom.course import Course
from gaszoo.operations.headroom.limits import ASSUMED_MAX, CURTAILED
from gaszoo.operations.headroom.most import NO_LIMIT, Most
from gaszoo.tables import units


class Headroom(pd.DataFrame):
    """A row per user and source. What is selected from it is a plain table.

    Attributes:
        accepted: Whether the plan itself keeps every limit and every commanded flow.
        violations: What it does not keep, as `Forecast.violations` lists it.
        survival: Per unit that is lost and per user, the hours that the user lasts.
        notes: The same in words, and what was assumed.
        inputs: What each column was read as.
    """

    _metadata = ["accepted", "violations", "survival", "notes", "inputs"]  # noqa: RUF012
    accepted: bool
    violations: pd.DataFrame
    survival: pd.DataFrame
    notes: list[str]
    inputs: pd.DataFrame


def headroom_table(
    course: Course,
    terminals: np.ndarray,
    found: Sequence[Most],
    survival: pd.DataFrame,
    like: Sequence[pd.DataFrame],
) -> Headroom:
    """Each flow is also given in the unit that it has in the first of the tables `like`."""
    layout = course.layout
    extra_kg_s = np.array([most.kg_s for most in found])
    unit = _flow_units(course.network, terminals, like)
    scale = np.array([course.network.gas.scale(units.FLOW[name]) for name in unit])
    stoppers = [most.stopped_by for most in found]
    columns = {
        "kind": np.where(layout.terminal_sign[terminals] > 0, "source", "user"),
        "headroom_kg_s": extra_kg_s,
        "limit": [use.limit for use in stoppers],
        "limit_at": [use.element for use in stoppers],
        "limit_time": course.times[[use.row for use in stoppers]].where(np.isfinite(extra_kg_s)),
        "headroom": extra_kg_s / scale,
        "planned_peak": course.planned_kg_s()[course.ahead, terminals].max(axis=0) / scale,
        "unit": unit,
    }
    table = Headroom(columns, pd.Index(layout.terminal_ids[terminals], name="element"))
    if len(survival):
        # A loss that could not be run may be the worst.
        hours = survival.fillna(-1.0)
        least_h = hours.min()
        table["survives_h"] = least_h.clip(upper=course.ahead_s[-1] / 3600).where(least_h >= 0)
        table["worst_loss"] = hours.idxmin().where(np.isfinite(least_h))
    table.survival = survival
    table.violations = course.violations()
    table.accepted = table.violations.empty
    table["plan_accepted"] = table.accepted
    table.notes = _notes(course, table, stoppers_had_room=[use.had_room for use in stoppers])
    return table


def _flow_units(network: Network, terminals: np.ndarray, like: Sequence[pd.DataFrame]) -> list[str]:
    slots = slots_of(network)
    unit_of_slot: dict[int, str] = {}
    for table in reversed(like):
        binding = bind(network, column_names(table))
        unit_of_slot |= zip(binding.slot.tolist(), binding.unit, strict=True)
    commands = slots.setpoints.start + CHANNELS * terminals + FLOW
    given = [unit_of_slot.get(slot, "") for slot in commands.tolist()]
    return [unit if unit in units.FLOW else "kg_s" for unit in given]


def _notes(course: Course, table: Headroom, stoppers_had_room: list[bool]) -> list[str]:
    end = course.times[-1]
    if table.accepted:
        notes = [f"Accepted: the plan keeps every stated limit until {end}."]
    else:
        crossed = (
            f"{row.element} {row.kind} from {row.start}" for row in table.violations.itertuples()
        )
        notes = [f"Not accepted: {name_some(crossed)}. Headroom is what makes none of that worse."]

    node = course.network.node
    unbounded = node["id"][(node["kind"] == "user") & np.isnan(node["min_pressure_bar"])]
    is_at_air = (table["limit"] == CURTAILED) & table["limit_at"].isin(unbounded)
    is_doubtful = ~np.array(stoppers_had_room, bool) & table.accepted
    remarks = {
        "A limit lies within the forecast's uncertainty, which leaves no sure headroom for {}.": (
            is_doubtful
        ),
        "No minimum pressure is stated where {} would draw it down, so that headroom runs until a "
        "user is at the air's pressure. State min_pressure_bar to get one that can be used.": (
            is_at_air & (table["headroom_kg_s"] > 0)
        ),
        "No stated limit stops {} from giving more, so a maximum pressure is assumed, 10% above "
        "the plan's highest. State max_pressure_bar.": table["limit"] == ASSUMED_MAX,
        "No stated limit stops {}.": table["limit"] == NO_LIMIT,
    }
    notes += [
        text.format(name_some(table.index[who])) for text, who in remarks.items() if who.any()
    ]
    unsolved = table.survival.index[table.survival.isna().any(axis=1)]
    if len(unsolved):
        notes.append(f"The loss of {name_some(unsolved)} has no solution, so survival is unknown.")
    return notes
