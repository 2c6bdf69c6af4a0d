"""From a panel to each series' quantiles, around whichever network a model has."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gaszoo.models.demand.evidence import TRIED_SCORE
from gaszoo.models.demand.net import LEVELS, MEDIAN
from gaszoo.models.demand.panel import Panel

NORMAL_SCORES = ndtri(LEVELS)
_LOW = LEVELS.index(0.05)
_HIGH = LEVELS.index(0.95)


class Part(NamedTuple):
    """The forecast of some series from their last reading. Arrays are [series, leads, ...]."""

    quantiles: np.ndarray
    swings: np.ndarray  # how far the weather forecast's error may move the median: down, up
    weather_share: np.ndarray  # of the variance, for weather that was not given
    misses: np.ndarray  # [series, recent steps], of any scale
    ceiling: np.ndarray  # [series] the most that it can take


class Prediction(NamedTuple):
    """Arrays are [steps, series, ...], and begin with the history's last day."""

    quantiles: np.ndarray
    weather_share: np.ndarray  # of the variance; all series have that part in common
    ceiling: np.ndarray  # [series]
    # For series whose readings end together: their places, their blank tail and their misses.
    parts: list[tuple[np.ndarray, int, np.ndarray]]

    def misses(self) -> np.ndarray:
        """[series, recent steps] up to the end of the history. Only scenarios need them."""
        steps = max(theirs.shape[1] for *_, theirs in self.parts)
        misses = np.zeros((len(self.ceiling), steps), np.float16)
        for series, tail, theirs in self.parts:
            end = max(steps - tail, 0)
            kept = min(end, theirs.shape[1])
            misses[series, end - kept : end] = theirs[:, theirs.shape[1] - kept :]
        return misses


def predict(panel: Panel, forecast: Callable[[Panel, np.ndarray], Part]) -> Prediction:
    """Forecast each series from its own last reading, so that a blank tail counts as lead time."""
    per_day = panel.pace.per_day
    count = len(panel.names)
    steps = per_day + len(panel.demand) - panel.seen
    last_day = pd.DataFrame(panel.demand[max(panel.seen - 2 * per_day, 0) : panel.seen])
    last_day = last_day.interpolate(limit_direction="both").fillna(0)[-per_day:]
    quantiles = np.empty((steps, count, len(LEVELS)), np.float32)
    quantiles[:per_day] = last_day.to_numpy()[..., None]
    weather_share = np.zeros((steps, count), np.float32)
    parts = []
    ceiling = np.empty(count)
    for series, view, within in _by_last_reading(panel):
        part = forecast(view, within)
        widened, share = _with_weather_error(part)
        rows = min(steps, widened.shape[1])
        quantiles[-rows:, series] = widened[:, -rows:].swapaxes(0, 1)
        weather_share[-rows:, series] = share[:, -rows:].T
        ceiling[series] = part.ceiling
        parts.append((series, panel.seen - view.seen, part.misses))
    return Prediction(quantiles, weather_share, ceiling, parts)


def _by_last_reading(panel: Panel) -> Iterator[tuple[np.ndarray, Panel, np.ndarray]]:
    """Series whose readings end together, a panel that ends there, and their places in it."""
    tails = np.minimum(panel.blank_tails(), panel.seen - panel.pace.least)
    week = 7 * panel.pace.per_day
    for tail in np.unique(tails).tolist():
        series = np.flatnonzero(tails == tail)
        seen = panel.seen - tail
        # So long a silence has told all that it can, and whole weeks of it can be skipped.
        skipped = max(tail - 2 * panel.pace.longest, 0) // week * week
        if skipped:
            rows = np.r_[:seen, seen + skipped : len(panel.demand)]
            yield series, panel.of(series).rows(rows, seen), np.arange(len(series))
        else:
            yield series, replace(panel, seen=seen), series


def _with_weather_error(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles, and the weather's share of the variance. The two errors add as squares."""
    if not part.swings.any():
        return part.quantiles, part.weather_share
    median = part.quantiles[..., MEDIAN, None]
    is_above = NORMAL_SCORES > 0
    swing = part.swings[..., is_above.astype(int)] * np.float32(NORMAL_SCORES / TRIED_SCORE)
    reach = np.hypot(part.quantiles - median, swing)
    widened = np.maximum(median + np.where(is_above, reach, -reach), 0)
    before, after = (q[..., _HIGH] - q[..., _LOW] for q in (part.quantiles, widened))
    own_share = np.square(np.minimum(before / (after + 1e-30), 1))
    return widened, 1 - (1 - part.weather_share) * own_share
