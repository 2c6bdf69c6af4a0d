"""SCADA data as the model can step through it: thinned, without dropouts or wild spikes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.intake.columns import bound_values, fill_slots, slots_of
from gaszoo.network.layout import FLOW, PRESSURE, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds

SHORTEST_STEP_S = 300.0
_STUCK_AFTER_S = 3 * 3600.0


class Readings(NamedTuple):
    times: pd.DatetimeIndex
    values: np.ndarray  # [rows, slots]
    discarded: dict[int, int]  # by slot, how many values were not believed


def read_readings(network: Network, table: pd.DataFrame, step_s: float) -> Readings:
    """Rows closer together than `step_s` are averaged."""
    layout, slots = layout_of(network), slots_of(network)
    numbers, values = bound_values(network, table)
    setpoint = np.arange(slots.setpoints.start, slots.setpoints.stop).reshape(-1, 3)
    is_switch = numbers >= slots.on.start
    is_bar = (numbers < layout.pressure.stop) | np.isin(numbers, setpoint[layout.sources, PRESSURE])

    # A column that is mostly impossible is a wrong unit, which `read_record` reports.
    dropout = is_bar & ((values <= 0) | (values > 1000))
    dropout &= 2 * dropout.sum(axis=0) < (~np.isnan(values)).sum(axis=0)
    values[dropout] = np.nan
    wrong = dropout | (wild_spikes(values, np.where(is_bar, 0.1, 1.0)) & ~is_switch)
    values[wrong] = np.nan
    discarded = {int(s): int(n) for s, n in zip(numbers, wrong.sum(axis=0), strict=True) if n}

    times = pd.DatetimeIndex(table.index)
    seconds = elapsed_seconds(times)
    bins = np.round((seconds - seconds[-1]) / step_s)
    if np.diff(bins).all():
        return Readings(times, fill_slots(network, numbers, values), discarded)
    grouped = pd.DataFrame(values).groupby(bins)
    values, latest = grouped.mean().to_numpy(copy=True), grouped.last().to_numpy()
    values[:, is_switch], values[-1] = latest[:, is_switch], latest[-1]
    middles = pd.Series(seconds - seconds[-1]).groupby(bins).mean().to_numpy()
    times = pd.DatetimeIndex(times[-1] + pd.to_timedelta(np.r_[middles[:-1], 0].round(), "s"))
    filled = fill_slots(network, numbers, values)
    # A source that changed its mode within a step is taken to hold pressure.
    held, fed = setpoint[layout.sources, PRESSURE], setpoint[layout.sources, FLOW]
    filled[:, fed] = np.where(np.isnan(filled[:, held]), filled[:, fed], np.nan)
    return Readings(times, filled, discarded)


def wild_spikes(values: np.ndarray, least_share: np.ndarray) -> np.ndarray:
    """Single values far outside all else that their column does, as no plant would move."""
    if len(values) < 12:
        return np.zeros(values.shape, bool)
    table = pd.DataFrame(values)
    before, after = table.ffill().shift().to_numpy(), table.bfill().shift(-1).to_numpy()
    calm = np.clip(values, np.minimum(before, after), np.maximum(before, after))
    high, low = np.fmax.reduce(calm), np.fmin.reduce(calm)
    size = np.fmax(np.abs(high), np.abs(low))
    # A user that is idle but for short bursts has no range to judge them by.
    return (np.abs(values - calm) > 2 * (high - low) + least_share * size) & (size > 0)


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
        frozen &= moved > 3 * digit + 1e-3 * np.maximum(np.abs(values[starts]), 1)
        found[rows, meter] = np.repeat(frozen, counts)
    return found
