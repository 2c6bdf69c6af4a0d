"""Plain degree-day regressions: the baseline that forecasters know, and a guide for screening."""

import numpy as np
import pandas as pd

from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.response import folded, unfolded
from gaszoo.models.demand.ridge import Regression, predicted

_BASES_C = (12, 17)
_MISS_LASTS_DAYS = 15


def _columns(panel: Panel, with_seasons: bool) -> np.ndarray:
    """[series, steps of a day, days, n]. Without a temperature, the last one holds."""
    celsius = pd.DataFrame(panel.temperature).interpolate(limit_direction="both").fillna(20)
    slow = celsius.ewm(halflife=panel.pace.per_day).mean()
    year = panel.calendar["year_angle"].to_numpy()[:, None]
    days = panel.calendar[["off", "saturday", "friday", "year_end"]].to_numpy()
    parts = [
        np.ones_like(year),
        *days.T[..., None],
        *(np.maximum(base - x.to_numpy(), 0) / 10 for x in (celsius, slow) for base in _BASES_C),
        *(wave(n * year) for wave in (np.sin, np.cos) for n in (1, 2) if with_seasons),
    ]
    return folded(panel, np.stack(np.broadcast_arrays(*parts), axis=-1))


def _fitted(panel: Panel, target: np.ndarray, half_life_days: float) -> np.ndarray:
    """[steps, series], from a regression of the history's `target` for each step of the day."""
    columns = _columns(panel, with_seasons=panel.pace.per_day == 1)
    values = folded(panel, target, np.nan)
    days = values.shape[2]
    weights = ~np.isnan(values) * np.exp2(
        -np.arange(days, 0, -1, dtype=np.float32) / half_life_days
    )
    ridge = np.array([1e-4] + [0.1] * (columns.shape[-1] - 1))
    coefficients = Regression(columns[:, :, :days], ridge).fit(np.nan_to_num(values), weights)
    first = -panel.seen % panel.pace.per_day
    return unfolded(predicted(columns, coefficients)).T[first : first + len(panel.demand)]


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
    return np.square(_fitted(panel, np.sqrt(plausible.to_numpy()), 400)[: panel.seen])
