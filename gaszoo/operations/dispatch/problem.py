"""One optimisation: its levers, costs and limits, and the verdict on a choice."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.operations.dispatch import stated
from gaszoo.operations.dispatch.compressors import Compressors
from gaszoo.operations.dispatch.costs import Costs
from gaszoo.operations.dispatch.course import Checker, Course
from gaszoo.operations.dispatch.levers import Cuts, Levers, SetPoints
from gaszoo.operations.dispatch.limits import EndLimit, Point
from gaszoo.operations.dispatch.rules import Rules
from gaszoo.operations.dispatch.running import Running
from gaszoo.operations.dispatch.schedule import written
from gaszoo.operations.dispatch.tariff import Tariff

# Otherwise a limit that is out of reach for the first minutes would have every user cut off.
_DEAREST_BY_CUTS = 300.0


class Brief(NamedTuple):
    """All that is asked, whatever the demand."""

    rules: Rules
    tariff: Tariff
    doubt: stated.Doubt | None = None


class Choice(NamedTuple):
    """Every lever's value and every device's switch, with a row per knot."""

    values: np.ndarray
    on: np.ndarray


class Verdict(NamedTuple):
    """A course, held against the limits. Each trouble is 0 where there is none.

    Args:
        course: As the fine simulator ran it.
        objective: What is minimised, in the search's units.
        excesses: For each limit, [steps, elements].
        crossing: How far and how long the stated limits are crossed.
        short_at_end: How much less gas it ends with than it should.
        tightness: How much of the first half of their margins the limits lack.
        unsettled: By the multipliers, how much the objective is yet to change.
    """

    course: Course
    objective: float
    excesses: list[np.ndarray]
    crossing: float
    short_at_end: float
    tightness: float = 0.0
    unsettled: float = 0.0

    @property
    def trouble(self) -> float:
        return self.crossing + self.short_at_end + self.tightness


class Problem:
    """With `cuts` it minimises those, and may spend any energy and all the line pack.

    Attributes:
        planned: The choice that comes nearest to the plan.
        commands: The plan's, at the knots.
        strides: Per lever.
    """

    def __init__(self, checker: Checker, brief: Brief, cuts: Cuts | None = None) -> None:
        network = checker.network
        rules = brief.rules
        self.checker = checker
        self.commands = checker.planned.commands.rows(checker.timeline.knot_samples)
        self.compressors = Compressors(checker, rules.moved_units(network))
        self.running = Running(checker, self.compressors, rules)
        self.costs = Costs(checker, brief.tariff)
        self.counts_costs = cuts is None
        self._cuts = cuts

        others = rules.moved_others(network, self.commands.setpoints[1])
        self.levers: list[Levers] = [self.compressors]
        self.levers += [SetPoints(checker, others)] if len(others) else []
        self.levers += [cuts] if cuts else []
        counts = [group.planned.shape[1] for group in self.levers]
        self._edges = np.cumsum(counts)[:-1]
        self.strides = np.repeat([group.stride for group in self.levers], counts)
        self.planned = Choice(np.hstack([group.planned for group in self.levers]), self.commands.on)

        moved = np.r_[self.compressors.actuators, others]
        self.limits = stated.network_limits(checker, brief.doubt)
        self.limits += stated.ramp_limits(checker, moved, rules.max_ramp_bar_h[moved])
        if self.counts_costs:
            self.limits += stated.guards(checker, self.compressors.units)
            self.limits += stated.end_limits(checker, rules.linepack_t, others, self.costs.step_kg)
        else:
            for limit in self.limits:
                limit.dearest = _DEAREST_BY_CUTS

    def by_group(self, values: np.ndarray) -> list[tuple[Levers, np.ndarray]]:
        """Each group of levers with its own values."""
        return list(zip(self.levers, np.split(values, self._edges, axis=1), strict=True))

    def bounds(self, choice: Choice) -> tuple[np.ndarray, np.ndarray]:
        lows, highs = zip(*(group.bounds(choice.on) for group in self.levers), strict=True)
        low = np.hstack(lows)
        high = np.hstack(highs)
        low[0] = high[0] = self.planned.values[0]
        return low, high

    def setpoints(self, values: np.ndarray) -> np.ndarray:
        """For the coarse model."""
        setpoints = self.commands.setpoints.copy()
        for group, own in self.by_group(values):
            group.apply(own, setpoints)
        return setpoints

    def schedule(self, values: np.ndarray, point: Point) -> pd.DataFrame:
        """The future, with the commands that these values stand for."""
        timeline = self.checker.timeline
        settings = [group.setting(own, point) for group, own in self.by_group(values)]
        knot_of_row = np.searchsorted(timeline.knots_s, timeline.rows_s + 1e-6) - 1
        units = self.compressors.units
        running = self.running.needed(point)[knot_of_row][:, units]
        return written(
            self.checker.network, self.checker.planned.schedule, settings, units, running
        )

    def judge(self, course: Course, values: np.ndarray | None = None) -> Verdict:
        """`values` are those that the course came from, if it is not the plan."""
        timeline = self.checker.timeline
        excesses = []
        crossing = 0.0
        short_at_end = 0.0
        for limit in self.limits:
            excess = limit.read(course).excess
            excesses.append(limit.worst_by_step(timeline, excess))
            beyond = (timeline.excused(excess) - limit.tolerance).clip(min=0).sum()
            if isinstance(limit, EndLimit):
                short_at_end += float(beyond)
            elif limit.is_stated:
                crossing += limit.weight * float(beyond)
        if self._cuts is None:
            objective = float(self.costs.by_step_along(course).sum())
        else:
            _, shares = self.by_group(self.planned.values if values is None else values)[-1]
            objective = self._cuts.total(shares)
        return Verdict(course, objective, excesses, crossing, short_at_end)
