"""A demand forecast as a base plus named effects: exact SHAP values over groups of inputs."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, source_of, suggest
from gaszoo.files import PathLike
from gaszoo.models.demand.module import Demand
from gaszoo.models.demand.net import MEDIAN
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.response import response_ahead
from gaszoo.models.demand.weather import complete_weather
from gaszoo.tables.calendar import HOLIDAYS, WEEKDAYS
from gaszoo.tables.io import write_table
from gaszoo.training.one_thread import on_one_thread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUPS = ("recent load", "temperature", "weekday", "holidays")
_MOST_DRIVERS = 5


class Explanation:
    """`effects` has a row per series and step: `base` and the effects add up to `forecast`.

    `inputs` accounts for each column given, as a forecast's does.
    """

    def __init__(self, effects: pd.DataFrame, inputs: pd.DataFrame) -> None:
        self.effects = effects
        self.inputs = inputs

    def _of(self, series: str | None) -> tuple[str, pd.DataFrame]:
        names = self.effects.index.unique("series")
        if series is not None and series not in names:
            raise InputError(f"there is no series {series}.{suggest(series, names)}")
        series = series or self.effects["forecast"].groupby("series").sum().idxmax()
        return series, self.effects.loc[series]

    def plot_summary(self, series: str | None = None, path: PathLike | None = None) -> "Figure":
        """Each effect at each step, for one series: by default the largest."""
        from gaszoo.results.effect_plots import summary_figure
        from gaszoo.results.plots import save_figure

        return save_figure(summary_figure(*self._of(series)), path)

    def plot_waterfall(
        self, day: Any = None, series: str | None = None, path: PathLike | None = None
    ) -> "Figure":
        """From the base to the forecast of one step: the highest, of all or of a `day` or hour."""
        from gaszoo.results.effect_plots import waterfall_figure
        from gaszoo.results.plots import save_figure

        name, table = self._of(series)
        is_daily = table.index.normalize().is_unique
        times = table.index.strftime("%Y-%m-%d" if is_daily else "%Y-%m-%d %H:%M")
        wanted = "" if day is None else str(day).replace("T", " ")[: len(times[0])]
        matching = times.str.startswith(wanted)
        if not matching.any():
            raise InputError(
                f"the forecast has no day {day}; it runs from {times[0]} to {times[-1]}"
            )
        at = np.where(matching, table["forecast"], -np.inf).argmax()
        return save_figure(waterfall_figure(f"{name}, {times[at]}", table.iloc[at]), path)

    def save(self, folder: PathLike) -> None:
        """Write `effects.csv`, and both pictures for the largest series."""
        write_table(self.effects.reset_index(), Path(folder) / "effects.csv", index=False)
        self.plot_summary(path=Path(folder) / "summary.png")
        self.plot_waterfall(path=Path(folder) / "waterfall.png")


def explain(
    model: Demand, history: pd.DataFrame, future: pd.DataFrame | None = None, **keywords: Any
) -> Explanation:
    """Takes the arguments of `forecast`.

    The base is an ordinary midweek day in the season's usual weather, without regard to how demand
    has lately run.
    """
    import shap

    if not isinstance(model, Demand):
        raise InputError("explanations need a demand or load model, such as load-40d")
    network = keywords.pop("network", None)
    capacity = keywords.pop("capacity", None)
    panel, asked = model.read(history, future, **keywords)
    # The weather's error moves no median.
    panel = replace(panel, temperature_error=0 * panel.temperature_error)
    given = np.flatnonzero(~np.isnan(panel.drivers[panel.seen :]).all(axis=(0, 1)))
    drivers = {panel.driver_names[k]: [k] for k in given}
    if len(given) > _MOST_DRIVERS:
        drivers = {"other drivers": list(given)}
    weather = complete_weather(panel)
    usual = np.where(weather.has_temperature, weather.usual, np.nan)

    @cache
    def points(present: tuple[bool, ...]) -> np.ndarray:
        recent, temperature, weekday, holidays, *kept = present
        view = _with_calendar(panel, weekday, holidays).without_weather(len(usual))
        if not temperature:
            view.temperature[panel.seen :] = usual[panel.seen :]
        for columns, is_kept in zip(drivers.values(), kept, strict=True):
            view.drivers[panel.seen :, :, columns * (not is_kept)] = np.nan
        if recent:
            return model.forecast_panel(view, asked, network, capacity).point.to_numpy()
        with on_one_thread():
            return _long_run(model, view)[asked.steps] * asked.factor

    def forecasts(masks: np.ndarray) -> np.ndarray:
        return np.stack([points(tuple(mask > 0)).T.ravel() for mask in masks])

    count = len(_GROUPS) + len(drivers)
    everything = np.ones((1, count))
    with located(source_of(history, "history")):
        forecast = forecasts(everything)[0]
    found = shap.explainers.Exact(forecasts, 0 * everything)(everything, silent=True)
    index = pd.MultiIndex.from_product([panel.names, asked.index], names=["series", "time"])
    effects = pd.DataFrame(found.values[0].reshape(count, -1).T, index, [*_GROUPS, *drivers])
    effects.insert(0, "base", np.ravel(found.base_values))
    return Explanation(effects.assign(forecast=forecast), asked.account.table())


def _with_calendar(panel: Panel, weekday: bool, holidays: bool) -> Panel:
    """With the days ahead all midweek days, or without their holidays, or both."""
    ahead = panel.calendar[panel.seen :].copy()
    if not holidays:
        # A holiday hides its weekday, which the same day of other weeks shows.
        roles = panel.calendar[list(WEEKDAYS)]
        usual = roles.groupby(roles.index.day_of_week).transform("mean").round()
        ahead[list(WEEKDAYS)] = usual[panel.seen :].to_numpy()
        ahead[list(HOLIDAYS)] = np.float32(0)
        ahead[["days_since_holiday", "days_to_holiday"]] = np.float32(8)
        ahead["off"] = np.maximum(ahead["saturday"], ahead["sunday"])
    if not weekday:
        ahead[list(WEEKDAYS)] = np.float32(0)
        ahead["off"] = ahead["holiday"]
    return replace(panel, calendar=pd.concat([panel.calendar[: panel.seen], ahead]))


def _long_run(model: Demand, view: Panel) -> np.ndarray:
    """[steps ahead, series], without regard to how demand has lately run."""
    if model.reads == "known drivers":
        return response_ahead(view)
    demand = view.demand.copy()
    demand[: view.seen] = np.nanmean(demand, axis=0)
    quantiles = model.predict_panel(replace(view, demand=demand)).quantiles
    return quantiles[view.pace.per_day :, :, MEDIAN]
