"""What `optimize` returns."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gaszoo.files import PathLike
from gaszoo.intake.columns import states_table
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch import tables
from gaszoo.operations.dispatch.course import Course
from gaszoo.operations.dispatch.problem import Problem
from gaszoo.operations.dispatch.schedule import with_whole_switches
from gaszoo.operations.dispatch.solve import Found
from gaszoo.operations.dispatch.tariff import burns_gas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {"energy": "energy_mwh", "fuel": "fuel_mwh", "cost": "cost"}
_MOST_ROWS = 8


class Dispatch:
    """A schedule that has been run in the fine simulator, beside the plan that was given.

    Attributes:
        schedule: The future, with the chosen set points and `running`. Curtailed users' demand is
            what they are to get.
        status: "optimal" if every limit is kept and the search found nothing cheaper nearby;
            "feasible" if every limit is kept but the search did not settle; else "infeasible".
        feasible: Whether the schedule serves all the demand and keeps every limit.
        violations: The limits that the schedule crosses, as in `Forecast.violations`.
        curtailment: A row per user that is cut, by priority.
        summary: The plan and the schedule side by side.
        measure: The row of `summary` that was minimised.
        notes: Sentences on what was assumed.
    """

    def __init__(self, problem: Problem, found: Found, minimize: str, notes: list[str]) -> None:
        checker = problem.checker
        self._problem = problem
        self._found = found
        self._course = course = found.verdict.course
        self.network = checker.network
        self.schedule = with_whole_switches(self.network, course.schedule)
        self.violations = tables.violations(problem, course)
        self.curtailment = tables.curtailment(checker, course)
        self.feasible = not len(self.violations) and not len(self.curtailment)
        self.status = "infeasible"
        if self.feasible:
            self.status = "optimal" if found.is_settled else "feasible"
        self.measure = _MEASURES[minimize]
        if minimize == "fuel" and not burns_gas(self.network).any():
            self.measure = _MEASURES["energy"]
            notes = [*notes, "No compressor is stated to burn gas, so their energy was minimised."]
        self.notes = notes + tables.notes(problem, course)
        self._is_priced = minimize == "cost"

    @cached_property
    def summary(self) -> pd.DataFrame:
        courses = {"plan": self._problem.checker.planned, "schedule": self._course}
        return pd.DataFrame({name: self._totals(course) for name, course in courses.items()})

    @property
    def saving(self) -> float:
        """How much less the schedule takes than the plan, of `measure`."""
        planned, chosen = self.summary.loc[self.measure]
        return float(planned - chosen)

    @cached_property
    def binding(self) -> pd.DataFrame:
        """The limits that the schedule runs up against: from when, until when, and for how long."""
        return tables.binding(self._problem, self._course)

    @cached_property
    def states(self) -> pd.DataFrame:
        """What the fine simulator gives at the schedule's rows, in the user's units."""
        checker = self._problem.checker
        rows = np.searchsorted(checker.timeline.samples_s, checker.timeline.rows_s - 1e-6)
        like = self.schedule, checker.request.history
        return states_table(self.network, self._course.states[rows], self.schedule.index, *like)

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """A row per column given: what it was read as, how many values were left out, and why."""
        checker = self._problem.checker
        return checker.request.account(checker.planned.schedule).table()

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the plan and the schedule: outlets, power, margin and line pack. Saves to `path`."""
        from gaszoo.operations.dispatch.plot import dispatch_figure
        from gaszoo.results.plots import save_figure

        return save_figure(dispatch_figure(self._problem, self._course, self._headline()), path)

    def _totals(self, course: Course) -> dict[str, float]:
        layout = layout_of(self.network)
        costs = self._problem.costs
        use = costs.use_mwh(course)
        running = course.commands.on[:, layout.compressors]
        totals = {"cost": costs.total(course)} if self._is_priced else {}
        return totals | {
            "energy_mwh": float(use.shaft.sum()),
            "fuel_mwh": float(use.fuel.sum()),
            "starts": float((running[1:] & ~running[:-1]).sum()),
            "linepack_change_t": float(
                np.diff(tables.linepack_t(self.network, course)[[0, -1]])[0]
            ),
            "least_margin_bar": float(tables.least_margin_bar(self.network, course)[1:].min()),
            "violations": float(len(tables.violations(self._problem, course))),
        }

    def _headline(self) -> str:
        if len(self.curtailment):
            cut_t = self.curtailment["curtailed_t"].sum()
            return (
                f"No schedule was found that serves every user. This one withholds {cut_t:.4g} t."
            )
        if not self.feasible:
            return "No schedule was found that keeps every limit. This one comes nearest."
        planned, chosen = self.summary.loc[self.measure]
        words = "Optimal" if self.status == "optimal" else "Feasible, but perhaps not the cheapest"
        what = {"energy_mwh": "MWh", "fuel_mwh": "MWh of fuel", "cost": "in cost"}[self.measure]
        return f"{words}: {chosen:.4g} {what}, where the plan has {planned:.4g}."

    def __repr__(self) -> str:
        parts = [self._headline(), self.summary.to_string(float_format="%.5g".__mod__)]
        for title, table in (
            ("Curtailed", self.curtailment),
            ("Crossed", self.violations),
            ("Binding", self.binding),
        ):
            if len(table):
                shown = table.head(_MOST_ROWS).to_string(index=False, float_format="%.5g".__mod__)
                count = f", {_MOST_ROWS} of {len(table)}" if len(table) > _MOST_ROWS else ""
                parts.append(f"{title}{count}:\n{shown}")
        return "\n\n".join(parts + self.notes)
