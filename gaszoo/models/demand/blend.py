"""Several views of one history, and the share that each gets in a series' forecast."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaszoo.models.demand import level
from gaszoo.models.demand.degree_days import degree_day_forecast, long_run_forecast
from gaszoo.models.demand.evidence import Evidence, gather_evidence
from gaszoo.models.demand.net import MEDIAN
from gaszoo.models.demand.panel import HOURLY, Panel

# From evidence and its series' names, [series, leads, LEVELS].
Quantiles = Callable[[Evidence, list[str]], np.ndarray]
VIEWS = (
    "whole history",
    "last weeks",
    "last months",
    "present level",
    "degree days",
    "long-run degree days",
)
_USUAL_DAILY_SHARES = np.array([0.65, 0, 0.1, 0.15, 0.1, 0])
_SHARES_AFTER_A_CHANGE = np.array([0, 0, 0.3, 0.7, 0, 0])
_SHARES_IF_ERRATIC = np.array([0.4, 0.35, 0.25, 0, 0, 0])
_DAYS_IN_VIEW = {"last weeks": 42, "last months": 120}
# On measured regions, the hourly network is a little too sure of steady series.
_WIDTH_IF_STEADY = 1.06


class Tuning(NamedTuple):
    """What one series' own backtest has shown."""

    shares: dict[str, float]  # by view: what it takes from the usual blend
    widths: list[float]  # factors on the intervals at the first lead, and at the horizon


class Blend:
    """Of some series of a panel, whose readings reach the end of its history."""

    def __init__(self, quantiles_of: Quantiles, panel: Panel, series: np.ndarray) -> None:
        self._quantiles_of = quantiles_of
        self._panel = panel
        self._series = series
        self.names = [panel.names[at] for at in series]
        evidence, self.aside = gather_evidence(panel, series)
        self.whole = quantiles_of(evidence, self.names)
        self.base = evidence.base
        self.spread = evidence.spread
        self.doubt = evidence.doubt
        self.level = evidence.level
        self._levelled = None
        self.shares = np.zeros((len(series), len(VIEWS)))
        self.widths = np.ones(len(series))
        if panel.pace is HOURLY:
            # An erratic user, such as one building, is described as well by its latest past alone.
            relative_miss = self.spread[:, 0] / (self.base.mean(axis=1) + 1e-30)
            erratic = np.clip((relative_miss - 0.05) / 0.225, 0, 1)
            self.shares = np.outer(erratic, _SHARES_IF_ERRATIC)
            self.widths = np.interp(erratic, [0, 1], [_WIDTH_IF_STEADY, 1])
        elif panel.seen >= level.LEAST_DAYS:
            self._levelled, has_changed = level.at_present_level(
                self._latest(np.arange(len(series)))
            )
            moved = np.outer(has_changed, _SHARES_AFTER_A_CHANGE - _USUAL_DAILY_SHARES)
            # A series that began late has too little history for any other view.
            is_long = (~np.isnan(self._levelled.demand)).sum(axis=0) >= 0.8 * level.LEAST_DAYS
            self.shares = (_USUAL_DAILY_SHARES + moved) * is_long[:, None]

    def _latest(self, some: np.ndarray, steps: int | None = None) -> Panel:
        """So many steps of history, less the days that the whole of it shows to be unusable."""
        seen = steps or self._panel.seen
        view = self._panel.rows(slice(self._panel.seen - seen, None), seen).of(self._series[some])
        usable = self.aside.usable[some].repeat(view.pace.per_day, axis=1)[:, -seen:]
        view.demand[:seen][~usable.T] = np.nan
        return view

    def view(self, name: str, some: np.ndarray) -> np.ndarray:
        """[some, leads, LEVELS]. A view that the history is too short for is the whole history."""
        panel = self._panel
        names = [self.names[at] for at in some]
        whole = self.whole[some]
        steps = _DAYS_IN_VIEW.get(name, 0) * panel.pace.per_day
        if 0 < 2 * steps < panel.seen:
            return self._quantiles_of(gather_evidence(self._latest(some, steps))[0], names)
        if name == "present level" and self._levelled is not None:
            return self._quantiles_of(gather_evidence(self._levelled, some)[0], names)
        is_long = panel.seen >= (6 * 168 if panel.pace is HOURLY else level.LEAST_DAYS)
        if name.endswith("degree days") and is_long:
            theirs = self._latest(some)
            # On the root of demand, which evens out the errors of winter and summer.
            roots = replace(theirs, demand=np.sqrt(theirs.demand))
            regression = degree_day_forecast if name == "degree days" else long_run_forecast
            moved = np.square(regression(roots)).T - whole[..., MEDIAN]
            return np.maximum(whole + moved[..., None], 0)
        return whole

    def quantiles(self, tunings: Mapping[str, Tuning]) -> np.ndarray:
        """[series, leads, LEVELS]: the views in their usual shares, or as they were tuned."""
        shares = self.shares.copy()
        for at, name in enumerate(self.names):
            if name in tunings:
                taken = np.array([tunings[name].shares.get(view, 0) for view in VIEWS])
                shares[at] = (1 - taken.sum()) * shares[at] + taken
        quantiles = self.whole.copy()
        for view, share in zip(VIEWS[1:], shares.T[1:], strict=True):
            some = np.flatnonzero(share > 0)
            if len(some):
                apart = self.view(view, some) - self.whole[some]
                quantiles[some] += share[some, None, None].astype(np.float32) * apart
        return np.maximum(quantiles, 0, out=quantiles)
