"""Demand and weather as arrays on an even grid of the local clock: hours, or gas days."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaszoo.intake.account import Account
from gaszoo.models.demand.columns import Names, Renames

HOUR = pd.Timedelta(hours=1)
DAY = pd.Timedelta(days=1)
START_HOUR = 6
_ARRAYS = ("demand", "temperature", "temperature_error", "drivers")


class Pace(NamedTuple):
    """In steps: the usual horizon, the longest, and the least and most history."""

    step: pd.Timedelta
    horizon: int
    longest: int
    least: int
    most: int

    @property
    def per_day(self) -> int:
        """Steps in a day."""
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
    start_hour: float = START_HOUR


@dataclass(frozen=True)
class Panel:
    """Arrays are [steps, series, ...]. The first `seen` steps are history.

    Weather that all series share is kept once, so its second axis has a length of 1.
    """

    pace: Pace
    names: list[str]
    calendar: pd.DataFrame  # indexed by the local clock
    demand: np.ndarray  # per step, NaN where unknown
    temperature: np.ndarray
    temperature_error: np.ndarray  # its standard deviation, 0 where it was observed
    drivers: np.ndarray
    driver_names: list[str]
    seen: int
    neighbours: np.ndarray | None = None  # [series, n] the nearest others along the network

    @property
    def shares_weather(self) -> bool:
        """Whether all series have the same temperature and drivers."""
        return self.temperature.shape[1] == 1

    def rows(self, rows: slice | np.ndarray, seen: int) -> "Panel":
        """Some steps, of which `seen` are history. A slice shares this panel's arrays."""
        arrays = {name: getattr(self, name)[rows] for name in _ARRAYS}
        return replace(self, calendar=self.calendar.iloc[rows], seen=seen, **arrays)

    def at(self, origin: int, steps: int, history: int | None = None) -> "Panel":
        """As it looked with `origin` steps seen, and the weather after them known."""
        first = max(origin - (history or self.pace.most), 0)
        view = self.rows(slice(first, origin + steps), origin - first)
        demand = view.demand.copy(order="F")
        demand[view.seen :] = np.nan
        return replace(view, demand=demand)

    def of(self, series: np.ndarray) -> "Panel":
        """Some of its series."""
        varying = ("demand",) if self.shares_weather else _ARRAYS
        arrays = {name: getattr(self, name)[:, series] for name in varying}
        return replace(self, names=[self.names[i] for i in series], neighbours=None, **arrays)

    def with_own_weather(self) -> "Panel":
        """With a read-only column of weather for each series, even if they share it."""
        arrays: dict[str, Any] = {}
        for name in _ARRAYS[1:]:
            values = getattr(self, name)
            arrays[name] = np.broadcast_to(values, (*self.demand.shape, *values.shape[2:]))
        return replace(self, **arrays)

    def without_weather(self, from_step: int) -> "Panel":
        """With neither temperature nor drivers from a step on."""
        temperature = self.temperature.copy()
        temperature[from_step:] = np.nan
        drivers = self.drivers.copy()
        drivers[from_step:] = np.nan
        return replace(self, temperature=temperature, drivers=drivers)

    def without_drivers(self) -> "Panel":
        """With the temperature as its only weather."""
        return replace(self, drivers=self.drivers[..., :0], driver_names=[])

    def blank_tails(self) -> np.ndarray:
        """Per series, the steps from its last reading to the end of the history."""
        tails = np.zeros(len(self.names), int)
        blank = np.flatnonzero(np.isnan(self.demand[self.seen - 1]))
        tails[blank] = np.isnan(self.demand[self.seen - 1 :: -1, blank]).argmin(axis=0)
        return tails

    def naive(self) -> np.ndarray:
        """The seasonal naive forecast: the last known value at the same time of the week."""
        week = 7 * self.pace.per_day
        period = week if self.seen >= week else self.pace.per_day
        recent = self.demand[self.seen - period * min(self.seen // period, 4) : self.seen]
        weeks = pd.DataFrame(recent.reshape(len(recent) // period, -1)).ffill().to_numpy()
        return weeks[-1].reshape(period, -1)[np.arange(len(self.demand) - self.seen) % period]


@dataclass(frozen=True)
class Asked:
    """The rows to return, and how they relate to the user's tables."""

    index: pd.DatetimeIndex
    steps: np.ndarray  # each row's, counted from the end of the history
    factor: np.ndarray  # [series] from a step's demand to a row's
    history: pd.DataFrame  # in the rows' unit
    units: list[str]
    reading: Reading = Reading()
    account: Account = field(default_factory=Account)

    @classmethod
    def steps_of(cls, panel: Panel, steps: int) -> "Asked":
        """The first steps after a panel's history, on its own clock."""
        index = pd.DatetimeIndex(panel.calendar.index[panel.seen :][:steps])
        count = len(panel.names)
        return cls(index, np.arange(len(index)), np.ones(count), pd.DataFrame(), [""] * count)
