"""Weather where none is given: the season's usual, which the last known anomaly fades into."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaszoo.models.demand.panel import DAILY, Panel

ANOMALY_LASTS_DAYS = 3.5
_USUAL_SPREAD_C = 3.0


class Weather(NamedTuple):
    """Arrays are [steps, series, ...]."""

    temperature: np.ndarray  # 0 for a series that has none
    has_temperature: np.ndarray  # [series]
    usual: np.ndarray
    doubt_c: np.ndarray  # standard deviation, 0 where the temperature was given
    error_c: np.ndarray  # that of a weather forecast, 0 where the temperature was observed
    drivers: np.ndarray  # standardised departures from their season, 0 where unknown


def season_of(panel: Panel, values: np.ndarray) -> np.ndarray:
    """A ridge fit of yearly and daily waves to the history of each column."""
    year, day = (panel.calendar[name].to_numpy()[:, None] for name in ("year_angle", "day_angle"))
    years = panel.seen / panel.pace.per_day / 365
    angles = np.hstack([year, 2 * year * (years > 0.9), day, 2 * day])
    waves = np.hstack([np.ones_like(year), np.cos(angles), np.sin(angles)]).astype(np.float32)
    past, seen = waves[: panel.seen], values[: panel.seen]
    known = ~np.isnan(seen)
    grams = known.T.astype(np.float32) @ (past[:, :, None] * past[:, None]).reshape(len(past), -1)
    ridge = np.diag([1e-6, *[panel.pace.per_day * (0.5 if years > 0.5 else 30), 1, 1, 1] * 2])
    sums = np.where(known, seen, 0).T @ past
    return waves @ np.linalg.solve(grams.reshape(-1, 9, 9) + ridge, sums[..., None])[
        ..., 0
    ].T.astype(np.float32)


def season_spread_c(panel: Panel, usual: np.ndarray) -> np.ndarray:
    """[series]: how far from `usual` the temperature has been at the time of year to forecast."""
    anomaly = (panel.temperature - usual)[: panel.seen]
    angle = panel.calendar["year_angle"].to_numpy()
    middle = angle[(panel.seen + len(angle) - 1) // 2]
    near = np.exp(4 * (np.cos(angle[: panel.seen] - middle) - 1))
    near /= panel.pace.per_day
    squares = near @ np.nan_to_num(anomaly) ** 2 + 10 * _USUAL_SPREAD_C**2
    return np.sqrt(squares / (near @ ~np.isnan(anomaly) + 10))


def with_derived_drivers(panel: Panel) -> Panel:
    """With what the temperatures say besides a series' own, as further drivers.

    Copies of one station's weather become one, which is quicker to fit.
    """
    if not panel.shares_weather and all(map(_is_alike, (panel.temperature, panel.drivers))):
        panel = replace(
            panel,
            temperature=panel.temperature[:, :1],
            temperature_error=panel.temperature_error.max(axis=1, keepdims=True),
            drivers=panel.drivers[:, :1],
        )
    celsius = panel.temperature
    known = ~np.isnan(celsius)
    has_temperature = known.any(axis=0)
    derived = {}
    if panel.pace is DAILY and has_temperature.any():
        # A gas day runs into the next morning, which a calendar day's mean leaves out.
        derived["next day"] = np.diff(celsius, axis=0, append=np.float32(np.nan))
    if has_temperature.sum() > 1:
        # Power stations and wind follow the weather of the whole area.
        count = known.sum(axis=1, keepdims=True)
        enough = np.where(count >= 0.9 * has_temperature.sum(), count, np.nan)
        derived["area"] = np.nansum(celsius, axis=1, keepdims=True) / enough - celsius
    if not derived:
        return panel
    drivers = np.dstack([panel.drivers, *derived.values()]).astype(np.float32)
    return replace(panel, drivers=drivers, driver_names=[*panel.driver_names, *derived])


def _is_alike(values: np.ndarray) -> bool:
    first = values[:, 0]
    return all(np.array_equal(other, first, equal_nan=True) for other in values.swapaxes(0, 1))


def complete_weather(panel: Panel) -> Weather:
    """The panel's weather without blanks, and how uncertain it is."""
    usual = season_of(panel, panel.temperature)
    known = ~np.isnan(panel.temperature)
    has_temperature = known[: panel.seen].any(axis=0)
    anomaly = np.where(known, panel.temperature - usual, 0)
    steps = np.arange(len(known))[:, None]
    last = np.maximum.accumulate(np.where(known, steps, 0), axis=0)
    kept = np.exp((last - steps) / (ANOMALY_LASTS_DAYS * panel.pace.per_day), dtype=np.float32)
    temperature = (usual + kept * np.take_along_axis(anomaly, last, axis=0)) * has_temperature
    error_c = kept * np.take_along_axis(panel.temperature_error, last, axis=0) * has_temperature
    doubt_c = season_spread_c(panel, usual) * np.sqrt(1 - kept**2) * has_temperature

    drivers = panel.drivers.reshape(len(known), panel.drivers[0].size)
    if drivers.size:
        drivers = np.nan_to_num(drivers - season_of(panel, drivers))
        drivers = np.clip(drivers / (drivers[: panel.seen].std(axis=0) + 1e-3), -6, 6)
    departures = drivers.reshape(panel.drivers.shape)
    return Weather(temperature, has_temperature, usual, doubt_c, error_c, departures)
