"""Which columns of a table say when each row is, and the times that they give."""

import re

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some, suggest
from gaszoo.tables.cells import refuse_cell
from gaszoo.tables.dates import looks_like_time, parse_times
from gaszoo.tables.names import is_period_end, is_revision_stamp, letters, says
from gaszoo.tables.words import state_of

TIME_NAMES = ("time", "timestamp", "datetime", "date", "applicablefor", "gasday", "gastag")
_START = r"start\w*|from|begin\w*|von|ab|van|d[eé]but|desde"
_HOUR = "^(?:gas )?(?:time|hours?|hr|he|stunde|heure|uur|hora|ora)(?: ending| of day)?$"
_CLOCK = re.compile(r"(?i)\d\d?(?:[:h]\d\d|:\d\d:\d\d\S*| ?[ap]m)(?: ?[ap]m)?(?:\W.{0,16})?")
_SUMMARY = r"(?i)^\W*(?:grand )?(?:total|sum|average|avg|mean|min|max|count|gesamt|moyenne)"
_MOST_FOOTER_ROWS = 5
_EXCEL_DAYS = 25_569, 73_050  # 1970 to 2099, as a spreadsheet counts them
_UNIX_SECONDS = 6e8, 1.97e9  # 1989 to 2032; larger numbers are dates such as 2026013106


def split_off_times(
    table: pd.DataFrame, time: str | None, dayfirst: bool | None
) -> tuple[pd.DataFrame, pd.DatetimeIndex]:
    """The table without its time columns and its footer, and the time of each row.

    The times are named after their column. `time` names it, or the date or clock of a pair.
    """
    if time is None:
        _join_calendar_columns(table)
    date, clock = _time_columns(table, time)
    table = _without_footer(table, date)
    stamps = table.pop(date)
    if clock is None:
        return table, as_times(stamps, dayfirst).rename(date)
    days = as_times(stamps, dayfirst)
    if (days != days.normalize()).any() or days.tz is not None:
        return table, days.rename(date)
    clocks = _as_clocks(table.pop(clock), date).rename(f"{date} and {clock}")
    times = as_times(clocks.radd(days.strftime("%Y-%m-%d ").to_numpy(object)), None)
    return table, _past_midnight(days, times).rename(clocks.name)


def as_times(stamps: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    """From text, a spreadsheet's count of days, or Unix time in seconds or milliseconds."""
    if pd.api.types.is_datetime64_any_dtype(stamps):
        return pd.DatetimeIndex(stamps)
    codes, distinct = stamps.factorize(use_na_sentinel=False)
    lines = stamps.index[~pd.Index(codes).duplicated()]
    text = pd.Series(distinct, lines, name=stamps.name).astype("string").fillna("")
    if text.iloc[0][:5].isdigit():
        count = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
        if count.between(*_EXCEL_DAYS).all():
            days = pd.to_datetime(count, unit="D", origin="1899-12-30")
            return pd.DatetimeIndex(days).round("s")[codes]
        for unit, per_second in (("s", 1), ("ms", 1000)):
            if (count / per_second).between(*_UNIX_SECONDS).all():
                return pd.DatetimeIndex(pd.to_datetime(count, unit=unit, utc=True))[codes]
        text = text.str.removesuffix(".0")
    return parse_times(text, dayfirst)[codes]


def dated_columns(table: pd.DataFrame) -> list[str]:
    return [name for name, cell in _first_cells(table).items() if looks_like_time(cell)]


def _first_cells(table: pd.DataFrame) -> dict[str, str]:
    """The first text in each column that is not of numbers, unless it is as long as a note."""
    head = table.iloc[:100].select_dtypes(exclude="number")
    firsts = (next(filter(None, cells), "") for cells in head.to_numpy(object, na_value="").T)
    return {name: cell for name, cell in zip(head, map(str, firsts), strict=True) if len(cell) < 80}


def _join_calendar_columns(table: pd.DataFrame) -> None:
    """Columns of year, month and day become one of dates, if the table has no other."""
    names = {letters(name): name for name in table.columns}
    if {"year", "month"} <= names.keys() and "date" not in names and not dated_columns(table):
        parts = [names[part] for part in ("year", "month", "day") if part in names]
        year, *others = (_whole(table.pop(part)) for part in parts)
        table.insert(0, "date", year.str.cat(others, sep="-"))


def _whole(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.removesuffix(".0")


def _time_columns(table: pd.DataFrame, time: str | None) -> tuple[str, str | None]:
    """The column of dates, and that of their clocks if there is one."""
    firsts = _first_cells(table)
    dated = [name for name, cell in firsts.items() if looks_like_time(cell)]
    clocks = [name for name, cell in firsts.items() if _CLOCK.fullmatch(cell) and name not in dated]
    # Bare numbers, such as 6, 06-07 or 0600, are clocks only by their name and beside a date.
    hours = [name for name in table if says(name, _HOUR) and name not in dated] if dated else []
    if time is None:
        date = _date_column(table, dated, [*clocks, *hours])
    else:
        date = find_column(table, time)
        if date in (*clocks, *hours) and date not in dated and dated:
            return _partner(date, dated, table) or _date_column(table, dated, clocks), date
    if not clocks and table[date].duplicated().any():
        hours += [name for name, cell in firsts.items() if re.fullmatch(r"\d\d ?- ?\d\d", cell)]
        clocks = [name for name in hours if name != date]
    clocks = [name for name in clocks if not says(name, "peak|max|min|duration|sun\\w+")]
    return date, _partner(date, clocks, table)


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column that the user means by `name`, in any letter case."""
    if name in table:
        return name
    lowered = {str(column).lower(): column for column in table.columns}
    if name.lower() not in lowered:
        raise InputError(f"there is no column '{name}'.{suggest(name, map(str, table.columns))}")
    return lowered[name.lower()]


def _date_column(table: pd.DataFrame, dated: list[str], clocks: list[str]) -> str:
    names = {letters(name): name for name in table.columns if name not in clocks}
    named = [names[name] for name in TIME_NAMES if name in names]
    starts = [name for name in dated if says(name, _START)]
    if named and starts and table[named[0]].nunique() < table[starts[0]].nunique():
        return starts[0]  # hours, beside the day that they are filed under
    own = [name for name in dated if not is_period_end(name)]
    for found in (named[:1], starts[:1], own, dated):
        if len(found) == 1:
            return found[0]
    cause = f"{name_some(dated)} all hold" if dated else f"none of {name_some(table.columns)} holds"
    raise InputError(f"{cause} times; name the column to use with time= (--time)")


def _partner(name: str, others: list[str], table: pd.DataFrame) -> str | None:
    """The clock that goes with a date, or the reverse: of the same role, and then the nearest."""
    others = [other for other in others if is_revision_stamp(other) == is_revision_stamp(name)]
    alike = [other for other in others if is_period_end(other) == is_period_end(name)]
    if not alike and table[name].is_unique:
        return None
    place = table.columns.get_loc
    return min(alike or others, key=lambda o: abs(place(o) - place(name) - 0.25), default=None)


def _as_clocks(column: pd.Series, date: str) -> pd.Series:
    """Hours that are numbered from 1 to 24 start an hour before their number."""
    text = column.astype("string").fillna("")
    refuse_cell(text, text == "", "is not a time of day")
    # A spreadsheet keeps 24:00 as a whole day.
    text = text.replace({"1 day, 0:00:00": "24:00", "1900-01-01 00:00:00": "24:00"})
    if not _whole(text).str.fullmatch(r"\d{1,4}").all():
        return text
    hours = _whole(text).astype(int)
    if hours.max() >= 100 and hours.max() <= 2400:
        return _whole(text).str.zfill(4).str.replace(r"(\d\d)$", r":\1", regex=True)
    if hours.min() > 0 and (hours.max() > 23 or says(column.name, "ending|he")):
        if says(f"{date} {column.name}", r"gas ?(?:day|tag|dag|hour)"):
            refuse_cell(text, hours > 0, "counts from the gas day's start; write it as 06:00")
        refuse_cell(text, hours > 24, "is not an hour of the day; write times with their offset")
        hours -= 1
    return hours.astype("string") + ":00"


def _past_midnight(days: pd.DatetimeIndex, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Clocks that run on through midnight under one date, as a gas day's do, are a day later."""
    if times.tz is not None or times.is_monotonic_increasing or times.is_monotonic_decreasing:
        return times
    rows = pd.DataFrame({"day": days, "clock": times - days}).drop_duplicates()
    if days[0] > days[-1]:
        rows = rows[::-1]
    start = rows.groupby("day")["clock"].first().iloc[-1]
    one_day = pd.Timedelta(days=1)
    moved = rows["day"] + rows["clock"].where(rows["clock"] >= start, rows["clock"] + one_day)
    if moved.is_monotonic_increasing and moved.diff().max() <= one_day / 4:
        return times.where(times - days >= start, times + one_day)
    return times


def _without_footer(table: pd.DataFrame, date: str) -> pd.DataFrame:
    """Without the totals and notes below the data."""
    footer = 0
    place = table.columns.get_loc(date)
    for row in table.iloc[-_MOST_FOOTER_ROWS:].to_numpy(object)[::-1]:
        stamp = str(row[place])
        if len(stamp) <= 40 and (stamp[:1].isdigit() or _is_bare_date(stamp)):
            break
        # Values under a damaged time are data, and must be reported rather than dropped.
        cells = map(str, np.delete(row, place))
        has_values = any(re.search(r"\d", cell) or state_of(cell) is not None for cell in cells)
        if has_values and not re.search(_SUMMARY, stamp) and not re.search(_SUMMARY, str(row[0])):
            break
        footer += 1
    return table.iloc[:-footer] if 0 < footer < len(table) else table


def _is_bare_date(stamp: str) -> bool:
    """Rather than a note such as "Exported on 2026-01-31"."""
    return looks_like_time(stamp) and not is_revision_stamp(stamp) and not says(stamp, "printed")
