"""What the shared network weighs for each series: its fitted response, and how that has missed.

Signals are in units of `spread`, so one network serves any series in any unit.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.response import (
    Design,
    Response,
    design,
    fit_response,
    folded,
    predicted,
    ridge_fit,
)
from gaszoo.models.demand.weather import Weather, complete_weather
from gaszoo.tables.calendar import HOLIDAYS, WEEKDAYS

SIGNALS, FACTS, CONTEXT = 40, 25, 78
_SERIES_AT_ONCE = 16
_RECENT_DAYS = 120
_PAST_FORECASTS = 150
_LIMIT = 30.0


class Evidence(NamedTuple):
    """Arrays are [series, leads, n]. `base`, `spread` and `doubt` are in the series' unit."""

    base: np.ndarray
    spread: np.ndarray  # [series, 1]
    doubt: np.ndarray  # what not knowing the weather adds to the spread
    signals: np.ndarray
    facts: np.ndarray
    context: np.ndarray  # [series, n]
    level: np.ndarray  # [series, 1]


class _Recent:
    """Means of a quantity [series, steps of a day, days] over the last days, around its blanks."""

    def __init__(self, values: np.ndarray) -> None:
        self.known, self.values = (~np.isnan(values)).astype(np.float32), np.nan_to_num(values)

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """Per step of the day. `weights` [days, n] end at the last day."""
        days = min(len(weights), self.values.shape[2])
        weights = weights[-days:].astype(np.float32)
        return self.values[..., -days:] @ weights / (self.known[..., -days:] @ weights + 1e-6)

    def over(self, days: int) -> np.ndarray:
        return self.weighted(np.ones((days, 1)))

    def whole_days(self, days: int) -> np.ndarray:
        total, count = (
            part[..., -days:].sum(axis=(1, 2), keepdims=True) for part in (self.values, self.known)
        )
        return total / (count + 1e-6)

    def last_steps(self, steps: int) -> np.ndarray:
        total, count = (
            _unfolded(part[..., -steps:])[:, -steps:].sum(axis=1)
            for part in (self.values, self.known)
        )
        return (total / (count + 1e-6))[:, None, None]

    def around(self, ahead: np.ndarray, *days_before: int) -> np.ndarray:
        """The mean of the days that lie so many before each day `ahead`."""
        last = self.values.shape[2]
        at = last + ahead[:, None] - np.array(days_before)
        inside, at = (at >= 0) & (at < last), np.clip(at, 0, last - 1)
        return (self.values[..., at] * inside).sum(-1) / (
            (self.known[..., at] * inside).sum(-1) + 1e-6
        )


def _unfolded(values: np.ndarray) -> np.ndarray:
    return values.swapaxes(1, 2).reshape(len(values), -1, *values.shape[3:])


def gather_evidence(panel: Panel, weather: Weather | None = None) -> tuple[Evidence, np.ndarray]:
    """Also returns the response's recent misses [series, steps], in units of the spread."""
    weather, count = weather or complete_weather(panel), len(panel.names)
    parts = []
    for first in range(0, count, _SERIES_AT_ONCE):
        some = np.arange(first, min(first + _SERIES_AT_ONCE, count))
        theirs = Weather(*(part[some] if part.ndim == 1 else part[:, some] for part in weather))
        parts.append(_own_evidence(panel.of(some), theirs))
    *arrays, misses = map(np.concatenate, zip(*parts, strict=True))
    evidence, per_day = Evidence(*arrays), panel.pace.per_day
    # What other series have just seen is news of a cause that they share.
    news = np.stack(
        [misses[:, -steps:].mean(axis=1) for steps in (max(per_day // 4, 1), 3 * per_day)], -1
    )
    news = np.clip(news - misses[:, -28 * per_day :].mean(axis=1, keepdims=True), -4, 4)
    evidence.signals[..., -4:-2] = ((news.sum(axis=0) - news) / count)[:, None]
    if panel.neighbours is not None:
        evidence.signals[..., -2:] = news[panel.neighbours].mean(axis=1)[:, None]
    return evidence, misses


def _own_evidence(panel: Panel, weather: Weather) -> tuple[np.ndarray, ...]:
    terms = design(panel, weather)
    response = fit_response(panel, terms)
    days, per_day, leads = response.days, panel.pace.per_day, len(panel.demand) - panel.seen
    fits = predicted(terms.columns, response.coefficients)
    fits[0] = np.maximum(fits[0], 0)
    base, miss = fits[0, ..., days:], _Recent(response.demand - fits[0, ..., :days])
    size = _Recent(np.abs(response.demand - fits[0, ..., :days]))
    spread = (
        0.3 * size.whole_days(7) + 0.4 * size.whole_days(28) + 0.3 * size.whole_days(400) + 0.003
    )
    signals = _stacked(*_signals(panel, terms, response, fits), *[np.float32(0)] * 4)
    signals = np.clip(signals / spread[..., None], -_LIMIT, _LIMIT)

    doubt_c = folded(panel, weather.doubt_c)[..., days:]
    per_degree = np.zeros_like(base)
    if doubt_c.any():
        colder = design(panel, weather._replace(temperature=weather.temperature - 2)).columns[
            :, :, days:
        ]
        per_degree = np.abs(predicted(colder, response.coefficients[0]) - fits[0, ..., days:]) / 2
    doubt = 0.7 * per_degree * doubt_c

    def fact(name: str) -> np.ndarray:
        return folded(panel, panel.calendar[name].to_numpy()[:, None])

    lead = 1 + np.arange(base.shape[2] * per_day, dtype=np.float32).reshape(-1, per_day).T
    lead, felt = np.minimum(lead, panel.pace.horizon), _Recent(terms.felt_c[..., :days])
    has, hour = weather.has_temperature[:, None, None], fact("day_angle")[..., days:]
    facts = _stacked(
        np.log(lead) / 2 - 1,
        2 * lead / panel.pace.horizon - 1,
        2 / lead,
        np.log1p(base / spread) / 2,
        np.log(base + 0.05) / 2,
        np.log1p(doubt / spread),
        doubt_c / 3,
        has * (terms.felt_c[..., days:] - 12) / 10,
        has * np.tanh((terms.felt_c[..., days:] - 14) / 3),
        (terms.felt_c[..., days:] - felt.over(1)) / 5,
        (terms.felt_c[..., days:] - felt.over(14)) / 5,
        np.minimum(size.over(28) / spread, 5) - 1,
        _Recent(np.where(miss.known, response.demand < 1e-3, np.nan)).over(14),
        fact("off")[..., days - 1 : days],
        np.sin(hour),
        np.cos(hour),
        *(fact(name)[..., days:] for name in (*WEEKDAYS, *HOLIDAYS)),
    )
    misses = np.clip(_unfolded(miss.values[..., -_PAST_FORECASTS - 120 :] / spread), -8, 8)
    level = response.level[:, None]
    base, doubt, signals, facts = (
        _unfolded(part)[:, :leads] for part in (base, doubt, signals, facts)
    )
    context = _context(panel, response, miss, size, spread, weather.has_temperature)
    return base * level, spread[:, 0] * level, doubt * level, signals, facts, context, level, misses


def _stacked(*parts: np.ndarray | np.floating) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*parts), axis=-1, dtype=np.float32, casting="unsafe")


def _signals(panel: Panel, terms: Design, response: Response, fits: np.ndarray) -> list[np.ndarray]:
    """Each is a different idea of what to add to the fitted response."""
    days, per_day = response.days, panel.pace.per_day
    (past, other_past), (base, other) = fits[..., :days], fits[..., days:]
    seen, fitted = (
        _Recent(response.demand),
        _Recent(np.where(np.isnan(response.demand), np.nan, past)),
    )
    miss, other_miss = _Recent(response.demand - past), _Recent(response.demand - other_past)
    ahead = np.arange(base.shape[2])
    weekday, steps = ahead % 7, (1, 3, 8) if per_day > 1 else (2, 3, 14)
    # An hourly series' misses a year ago are too noisy hour by hour, but not day by day.
    yearly = _Recent(
        np.where(
            miss.known.any(axis=1, keepdims=True), miss.values.mean(axis=1, keepdims=True), np.nan
        )
    )
    year_ago = 364 + np.arange(-3, 4)
    cold = _Recent(np.where(miss.known, terms.cold[..., :days], np.nan))

    def scaled(span: int) -> np.ndarray:
        return base * (
            np.minimum((seen.whole_days(span) + 0.02) / (fitted.whole_days(span) + 0.02), 3) - 1
        )

    return [
        other + other_miss.over(2) - base,
        other + other_miss.over(10) - base,
        other + other_miss.over(60) - base,
        *_local_fits(panel, terms, response, fits[0]),
        *_analogues(panel, terms, response, past, base),
        miss.over(1),
        miss.around(0 * ahead, 2, 3),
        miss.over(7),
        miss.over(28),
        uniform_filter1d(miss.over(2), 5, axis=1, mode="wrap") if per_day > 1 else miss.over(56),
        miss.around(weekday, 7),
        miss.around(weekday, 14, 21, 28),
        *(miss.last_steps(n) for n in steps),
        *(miss.whole_days(n) for n in ((1, 4, 21) if per_day > 1 else (5, 120, 365))),
        yearly.around(ahead, *year_ago),
        yearly.around(ahead, *(year_ago + 364), *(year_ago + 728), *(year_ago + 1099)),
        yearly.around(ahead, 365, 730, 1096, 1461),
        yearly.around(0 * ahead, *range(365, 379)),
        seen.over(1) - base,
        seen.around(weekday, 7) - base,
        seen.last_steps(1) - base,
        seen.over(7) * ((0.3 + terms.cold[..., days:]) / (0.3 + cold.over(7))) - base,
        scaled(1),
        scaled(7),
        -base / 4,
    ]


def _local_fits(
    panel: Panel, terms: Design, response: Response, fit: np.ndarray
) -> list[np.ndarray]:
    """Small regressions of the recent misses, each with a memory of its own."""
    days = response.days
    first = max(days - _RECENT_DAYS, 0)
    off, saturday = (
        folded(panel, panel.calendar[name].to_numpy()[:, None])[..., first:]
        for name in ("off", "saturday")
    )
    cold, fit = terms.cold[..., first:], fit[..., first:]
    recent = slice(max(days - first - 7, 0), days - first)
    centred = [part - part[..., recent].mean(axis=-1, keepdims=True) for part in (fit, cold)]
    columns = _stacked(
        np.float32(1), fit, *centred, (off - 0.3) * (0.3 + fit), saturday * (0.3 + fit)
    )
    miss = response.demand[..., first:] - fit[..., : days - first]
    known, age = ~np.isnan(miss), np.arange(days - first, dtype=np.float32)[::-1]
    weights = np.stack([known * np.exp2(-age / half_life) for half_life in (2.5, 8, 30)])
    ridge = np.array([0.3, 0.3, 0.15, 0.3, 0.4, 0.8])
    coefficients = ridge_fit(columns[:, :, : days - first], np.nan_to_num(miss), weights, ridge)
    return list(predicted(columns[:, :, days - first :], coefficients))


def _analogues(
    panel: Panel, terms: Design, response: Response, past: np.ndarray, base: np.ndarray
) -> list[np.ndarray]:
    """Means over like days: of the last weeks, and of this season in any year."""
    days, known = response.days, ~np.isnan(response.demand)
    off, sunday, holiday, year = (
        folded(panel, panel.calendar[name].to_numpy()[:, None])
        for name in ("off", "sunday", "holiday", "year_angle")
    )

    def apart(values: np.ndarray) -> np.ndarray:
        return values[..., days:, None] - values[..., None, :days]

    unlike = 3 * np.abs(apart(off)) + 0.7 * np.abs(apart(sunday + holiday))
    unlike = unlike + np.square(apart(np.minimum(terms.felt_c, 19)) / 2.5) / 2
    age = np.arange(days, dtype=np.float32)[::-1]
    demand, found = np.nan_to_num(response.demand), []
    values = np.stack([demand, (demand - past) * known, known.astype(np.float32)], axis=-1)
    for distance in (np.minimum(age / 7, 12), 5 * (1 - np.cos(apart(year))) + age / 500):
        sums = np.exp(-np.minimum(unlike, 15) - distance) @ values
        found += [
            (sums[..., 0] - base * sums[..., 2]) / (sums[..., 2] + 1e-3),
            sums[..., 1] / (sums[..., 2] + 0.1),
        ]
    week = np.where(known[..., -7:], demand[..., -7:], past[..., -7:])
    alike = np.abs(apart(off))[..., -7:] < 0.5
    median = np.median(week, axis=-1, keepdims=True)
    return [
        *found,
        median - base,
        (alike * (week - past[..., -7:])[..., None, :]).sum(-1) / (alike.sum(-1) + 0.1),
    ]


def _context(
    panel: Panel,
    response: Response,
    miss: _Recent,
    size: _Recent,
    spread: np.ndarray,
    has_temperature: np.ndarray,
) -> np.ndarray:
    """The shape of the latest misses, and how long misses have tended to last."""

    def latest(values: np.ndarray, count: int) -> np.ndarray:
        return np.pad(values[:, -count:], [(0, 0), (max(count - values.shape[1], 0), 0)])

    def likeness(values: np.ndarray, lag: int) -> np.ndarray:
        shared = (values[:, lag:] * values[:, : max(values.shape[1] - lag, 0)]).sum(axis=1)
        return 2 * shared / ((values**2).sum(axis=1) + 1e-6) - 1

    steps, daily = _unfolded(miss.values[..., -28:] / spread), (miss.values / spread).mean(axis=1)
    centred = daily[:, -90:] - daily[:, -90:].mean(axis=1, keepdims=True)
    profile = _unfolded((miss.values - miss.values.mean(axis=1, keepdims=True))[..., -28:] / spread)
    per_day, count = panel.pace.per_day, len(steps)
    jumps = np.abs(np.diff(steps, axis=1))
    weekly = latest(daily, 7 * 14).reshape(count, 14, 7).mean(axis=-1)
    numbers = _stacked(
        *(likeness(daily, lag) for lag in (1, 3, 7, 14, 28, 56, 364)),
        *(likeness(centred, lag) for lag in (1, 3, 7, 14)),
        *(likeness(steps, lag) for lag in (1, 4, 12)),
        *(likeness(profile, lag * per_day) for lag in (1, 7)),
        *(np.minimum(size.whole_days(n) / spread, 4)[:, 0, 0] - 1 for n in (1, 7, 28)),
        *(np.log(jumps[:, -n * per_day :].mean(axis=1) + 0.05) + 1 for n in (3, 28)),
        np.log(spread[:, 0, 0]) / 2 + 1,
        np.log(_Recent(response.demand).whole_days(7)[:, 0, 0] + 0.05),
        np.log(miss.known.mean(axis=1).sum(axis=-1) + 1) / 2 - 3,
        1 - miss.known[..., -1].mean(axis=1),
        1.0 - has_temperature,
    )
    shapes = np.hstack([latest(steps, 24), latest(daily, 14), weekly])
    return np.hstack([np.arcsinh(shapes), numbers], dtype=np.float32)
