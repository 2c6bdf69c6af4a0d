"""Forecasts replayed from origins in a record, and their scores."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from gaszoo.models.demand.checks import screen_in_place
from gaszoo.models.demand.module import Demand
from gaszoo.models.demand.panel import Asked, Panel
from gaszoo.network.network import Network

# From a panel: the point forecast [steps, series], and the ends of a 90% interval if it has one.
Forecaster = Callable[[Panel], tuple[np.ndarray, ...]]
# From a panel with the weather that was observed after its history, one with what was known.
Weather = Callable[[Panel], Panel]
_HEATING_BELOW_C = 15.0


def forecaster_of(model: Demand, network: Network | None = None) -> Forecaster:
    """A model as `replay_forecasts` takes it."""

    def forecast(view: Panel) -> tuple[np.ndarray, ...]:
        # As in a forecast, a driver counts only if it is known ahead.
        if model.reads == "known drivers" and np.isnan(view.drivers[view.seen :]).all():
            view = view.without_drivers()
        found = model.forecast_panel(view, Asked.steps_of(view, model.horizon), network)
        return tuple(table.to_numpy() for table in (found.point, *found.interval(0.9)))

    return forecast


def spaced(span: range, most: int) -> range:
    """At most so many origins. A stride with no factor of a day or a week visits all of both."""
    stride = max(-(-len(span) // most), 1)
    while math.gcd(stride, 24 * 7) > 1:
        stride += 1
    return span[::stride]


def views_from(
    panel: Panel, origins: Iterable[int], steps: int, weather: Weather | None = None
) -> Iterator[tuple[int, Panel, np.ndarray]]:
    """Each origin, the record as it looked and was screened then, and the series it had begun."""
    for origin in origins:
        view = panel.at(origin, steps)
        view = weather(view) if weather else view
        screen_in_place(view)
        begun = np.flatnonzero(~np.isnan(view.demand).all(axis=0))
        if len(begun):
            yield origin, view if len(begun) == len(view.names) else view.of(begun), begun


def replay_forecasts(
    panel: Panel,
    forecasters: dict[str, Forecaster],
    origins: Iterable[int],
    horizon: int,
    weather: bool | Weather = True,
    truth: np.ndarray | None = None,
) -> pd.DataFrame:
    """One row per forecaster, origin, lead and series, beside the seasonal naive.

    Args:
        panel: The record.
        forecasters: By name.
        origins: The first step of each forecast.
        horizon: How many steps to keep.
        weather: Whether to give the observed weather; or a function that gives another.
        truth: To score against, if not the panel's demand.
    """
    truth = panel.demand if truth is None else truth
    celsius = panel.with_own_weather().temperature
    known = weather if callable(weather) else None if weather else _without_weather_ahead
    everyone = forecasters | {"seasonal naive": lambda view: (view.naive(),)}
    shown = tqdm(origins, "Backtest", disable=None, leave=False)
    parts = []
    for origin, view, some in views_from(panel, shown, max(horizon, panel.pace.horizon), known):
        ahead = slice(origin, origin + horizon)
        facts = {
            "origin": panel.calendar.index[origin],
            "lead": np.arange(1, horizon + 1).repeat(len(some)),
            "series": np.tile(view.names, horizon),
            "heating": celsius[ahead, some].ravel() < _HEATING_BELOW_C,
            "truth": truth[ahead, some].ravel(),
        }
        for name, forecast in everyone.items():
            found = zip(("forecast", "low", "high"), forecast(view), strict=False)
            values = {"low": np.nan, "high": np.nan} | {k: v[:horizon].ravel() for k, v in found}
            parts.append(pd.DataFrame({"model": name} | facts | values))
    return pd.concat(parts, ignore_index=True).dropna(subset=["truth", "forecast"])


def _without_weather_ahead(view: Panel) -> Panel:
    return view.without_weather(view.seen)


def score_forecasts(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    """Per model, and per value of the columns `by`, from the rows of `replay_forecasts`."""
    error = (rows["forecast"] - rows["truth"]).abs().astype(float)
    inside = ((rows["low"] <= rows["truth"]) & (rows["truth"] <= rows["high"])).where(
        rows["low"].notna()
    )
    parts = {
        "error": error,
        "squared": error**2,
        "share": error / rows["truth"].where(rows["truth"] > 0),
    }
    grouped = rows.assign(**parts, inside=inside.astype(float)).groupby(["model", *by], sort=False)
    means = grouped[[*parts, "inside", "truth"]].mean()
    return pd.DataFrame(
        {
            "wape_pct": 100 * means["error"] / means["truth"],
            "mape_pct": 100 * means["share"],
            "mae": means["error"],
            "rmse": means["squared"] ** 0.5,
            "r2": 1 - means["squared"] / grouped["truth"].var(),
            "coverage_90_pct": 100 * means["inside"],
        }
    )
