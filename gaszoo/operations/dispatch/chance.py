"""Keeping the limits at a stated probability, by the forecast's own intervals."""

import warnings

import numpy as np
import pandas as pd

from gaszoo.errors import CurtailmentWarning
from gaszoo.intake.columns import to_slots
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.problem import Brief, Problem
from gaszoo.operations.dispatch.solve import Found, solve
from gaszoo.operations.dispatch.stated import Doubt
from gaszoo.tables.resample import rows_at

_MOST_PASSES = 4
# The intervals change a little with each new schedule, and this leaves room for that.
_WIDER = 1.05


def solve_with_probability(
    model: Surrogate, checker: Checker, brief: Brief, probability: float
) -> tuple[Found, Brief]:
    """The schedule, and the brief with the doubt of that very schedule to judge it by."""
    doubt = _doubt_of(model, checker, checker.planned.schedule, probability)
    for _ in range(_MOST_PASSES):
        wider = brief._replace(doubt=Doubt(_WIDER * doubt.below, _WIDER * doubt.above))
        found = solve(checker, wider)
        course = found.verdict.course
        own = _doubt_of(model, checker, course.schedule, probability)
        judged = brief._replace(doubt=own)
        if Problem(checker, judged).judge(course).crossing <= found.verdict.crossing:
            break
        doubt = Doubt(*map(np.maximum, doubt, own))
    return found, judged


def _doubt_of(
    model: Surrogate, checker: Checker, schedule: pd.DataFrame, probability: float
) -> Doubt:
    network = checker.network
    timeline = checker.timeline
    with warnings.catch_warnings(action="ignore", category=CurtailmentWarning):
        forecast = model.forecast(checker.request.history, schedule, network=network)
        tables = forecast.quantile(1 - probability), forecast.point, forecast.quantile(probability)
    low, point, high = (to_slots(network, t)[:, : layout_of(network).states] for t in tables)
    below, above = (
        rows_at(timeline.samples_s, timeline.rows_s, np.nan_to_num(np.abs(end - point)))
        for end in (low, high)
    )
    return Doubt(below, above)
