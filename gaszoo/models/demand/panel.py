"""Demand tables as arrays on an even grid of the local clock: hours, or gas days."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.models.demand.columns import Names, Renames, Roles, celsius, find_roles, numbers
from gaszoo.tables.calendar import calendar_of
from gaszoo.tables.times import checked_future, gas_days, in_time_order, local_clock, time_zone

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
MAX_VALUES = 500_000_000


class Pace(NamedTuple):
    """In steps: the usual horizon, the longest, and the least and most history."""

    step: pd.Timedelta
    horizon: int
    longest: int
    least: int
    most: int

    @property
    def per_day(self) -> int:
        return DAY // self.step


HOURLY = Pace(HOUR, 72, 168, 24, 24 * 420)
DAILY = Pace(DAY, 40, 120, 14, 1500)


@dataclass(frozen=True)
class Reading:
    """How to read a table: the keywords of `forecast`."""

    country: str | None = None
    timezone: str | None = None
    target: Names = None
    columns: Renames = None
    start_hour: float = 6


@dataclass(frozen=True)
class Panel:
    """Arrays are [steps, series, ...]. The first `seen` steps are history."""

    pace: Pace
    names: list[str]
    calendar: pd.DataFrame  # indexed by the local clock
    demand: np.ndarray  # per step, NaN where unknown
    temperature: np.ndarray
    drivers: np.ndarray
    driver_names: list[str]
    seen: int
    is_amount: np.ndarray
    neighbours: np.ndarray | None = None  # [series, n] the nearest others along the network

    def at(self, origin: int, steps: int, history: int | None = None) -> "Panel":
        """As it looked with `origin` steps seen, and the weather after them known."""
        rows = slice(max(origin - (history or self.pace.most), 0), origin + steps)
        arrays = {
            name: getattr(self, name)[rows].copy() for name in ("demand", "temperature", "drivers")
        }
        arrays["demand"][origin - rows.start :] = np.nan
        return replace(self, calendar=self.calendar.iloc[rows], seen=origin - rows.start, **arrays)

    def of(self, series: np.ndarray) -> "Panel":
        arrays = {
            name: getattr(self, name)[:, series] for name in ("demand", "temperature", "drivers")
        }
        names, amounts = [self.names[i] for i in series], self.is_amount[series]
        return replace(self, names=names, is_amount=amounts, neighbours=None, **arrays)

    def without_weather(self, from_step: int) -> "Panel":
        temperature, drivers = self.temperature.copy(), self.drivers.copy()
        temperature[from_step:], drivers[from_step:] = np.nan, np.nan
        return replace(self, temperature=temperature, drivers=drivers)

    def naive(self) -> np.ndarray:
        """The seasonal naive forecast: the last known value at the same time of the week."""
        week = 7 * self.pace.per_day
        period = week if self.seen >= week else self.pace.per_day
        recent = self.demand[self.seen - period * min(self.seen // period, 4) : self.seen]
        weeks = pd.DataFrame(recent.reshape(len(recent) // period, -1)).ffill().to_numpy()
        return weeks[-1].reshape(period, -1)[np.arange(len(self.demand) - self.seen) % period]


class Asked(NamedTuple):
    """The rows to return, as steps after the history, and each series' factor to their unit."""

    index: pd.DatetimeIndex
    steps: np.ndarray
    factor: np.ndarray
    history: pd.DataFrame  # in that unit


def _spacing(times: pd.Index, default: pd.Timedelta) -> pd.Timedelta:
    return pd.Series(times[-2000:]).diff().mode().iloc[0] if len(times) > 1 else default


def _on_grid(
    table: pd.DataFrame, roles: Roles, pace: Pace, reading: Reading, spacing: pd.Timedelta
) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """Per step, the means of demand, temperature and each driver [steps, 2 + drivers, series]."""
    times = pd.DatetimeIndex(table.index)
    if pace is HOURLY:
        clock = local_clock(times, reading.timezone).floor("h")
    elif spacing < 0.9 * DAY:
        clock = gas_days(times, reading.start_hour, reading.timezone)
    else:
        # A daily row stamped just before midnight by its zone belongs to the day that follows.
        clock = (
            local_clock(times, reading.timezone if times.tz and times[0].hour > 12 else None)
            + 3 * HOUR
        ).normalize()
        if not clock.is_unique:
            raise InputError(f"the day {clock[clock.duplicated()][0]:%Y-%m-%d} appears twice")
    parts = numbers(table, roles.targets), celsius(table, roles)
    values = np.stack(
        [*parts, *(numbers(table, names) for names in roles.drivers.values())], axis=1
    )
    if not clock.is_unique:
        grouped = pd.DataFrame(values.reshape(len(values), -1)).groupby(clock.to_numpy())
        means, counts = grouped.mean(), grouped.count().to_numpy()
        clock, values = (
            pd.DatetimeIndex(means.index),
            means.to_numpy(np.float32, copy=True).reshape(-1, *values.shape[1:]),
        )
        # Part of a day says little about the whole of it.
        enough = counts.reshape(values.shape)[:, 0] >= (0.8 * DAY / spacing if pace is DAILY else 1)
        values[:, 0][~enough] = np.nan
    return clock, values


def read_panel(
    history: pd.DataFrame,
    future: pd.DataFrame | None,
    pace: Pace,
    reading: Reading,
    whole: bool = False,
) -> tuple[Panel, Asked]:
    """Only the history that a forecast uses is read, unless `whole`."""
    if reading.timezone:
        time_zone(reading.timezone)
    with located(source_of(history, "history")):
        history = in_time_order(history)
        spacing = _spacing(history.index, pace.step)
        if spacing > 1.1 * pace.step:
            advice = (
                "use load-40d for daily rows"
                if pace is HOURLY
                else "this model needs daily rows or finer"
            )
            raise InputError(f"its rows are {spacing} apart; {advice}")
        if not whole:
            history = history.iloc[
                history.index.searchsorted(history.index[-1] - pace.step * (pace.most + 1)) :
            ]
        roles = find_roles(history, reading.target, reading.columns)
        if (history.index[-1] - history.index[0]) / pace.step * len(roles.targets) > MAX_VALUES:
            raise InputError(f"steps times series pass the limit of {MAX_VALUES:,}")
        clock, values = _on_grid(history, roles, pace, reading, spacing)
        seen = (clock[-1] - clock[0]) // pace.step + 1
        if seen < pace.least:
            unit = "hours" if pace is HOURLY else "days"
            raise InputError(f"it is too short: {seen} {unit}, where this model needs {pace.least}")
        empty = np.isnan(values[:, 0]).all(axis=0)
        if empty.any():
            raise InputError(
                f"{name_some(np.array(roles.targets)[empty])}: no value in the history"
            )
    with located(source_of(future, "future")):
        index, later_clock, later = _future(future, history, clock, roles, pace, reading)
        steps = ((later_clock - clock[-1]) // pace.step).to_numpy() - 1
        if steps.max() >= pace.longest:
            raise InputError(
                f"it ends {steps.max() + 1} steps ahead, past the limit of {pace.longest}"
            )
    grid = pd.date_range(
        clock[0], periods=seen + max(steps.max() + 1, pace.horizon), freq=pace.step, name="time"
    )
    filled = np.full((len(grid), *values.shape[1:]), np.nan, np.float32)
    filled[seen + np.unique(steps), 1:] = later[:, 1:]
    filled[grid.get_indexer(clock)] = values
    is_amount, factor = roles.is_amount, np.ones(len(roles.targets))
    if pace is DAILY and spacing < 0.9 * DAY:
        filled[:, 0] *= np.where(
            is_amount, _rows_per_day(grid, history, reading, spacing)[:, None], 1
        )
        history = pd.DataFrame(filled[:seen, 0], grid[:seen], roles.targets)
    elif pace is HOURLY and spacing < 0.9 * HOUR:
        filled[:, 0] *= np.where(is_amount, HOUR / spacing, 1)
        factor = np.where(is_amount, _spacing(index, spacing) / HOUR, 1)
    demand, drivers = np.maximum(filled[:, 0], 0), filled[:, 2:].swapaxes(1, 2)
    calendar = calendar_of(grid, reading.country)
    panel = Panel(
        pace,
        roles.targets,
        calendar,
        demand,
        filled[:, 1],
        drivers,
        list(roles.drivers),
        seen,
        is_amount,
    )
    return panel, Asked(index, np.maximum(steps, 0), factor, history)


def _rows_per_day(
    days: pd.DatetimeIndex, table: pd.DataFrame, reading: Reading, spacing: pd.Timedelta
) -> np.ndarray:
    """A gas day has 23 or 25 hours when the clocks change."""
    starts = pd.date_range(days[0], periods=len(days) + 1) + reading.start_hour * HOUR
    zone = table.index.tz and (reading.timezone or table.index.tz)
    starts = (
        starts.tz_localize(zone, ambiguous=True, nonexistent="shift_forward") if zone else starts
    )
    return ((starts[1:] - starts[:-1]) / spacing).to_numpy()


def _future(
    future: pd.DataFrame | None,
    history: pd.DataFrame,
    clock: pd.DatetimeIndex,
    roles: Roles,
    pace: Pace,
    reading: Reading,
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex, np.ndarray]:
    """The index to return, each row's step on the clock, and the values per distinct step."""
    last = history.index[-1]
    if pace is DAILY and _spacing(history.index, DAY) < 0.9 * DAY:
        is_dated = future is None or (
            getattr(future.index, "tz", None) is None and _spacing(future.index, DAY) >= DAY
        )
        last = clock[-1] if is_dated else last
    elif future is None and pace is HOURLY:
        last -= pd.Timedelta(minutes=last.minute if _spacing(history.index, HOUR) < HOUR else 0)
    if future is None and pace is DAILY:
        future = pd.DataFrame(index=pd.date_range(last, periods=pace.horizon + 1, name="time")[1:])
    future = checked_future(future, last, pace.step.total_seconds(), pace.horizon)
    index = pd.DatetimeIndex(future.index)
    spacing = min(_spacing(index, pace.step), pace.step)
    gaps = np.flatnonzero((index[1:] - index[:-1]) > 1.1 * pace.step)
    if len(gaps):
        missing = [
            time
            for at in gaps[:6]
            for time in pd.date_range(index[at], index[at + 1], freq=pace.step)[1:-1]
        ]
        raise InputError(f"it has no row for {name_some(missing)}")
    distinct, values = _on_grid(future, roles, pace, reading, spacing)
    if pace is HOURLY:
        return index, local_clock(index, reading.timezone).floor("h"), values
    ahead = distinct > clock[-1]
    if not ahead.any():
        raise InputError("it ends within the history's last gas day")
    return (
        (index if len(distinct) == len(index) else distinct.rename("time"))[ahead],
        distinct[ahead],
        values[ahead],
    )
