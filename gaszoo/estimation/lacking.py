"""The commands that a future lacks: demand is forecast, set points are held, and both may miss."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE
from gaszoo.estimation.demand_ahead import (
    HISTORY_DAYS,
    DemandAhead,
    later_changes,
    stretched,
    trial_forecasts,
)
from gaszoo.intake.columns import bound_values, slots_of
from gaszoo.intake.readings import Logged
from gaszoo.intake.screening import DAY_S
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at
from gaszoo.tables.times import as_times, elapsed_seconds

_STEP_S = 1800.0
# Between two values this close together, a command just ramps.
_RAMPS_WITHIN_S = 3 * 3600.0
# A history with more cells than this gives fewer days, down to the fewest.
MOST_HABIT_CELLS = 500_000
_FEWEST_DAYS = 3


class Series(NamedTuple):
    """The past of some set points, at even steps that end with the history."""

    actuators: np.ndarray
    channels: np.ndarray
    values: np.ndarray  # [rows, series]
    last_s: np.ndarray  # when each was last read, counted from the history's end

    def places(self, seconds: np.ndarray) -> np.ndarray:
        """These times, counted from the history's end, as rows."""
        return np.maximum(len(self.values) - 1 + seconds / _STEP_S, 0)


class Habits:
    """How a history's commands have moved. Nothing is read until a future lacks one.

    Args:
        network: What they are for.
        history: In time order.
        screened: Its last rows, without the readings that were not believed.
    """

    def __init__(self, network: Network, history: pd.DataFrame, screened: Logged) -> None:
        self.network = network
        self._history = history
        self._screened = screened
        layout = layout_of(network)
        self._column_of = np.full(slots_of(network).on.stop + 1, -1)
        self._column_of[screened.binding.slot] = np.arange(len(screened.binding.slot))
        columns = self._column_of[_driving_slots(network)[:, layout.users, FLOW]]
        has_column = (columns >= 0).any(axis=0)
        self.users = layout.users.start + np.flatnonzero(has_column)
        is_fresh = ((columns >= 0) & ~np.isnan(screened.values[-1, columns])).any(axis=0)
        self.has_every_demand_now = bool(is_fresh[has_column].all())

    @cached_property
    def demands(self) -> Series:
        """As injections, so negative."""
        return self._series(self.users, np.full(len(self.users), FLOW), _RAMPS_WITHIN_S)

    @cached_property
    def demand_ahead(self) -> DemandAhead:
        """Of `demands`, made positive."""
        return DemandAhead(-self.demands.values, _STEP_S)

    @cached_property
    def setpoints(self) -> Series:
        """Those of the sources, compressors and regulators."""
        has_column = self._column_of[_driving_slots(self.network)] >= 0
        is_set = has_column[0].any(axis=1)
        has_column[1, is_set] = False
        has_column[1, has_column[1, :, PRESSURE], FLOW] = False
        has_column[:, layout_of(self.network).users] = False
        actuators, channels = np.nonzero(has_column.any(axis=0))
        series = self._series(actuators, channels, longest_gap_s=np.inf)
        # A stopped compressor's set point is often logged as 0.
        series.values[(series.channels != FLOW) & (series.values < 0.5)] = np.nan
        return series

    def _series(self, actuators: np.ndarray, channels: np.ndarray, longest_gap_s: float) -> Series:
        own, stand_in = self._column_of[_driving_slots(self.network)[:, actuators, channels]]
        seconds, values = self._read(np.where(own >= 0, own, stand_in))
        both = np.flatnonzero((own >= 0) & (stand_in >= 0) & np.isnan(values).any(axis=0))
        both = both[np.isin(actuators[both], self.users)]
        if len(both):
            measured = self._read(stand_in[both], len(values))[1]
            values[:, both] = np.where(np.isnan(values[:, both]), measured, values[:, both])
        is_read = ~np.isnan(values)
        last_s = seconds[len(values) - 1 - is_read[::-1].argmax(axis=0)]
        even = _evenly(seconds, values, longest_gap_s)
        known = ~np.isnan(even).all(axis=0)
        return Series(actuators[known], channels[known], even[:, known], last_s[known])

    def _read(self, columns: np.ndarray, rows: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The seconds from the history's end, and the values of these bound columns."""
        times = as_times(self._history.index)
        spans = pd.to_timedelta([HISTORY_DAYS, _FEWEST_DAYS], "D")
        most, fewest = len(times) - times.searchsorted(times[-1] - spans)
        rows = rows or max(min(most, MOST_HABIT_CELLS // max(len(columns), 1)), fewest)
        table = self._history.iloc[-rows:, self._screened.binding.position[columns]]
        values = bound_values(self.network, table)[1]
        recent = self._screened.values[-rows:, columns]
        older = values[: -len(recent)]
        if len(older):
            older[_is_wild(values)[: len(older)]] = np.nan
        # A first screened row also holds what was logged before it, which is no reading then.
        is_carried = np.isnan(values[-len(recent)]) & ~np.isnan(older).all(axis=0)
        recent[0, is_carried] = np.nan
        values[-len(recent) :] = recent
        seconds = elapsed_seconds(times[-rows:])
        return seconds - seconds[-1], values


@lru_cache(maxsize=8)
def _driving_slots(network: Network) -> np.ndarray:
    """[2, actuators, channels]: each set point's slot, and its stand-in's or else -1."""
    layout = layout_of(network)
    slots = slots_of(network)
    own = np.arange(slots.setpoints.start, slots.setpoints.stop).reshape(-1, CHANNELS)
    stand_in = np.full_like(own, -1)
    stand_in[: len(layout.terminals), FLOW] = np.arange(layout.states)[layout.terminal_flow]
    stand_in[layout.sources, PRESSURE] = layout.terminals[layout.sources]
    outlets = network.link_to[layout.devices[layout.compressors]]
    stand_in[layout.actuators_of(layout.compressors), PRESSURE] = outlets
    return np.stack([own, stand_in])


def _is_wild(values: np.ndarray) -> np.ndarray:
    """Far outside the range that a column keeps to, such as a spike or a sentinel."""
    sample = np.sort(values[:: len(values) // 60 + 1], axis=0)
    count = (~np.isnan(sample)).sum(axis=0)
    low = np.take_along_axis(sample, count[None] // 20, axis=0)
    high = np.take_along_axis(sample, (count - 1 - count // 20)[None], axis=0)
    room = 2 * (high - low) + 0.5 * np.abs(high + low)
    return ((values < low - room) | (values > high + room)) & (room > 0)


def _evenly(seconds: np.ndarray, values: np.ndarray, longest_gap_s: float) -> np.ndarray:
    """Rows `_STEP_S` apart that end at 0 s, blank in long gaps and after a column's last value."""
    even_s = _STEP_S * np.arange(np.ceil(seconds[0] / _STEP_S), 1)
    even = rows_at(even_s, seconds, values)
    is_read = ~np.isnan(values)
    has_long_gap = np.diff(seconds).max(initial=0) > longest_gap_s
    for column in np.flatnonzero((~is_read.all(axis=0) | has_long_gap) & is_read.any(axis=0)):
        read_s = seconds[is_read[:, column]]
        later = np.searchsorted(read_s, even_s)
        bounds_s = np.r_[-np.inf, read_s, np.inf]
        is_near = even_s - bounds_s[later] < _STEP_S
        is_near |= even_s == bounds_s[later + 1]
        is_near |= bounds_s[later + 1] - bounds_s[later] <= longest_gap_s
        between = np.interp(even_s, read_s, values[is_read[:, column], column])
        even[:, column] = np.where(is_near, between, np.nan)
    return even


class Lacking:
    """What one future leaves open. Times are those of the commands.

    Args:
        habits: Of the history.
        seconds: Of rows that end with the history's last and then the future's.
        ahead: The future as [rows, slots].
    """

    def __init__(self, habits: Habits, seconds: np.ndarray, ahead: np.ndarray) -> None:
        self._habits = habits
        self._end_s = seconds[-len(ahead) - 1]
        self._ahead_s = seconds[-len(ahead) :] - self._end_s
        slots = _driving_slots(habits.network)
        self._slots = slots
        self._ahead = ahead
        is_blank = np.isnan(ahead[:, slots[0, habits.users, FLOW]])
        self.has_demand = not habits.has_every_demand_now or bool(
            is_blank.any() and (is_blank & np.isnan(ahead[:, slots[1, habits.users, FLOW]])).any()
        )

    @cached_property
    def _is_given(self) -> np.ndarray:
        """[future's rows, actuators]"""
        return (~np.isnan(self._ahead[:, self._slots]) & (self._slots >= 0)).any(axis=(1, 3))

    def filled(self, commands: Commands) -> Commands:
        """Commands in which blanks were held or ramped, with demand following its forecast."""
        if not self.has_demand or not len(self._habits.demands.actuators):
            return commands
        past = self._habits.demands
        seconds = commands.seconds - self._end_s
        later = np.flatnonzero(seconds > past.last_s.min())
        if not len(later):
            return commands
        rows = self._rows_around(past, seconds[later])
        changes = self._habits.demand_ahead.changes(rows)
        changes = self._open_part(past, past.last_s, rows, changes[None], seconds[later])[0]
        cells = later[:, None], past.actuators, FLOW
        setpoints = commands.setpoints.copy()
        setpoints[cells] = np.minimum(setpoints[cells] - changes, setpoints[cells].clip(min=0))
        return commands._replace(setpoints=setpoints)

    def errors(self, seconds: np.ndarray, count: int) -> np.ndarray | None:
        """[count, seconds, actuators, channels]: how the commands may differ. None if not."""
        habits = self._habits
        seconds = seconds - self._end_s
        errors = np.zeros((count, len(seconds), *self._slots.shape[1:]))
        if self.has_demand and len(habits.demands.actuators):
            past = habits.demands
            rows = self._rows_around(past, seconds)
            more_kg_s = habits.demand_ahead.errors(rows, count)
            more_kg_s = self._open_part(past, past.last_s, rows, more_kg_s, seconds)
            errors[:, :, past.actuators, FLOW] = -more_kg_s
        is_open = np.array(~self._is_given.all(axis=0))
        is_open[layout_of(habits.network).users] = False
        if (is_open.any() or self._end_s > 0) and len(habits.setpoints.actuators):
            errors[:, :, habits.setpoints.actuators, habits.setpoints.channels] = self._moves(
                seconds, count
            )
        return errors if errors.any() else None

    def _moves(self, seconds: np.ndarray, count: int) -> np.ndarray:
        """[count, seconds, set points]: how far those that are held have moved in such a time."""
        past = self._habits.setpoints
        # One that is logged only when it changes is known for as long as anything is read.
        last_s = np.maximum(past.last_s, -self._end_s)
        rows = self._rows_around(past, seconds)
        moves = np.zeros((count, len(rows), len(last_s)))
        for origin in np.unique(np.ceil(past.places(last_s))).astype(int):
            series = np.ceil(past.places(last_s)) == origin
            leads = np.maximum(rows - origin, 0)
            origins, tried = trial_forecasts(len(past.values), leads, count)
            seen = later_changes(past.values[:, series], origins, tried)
            moves[..., series] = stretched(seen, leads, tried, round(DAY_S / _STEP_S))
        # It is held to the history's end, whatever the future gives.
        return self._open_part(past, np.zeros_like(last_s), rows, moves, seconds)

    def _rows_around(self, past: Series, seconds: np.ndarray) -> np.ndarray:
        """The rows of `past`, and beyond it, on either side of these times and the future's."""
        places = past.places(np.r_[seconds, self._ahead_s])
        return np.unique(np.r_[np.floor(places), np.ceil(places)]).astype(int)

    def _open_part(
        self,
        past: Series,
        last_s: np.ndarray,
        rows: np.ndarray,
        courses: np.ndarray,
        seconds: np.ndarray,
    ) -> np.ndarray:
        """Of `courses` [n, rows, series] since `last_s`, what the future's values leave open.

        That is all of one that is never given, its change since the last value that is, and its
        bend between two values that are far apart.
        """
        flat = courses.swapaxes(0, 1).reshape(len(rows), -1)

        def at(times_s: np.ndarray) -> np.ndarray:
            found = rows_at(past.places(times_s), rows, flat)
            return found.reshape(len(times_s), len(courses), -1).swapaxes(0, 1)

        whole = at(seconds)
        is_given = self._is_given[:, past.actuators]
        some = np.flatnonzero(is_given.any(axis=0))
        if not len(some):
            return whole
        # Anchors are the last reading, where a course is zero, and then the future's rows.
        is_anchor = np.vstack([np.ones(len(some), bool), is_given[:, some]])
        anchor_s = np.vstack([last_s[some], np.tile(self._ahead_s[:, None], len(some))])
        anchored = np.pad(at(self._ahead_s)[..., some], ((0, 0), (1, 0), (0, 0)))
        numbers = np.arange(len(is_anchor))[:, None]
        row = np.searchsorted(self._ahead_s, seconds + 1e-6)
        before = np.maximum.accumulate(numbers * is_anchor, axis=0)[row]
        upcoming = np.minimum.accumulate(np.where(is_anchor, numbers, np.inf)[::-1], axis=0)[::-1]
        after = np.vstack([upcoming, np.full(len(some), np.inf)])[row + 1]
        is_last = np.isinf(after)
        after = np.where(is_last, before, after).astype(int)
        each = np.arange(len(some))
        span_s = anchor_s[after, each] - anchor_s[before, each]
        share = ((seconds[:, None] - anchor_s[before, each]) / np.maximum(span_s, 1e-9)).clip(0, 1)
        ramp = (1 - share) * anchored[:, before, each] + share * anchored[:, after, each]
        is_open = is_last | (span_s > _RAMPS_WITHIN_S) | (seconds[:, None] <= last_s[some])
        whole[..., some] = (whole[..., some] - ramp) * is_open
        return whole
