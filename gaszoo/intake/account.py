"""The account of every column given: what it was read as, what was left out, and why."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import name_some
from gaszoo.intake.screening import Cause

COLUMNS = ["table", "column", "read_as", "used", "left_out", "why"]
_MOST_LINES = 8


class Meaning(NamedTuple):
    """What a column was read as. An empty `read_as` means that it was not used, for `why`."""

    read_as: str
    why: str = ""


NOTE = Meaning("", "it names nothing that this reads")
Meanings = Sequence[Meaning] | Callable[[], Sequence[Meaning] | pd.DataFrame]


class _Screening(NamedTuple):
    role: str
    columns: Sequence[object]
    times: pd.Index
    causes: np.ndarray


class Account:
    """Gathers what was done with each table. Nothing is worked out until `table` is called."""

    def __init__(self) -> None:
        self._tables: dict[str, tuple[Iterable[object], Meanings]] = {}
        self._screenings: list[_Screening] = []
        self._remarks: list[tuple[str, object, str]] = []

    def read(self, role: str, columns: Iterable[object], meanings: Meanings) -> None:
        """Enter a table.

        Args:
            role: What the table is to the verb, such as "history" or "future".
            columns: Every column that the user gave.
            meanings: One per column, or a function that returns them when they are needed.
                The function may also return their `rows_of`, if it keeps those.
        """
        self._tables[role] = columns, meanings

    def screened(
        self, role: str, columns: Sequence[object], times: pd.Index, causes: np.ndarray
    ) -> None:
        """Enter the values that were not believed: `causes` [times, columns], as `screen` gives."""
        if causes.any():
            self._screenings.append(_Screening(role, columns, times, causes))

    def remark(self, role: str, column: object, why: str) -> None:
        """Enter anything else that was done to a column, or assumed about it."""
        self._remarks.append((role, column, why))

    def joined(self, other: "Account") -> "Account":
        """A new account with the entries of both."""
        both = Account()
        both._tables = self._tables | other._tables
        both._screenings = self._screenings + other._screenings
        both._remarks = self._remarks + other._remarks
        return both

    def only(self, role: str) -> "Account":
        """A new account with the entries of one table."""
        part = Account()
        part._tables = {role: self._tables[role]}
        part._screenings = [entry for entry in self._screenings if entry.role == role]
        part._remarks = [entry for entry in self._remarks if entry[0] == role]
        return part

    def table(self) -> pd.DataFrame:
        """A row per column of each table, with the number of its values that were `left_out`."""
        left_out: dict[tuple[str, object], int] = {}
        reasons: dict[tuple[str, object], list[str]] = {}
        for role, column, why in self._remarks:
            reasons.setdefault((role, column), []).append(why)
        for role, names, times, causes in self._screenings:
            for at in np.flatnonzero(causes.any(axis=0)).tolist():
                key = role, names[at]
                left_out[key] = left_out.get(key, 0) + int(np.count_nonzero(causes[:, at]))
                reasons.setdefault(key, []).extend(_described(causes[:, at], times))
        blocks = []
        for role, (columns, meanings) in self._tables.items():
            listed = meanings() if callable(meanings) else meanings
            block = listed if isinstance(listed, pd.DataFrame) else rows_of(role, columns, listed)
            if any(key[0] == role for key in reasons):
                keys = [(role, column) for column in columns]
                whys = zip(block["why"], (reasons.get(key, ()) for key in keys), strict=True)
                block = block.assign(
                    left_out=[left_out.get(key, 0) for key in keys],
                    why=["; ".join(filter(None, [why, *more])) for why, more in whys],
                )
            blocks.append(block)
        return pd.concat(blocks or [rows_of("", [], [])], ignore_index=True)


def rows_of(role: str, columns: Iterable[object], meanings: Sequence[Meaning]) -> pd.DataFrame:
    """A table's rows in the account, before anything is left out."""
    rows = [
        (role, str(column), read_as, bool(read_as), 0, why)
        for column, (read_as, why) in zip(columns, meanings, strict=True)
    ]
    types = dict.fromkeys(COLUMNS, "str") | {"used": "bool", "left_out": "int64"}
    return pd.DataFrame(rows, columns=COLUMNS).astype(types)


def _described(causes: np.ndarray, times: pd.Index) -> list[str]:
    phrases = []
    for cause in np.unique(causes[causes > 0]).tolist():
        when = times[causes == cause]
        if len(when) == 1:
            phrases.append(f"{Cause(cause).words} at {when[0]}")
        else:
            phrases.append(f"{Cause(cause).words} in {len(when)} rows, {when[0]} to {when[-1]}")
    return phrases


def with_inputs(result: pd.DataFrame, inputs: pd.DataFrame) -> pd.DataFrame:
    """Give a result that is a plain table its `.inputs`.

    `attrs` cannot hold them: pandas copies those at every operation, and writes them to Parquet.
    """
    object.__setattr__(result, "inputs", inputs)
    return result


def summary(inputs: pd.DataFrame) -> str:
    """A few lines for the command line: the columns used, those that were not, and bad values."""
    if inputs.empty:
        return "Inputs: no columns were given."
    counts = inputs.groupby("table", sort=False)["used"].agg(["sum", "size"])
    tables = [f"{used} of {given} in {role}" for role, used, given in counts.itertuples()]
    lines = []
    faulty = inputs[inputs["left_out"] > 0].sort_values("left_out", ascending=False, kind="stable")
    for row in faulty.itertuples():
        lines.append(f"{row.table}, {row.column}: left out {row.why}")
    remarked = inputs[(inputs["left_out"] == 0) & (inputs["why"] != "")]
    groups = remarked.groupby(["used", "table", "why"], sort=False)["column"]
    remarks = [
        f"{role}, {name_some(columns)}: {'' if used else 'not used, as '}{why}"
        for (used, role, why), columns in groups
    ]
    shown = [*_first_few(remarks), *_first_few(lines)]
    return "\n  ".join([f"Inputs: columns used, {name_some(tables)}.", *shown])


def _first_few(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MOST_LINES
    return lines if hidden <= 0 else [*lines[:_MOST_LINES], f"and {hidden} more of the kind"]
