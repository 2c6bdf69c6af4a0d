"""Each series' response to weather and calendar, fitted to its own history in closed form.

Every step of the day has a regression of its own. Arrays are [series, steps of a day, days, ...],
with days counted so that the history ends on a whole one.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from gaszoo.models.demand.breaks import usable_days
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.weather import Weather
from gaszoo.tables.calendar import HOLIDAYS, WEEKDAYS

_KNOTS_C = (20, 16, 12, 6, -4)
_HALF_LIFE_DAYS = 400
_CARRIED_OVER = 0.85


class Design(NamedTuple):
    columns: np.ndarray  # [..., n]
    ridge: np.ndarray
    cold: np.ndarray  # tens of degrees below 16
    felt_c: np.ndarray


class Response(NamedTuple):
    level: np.ndarray  # [series] the mean, which the other arrays are divided by
    demand: np.ndarray  # NaN where unknown
    coefficients: np.ndarray  # [2, series, steps of a day, n]: of levels, and of daily changes
    days: int  # of history


def folded(panel: Panel, values: np.ndarray, fill: float | None = None) -> np.ndarray:
    """From [steps, series, ...]. The first and last day are padded."""
    per_day = panel.pace.per_day
    padding = [(-panel.seen % per_day, (panel.seen - len(values)) % per_day)] + [(0, 0)] * (
        values.ndim - 1
    )
    padded = (
        np.pad(values, padding, "edge")
        if fill is None
        else np.pad(values, padding, constant_values=fill)
    )
    return np.ascontiguousarray(
        padded.reshape(len(padded) // per_day, per_day, *values.shape[1:]).swapaxes(0, 2),
        np.float32,
    )


def _below(knot: float, celsius: np.ndarray) -> np.ndarray:
    gap = knot - celsius
    return (gap + np.sqrt(gap * gap + 4)) / 20


def design(panel: Panel, weather: Weather) -> Design:
    def lagged(hours: float) -> np.ndarray:
        kept, first = np.exp(-24 / panel.pace.per_day / hours), weather.temperature[0]
        return folded(
            panel, first + lfilter([1 - kept], [1, -kept], weather.temperature - first, axis=0)
        )

    def fact(name: str) -> np.ndarray:
        return folded(panel, panel.calendar[name].to_numpy()[:, None])

    fast, middle, slow = lagged(2), lagged(24), lagged(120)
    felt, has = (fast + middle) / 2, weather.has_temperature[:, None, None].astype(np.float32)
    cold, year = _below(16, felt) * has, fact("year_angle")
    heating, days = cold / (cold + 0.25), -(-panel.seen // panel.pace.per_day)
    trend = np.minimum(np.arange(year.shape[2], dtype=np.float32) - days, 0) / 365
    # Within its first year, a season cannot be told from a drift.
    yearly = 2.0 if days > 340 else 300.0
    drivers = np.moveaxis(folded(panel, weather.drivers), -1, 0)
    terms = [
        (np.float32(1), 1e-4),
        (trend, 3.0),
        *((_below(knot, felt) * has, 0.2) for knot in _KNOTS_C),
        (heating * (fast - middle) / 10, 0.2),
        (heating * (slow - middle) / 10, 0.2),
        (_below(13, slow) * has, 0.5),
        (_below(-22, -felt) * has, 0.5),
        (cold * fact("off"), 0.5),
        (cold * trend, 3.0),
        *((heating * wave(year), yearly) for wave in (np.sin, np.cos)),
        *((fact(name), 0.2) for name in (*WEEKDAYS[2:], HOLIDAYS[0])),
        *((fact(name), 1.5) for name in (*WEEKDAYS[:2], *HOLIDAYS[1:])),
        *((wave(n * year), yearly * n) for n in (1, 2, 3) for wave in (np.sin, np.cos)),
        *((driver * by, 20.0) for driver in drivers for by in (np.float32(1), heating)),
    ]
    columns = np.empty((*felt.shape[:2], len(terms), felt.shape[2]), np.float32)
    for n, (column, _) in enumerate(terms):
        columns[:, :, n] = column
    return Design(columns.swapaxes(2, 3), np.array([ridge for _, ridge in terms]), cold, felt)


def ridge_fit(
    columns: np.ndarray, target: np.ndarray, weights: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    weighted = columns.swapaxes(-1, -2) * weights[..., None, :]
    solved = np.linalg.solve(
        weighted @ columns + np.diag(ridge), (weighted @ target[..., None]).astype(float)
    )
    return solved[..., 0].astype(np.float32)


def predicted(columns: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return (columns @ coefficients[..., None])[..., 0]


def fit_response(panel: Panel, terms: Design) -> Response:
    days = -(-panel.seen // panel.pace.per_day)
    demand = folded(panel, panel.demand, np.nan)[..., :days].copy()
    counts = (~np.isnan(demand)).sum(axis=1)
    for series, daily in zip(
        demand, np.nansum(demand, axis=1) / np.where(counts, counts, np.nan), strict=True
    ):
        series[:, ~usable_days(daily)] = np.nan
    level = np.nanmean(demand, axis=(1, 2)) + np.float32(1e-12)
    demand /= level[:, None, None]
    known, target, columns = ~np.isnan(demand), np.nan_to_num(demand), terms.columns[:, :, :days]
    recency = (known * 0.5 ** (np.arange(days)[::-1] / _HALF_LIFE_DAYS)).astype(np.float32)
    # A fit to daily changes is not misled by drifts in level. Its misses show up the outliers.
    change = columns[:, :, 1:] - np.float32(_CARRIED_OVER) * columns[:, :, :-1]
    moved, both = (
        target[..., 1:] - np.float32(_CARRIED_OVER) * target[..., :-1],
        recency[..., 1:] * known[..., :-1],
    )
    capped = np.minimum(target, 12)
    rough = ridge_fit(columns, capped, recency, terms.ridge)
    miss = np.abs(target - predicted(columns, rough)) * known
    usual = 2 * miss.sum(axis=-1, keepdims=True) / (known.sum(axis=-1, keepdims=True) + 1) + 1e-6
    trust = (1 / np.sqrt(1 + (miss / usual) ** 2)).astype(np.float32)
    levels = ridge_fit(columns, target, recency * trust, terms.ridge)
    changes = ridge_fit(change, moved, both * trust[..., 1:] * trust[..., :-1], terms.ridge / 8)
    return Response(level, demand, np.stack([levels, changes]), days)
