"""Each series' response to weather and calendar, fitted to its own history in closed form.

Every step of the day has a regression of its own. Arrays are [series, steps of a day, days, ...],
with days counted so that the history ends on a whole one. What all series share has a first axis
of 1.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from gaszoo.models.demand.breaks import usable_days
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.ridge import Regression, predicted
from gaszoo.models.demand.weather import Weather, complete_weather, with_derived_drivers
from gaszoo.tables.calendar import HOLIDAYS, WEEKDAYS

_KNOTS_C = (20, 16, 12, 6, -4)
_LAGS_H = (2, 24, 120)
_ERROR_LASTS_H = 48
_HALF_LIFE_DAYS = 400
_A_YEAR_DAYS = 340
_TREND_RIDGE = 3.0
_CARRIED_OVER = np.float32(0.85)


def folded(panel: Panel, values: np.ndarray, fill: float | None = None) -> np.ndarray:
    """From [steps, series, ...]. The first and last day are padded, with `fill` or their edge."""
    per_day = panel.pace.per_day
    before = -panel.seen % per_day
    after = (panel.seen - len(values)) % per_day
    if before or after:
        padding = [(before, after)] + [(0, 0)] * (values.ndim - 1)
        if fill is None:
            values = np.pad(values, padding, "edge")
        else:
            values = np.pad(values, padding, constant_values=fill)
    by_day = values.reshape(len(values) // per_day, per_day, *values.shape[1:])
    return np.array(by_day.swapaxes(0, 2), np.float32, order="C")


def unfolded(values: np.ndarray) -> np.ndarray:
    """To [series, steps, ...]."""
    return values.swapaxes(1, 2).reshape(len(values), -1, *values.shape[3:])


def below(knot_c: float, celsius: np.ndarray) -> np.ndarray:
    """Tens of degrees below a temperature, with a rounded corner."""
    gap = knot_c - celsius
    return (gap + np.sqrt(gap * gap + 4)) / 20


def lagged(panel: Panel, celsius: np.ndarray) -> np.ndarray:
    """[3, series, steps of a day, days]: as buildings feel it, within hours, a day and a week."""
    start = celsius[0]
    change = np.ascontiguousarray((celsius - start).T)
    kept = np.exp(-24 / panel.pace.per_day / np.array(_LAGS_H))
    return np.stack([folded(panel, start + lfilter([1 - k], [1, -k], change).T) for k in kept])


def lagged_error(panel: Panel, error_c: np.ndarray) -> np.ndarray:
    """As `lagged`, of a standard deviation. Part of an error evens out within each lag."""
    lasting = np.sqrt(_ERROR_LASTS_H / (_ERROR_LASTS_H + np.array(_LAGS_H, np.float32)))
    return lagged(panel, error_c) * lasting[:, None, None, None]


class Design:
    """The columns that demand is regressed on, over a panel's history and future."""

    def __init__(self, panel: Panel, weather: Weather) -> None:
        self.days = -(-panel.seen // panel.pace.per_day)  # of history
        facts = folded(panel, panel.calendar.to_numpy(np.float32))
        self.calendar = dict(zip(panel.calendar, facts[:, None], strict=True))
        self.has_temperature = weather.has_temperature[:, None, None].astype(np.float32)
        self.lagged_c = lagged(panel, weather.temperature)
        self.drivers = np.moveaxis(folded(panel, weather.drivers), -1, 0)
        self.felt_c = (self.lagged_c[0] + self.lagged_c[1]) / 2
        self.cold = below(16, self.felt_c) * self.has_temperature
        self.columns, ridge = self._columns(0, self.lagged_c)
        self.is_trend = ridge == _TREND_RIDGE
        past = self.columns[:, :, : self.days]
        self.levels = Regression(past, ridge)
        self.changes = Regression(past[:, :, 1:] - _CARRIED_OVER * past[:, :, :-1], ridge / 8)

    def columns_ahead(self, warmer_c: np.ndarray | float) -> np.ndarray:
        """Those of the days to forecast, had the lagged temperatures been so much higher."""
        return self._columns(self.days, (self.lagged_c + warmer_c)[..., self.days :])[0]

    def unseen_cold_c(self) -> np.ndarray:
        """Shaped like `lagged_c`: how much colder it is than a history under a year has known."""
        coldest = self.lagged_c[..., : self.days].min(axis=-1, keepdims=True)
        return np.maximum(coldest - self.lagged_c, 0) * (self.days <= _A_YEAR_DAYS)

    def driver_spread(self, coefficients: np.ndarray, unknown: np.ndarray) -> np.ndarray | float:
        """The standard deviation that drivers add on the days ahead where they are `unknown`."""
        cold = self.cold[..., self.days :]
        heating = cold / (cold + 0.25)
        variance: np.ndarray | float = 0.0
        for n, is_unknown in enumerate(unknown):
            at = coefficients.shape[-1] - 2 * (len(unknown) - n)
            effect = coefficients[..., at, None] + coefficients[..., at + 1, None] * heating
            variance = variance + is_unknown * effect**2
        return np.sqrt(variance)

    @cached_property
    def likeness(self) -> list[np.ndarray]:
        """Weights [series, steps of a day, days ahead, past days]: by recency, and by season."""

        def apart(values: np.ndarray) -> np.ndarray:
            return values[..., self.days :, None] - values[..., None, : self.days]

        fact = self.calendar
        unlike = 3 * np.abs(apart(fact["off"])) + 0.7 * np.abs(
            apart(fact["sunday"] + fact["holiday"])
        )
        unlike = np.minimum(unlike + np.square(apart(np.minimum(self.felt_c, 19)) / 2.5) / 2, 15)
        age_days = np.arange(self.days, dtype=np.float32)[::-1]
        out_of_season = 5 * (1 - np.cos(apart(fact["year_angle"]))) + age_days / 500
        return [np.exp(-unlike - far) for far in (np.minimum(age_days / 7, 12), out_of_season)]

    def _columns(self, first_day: int, lagged_c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Also returns each column's penalty."""
        fast, middle, slow = lagged_c
        fact = {name: values[..., first_day:] for name, values in self.calendar.items()}
        has = self.has_temperature
        felt = (fast + middle) / 2
        cold = below(16, felt) * has
        heating = cold / (cold + 0.25)
        year = fact["year_angle"]
        day = first_day + np.arange(year.shape[2], dtype=np.float32)
        trend = np.minimum(day - self.days, 0) / 365
        # Within its first year, a season cannot be told from a drift.
        yearly = 2.0 if self.days > _A_YEAR_DAYS else 300.0
        # Then the cold to come may be unseen too, and is best taken to act as heating usually does.
        is_new = self.days <= _A_YEAR_DAYS and felt.shape[1] == 1
        usual_curve = [(below(14, 0.7 * felt + 0.3 * slow) * has, 0.01)] if is_new else []
        one = np.float32(1)
        terms = [
            (one, 1e-4),
            (trend, _TREND_RIDGE),
            *usual_curve,
            *((below(knot, felt) * has, 0.6 if is_new else 0.2) for knot in _KNOTS_C),
            (heating * (fast - middle) / 10, 0.2),
            (heating * (slow - middle) / 10, 0.2),
            (below(13, slow) * has, 0.5),
            (below(-22, -felt) * has, 0.5),
            (cold * fact["off"], 0.5),
            (cold * trend, _TREND_RIDGE),
            *((heating * wave(year), yearly) for wave in (np.sin, np.cos)),
            *((fact[name], 0.2) for name in (*WEEKDAYS[2:], HOLIDAYS[0])),
            *((fact[name], 1.5) for name in (*WEEKDAYS[:2], *HOLIDAYS[1:])),
            *((wave(n * year), yearly * n) for n in (1, 2, 3) for wave in (np.sin, np.cos)),
            *(
                (driver[..., first_day:] * by, 20.0)
                for driver in self.drivers
                for by in (one, heating)
            ),
        ]
        columns = np.empty((*felt.shape[:2], len(terms), felt.shape[2]), np.float32)
        for n, (column, _) in enumerate(terms):
            columns[:, :, n] = column
        return columns.swapaxes(2, 3), np.array([ridge for _, ridge in terms])


class Response(NamedTuple):
    """Demand is in units of `level`."""

    level: np.ndarray  # [series] the mean
    demand: np.ndarray  # 0 where unknown
    known: np.ndarray  # 1 or 0
    usable: np.ndarray  # [series, days] whether a day still describes the series
    of_levels: np.ndarray  # coefficients [series, steps of a day, n]
    of_changes: np.ndarray  # those of a fit to daily changes, which drifts do not mislead


def fit_response(panel: Panel, design: Design) -> Response:
    """A robust fit, in which recent days count for more."""
    demand = folded(panel, panel.demand[: panel.seen], np.nan)
    is_known = ~np.isnan(demand)
    np.copyto(demand, 0, where=~is_known)
    known = is_known.astype(np.float32)
    counts = known.sum(axis=1)
    daily = demand.sum(axis=1) / np.where(counts, counts, np.nan)
    usable = np.stack([usable_days(means) for means in daily])
    if not usable.all():
        known *= usable[:, None]
        demand *= usable[:, None]
    level = demand.sum(axis=(1, 2)) / known.sum(axis=(1, 2)) + np.float32(1e-12)
    demand /= level[:, None, None]

    age_days = np.arange(design.days, dtype=np.float32)[::-1]
    recency = known * np.exp2(-age_days / _HALF_LIFE_DAYS)
    rough = design.levels.fit(np.minimum(demand, 12), recency)
    miss = np.abs(demand - predicted(design.levels.columns, rough)) * known
    usual = 2 * miss.sum(axis=-1, keepdims=True) / (known.sum(axis=-1, keepdims=True) + 1) + 1e-6
    trust = known / np.sqrt(1 + np.square(miss / usual))
    weights = recency * trust
    moved = demand[..., 1:] - _CARRIED_OVER * demand[..., :-1]
    of_levels = design.levels.fit(demand, weights)
    of_changes = design.changes.fit(moved, weights[..., 1:] * trust[..., :-1])
    return Response(level, demand, known, usable, of_levels, of_changes)


def response_ahead(panel: Panel) -> np.ndarray:
    """[steps ahead, series]: the long-run response alone, whatever demand has lately done."""
    panel = with_derived_drivers(panel)
    design = Design(panel, complete_weather(panel))
    response = fit_response(panel, design)
    values = unfolded(predicted(design.columns[:, :, design.days :], response.of_levels))
    return np.maximum(values.T[: len(panel.demand) - panel.seen], 0) * response.level
