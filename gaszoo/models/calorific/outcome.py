"""A forecast of calorific value."""

import pandas as pd
from scipy.special import stdtrit

from gaszoo.models.calorific.transport_net import STUDENT_DEGREES
from gaszoo.results.forecast import Forecast


class QualityForecast(Forecast):
    """`shares` has each source's share of each node's gas by volume, if a network was given."""

    def __init__(
        self,
        point: pd.DataFrame,
        history: pd.DataFrame,
        scale: pd.DataFrame | None = None,
        shares: pd.DataFrame | None = None,
    ) -> None:
        super().__init__(point, history)
        self._scale, self.shares = scale, shares

    @property
    def has_intervals(self) -> bool:
        return self._scale is not None

    def _quantile(self, level: float) -> pd.DataFrame:
        return self.point + stdtrit(STUDENT_DEGREES, level) * self._scale

    def off_spec(
        self, low: float = -float("inf"), high: float = float("inf"), coverage: float = 0.9
    ) -> pd.DataFrame:
        """Where gas outside these limits, in the forecast's unit, arrives or may arrive.

        `time` is the first row at which the forecast is outside, and `earliest` its interval.
        """
        bottom, top = self.interval(coverage) if self.has_intervals else (self.point, self.point)
        found = []
        for limit, sure, possible, worst in (
            ("low", self.point < low, bottom < low, self.point.min()),
            ("high", self.point > high, top > high, self.point.max()),
        ):
            table = {
                "node": self.point.columns.str.rpartition(".").get_level_values(0),
                "limit": limit,
                "worst": worst,
                "time": sure.idxmax().where(sure.any()),
                "until": sure[::-1].idxmax().where(sure.any()),
                "earliest": possible.idxmax(),
            }
            found.append(pd.DataFrame(table)[possible.any()])
        return pd.concat(found).sort_values(["time", "earliest"], ignore_index=True)
