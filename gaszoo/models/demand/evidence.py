"""What the shared network weighs for each series: its fitted response, and how that has missed.

Signals are in units of `spread`, so one network serves any series in any unit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.recent import Recent
from gaszoo.models.demand.response import (
    Design,
    Response,
    fit_response,
    folded,
    lagged_error,
    unfolded,
)
from gaszoo.models.demand.ridge import predicted
from gaszoo.models.demand.signals import Fit, own_signals
from gaszoo.models.demand.weather import Weather, complete_weather
from gaszoo.tables.calendar import HOLIDAYS, WEEKDAYS

SIGNALS = 40
FACTS = 25
CONTEXT = 78
PAST_FORECASTS = 150
# A weather forecast's error is tried at the ends of its 90% interval.
TRIED_SCORE = 1.645
_SHARING_AT_ONCE = 48
_HOURS_AT_ONCE = 8 * 24
_MOST_IN_FULL_PRECISION = 1000
_LIMIT = 30.0
_UNSEEN_COLD_ERROR = 0.4  # of the demand that it is expected to add


class Evidence(NamedTuple):
    """Arrays are [series, leads, n]. `base`, `spread` and `doubt` are in the series' unit."""

    base: np.ndarray
    spread: np.ndarray  # [series, 1]
    doubt: np.ndarray  # what not knowing the weather adds to the spread
    signals: np.ndarray
    facts: np.ndarray
    context: np.ndarray  # [series, n]
    level: np.ndarray  # [series, 1]


class Aside(NamedTuple):
    """What the fit also shows, which the network does not read."""

    misses: np.ndarray  # [series, recent steps] in units of the spread
    news: np.ndarray  # [series, 2] how the last hours and days have missed more than is usual
    usable: np.ndarray  # [series, days of history] whether a day still describes the series
    swings: np.ndarray  # [series, leads, 2] how far the weather's error may move it: down, up


def gather_evidence(panel: Panel, series: np.ndarray | None = None) -> tuple[Evidence, Aside]:
    """Fit a panel's `series`, by default all, a batch at a time."""
    series = np.arange(len(panel.names)) if series is None else series
    count = len(series)
    arrays: list[np.ndarray] = []
    for some, theirs, weather, design in batches(panel, series):
        parts = _own_evidence(theirs, weather, design)
        arrays = arrays or [_room_for(count, part) for part in parts]
        for array, part in zip(arrays, parts, strict=True):
            array[some] = part
    evidence = Evidence(*arrays[: len(Evidence._fields)])
    aside = Aside(*arrays[len(Evidence._fields) :])
    # What other series have just seen is news of a cause that they share.
    evidence.signals[..., -4:-2] = ((aside.news.sum(axis=0) - aside.news) / count)[:, None]
    if panel.neighbours is not None:
        news = np.zeros((len(panel.names), 2), np.float32)
        news[series] = aside.news
        evidence.signals[..., -2:] = news[panel.neighbours[series]].mean(axis=1)[:, None]
    return evidence, aside


def _room_for(count: int, part: np.ndarray) -> np.ndarray:
    """A large portfolio keeps its signals and facts in half precision, as training does."""
    is_large = count > _MOST_IN_FULL_PRECISION and part.ndim == 3 and part.shape[2] >= FACTS
    return np.empty((count, *part.shape[1:]), np.float16 if is_large else part.dtype)


def batches(panel: Panel, series: np.ndarray) -> Iterator[tuple[slice, Panel, Weather, Design]]:
    """Some of `series` at a time, with their weather and columns, which are made once if shared."""
    size = _SHARING_AT_ONCE if panel.shares_weather else _HOURS_AT_ONCE // panel.pace.per_day
    for first in range(0, len(series), size):
        some = slice(first, first + size)
        theirs = panel.of(series[some])
        if not (first and panel.shares_weather):
            weather = complete_weather(theirs)
            design = Design(theirs, weather)
        yield some, theirs, weather, design


def _own_evidence(panel: Panel, weather: Weather, design: Design) -> tuple[np.ndarray, ...]:
    """The fields of `Evidence`, then those of `Aside`."""
    response = fit_response(panel, design)
    days = design.days
    per_day = panel.pace.per_day
    values = np.maximum(predicted(design.columns, response.of_levels), 0)
    base = values[..., days:]
    miss = Recent(response.demand - values[..., :days], response.known)
    fit = Fit(values[..., :days], base, miss)
    size = Recent(np.abs(miss.values), response.known)
    spread = (
        0.003 + 0.3 * size.whole_days(7) + 0.4 * size.whole_days(28) + 0.3 * size.whole_days(400)
    )
    news_to_come = [np.float32(0)] * 4
    signals = _by_lead(base, *own_signals(design, response, fit), *news_to_come)
    signals = np.clip(signals / spread, -_LIMIT, _LIMIT)

    def change_if(warmer_c: np.ndarray | float) -> np.ndarray:
        return predicted(design.columns_ahead(warmer_c), response.of_levels) - base

    doubt_c = folded(panel, weather.doubt_c)[..., days:]
    doubt = 0.7 * doubt_c * np.abs(change_if(-2.0)) / 2 if doubt_c.any() else np.zeros_like(base)
    rise = fall = np.zeros_like(base)
    if weather.error_c.any():
        error_c = lagged_error(panel, TRIED_SCORE * weather.error_c)
        colder, warmer = change_if(-error_c), change_if(error_c)
        rise = np.maximum(np.maximum(colder, warmer), 0)
        fall = np.clip(-np.minimum(colder, warmer), 0, base)
    unknown = np.moveaxis(folded(panel, np.isnan(panel.drivers)), -1, 0)[..., days:]
    unsure = design.driver_spread(response.of_levels, unknown)
    if per_day == 1 and (unseen_c := design.unseen_cold_c()).any():
        unsure = np.hypot(unsure, _UNSEEN_COLD_ERROR * change_if(unseen_c))
    swings = [np.hypot(swing, TRIED_SCORE * unsure) for swing in (fall, rise)]

    facts = _facts(panel, design, response, fit, size, spread, doubt, doubt_c)
    kept_days = PAST_FORECASTS + panel.pace.longest // per_day
    misses = np.clip(unfolded(miss.values[..., -kept_days:] / spread), -8, 8)
    news = np.stack([misses[:, -n:].mean(axis=1) for n in (max(per_day // 4, 1), 3 * per_day)], -1)
    news = np.clip(news - misses[:, -28 * per_day :].mean(axis=1, keepdims=True), -4, 4)
    leads = len(panel.demand) - panel.seen
    level = response.level[:, None]
    return (
        unfolded(base)[:, :leads] * level,
        spread[:, 0] * level,
        unfolded(doubt)[:, :leads] * level,
        signals[:, :leads],
        facts[:, :leads],
        _context(response, miss, size, spread, weather.has_temperature),
        level,
        misses.astype(np.float16),
        news,
        response.usable,
        _by_lead(base, *swings)[:, :leads] * level[..., None],
    )


def _by_lead(like: np.ndarray, *parts: np.ndarray | np.floating) -> np.ndarray:
    """[series, leads, parts], from parts that broadcast to `like` [series, day's steps, days]."""
    stacked = np.empty((len(parts), *like.shape), np.float32)
    for n, part in enumerate(parts):
        stacked[n] = part
    return stacked.transpose(1, 3, 2, 0).reshape(len(like), -1, len(parts))


def _facts(
    panel: Panel,
    design: Design,
    response: Response,
    fit: Fit,
    size: Recent,
    spread: np.ndarray,
    doubt: np.ndarray,
    doubt_c: np.ndarray,
) -> np.ndarray:
    """What kind of step each lead is."""
    days = design.days
    base = fit.ahead
    lead = 1 + np.arange(base[0].size, dtype=np.float32).reshape(-1, panel.pace.per_day).T
    lead = np.minimum(lead, panel.pace.horizon)
    felt_c = design.felt_c[..., days:]
    past_c = design.felt_c[..., :days]
    hour = design.calendar["day_angle"][..., days:]
    return _by_lead(
        base,
        np.log(lead) / 2 - 1,
        2 * lead / panel.pace.horizon - 1,
        2 / lead,
        np.log1p(base / spread) / 2,
        np.log(base + 0.05) / 2,
        np.log1p(doubt / spread),
        doubt_c / 3,
        design.has_temperature * (felt_c - 12) / 10,
        design.has_temperature * np.tanh((felt_c - 14) / 3),
        (felt_c - past_c[..., -1:]) / 5,
        (felt_c - past_c[..., -14:].mean(axis=-1, keepdims=True)) / 5,
        np.minimum(size.over(28) / spread, 5) - 1,
        Recent(response.demand[..., -14:] < 1e-3, response.known[..., -14:]).over(14),
        design.calendar["off"][..., days - 1 : days],
        np.sin(hour),
        np.cos(hour),
        *(design.calendar[name][..., days:] for name in (*WEEKDAYS, *HOLIDAYS)),
    )


def _context(
    response: Response, miss: Recent, size: Recent, spread: np.ndarray, has_temperature: np.ndarray
) -> np.ndarray:
    """The shape of the latest misses, and how long misses have tended to last."""

    def latest(values: np.ndarray, count: int) -> np.ndarray:
        return np.pad(values[:, -count:], [(0, 0), (max(count - values.shape[1], 0), 0)])

    def likeness(values: np.ndarray, lag: int) -> np.ndarray:
        shared = np.einsum("st,st->s", values[:, lag:], values[:, : max(values.shape[1] - lag, 0)])
        return 2 * shared / (np.einsum("st,st->s", values, values) + 1e-6) - 1

    count, per_day, _ = miss.values.shape
    month = miss.values[..., -28:] / spread
    steps = unfolded(month)
    profile = unfolded(month - month.mean(axis=1, keepdims=True))
    daily = miss.values.mean(axis=1) / spread[:, 0]
    centred = daily[:, -90:] - daily[:, -90:].mean(axis=1, keepdims=True)
    weekly = latest(daily, 7 * 14).reshape(count, 14, 7).mean(axis=-1)
    jumps = np.abs(np.diff(steps, axis=1))
    last_week = Recent(response.demand[..., -7:], response.known[..., -7:]).whole_days(7)
    numbers = [
        *(likeness(daily, lag) for lag in (1, 3, 7, 14, 28, 56, 364)),
        *(likeness(centred, lag) for lag in (1, 3, 7, 14)),
        *(likeness(steps, lag) for lag in (1, 4, 12)),
        *(likeness(profile, lag * per_day) for lag in (1, 7)),
        *(np.minimum(size.whole_days(n) / spread, 4)[:, 0, 0] - 1 for n in (1, 7, 28)),
        *(np.log(jumps[:, -n * per_day :].mean(axis=1) + 0.05) + 1 for n in (3, 28)),
        np.log(spread[:, 0, 0]) / 2 + 1,
        np.log(last_week[:, 0, 0] + 0.05),
        np.log(miss.known.sum(axis=(1, 2)) / per_day + 1) / 2 - 3,
        1 - miss.known[..., -1].mean(axis=1),
        np.broadcast_to(1.0 - has_temperature, count),
    ]
    shapes = np.hstack([latest(steps, 24), latest(daily, 14), weekly])
    return np.column_stack([np.arcsinh(shapes), *numbers]).astype(np.float32)
