"""Reading tables whose rows are times, and the way in to writing them."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from gaszoo.errors import InputError, located, name_some
from gaszoo.files import PathLike, read_bytes, read_yaml
from gaszoo.tables import long, repeats
from gaszoo.tables.cells import read_cells
from gaszoo.tables.dates import looks_like_time
from gaszoo.tables.large import read_large
from gaszoo.tables.names import letters
from gaszoo.tables.reading import Reading
from gaszoo.tables.rows import NumericCell, is_workbook, read_rows, sheet_heads
from gaszoo.tables.time_column import TIME_NAMES, split_off_times
from gaszoo.tables.times import in_time_order, refuse_mistyped_year
from gaszoo.tables.write import unquote, write_table

__all__ = ["read_table", "unquote", "write_table"]


def read_table(
    path: PathLike,
    time: str | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    *,
    tags: Mapping[str, str] | PathLike | None = None,
    tag: str | Sequence[str] | None = None,
    value: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    duplicates: repeats.Duplicates = None,
    step: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel or Parquet file, wide or long, into a table with a sorted index "time".

    Args:
        path: The file.
        time: The time column, or the date or clock of a pair.
        timezone: Places times that have no offset.
        dayfirst: Settles dates such as 01/02/2026.
        tags: Renames tags or columns to ours: a dictionary, or a file of pairs.
        tag: The column of tags in a long table, or several, as a list or with commas between.
        value: Its column of values. Without one, each column of numbers gives `<tag>.<column>`.
        sheet: Of a workbook, if not the first that holds a table.
        decimal: The decimal mark, where the file does not prove it.
        duplicates: Which to keep of rows that give one series other values at one time.
        step: Gather rows into steps of this length, such as 5min. Amounts are summed, switches
            and set points keep the value in force, and the rest is averaged.
    """
    path = Path(path)
    meaning = partial(_our_name, _renames(tags))
    with located(path):
        if decimal not in (None, ".", ",") or duplicates not in (None, "first", "last", "mean"):
            raise InputError("decimal is '.' or ',', and duplicates is first, last or mean")
        cells = _read_file(path, sheet, decimal, partial(_holds_labels, str(tag or "")))
        decimal = decimal or cells.attrs.get("decimal", ".")
        cells.attrs.clear()
        cells, times = split_off_times(cells, time, dayfirst)
        if times.hasnans:
            raise InputError("a row has no time")
        refuse_mistyped_year(times, cells.index)
        tag_columns, value_column = long.long_columns(cells, tag, value)
        reading = Reading(meaning, timezone, dayfirst, decimal, duplicates, step)
        if tag_columns:
            table = reading.long_table(cells, times, tag_columns, value_column)
        else:
            table = reading.wide_table(cells, times)
        names = pd.Index([meaning(name) for name in table.columns])
        if not names.is_unique:
            raise InputError(f"two columns would both be {name_some(names[names.duplicated()])}")
        table.columns = names
        table.index = pd.DatetimeIndex(table.index, freq=None, name="time")
        return in_time_order(table)


def _renames(tags: Mapping[str, str] | PathLike | None) -> Mapping[str, str]:
    if tags is None or isinstance(tags, Mapping):
        return tags or {}
    with located(tags):
        if Path(tags).suffix.lower() in (".yaml", ".yml"):
            return {str(tag): str(name) for tag, name in read_yaml(Path(tags)).items()}
        pairs = [row for row in read_rows(Path(tags))[0] if len(row) > 1 and row[1]]
        # A title or a header is no tag of the table, so it renames nothing.
        return {str(row[0]): str(row[1]) for row in pairs}


def _our_name(renames: Mapping[str, str], column: str) -> str:
    """A tag matches with or without the unit that was put after it."""
    name = unquote(column)
    return renames.get(name, renames.get(str(name).rpartition(" (")[0], name))  # type: ignore[call-overload]


def _holds_labels(tag: str, name: str) -> bool:
    """Whether a column must stay text even if it looks like numbers, as the tag 007 does."""
    plain = letters(name)
    is_named = bool(plain) and plain in letters(tag)
    return is_named or plain in TIME_NAMES or long.TAG.fullmatch(plain) is not None


def _read_file(
    path: Path, sheet: str | None, decimal: str | None, is_text: Callable[[str], bool]
) -> pd.DataFrame:
    if path.suffix.lower() == ".parquet":
        cells = _read_parquet(path)
    elif is_workbook(path):
        cells = read_cells(path, _is_header, sheet or _sheet_with_times(path))
    else:
        cells = read_large(path, _is_header, decimal, is_text)
        if cells is None:
            cells = read_cells(path, _is_header)
    if cells.empty:
        raise InputError("it has no rows")
    first = str(cells.columns[0])
    if first[:1].isdigit() and looks_like_time(first):
        raise InputError(f"it starts with the time {first}; put a row of names above it")
    return cells


def _sheet_with_times(path: Path) -> str | None:
    """None for the first sheet, which is read unless it is a cover without a table."""
    headers: dict[str, list[str] | None] = {}
    for name, rows in sheet_heads(path).items():
        filled = [row for row in rows if any(row)]
        found = (row for row, below in pairwise(filled) if _is_header(row, below))
        has_numbers = sum(any(isinstance(cell, NumericCell) for cell in row) for row in rows) > 1
        headers[name] = next(found, filled[0] if has_numbers and not headers else None)
    tables = [name for name, header in headers.items() if header]
    if not tables:
        return None
    if tables[0] != next(iter(headers)) and len(tables) > 1:
        raise InputError(f"sheets {name_some(tables)} all hold times; choose with sheet= (--sheet)")
    if alike := [name for name in tables[1:] if headers[name] == headers[tables[0]]]:
        warnings.warn(
            f"{path}: only the sheet {tables[0]} is read, though {name_some(alike)} has the same "
            "columns; choose with sheet= (--sheet)",
            stacklevel=4,
        )
    return tables[0]


def _is_header(row: list[str], below: list[str]) -> bool:
    """Names above a row with a date, about as many as that row has cells."""
    if not any(map(looks_like_time, below[:8])) or any(map(looks_like_time, row[:8])):
        return False
    filled = list(filter(None, below))
    # A line of a title, such as "Exported, 2026-01-31".
    if len(filled) <= 2 and not any(map(str.isdigit, filled[0])):
        return False
    is_blank_row = len(filled) == 1 and len(below) > 1 and filled[0][:1].isdigit()
    has_names = sum(map(bool, row)) >= max(len(filled) - 1, 2)
    return has_names and (len(filled) > 1 or is_blank_row)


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
