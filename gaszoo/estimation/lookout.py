"""A cheap test of whether a record's newest rows need the full search for alarms.

It is meant to fire sooner than an alarm does, and so it often fires in vain.
"""

import math

import numpy as np

from gaszoo.estimation.changes import MISSED_BEND
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.scales import (
    NORMAL_PER_MEDIAN,
    bends,
    least_noise,
    medians,
    scatter,
    surprise,
)

# The mean of each span of last rows is compared with that of the rows before it.
_SPANS = np.array([1, 2, 4, 8, 16])
_BEFORE_ROWS = 16
_REACH = _SPANS[-1] + _BEFORE_ROWS
FEWEST_ROWS = 2 * _REACH
# In standard deviations: of all meters together, and of one beyond the largest that chance gives.
_TOGETHER = 3.5
_BEYOND_CHANCE = 1.3


class Lookout:
    """Knows how each meter's residual moved in a record that was searched in full."""

    def __init__(self, searched: Evidence) -> None:
        self.searched_s = searched.epoch_s + searched.seconds[-1]
        self._meters = searched.meters
        self._noise = np.maximum(scatter(searched.residuals), least_noise(searched))
        moves = self._moves(searched, np.arange(len(searched.seconds), _REACH, -3))
        usual = medians(np.abs(moves).reshape(len(moves), -1)).reshape(moves.shape[1:])
        self._habit = np.fmax(NORMAL_PER_MEDIAN * usual, 1.0)

    def sees_a_change(self, evidence: Evidence, after_s: float) -> bool:
        """In that record, which has gone on: in its rows after this time, since 1970."""
        stops = np.flatnonzero(evidence.epoch_s + evidence.seconds > after_s + 1e-3) + 1
        if not len(stops) or not np.array_equal(evidence.meters, self._meters):
            return True
        moves = np.abs(self._moves(evidence, stops)) / self._habit
        is_back_from_silence = np.isnan(moves[:, 0]) & ~np.isnan(evidence.residuals[stops - 1])
        meters = np.maximum((~np.isnan(moves)).sum(axis=-1), 1)
        by_chance = math.sqrt(2 * math.log(meters.max()))
        return bool(
            is_back_from_silence.any()
            or (moves > max(by_chance + _BEYOND_CHANCE, _TOGETHER)).any()
            or (surprise(np.nansum(moves**2, axis=-1), meters) > _TOGETHER).any()
        )

    def _moves(self, evidence: Evidence, stops: np.ndarray) -> np.ndarray:
        """[stops, spans, meters] in standard deviations, for spans that end before these rows."""
        first = max(int(stops.min()) - _REACH, 0)
        residuals = evidence.residuals[first:]
        missed = MISSED_BEND * bends(evidence.states[first:, evidence.meters] / evidence.sizes)
        weights = ~np.isnan(residuals) / (self._noise**2 + missed**2)
        sums = np.pad(np.nan_to_num(residuals) * weights, ((1, 0), (0, 0))).cumsum(axis=0)
        weights = np.pad(weights, ((1, 0), (0, 0))).cumsum(axis=0)

        stops = stops[:, None] - first
        starts = np.maximum(stops - _SPANS, 0)
        earliest = np.maximum(starts - _BEFORE_ROWS, 0)
        late = weights[stops] - weights[starts]
        early = weights[starts] - weights[earliest]
        with np.errstate(invalid="ignore", divide="ignore"):
            moved = (sums[stops] - sums[starts]) / late - (sums[starts] - sums[earliest]) / early
            return moved / np.sqrt(1 / late + 1 / early)
