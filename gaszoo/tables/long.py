"""Tables as historians export them, a row per time and tag, and rows that repeat a time."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from gaszoo.errors import InputError

Duplicates = Literal["first", "last", "mean"] | None
MAX_CELLS = 500_000_000
_TAG = re.compile(
    r"(data |point |tag ?|sensor |signal )?"
    r"(tag|item|name|point|sensor|signal|variable|series|parameter)(_?(name|id))?"
)
_VALUE = re.compile(r"value|val|wert|valeur|reading|measurement")
_QUALITY = re.compile(r"quality|status")
_OWN_TIME_FROM = 12  # rows for one tag and date: more than revisions would explain


def _named(table: pd.DataFrame, pattern: re.Pattern[str]) -> str | None:
    return next((name for name in table if pattern.fullmatch(str(name).strip().lower())), None)


def long_columns(table: pd.DataFrame, tag: str | None, value: str | None) -> tuple[str, str] | None:
    """The columns of tags and of values, if the table is long."""
    for name in filter(None, (tag, value)):
        if name not in table:
            raise InputError(f"there is no column '{name}'")
    found = tag or _named(table, _TAG), value or _named(table, _VALUE)
    if found[0] is None or found[1] is None:
        if tag or value:
            raise InputError("a long table needs both tag= and value= (--tag, --value)")
        return None
    return found[0], found[1]


def tags_with_units(table: pd.DataFrame, tag: str) -> pd.Series:
    """A column of units completes tags that lack theirs, as a header's brackets would."""
    unit = _named(table, re.compile("units?|uom"))
    if unit is None:
        return table[tag].astype("category")
    codes, pairs = pd.MultiIndex.from_frame(table[[tag, unit]].fillna("").astype(str)).factorize()
    letters = re.compile(r"[\W_]")
    names = [
        t if letters.sub("", t).lower().endswith(letters.sub("", u).lower()) else f"{t} ({u})"
        for t, u in pairs
    ]
    return pd.Series(np.array(names, object)[codes], table.index, dtype="category")


def flagged_bad(table: pd.DataFrame) -> np.ndarray:
    quality = _named(table, _QUALITY)
    return (
        np.zeros(len(table), bool)
        if quality is None
        else table[quality].astype(str).str.lower().str.startswith("bad").to_numpy(bool)
    )


def with_own_times(
    times: pd.DatetimeIndex, tags: np.ndarray, stamped: pd.DatetimeIndex
) -> pd.DatetimeIndex:
    """Hourly items that are filed under their day take the time they were stamped with."""
    counts = pd.Series(tags).groupby([tags, times]).size().groupby(level=0).median()
    is_finer = np.isin(tags, counts.index[counts >= _OWN_TIME_FROM])
    return times.where(~is_finer, stamped) if (times.tz is None) == (stamped.tz is None) else times


def without_repeats(
    values: pd.DataFrame, keys: pd.Index, revised: pd.DatetimeIndex | None, duplicates: Duplicates
) -> pd.DataFrame:
    """Indexed by `keys`, once each. Of rows that differ, the latest revision holds."""
    values = values.set_axis(keys)
    if keys.is_unique:
        return values
    if duplicates == "mean":
        return values.groupby(level=[*range(keys.nlevels)]).agg(
            lambda c: c.mean() if c.dtype == float else c.iloc[-1]
        )
    if duplicates is None and revised is not None:
        values = values.iloc[np.argsort(revised, kind="stable")]
    elif duplicates is None:
        repeated = values[keys.duplicated(keep=False)].select_dtypes("number")
        differing = repeated.index[
            ~repeated.reset_index(allow_duplicates=True).duplicated().to_numpy()
        ]
        if not differing.is_unique:
            key = differing[differing.duplicated()][0]
            raise InputError(
                f"the time {key if keys.nlevels == 1 else key[0]} appears twice, with "
                f"other values. If the clocks went back "
                "then, pass timezone= (--timezone); for revisions, duplicates='last' (--duplicates)"
            )
    return values[~values.index.duplicated(keep=duplicates or "last")]


def widened(values: pd.Series) -> pd.DataFrame:
    """From values indexed by time and tag."""
    (times, tags), (rows, columns) = values.index.levels, values.index.codes
    if len(times) * len(tags) > MAX_CELLS:
        raise InputError(
            f"its {len(times):,} times by {len(tags):,} tags pass the limit of "
            f"{MAX_CELLS:,} cells; "
            "pass step='5min' (--step) to average them"
        )
    grid = np.full((len(times), len(tags)), np.nan)
    grid[rows, columns] = values.to_numpy()
    return pd.DataFrame(grid, times, [str(tag) for tag in tags], copy=False)
