"""The times to forecast, and a weather forecast that is coarser than they are."""

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.models.demand.grid import Rows, clock_of, spacing_of
from gaszoo.models.demand.panel import DAILY, DAY, HOUR, HOURLY, Reading
from gaszoo.tables.times import checked_future, in_time_order

_LONGEST_BRIDGE_H = 12
_PROFILE_DAYS = 21


def checked_times(future: pd.DataFrame | None, past: Rows, reading: Reading) -> pd.DataFrame:
    """The future in order and after the history; by default, the usual horizon with no columns."""
    pace = past.pace
    last = past.table.index[-1]
    if future is None:
        if pace is DAILY:
            last = past.clock[-1] if past.is_finer else last
            return pd.DataFrame(
                index=pd.date_range(last, periods=pace.horizon + 1, name="time")[1:]
            )
        last -= pd.Timedelta(minutes=last.minute if past.is_finer else 0)
        return checked_future(None, last, pace.step.total_seconds(), pace.horizon)
    future = in_time_order(future)
    times = pd.DatetimeIndex(future.index)
    is_daily = spacing_of(times, pace.step) >= 0.9 * DAY
    if is_daily and pace is HOURLY:
        # Today's weather holds for the rest of today.
        first_day = clock_of(times, DAY, pace, reading)[0]
        if first_day < past.clock[-1].normalize():
            raise InputError(f"it starts on {first_day:%Y-%m-%d}, before the history's last day")
        return future
    if is_daily and past.is_finer and times.tz is None:
        last = past.clock[-1]
    return checked_future(future, last, pace.step.total_seconds(), pace.horizon)


def asked_times(
    ahead: Rows, past: Rows, reading: Reading
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """The index to return, and the step of each of its rows."""
    times = pd.DatetimeIndex(ahead.table.index)
    pace = ahead.pace
    gaps = times[1:] - times[:-1]
    is_coarse = gaps > 1.1 * pace.step
    # Weather services thin their rows out with the lead. Anything else is a hole.
    is_thinned = (
        pace is HOURLY
        and is_coarse.any()
        and is_coarse[is_coarse.argmax() :].all()
        and gaps.max() <= (DAY + HOUR if ahead.spacing >= 0.9 * DAY else _LONGEST_BRIDGE_H * HOUR)
    )
    if is_thinned:
        hours = _hours_covered(ahead, past, reading)
        return hours, clock_of(hours, HOUR, pace, reading)
    if is_coarse.any():
        usual = max(ahead.spacing, pace.step) if pace is HOURLY else pace.step
        holes = np.flatnonzero(gaps > 1.1 * usual)[:6]
        missing = [t for at in holes for t in pd.date_range(*times[at : at + 2], freq=usual)[1:-1]]
        raise InputError(
            f"it has no row for {name_some(missing)}" if missing else "its rows are unevenly spaced"
        )
    if pace is HOURLY:
        return times, ahead.clock
    is_ahead = ahead.steps > past.clock[-1]
    if not is_ahead.any():
        raise InputError("it ends within the history's last gas day")
    index = times if len(ahead.steps) == len(times) else ahead.steps.rename("time")
    return index[is_ahead], ahead.steps[is_ahead]


def _hours_covered(ahead: Rows, past: Rows, reading: Reading) -> pd.DatetimeIndex:
    """Every hour of the steps that start at a coarse future's rows."""
    times = pd.DatetimeIndex(ahead.table.index)
    if ahead.spacing < 0.9 * DAY:
        end = times[-1] + (times[-1] - times[-2])
        return pd.date_range(times[0], end, freq="h", inclusive="left", name="time")
    last = past.table.index[-1]
    last -= pd.Timedelta(minutes=last.minute if past.is_finer else 0)
    count = (ahead.steps[-1] - past.clock[-1]) // HOUR + 26
    hours = pd.date_range(last + HOUR, periods=count, freq="h", name="time")
    days = clock_of(hours, HOUR, HOURLY, reading).normalize()
    return hours[(days >= ahead.steps[0]) & (days <= ahead.steps[-1])]


def daily_profile(values: np.ndarray, clock: pd.DatetimeIndex, seen: int) -> np.ndarray:
    """[steps, columns]: how each hour has lately differed from its day's mean."""
    lately = slice(max(seen - 24 * _PROFILE_DAYS, 0), seen)
    by_hour = pd.DataFrame(values[lately]).groupby(clock.hour[lately]).mean().reindex(range(24))
    by_hour = by_hour.interpolate(limit_direction="both")
    return (by_hour - by_hour.mean()).fillna(0).to_numpy()[clock.hour]


def bridged(values: np.ndarray, profile: np.ndarray | float, last_step: int) -> np.ndarray:
    """Hourly values [steps, columns], with the hours between readings filled along `profile`."""
    filled = values.copy()
    steps = np.arange(len(values))
    profiles = np.broadcast_to(profile, values.shape)
    for column, usual in zip(filled.T, profiles.T, strict=True):
        known = np.flatnonzero(~np.isnan(column))
        if len(known) < 2:
            continue
        # The last reading covers as long as the one before it did.
        end = min(2 * known[-1] - known[-2], last_step + 1)
        edges = np.r_[known, max(end, known[-1] + 1)]
        span = np.r_[np.inf, np.diff(edges), np.inf][np.searchsorted(edges, steps, "right")]
        blank = np.isnan(column) & (span <= _LONGEST_BRIDGE_H)
        column[blank] = np.interp(steps[blank], known, (column - usual)[known]) + usual[blank]
    return filled


def hours_of_days(
    means: np.ndarray, days: pd.DatetimeIndex, clock: pd.DatetimeIndex, is_smooth: bool
) -> np.ndarray:
    """[clock, columns] from daily `means`, which a smooth curve keeps. Other days are blank."""
    hours = pd.date_range(days[0], days[-1] + DAY, freq="h", inclusive="left")
    daily = pd.DataFrame(means, days).reindex(pd.date_range(days[0], days[-1])).to_numpy()
    values = np.repeat(daily, 24, axis=0)
    if is_smooth:
        curve = pd.DataFrame(values).rolling(25, min_periods=1, center=True).mean().to_numpy()
        by_day = curve.reshape(len(daily), 24, -1)
        values = values + (by_day - by_day.mean(axis=1, keepdims=True)).reshape(values.shape)
    return pd.DataFrame(values, hours).reindex(clock).to_numpy(np.float32)
