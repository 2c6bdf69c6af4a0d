"""Reading and writing tables whose rows are times."""

import io
from pathlib import Path

import pandas as pd

from gaszoo.errors import InputError, located, name_some, suggest
from gaszoo.files import PathLike, read_bytes, replacing
from gaszoo.tables.cells import read_cells, to_numbers
from gaszoo.tables.times import in_time_order, looks_like_time, parse_times, place_in_zone

_TIME_NAMES = ("time", "timestamp", "datetime", "date")
_FORMULA_STARTS = ("=", "+", "-", "@")


def read_table(
    path: PathLike,
    time: str | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel or Parquet file into a DataFrame with a sorted index named "time".

    `time` names the time column, `timezone` places times that have no offset, and
    `dayfirst` settles dates such as 01/02/2026.
    """
    path = Path(path)
    with located(path):
        table = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_text(path)
        if table.empty:
            raise InputError("it has no rows")
        stamps = _pop_time_column(table, time)
        is_parsed = pd.api.types.is_datetime64_any_dtype(stamps)
        times = pd.DatetimeIndex(stamps) if is_parsed else parse_times(stamps, dayfirst)
        decimal = table.attrs.pop("decimal", ".")
        columns = {
            unquote(name): _numbers_or_text(column, decimal) for name, column in table.items()
        }
        index = place_in_zone(times, timezone) if timezone else times
        return in_time_order(pd.DataFrame(columns, index.rename("time")))


def _read_text(path: Path) -> pd.DataFrame:
    def is_header(row: list[str], below: list[str]) -> bool:
        named = sum(map(bool, row))
        dated = any(map(looks_like_time, below[:8]))
        return dated and named >= max(sum(map(bool, below)) - 1, 1) and _is_data(below)

    return read_cells(path, is_header)


def _is_data(row: list[str]) -> bool:
    return any(cell[:1].isdigit() for cell in row)


def _read_parquet(path: Path) -> pd.DataFrame:
    content = read_bytes(path)
    try:
        table = pd.read_parquet(io.BytesIO(content))
    except (ValueError, OSError) as error:
        raise InputError(f"it is not a readable Parquet file: {error}") from None
    return table if isinstance(table.index, pd.RangeIndex) else table.reset_index()


def _pop_time_column(table: pd.DataFrame, time: str | None) -> pd.Series:
    names = {str(name).lower(): name for name in table.columns}
    if time is not None:
        if time.lower() not in names:
            raise InputError(f"there is no column '{time}'.{suggest(time, table.columns)}")
        return table.pop(names[time.lower()])
    if {"date", "time"} <= names.keys() and not looks_like_time(str(table[names["time"]].iloc[0])):
        day, clock = table.pop(names["date"]), table.pop(names["time"])
        return (day.astype(str) + " " + clock.astype(str)).rename(names["date"])
    named = (names[name] for name in _TIME_NAMES if name in names)
    dated = (name for name in table.columns if looks_like_time(str(table[name].iloc[0])))
    found = next(named, None) or next(dated, None)
    if found is None:
        raise InputError(f"no column holds times among {name_some(table.columns)}; name it 'time'")
    return table.pop(found)


def _numbers_or_text(column: pd.Series, decimal: str | None) -> object:
    """Notes and status columns stay text; a column of mostly numbers must be all numbers."""
    try:
        return to_numbers(column, decimal)
    except InputError:
        text = column[column.notna() & (column != "")].astype(str)
        if text.str.fullmatch(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?").mean() >= 0.5:
            raise
        return column.to_numpy()


def quote(text: object) -> object:
    """Keep a spreadsheet from running an id as a formula."""
    return f"'{text}" if isinstance(text, str) and text.startswith(_FORMULA_STARTS) else text


def unquote(text: object) -> object:
    is_quoted = isinstance(text, str) and text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS)
    return str(text)[1:] if is_quoted else text


def write_table(table: pd.DataFrame, path: PathLike, index: bool = True) -> None:
    """Write Parquet, Excel or CSV by the file's ending, atomically."""
    suffix = Path(path).suffix.lower()
    if suffix != ".parquet":
        table = table.rename(columns=quote)
        for name in table.select_dtypes(exclude="number"):
            table[name] = table[name].map(quote)
    with replacing(path) as scratch:
        if suffix == ".parquet":
            table.to_parquet(scratch, index=index)
        elif suffix == ".xlsx":
            # Excel has no time zones, so times go in as text with their offset.
            zoned = dict.fromkeys(table.select_dtypes("datetimetz"), str)
            table.astype(zoned).set_axis(table.index.astype(str)).to_excel(scratch, index=index)
        else:
            table.to_csv(scratch, index=index, float_format="%.10g")
