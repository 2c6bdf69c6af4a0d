"""The rows of a history that a forecast starts from."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.start import is_complete
from gaszoo.errors import InputError
from gaszoo.estimation.calibration import Calibration
from gaszoo.estimation.demand_ahead import HISTORY_DAYS
from gaszoo.estimation.lacking import MOST_HABIT_CELLS
from gaszoo.estimation.offtakes import Offtakes, claim_offtakes
from gaszoo.estimation.silence import repeated_feed
from gaszoo.estimation.vetting import has_late_suspect, vetted
from gaszoo.intake.air import with_air
from gaszoo.intake.columns import bind, fill_slots, slots_of
from gaszoo.intake.consistency import cross_check
from gaszoo.intake.header import column_names
from gaszoo.intake.readings import SHORTEST_STEP_S, Logged, held_slots, read_logged, thinned
from gaszoo.intake.record import hold_setpoints, read_record
from gaszoo.intake.screening import Cause
from gaszoo.intake.sent import sent_channels
from gaszoo.models.surrogate.window import HISTORY_ROWS, STEP_S
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds, in_time_order, joined_times

# How far back an incomplete history is replayed. Pipes forget their state well within this.
REPLAY = pd.Timedelta(days=3)
# Enough for a reading that is still being left out, or a spike that has just ended.
_UNDOUBTED_ROWS = 4
_RECENT = pd.Timedelta(seconds=STEP_S * (HISTORY_ROWS - 1))


class Past(NamedTuple):
    """The first `seen` rows end with the last reading. After it there are only commands.

    `times` and `values` may be of the last rows of `logged` alone.
    """

    logged: Logged
    times: pd.DatetimeIndex
    values: np.ndarray  # [rows, slots]
    row_of: np.ndarray  # per logged row, the row that it went into
    seen: int

    @property
    def blind_s(self) -> float:
        """How long before the history's end the last reading was taken."""
        if self.seen == len(self.values):
            return 0.0
        return (self.times[-1] - self.times[self.seen - 1]).total_seconds()

    def tail(self, network: Network) -> np.ndarray:
        """The rows from a little before the last reading, with the first one's blanks filled."""
        first = _first_within(self.times[: self.seen], _RECENT)
        rows = self.values[first:].copy()
        if first and np.isnan(rows[0, self.logged.binding.slot]).any():
            where = slots_of(network).setpoints
            given = ~np.isnan(self.values[: first + 1])
            # An actuator's channels go together, since a blank one marks a mode that is not in use.
            by_actuator = given[:, where].reshape(first + 1, -1, 3).any(axis=2)
            given[:, where] = by_actuator.repeat(3, axis=1)
            latest = first - given[::-1].argmax(axis=0)
            rows[0] = self.values[latest, np.arange(rows.shape[1])]
        return rows


class Ahead(NamedTuple):
    """A future, read."""

    times: pd.Index
    values: np.ndarray  # [rows, slots]


def nothing_ahead(network: Network, end: pd.Timestamp) -> Ahead:
    """For a history that ends then, and must give every command itself."""
    times = pd.DatetimeIndex([end + pd.Timedelta(seconds=STEP_S)])
    return Ahead(times, np.full((1, slots_of(network).on.stop), np.nan))


def checked_history(network: Network, history: pd.DataFrame) -> pd.DataFrame:
    """In time order, and long enough."""
    history = in_time_order(history)
    if len(history) < HISTORY_ROWS:
        raise InputError(f"it has {len(history)} rows, and the surrogate needs {HISTORY_ROWS}")
    return history


def commands_of(
    network: Network, past: Past, rows: np.ndarray, ahead: Ahead, calibration: Calibration
) -> tuple[Commands, Offtakes]:
    """Those of the past's last `rows`, and then of the future. Zero is at the last reading."""
    times = joined_times(past.times[-len(rows) :], ahead.times)
    values = np.vstack([rows, ahead.values])
    offtakes = claim_offtakes(network, values, calibration.offtakes)
    commands = read_record(network, values, times).commands
    commands = with_air(network, commands, times, record=past.logged.table)
    last_reading_s = commands.seconds[len(rows) - 1 - (len(past.values) - past.seen)]
    return commands._replace(seconds=commands.seconds - last_reading_s), offtakes


def replayed_past(network: Network, history: pd.DataFrame) -> Past:
    """The rows to replay, whatever the last ones give."""
    return read_past(network, history, is_doubted=True)[1]  # type: ignore[return-value]


def extended_past(
    network: Network, history: pd.DataFrame, earlier: Past, new_rows: int
) -> Past | None:
    """`replayed_past` with only the last `values`, from that of the history without its new rows.

    None unless those are ordinary: read, not in doubt, and too far apart to be averaged.
    """
    kept = earlier.logged
    is_thinned = earlier.row_of[-1] + 1 < len(earlier.row_of)
    if earlier.blind_s or is_thinned or kept.causes[-_UNDOUBTED_ROWS:].any():
        return None
    tail = earlier.tail(network)
    late = read_logged(network, history.iloc[-len(tail) - new_rows :])
    is_dense = np.diff(elapsed_seconds(late.times)).min() < SHORTEST_STEP_S
    if is_dense or late.causes.any() or not late.table.columns.equals(kept.table.columns):
        return None
    values = fill_slots(network, late.binding.slot, late.values)
    if not _has_reading(network, values[-1:])[0] or is_complete(network, values[-1:]):
        return None
    values[0] = tail[0]
    hold_setpoints(network, values, late.times)

    table = history.iloc[-len(kept.values) - new_rows :]
    first = _first_within(table.index, REPLAY)
    logged = Logged(
        table.iloc[first:],
        late.binding,
        np.vstack([kept.values[first:], late.values[-new_rows:]]),
        np.vstack([kept.causes[first:], late.causes[-new_rows:]]),
    )
    if has_late_suspect(network, logged, new_rows):
        return None
    return _past(network, logged, late.times, values, np.arange(len(logged.values)))


def last_days(network: Network, history: pd.DataFrame, past: Past) -> pd.DataFrame:
    """All of a history that later estimates and forecasts will read. `past` is of its end."""
    last = history.index[-1]
    affordable = history.index[max(len(history) - MOST_HABIT_CELLS // history.shape[1], 0)]
    first = max(min(past.logged.times[0], affordable), last - pd.Timedelta(days=HISTORY_DAYS))
    return _rows_within(network, history, len(history), last - first)


def read_past(
    network: Network, history: pd.DataFrame, is_doubted: bool = False
) -> tuple[Past | None, Past | None]:
    """The last rows, if they give a whole state; and the rows to replay, if they may not.

    With both, something in the last rows is in doubt, and the replay decides.
    """
    stop = len(history)
    recent = _recent(network, history, stop)
    if not _has_reading(network, recent.values[-1:]).any():
        stop = _last_reading(network, history) + 1
        recent = _recent(network, history, stop)
    lacks_inventory = np.isnan(recent.values[: recent.seen, layout_of(network).inventory]).any()
    # No row shows how warm the gas is inside the pipes, or of what blend.
    lacks_gas = sent_channels(network, history) > 0
    if lacks_inventory or lacks_gas or not is_complete(network, recent.values[: recent.seen]):
        return None, _replayed(network, history, stop)

    wrong, is_doubtful = cross_check(network, recent.values[: recent.seen])
    if wrong is not None:
        cells = np.zeros(recent.logged.values.shape, bool)
        cells[: recent.seen] = wrong[:, recent.logged.binding.slot]
        logged = recent.logged.without(cells, Cause.CONTRADICTED)
        recent = _past(network, logged, logged.times, held_slots(network, logged), recent.row_of)
        if not is_complete(network, recent.values[: recent.seen]):
            return None, _replayed(network, history, stop, cells)
    is_doubted = is_doubted or is_doubtful or _repeats_itself(network, history, recent)
    return recent, _replayed(network, history, stop) if is_doubted else None


def _repeats_itself(network: Network, history: pd.DataFrame, recent: Past) -> bool:
    nodes = len(network.node)
    if not np.array_equal(recent.values[-1, :nodes], recent.values[-2, :nodes]):
        return False
    logged = read_logged(network, _rows_within(network, history, len(history), REPLAY))
    return bool(repeated_feed(network, logged).any())


def _recent(network: Network, history: pd.DataFrame, stop: int) -> Past:
    first = _first_within(history.index[:stop], _RECENT)
    logged = read_logged(network, history.iloc[first:])
    if np.isnan(logged.values[0]).any():
        logged = read_logged(network, _rows_within(network, history, stop, _RECENT))
    rows = np.arange(len(logged.values))
    return _past(network, logged, logged.times, held_slots(network, logged), rows)


def _replayed(
    network: Network, history: pd.DataFrame, stop: int, contradicted: np.ndarray | None = None
) -> Past:
    """`contradicted` marks cells of the last rows."""
    logged = vetted(network, _rows_within(network, history, stop, REPLAY))
    if contradicted is not None:
        cells = np.zeros(logged.values.shape, bool)
        cells[-len(contradicted) :] = contradicted
        # Of a meter that is wrong in every recent row, no earlier row can be trusted either.
        cells[:, contradicted[:HISTORY_ROWS].all(axis=0)] = True
        logged = logged.without(cells, Cause.CONTRADICTED)
    return _past(network, logged, *thinned(network, logged, SHORTEST_STEP_S))


def _past(
    network: Network,
    logged: Logged,
    times: pd.DatetimeIndex,
    values: np.ndarray,
    row_of: np.ndarray,
) -> Past:
    on = values[:, slots_of(network).on]
    on[:, np.isnan(on).all(axis=0)] = 1.0
    seen = len(values)
    if not _has_reading(network, values[-1:])[0]:
        known = _has_reading(network, values)
        if not known.any():
            known = ~np.isnan(values[:, : slots_of(network).on.start]).all(axis=1)
        seen -= int(known[::-1].argmax())
    return Past(logged, times, values, row_of, max(seen, min(HISTORY_ROWS, len(values))))


@lru_cache(maxsize=8)
def _is_meter(network: Network) -> np.ndarray:
    """Per slot, whether it tells of the state. What stands in for a command does not."""
    layout = layout_of(network)
    is_meter = np.arange(slots_of(network).on.stop) < layout.terminal_flow.start
    is_meter[layout.terminals[layout.sources]] = False
    return is_meter


def _has_reading(network: Network, values: np.ndarray) -> np.ndarray:
    return (~np.isnan(values) & _is_meter(network)).any(axis=1)


def _last_reading(network: Network, history: pd.DataFrame) -> int:
    """The last row with a meter's value; in a history without meters, with any value."""
    binding = bind(network, column_names(history))
    for positions in (binding.position[_is_meter(network)[binding.slot]], binding.position):
        rows = np.flatnonzero(history.iloc[:, positions].notna().any(axis=1))
        if len(rows):
            return max(int(rows[-1]), HISTORY_ROWS - 1)
    raise InputError("it has no value of any state or command of this network")


def _first_within(times: pd.Index, span: pd.Timedelta) -> int:
    row = int(times.searchsorted(times[-1] - span, side="right")) - 1
    return max(min(row, len(times) - HISTORY_ROWS), 0)


def _rows_within(
    network: Network, history: pd.DataFrame, stop: int, span: pd.Timedelta
) -> pd.DataFrame:
    """The rows from `span` before row `stop`, so that a long history costs no more."""
    first = _first_within(history.index[:stop], span)
    rows = history.iloc[first:]
    if not first or not rows.iloc[0].isna().any():
        return rows
    # A command that is logged only when it changes may be older than these rows.
    binding = bind(network, column_names(rows))
    is_command = binding.slot >= layout_of(network).states
    positions = binding.position[is_command]
    given = history.iloc[: first + 1, positions].notna().to_numpy()
    age = given[::-1].argmax(axis=0)
    newest = _newest_of_its_actuator(network, binding.slot[is_command], age, given.any(axis=0))
    stale = zip(positions[newest & (age > 0)], age[newest & (age > 0)], strict=True)
    carried = {rows.columns[at]: [history.iloc[first - old, at]] for at, old in stale}
    return rows.fillna(pd.DataFrame(carried, rows.index[:1])) if carried else rows


def _newest_of_its_actuator(
    network: Network, numbers: np.ndarray, age: np.ndarray, exists: np.ndarray
) -> np.ndarray:
    """Of a source's two modes, only the later one still holds."""
    slots = slots_of(network)
    owner = np.where(numbers < slots.on.start, (numbers - slots.setpoints.start) // 3, numbers)
    age = np.where(exists, age, np.inf)
    return exists & (age == pd.Series(age).groupby(owner).transform("min").to_numpy())
