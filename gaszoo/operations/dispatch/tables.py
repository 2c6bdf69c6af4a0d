"""What a course crosses, runs up against and withholds, as tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW
from gaszoo.engine.carried.columns import quantities_of
from gaszoo.engine.violations import list_violations
from gaszoo.errors import name_some
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.operations.dispatch.course import Checker, Course
from gaszoo.operations.dispatch.limits import Limit, Reading
from gaszoo.operations.dispatch.problem import Problem

_COLUMNS = ["element", "kind", "start", "end", "hours", "worst", "limit", "unit"]
# A limit binds within this many of its margins, or within this share of it.
_MARGINS_TO_BIND = 3
_SHARE_TO_BIND = 1e-3
_NO_CUT_KG_S = 1e-9


def violations(problem: Problem, course: Course) -> pd.DataFrame:
    """Ours, and any other that the simulator reports. Earliest first."""
    checker = problem.checker
    timeline = checker.timeline
    rows: list[tuple] = []
    for limit in problem.limits:
        if limit.is_stated:
            reading = limit.read(course)
            is_crossed = timeline.excused(reading.excess) > limit.tolerance
            rows += _spells(checker, limit.elements, limit.kind, limit.unit, reading, is_crossed)
    ours = pd.DataFrame(rows, columns=_COLUMNS).drop(columns="hours")
    ahead = slice(timeline.knot_samples[1], None)
    commands = course.commands.in_force().rows(ahead)
    gas = quantities_of(checker.network, course.gas[ahead])
    theirs = list_violations(
        checker.network, commands, course.states[ahead], checker.times[ahead], gas
    )
    table = pd.concat([part for part in (ours, theirs) if len(part)] or [theirs])
    table = table.drop_duplicates(["element", "kind"])
    return table.sort_values("start", kind="stable", ignore_index=True)


def binding(problem: Problem, course: Course) -> pd.DataFrame:
    """Longest first."""
    checker = problem.checker
    rows: list[tuple] = []
    for limit in problem.limits:
        if limit.name:
            reading = limit.read(course)
            is_near = reading.excess > -_MARGINS_TO_BIND * limit.margin
            rows += _spells(checker, limit.elements, limit.name, limit.unit, reading, is_near)
    layout = layout_of(checker.network)
    ids = layout.device_ids[layout.compressors]
    was_running = np.roll(course.commands.on[:, layout.compressors], 1, axis=0)
    for name, unit, reading in _equipment_readings(problem, course):
        is_near = was_running & (reading.excess > -_SHARE_TO_BIND)
        rows += _spells(checker, ids, name, unit, reading, is_near)
    table = pd.DataFrame(rows, columns=_COLUMNS).drop_duplicates(["element", "kind"])
    return table.sort_values("hours", ascending=False, kind="stable", ignore_index=True)


def curtailment(checker: Checker, course: Course) -> pd.DataFrame:
    """What the course's commands withhold of the plan's demand, last priority first."""
    network = checker.network
    layout = layout_of(network)
    wanted_kg_s, given_kg_s = (
        -some.commands.setpoints[:, layout.users, FLOW] for some in (checker.planned, course)
    )
    cut_kg_s = wanted_kg_s - given_kg_s
    is_cut = cut_kg_s > _NO_CUT_KG_S + 1e-9 * np.abs(wanted_kg_s)
    seconds = checker.timeline.samples_s
    cut_t = np.trapezoid(cut_kg_s, seconds, axis=0) / 1e3
    table = pd.DataFrame(
        {
            "user": layout.terminal_ids[layout.users],
            "priority": network.node["priority"][layout.terminals[layout.users]],
            "curtailed_t": cut_t,
            "share": 1e3 * cut_t / np.trapezoid(wanted_kg_s, seconds, axis=0).clip(min=1e-9),
            "most_kg_s": cut_kg_s.max(axis=0),
            "start": checker.times[is_cut.argmax(axis=0)],
            "end": checker.times[len(is_cut) - 1 - is_cut[::-1].argmax(axis=0)],
        }
    )
    return table[is_cut.any(axis=0)].sort_values(
        ["priority", "curtailed_t"], ascending=False, na_position="first", ignore_index=True
    )


def notes(problem: Problem, course: Course) -> list[str]:
    """What the user should know that is no violation."""
    found = []
    if already := _crossed(problem.limits, course, slice(1), is_stated=True):
        found.append(f"A limit is already crossed at the start, at {already}.")
    if raised := _crossed(problem.limits, course, slice(None), is_stated=False):
        found.append(
            f"The pressure at {raised} rises well above the plan's highest, and the network states "
            "no maximum there. Check that the pipes can take it."
        )
    if np.isnan(problem.checker.network.node["min_pressure_bar"]).all():
        found.append(
            "The network states no min_pressure_bar, so users may be left with hardly any pressure."
        )
    return found


def linepack_t(network: Network, course: Course) -> np.ndarray:
    """Per sample."""
    return course.states[:, layout_of(network).linepack].sum(axis=1) / 1e3


def least_margin_bar(network: Network, course: Course) -> np.ndarray:
    """Per sample, the least room to a stated pressure limit. NaN if none is stated."""
    bar = course.states[:, layout_of(network).pressure]
    room_bar = np.fmin(
        bar - network.node["min_pressure_bar"], network.node["max_pressure_bar"] - bar
    )
    return np.fmin.reduce(room_bar, axis=1)


def _crossed(limits: list[Limit], course: Course, samples: slice, is_stated: bool) -> str:
    names = []
    for limit in limits:
        if limit.is_stated == is_stated and limit.unit == "bar":
            excess = limit.read(course).excess[samples].max(axis=0)
            names += list(
                limit.elements[excess > (limit.tolerance if is_stated else _SHARE_TO_BIND)]
            )
    return name_some(names)


def _equipment_readings(problem: Problem, course: Course) -> Iterator[tuple[str, str, Reading]]:
    """The compressors' own limits, which the engine keeps."""
    network = problem.checker.network
    layout = layout_of(network)
    links = layout.devices[layout.compressors]
    inlet_bar, ratio, kg_s = problem.costs.duty(course.states)
    for name, unit, value, sign in (
        ("max_outlet_pressure", "bar", inlet_bar * ratio, 1),
        ("min_inlet_pressure", "bar", inlet_bar, -1),
        ("max_ratio", "", ratio, 1),
    ):
        bound = network.link[f"{name}_{unit}".removesuffix("_")][links]
        yield name, unit, Reading(value, bound, sign * (value - bound) / bound.clip(min=1e-9))
    load = problem.costs.duties(inlet_bar, ratio, kg_s, course.surroundings).load
    yield "full_load", "", Reading(load, np.ones(1), load - 1)


def _spells(
    checker: Checker, ids: np.ndarray, kind: str, unit: str, reading: Reading, holds: np.ndarray
) -> list[tuple]:
    """A row for each element of which `holds` [samples, elements] is true after the start."""
    values, bounds = (np.abs(np.broadcast_to(part, holds.shape)) for part in reading[:2])
    spans_h = np.diff(checker.timeline.samples_s) / 3600
    rows = []
    for at in np.flatnonzero(holds[1:].any(axis=0)):
        samples = 1 + np.flatnonzero(holds[1:, at])
        worst = samples[reading.excess[samples, at].argmax()]
        start, end = checker.times[samples[[0, -1]]]
        hours = spans_h[samples - 1].sum()
        rows.append((ids[at], kind, start, end, hours, values[worst, at], bounds[worst, at], unit))
    return rows
