"""Scoring a demand model on a table, from origins that walk through its last part."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from gaszoo.errors import InputError, located, source_of
from gaszoo.models.demand.module import Demand
from gaszoo.models.demand.panel import HOURLY, Asked, Panel, Reading, read_panel
from gaszoo.network.network import Network

# From a panel: the point forecast [steps, series], and the ends of a 90% interval if it has one.
Forecaster = Callable[[Panel], tuple[np.ndarray, ...]]
_HEATING_BELOW_C = 15.0


def forecaster_of(model: Demand, network: Network | None = None) -> Forecaster:
    def forecast(view: Panel) -> tuple[np.ndarray, ...]:
        index = pd.DatetimeIndex(view.calendar.index[view.seen :][: model.horizon])
        asked = Asked(index, np.arange(len(index)), np.ones(len(view.names)), pd.DataFrame())
        found = model.forecast_panel(view, asked, network)
        return tuple(table.to_numpy() for table in (found.point, *found.interval(0.9)))

    return forecast


def replay_forecasts(
    panel: Panel,
    forecasters: dict[str, Forecaster],
    origins: range,
    horizon: int,
    weather: bool = True,
) -> pd.DataFrame:
    """One row per forecaster, origin, lead and series, beside the seasonal naive."""
    parts = []
    for origin in tqdm(origins, "Backtest", disable=None, leave=False):
        view, ahead = (
            panel.at(origin, max(horizon, panel.pace.horizon)),
            slice(origin, origin + horizon),
        )
        view = view if weather else view.without_weather(view.seen)
        some = np.flatnonzero(~np.isnan(view.demand).all(axis=0))
        view = view if len(some) == len(view.names) else view.of(some)
        facts = {
            "origin": panel.calendar.index[origin],
            "lead": np.arange(1, horizon + 1).repeat(len(some)),
            "series": np.tile(view.names, horizon),
            "heating": panel.temperature[ahead, some].ravel() < _HEATING_BELOW_C,
            "truth": panel.demand[ahead, some].ravel(),
        }
        for name, forecast in (
            forecasters | {"seasonal naive": lambda seen: (seen.naive(),)}
        ).items():
            found = zip(("forecast", "low", "high"), forecast(view), strict=False)
            values = {"low": np.nan, "high": np.nan} | {k: v[:horizon].ravel() for k, v in found}
            parts.append(pd.DataFrame({"model": name} | facts | values))
    return pd.concat(parts, ignore_index=True).dropna(subset=["truth", "forecast"])


def score_forecasts(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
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


def backtest(
    model: Demand,
    table: pd.DataFrame,
    *,
    start: str | pd.Timestamp | None = None,
    weather: bool = True,
    by: str | None = None,
    network: Network | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Errors and coverage from `start` on, by default in the last fifth, beside a seasonal naive.

    With `weather`, each forecast is given the observed weather, which flatters it. `by` is `lead`,
    `series`, `origin` or `heating`. The other keywords are those of `forecast`.
    """
    if not isinstance(model, Demand):
        raise InputError("a backtest needs a demand or load model")
    if by not in (None, "lead", "series", "origin", "heating"):
        raise InputError(f"by is '{by}', but must be lead, series, origin or heating")
    pace = model.pace
    panel, _ = read_panel(table, None, pace, Reading(**keywords), whole=True)
    with located(source_of(table, "table")):
        try:
            first = (
                panel.seen * 4 // 5
                if start is None
                else panel.calendar.index.searchsorted(pd.Timestamp(start).tz_localize(None))
            )
        except ValueError:
            raise InputError(f"'{start}' is not a date") from None
        span = range(max(int(first), pace.least), panel.seen - model.horizon + 1)
        if not span:
            raise InputError(
                f"it is too short to score a forecast of {model.horizon} steps from there"
            )
    # Strides that share no factor with a week or a day visit every weekday and hour.
    strides = (1, 5, 29, 101, 269) if pace is HOURLY else (1, 3, 11)
    stride = next((s for s in strides if len(span) / s <= 100), strides[-1])
    rows = replay_forecasts(
        panel, {"model": forecaster_of(model, network)}, span[::stride], model.horizon, weather
    )
    return score_forecasts(rows, *filter(None, [by]))
