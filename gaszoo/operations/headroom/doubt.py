"""What is not known of a plan's states, and of how they answer to more flow."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gaszoo.intake.columns import to_slots
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.sightings import Sightings
from gaszoo.operations.headroom.course import Course
from gaszoo.tables.resample import rows_at


class Doubt(NamedTuple):
    """What headroom keeps clear of.

    Args:
        below: [rows, S], how far the truth may lie under the plan's states.
        above: The same, over them.
        friction: As `Unseen.friction_errors`, or None if the history shows the model to be right.
        score: How many standard deviations of that to allow for.
    """

    below: np.ndarray
    above: np.ndarray
    friction: np.ndarray | None
    score: float

    def steepness(self, course: Course, states: np.ndarray) -> float:
        """How many times further than these states the true pressures may move from the plan's.

        The meters correct the plan's pressures, but the drop that more flow adds is the model's.
        So each pipe's doubt counts by its share of the work that the change loses to friction.
        """
        if self.friction is None:
            return 1.0
        network = course.network
        layout = course.layout
        squares = states[:, layout.pressure] ** 2 - course.states[:, layout.pressure] ** 2
        drops = (
            squares[:, network.link_from[layout.pipes]] - squares[:, network.link_to[layout.pipes]]
        )
        flows = (states - course.states)[:, layout.inflow]
        work = np.abs(drops * flows).sum(axis=0)
        errors = work @ self.friction / (work.sum() + 1e-30)
        return float(np.exp(max(errors[0] + self.score * np.linalg.norm(errors[1:]), 0)))


def doubt_of(
    model: Surrogate,
    history: pd.DataFrame,
    future: pd.DataFrame | None,
    course: Course,
    probability: float | None,
) -> Doubt:
    """Without a `probability`, the states are taken as they are forecast."""
    unseen = Sightings(course.simulator.request).unseen
    friction = None if unseen is None else unseen.friction_errors
    exact = np.zeros_like(course.states)
    none = Doubt(exact, exact, friction, float(ndtri(probability or 0.5)))
    if probability is None:
        return none
    with warnings.catch_warnings(action="ignore"):
        forecast = model.forecast(history, future, network=course.network)
        if not forecast.has_intervals:
            return none
        tables = forecast.quantile(1 - probability), forecast.point, forecast.quantile(probability)
    low, point, high = (to_slots(course.network, t)[:, : course.layout.states] for t in tables)
    below, above = (
        rows_at(course.ahead_s, course.future_s, np.nan_to_num(np.abs(end - point)))
        for end in (low, high)
    )
    return none._replace(below=below, above=above)
