"""A daily forecast as a base plus named effects: exact SHAP values over groups of inputs."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, suggest
from gaszoo.files import PathLike
from gaszoo.models.demand.evidence import gather_evidence
from gaszoo.models.demand.mixer_net import MEDIAN, MixerNet
from gaszoo.models.demand.panel import DAILY, Panel, Reading, read_panel
from gaszoo.models.demand.weather import complete_weather
from gaszoo.models.load.module import Load
from gaszoo.tables.calendar import WEEKDAYS, calendar_of
from gaszoo.tables.io import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUPS = ("recent load", "temperature", "weekday", "holidays")
_MOST_DRIVERS = 5


class Explanation:
    """`effects` has a row per series and day: `base` and the effects add up to `forecast`."""

    def __init__(self, effects: pd.DataFrame) -> None:
        self.effects = effects

    def _of(self, series: str | None) -> tuple[str, pd.DataFrame]:
        names = self.effects.index.unique("series")
        if series is not None and series not in names:
            raise InputError(f"there is no series {series}.{suggest(series, names)}")
        series = series or self.effects["forecast"].groupby("series").sum().idxmax()
        return series, self.effects.loc[series]

    def plot_summary(self, series: str | None = None, path: PathLike | None = None) -> "Figure":
        """Each effect on each day, for one series: by default the largest."""
        import shap

        name, table = self._of(series)
        return _drawn(
            lambda: shap.plots.beeswarm(_for_shap(table), show=False, color_bar=False), name, path
        )

    def plot_waterfall(
        self, day: Any = None, series: str | None = None, path: PathLike | None = None
    ) -> "Figure":
        """From the base to the forecast of one day: by default the highest."""
        import shap

        name, table = self._of(series)
        dates = list(table.index.strftime("%Y-%m-%d"))
        date = dates[table["forecast"].argmax()] if day is None else str(day)[:10]
        if date not in dates:
            raise InputError(
                f"the forecast has no day {day}; it runs from {dates[0]} to {dates[-1]}"
            )
        return _drawn(
            lambda: shap.plots.waterfall(_for_shap(table)[dates.index(date)], show=False),
            f"{name}, {date}",
            path,
        )

    def save(self, folder: PathLike) -> None:
        write_table(self.effects.reset_index(), Path(folder) / "effects.csv", index=False)
        self.plot_summary(path=Path(folder) / "summary.png")
        self.plot_waterfall(path=Path(folder) / "waterfall.png")


def _for_shap(table: pd.DataFrame) -> Any:
    import shap

    from gaszoo.results.plots import plain

    effects = table.drop(columns=["base", "forecast"])
    return shap.Explanation(
        effects.to_numpy(), table["base"].to_numpy(), feature_names=[*map(plain, effects)]
    )


def _drawn(draw: Any, title: str, path: PathLike | None) -> "Figure":
    from matplotlib import pyplot

    from gaszoo.results.plots import plain, save_figure

    figure = pyplot.figure()
    draw()
    figure.suptitle(plain(title))
    figure.tight_layout()
    return save_figure(figure, path)


def explain(
    model: Load, history: pd.DataFrame, future: pd.DataFrame | None = None, **keywords: Any
) -> Explanation:
    """Takes the arguments of `forecast`.

    The base is an ordinary midweek day in the season's usual weather, without regard to how the
    load has lately run.
    """
    import shap

    if not isinstance(model, Load):
        raise InputError("explanations need a daily load model, such as load-40d")
    keywords.pop("network", None)
    panel, asked = read_panel(history, future, DAILY, Reading(**keywords))
    given = np.flatnonzero(~np.isnan(panel.drivers[panel.seen :]).all(axis=(0, 1)))
    drivers = (
        {panel.driver_names[k]: [k] for k in given}
        if len(given) <= _MOST_DRIVERS
        else {"other drivers": list(given)}
    )
    usual = complete_weather(panel).usual

    @cache
    def points(present: tuple[bool, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Without and with the recent load, which costs no second fit."""
        temperature, weekday, holidays, *kept = present
        view = _with_calendar(panel, weekday, holidays).without_weather(len(usual))
        if not temperature:
            view.temperature[panel.seen :] = np.where(
                np.isnan(panel.temperature).all(axis=0), np.nan, usual[panel.seen :]
            )
        for columns, is_kept in zip(drivers.values(), kept, strict=True):
            view.drivers[panel.seen :, :, columns * (not is_kept)] = np.nan
        return _points(model, view)

    def forecasts(masks: np.ndarray) -> np.ndarray:
        return np.stack(
            [points(tuple(mask[1:] > 0))[int(mask[0])][asked.steps].T.ravel() for mask in masks]
        )

    count = len(_GROUPS) + len(drivers)
    found = shap.explainers.Exact(forecasts, np.zeros((1, count)))(np.ones((1, count)), silent=True)
    index = pd.MultiIndex.from_product([panel.names, asked.index], names=["series", "time"])
    effects = pd.DataFrame(found.values[0].reshape(count, -1).T, index, [*_GROUPS, *drivers])
    effects.insert(0, "base", np.ravel(found.base_values))
    return Explanation(effects.assign(forecast=forecasts(np.ones((1, count)))[0]))


def _with_calendar(panel: Panel, weekday: bool, holidays: bool) -> Panel:
    ahead = (
        panel.calendar[panel.seen :].copy()
        if holidays
        else calendar_of(panel.calendar.index[panel.seen :], None)
    )
    if not weekday:
        ahead[list(WEEKDAYS)], ahead["off"] = np.float32(0), ahead["holiday"]
    return replace(panel, calendar=pd.concat([panel.calendar[: panel.seen], ahead]))


def _points(model: Load, view: Panel) -> tuple[np.ndarray, np.ndarray]:
    net: Any = model.net
    if isinstance(net, MixerNet):
        evidence = gather_evidence(view)[0]
        return evidence.base.T.astype(float), model.quantiles(evidence, view.names)[
            ..., MEDIAN
        ].astype(float)
    demand = view.demand.copy()
    demand[: view.seen] = np.nanmean(demand, axis=0)
    plain, recent = (
        net.quantiles(seen)[..., MEDIAN] for seen in (replace(view, demand=demand), view)
    )
    return plain, recent
