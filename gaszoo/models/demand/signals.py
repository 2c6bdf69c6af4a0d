"""Different ideas of what to add to a series' fitted response, for the network to weigh."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from gaszoo.models.demand.recent import Recent
from gaszoo.models.demand.response import Design, Response
from gaszoo.models.demand.ridge import predicted, solved

_LOCAL_DAYS = 120
_LOCAL_HALF_LIVES_DAYS = np.array([2.5, 8, 30], np.float32)
_LOCAL_RIDGE = np.array([0.3, 0.3, 0.15, 0.3, 0.4, 0.8])
_LONGEST_MEAN_DAYS = 60


class Fit(NamedTuple):
    """A response's values [series, steps of a day, days], and how it missed in the past."""

    past: np.ndarray
    ahead: np.ndarray
    miss: Recent


def own_signals(design: Design, response: Response, fit: Fit) -> list[np.ndarray]:
    """Each can be broadcast to the shape of `fit.ahead`. The trained weights fix their order."""
    base = fit.ahead
    miss = fit.miss
    is_hourly = base.shape[1] > 1
    lately = slice(max(design.days - _LONGEST_MEAN_DAYS, 0), design.days)
    known = response.known[..., lately]
    seen = Recent(response.demand[..., lately], known)
    fitted = Recent(fit.past[..., lately], known)
    cold = Recent(design.cold[..., lately], known)
    other = predicted(design.columns[:, :, lately.start :], response.of_changes)
    other_miss = Recent(seen.values - other[..., : known.shape[2]], known)
    other_ahead = other[..., known.shape[2] :]
    ahead = np.arange(base.shape[2])
    today = 0 * ahead
    weekday = ahead % 7
    # An hourly series' misses a year ago are too noisy hour by hour, but not day by day.
    yearly = Recent(miss.values.mean(axis=1, keepdims=True), miss.known.max(axis=1, keepdims=True))
    year_ago = 364 + np.arange(-3, 4)

    def scaled(days: int) -> np.ndarray:
        ratio = (seen.whole_days(days) + 0.02) / (fitted.whole_days(days) + 0.02)
        return base * (np.minimum(ratio, 3) - 1)

    return [
        *(other_ahead + other_miss.over(days) - base for days in (2, 10, 60)),
        *_local_fits(design, fit),
        *_analogues(design, response, fit),
        miss.over(1),
        miss.around(today, 2, 3),
        miss.over(7),
        miss.over(28),
        uniform_filter1d(miss.over(2), 5, axis=1, mode="wrap") if is_hourly else miss.over(56),
        miss.around(weekday, 7),
        miss.around(weekday, 14, 21, 28),
        *(miss.last_steps(n) for n in ((1, 3, 8) if is_hourly else (2, 3, 14))),
        *(miss.whole_days(n) for n in ((1, 4, 21) if is_hourly else (5, 120, 365))),
        yearly.around(ahead, *year_ago),
        yearly.around(ahead, *(year_ago + 364), *(year_ago + 728), *(year_ago + 1099)),
        yearly.around(ahead, 365, 730, 1096, 1461),
        yearly.around(today, *range(365, 379)),
        seen.over(1) - base,
        seen.around(weekday, 7) - base,
        seen.last_steps(1) - base,
        seen.over(7) * ((0.3 + design.cold[..., design.days :]) / (0.3 + cold.over(7))) - base,
        scaled(1),
        scaled(7),
        -base / 4,
    ]


def _local_fits(design: Design, fit: Fit) -> list[np.ndarray]:
    """Small regressions of the recent misses, each with a memory of its own."""
    first = max(design.days - _LOCAL_DAYS, 0)
    days = design.days - first
    response = np.concatenate([fit.past[..., first:], fit.ahead], axis=-1)
    cold = design.cold[..., first:]
    last_week = slice(max(days - 7, 0), days)
    columns = [
        np.ones_like(response),
        response,
        *(part - part[..., last_week].mean(axis=-1, keepdims=True) for part in (response, cold)),
        (design.calendar["off"][..., first:] - 0.3) * (0.3 + response),
        design.calendar["saturday"][..., first:] * (0.3 + response),
    ]
    known = fit.miss.known[..., first:]
    past = [(column[..., :days] * known).reshape(-1, days) for column in columns]
    miss = fit.miss.values[..., first:].reshape(-1, days)
    age_days = np.arange(days, dtype=np.float32)[::-1]
    weights = np.exp2(-age_days / _LOCAL_HALF_LIVES_DAYS[:, None])
    pairs = zip(*np.tril_indices(len(columns)), strict=True)
    grams = np.stack([weights @ (past[i] * past[j]).T for i, j in pairs], axis=1)
    sums = np.stack([weights @ (column * miss).T for column in past], axis=1)
    coefficients = solved(grams, sums, _LOCAL_RIDGE).reshape(*sums.shape[:2], *known.shape[:2], 1)
    terms = [coefficients[:, n] * column[..., days:] for n, column in enumerate(columns)]
    return list(np.sum(terms, axis=0))


def _analogues(design: Design, response: Response, fit: Fit) -> list[np.ndarray]:
    """Means over like days: of the last weeks, and of this season in any year."""
    found = []
    for weights in design.likeness:
        demand, miss, count = (
            predicted(weights, values)
            for values in (response.demand, fit.miss.values, response.known)
        )
        found += [(demand - fit.ahead * count) / (count + 1e-3), miss / (count + 0.1)]
    week = fit.past[..., -7:] + fit.miss.values[..., -7:]
    off = design.calendar["off"]
    last_week = off[..., None, max(design.days - 7, 0) : design.days]
    alike = (np.abs(off[..., design.days :, None] - last_week) < 0.5).astype(np.float32)
    return [
        *found,
        np.median(week, axis=-1, keepdims=True) - fit.ahead,
        predicted(alike, fit.miss.values[..., -7:]) / (alike.sum(axis=-1) + 0.1),
    ]
