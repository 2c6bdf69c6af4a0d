"""Text as points in time, and the checks that every time table must pass."""

import re
import zoneinfo

import numpy as np
import pandas as pd

from gaszoo.errors import InputError

_DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](?:\d{4}|\d{2})(?!\d)"
_OFFSET = r"\d:\d\d.*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"(?i)\d{{1,4}}[./-]\d{{1,2}}[./-]\d{{1,4}}|\d[ -]{_MONTH}[a-z]*\.?[ -]\d\d"
    rf"|{_MONTH}[a-z]*\.? \d{{1,2}},? \d\d"
)


def looks_like_time(text: str) -> bool:
    return _DATE.search(text) is not None


def parse_times(text: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    """Times with an offset come back in UTC, and times without one stay naive."""
    text = text.astype("string").fillna("")
    with_offset = text.str.contains(_OFFSET).to_numpy(bool)
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        dayfirst = _is_day_first(text) if dayfirst is None else dayfirst
        dated = text.where(text.map(looks_like_time) & times.isna())
        spelled = pd.to_datetime(
            dated, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce"
        )
        times = times.fillna(spelled) if times.notna().any() else spelled
    for wrong, cause in (
        (times.isna().to_numpy(), "is not a date and time"),
        (
            with_offset != with_offset[0],
            "and the first row must both have a UTC offset, or neither",
        ),
    ):
        if wrong.any():
            at = int(np.argmax(wrong))
            raise InputError(
                f"line {text.index[at]}, column {text.name}: '{text.iloc[at]}' {cause}"
            )
    index = pd.DatetimeIndex(times)
    return index if with_offset[0] else index.tz_localize(None)


def _is_day_first(text: pd.Series) -> bool:
    parts = text.str.extract(_DAY_AND_MONTH).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    if (second > 12).any() and (first > 12).any():
        raise InputError(f"column {text.name} mixes day-first and month-first dates")
    if (second > 12).any() or (first == second).all():
        return False
    if (first > 12).any() or (parts[1] == ".").all():
        return True
    line = (first != second).idxmax()
    raise InputError(
        f"line {line}, column {text.name}: '{text[line]}' could be day first or month first; "
        "write dates as 2026-01-31, or pass dayfirst=True or False (--dayfirst, --no-dayfirst)"
    )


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
    return table if table.index.is_monotonic_increasing else table.sort_index()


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
    earlier, later = pd.DatetimeIndex(earlier), pd.DatetimeIndex(later)
    return pd.DatetimeIndex(earlier.append(later.tz_convert(earlier.tz) if later.tz else later))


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
