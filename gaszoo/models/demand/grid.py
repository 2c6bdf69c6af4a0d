"""A table's rows as steps of the local clock, and its columns as screened numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.intake.account import Account
from gaszoo.intake.screening import (
    AIR_TEMPERATURE,
    ANY,
    DAY_S,
    WITHDRAWAL,
    Cause,
    Quantity,
    screen,
)
from gaszoo.models.demand.columns import Bound, Thermometer
from gaszoo.models.demand.headers import TO_CELSIUS
from gaszoo.models.demand.panel import DAILY, DAY, HOUR, HOURLY, Pace, Reading
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.times import elapsed_seconds, gas_days, local_clock

_ENOUGH_OF_A_DAY = 0.8
_KELVIN_ABOVE = 200


def spacing_of(times: pd.Index, default: pd.Timedelta) -> pd.Timedelta:
    """The commonest time between the last rows."""
    if len(times) < 2:
        return default
    gaps, counts = np.unique(np.diff(times.values[-2000:]), return_counts=True)
    return pd.Timedelta(gaps[counts.argmax()])


def clock_of(
    times: pd.DatetimeIndex, spacing: pd.Timedelta, pace: Pace, reading: Reading
) -> pd.DatetimeIndex:
    """The step that each time lies in."""
    if pace is HOURLY and spacing < 0.9 * DAY:
        return local_clock(times, reading.timezone).floor("h")
    if spacing < 0.9 * DAY:
        return gas_days(times, reading.start_hour, reading.timezone)
    # A daily row stamped just before midnight by its zone belongs to the day that follows.
    zone = reading.timezone if times.tz and times[0].hour > 12 else None
    return (local_clock(times, zone) + 3 * HOUR).normalize()


def numbers(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """[rows, names]"""
    try:
        values = table[list(names)].to_numpy(np.float32, na_value=np.nan)
    except (ValueError, TypeError):
        values = np.column_stack([to_numbers(table[name]) for name in names]).astype(np.float32)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"column {names[column]} is infinite at {table.index[row]}")
    return values


class Rows:
    """One table on its way to a grid. What is left out is entered in `account`, under `role`."""

    def __init__(
        self, table: pd.DataFrame, pace: Pace, reading: Reading, account: Account, role: str
    ) -> None:
        self.table = table
        self.pace = pace
        self.account = account
        self.role = role
        times = pd.DatetimeIndex(table.index)
        self.spacing = spacing_of(times, pace.step)
        self.is_finer = self.spacing < 0.9 * pace.step
        self.clock = clock_of(times, self.spacing, pace, reading)
        if self.spacing >= 0.9 * DAY and not self.clock.is_unique:
            raise InputError(
                f"the day {self.clock[self.clock.duplicated()][0]:%Y-%m-%d} appears twice"
            )
        self.steps = self.clock.unique().sort_values()
        self._seconds = elapsed_seconds(times)

    def demand(self, names: Sequence[str]) -> np.ndarray:
        """Means per step [steps, names]. Finer rows are screened before they are averaged."""
        values = numbers(self.table, names)
        if self.is_finer:
            values = self._screened(values, names, WITHDRAWAL, (DAY_S, 7 * DAY_S))
        # Part of a day says little about the whole of it.
        least = _ENOUGH_OF_A_DAY * DAY / self.spacing if self.pace is DAILY else 1
        return self._means(values, least)

    def weather(
        self, bound: Bound, quantities: list[str], series: range, is_forecast: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per step and series: the temperature, an ensemble's spread, and the drivers."""
        celsius = np.full((len(self.steps), len(series)), np.nan, np.float32)
        spread = np.zeros_like(celsius)
        drivers = np.full((*celsius.shape, len(quantities)), np.nan, np.float32)
        thermometers = list(dict.fromkeys(filter(None, bound.temperatures)))
        read = dict(zip(thermometers, self._celsius(thermometers, is_forecast), strict=True))
        for at in series:
            if thermometer := bound.temperatures[at]:
                celsius[:, at], spread[:, at] = _mean_and_spread(read[thermometer], thermometer)
        for n, quantity in enumerate(quantities):
            each = bound.drivers[quantity]
            names = list(dict.fromkeys(driver.header.column for driver in each if driver))
            values = self._means(self._screened(numbers(self.table, names), names, ANY), 1)
            place = {name: at for at, name in enumerate(names)}
            for at in series:
                if driver := each[at]:
                    drivers[:, at, n] = driver.factor * values[:, place[driver.header.column]]
        return celsius, spread, drivers

    def _celsius(self, thermometers: list[Thermometer], is_forecast: bool) -> list[np.ndarray]:
        """For each, the values of its columns [steps, columns]."""
        headers = [header for thermometer in thermometers for header in thermometer]
        if not headers:
            return []
        names = [header.column for header in headers]
        values = numbers(self.table, names).copy(order="F")
        for column, header in zip(values.T, headers, strict=True):
            scale = header.scale
            if not scale:
                scale = "k" if (column > _KELVIN_ABOVE).sum() > (column < 100).sum() else "c"
                taken_as = "kelvin" if scale == "k" else "°C"
                self.account.remark(self.role, header.column, f"it names no unit: {taken_as}")
            column *= TO_CELSIUS[scale][0]
            column += TO_CELSIUS[scale][1]
        # A what-if may well hold one temperature throughout, or have a single bitter day.
        believed = [Cause.FROZEN, *[Cause.SPIKE] * (self.spacing > HOUR)] if is_forecast else []
        values = self._screened(values, names, AIR_TEMPERATURE, (DAY_S,), believed)
        means = self._means(values, 1)
        return np.split(means, np.cumsum([len(each) for each in thermometers])[:-1], axis=1)

    def _screened(
        self,
        values: np.ndarray,
        names: Sequence[str],
        quantity: Quantity,
        periods_s: Sequence[float] = (),
        believed: Sequence[Cause] = (),
    ) -> np.ndarray:
        kept, causes = screen(values, self._seconds, names, quantity, periods_s)
        if believed:
            causes = np.where(np.isin(causes, believed), 0, causes)
            kept = np.where(causes > 0, np.nan, values)
        self.account.screened(self.role, names, self.table.index, causes)
        return kept

    def _means(self, values: np.ndarray, least_rows: float) -> np.ndarray:
        if self.clock.equals(self.steps):
            return values
        grouped = pd.DataFrame(values).groupby(self.clock.to_numpy())
        return grouped.mean().where(grouped.count() >= least_rows).to_numpy(np.float32)


def _mean_and_spread(
    values: np.ndarray, thermometer: Thermometer
) -> tuple[np.ndarray, np.ndarray | float]:
    if not any(header.is_member for header in thermometer):
        return values.mean(axis=1), 0.0
    members = pd.DataFrame(values)
    return members.mean(axis=1).to_numpy(), members.std(axis=1).fillna(0).to_numpy()
