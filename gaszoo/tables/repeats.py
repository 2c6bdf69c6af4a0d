"""Rows that share a time: other series, revisions of one, or parts of one row."""

from typing import Literal

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.tables.dates import looks_like_time
from gaszoo.tables.names import is_period_end, is_revision_stamp, says
from gaszoo.tables.time_column import as_times, dated_columns

Duplicates = Literal["first", "last", "mean"] | None
_REMARK = r"status\w*|quality|flags?|notes?|comments?|remarks?|version|rev|revision|bemerkung"
_STANDING = r"(?i)prelim|provis|vorl.ufig|final|estimat|actual|correct|revis|confirm|good|bad"
_IDENTIFIER = "id|no|nr|number|code|key|row|meter|site|station|point|zone|area|node"


def revision_times(table: pd.DataFrame, dayfirst: bool | None) -> pd.DatetimeIndex | None:
    """When each row was written, if a column says so. A row that does not say is the earliest."""
    name = next(filter(is_revision_stamp, dated_columns(table)), None)
    if name is None:
        return None
    is_given = (table[name].notna() & (table[name] != "")).to_numpy(bool)
    given = as_times(table[name][is_given], dayfirst)
    earliest = given.min() - pd.Timedelta(seconds=1)
    return given[np.cumsum(is_given) - 1].where(is_given, earliest)


def refuse_other_series(
    labels: pd.DataFrame, keys: pd.Index, tags: list[str], values: list[str]
) -> None:
    """Rows with one key must be of one series, whatever `duplicates` says.

    Args:
        labels: The columns that might tell series apart.
        keys: Each row's time, and its tag if it has one.
        tags: The columns of tags that are known already.
        values: The columns of numbers.
    """
    is_repeat = keys.duplicated(keep=False)
    if not is_repeat.any() or _at_clock_change(keys[is_repeat]):
        return
    groups = keys[is_repeat].factorize()[0]
    first_repeat = keys[is_repeat].get_level_values(0)[0]
    found: list[str] = []
    candidates = [name for name in labels if _may_name_series(labels[name], keys, values)]
    # The fewest columns that tell the rows apart: text before numbers, and a period's end last.
    for name in sorted(candidates, key=lambda name: (is_period_end(name), name in values)):
        label = labels[name][is_repeat].replace("", None)
        if (label.groupby(groups).nunique() > 1).any():
            found.append(name)
            groups = pd.MultiIndex.from_arrays([groups, label.factorize()[0]]).factorize()[0]
    if not found:
        return
    tag = ",".join(map(str, [*tags, *found]))
    values = [name for name in values if name not in found]
    value = str(values[0]) if len(values) == 1 else None
    advice = (
        f"tag='{tag}' and value='{value}' (--tag, --value)"
        if value
        else f"tag='{tag}' (--tag), and value= (--value) for only one of {name_some(values)}"
    )
    raise InputError(
        f"rows that share a time, such as {first_repeat}, differ in {name_some(found)}, so they "
        f"are different series. To give each a column, pass {advice}"
    )


def _may_name_series(column: pd.Series, keys: pd.Index, values: list[str]) -> bool:
    name = column.name
    if says(name, _REMARK):
        return False
    distinct = column.replace("", None).dropna().unique()
    if len(distinct) < 2:
        return False
    is_identifier = says(name, f"(?:{_IDENTIFIER})$")
    if len(distinct) == len(column) and says(name, "^(?:id|row|record|index|column 1)"):
        return keys.nunique() == 1 and values != [name]
    if pd.api.types.is_numeric_dtype(column):
        # Meters' numbers recur from time to time, and never within one.
        pairs = pd.MultiIndex.from_arrays([keys.factorize()[0], column.to_numpy()])
        recurs = 2 * len(distinct) <= len(column) and pairs.is_unique and (distinct % 1 == 0).all()
        return values != [name] and (is_identifier or (recurs and distinct.max() > 1))
    if looks_like_time(str(distinct[0])):
        return is_period_end(name)
    return not pd.Series(distinct).astype(str).str.match(_STANDING).all()


def _at_clock_change(keys: pd.Index) -> bool:
    """Whether these local times all lie in a night on which clocks commonly go back."""
    times = pd.DatetimeIndex(keys.get_level_values(0))
    date = 100 * times.month + times.day
    in_season = ((date >= 1025) & (date <= 1107)) | ((date >= 401) & (date <= 407))
    at_night = (times.day_of_week == 6) & (times.hour >= 1) & (times.hour <= 3)
    return times.tz is None and bool((in_season & at_night).all())


def without_repeats(
    values: pd.DataFrame, revised: pd.DatetimeIndex | None, duplicates: Duplicates
) -> pd.DataFrame:
    """One row for each key of the index. Rows fill each other's blanks.

    Where their numbers differ, `duplicates` decides, or else the latest of the times `revised`.
    """
    if values.index.is_unique:
        return values
    is_repeat = values.index.duplicated(keep=False)
    repeats = values[is_repeat]
    levels = list(range(values.index.nlevels))
    if duplicates is None:
        contenders = repeats.select_dtypes("number")
        if revised is not None and not _at_clock_change(repeats.index):
            order = np.argsort(revised[is_repeat], kind="stable")
            repeats = repeats.iloc[order]
            stamps = pd.Series(revised[is_repeat][order], repeats.index)
            is_latest = stamps == stamps.groupby(level=levels, observed=True).transform("max")
            contenders = repeats.select_dtypes("number")[is_latest.to_numpy()]
        _refuse_differences(contenders.groupby(level=levels, observed=True).nunique() > 1)
    grouped = repeats.groupby(level=levels, observed=True)
    merged = grouped.first() if duplicates == "first" else grouped.last()
    if duplicates == "mean":
        means = grouped.mean(numeric_only=True)
        merged[means.columns] = means
    return pd.concat([values[~is_repeat], merged])


def _refuse_differences(differs: pd.DataFrame) -> None:
    keys = differs.index[differs.any(axis=1)]
    if not len(keys):
        return
    place = f"the time {keys[0]}" if keys.nlevels == 1 else f"{keys[0][1]} at {keys[0][0]}"
    raise InputError(
        f"{place} appears twice, with other values. If the clocks went back then, pass timezone= "
        "(--timezone); if the rows are different series, tag= and value= (--tag, --value); if one "
        "corrects the other, duplicates='last' (--duplicates)"
    )
