"""The method of multipliers around SciPy's L-BFGS-B, corrected by the fine simulator.

One backward roll gives the gradient of the cost and of any number of limits at once, so the work
grows only as the network does. After each round the schedule is run in the fine simulator. What
that shows beyond the coarse model is added to the limits, so the answer keeps them there.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from gaszoo.errors import SolveError
from gaszoo.operations.dispatch.coarse import CoarseModel
from gaszoo.operations.dispatch.course import Course
from gaszoo.operations.dispatch.limits import Limit, Point
from gaszoo.operations.dispatch.problem import Choice, Problem, Verdict

_FIRST_STIFFNESS = 500.0
_TRIAL_STIFFNESS = 4e3
_MOST_STIFFNESS = 1e6
_OPTIONS = {"maxcor": 20, "maxls": 10, "ftol": 1e-7, "gtol": 0.0}
_PROBE_STRIDES = 2.0
_UNSOLVED = 1e9


class Penalty(NamedTuple):
    """What the search adds for one limit. Each array is [steps, elements]."""

    limit: Limit
    margin: np.ndarray
    defect: np.ndarray  # the fine simulator's excess less the coarse model's
    multiplier: np.ndarray

    def gap(self, point: Point) -> np.ndarray:
        return self.limit.excess(point) + self.defect + self.margin

    def price(self, gap: np.ndarray, stiffness: float) -> np.ndarray:
        """The penalty's slope."""
        limit = self.limit
        return (self.multiplier + stiffness * limit.weight * gap).clip(0, limit.dearest)

    def after(self, point: Point, checked_excess: np.ndarray, stiffness: float) -> "Penalty":
        """For the next round. Where the margin was missed, that aims a little past it."""
        missed = (checked_excess + self.margin).clip(0, 2 * self.margin)
        return self._replace(
            multiplier=self.price(self.gap(point), stiffness),
            defect=checked_excess - self.limit.excess(point) + missed,
        )


@dataclass
class Search:
    """A choice on its way to the optimum. `replace(search)` is a copy that can go its own way."""

    problem: Problem
    choice: Choice
    model: CoarseModel
    penalties: list[Penalty]
    stiffness: float = _FIRST_STIFFNESS

    @classmethod
    def start(cls, problem: Problem, choice: Choice) -> "Search":
        search = cls(problem, choice, _model_of(problem, choice), []).switched(choice)
        point = search.point()
        moved = search.choice.values + _PROBE_STRIDES * problem.strides
        try:
            probe = search.point(moved.clip(*problem.bounds(choice)))
        except SolveError:
            probe = point._replace(states=np.full_like(point.states, np.nan))
        for limit in problem.limits:
            excess = limit.excess(point)
            # A node that a control holds on its limit is in no doubt, and can be given no room.
            is_pinned = np.abs(limit.excess(probe) - excess) < 0.1 * limit.tolerance
            margin = np.where(is_pinned & (np.abs(excess) < limit.margin), 0.0, limit.margin)
            nothing = np.zeros_like(excess)
            search.penalties.append(Penalty(limit, margin, nothing, nothing))
        return search

    def switched(self, choice: Choice) -> "Search":
        """A copy that goes on from other switches."""
        choice = choice._replace(values=choice.values.clip(*self.problem.bounds(choice)))
        return replace(self, choice=choice, model=_model_of(self.problem, choice))

    def softened(self) -> "Search":
        """A copy with penalties soft enough for it to move far in a few iterations."""
        return replace(self, stiffness=min(self.stiffness, _TRIAL_STIFFNESS))

    def point(self, values: np.ndarray | None = None) -> Point:
        setpoints = self.problem.setpoints(self.choice.values if values is None else values)
        return Point(self.model.roll(setpoints)[0], setpoints, self.choice.on)

    def merit(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The cost with the penalties, and its gradient by the values."""
        problem = self.problem
        setpoints = problem.setpoints(values)
        states, pull_back = self.model.roll(setpoints)
        point = Point(states, setpoints, self.choice.on)
        by = Point(np.zeros_like(states), np.zeros_like(setpoints), point.on)
        merit = float(problem.costs.by_step(point, by).sum()) if problem.counts_costs else 0.0
        for penalty in self.penalties:
            gap = penalty.gap(point)
            price = penalty.price(gap, self.stiffness)
            moved = (price - penalty.multiplier).ravel()
            merit += price.ravel() @ gap.ravel()
            merit -= moved @ moved / (2 * self.stiffness * penalty.limit.weight)
            if price.any():
                penalty.limit.pull_back(point, price, by)
        gradients = []
        for group, own in problem.by_group(values):
            cost, by_own = group.cost(own, point, by)
            merit += cost
            gradients.append(by_own)
        by_setpoints = by.setpoints + pull_back(by.states)
        by_values = [group.pull_back(by_setpoints) for group in problem.levers]
        return merit, np.hstack(gradients) + np.hstack(by_values)

    def descend(self, iterations: int) -> float:
        """Move the values towards the least merit, and return that merit."""
        low, high = self.problem.bounds(self.choice)
        is_free = low < high
        strides = np.broadcast_to(self.problem.strides, low.shape)[is_free]
        values = self.choice.values.copy()
        least, _ = self.merit(values)
        if not is_free.any():
            return least

        def merit_at(steps: np.ndarray) -> tuple[float, np.ndarray]:
            values[is_free] = steps * strides
            try:
                merit, gradient = self.merit(values)
            except SolveError:
                return least + _UNSOLVED, np.zeros_like(steps)
            return merit, gradient[is_free] * strides

        found = minimize(
            merit_at,
            values[is_free] / strides,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(low[is_free] / strides, high[is_free] / strides),
            options=_OPTIONS | {"maxiter": iterations, "maxfun": 2 * iterations},
        )
        if found.fun < least:
            values[is_free] = found.x * strides
            self.choice = self.choice._replace(values=values.clip(low, high))
        return min(least, found.fun)

    def check(self) -> Verdict:
        """Run the choice in the fine simulator, and learn from that for the next round."""
        problem = self.problem
        point = self.point()
        course = problem.checker.run(problem.schedule(self.choice.values, point))
        verdict = self.judge(course)
        self.penalties = [
            penalty.after(point, excess, self.stiffness)
            for penalty, excess in zip(self.penalties, verdict.excesses, strict=True)
        ]
        groups = problem.by_group(self.choice.values)
        values = np.hstack([group.reached(own, point) for group, own in groups])
        if not verdict.crossing and not verdict.short_at_end:
            # Then nothing calls for more from a unit that passes nothing.
            values = np.minimum(values, self.choice.values)
        self.choice = self.choice._replace(values=values.clip(*problem.bounds(self.choice)))
        return verdict

    def stiffen(self, factor: float) -> None:
        self.stiffness = min(factor * self.stiffness, _MOST_STIFFNESS)

    def judge(self, course: Course) -> Verdict:
        """The problem's verdict, with how tight the course leaves the margins."""
        verdict = self.problem.judge(course, self.choice.values)
        tightness = 0.0
        unsettled = 0.0
        for penalty, excess in zip(self.penalties, verdict.excesses, strict=True):
            if penalty.limit.is_stated:
                lacking = (excess + penalty.margin / 2 - penalty.limit.tolerance).clip(min=0)
                tightness += penalty.limit.weight * float(lacking.sum())
                gap = excess + penalty.margin
                # A limit that cannot be kept will not move the objective any further.
                is_open = penalty.multiplier < penalty.limit.dearest
                unsettled += float((penalty.multiplier * np.abs(gap))[is_open].sum())
        return verdict._replace(tightness=tightness, unsettled=unsettled)


def _model_of(problem: Problem, choice: Choice) -> CoarseModel:
    commands = problem.commands._replace(setpoints=problem.setpoints(choice.values), on=choice.on)
    return CoarseModel(problem.checker.fine, commands, problem.checker.planned.states[0])
