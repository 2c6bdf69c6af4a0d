"""Tables as historians export them, with a row for each time and tag."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.tables import words
from gaszoo.tables.cells import could_be_switch, refuse_cell, to_numbers
from gaszoo.tables.names import ends_in, is_switch, letters
from gaszoo.tables.time_column import find_column

MAX_CELLS = 500_000_000
TAG = re.compile(
    r"(data|point|tag|sensor|signal)?"
    r"(tag|item|name|point|sensor|signal|variable|series|parameter)(name|id)?"
)
_VALUE = re.compile(r"value|val|wert|valeur|reading|measurement")
_UNIT = re.compile(r"units?|uom|einheit|unité")
_QUALITY = re.compile(r"quality|status")
_OWN_TIME_FROM = 12  # rows for one tag and date: more than revisions would explain


def _named(table: pd.DataFrame, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in table if pattern.fullmatch(letters(name))]


def long_columns(
    table: pd.DataFrame, tag: str | Sequence[str] | None, value: str | None
) -> tuple[list[str], str | None]:
    """The columns of tags, none if the table is wide, and the column of values if it has one."""
    value_column = find_column(table, value) if value else next(iter(_named(table, _VALUE)), None)
    if isinstance(tag, str):
        tag = [tag] if tag in table else [name.strip() for name in tag.split(",")]
    if tag:
        return [find_column(table, name) for name in tag], value_column
    tag_columns = _named(table, TAG)[:1] if value_column else []
    if value and not tag_columns:
        raise InputError("a long table needs both tag= and value= (--tag, --value)")
    return tag_columns, value_column


def pop_tags(table: pd.DataFrame, columns: list[str]) -> pd.Categorical:
    """Each row's series. A column of units completes the name, as a header's brackets would."""
    units = [name for name in _named(table, _UNIT)[:1] if name not in columns]
    parts = pd.DataFrame({name: table.pop(name) for name in [*columns, *units]})
    if parts.shape[1] == 1:
        codes = parts.iloc[:, 0].factorize(use_na_sentinel=False)[0]
    else:
        codes = parts.groupby(list(parts), sort=False, dropna=False).ngroup().to_numpy()
    distinct = parts[~pd.Index(codes).duplicated()].astype("string").fillna("")
    tags = [" ".join(filter(None, row)) for row in distinct[columns].to_numpy()]
    refuse_cell(distinct[columns[0]], np.array(tags) == "", "is no tag; each row needs one")
    for unit in units:
        tags = _with_units(tags, distinct[unit].tolist())
    return pd.Categorical(tags)[codes]


def _with_units(tags: list[str], units: list[str]) -> list[str]:
    """A row that leaves its unit out has that of its tag's other rows."""
    usual = {tag: unit for tag, unit in zip(tags, units, strict=True) if unit}
    filled = [unit or usual.get(tag, "") for tag, unit in zip(tags, units, strict=True)]
    return [t if ends_in(t, u) else f"{t} ({u})" for t, u in zip(tags, filled, strict=True)]


def flagged_bad(table: pd.DataFrame) -> np.ndarray:
    is_bad = np.zeros(len(table), bool)
    for name in _named(table, _QUALITY):
        is_bad |= says_bad(table[name])
    return is_bad


def says_bad(quality: pd.Series) -> np.ndarray:
    return quality.astype("string").str.lower().str.startswith("bad", na=False).to_numpy(bool)


def readings(
    column: pd.Series, tags: pd.Categorical, meaning: Callable[[str], str], decimal: str | None
) -> tuple[np.ndarray, pd.Series]:
    """The values as numbers, and by row number those of tags that hold nothing but notes.

    A historian writes words such as "I/O Timeout" where it has no value. In a switch, though, a
    word may be a state that matters, so an unknown one is refused. `meaning` gives a tag our name.
    """
    if pd.api.types.is_numeric_dtype(column):
        return to_numbers(column), pd.Series(dtype=object)
    text = column.astype("string").fillna("")
    has_digits = text.str.contains(r"\d").to_numpy(bool)
    numbers = np.full(len(column), np.nan)
    numbers[has_digits] = to_numbers(column[has_digits], decimal)
    is_word = ~has_digits & ~text.str.lower().isin(words.BLANKS).to_numpy(bool)
    is_word &= ~text.isin(list(filter(words.is_no_reading, text[is_word].unique()))).to_numpy(bool)
    is_note = np.zeros(len(column), bool)
    for tag, rows in rows_by_tag(tags, np.isin(tags.codes, tags.codes[is_word])):
        worded = rows[is_word[rows]]
        said = text.iloc[worded].rename(f"{column.name} of {tag}")
        states = said.map({word: words.state_of(word) for word in said.unique()}).astype(float)
        if not could_be_switch(meaning(tag), numbers[rows]):
            # Some historians write Shutdown in every tag when they themselves stop.
            is_state = states.notna() & (said.str.lower() != "shutdown")
            refuse_cell(said, is_state, "is a state, where a number should be")
        elif is_switch(meaning(tag)) or states.notna().any() or has_digits[rows].any():
            refuse_cell(said, states.isna(), words.ADVICE)
            numbers[worded] = states
        else:
            is_note[worded] = True
    return numbers, text[is_note].set_axis(np.flatnonzero(is_note))


def rows_by_tag(tags: pd.Categorical, chosen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each tag with the numbers of its rows, among the `chosen` rows."""
    rows = np.flatnonzero(chosen)
    for code, own in pd.Series(rows).groupby(tags.codes[rows]):
        yield tags.categories[code], own.to_numpy()


def with_own_times(
    times: pd.DatetimeIndex, tags: np.ndarray, stamped: pd.DatetimeIndex
) -> pd.DatetimeIndex:
    """Hourly items that are filed under their day take the time they were stamped with."""
    if (times.tz is None) != (stamped.tz is None):
        return times
    is_that_day = (stamped >= times) & (stamped < times + pd.Timedelta(days=2))
    counts = pd.Series(is_that_day).groupby([tags, times]).sum().groupby(level=0).median()
    return times.where(~np.isin(tags, counts.index[counts >= _OWN_TIME_FROM]), stamped)


def refuse_too_wide(times: int, tags: int) -> None:
    if times * tags > MAX_CELLS:
        raise InputError(
            f"its {times:,} times by {tags:,} tags pass the limit of {MAX_CELLS:,} cells; "
            "pass a longer step=, such as '5min' (--step)"
        )


def widened(values: pd.Series) -> pd.DataFrame:
    """From numbers indexed by time and tag."""
    times, tags = values.index.levels
    refuse_too_wide(len(times), len(tags))
    grid = np.full((len(times), len(tags)), np.nan)
    grid[tuple(values.index.codes)] = values.to_numpy()
    return pd.DataFrame(grid, times, [str(tag) for tag in tags], copy=False)
