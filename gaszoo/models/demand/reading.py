"""A user's history and future as a panel, with an account of every column."""

from datetime import tzinfo
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.intake.account import Account
from gaszoo.models.demand.checks import refuse_other_scale_ahead, screen_in_place
from gaszoo.models.demand.columns import Binding, Bound, is_amount, meanings_of
from gaszoo.models.demand.future import (
    asked_times,
    bridged,
    checked_times,
    daily_profile,
    hours_of_days,
)
from gaszoo.models.demand.grid import Rows, spacing_of
from gaszoo.models.demand.panel import DAILY, DAY, HOUR, HOURLY, Asked, Pace, Panel, Reading
from gaszoo.tables.calendar import calendar_of
from gaszoo.tables.times import in_time_order, time_zone

MAX_VALUES = 500_000_000
_COLUMNS_AT_ONCE = 96
# What a network reads besides demand: nothing, weather and the drivers that are known ahead, or
# every driver, which it takes to be the season's where the future lacks it.
Reads = Literal["demand", "known drivers", "all drivers"]


def read_panel(
    history: pd.DataFrame,
    future: pd.DataFrame | None,
    pace: Pace,
    reading: Reading,
    reads: Reads = "known drivers",
) -> tuple[Panel, Asked, Binding]:
    """For a forecast: as much history as it uses, screened, and the future.

    The panel's `temperature_error` is an ensemble's spread, if the future has one.
    """
    account = Account()
    with located(source_of(history, "history")):
        history = checked_table(history)
        first = history.index.searchsorted(history.index[-1] - pace.step * (pace.most + 1))
        past = _past_rows(history.iloc[first:], pace, reading, account, "history")
    with located(source_of(future, "future")):
        given = checked_table(checked_times(future, past, reading))
        ahead = Rows(in_zone(given, past.table.index.tz), pace, reading, account, "future")
        index, clock = asked_times(ahead, past, reading)
        index = index.tz_convert(given.index.tz) if index.tz and given.index.tz else index
        steps = np.maximum(((clock - past.clock[-1]) // pace.step).to_numpy() - 1, 0)
        if not len(steps):
            raise InputError("it ends before the history does")
        # A clock change can add an hour to the clock that the rows do not have.
        if steps.max() >= pace.longest + (pace is HOURLY and len(steps) == pace.longest):
            raise InputError(
                f"it ends {steps.max() + 1} steps ahead, past the limit of {pace.longest}"
            )
    with located(source_of(history, "history")):
        binding = Binding(history, reading.target, reading.columns, list(ahead.table.columns))
    with located(source_of(future, "future")):
        known = binding.ahead(ahead.table)
    if reads == "known drivers":
        binding.keep_drivers_of(known)
    with located(source_of(history, "history")):
        panel = _panel(past, binding, reading, max(steps.max() + 1, pace.horizon), known)
        screen_in_place(panel, account, "history")
        _refuse_empty(panel)
    with located(source_of(future, "future")):
        add_weather_ahead(panel, ahead, known, panel.seen + steps.max())
        _refuse_idle_weather(panel, known)
        refuse_other_scale_ahead(panel, known)
    _enter(
        account, past, binding.history, dict(zip(binding.names, binding.units, strict=True)), reads
    )
    _enter(account, ahead, known, {}, reads)
    _remark(account, panel, known, reads)

    factor = np.ones(len(panel.names))
    shown = past.table
    if past.is_finer and pace is DAILY:
        shown = pd.DataFrame(panel.demand, panel.calendar.index, panel.names)[: panel.seen]
    elif pace is HOURLY:
        row_h = spacing_of(index, min(past.spacing, HOUR)) / HOUR
        factor = np.where([is_amount(unit) for unit in binding.units], row_h, 1)
    return panel, Asked(index, steps, factor, shown, binding.units, reading, account), binding


def read_record(
    table: pd.DataFrame,
    pace: Pace,
    reading: Reading,
    reads: Reads = "known drivers",
    role: str = "data",
) -> tuple[Panel, Binding, Account]:
    """For training and backtests: a whole table, in which later rows stand in for futures.

    Its steps are not screened, since that must not look past an origin.
    """
    account = Account()
    with located(source_of(table, role)):
        table = checked_table(table)
        rows = _past_rows(table, pace, reading, account, role)
        binding = Binding(table, reading.target, reading.columns, [])
        binding.keep_drivers_known_ahead()
        panel = _panel(rows, binding, reading, 0, binding.history)
        _refuse_empty(panel)
    _enter(
        account, rows, binding.history, dict(zip(binding.names, binding.units, strict=True)), reads
    )
    return panel, binding, account


def checked_table(table: pd.DataFrame) -> pd.DataFrame:
    """In order of time, and with distinct strings as its columns' names."""
    table = in_time_order(table)
    if not all(isinstance(name, str) for name in table.columns):
        table = table.rename(columns=str)
    if not table.columns.is_unique:
        raise InputError(f"two columns are named {table.columns[table.columns.duplicated()][0]}")
    return table


def in_zone(table: pd.DataFrame, zone: tzinfo | None) -> pd.DataFrame:
    """Hours on the history's clock, whatever zone they came in. Days keep their dates."""
    if zone is None or table.index.tz is None or spacing_of(table.index, HOUR) >= 0.9 * DAY:
        return table
    return table.tz_convert(zone)


def _past_rows(
    table: pd.DataFrame, pace: Pace, reading: Reading, account: Account, role: str
) -> Rows:
    if reading.timezone:
        time_zone(reading.timezone)
    spacing = spacing_of(table.index, pace.step)
    if spacing > 1.1 * pace.step:
        advice = (
            "this model needs daily rows or finer"
            if pace is DAILY
            else "use load-40d for daily rows"
        )
        raise InputError(f"its rows are {spacing} apart; {advice}")
    return Rows(table, pace, reading, account, role)


def _panel(past: Rows, binding: Binding, reading: Reading, steps_ahead: int, known: Bound) -> Panel:
    """With blanks after the history."""
    pace = past.pace
    names = binding.names
    seen = (past.steps[-1] - past.steps[0]) // pace.step + 1
    if seen * len(names) > MAX_VALUES:
        raise InputError(f"steps times series pass the limit of {MAX_VALUES:,}")
    if seen < pace.least:
        unit = "hours" if pace is HOURLY else "days"
        raise InputError(f"it is too short: {seen} {unit}, where this model needs {pace.least}")
    grid = pd.date_range(past.steps[0], periods=seen + steps_ahead, freq=pace.step, name="time")
    places = slice(seen) if len(past.steps) == seen else grid.get_indexer(past.steps)

    demand = np.full((len(grid), len(names)), np.nan, np.float32, order="F")
    for first in range(0, len(names), _COLUMNS_AT_ONCE):
        some = slice(first, first + _COLUMNS_AT_ONCE)
        demand[places, some] = past.demand(names[some])
    if past.is_finer:
        amounts = [is_amount(unit) for unit in binding.units]
        demand[:, amounts] *= _rows_per_step(grid, past, reading)[:, None]

    quantities = list(binding.history.drivers)
    is_shared = binding.history.is_shared(quantities) and known.is_shared(quantities)
    width = 1 if is_shared else len(names)
    temperature = np.full((len(grid), width), np.nan, np.float32, order="F")
    drivers = np.full((len(grid), width, len(quantities)), np.nan, np.float32)
    temperature[places], _, drivers[places] = past.weather(
        binding.history, quantities, range(width)
    )
    calendar = calendar_of(grid, reading.country)
    error = np.zeros(temperature.shape, np.float32)
    return Panel(pace, names, calendar, demand, temperature, error, drivers, quantities, seen)


def _rows_per_step(grid: pd.DatetimeIndex, past: Rows, reading: Reading) -> np.ndarray:
    """A gas day has 23 or 25 hours when the clocks change."""
    if past.pace is HOURLY:
        return np.full(len(grid), HOUR / past.spacing)
    starts = pd.date_range(grid[0], periods=len(grid) + 1) + reading.start_hour * HOUR
    if zone := past.table.index.tz and (reading.timezone or past.table.index.tz):
        starts = starts.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return ((starts[1:] - starts[:-1]) / past.spacing).to_numpy()


def _refuse_empty(panel: Panel) -> None:
    blank = np.flatnonzero(np.isnan(panel.demand[panel.seen - 1]))
    empty = blank[np.isnan(panel.demand[:, blank]).all(axis=0)]
    if len(empty):
        raise InputError(f"{name_some(panel.names[at] for at in empty)}: no value in the history")


def _refuse_idle_weather(panel: Panel, known: Bound) -> None:
    """A temperature ahead that has no sound value, or no past to learn its effect from."""
    thermometer = next(filter(None, known.temperatures), None)
    if thermometer is None:
        return
    column = thermometer[0].column
    if np.isnan(panel.temperature[panel.seen :]).all():
        raise InputError(f"column {column} has no sound value after the history's end")
    if np.isnan(panel.temperature[: panel.seen]).all():
        raise InputError(f"it has {column}, but the history's temperature has no sound value")


def add_weather_ahead(panel: Panel, ahead: Rows, known: Bound, last_step: int) -> None:
    """Write a future's weather into a panel, up to `last_step`."""
    series = range(panel.temperature.shape[1])
    celsius, spread, drivers = ahead.weather(known, panel.driver_names, series, is_forecast=True)
    clock = pd.DatetimeIndex(panel.calendar.index)
    later = slice(panel.seen, None)
    is_daily = ahead.spacing >= 0.9 * DAY
    for into, values in (
        (panel.temperature, celsius),
        (panel.temperature_error, spread),
        (panel.drivers, drivers),
    ):
        values = values.reshape(len(values), -1)
        is_temperature = into is panel.temperature
        on_grid = pd.DataFrame(values, ahead.steps).reindex(clock[later]).to_numpy()
        if panel.pace is HOURLY and is_daily:
            on_grid = hours_of_days(values, ahead.steps, clock[later], is_temperature)
            if is_temperature:
                on_grid = on_grid + daily_profile(into, clock, panel.seen)[later]
        elif panel.pace is HOURLY and np.isnan(on_grid[: last_step - panel.seen + 1]).any():
            profile = daily_profile(into, clock, panel.seen)[later] if is_temperature else 0.0
            on_grid = bridged(on_grid, profile, last_step - panel.seen)
        into[later] = on_grid.reshape(into[later].shape)
    np.nan_to_num(panel.temperature_error[later], copy=False)


def _enter(account: Account, rows: Rows, bound: Bound, units: dict[str, str], reads: Reads) -> None:
    columns = list(rows.table.columns)
    if reads == "demand":
        bound = Bound([], {}, dict.fromkeys(columns, "this model reads only demand") | bound.unused)
    account.read(rows.role, columns, partial(meanings_of, columns, bound, units))


def _remark(account: Account, panel: Panel, known: Bound, reads: Reads) -> None:
    """What the forecast has to do without."""
    unit = "h" if panel.pace is HOURLY else "d"
    tails = panel.blank_tails()
    for at in np.flatnonzero(tails).tolist():
        why = f"forecast from its last sound reading, {tails[at]} {unit} before the end"
        account.remark("history", panel.names[at], why)
    if reads == "demand" or not any(known.temperatures):
        return
    is_blank = np.isnan(panel.temperature)
    lacking = is_blank[: panel.seen].all(axis=0) | is_blank[panel.seen :].all(axis=0)
    for at in np.flatnonzero(lacking).tolist():
        account.remark("history", panel.names[at], "it has no temperature, ahead or in the past")
