"""The daily-load paper's features (its Table 2 and section 3.1), named `<level>:<feature>`."""

import numpy as np
import pandas as pd

from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.weather import complete_weather, season_of
from gaszoo.tables.calendar import HOLIDAYS, WEEKDAYS

LEVELS = ("L1", "L2", "L3", "L4")
_COLD_BELOW_C, _HEATING_BELOW_C, _FESTIVAL_DAYS = 5.0, 15.0, 7


def paper_features(panel: Panel) -> tuple[np.ndarray, tuple[str, ...]]:
    """[days, series, features] and their names. Weather that is not given is the season's."""
    panel = panel.with_own_weather()
    celsius = complete_weather(panel).temperature
    tables = []
    for series in range(len(panel.names)):
        drivers = panel.drivers[:, series]
        drivers = (
            np.where(np.isnan(drivers), season_of(panel, drivers), drivers)
            if drivers.size
            else drivers
        )
        weather = pd.DataFrame(drivers, panel.calendar.index, panel.driver_names)
        tables.append(
            _features(panel.calendar, pd.Series(celsius[:, series], weather.index), weather)
        )
    return np.stack([table.to_numpy(np.float32) for table in tables], axis=1), tuple(tables[0])


def _features(calendar: pd.DataFrame, celsius: pd.Series, drivers: pd.DataFrame) -> pd.DataFrame:
    own = drivers.filter(regex="event|school")
    # A week of days off with holidays in it, such as the Spring Festival.
    festival = (
        calendar["off"].groupby((calendar["off"] == 0).cumsum()).transform("sum") * calendar["off"]
        >= _FESTIVAL_DAYS
    )
    date = calendar[[*WEEKDAYS, *HOLIDAYS]].assign(
        year_sin=np.sin(calendar["year_angle"]),
        year_cos=np.cos(calendar["year_angle"]),
        week_before_holiday=calendar["days_to_holiday"].between(1, 7),
        days_after_holiday=calendar["days_since_holiday"].between(1, 3),
        festival=festival,
        week_before_festival=(festival[::-1].rolling(8, min_periods=1).max()[::-1] > 0) & ~festival,
        days_after_festival=(festival.rolling(4, min_periods=1).max() > 0) & ~festival,
        **own,
    )
    cold = celsius < _COLD_BELOW_C
    now = drivers.drop(columns=[*own, *drivers.filter(regex="pressure|forecast")]).assign(
        temperature=celsius, cumulative_cold=cold.groupby((~cold).cumsum()).cumsum()
    )
    if now.filter(like="heating").empty:
        now["heating"] = celsius.rolling(5, min_periods=1).mean() < _HEATING_BELOW_C
    before = (
        drivers.filter(like="pressure")
        .shift()
        .assign(temperature=celsius.shift(), temperature_change=celsius.diff())
    )
    before = before.join(drivers.filter(regex="humidity|wind|gust").diff().add_suffix("_change"))
    if not (humidities := drivers.filter(like="humidity")).empty:
        humidity = humidities.mean(axis=1)
        now["cold_and_dry"] = (celsius < 10) * (60 - humidity).clip(lower=0)
        vapour_hpa = humidity / 100 * 6.105 * np.exp(17.27 * celsius / (237.7 + celsius))
        before["heat_index"] = (celsius + 0.33 * vapour_hpa - 4).shift()
    if not (forecasts := drivers.filter(like="forecast")).empty:
        missed = (celsius - forecasts.iloc[:, 0]).shift()
        now["forecast_error"] = missed.where(missed.abs() > 3, 0)
    levels = zip(
        LEVELS,
        (date.shift(-1)[["saturday", "monday", "holiday", "festival", *own]], date, now, before),
        strict=True,
    )
    return (
        pd.concat([table.add_prefix(f"{level}:") for level, table in levels], axis=1)
        .astype(float)
        .ffill()
        .bfill()
    )
