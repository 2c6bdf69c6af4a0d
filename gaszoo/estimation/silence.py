"""Readings that have stopped: a frozen meter, a blank one, or a whole feed that is stale."""

from collections.abc import Iterable

import numpy as np

from gaszoo.estimation.faults import EVERY_METER, Fault, Form
from gaszoo.intake.readings import Logged
from gaszoo.intake.screening import HOUR_S, Cause
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds

# A meter is silent after this long, and after this many of its own longest usual waits.
_SILENT_S = 3 * HOUR_S
_ALL_SILENT_S = HOUR_S
_MISSED_READINGS = 3
# A historian that logs only changes repeats a steady reading for hours.
_FROZEN_S = 6 * HOUR_S
_LIVE_ROWS = 6
_LIVE_SHARE = 1e-5


def repeated_feed(network: Network, logged: Logged) -> np.ndarray:
    """The cells [rows, columns] of a tail in which live meters have all stopped moving at once."""
    cells = np.zeros(logged.values.shape, bool)
    is_meter = logged.binding.slot < layout_of(network).states
    values = logged.values
    moved = np.abs(np.diff(values[:, is_meter], axis=0)) > 0
    last = int(np.flatnonzero(np.r_[True, moved.any(axis=1)])[-1])
    times = logged.times
    has_lasted = (times[-1] - times[last]).total_seconds() >= _ALL_SILENT_S
    if last < _LIVE_ROWS or last > len(values) - 3 or not has_lasted:
        return cells
    before = values[last - _LIVE_ROWS : last + 1]
    steps = np.abs(np.diff(before, axis=0))
    # A simulation that comes to rest slows down first.
    is_live = (steps > _LIVE_SHARE * np.abs(before[1:])).all(axis=0)
    is_live &= ~(np.abs(values[last:] - values[last]) > 0).any(axis=0)
    is_pressure = logged.binding.slot < len(network.node)
    if (is_live & is_pressure).any() and (is_live & is_meter).sum() > 1:
        cells[last + 1 :, is_live | is_meter] = True
    return cells


def silences(network: Network, logged: Logged, earlier: Iterable[Fault]) -> list[Fault]:
    """What is stale at the record's end, and what froze in it or in the `earlier` faults."""
    times_s = logged.times[0].timestamp() + elapsed_seconds(logged.times)
    earlier = list(earlier)
    stale = _stale(network, logged, times_s, [f for f in earlier if f.form is Form.STALE])
    frozen = _frozen(logged, times_s)
    for feed in (fault for fault in stale if fault.slot == EVERY_METER):
        frozen = [fault for fault in frozen if fault.since_s < feed.since_s - HOUR_S]
    for old in (fault for fault in earlier if fault.form is Form.FROZEN):
        for at, new in enumerate(frozen):
            if new.slot == old.slot and new.since_s <= old.until_s and old.since_s <= new.until_s:
                frozen[at] = new._replace(since_s=old.since_s, noticed_s=old.noticed_s)
                break
        else:
            if old.since_s < times_s[0]:
                frozen.append(
                    old._replace(until_s=min(old.until_s, _next_move_s(logged, times_s, old)))
                )
    return stale + frozen


def _next_move_s(logged: Logged, times_s: np.ndarray, frozen: Fault) -> float:
    values = logged.values[:, logged.binding.slot == frozen.slot]
    moved = (np.abs(values - frozen.size) > 0).any(axis=1)
    return float(times_s[moved.argmax()]) if moved.any() else np.inf


def _frozen(logged: Logged, times_s: np.ndarray) -> list[Fault]:
    found = []
    is_frozen = logged.causes == Cause.FROZEN
    for column in np.flatnonzero(is_frozen.any(axis=0)).tolist():
        rows = np.flatnonzero(is_frozen[:, column] | ~np.isnan(logged.values[:, column]))
        edges = np.diff(np.r_[False, is_frozen[rows, column], False])
        for start, stop in np.flatnonzero(edges).reshape(-1, 2):
            since_s = times_s[rows[start]]
            noticed = np.searchsorted(times_s, since_s + _FROZEN_S)
            if noticed <= rows[stop - 1]:
                until_s = times_s[rows[stop]] if stop < len(rows) else np.inf
                slot = int(logged.binding.slot[column])
                value = _given(logged, rows[start], column)
                found.append(Fault(Form.FROZEN, slot, value, since_s, until_s, times_s[noticed]))
    return found


def _given(logged: Logged, row: int, column: int) -> float:
    binding = logged.binding
    cell = float(logged.table.iloc[row, binding.position[column]])
    return cell * binding.scale[column] + binding.offset[column]


def _stale(
    network: Network, logged: Logged, times_s: np.ndarray, earlier: list[Fault]
) -> list[Fault]:
    layout = layout_of(network)
    numbers = logged.binding.slot
    is_read = ~np.isnan(logged.values) & (logged.causes == 0)
    is_meter = numbers < layout.states
    heard = is_read[:, is_meter].any(axis=1)
    found = [
        fault
        for fault in earlier
        if not (heard if fault.slot == EVERY_METER else is_read[:, numbers == fault.slot]).any()
    ]
    found = [fault._replace(size=(times_s[-1] - fault.since_s) / HOUR_S) for fault in found]
    feed = _silence(EVERY_METER, times_s, heard, _ALL_SILENT_S)
    if feed is not None:
        return [feed]
    is_blank = np.isnan(logged.values[-1]) & (logged.causes[-1] == 0)
    for column in np.flatnonzero(is_meter & is_blank):
        silence = _silence(int(numbers[column]), times_s, is_read[:, column], _SILENT_S)
        found += [silence] if silence else []
    return found


def _silence(slot: int, times_s: np.ndarray, is_read: np.ndarray, least_s: float) -> Fault | None:
    read_s = times_s[is_read]
    if len(read_s) < 2:
        return None
    allowed_s = max(least_s, _MISSED_READINGS * float(np.quantile(np.diff(read_s), 0.95)))
    silent_s = times_s[-1] - read_s[-1]
    if silent_s < allowed_s:
        return None
    noticed_s = times_s[np.searchsorted(times_s, read_s[-1] + allowed_s - 1e-3)]
    return Fault(Form.STALE, slot, silent_s / HOUR_S, read_s[-1], noticed_s=noticed_s)
