"""Scoring a demand model on a table, from origins that walk through its last part."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, source_of
from gaszoo.intake.account import with_inputs
from gaszoo.models.demand.checks import screened
from gaszoo.models.demand.degree_days import degree_day_forecast
from gaszoo.models.demand.module import Demand
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.reading import read_record
from gaszoo.models.demand.scoring import (
    Forecaster,
    forecaster_of,
    replay_forecasts,
    score_forecasts,
    spaced,
)
from gaszoo.models.demand.weather_error import USUAL, Archive, Source
from gaszoo.network.network import Network

_MOST_ORIGINS = 100


def backtest(
    model: Demand,
    table: pd.DataFrame,
    *,
    start: str | pd.Timestamp | None = None,
    weather: bool | Literal["observed", "forecast"] = True,
    weather_archive: Source | None = None,
    by: str | None = None,
    network: Network | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Errors and coverage, beside a degree-day regression and the seasonal naive forecast.

    Args:
        model: A demand or load model.
        table: Demand, with the weather that was observed.
        start: Of the first forecast. By default, after the data that the model was tuned on, or
            else in the table's last fifth.
        weather: True or `observed` gives each forecast the table's weather as exact, which
            flatters it. `forecast` allows for an error in it. False withholds it.
        weather_archive: Past weather forecasts. Each forecast then starts where one was issued,
            and is given that in place of the table's weather.
        by: Splits the scores by `lead`, `series`, `origin` or `heating`.
        network: As for `forecast`.
        keywords: `country`, `timezone`, `target`, `columns` and `start_hour`, as for `forecast`.
    """
    if not isinstance(model, Demand):
        raise InputError("a backtest needs a demand or load model")
    if by not in (None, "lead", "series", "origin", "heating"):
        raise InputError(f"by is '{by}', but must be lead, series, origin or heating")
    if weather not in (True, False, "observed", "forecast"):
        raise InputError(f"weather is '{weather}', but must be observed, forecast or False")
    if weather_archive is not None and weather in (False, "observed"):
        raise InputError("give either a weather_archive, or observed or no weather")
    reading = model.reading(**keywords)
    panel, binding, account = read_record(table, model.pace, reading, model.reads, "table")
    error = model.weather_error or USUAL
    known: bool | Callable[[Panel], Panel] = bool(weather)
    with located(source_of(table, "table")):
        truth = screened(panel, account, "table").demand
        span = _span(model, panel, start)
    origins = np.array(spaced(span, _MOST_ORIGINS))
    if weather == "forecast":
        known = error.allowed_for
    if weather_archive is not None:
        archive = Archive(weather_archive, table, binding, model.pace, reading, account)
        origins = np.intersect1d(archive.origins(panel), span)
        if not len(origins):
            first, last = panel.calendar.index[[span[0], span[-1]]]
            raise InputError(f"{archive.name}: none of it was issued from {first} to {last}")
        origins = origins[:: len(origins) // _MOST_ORIGINS | 1]
        error = archive.error_in(panel.rows(slice(span[0]), span[0])) or error

        def known(view: Panel) -> Panel:
            return error.allowed_for(archive.as_forecast(view))

    forecasters: dict[str, Forecaster] = {
        "model": forecaster_of(model, network),
        "degree-day regression": lambda view: (degree_day_forecast(view),),
    }
    with located(source_of(table, "table")):
        rows = replay_forecasts(panel, forecasters, origins, model.horizon, known, truth)
    return with_inputs(score_forecasts(rows, *filter(None, [by])), account.table())


def _span(model: Demand, panel: Panel, start: str | pd.Timestamp | None) -> range:
    """The steps at which a forecast may start."""
    clock = panel.calendar.index
    tuned_until = model.card.get("tuned_until")
    first = panel.seen * 4 // 5
    if start is not None:
        try:
            first = int(clock.searchsorted(pd.Timestamp(start).tz_localize(None)))
        except ValueError:
            raise InputError(f"'{start}' is not a date") from None
    elif tuned_until is not None and clock[0] <= pd.Timestamp(tuned_until):
        first = int(clock.searchsorted(pd.Timestamp(tuned_until), "right"))
        if first + model.horizon > panel.seen:
            raise InputError(
                f"the model was tuned on data up to {tuned_until}, and fewer than {model.horizon} "
                "steps follow that. Add later rows, or give a start to score it on data it has seen"
            )
    span = range(max(first, panel.pace.least), panel.seen - model.horizon + 1)
    if not span:
        raise InputError(f"it is too short to score a forecast of {model.horizon} steps from there")
    return span
