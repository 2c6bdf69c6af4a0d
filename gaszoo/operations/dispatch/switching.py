"""Stops and starts that a gradient cannot see, tried one at a time.

A stop can let gas back through a bypass, or save what a machine uses however little it raises.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.errors import SolveError
from gaszoo.operations.dispatch.problem import Verdict
from gaszoo.operations.dispatch.search import Search

_MOST_TRIALS = 24
_TRIAL_ITERATIONS = 25
# Of the whole cost: a smaller gain is not worth a switch.
_WORTHWHILE = 2e-3
# Of a step's cost: with more than this share that does not fall with the ratio, a stop may pay.
_FIXED_SHARE = 0.3


class Trial(NamedTuple):
    promise: float
    steps: np.ndarray  # [steps, units], where to switch
    to_running: bool


def better_switches(search: Search, verdict: Verdict) -> Search | None:
    """A search with the trials that lowered its merit, or None if none did."""
    problem = search.problem
    true_costs = problem.costs.by_step_along(verdict.course)[:, problem.compressors.units]
    coarse_costs = problem.costs.by_step(search.point())[:, problem.compressors.units]
    if verdict.crossing:
        # Only a switch that helps the limits is of interest then.
        true_costs = coarse_costs = np.zeros_like(true_costs)
    least_gain = _WORTHWHILE * abs(verdict.objective) + 1e-6
    trials = sorted(_trials(search, true_costs, least_gain), key=lambda trial: -trial.promise)
    if not trials:
        return None
    best = start = search.softened()
    merit = best.descend(_TRIAL_ITERATIONS)
    for trial in trials[:_MOST_TRIALS]:
        was_running = problem.running.in_steps(best.choice.on)
        on = problem.running.switches(np.where(trial.steps, trial.to_running, was_running))
        if np.array_equal(on, best.choice.on):
            continue
        stops = was_running & ~problem.running.in_steps(on)
        # The coarse cost has no jump at the least ratio, and so leaves that saving out.
        unseen = float((true_costs - coarse_costs)[stops].clip(min=0).sum())
        try:
            tried = best.switched(best.choice._replace(on=on))
            tried_merit = tried.descend(_TRIAL_ITERATIONS)
        except SolveError:
            continue
        if tried_merit - unseen < merit - least_gain:
            best = tried
            merit = tried_merit
    return None if best is start else best


def _trials(search: Search, true_costs: np.ndarray, least_gain: float) -> list[Trial]:
    problem = search.problem
    compressors = problem.compressors
    point = search.point()
    running = problem.running.in_steps(point.on)
    stalled = problem.running.stalled(point)
    fixed_costs = true_costs - problem.costs.rising_part(point)[:, compressors.units]
    is_wasteful = running & (fixed_costs > _FIXED_SHARE * true_costs) & (true_costs > 0)
    ratios = compressors.ratios(point.states)[1:]
    has_partner = np.bincount(compressors.station)[compressors.station] > 1

    trials = []
    for unit in range(len(compressors.units)):
        is_own = np.arange(len(compressors.units)) == unit
        is_alike = (compressors.station == compressors.station[unit]) & compressors.has_bypass
        # A bypass opens for its whole station.
        switched = is_own | (is_alike & compressors.has_bypass[unit])
        everywhere = np.ones((len(running), 1), bool) & switched
        if stalled[1:, unit].any():
            steps = stalled[:, [unit]] & switched
            trials.append(Trial(least_gain * stalled[:, unit].mean(), steps, False))
        if not running[1:, unit].all():
            trials.append(Trial(least_gain / 2, everywhere, True))
        if has_partner[unit] and not compressors.has_bypass[unit]:
            trials.append(Trial(least_gain, everywhere, False))
        wasteful = is_wasteful[:, unit]
        if fixed_costs[wasteful, unit].sum() > least_gain:
            for highest in np.quantile(ratios[wasteful, unit], [1.0, 0.5]):
                steps = wasteful & (ratios[:, unit] <= highest)
                trials.append(
                    Trial(fixed_costs[steps, unit].sum(), steps[:, None] & switched, False)
                )
    return trials
