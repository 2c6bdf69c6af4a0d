"""A record as the models can step through it: screened, with set points held, and thinned."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.intake import faults
from gaszoo.intake.account import Account
from gaszoo.intake.columns import Binding, bind, fill_slots, given_values, in_our_units, slots_of
from gaszoo.intake.header import column_names
from gaszoo.intake.record import hold_setpoints, is_impossible_inventory
from gaszoo.intake.screening import Cause
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import as_times, elapsed_seconds

SHORTEST_STEP_S = 300.0
_STUCK_AFTER_S = 3 * 3600.0
_HIGHEST_BAR = 1001.0


class Logged(NamedTuple):
    """The bound columns of a record, at its own rows."""

    table: pd.DataFrame
    binding: Binding
    values: np.ndarray  # [rows, columns] in our units: NaN or a substitute where not believed
    causes: np.ndarray  # [rows, columns] of Cause

    @property
    def times(self) -> pd.DatetimeIndex:
        return as_times(self.table.index)

    @property
    def names(self) -> pd.Index:
        return self.table.columns[self.binding.position]

    def last(self, rows: int) -> "Logged":
        """Its last rows alone."""
        return Logged(
            self.table.iloc[-rows:], self.binding, self.values[-rows:], self.causes[-rows:]
        )

    def without(self, cells: np.ndarray, cause: Cause) -> "Logged":
        """With these `cells` [rows, columns] left out as well."""
        cells = cells & ~np.isnan(self.values)
        causes = np.where(cells, np.int8(cause), self.causes)
        return self._replace(values=np.where(cells, np.nan, self.values), causes=causes)

    def enter(self, account: Account, role: str) -> None:
        """Enter what was left out."""
        if self.causes.any():
            account.screened(role, self.names.tolist(), self.times, self.causes)


class Readings(NamedTuple):
    times: pd.DatetimeIndex
    values: np.ndarray  # [rows, slots]
    row_of: np.ndarray  # per row of the record, the row that it went into


def read_logged(network: Network, table: pd.DataFrame) -> Logged:
    """Leaves out what no network can do: sentinels, and pressures of zero or beyond reason."""
    binding = bind(network, column_names(table))
    given = given_values(binding, table)
    values = in_our_units(binding, table, given)
    causes = np.zeros(values.shape, np.int8)
    for at in np.flatnonzero(faults.is_code(given).any(axis=0)):
        rows = np.flatnonzero(~np.isnan(given[:, at]))
        causes[rows[faults.sentinels(given[rows, at])], at] = Cause.SENTINEL

    is_bar = _is_pressure(network, binding.slot)
    impossible = is_bar & ((values <= 0) | (values > _HIGHEST_BAR) | (given == 0))
    for at in np.flatnonzero(impossible.any(axis=0)):
        rows = np.flatnonzero(~np.isnan(given[:, at]) & (causes[:, at] == 0))
        causes[rows, at] = _impossible_pressures(given[rows, at], values[rows, at])
    inventory = layout_of(network).inventory
    for at in np.flatnonzero((binding.slot >= inventory.start) & (binding.slot < inventory.stop)):
        is_wrong = is_impossible_inventory(
            network, binding.slot[at] - inventory.start, values[:, at]
        )
        # A column that is mostly impossible is a wrong unit, which `read_record` reports.
        if 2 * is_wrong.sum() < np.isfinite(values[:, at]).sum():
            causes[is_wrong & (causes[:, at] == 0), at] = Cause.IMPOSSIBLE
    if causes.any():
        values[causes > 0] = np.nan
    return Logged(table, binding, values, causes)


def _is_pressure(network: Network, numbers: np.ndarray) -> np.ndarray:
    """Readings, and the sources' set points. That of a stopped device may well be zero."""
    layout = layout_of(network)
    setpoint = numbers - slots_of(network).setpoints.start
    is_held = (setpoint >= 0) & (setpoint < 3 * layout.sources.stop) & (setpoint % 3 == PRESSURE)
    return (numbers < layout.pressure.stop) | is_held


def _impossible_pressures(given: np.ndarray, bar: np.ndarray) -> np.ndarray:
    zero = given == 0
    wrong = ((bar <= 0) | (bar > _HIGHEST_BAR)) & ~zero
    # A column that is mostly impossible is a wrong unit, which `read_record` reports.
    if 2 * wrong.sum() >= (~zero).sum():
        wrong[:] = False
    # A gauge does read zero where a line was emptied, but not straight from its usual pressure.
    others = given[~zero & ~wrong]
    was_emptied = len(others) == 0 or others.min() < 0.3 * others.max()
    dropout = zero & ((bar <= 0) | (not was_emptied))
    return Cause.IMPOSSIBLE * wrong + Cause.DROPOUT * dropout


def held_slots(network: Network, logged: Logged) -> np.ndarray:
    """The record as [rows, slots], with each set point held until it is logged again."""
    values = fill_slots(network, logged.binding.slot, logged.values)
    hold_setpoints(network, values, logged.times)
    return values


def thinned(network: Network, logged: Logged, step_s: float) -> Readings:
    """Rows closer together than `step_s` are averaged."""
    times = logged.times
    values = held_slots(network, logged)
    before_end_s = elapsed_seconds(times)
    before_end_s -= before_end_s[-1]
    bins = np.round(before_end_s / step_s)
    if np.diff(bins).all():
        return Readings(times, values, np.arange(len(times)))

    layout = layout_of(network)
    slots = slots_of(network)
    numbers = logged.binding.slot
    grouped = pd.DataFrame(values[:, numbers]).groupby(bins)
    means = grouped.mean().to_numpy(copy=True)
    latest = grouped.last().to_numpy()
    is_switch = numbers >= slots.on.start
    means[:, is_switch] = latest[:, is_switch]
    means[-1] = latest[-1]
    middles_s = pd.Series(before_end_s).groupby(bins).mean().to_numpy()
    times = pd.DatetimeIndex(times[-1] + pd.to_timedelta(np.r_[middles_s[:-1], 0].round(), "s"))
    values = fill_slots(network, numbers, means)
    # A source that changed its mode within a step is taken to hold pressure.
    setpoint = np.arange(slots.setpoints.start, slots.setpoints.stop).reshape(-1, 3)
    held = setpoint[layout.sources, PRESSURE]
    fed = setpoint[layout.sources, FLOW]
    values[:, fed] = np.where(np.isnan(values[:, held]), values[:, fed], np.nan)
    return Readings(times, values, np.r_[0, np.cumsum(np.diff(bins) != 0)])


def stuck(readings: np.ndarray, simulated: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Readings that repeat for hours while the simulation moves by many times their last digit."""
    found = np.zeros(readings.shape, bool)
    table = pd.DataFrame(readings).ffill().to_numpy()
    repeats = (table[1:] == table[:-1]) & ~np.isnan(readings[1:])
    for meter in np.flatnonzero(repeats.sum(axis=0) >= 3):
        rows = np.flatnonzero(~np.isnan(readings[:, meter]))
        values, modelled = readings[rows, meter], simulated[rows, meter]
        jumps = np.abs(np.diff(values))
        starts = np.r_[0, np.flatnonzero(jumps) + 1]
        counts = np.diff(np.r_[starts, len(rows)])
        moved = np.maximum.reduceat(modelled, starts) - np.minimum.reduceat(modelled, starts)
        digit = jumps[jumps > 0].min() if len(starts) > 10 else 0.0
        lasted_s = seconds[rows[starts + counts - 1]] - seconds[rows[starts]]
        frozen = (counts > 3) & (lasted_s >= _STUCK_AFTER_S)
        frozen &= moved > 6 * digit + 1e-3 * np.maximum(np.abs(values[starts]), 1)
        found[rows, meter] = np.repeat(frozen, counts)
    return found
