"""Users that are either on or off, such as power stations: their own past is their distribution."""

import numpy as np
import pandas as pd

from gaszoo.models.demand.net import LEVELS
from gaszoo.models.demand.panel import Panel

_OFF_BELOW = 0.1  # of its full load
_HEATING_PER_C = 0.01  # likewise
_LEAST_DAYS = 14
_HALF_LIFE_DAYS = 120


def full_load(panel: Panel, series: int) -> float | None:
    """What one series takes when it is fully on, or None if it is not an on/off user."""
    demand = panel.demand[: panel.seen, series]
    known = demand[~np.isnan(demand)]
    if len(known) < _LEAST_DAYS * panel.pace.per_day or not known.any():
        return None
    full = float(np.quantile(known[known > _OFF_BELOW * known.max()], 0.95))
    is_on = known > _OFF_BELOW * full
    starts = np.count_nonzero(np.diff(is_on.astype(int)) > 0)
    # Heating also stops, but it seldom runs near its peak, and takes more when it is colder.
    if is_on.mean() > 0.95 or starts < 3 or np.median(known[is_on]) < 0.6 * full:
        return None
    celsius = panel.temperature[: panel.seen, 0 if panel.shares_weather else series]
    both = (demand > _OFF_BELOW * full) & ~np.isnan(celsius)
    if both.sum() > 2:
        covariance = np.cov(celsius[both], demand[both])
        correlation = covariance[0, 1] / (np.sqrt(covariance.diagonal().prod()) + 1e-30)
        if correlation < -0.3 and -covariance[0, 1] > _HEATING_PER_C * full * covariance[0, 0]:
            return None
    return full


def like_cases(panel: Panel, series: int, full: float) -> np.ndarray:
    """[steps ahead, LEVELS] of what followed like states, at the same hour of like days."""
    per_day = panel.pace.per_day
    past = pd.Series(panel.demand[: panel.seen, series])
    ahead = np.arange(panel.seen, len(panel.demand))[:, None]
    days_back = np.arange(1, panel.seen // per_day + 1) + (ahead - panel.seen) // per_day
    # Each case is a past step, and the last step that its own forecast would have seen.
    cases = ahead - per_day * days_back
    origins = cases - (ahead - panel.seen) - 1
    values = past.to_numpy()[cases.clip(0)]
    off = panel.calendar["off"].to_numpy()
    distance = 3 * np.abs(off[cases.clip(0)] - off[ahead])
    lead_days = (ahead - panel.seen) / per_day
    for steps, weight in ((1, 4), (max(per_day, 3), 3), (10 * per_day, 3)):
        state = past.rolling(steps, min_periods=1).mean().ffill().fillna(0).to_numpy() / full
        # What it is doing now matters less the further ahead.
        fading = 1 / (1 + lead_days * per_day / (4 * steps + per_day))
        distance = distance + weight * fading * np.abs(state[origins.clip(0)] - state[-1])
    weights = np.exp(-distance) * np.exp2(-days_back / _HALF_LIFE_DAYS)
    weights = weights * (cases >= 0) * ~np.isnan(values)

    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    weights = np.take_along_axis(weights, order, axis=1)
    total = weights.sum(axis=1, keepdims=True) + 1e-30
    below = np.cumsum(weights, axis=1) / total
    # A few cases understate the extremes, so the levels move outwards.
    worth = total**2 / (np.square(weights).sum(axis=1, keepdims=True) + 1e-60)
    levels = 0.5 + (np.array(LEVELS) - 0.5) * (1 + 1 / worth)
    places = (below[:, None] < levels[..., None]).sum(axis=2).clip(max=values.shape[1] - 1)
    quantiles = np.take_along_axis(values, places, axis=1)
    quantiles = np.where((levels >= 1) | np.isnan(quantiles), past.max(), quantiles)
    return np.where(levels <= 0, past.min(), quantiles)
