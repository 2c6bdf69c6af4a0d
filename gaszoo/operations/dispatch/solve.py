"""From a plan to the best checked schedule, or to the least curtailment where there is none."""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import FLOW
from gaszoo.errors import SolveError
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.levers import Cuts
from gaszoo.operations.dispatch.problem import Brief, Problem, Verdict
from gaszoo.operations.dispatch.search import Search
from gaszoo.operations.dispatch.switching import better_switches

_MOST_ROUNDS = 20
_ITERATIONS = 40
# Once the cost is steady, short rounds mend the limits and leave all else where it was checked.
_REPAIR_ITERATIONS = 10
# Of the cost, from one round to the next.
_SETTLED = 3e-3
_NEARLY = 1e-2
_SHARE_OF_PLAN = 0.25
_LEAST_SIZE = 3e-3
# Of the trouble: a round that takes off less has not helped.
_PROGRESS = 0.05
_MOST_STALLED_ROUNDS = 3
_STIFFER = 2.0
_MUCH_STIFFER = 8.0
_CUTS_PER_CROSSING = 50.0
# A kg withheld from one priority counts as this much of a kg withheld from the one before it.
_NEXT_PRIORITY = 0.02
_LEAST_WORTH = 1e-4
# Users are not cut for less than this share of the crossing.
_WORTH_CUTTING = 0.05


class Found(NamedTuple):
    """A checked schedule.

    Args:
        verdict: What the fine simulator made of it.
        is_settled: Whether the search ended because it could find nothing cheaper nearby.
        search: As it ended.
    """

    verdict: Verdict
    is_settled: bool
    search: Search | None = None


def solve(checker: Checker, brief: Brief) -> Found:
    """The cheapest schedule that keeps every limit, or else the one that does least harm."""
    problem = Problem(checker, brief)
    found = cheapest(problem)
    if not found.verdict.crossing:
        return found
    curtailed = _least_curtailed(checker, brief)
    if curtailed is None or curtailed.crossing > (1 - _WORTH_CUTTING) * found.verdict.crossing:
        return found
    return cheapest(Problem(checker.planning(curtailed.course.schedule), brief))


def cheapest(problem: Problem) -> Found:
    """Of the schedules that serve the plan's demand. The plan itself is one of them."""
    search = _started(problem)
    found = settle(search) if search else None
    if search is None or found is None:
        return Found(problem.judge(problem.checker.planned), False)
    switched = better_switches(search, found.verdict)
    if switched and (other := settle(switched)) and _rank(other.verdict) < _rank(found.verdict):
        found = other
    planned = search.judge(problem.checker.planned)
    keeps_times = problem.running.keeps_stated_times(problem.planned.on)
    if keeps_times and _rank(planned) < _rank(found.verdict):
        return found._replace(verdict=planned)
    return found


def _started(problem: Problem) -> Search | None:
    as_planned = problem.running.switches(problem.running.in_steps(problem.planned.on))
    for on in (problem.running.widest(), as_planned):
        try:
            return Search.start(problem, problem.planned._replace(on=on))
        except SolveError:
            continue
    return None


def settle(search: Search) -> Found | None:
    """The best schedule of all rounds. None if the simulator could run none."""
    planned = search.problem.judge(search.problem.checker.planned)
    # A cost that has fallen to nearly nothing need not be known to its last digits.
    least_size = max(_SHARE_OF_PLAN * abs(planned.objective), _LEAST_SIZE)
    rank = _rank if search.problem.counts_costs else _rank_of_cuts
    verdicts: list[Verdict] = []
    best = None
    is_steady = False
    while len(verdicts) < _MOST_ROUNDS:
        try:
            search.descend(_REPAIR_ITERATIONS if is_steady else _ITERATIONS)
            last = search.check()
        except SolveError:
            break
        best = min(best or last, last, key=rank)
        # Only the best course is kept, since a large network's takes megabytes.
        verdicts.append(last._replace(course=planned.course, excesses=[]))
        size = max(abs(last.objective), least_size)
        is_steady = is_steady or _has_stopped(verdicts, _SETTLED * size)
        is_steady &= last.unsettled <= _NEARLY * size
        if is_steady and not best.trouble and best.objective <= last.objective + _SETTLED * size:
            break
        stalled = _stalled_rounds(verdicts)
        if stalled >= _MOST_STALLED_ROUNDS:
            is_steady = _has_stopped(verdicts, _SETTLED * size)
            break
        search.stiffen(_MUCH_STIFFER if stalled else _STIFFER)
    return best and Found(best, is_steady, search)


def _has_stopped(verdicts: list[Verdict], tolerance: float) -> bool:
    return len(verdicts) > 1 and abs(verdicts[-1].objective - verdicts[-2].objective) <= tolerance


def _stalled_rounds(verdicts: list[Verdict]) -> int:
    """For how many rounds stiffer penalties have left the trouble as it is now."""
    troubles = np.array([verdict.trouble for verdict in reversed(verdicts)])
    is_alike = np.abs(troubles[1:] - troubles[0]) < _PROGRESS * troubles[0]
    return int(np.cumprod(is_alike).sum())


def _rank(verdict: Verdict) -> tuple[float, ...]:
    """Limits come first, then the gas to end with, then margins, and last the cost."""
    troubles = verdict.crossing, verdict.short_at_end, verdict.tightness
    return *map(_roughly, troubles), verdict.objective


def _rank_of_cuts(verdict: Verdict) -> tuple[float, ...]:
    """Where a limit is crossed whatever is cut, a little less of that is not worth any cut."""
    if verdict.crossing:
        return 1.0, verdict.objective + _CUTS_PER_CROSSING * verdict.crossing
    return 0.0, *_rank(verdict)


def _roughly(trouble: float) -> float:
    """Troubles that differ by a few percent are the same, and leave the choice to the cost."""
    return math.exp(round(20 * math.log(trouble)) / 20) if trouble else 0.0


def _least_curtailed(checker: Checker, brief: Brief) -> Verdict | None:
    """No priority is cut unless cutting all those after it would not do."""
    network = checker.network
    layout = layout_of(network)
    users = np.arange(len(layout.terminals))[layout.users]
    users = users[(checker.planned.commands.setpoints[:, users, FLOW] < 0).any(axis=0)]
    if not len(users):
        return None
    priority = np.nan_to_num(network.node["priority"][layout.terminals[users]], nan=np.inf)
    ranks = np.unique(priority, return_inverse=True)[1]

    def cutting_from(rank: int) -> Verdict | None:
        is_cut = ranks >= rank
        worth = (_NEXT_PRIORITY ** (ranks[is_cut] - rank)).clip(min=_LEAST_WORTH)
        search = _started(Problem(checker, brief, Cuts(checker, users[is_cut], worth)))
        found = settle(search) if search else None
        return found and found.verdict

    best = cutting_from(0)
    if best is None:
        return None
    enough = (1 + _WORTH_CUTTING) * best.crossing
    works = 0
    fails = ranks.max() + 1
    while fails - works > 1:
        rank = (works + fails) // 2
        verdict = cutting_from(rank)
        if verdict and verdict.crossing <= enough:
            best = verdict
            works = rank
        else:
            fails = rank
    return best
