"""The signals at each end of each cell: how gas was lately stored and moved there, in kg/s."""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.pipe import END_VOLUME_M3
from gaszoo.engine.state import State
from gaszoo.jit import inner, pick, streaming
from gaszoo.models.surrogate.window import HISTORY_ROWS

# The last three rows and the two half steps, oldest first. Flow is not followed over the first.
_INTERVALS = HISTORY_ROWS + 1
# The rows of a table of signals: storage at this end and at the cell's other end in each interval,
# half of the cell's inflow less its outflow, and the change of the flow into the cell.
_STORED = 0
_FAR_STORED = _STORED + _INTERVALS
_IMBALANCE = _FAR_STORED + _INTERVALS
STORAGE_SIGNALS = _IMBALANCE + 1
SIGNALS = STORAGE_SIGNALS + _INTERVALS - 1
PAST_SIGNALS = (0, 1, 2, 5, 6, 7, 10, 11, 12)
NEW_SIGNALS = (3, 4, 8, 9, 13, 14)


class Trail(NamedTuple):
    """The states that lead up to a correction, or the gradients by them."""

    rows: State  # a ring, indexed by row
    middle: State
    predicted: State
    imbalance: np.ndarray  # per cell, at the last row


@inner
def _state_after(trail: Trail, row: int, intervals: int) -> State:
    """`row` is the last whole one."""
    if intervals == _INTERVALS:
        return trail.predicted
    if intervals == _INTERVALS - 1:
        return trail.middle
    return pick(trail.rows, (row - HISTORY_ROWS + 1 + intervals) % len(trail.rows.cell_flow))


@inner
def _length_s(seconds: np.ndarray, row: int, interval: int) -> float:
    start = row - HISTORY_ROWS + 1 + interval
    if start >= row:
        return (seconds[row + 1] - seconds[row]) / 2
    return seconds[start + 1] - seconds[start]


@inner
def set_signals(
    coefficients: np.ndarray, trail: Trail, seconds: np.ndarray, row: int, signals: np.ndarray
) -> None:
    for interval in range(_INTERVALS):
        before = _state_after(trail, row, interval)
        after = _state_after(trail, row, interval + 1)
        _set_storage(
            coefficients[END_VOLUME_M3],
            before.end_density,
            after.end_density,
            1 / _length_s(seconds, row, interval),
            signals[_STORED + interval],
            signals[_FAR_STORED + interval],
        )
        if interval > 0:
            _set_moved(before.cell_flow, after.cell_flow, signals[STORAGE_SIGNALS + interval - 1])
    cells = len(trail.imbalance)
    for cell in range(cells):
        signals[_IMBALANCE, cell] = signals[_IMBALANCE, cells + cell] = trail.imbalance[cell]


@streaming
def _set_storage(
    volume_m3: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    rate_per_s: float,
    stored: np.ndarray,
    far_stored: np.ndarray,
) -> None:
    cells = len(volume_m3)
    for cell in range(cells):
        far = np.uint64(cells + cell)
        storing_m3_s = volume_m3[cell] * rate_per_s
        stored[cell] = far_stored[far] = storing_m3_s * (after[cell] - before[cell])
        stored[far] = far_stored[cell] = storing_m3_s * (after[far] - before[far])


@streaming
def _set_moved(before: np.ndarray, after: np.ndarray, moved: np.ndarray) -> None:
    cells = len(before)
    for cell in range(cells):
        moved[cell] = after[cell] - before[cell]
        moved[np.uint64(cells + cell)] = before[cell] - after[cell]


@inner
def pull_back_signals(
    coefficients: np.ndarray,
    seconds: np.ndarray,
    row: int,
    signals: np.ndarray,
    by_signals: np.ndarray,
    by_trail: Trail,
    by_coefficients: np.ndarray,
) -> None:
    for interval in range(_INTERVALS):
        _pull_back_interval(
            coefficients[END_VOLUME_M3],
            1 / _length_s(seconds, row, interval),
            interval,
            signals,
            by_signals,
            _state_after(by_trail, row, interval),
            _state_after(by_trail, row, interval + 1),
            by_coefficients[END_VOLUME_M3],
        )
    cells = len(by_trail.imbalance)
    for cell in range(cells):
        by_trail.imbalance[cell] += (
            by_signals[_IMBALANCE, cell] + by_signals[_IMBALANCE, cells + cell]
        )


@streaming
def _pull_back_interval(
    volume_m3: np.ndarray,
    rate_per_s: float,
    interval: int,
    signals: np.ndarray,
    by_signals: np.ndarray,
    by_before: State,
    by_after: State,
    by_volume: np.ndarray,
) -> None:
    cells = len(volume_m3)
    stored = signals[_STORED + interval]
    by_stored = by_signals[_STORED + interval]
    by_far_stored = by_signals[_FAR_STORED + interval]
    for cell in range(cells):
        far = np.uint64(cells + cell)
        by_inlet = by_stored[cell] + by_far_stored[far]
        by_outlet = by_stored[far] + by_far_stored[cell]
        storing_m3_s = volume_m3[cell] * rate_per_s
        by_after.end_density[cell] += by_inlet * storing_m3_s
        by_before.end_density[cell] -= by_inlet * storing_m3_s
        by_after.end_density[far] += by_outlet * storing_m3_s
        by_before.end_density[far] -= by_outlet * storing_m3_s
        by_volume[cell] += (by_inlet * stored[cell] + by_outlet * stored[far]) / volume_m3[cell]
    by_moved = by_signals[STORAGE_SIGNALS + interval - 1]
    for cell in range(cells if interval > 0 else 0):
        by_change = by_moved[cell] - by_moved[np.uint64(cells + cell)]
        by_after.cell_flow[cell] += by_change
        by_before.cell_flow[cell] -= by_change
