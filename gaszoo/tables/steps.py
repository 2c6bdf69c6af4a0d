"""A table's rows gathered into longer steps, each column as its meaning asks."""

import re

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.tables.cells import could_be_switch
from gaszoo.tables.names import is_amount, is_set_point, says
from gaszoo.tables.times import elapsed_seconds

_STOCK = r"line ?pack|stocks?|inventory|level|in storage|capacity"
_COUNTER = r"index|counter|cumul\w*|totali[sz]er|running total|meter reading|z\w+hlerstand"
_DAY = pd.Timedelta(days=1)


class Steps:
    """Steps of one length from the first midnight, for the sorted, distinct `times` of a table."""

    def __init__(self, times: pd.DatetimeIndex, step: str) -> None:
        self.step = step
        length = _length_of(step)
        # Days follow the clock on the wall, so one of them may have 23 or 25 hours.
        clock = times if length % _DAY else times.tz_localize(None)
        midnight = clock[0].normalize()
        self.step_of_row, starts = (midnight + (clock - midnight).floor(length)).factorize()
        self.starts = _in_zone_of(times, starts)
        self.ends = _in_zone_of(times, starts + length)
        self.times = times
        self.seconds = elapsed_seconds(times)
        self.lengths_s = (self.ends - self.starts).total_seconds().to_numpy()

    def gathered(self, name: str, rows: np.ndarray, values: np.ndarray) -> pd.Series:
        """One column by step, from its `values` at these ascending rows of the times.

        Its `name` says whether it is an amount, a switch or a set point. Others are averaged.
        """
        is_given = pd.notna(values) if values.dtype == float else pd.notna(values) & (values != "")
        rows = rows[is_given]
        values = values[is_given]
        if not len(rows):
            return pd.Series(np.nan, self.starts)
        if values.dtype != float:
            return self._held(rows, values)
        if could_be_switch(name, values):
            return self._held(rows, values).ffill()
        if is_set_point(name) and not self._is_curve(rows, values):
            return self._held(rows, values)
        if is_amount(name) and not says(name.rpartition(".")[2], _STOCK):
            if says(name.rpartition(".")[2], _COUNTER) or _only_rises(values):
                firsts = pd.Series(values).groupby(self.step_of_row[rows]).first()
                return firsts.set_axis(self.starts[firsts.index])
            return self._summed(name, rows, values)
        counts = self._totals(rows, np.ones(len(rows)))
        return pd.Series(self._totals(rows, values) / np.where(counts, counts, np.nan), self.starts)

    def _totals(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.step_of_row[rows], values, len(self.starts))

    def _usual_gap_s(self, rows: np.ndarray) -> float | None:
        """The time between rows, if most of them keep to one."""
        gaps_s = np.diff(self.seconds[rows])
        if not len(gaps_s):
            return None
        usual_s = float(np.quantile(gaps_s, 0.5, method="lower"))
        return usual_s if (np.abs(gaps_s / usual_s - 1) < 0.1).mean() >= 0.5 else None

    def _is_curve(self, rows: np.ndarray, values: np.ndarray) -> bool:
        """Whether a set point is sampled as it moves, rather than logged when it is changed."""
        gaps_s = np.diff(self.seconds[rows])
        is_sampled = len(rows) > 3 and gaps_s.max() < min(1.5 * gaps_s.min(), self.lengths_s[0])
        return bool(is_sampled and (np.diff(values) != 0).mean() > 0.5)

    def _summed(self, name: str, rows: np.ndarray, values: np.ndarray) -> pd.Series:
        """A step that lacks some of its rows is blank, since its sum would be too low."""
        counts = self._totals(rows, np.ones(len(rows)))
        is_whole = counts > 0
        usual_s = self._usual_gap_s(rows)
        if usual_s is not None:
            rows_a_step = np.median(self.lengths_s) / usual_s
            if 1 < rows_a_step < 50 and abs(rows_a_step - round(rows_a_step)) > 0.2:
                raise InputError(
                    f"column {name} has an amount for every {usual_s / 60:g} min, which cannot "
                    f"be summed into steps of {self.step}; pass a multiple as step= (--step)"
                )
            gaps_s = np.diff(self.seconds[rows])
            covers_s = np.minimum(np.r_[np.inf, gaps_s], np.r_[gaps_s, np.inf])
            # A row that is alone between two gaps covers no more than the others do.
            is_alone = (covers_s > 1.5 * usual_s) & (np.diff(np.r_[0, gaps_s, 0]) != 0)
            covered_s = self._totals(rows, np.where(is_alone, usual_s, covers_s))
            is_whole &= covered_s >= self.lengths_s - np.maximum(usual_s / 2, self.lengths_s / 200)
        return pd.Series(np.where(is_whole, self._totals(rows, values), np.nan), self.starts)

    def _held(self, rows: np.ndarray, values: np.ndarray) -> pd.Series:
        """The value in force when each step starts, where it was logged or has changed.

        The last step has the latest value, which a forecast from the table must start with.
        """
        logged = self.step_of_row[rows]
        is_change = np.r_[False, values[1:] != values[:-1]]
        is_late = self.times[rows] > self.starts[logged]
        following = self.ends[logged[is_change & is_late]]
        shown = self.starts[logged].union(following[following <= self.starts[-1]]).unique()
        in_force = np.maximum(self.times[rows].searchsorted(shown, side="right") - 1, 0)
        in_force[shown == self.starts[-1]] = len(rows) - 1
        return pd.Series(values[in_force], shown).reindex(shown.union(self.starts))


def _length_of(step: str) -> pd.Timedelta:
    try:
        length = pd.Timedelta(re.sub(r"(?<![a-z])d$", "D", str(step).replace("H", "h")))
    except ValueError:
        length = pd.NaT
    if not length >= pd.Timedelta(milliseconds=1):
        raise InputError(f"step is '{step}', but must be a length of time such as 5min")
    return length


def _in_zone_of(times: pd.DatetimeIndex, moments: pd.DatetimeIndex) -> pd.DatetimeIndex:
    if moments.tz is None and times.tz is not None:
        is_first = np.ones(len(moments), bool)
        moments = moments.tz_localize(times.tz, ambiguous=is_first, nonexistent="shift_forward")
    return moments


def _only_rises(values: np.ndarray) -> bool:
    """As a meter's running total does, by uneven amounts."""
    rises = np.diff(values)
    return len(values) >= 24 and rises.min() >= 0 and len(np.unique(rises.round(6))) > 3
