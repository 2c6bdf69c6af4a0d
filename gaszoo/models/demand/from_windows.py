"""The papers' networks, which know nothing of blank tails or of a weather forecast's error."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from gaszoo.models.demand.evidence import TRIED_SCORE
from gaszoo.models.demand.net import MEDIAN
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.prediction import NORMAL_SCORES, Part, Prediction, predict

# From a panel, [steps ahead, series, LEVELS].
Quantiles = Callable[[Panel], np.ndarray]


def predict_each(panel: Panel, quantiles_of: Quantiles) -> Prediction:
    """For a network that reads the weather, and forecasts each series alone for any length."""

    def forecast(view: Panel, series: np.ndarray) -> Part:
        view = view.of(series)
        quantiles = quantiles_of(view).swapaxes(0, 1)
        swings = np.zeros((*quantiles.shape[:2], 2), np.float32)
        is_forecast = view.temperature_error[~np.isnan(view.temperature)].any()
        for sign in (-1, 1) if is_forecast else ():
            tried = view.temperature + sign * TRIED_SCORE * view.temperature_error
            moved = quantiles_of(replace(view, temperature=tried))[..., MEDIAN].T
            moved = moved - quantiles[..., MEDIAN]
            swings = np.maximum(swings, np.stack([-moved, moved], axis=-1))
        return _part(quantiles, swings)

    return predict(panel, forecast)


def predict_together(panel: Panel, quantiles_of: Quantiles) -> Prediction:
    """For a network that reads the last hours of all series at once, and no weather.

    A blank tail is filled from the day before, and the error of that widens the intervals.
    """
    per_day = panel.pace.per_day
    tails = panel.blank_tails()
    demand = panel.demand.copy()
    doubt = np.zeros(len(tails))
    for at in np.flatnonzero(tails).tolist():
        past = pd.Series(demand[: panel.seen, at])
        repeated = past.groupby(past.index % per_day).ffill().ffill()
        demand[panel.seen - tails[at] : panel.seen, at] = repeated[-tails[at] :]
        days = tails[at] / per_day
        daily_change = np.nan_to_num(past.diff(per_day).dropna()[-28 * per_day :].std())
        doubt[at] = daily_change * np.sqrt(min(days, 3))
    filled = replace(panel, demand=demand)
    quantiles = quantiles_of(filled).swapaxes(0, 1)
    median = quantiles[..., MEDIAN, None]
    reach = np.hypot(quantiles - median, doubt[:, None, None] * NORMAL_SCORES)
    quantiles = np.maximum(median + np.sign(NORMAL_SCORES) * reach, 0)
    part = _part(quantiles, np.zeros((*quantiles.shape[:2], 2)))
    return predict(filled.rows(slice(panel.seen + quantiles.shape[1]), panel.seen), lambda *_: part)


def _part(quantiles: np.ndarray, swings: np.ndarray) -> Part:
    count = len(quantiles)
    no_misses = np.zeros((count, 0))
    return Part(quantiles, swings, np.zeros(quantiles.shape[:2]), no_misses, np.full(count, np.inf))
