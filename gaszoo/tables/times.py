"""The times of a table: their zone, their order, and the checks that they must pass."""

import zoneinfo

import numpy as np
import pandas as pd

from gaszoo.errors import InputError

_DAY = pd.Timedelta(days=1)


def time_zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"unknown time zone '{name}'; use a name like Europe/Paris") from None


def place_in_zone(
    times: pd.DatetimeIndex, timezone: str, series: np.ndarray | None = None
) -> pd.DatetimeIndex:
    """In the repeated autumn hour, a time that is no later than one before it is the second."""
    zone = time_zone(timezone)
    if times.tz is not None:
        return times.tz_convert(zone)
    order = slice(None, None, -1 if times[0] > times[-1] else 1)
    moments, groups = (
        pd.Series(times[order]),
        np.zeros(len(times)) if series is None else series[order],
    )
    twice = moments.dt.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    by_night = [groups[twice], moments[twice].dt.normalize()]
    behind = moments[twice] <= moments[twice].groupby(by_night).cummax().groupby(by_night).shift()
    is_summer = ~behind.groupby(by_night).cummax().reindex(
        moments.index, fill_value=False
    ).to_numpy(bool)
    placed = times.tz_localize(zone, ambiguous=is_summer[order], nonexistent="NaT")
    if (skipped := placed.isna() & times.notna()).any():
        raise InputError(
            f"{times[skipped][0]} does not exist in {timezone}, whose clocks went "
            f"forward; are the times in UTC?"
        )
    return placed


def in_time_order(table: pd.DataFrame) -> pd.DataFrame:
    """The table sorted by its DatetimeIndex, in which each time must appear once."""
    # A forecast stands for its point values, so that one model's output can be another's input.
    table = table if isinstance(table, pd.DataFrame) else getattr(table, "point", table)
    if not isinstance(table, pd.DataFrame) or not isinstance(table.index, pd.DatetimeIndex):
        raise InputError("it must be a DataFrame with a DatetimeIndex, as read_table returns")
    if len(table) == 0:
        raise InputError("it has no rows")
    if table.index.hasnans:
        raise InputError("a row has no time")
    if not table.index.is_unique:
        raise InputError(f"the time {table.index[table.index.duplicated()][0]} appears twice")
    refuse_mistyped_year(table.index)
    return table if table.index.is_monotonic_increasing else table.sort_index()


def refuse_mistyped_year(times: pd.DatetimeIndex, lines: pd.Index | None = None) -> None:
    """Refuse a few times that lie decades from the rest, or would fit them in another year."""
    moments = times.to_numpy("datetime64[us]")
    if moments.max() - moments.min() < np.timedelta64(300, "D"):
        return
    ordered = times.unique().sort_values()
    gaps = ordered[1:] - ordered[:-1]
    widest = int(gaps.argmax())
    usual = gaps.sort_values()[(len(gaps) - 1) // 2] if len(gaps) > 1 else _DAY
    if gaps[widest] < max(300 * _DAY, 8 * usual):
        return
    strays, rest = sorted([ordered[widest + 1 :], ordered[: widest + 1]], key=len)
    if gaps[widest] > 3650 * _DAY or _fit_in_another_year(strays, rest, usual):
        place = "" if lines is None else f"line {lines[np.argmax(times == strays[0])]}: "
        raise InputError(
            f"{place}the time {strays[0]} is {gaps[widest].days:,} days from the other rows, "
            f"which span {rest[0].date()} to {rest[-1].date()}; is its year mistyped?"
        )


def _fit_in_another_year(
    strays: pd.DatetimeIndex, rest: pd.DatetimeIndex, usual: pd.Timedelta
) -> bool:
    if 2 * len(strays) > len(rest) or strays[-1] - strays[0] > max(_DAY, 2 * usual):
        return False
    strays = strays.tz_localize(None)
    rest = rest.tz_localize(None)
    for year in range(rest[0].year - 1, rest[-1].year + 2):
        moved = strays + pd.DateOffset(years=year - strays[0].year)
        is_near = moved[-1] >= rest[0] - 2 * usual and moved[0] <= rest[-1] + 2 * usual
        if is_near and not moved.isin(rest).any():
            return True
    return False


def elapsed_seconds(times: pd.DatetimeIndex) -> np.ndarray:
    moments = times.to_numpy("datetime64[us]")
    return (moments - moments[0]) / np.timedelta64(1, "s")


def checked_future(
    future: pd.DataFrame | None, last: pd.Timestamp, step_s: float, steps: int
) -> pd.DataFrame:
    """The future in order and after the history's `last` time; by default, `steps` empty rows."""
    if future is None:
        ahead = pd.to_timedelta(step_s * np.arange(1, steps + 1), "s")
        return pd.DataFrame(index=pd.DatetimeIndex(last + ahead, name="time").as_unit(last.unit))
    future = in_time_order(future)
    if (future.index[0].tz is None) != (last.tz is None):
        raise InputError("it and the history must both have a time zone, or neither")
    if future.index[0] <= last:
        raise InputError(f"it starts at {future.index[0]}, not after the history's end at {last}")
    return future


def joined_times(earlier: pd.Index, later: pd.Index) -> pd.DatetimeIndex:
    earlier = as_times(earlier)
    later = as_times(later)
    return as_times(
        earlier.append(later if later.tz == earlier.tz else later.tz_convert(earlier.tz))
    )


def as_times(index: pd.Index) -> pd.DatetimeIndex:
    """`pd.DatetimeIndex` is slow to find that it has nothing to do."""
    return index if isinstance(index, pd.DatetimeIndex) else pd.DatetimeIndex(index)


def gas_days(times: pd.DatetimeIndex, start_hour: float, timezone: str | None) -> pd.DatetimeIndex:
    """The date of the gas day that each time lies in, by the local clock."""
    if not 0 <= start_hour < 24:
        raise InputError(f"a gas day starts at an hour from 0 to 23, not {start_hour}")
    return (local_clock(times, timezone) - pd.Timedelta(hours=start_hour)).normalize()


def local_clock(times: pd.DatetimeIndex, timezone: str | None) -> pd.DatetimeIndex:
    """What the clock on the wall shows. Times without a zone are taken to be that already."""
    zone = time_zone(timezone) if timezone else times.tz
    return times if times.tz is None else times.tz_convert(zone).tz_localize(None)


def covered_seconds(times: pd.Index, column: str) -> np.ndarray:
    """How long each row's amount took: the usual step, or that of a day with a clock change."""
    if len(times) < 2 or not isinstance(times, pd.DatetimeIndex):
        raise InputError(f"column {column} is an amount per row, which needs two rows or more")
    steps = np.diff(elapsed_seconds(times))
    usual = float(np.median(steps))
    return np.r_[np.where(np.abs(steps / usual - 1) < 0.1, steps, usual), usual]
