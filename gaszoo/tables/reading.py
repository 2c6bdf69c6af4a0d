"""From a table's cells and times to one column of values for each series."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.tables import long, repeats
from gaszoo.tables.cells import refuse_cell, to_numbers
from gaszoo.tables.names import has_unit, is_switch, is_unit, letters, says
from gaszoo.tables.steps import Steps
from gaszoo.tables.times import place_in_zone


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`. `meaning` gives a column or a tag the name that it will have."""

    meaning: Callable[[str], str]
    timezone: str | None
    dayfirst: bool | None
    decimal: str | None
    duplicates: repeats.Duplicates
    step: str | None

    def wide_table(self, cells: pd.DataFrame, times: pd.DatetimeIndex) -> pd.DataFrame:
        times = self._placed(times)
        table = self._converted(cells)
        _blank_bad_readings(table)
        revised = None
        if not times.is_unique:
            numeric = list(table.select_dtypes("number"))
            repeats.refuse_other_series(table, times, [], numeric)
            revised = None if self.duplicates else repeats.revision_times(table, self.dayfirst)
        units = _units_beside(table)
        table = repeats.without_repeats(table.set_axis(times), revised, self.duplicates)
        if not self.step:
            return table
        table = table.sort_index()
        steps = Steps(pd.DatetimeIndex(table.index), self.step)
        rows = np.arange(len(table))
        gathered = {
            name: steps.gathered(self._with_unit(name, units.get(name)), rows, column.to_numpy())
            for name, column in table.items()
        }
        return _joined(gathered, steps.starts)

    def long_table(
        self, cells: pd.DataFrame, times: pd.DatetimeIndex, tagged: list[str], value: str | None
    ) -> pd.DataFrame:
        """`tagged` are the columns of tags. Without a `value`, every column of numbers is one."""
        tags = long.pop_tags(cells, tagged)
        values = [value] if value else list(self._converted(cells).select_dtypes("number"))
        if not values or value in tagged:
            raise InputError("a long table needs both tag= and value= (--tag, --value)")
        keys = self._keys(times, tags)
        revised = None
        if not keys.is_unique:
            revised = repeats.revision_times(cells, self.dayfirst)
            if revised is not None:
                own_times = long.with_own_times(times, tags.codes, revised)
                keys = self._keys(own_times.rename(times.name), tags)
            repeats.refuse_other_series(cells.drop(columns=values), keys, tagged, values)
        is_good = ~long.flagged_bad(cells)
        tables = []
        for name in values:
            if not value:
                keys = keys.set_levels([f"{tag}.{name}" for tag in tags.categories], level=1)
            tables.append(self._by_tag(cells[name].where(is_good), keys, revised))
        return pd.concat(tables, axis=1, sort=True) if len(tables) > 1 else tables[0]

    def _by_tag(
        self, column: pd.Series, keys: pd.MultiIndex, revised: pd.DatetimeIndex | None
    ) -> pd.DataFrame:
        tags = pd.Categorical.from_codes(keys.codes[1], list(keys.levels[1]))
        numbers, notes = long.readings(column, tags, self.meaning, self.decimal)
        values = pd.DataFrame({"value": numbers}, keys, copy=False)
        values = repeats.without_repeats(values, revised, self.duplicates)["value"]
        notes = notes.set_axis(keys[notes.index]).groupby(level=[0, 1], observed=True).last()
        if self.step:
            return self._tags_in_steps(values, notes, str(column.name))
        table = long.widened(values)
        for tag, said in notes.groupby(level=1, observed=True):
            table[tag] = said.droplevel(1)
        return table

    def _tags_in_steps(self, values: pd.Series, notes: pd.Series, value: str) -> pd.DataFrame:
        """Tag by tag, since a table with a row for each of their times may not fit in memory."""
        times = values.index.levels[0].sort_values()
        steps = Steps(times, str(self.step))
        long.refuse_too_wide(len(steps.starts), len(values.index.levels[1]))
        gathered = {}
        for part in (values, notes):
            for tag, own in part.groupby(level=1, observed=True):
                rows = times.get_indexer(own.index.get_level_values(0))
                order = np.argsort(rows)
                name = self._with_unit(str(tag), value)
                gathered[str(tag)] = steps.gathered(name, rows[order], own.to_numpy()[order])
        return _joined(gathered, steps.starts)

    def _with_unit(self, column: str, unit: str | None) -> str:
        """Our name for a column, completed by the unit that the table gives elsewhere."""
        name = str(self.meaning(column))
        is_complete = has_unit(name) or is_switch(name) or name.endswith(")")
        return f"{name} ({unit})" if unit and not is_complete else name

    def _keys(self, times: pd.DatetimeIndex, tags: pd.Categorical) -> pd.MultiIndex:
        codes, distinct = self._placed(times, tags.codes).factorize(sort=True)
        return pd.MultiIndex(
            [distinct, tags.categories], [codes, tags.codes], verify_integrity=False
        )

    def _placed(self, times: pd.DatetimeIndex, tags: np.ndarray | None = None) -> pd.DatetimeIndex:
        if not self.timezone:
            return times
        if times.tz is None and says(times.name, r"(?:utc|gmt)(?! \d)"):
            times = times.tz_localize("UTC")
        return place_in_zone(times, self.timezone, tags)

    def _converted(self, cells: pd.DataFrame) -> pd.DataFrame:
        others = cells.select_dtypes(exclude="float64")
        if others.columns.empty:
            return cells  # a copy would take as long as a third of the reading
        converted = {name: self._numbers_or_text(column) for name, column in others.items()}
        columns = {name: converted.get(name, column) for name, column in cells.items()}
        return pd.DataFrame(columns, cells.index)

    def _numbers_or_text(self, column: pd.Series) -> np.ndarray:
        """Notes stay text. A switch, or a column of mostly numbers, must be all numbers."""
        if pd.api.types.is_datetime64_any_dtype(column):
            return column.astype(str).to_numpy()
        name = self.meaning(str(column.name))
        try:
            return to_numbers(column.rename(name) if is_switch(name) else column, self.decimal)
        except InputError:
            text = column[column.notna() & (column != "")].astype(str)
            is_number = text.str.fullmatch(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?(?: \S+)?")
            is_date = text.str.match(r"\d\d?\.\d\d?\.\d\d(?:\d\d)?\b")
            if is_switch(name) or (is_number & ~is_date).mean() >= 0.5:
                raise
            return column.to_numpy()


def _blank_bad_readings(table: pd.DataFrame) -> None:
    """Those that the column after theirs flags as bad."""
    for name, following in pairwise(table.columns):
        if says(following, "quality|status") and table[name].dtype == float:
            table.loc[long.says_bad(table[following]), name] = np.nan


def _units_beside(table: pd.DataFrame) -> dict[str, str]:
    """By column of numbers, the unit that the column after it gives, which must not change."""
    found = {}
    for name, following in pairwise(table.columns):
        if letters(following).startswith(("unit", "einheit")) and table[name].dtype == float:
            units = table[following].astype(str)
            units = units[units.isin(list(filter(is_unit, units.dropna().unique())))]
            if len(units):
                found[name] = units.iloc[0]
                is_other = units.str.lower() != found[name].lower()
                refuse_cell(units, is_other, f"changes the unit of {name} from {found[name]}")
    return found


def _joined(columns: dict[str, pd.Series], starts: pd.DatetimeIndex) -> pd.DataFrame:
    return pd.concat(columns, axis=1, sort=True) if columns else pd.DataFrame(index=starts)
