"""Flows forecast from their own past, and how wrong such forecasts have been.

A flow is its daily profile plus a departure from it. Part of that departure is shared, as the
weather is, and the rest is the flow's own. Each part fades as it has been seen to.

Arrays are [rows, series], evenly spaced in time and NaN where there is no reading.
"""

from functools import cached_property

import numpy as np

HISTORY_DAYS = 15
_DAY_H = 24.0
_FITTED_LEADS_H = np.array([0.0, 0.5, 1.0, 2.0, 4.0, 6.0, 10.0, 16.0, 24.0])
_FITTED_SERIES = 24
_RECENT_H = 3.0
# A departure is foretold from four levels of its past, and from its move a week before.
_FEATURES = 5
# Until its own past says otherwise, a departure fades over these hours.
_FADING_H = 12.0
_LASTING_H = 72.0
# As how many hours of readings what is assumed counts: of fading, of the profile, of the errors.
_ASSUMED_FADING_H = 300.0
_ASSUMED_PROFILE_H = 3.0
_ASSUMED_ERRORS_H = 12.0
# The assumed error, relative to a flow: with a profile, and when the flow is merely held.
_ERROR_WITH_PROFILE = 0.1
_ERROR_WHEN_HELD = 0.27
_UNTRIED_CREDIT = 0.3
# A large departure, of this many times the usual one, is an event such as a plant's trip.
_EVENT = 6.0
_OFF_PROFILE = 0.3


class DemandAhead:
    """Forecasts of flows that are mostly positive. With under a day of readings, they are held.

    Args:
        flows: Their past. Each series needs one reading or more.
        step_s: The time between rows, which divides a day.
    """

    def __init__(self, flows: np.ndarray, step_s: float) -> None:
        self._step_h = step_s / 3600
        self._day = round(_DAY_H / self._step_h)
        self._flows = flows
        self._is_read = ~np.isnan(flows)
        self._every = np.arange(flows.shape[1])
        self.last_row = len(flows) - 1 - self._is_read[::-1].argmax(axis=0)
        self._is_held = self.last_row - self._is_read.argmax(axis=0) < self._day
        self._profile = _daily_profile(flows, self._day, self._rows(_RECENT_H), ~self._is_held)
        self._size = np.abs(self._profile[-self._day :]).mean(axis=0) + 1e-9
        # Departures grow with the profile, though not from nothing.
        self._scale = np.abs(self._profile) + 0.25 * self._size

        past = slice(len(flows))
        departure = np.where(self._is_read, flows - self._profile[past], 0.0)
        shared = departure.sum(axis=1) / (self._scale[past].sum(axis=1))
        departure /= self._scale[past]
        self._loading = shared @ departure / (shared @ shared + 1e-18)
        own = departure - shared[:, None] * self._loading * self._is_read
        self._shared = _Fading(shared[:, None], np.ones(1), self._step_h)
        self._own = _Fading(own, self._size, self._step_h)

    def _rows(self, hours: float) -> int:
        return max(round(hours / self._step_h), 1)

    def changes(self, rows: np.ndarray) -> np.ndarray:
        """[rows, series]: from each series' last reading to these rows, which may lie ahead."""
        changes = np.zeros((len(rows), len(self._every)))
        for origin in np.unique(self.last_row[~self._is_held]):
            series = np.flatnonzero((self.last_row == origin) & ~self._is_held)
            leads = np.maximum(rows - origin, 0)
            changes[:, series] = self._changes(np.array([origin]), leads, series)[0]
        return changes

    def _changes(self, origins: np.ndarray, leads: np.ndarray, series: np.ndarray) -> np.ndarray:
        """[origins, leads, series]"""
        shared = self._shared.ahead(origins, leads, np.zeros(1, int))
        departure = shared * self._loading[series] + self._own.ahead(origins, leads, series)
        targets = origins[:, None] + leads
        known = len(self._flows)
        targets = np.where(targets < known, targets, known + (targets - known) % self._day)
        cells = targets[..., None], series
        flows = self._profile[cells] + departure * self._scale[cells]
        last = self._flows[origins[:, None], series][:, None]
        # An event lasts until it is seen to end.
        is_event = self._own.is_event(origins, series)[:, None]
        return (np.maximum(flows, np.minimum(last, 0)) - last) * ~is_event

    def errors(self, rows: np.ndarray, count: int) -> np.ndarray:
        """[count, rows, series]: how `changes` may be wrong, jointly over series and time.

        They are the errors of forecasts from earlier rows. The fewer those are, the more is added
        of an assumed error, half of whose variance all series share.
        """
        errors = np.zeros((count, len(rows), len(self._every)))
        rng = np.random.default_rng(0)
        shared_draws = rng.standard_normal((2, count, 1, 1))
        shared_draws /= np.sqrt((shared_draws**2).mean(axis=1, keepdims=True))
        draws = (shared_draws + rng.standard_normal((2, count, 1, len(self._every)))) / np.sqrt(2)
        for origin in np.unique(self.last_row):
            series = np.flatnonzero(self.last_row == origin)
            leads = np.maximum(rows - origin, 0)
            seen, tried_h = self._errors_seen(leads, series, count)
            assumed = self._errors_assumed(leads, series, draws[..., series])
            weight = tried_h / (tried_h + _ASSUMED_ERRORS_H)
            errors[..., series] = np.sqrt(weight) * seen + np.sqrt(1 - weight) * assumed
        return errors

    def _errors_seen(
        self, leads: np.ndarray, series: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """[count, leads, series], and for how many hours each such forecast could be tried."""
        origins, tried_leads = trial_forecasts(len(self._flows), leads, count)
        # Where the profile was made from the very reading that it would foretell, it counts less.
        is_alone = (origins < self._day) & (origins + self._day >= len(self._flows))
        credit = np.where(is_alone, _UNTRIED_CREDIT, 1.0)[:, None, None] * ~self._is_held[series]
        changes = credit * self._changes(origins, tried_leads, series)
        errors = later_changes(self._flows[:, series], origins, tried_leads) - changes
        tried_h = (~np.isnan(errors)).mean(axis=0) * (len(self._flows) - 1) * self._step_h
        tried_h *= ((tried_leads + 1) / (leads + 1))[:, None]
        # What was fitted to few days flatters itself on them.
        days = (self._is_read[:, series].sum(axis=0) / self._day).clip(min=1)
        return stretched(errors, leads, tried_leads, self._day) * np.sqrt(1 + 1.4 / days), tried_h

    def _errors_assumed(
        self, leads: np.ndarray, series: np.ndarray, draws: np.ndarray
    ) -> np.ndarray:
        """One draw sets the level that a flow drifts to, and the other a daily swing."""
        leads_h = (leads * self._step_h)[:, None]
        level = np.sqrt(-np.expm1(-leads_h / 6)) * np.minimum(leads_h / 2, 1) ** 0.25
        swing = 0.5 * np.sin(2 * np.pi * leads_h / _DAY_H)
        share = np.where(self._is_held[series], _ERROR_WHEN_HELD, _ERROR_WITH_PROFILE)
        return (draws[0] * level + draws[1] * swing) * share * self._size[series]


def trial_forecasts(rows: int, leads: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Origins spread over a past of so many rows, and the leads cut to what it can try."""
    origins = ((np.arange(count) + 0.5) / count * (rows - 1)).astype(int)
    return origins, np.minimum(leads, rows // 2)


def later_changes(values: np.ndarray, origins: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """[origins, leads, series]: how far each series went on to move. NaN past its end."""
    targets = origins[:, None] + leads
    changes = values[np.minimum(targets, len(values) - 1)] - values[origins, None]
    changes[targets >= len(values)] = np.nan
    return changes


def stretched(
    errors: np.ndarray, leads: np.ndarray, tried_leads: np.ndarray, day: int
) -> np.ndarray:
    """Errors without blanks, of the same variance, and grown as a random walk to longer leads."""
    known = (~np.isnan(errors)).mean(axis=0)
    growth = (np.minimum(leads, day // 2) / np.maximum(tried_leads, 1)).clip(min=1)
    return np.nan_to_num(errors) * np.sqrt(growth[:, None] / np.maximum(known, 1 / len(errors)))


def _daily_profile(flows: np.ndarray, day: int, lag: int, has_profile: np.ndarray) -> np.ndarray:
    """[rows and one more day, series]: what all the other days had at each row's time of day.

    Its swing is cut to the share that has repeated from day to day. That is judged apart for the
    shape that the series share, which is well known, and for what each adds to it.
    """
    rows, count = flows.shape
    mean = np.nanmean(flows, axis=0)
    days = -(-rows // day) + 1
    swings = np.full((days * day, count), np.nan)
    swings[-rows - day : -day] = flows - mean
    by_day = swings.reshape(days, day, count)
    is_read = ~np.isnan(by_day)
    read = np.where(is_read, by_day, 0.0)
    others = is_read.sum(axis=0) - is_read
    usual = (read.sum(axis=0) - read) / np.maximum(others, 1)
    # A time of day that was read only once has only itself to go by.
    usual = np.where(others > 0, usual, read).reshape(-1, count)[-rows - day :] * has_profile
    is_tried = ((others > 0) & is_read).reshape(-1, count)[-rows - day : -day]
    read = read.reshape(-1, count)[-rows - day : -day] * has_profile

    shape = usual.sum(axis=1, keepdims=True)
    loading = shape[-day:].T @ usual[-day:] / ((shape[-day:] ** 2).sum() + 1e-18)
    own = usual - shape * loading
    total = read.sum(axis=1, keepdims=True)
    is_total_tried = is_tried.mean(axis=1, keepdims=True) > 0.5
    shape_kept = _repeated_share(total, shape, is_total_tried, lag, day)
    own_kept = _repeated_share(read - total * loading, own, is_tried, lag, day)
    return mean + shape_kept * shape * loading + own_kept * own


def _repeated_share(
    values: np.ndarray, usual: np.ndarray, is_tried: np.ndarray, lag: int, day: int
) -> np.ndarray:
    """Per series, the share of the `usual` moves over `lag` rows that came about."""
    rows = len(values)
    if rows <= lag:
        return np.zeros(values.shape[1])
    foretold = (usual[lag:rows] - usual[: rows - lag]) * (is_tried[lag:] & is_tried[:-lag])
    moves = values[lag:] - values[:-lag]
    daily = usual[-day:] - np.roll(usual[-day:], lag, axis=0)
    assumed = (daily**2).sum(axis=0) * _ASSUMED_PROFILE_H / _DAY_H + 1e-18
    repeated = np.einsum("ts,ts->s", moves, foretold) + 0.9 * assumed
    return (repeated / (np.einsum("ts,ts->s", foretold, foretold) + assumed)).clip(0, 1)


class _Fading:
    """Departures carried on by one regression per lead, which all the series share."""

    def __init__(self, departure: np.ndarray, size: np.ndarray, step_h: float) -> None:
        self._departure = departure
        self._size = size
        self._step_h = step_h
        self._week = round(7 * _DAY_H / step_h)
        self._sums = np.cumsum(departure, axis=0)
        self._usual = np.abs(departure).mean(axis=0)
        self._weights = {0.0: np.eye(_FEATURES)[0]}

    def ahead(self, origins: np.ndarray, leads: np.ndarray, series: np.ndarray) -> np.ndarray:
        """[origins, leads, series]"""
        weights = self._weights_at(leads * self._step_h)
        levels = self._levels(origins, series)
        ahead = np.einsum("lf,fos->ols", weights[:, :-1], levels)
        if len(self._departure) > self._week:
            ahead += weights[:, -1:] * self._week_before(origins, leads, series)
        return ahead

    def is_event(self, origins: np.ndarray, series: np.ndarray) -> np.ndarray:
        """[origins, series]"""
        departure = np.abs(self._departure[origins[:, None], series])
        return (departure > _EVENT * self._usual[series]) & (departure > _OFF_PROFILE)

    def _levels(self, origins: np.ndarray, series: np.ndarray) -> np.ndarray:
        """[4, origins, series]: the departure now and an hour ago, and its recent means."""
        hour_before = (origins - round(1 / self._step_h)).clip(min=0)
        levels = [self._departure[rows[:, None], series] for rows in (origins, hour_before)]
        sums = self._sums[origins[:, None], series]
        for hours in (_RECENT_H, _DAY_H):
            starts = origins - round(hours / self._step_h)
            before = self._sums[starts.clip(min=0)[:, None], series] * (starts >= 0)[:, None]
            levels.append((sums - before) / (origins - starts.clip(min=-1))[:, None])
        return np.stack(levels)

    def _week_before(
        self, origins: np.ndarray, leads: np.ndarray, series: np.ndarray
    ) -> np.ndarray:
        """[origins, leads, series]: how the departure moved over the same hours a week before."""
        starts = origins - self._week
        targets = starts.clip(min=0)[:, None] + leads % self._week
        later = self._departure[targets.clip(max=len(self._departure) - 1)[..., None], series]
        moved = later - self._departure[starts.clip(min=0)[:, None, None], series]
        return moved * (starts >= 0)[:, None, None]

    def _weights_at(self, leads_h: np.ndarray) -> np.ndarray:
        """[leads, features]"""
        knots_h = _FITTED_LEADS_H[(_FITTED_LEADS_H / self._step_h) % 1 == 0]
        knots_h = knots_h[: np.searchsorted(knots_h, leads_h.max()) + 1]
        for lead_h in knots_h:
            if lead_h not in self._weights:
                self._weights[lead_h] = self._fitted(lead_h)
        known = np.array([self._weights[lead_h] for lead_h in knots_h])
        weights = np.column_stack([np.interp(leads_h, knots_h, column) for column in known.T])
        weights[:, :-1] *= np.exp(-(leads_h - knots_h[-1]).clip(min=0) / _LASTING_H)[:, None]
        return weights

    @cached_property
    def _largest(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The series that are fitted, their levels at every row, and what each one weighs."""
        series = np.argsort(-self._size * self._usual, kind="stable")[:_FITTED_SERIES]
        weight = np.sqrt(self._size[series] / (self._usual[series] + 1e-9))
        return series, self._levels(np.arange(len(self._departure)), series), weight

    @cached_property
    def _fading_h(self) -> float:
        """Departures that mostly rest from hour to hour are levels, and are assumed to last."""
        series, levels, _ = self._largest
        moves = np.median(np.abs(levels[0] - levels[1]), axis=0)
        share = np.median(moves / (self._usual[series] + 1e-12))
        return max(float(1.4 / (share**2 + 1e-6)), _FADING_H)

    def _fitted(self, lead_h: float) -> np.ndarray:
        """Least squares, drawn towards a plain fading."""
        kept = np.exp(-lead_h / self._fading_h)
        assumed = np.array([kept, 0.0, 0.0, 0.5 * (1 - kept), 0.0])
        lead = round(lead_h / self._step_h)
        origins = np.arange(len(self._departure) - lead)
        if not len(origins):
            return assumed
        series, levels, weight = self._largest
        features = np.zeros((_FEATURES, len(origins), len(series)))
        features[:-1] = levels[:, :-lead]
        if len(self._departure) > self._week:
            features[-1] = self._week_before(origins, np.array([lead]), series)[:, 0]
        features = (features * weight).reshape(_FEATURES, -1)
        missed = (levels[0, lead:] * weight).ravel() - assumed @ features
        gram = features @ features.T
        # Series that move apart from each other each bring their own evidence.
        evidence_h = len(origins) * self._step_h * np.sqrt(len(series))
        pull = -np.expm1(-lead_h / _FADING_H) * _ASSUMED_FADING_H / evidence_h * gram[0, 0] + 1e-18
        return assumed + np.linalg.solve(gram + pull * np.eye(_FEATURES), features @ missed)
