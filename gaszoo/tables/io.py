"""Reading and writing tables whose rows are times."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import parquet

from gaszoo.errors import InputError, located, name_some, suggest
from gaszoo.files import PathLike, read_bytes, read_yaml, replacing
from gaszoo.tables import long
from gaszoo.tables.cells import read_cells, read_rows, to_numbers
from gaszoo.tables.large import read_large, write_numbers
from gaszoo.tables.times import in_time_order, looks_like_time, parse_times, place_in_zone

_TIME_NAMES = ("time", "timestamp", "datetime", "date", "applicable for", "gas day", "gastag")
_FORMULA_STARTS = ("=", "+", "-", "@")
_MOST_FOOTER_ROWS = 5
_EXCEL_DAYS = 25_569, 73_050  # 1970 to 2099, as a spreadsheet counts them
_SUMMARY = r"(?i)^\W*(?:grand )?(?:total|sum|average|avg|mean|min|max|count|gesamt|moyenne)"
_STATES = dict.fromkeys(("true", "on", "open", "running"), "1")
_STATES |= dict.fromkeys(("false", "off", "closed", "stopped"), "0")


def read_table(
    path: PathLike,
    time: str | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    *,
    tags: Mapping[str, str] | PathLike | None = None,
    tag: str | None = None,
    value: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    duplicates: long.Duplicates = None,
    step: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel or Parquet file, wide or long, into a table with a sorted index "time".

    Args:
        path: The file.
        time: The time column.
        timezone: Places times that have no offset.
        dayfirst: Settles dates such as 01/02/2026.
        tags: Renames tags or columns to ours: a dictionary, or a file of pairs.
        tag: The column of tags in a long table.
        value: Its column of values.
        sheet: Of a workbook, if not the first.
        decimal: The decimal mark, where the file does not prove it.
        duplicates: Which to keep of rows that differ at one time.
        step: Average into steps of this length, such as 5min.
    """
    path, renames = Path(path), _renames(tags)
    with located(path):
        if decimal not in (None, ".", ",") or duplicates not in (None, "first", "last", "mean"):
            raise InputError("decimal is '.' or ',', and duplicates is first, last or mean")
        if path.suffix.lower() == ".parquet":
            table = _read_parquet(path)
        else:
            table = read_large(path, _is_header, decimal)
            table = read_cells(path, _is_header, sheet) if table is None else table
        if table.empty:
            raise InputError("it has no rows")
        decimal = decimal or table.attrs.pop("decimal", ".")
        table.attrs.clear()
        stamps = _pop_time_column(table, time)
        table, stamps = _without_footer(table, stamps)
        times, pair = _as_times(stamps, dayfirst), long.long_columns(table, tag, value)
        codes = long.tags_with_units(table, pair[0]) if pair else None
        revised = _revision_times(table, dayfirst) if pair or not times.is_unique else None
        if codes is not None and revised is not None:
            times = long.with_own_times(times, codes.cat.codes.to_numpy(), revised)
        if timezone:
            times = place_in_zone(
                times, timezone, None if codes is None else codes.cat.codes.to_numpy()
            )
        if times.hasnans:
            raise InputError("a row has no time")
        if pair and codes is not None:
            numbers = np.where(long.flagged_bad(table), np.nan, _readings(table[pair[1]], decimal))
            keys = pd.MultiIndex.from_arrays([times, codes.cat.remove_unused_categories()])
            values = long.without_repeats(
                pd.DataFrame({"value": numbers}), keys, revised, duplicates
            )["value"]
            if step:
                values = values.groupby(
                    [
                        _rounded(values.index.get_level_values(0), step),
                        values.index.get_level_values(1),
                    ],
                    observed=True,
                ).mean()
            table = long.widened(values)
        else:
            columns = {name: _numbers_or_text(column, decimal) for name, column in table.items()}
            table = long.without_repeats(
                pd.DataFrame(columns, range(len(times))), times, revised, duplicates
            )
            table = (
                table.groupby(_rounded(table.index, step)).mean(numeric_only=True)
                if step
                else table
            )
        return in_time_order(_renamed(table, renames).rename_axis("time"))


def _renames(tags: Mapping[str, str] | PathLike | None) -> Mapping[str, str]:
    if tags is None or isinstance(tags, Mapping):
        return tags or {}
    with located(tags):
        if Path(tags).suffix.lower() in (".yaml", ".yml"):
            return {str(tag): str(name) for tag, name in read_yaml(Path(tags)).items()}
        rows = (row for row in read_rows(Path(tags))[0] if len(row) > 1 and "." in row[1])
        return {row[0].strip(): row[1].strip() for row in rows}


def _renamed(table: pd.DataFrame, renames: Mapping[str, str]) -> pd.DataFrame:
    """A tag matches with or without the unit that was put after it."""
    given = [unquote(name) for name in table.columns]
    names = [renames.get(n, renames.get(str(n).rpartition(" (")[0], n)) for n in given]  # type: ignore[call-overload]
    if len(set(names)) < len(names):
        raise InputError(
            f"two columns would both be {name_some(pd.Index(names)[pd.Index(names).duplicated()])}"
        )
    return table.set_axis(names, axis=1)


def _rounded(times: pd.Index, step: str) -> pd.Index:
    try:
        first = times.min().normalize()
        return first + (times - first).floor(pd.Timedelta(step))
    except ValueError:
        raise InputError(f"step is '{step}', but must be a length of time such as 5min") from None


def _is_header(row: list[str], below: list[str]) -> bool:
    """Names above a row with a date, about as many as that row has cells."""
    dated = any(map(looks_like_time, below[:8])) and not any(map(looks_like_time, row[:8]))
    return (
        dated
        and sum(map(bool, row)) >= max(sum(map(bool, below)) - 1, 2)
        and sum(map(bool, below)) > 1
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    content = io.BytesIO(read_bytes(path))
    try:
        size = parquet.read_metadata(content)
        if size.num_rows * size.num_columns > long.MAX_CELLS:
            raise ValueError(f"it has more than the limit of {long.MAX_CELLS:,} cells")
        table = pd.read_parquet(content)
    except (ValueError, OSError, TypeError, LookupError, NotImplementedError) as error:
        raise InputError(f"it is not a readable Parquet file: {error}") from None
    return table if isinstance(table.index, pd.RangeIndex) else table.reset_index()


def _dated_columns(table: pd.DataFrame) -> list[str]:
    return [
        name
        for name, cell in table.iloc[0].items()
        if looks_like_time(str(cell)) and len(str(cell)) < 40
    ]


def _pop_time_column(table: pd.DataFrame, time: str | None) -> pd.Series:
    names = {str(name).lower(): name for name in table.columns}
    if time is not None:
        if time.lower() not in names:
            raise InputError(f"there is no column '{time}'.{suggest(time, table.columns)}")
        return table.pop(names[time.lower()])
    dated = _dated_columns(table)
    clocks = [
        name
        for name, cell in table.iloc[0].items()
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?( ?[APap][Mm])?", str(cell))
    ]
    if len(dated) == 1 == len(clocks):
        day, clock = table.pop(dated[0]).astype(str), table.pop(clocks[0]).astype(str)
        return (day.str.removesuffix(" 00:00:00") + " " + clock).rename(dated[0])
    named = [names[name] for name in _TIME_NAMES if name in names]
    starts = [name for name in dated if re.search("start|from|begin", str(name).lower())]
    if not named and not starts and len(dated) != 1:
        found = (
            f"{name_some(dated)} all hold" if dated else f"none of {name_some(table.columns)} holds"
        )
        raise InputError(f"{found} times; name the column to use with time= (--time)")
    return table.pop((named or starts or dated)[0])


def _without_footer(table: pd.DataFrame, stamps: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    """Totals and notes below the data."""
    last = stamps.iloc[-_MOST_FOOTER_ROWS:].astype(str).fillna("")
    is_note = (~last.str.strip().str[:1].str.isdigit() & ~last.map(looks_like_time)) | (
        last.str.len() > 40
    )
    # A row of numbers under a damaged time is data, and must be reported rather than dropped.
    has_digits = (
        table.iloc[-_MOST_FOOTER_ROWS:]
        .astype(str)
        .map(lambda cell: bool(re.search(r"\d", str(cell))))
    )
    is_note &= ~has_digits.any(axis=1) | last.str.contains(_SUMMARY)
    rows = len(stamps) - int(is_note[::-1].cumprod().sum())
    return (table.iloc[:rows], stamps.iloc[:rows]) if 0 < rows < len(stamps) else (table, stamps)


def _as_times(stamps: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    if pd.api.types.is_datetime64_any_dtype(stamps):
        return pd.DatetimeIndex(stamps)
    serial = (
        pd.to_numeric(stamps.astype(str).str.replace(",", "."), errors="coerce")
        if str(stamps.iloc[0])[:5].isdigit()
        else None
    )
    if serial is not None and serial.between(*_EXCEL_DAYS).all():
        return pd.DatetimeIndex(pd.to_datetime(serial, unit="D", origin="1899-12-30")).round("s")
    codes, distinct = stamps.factorize(use_na_sentinel=False)
    lines = stamps.index[np.unique(codes, return_index=True)[1]]
    return parse_times(pd.Series(distinct, lines, name=stamps.name), dayfirst)[codes]


def _revision_times(table: pd.DataFrame, dayfirst: bool | None) -> pd.DatetimeIndex | None:
    """Another column of times that is not the end of each row's period."""
    others = [
        name
        for name in _dated_columns(table)
        if not re.search(r"\b(end|to|until)\b", str(name).lower())
    ]
    return _as_times(table[others[0]], dayfirst) if others else None


def _readings(column: pd.Series, decimal: str | None) -> np.ndarray:
    """A historian writes words such as "I/O Timeout" where it has no value."""
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype(str).str.lower().replace(_STATES)
        column = text.where(text.str.contains(r"\d"), "")
    return to_numbers(column, decimal)


def _numbers_or_text(column: pd.Series, decimal: str | None) -> object:
    """Notes and status columns stay text; a column of mostly numbers must be all numbers."""
    try:
        return to_numbers(column, decimal)
    except InputError:
        text = column[column.notna() & (column != "")].astype(str)
        if text.str.fullmatch(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?(?: \S+)?").mean() >= 0.5:
            raise
        return column.to_numpy()


def quote(text: object) -> object:
    """Keep a spreadsheet from running an id as a formula."""
    return f"'{text}" if isinstance(text, str) and text.startswith(_FORMULA_STARTS) else text


def unquote(text: object) -> object:
    is_quoted = isinstance(text, str) and text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS)
    return str(text)[1:] if is_quoted else text


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=quote)
    if not isinstance(table.index, pd.DatetimeIndex):
        table = table.rename(index=quote)
    for name in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]):
        table[name] = table[name].map(quote)
    return table


def write_table(table: pd.DataFrame, path: PathLike, index: bool = True) -> None:
    """Write Parquet, Excel or CSV by the file's ending, atomically."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx" and (len(table) >= 2**20 or table.shape[1] >= 2**14):
        raise InputError(f"{path}: the table is too large for Excel; write .csv or .parquet")
    table = table if suffix == ".parquet" else as_text(table)
    with replacing(path) as scratch:
        if suffix == ".parquet":
            table.to_parquet(scratch, index=index)
        elif suffix == ".xlsx":
            # Excel has no time zones, so times go in as text with their offset.
            table = table.astype(dict.fromkeys(table.select_dtypes("datetimetz"), str))
            is_timed = isinstance(table.index, pd.DatetimeIndex)
            (table.set_axis(table.index.astype(str)) if is_timed else table).to_excel(
                scratch, index=index
            )
        elif (
            index
            and isinstance(table.index, pd.DatetimeIndex)
            and (table.dtypes == np.float64).all()
        ):
            write_numbers(table, scratch)
        else:
            table.to_csv(scratch, index=index, float_format="%.10g")
