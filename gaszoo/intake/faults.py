"""The ways in which one meter goes wrong. Each test takes its readings, without the blanks."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

FEWEST_READINGS = 8
_DAY_S = 86400.0
_NINES = (99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, *(10**n - 1 for n in range(3, 10)))
_FULL_REGISTERS = (32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1)
_LARGEST_NUMBER = 1e19
_SENTINELS = np.array([*_NINES, *_FULL_REGISTERS, _LARGEST_NUMBER], np.float32)
# A spike is this many times the departure that a series passes in one reading of fifty.
_BEYOND_HABIT = 3.0
_BEYOND_HABIT_AT_AN_END = 2.5
# A model of the series explains its real jumps, so what is left may be judged more strictly.
_BEYOND_MODELLED_HABIT_AT_AN_END = 1.5
_RARE_SHARE = 0.02


def held_over_blanks(values: np.ndarray) -> np.ndarray:
    """[rows, series] with each blank given the value before it."""
    return pd.DataFrame(values).ffill().to_numpy() if np.isnan(values).any() else values


def is_code(values: np.ndarray) -> np.ndarray:
    """Where a value, of either sign, is one that loggers write for no reading."""
    size = np.abs(values)
    found = size >= _SENTINELS[0]
    large = np.minimum(size[found], _LARGEST_NUMBER).astype(np.float32)
    found[found] = np.isin(large, _SENTINELS)
    return found


def sentinels(series: np.ndarray) -> np.ndarray:
    """Codes such as -999, where they lie well outside the other readings."""
    found = is_code(series)
    if not found.any():
        return found
    others = series[~found]
    if not len(others):
        return (series <= -999) | (series >= _LARGEST_NUMBER)
    low = others.min()
    high = others.max()
    room = 0.5 * max(high - low, abs(high), abs(low))
    lowest = min(low, 0) if low >= 0 else low - room
    # A user that is on or off may well take 99 or 999 when it is on.
    highest = high + room if high > 0 else _LARGEST_NUMBER / 2
    return found & ((series < lowest) | (series > highest))


def is_negated(series: np.ndarray) -> bool:
    """Whether withdrawals were logged with a minus sign."""
    negative = series < 0
    if not negative.any():
        return False
    taken = series[~negative].sum()
    return bool(negative.sum() > 4 * (series > 0).sum() and -series[negative].sum() > 4 * taken)


def stray_negatives(series: np.ndarray) -> np.ndarray:
    """Negative withdrawals, but for the noise of a meter at rest."""
    negative = series < 0
    return negative & (series < -0.02 * np.abs(series).mean()) if negative.any() else negative


def is_running_total(series: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether it only ever rises, by uneven steps, but for resets to near zero."""
    if len(series) < 14 or seconds[-1] - seconds[0] < 0.95 * _DAY_S:
        return False
    falls = series[1:] < series[:-1]
    if falls.mean() > 0.15:
        return False
    steps = np.diff(series)
    rises = steps[steps > 0]
    if len(rises) < max(13, len(steps) / 4):
        return False
    resets = falls & (series[1:] < 0.3 * series[:-1])
    if (falls & ~resets).sum() > len(steps) // 100:
        return False
    # An even ramp is a plan, and a curve that flattens out is a flow that settles.
    is_even = len(np.unique(np.round(100 * rises / rises.mean()))) <= 2
    turns = np.count_nonzero(np.diff(np.sign(np.diff(rises))))
    return bool(not is_even and turns >= 2)


def runs_of(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first place and the length of each run of equal values."""
    starts = np.flatnonzero(np.r_[True, series[1:] != series[:-1]])
    return starts, np.diff(starts, append=len(series))


def dropouts(series: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Short runs of zeros in a series that otherwise never comes near zero."""
    zero = series == 0
    if not zero.any() or len(series) < FEWEST_READINGS or zero.mean() > 0.5:
        return np.zeros(len(series), bool)
    starts, lengths = runs_of(zero)
    is_zero = zero[starts]
    # Stopping again and again is what this user does.
    if is_zero.sum() > 2 and zero.mean() > 0.05:
        return np.zeros(len(series), bool)
    stops = starts + lengths
    is_short = (lengths <= 7) | (seconds[stops - 1] - seconds[starts] <= 3 * _DAY_S)
    found = np.zeros(len(series), bool)
    for start, stop in zip(starts[is_zero & is_short], stops[is_zero & is_short], strict=True):
        around = series[max(start - 48, 0) : stop + 48]
        around = around[around != 0]
        found[start:stop] = around.min() > 0.15 * around.mean()
    return found


def frozen(series: np.ndarray, seconds: np.ndarray, shortest_s: float) -> np.ndarray:
    """Repeats of one value, for far longer than the rest of the series makes likely."""
    found = np.zeros(len(series), bool)
    if np.isinf(shortest_s) or len(series) < 2 * FEWEST_READINGS:
        return found
    same = series[1:] == series[:-1]
    if not (same[2:] & same[1:-1] & same[:-2]).any():
        return found
    starts, lengths = runs_of(series)
    repeats = lengths - 1
    suspect = _is_unlikely_run(repeats, same.sum(), len(same)) & (series[starts] != 0)
    suspect &= seconds[starts + repeats] - seconds[starts] >= shortest_s
    rests = series[starts[repeats >= 2]]
    for start, length in zip(starts[suspect], lengths[suspect], strict=True):
        # A level that it keeps coming back to is a limit or a base load.
        found[start + 1 : start + length] = np.count_nonzero(rests == series[start]) < 3
    return found


def may_be_frozen(same: np.ndarray) -> np.ndarray:
    """Per series, whether its longest run could be `frozen`. `same` [steps, series] is a repeat."""
    steps = np.arange(1, len(same) + 1, dtype=np.int32)[:, None]
    longest = (steps - np.maximum.accumulate(steps * ~same, axis=0)).max(axis=0)
    return _is_unlikely_run(longest, same.sum(axis=0), len(same))


def _is_unlikely_run(repeats: np.ndarray, all_repeats: np.ndarray, steps: int) -> np.ndarray:
    other_steps = steps - repeats
    chance = (all_repeats - repeats + 1) / (other_steps + 2)
    is_judged = (repeats >= 3) & (other_steps >= 12) & (chance < 0.6)
    return is_judged & (repeats * np.log(chance) < np.log(1e-4 / (steps + 1)))


def on_log_scale(values: np.ndarray, series: np.ndarray, floor_share: float) -> np.ndarray:
    """Logarithms, flattened below this share of the mean of the `series`."""
    floor = floor_share * np.abs(series).mean() + 1e-12
    return np.log(np.maximum(values, 0) + floor)


def spikes(
    level: np.ndarray,
    seconds: np.ndarray,
    least: float,
    widest: int,
    periods_s: Sequence[float] = (),
    expected: np.ndarray | None = None,
) -> np.ndarray:
    """Readings far from their neighbours, by the measure of the series' own departures.

    The first and last have neighbours on one side only, and are judged by their step from it.
    """
    found = np.zeros(len(level), bool)
    steps = np.abs(np.diff(level))
    if steps.max() <= least:
        return found
    usual_step = _habit(steps)
    jumps_at_an_end = max(steps[0], steps[-1]) > least
    # A spike begins with a jump, so a series whose jumps are all habitual has none.
    if not jumps_at_an_end and steps.max() < 1.5 * usual_step:
        return found
    departures = partial(off_median, widest=widest)
    # A sharp turn in a smooth curve departs from the median too, but by less than a usual step.
    least_departure = max(least, usual_step)
    if not jumps_at_an_end and np.abs(departures(level)).max() <= least_departure:
        return found
    guides = [_delayed(level, seconds, period_s) for period_s in periods_s]
    if expected is not None:
        guides.append(expected)
    departure = _unexplained(departures, level, guides)
    found = departure > max(least_departure, _BEYOND_HABIT * _habit(departure))
    if jumps_at_an_end:
        rows = np.flatnonzero(~found)
        jump = _unexplained(np.diff, level[rows], [guide[rows] for guide in guides])
        spans_s = np.diff(seconds[rows])
        # Over a gap a series may have gone anywhere.
        allowed = np.sqrt(np.maximum(spans_s / np.median(spans_s), 1))
        beyond = _BEYOND_HABIT_AT_AN_END if expected is None else _BEYOND_MODELLED_HABIT_AT_AN_END
        is_far = jump > allowed * max(least, beyond * _habit(jump))
        found[rows[0]] |= is_far[0] and not is_far[1]
        found[rows[-1]] |= is_far[-1] and not is_far[-2]
    return found


def _delayed(level: np.ndarray, seconds: np.ndarray, period_s: float) -> np.ndarray:
    """The series as it was a period earlier; in its first period, as it is a period later."""
    rows = int(np.searchsorted(seconds, seconds[0] + period_s))
    if 0 < rows < len(level) and (seconds[rows:] - seconds[:-rows] == period_s).all():
        later = level[np.minimum(np.arange(rows, 2 * rows), len(level) - 1)]
        return np.concatenate([later, level[:-rows]])
    is_first = seconds - period_s < seconds[0]
    like = np.where(is_first, seconds + period_s, seconds - period_s)
    return np.interp(like, seconds, level).astype(level.dtype)


def off_median(values: np.ndarray, widest: int) -> np.ndarray:
    """Each value less the median of itself and `widest` neighbours a side, which is 1 or 2.

    Minima and maxima of shifted views are ten times as fast as a median filter.
    """
    padded = np.concatenate([values[[0, 0]], values, values[[-1, -1]]])
    low = np.minimum(padded[1:-3], padded[3:-1])
    high = np.maximum(padded[1:-3], padded[3:-1])
    if widest > 1:
        # Of four neighbours, the least and the greatest cannot be the median.
        second = np.maximum(low, np.minimum(padded[:-4], padded[4:]))
        third = np.minimum(high, np.maximum(padded[:-4], padded[4:]))
        low = np.minimum(second, third)
        high = np.maximum(second, third)
    return values - np.minimum(np.maximum(values, low), high)


def _unexplained(
    move: Callable[[np.ndarray], np.ndarray], level: np.ndarray, guides: list[np.ndarray]
) -> np.ndarray:
    """The size of each move, less as much of it as any guide makes too."""
    moved = move(level)
    low = high = np.zeros_like(moved)
    for guide in guides:
        guided = move(guide)
        low = np.fmin(low, guided)
        high = np.fmax(high, guided)
    return np.abs(moved - np.minimum(np.maximum(moved, low), high))


def _habit(sizes: np.ndarray) -> float:
    """A size that is rarely passed, and that a few faults do not set."""
    passed = min(max(int(_RARE_SHARE * len(sizes)), 4), len(sizes) // 3)
    return float(np.partition(sizes, len(sizes) - 1 - passed)[-1 - passed])
