"""Plain degree-day regressions: the baseline that forecasters know, and a guide for screening."""

import numpy as np
import pandas as pd

from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.response import folded, unfolded
from gaszoo.models.demand.ridge import Regression, predicted
from gaszoo.models.demand.weather import complete_weather

_BASES_C = (12, 17)
_MISS_LASTS_DAYS = 15
_SERIES_AT_ONCE = 128


def _columns(panel: Panel) -> np.ndarray:
    """[series, steps of a day, days, n]"""
    if len(panel.demand) > panel.seen:
        weather = complete_weather(panel)
        celsius = pd.DataFrame(weather.temperature)
        drivers = list(np.moveaxis(weather.drivers, -1, 0) / 10)
    else:
        celsius = pd.DataFrame(panel.temperature).ffill().bfill().fillna(0)
        drivers = []
    slow = celsius.ewm(halflife=panel.pace.per_day).mean()
    year = panel.calendar["year_angle"].to_numpy()[:, None]
    days = panel.calendar[["off", "saturday", "friday", "year_end"]].to_numpy()
    # Less than a year cannot show its seasons.
    waves = (1, 2) if panel.pace.per_day == 1 and panel.seen > 340 else ()
    parts = [
        np.ones_like(year),
        *days.T[..., None],
        *(np.maximum(base - x.to_numpy(), 0) / 10 for x in (celsius, slow) for base in _BASES_C),
        *(wave(n * year) for wave in (np.sin, np.cos) for n in waves),
        *drivers,
    ]
    return folded(panel, np.stack(np.broadcast_arrays(*parts), axis=-1))


def _fitted(panel: Panel, target: np.ndarray, half_life_days: float) -> np.ndarray:
    """[steps, series], from a regression of the history's `target` for each step of the day."""
    fitted = np.empty(panel.demand.shape, np.float32)
    first = -panel.seen % panel.pace.per_day
    for start in range(0, len(panel.names), _SERIES_AT_ONCE):
        some = np.arange(start, min(start + _SERIES_AT_ONCE, len(panel.names)))
        columns = _columns(panel.of(some))
        values = folded(panel, target[:, some], np.nan)
        days = values.shape[2]
        recency = np.exp2(-np.arange(days, 0, -1, dtype=np.float32) / half_life_days)
        ridge = np.array([1e-4] + [0.1] * (columns.shape[-1] - 1))
        regression = Regression(columns[:, :, :days], ridge)
        coefficients = regression.fit(np.nan_to_num(values), ~np.isnan(values) * recency)
        fitted[:, some] = unfolded(predicted(columns, coefficients)).T[first : first + len(fitted)]
    return fitted


def long_run_forecast(panel: Panel) -> np.ndarray:
    """[steps ahead, series]: a ridge regression with a long memory, and no heed of late misses."""
    return np.maximum(_fitted(panel, panel.demand[: panel.seen], 250)[panel.seen :], 0)


def degree_day_forecast(panel: Panel) -> np.ndarray:
    """[steps ahead, series]: a ridge regression, plus its last week's miss, which fades."""
    per_day = panel.pace.per_day
    demand = panel.demand[: panel.seen]
    fitted = _fitted(panel, demand, 30 if per_day > 1 else 180)
    miss = pd.DataFrame((demand - fitted[: panel.seen])[-7 * per_day :]).mean().fillna(0)
    lead_days = np.arange(len(fitted) - panel.seen)[:, None] / per_day
    lasting = np.exp(-lead_days / _MISS_LASTS_DAYS) * miss.to_numpy()
    return np.maximum(fitted[panel.seen :] + lasting, 0)


def rough_fit(panel: Panel) -> np.ndarray:
    """[history's steps, series]: what weather and calendar suggest, whatever faults it has."""
    demand = pd.DataFrame(panel.demand[: panel.seen])
    low, high = demand.quantile([0.03, 0.97]).to_numpy()
    room = high - low
    plausible = demand.where((demand > np.maximum(low - room, 0)) & (demand <= high + room))
    # The last reading is the one to be judged, and must not pull the fit its way.
    plausible.iloc[-1] = np.nan
    history = panel.rows(slice(panel.seen), panel.seen)
    return np.square(_fitted(history, np.sqrt(plausible.to_numpy()), 400))
