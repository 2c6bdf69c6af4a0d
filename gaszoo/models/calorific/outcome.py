"""A forecast of calorific value."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gaszoo.errors import InputError
from gaszoo.intake.account import Account
from gaszoo.models.calorific.net import STUDENT_DEGREES
from gaszoo.results.forecast import Forecast
from gaszoo.tables.resample import rows_at


class Outlook(NamedTuple):
    """A forecast at the model's own steps. Arrays are [steps, names], in each column's unit."""

    names: list[str]
    seconds: np.ndarray  # after the history's end
    centre: np.ndarray
    scale: np.ndarray | None = None  # of Student's t distribution
    early_s: np.ndarray | float = 0.0  # how much sooner than forecast this gas may arrive
    per_limit: np.ndarray | float = 1.0  # [names] from the unit of a limit to the column's


class QualityForecast(Forecast):
    """`shares` has each source's share of each node's gas by volume, if a network was given."""

    def __init__(
        self,
        history: pd.DataFrame,
        times: pd.Index,
        outlook: Outlook,
        account: Account,
        shares: pd.DataFrame | None = None,
    ) -> None:
        self._outlook = outlook
        self._times = times
        self._lead_s = (times - history.index[-1]).total_seconds().to_numpy()
        self.shares = shares
        super().__init__(self._table(outlook.centre), history, account)

    def _table(self, values: np.ndarray) -> pd.DataFrame:
        rows = rows_at(self._lead_s, self._outlook.seconds, values)
        return pd.DataFrame(rows, self._times, self._outlook.names)

    @property
    def has_intervals(self) -> bool:
        return self._outlook.scale is not None

    def _at_level(self, level: float) -> np.ndarray:
        centre = self._outlook.centre
        scale = self._outlook.scale
        return centre if scale is None else centre + stdtrit(STUDENT_DEGREES, level) * scale

    def _quantile(self, level: float) -> pd.DataFrame:
        return self._table(self._at_level(level))

    def off_spec(
        self, low: float = -float("inf"), high: float = float("inf"), coverage: float = 0.9
    ) -> pd.DataFrame:
        """Where gas outside these limits, in the history's unit, arrives or may arrive.

        `time` is the first row at which the forecast is outside, and `until` the last. `earliest`
        is how soon it may be: by the interval, between rows, and if the gas travels faster.
        """
        if not 0 < coverage < 1:
            raise InputError(f"coverage is between 0 and 1, not {coverage}")
        if low > high:
            raise InputError(f"the low limit, {low:g}, is above the high one, {high:g}")
        found = []
        for name, limit, sign in (("low", low, -1), ("high", high, 1)):
            limits = limit * self._outlook.per_limit
            sure = sign * (self.point - limits) > 0
            possible = sign * (self._at_level((1 + sign * coverage) / 2) - limits) > 0
            earliest_s = self._earliest_s(possible)
            listed = earliest_s < self._lead_s[-1]
            ahead = pd.to_timedelta(np.floor(np.where(listed, earliest_s, 0) / 60), "min")
            table = {
                "node": [column.rpartition(".")[0] or column for column in self._outlook.names],
                "limit": name,
                "worst": sign * (sign * self.point).max(),
                "time": sure.idxmax().where(sure.any()),
                "until": sure[::-1].idxmax().where(sure.any()),
                "earliest": self.history.index[-1] + ahead,
                "checked_until": self._times[-1],
            }
            found.append(pd.DataFrame(table)[listed])
        return pd.concat(found).sort_values(["time", "earliest"], ignore_index=True)

    def _earliest_s(self, outside: np.ndarray) -> np.ndarray:
        """Gas that is outside at a step may have come at any time since the step before."""
        seconds = self._outlook.seconds
        before_s = np.r_[min(seconds[0], 0), seconds[:-1]]
        arrival_s = np.maximum(before_s[:, None] - self._outlook.early_s, 0)
        return np.where(outside & (seconds[:, None] > 0), arrival_s, np.inf).min(axis=0)
