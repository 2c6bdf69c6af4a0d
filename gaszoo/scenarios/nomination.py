"""From a nomination, which only says who injects and withdraws, to a schedule that runs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.kind import PRESSURE, RATIO
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import DEFAULT_CELL_KM, run
from gaszoo.errors import InputError, SolveError, located, name_some, source_of
from gaszoo.files import PathLike
from gaszoo.formats.draft import START
from gaszoo.formats.gaslib_nomination import read_nomination
from gaszoo.intake.record import commands_table
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.scenarios.case import steady_schedule
from gaszoo.scenarios.nominated import Nominated, delivered_share, describe_changes
from gaszoo.scenarios.nomination_table import read_nomination_cells
from gaszoo.scenarios.planning.binding import binding_limits, describe_binding
from gaszoo.scenarios.planning.controls import commands_for
from gaszoo.scenarios.planning.problem import Problem
from gaszoo.scenarios.planning.search import Search

# Where the simulator finds a limit crossed, the plan is made again, with the next of these shares
# of each capacity. A source that is exactly at its most cannot hold a pressure.
_FLOW_SHARES = (1.0, 1 - 2e-5, 1 - 2e-4, 1 - 2e-3)
_UNITLESS = (
    "The file's flows have no unit, and so are in m3/s. If they are in 1000 m3/h, as GasLib-39's "
    "are, give flow_unit (--flow-unit) 1000m_cube_per_hour."
)


class NominationPlan(NamedTuple):
    """What was made of a nomination.

    Args:
        schedule: A day of steady commands.
        notes: What was chosen, what binds, and by how much the flows differ from those nominated.
        scale: The share of the users' nominated gas that they get.
        violations: The limits still crossed, of the network and of the nomination.
        changes: Per source and user, the nominated and the planned flow, most changed first.
        binding: The limits that hold flows back, dearest first. If none does, the nearest one.
    """

    schedule: pd.DataFrame
    notes: list[str]
    scale: float
    violations: pd.DataFrame
    changes: pd.DataFrame
    binding: pd.DataFrame


class _Checked(NamedTuple):
    """Commands, and what the simulator makes of them."""

    commands: Commands
    state: np.ndarray
    violations: pd.DataFrame
    binding: list[tuple[str, str]]


def plan_nomination(
    network: Network,
    nomination: "PathLike | pd.DataFrame | pd.Series",
    start: pd.Timestamp | str = START,
    *,
    flow_unit: str | None = None,
) -> NominationPlan:
    """Choose pressures, valves and compressors that carry a nomination, or as much as they can.

    Every figure of the result is from the simulator's steady state under the schedule.

    Args:
        network: What is to carry it.
        nomination: A GasLib .scn file, or a table or its file: a row per node with `id` and a
            flow such as `flow_kg_s`, or one row of `<id>.demand_kg_s` and `<id>.supply_kg_s`.
        start: The time of the schedule's first row.
        flow_unit: GasLib's name for the unit of those flows in a .scn file that state none.
    """
    network = require_network(network)
    table, name = _read(nomination, flow_unit)
    with located(name):
        nominated = Nominated.of(network, table)
    first_row = pd.DatetimeIndex([pd.Timestamp(start)])
    problem = Problem(nominated)
    checked = _checked_plan(problem, first_row)

    changes = nominated.changes(checked.state)
    scale = delivered_share(changes)
    binding = binding_limits(problem, checked.state, checked.binding)
    notes = _describe(network, checked.commands)
    notes.append(describe_binding(binding))
    if table.attrs.get("lacks_unit") and scale < 1:
        notes.append(_UNITLESS)
    if len(nominated.blank_users):
        notes.append(f"No flow is given for {name_some(nominated.blank_users)}; they take none.")
    fuel_kg_s = checked.state[layout_of(network).fuel].sum()
    if fuel_kg_s > 0:
        notes.append(f"Compressors burn {fuel_kg_s:.3g} kg/s, which sources give on top.")
    notes += describe_changes(changes, fuel_kg_s)
    if len(checked.violations):
        notes.append(
            f"{len(checked.violations)} stated limits are still crossed; see `violations`."
        )
    row = commands_table(network, checked.commands, first_row)
    schedule = steady_schedule(dict(zip(row, row.iloc[0], strict=True)), first_row[0])
    return NominationPlan(schedule, notes, scale, checked.violations, changes, binding)


def _read(
    nomination: "PathLike | pd.DataFrame | pd.Series", flow_unit: str | None
) -> tuple[pd.DataFrame, str]:
    """The table, and what messages call it."""
    is_table = isinstance(nomination, pd.DataFrame | pd.Series)
    if not is_table and Path(str(nomination)).suffix.lower() in (".scn", ".xml"):
        return read_nomination(str(nomination), flow_unit), str(nomination)
    if flow_unit is not None:
        raise InputError("flow_unit is for a .scn file; a table's header gives its unit")
    if isinstance(nomination, pd.Series):
        is_one_row = all("." in str(label) for label in nomination.index)
        return nomination.to_frame().T if is_one_row else nomination.to_frame(), "the nomination"
    if isinstance(nomination, pd.DataFrame):
        return nomination, source_of(nomination, "the nomination")
    with located(nomination):
        return read_nomination_cells(Path(nomination)), str(nomination)


def _checked_plan(problem: Problem, time: pd.DatetimeIndex) -> _Checked:
    network = problem.network
    grid = build_grid(network, DEFAULT_CELL_KM)
    search = Search(problem)
    point = search.best().point
    tried = []
    for flow_share in _FLOW_SHARES:
        roomy = search.with_room(point, flow_share)
        point = roomy.point
        commands = commands_for(problem, point)
        try:
            state = run(network, grid, commands).states[0]
        except SolveError:
            continue
        violations = problem.nominated.violations(commands, state, time)
        tried.append(_Checked(commands, state, violations, roomy.binding))
        if len(violations) <= search.given_up:
            break
        search.allow_for(point, state[problem.layout.pressure])
    if not tried:
        raise SolveError("no settings were found under which the nomination has a steady state")
    return min(tried, key=lambda checked: len(checked.violations))


def _describe(network: Network, commands: Commands) -> list[str]:
    layout = layout_of(network)
    ids = np.r_[layout.terminal_ids, layout.device_ids]
    is_on = np.r_[np.ones(len(layout.terminals), bool), commands.on[0]]

    def holding(actuators: slice) -> str:
        settings = zip(ids[actuators], commands.setpoints[0, actuators], strict=True)
        held = [
            f"{name} at {setting[PRESSURE]:.4g} bar"
            if setting[PRESSURE] > 0
            else f"{name} by a ratio of {setting[RATIO]:.3f}"
            for (name, setting), is_used in zip(settings, is_on[actuators], strict=True)
            if is_used and (setting[PRESSURE] > 0 or setting[RATIO] > 1)
        ]
        return name_some(held, 8)

    def closed(devices: slice) -> str:
        return name_some(layout.device_ids[devices][~commands.on[0, devices]], 8)

    choices = {
        "Sources that hold pressure, and so balance the flows": holding(layout.sources),
        "Compressors that raise pressure": holding(layout.actuators_of(layout.compressors)),
        "Regulators that hold pressure": holding(layout.actuators_of(layout.regulators)),
        "Closed regulators": closed(layout.regulators),
        "Closed valves": closed(layout.valves),
    }
    return [f"{what}: {which}." for what, which in choices.items() if which]
