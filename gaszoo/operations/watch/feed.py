"""The rows that a file or a folder of exports has given, and that may yet be revised."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.files import replacing
from gaszoo.intake.columns import bound_values
from gaszoo.network.network import Network
from gaszoo.operations.watch.exports import BINARY_ENDINGS, TEXT_ENDINGS, Export
from gaszoo.tables.io import read_table

FORMAT_VERSION = 1
_DAY = pd.Timedelta(days=1)


class Feed:
    """Gathers new and revised rows from exports into `rows`, until they are settled.

    Args:
        source: A file, or a folder of them. Folders inside it and hidden files are not read.
        network: What the columns must belong to.
        reading: Keywords for `read_table`.
        ignored: Files in the folder that are not exports.
    """

    def __init__(
        self, source: Path, network: Network, reading: Mapping[str, Any], ignored: Iterable[Path]
    ) -> None:
        self.source = source
        self.rows = pd.DataFrame()
        self.settled: pd.Timestamp | None = None
        self._network = network
        self._reading = dict(reading)
        self._ignored = {path.resolve() for path in ignored}
        self._exports: dict[str, Export] = {}
        self._trouble = ""
        self._saved_ns = 0

    def poll(self) -> bool:
        """Read what has changed, and say whether `rows` did. Raises nothing for a bad file."""
        try:
            paths = self._files()
        except OSError as error:
            self._trouble = f"{self.source}: cannot read it: {error.strerror}"
            return False
        self._trouble = "" if paths else f"{self.source}: it holds no exports yet"
        self._exports = {path.name: self._exports.get(path.name, Export()) for path in paths}
        tables = [self.rows] if len(self.rows) else []
        known = len(tables)
        latest = self.rows.index[-1] if known else self.settled
        for path in paths:
            table = self._new_rows(path, latest, tables)
            if table is not None and len(table):
                tables.append(table)
                latest = table.index[-1] if latest is None else max(latest, table.index[-1])
        if len(tables) == known:
            return False
        # Of two values for one cell, that of the file written last counts.
        merged = pd.concat(tables, sort=False).groupby(level=0).last()
        has_changed = not merged.equals(self.rows)
        self.rows = merged
        return has_changed

    def problems(self) -> list[str]:
        """What is wrong with the exports that are there now, the latest file first."""
        exports = reversed(self._exports.items())
        notes = [f"{name}: {note}" for name, export in exports for note in export.notes()[::-1]]
        return [self._trouble, *notes] if self._trouble else notes

    def settle(self, time: pd.Timestamp | None) -> None:
        """Forget the rows up to this time, which can no longer be revised."""
        self.settled = time
        if time is not None and len(self.rows):
            self.rows = self.rows[self.rows.index > time].dropna(axis=1, how="all")

    def save(self, path: Path) -> None:
        """Write the rows and how far each export was read, as one file."""
        progress = {
            "version": FORMAT_VERSION,
            "source": str(self.source.resolve()),
            "reading": repr(self._reading),
            "settled": None if self.settled is None else self.settled.isoformat(),
            "exports": {name: asdict(export) for name, export in self._exports.items()},
        }
        rows = self.rows.copy()
        rows.attrs = {"progress": json.dumps(progress)}
        with replacing(path) as scratch:
            rows.to_parquet(scratch)

    def resume(self, path: Path, settled: pd.Timestamp | None, saved_ns: int = 0) -> None:
        """Go on from what `save` wrote.

        Args:
            path: The file, which need not exist.
            settled: The saved monitor has seen the rows up to this time.
            saved_ns: When it was saved. Exports written before then were not late.
        """
        self._saved_ns = saved_ns
        try:
            rows = pd.read_parquet(path)
            progress = json.loads(rows.attrs.pop("progress"))
        except (OSError, ValueError, KeyError):
            # Nothing but time is lost: the exports are read again.
            self.settle(settled)
            return
        if progress["version"] > FORMAT_VERSION:
            raise InputError(f"{path}: a newer gaszoo wrote it; upgrade, or choose another output")
        self.rows = rows
        self.settle(settled)
        was_settled = progress["settled"] and pd.Timestamp(progress["settled"])
        is_monitor_behind = was_settled and (settled is None or settled < was_settled)
        is_same_feed = progress["source"] == str(self.source.resolve())
        is_same_feed &= progress["reading"] == repr(self._reading)
        if is_same_feed and not is_monitor_behind:
            exports = {name: Export(**saved) for name, saved in progress["exports"].items()}
            # What was wrong may have been put right, by the network or by a file of tags.
            self._exports = {name: export for name, export in exports.items() if not export.problem}

    def _files(self) -> list[Path]:
        """In the order in which they were written."""
        if not self.source.is_dir():
            self.source.stat()
            return [self.source]
        written = {}
        for path in self.source.iterdir():
            is_table = path.suffix and path.suffix.lower() in TEXT_ENDINGS + BINARY_ENDINGS
            if is_table and path.name[0] not in ".~" and path.resolve() not in self._ignored:
                try:
                    written[path] = path.stat().st_mtime_ns
                except OSError:  # moved away just now
                    continue
        return sorted(filter(Path.is_file, written), key=lambda path: (written[path], path.name))

    def _new_rows(
        self, path: Path, latest: pd.Timestamp | None, known: list[pd.DataFrame]
    ) -> pd.DataFrame | None:
        export = self._exports[path.name]
        try:
            if not export.is_due(path):
                return None
            is_stepped = self._reading.get("step") is not None
            table = export.read(path, self._read, is_log=path == self.source, whole=is_stepped)
            if table is None:
                return None
            table = _in_zone_of(table, latest)
            if self._reading.get("timezone"):
                table = _in_second_hour(table, known)
        except (InputError, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else str(error)
            export.problem = f"skipped, as {str(why).removeprefix(f'{path}: ')}"
            if isinstance(error, OSError) or "cannot read it" in str(why):
                # A file that is locked or out of reach may open next time, though unchanged.
                export.size = -1
            return None
        is_ahead = _lies_ahead(table, latest)
        if is_ahead.any():
            export.problem = (
                f"skipped the rows from {table.index[is_ahead][0]}, which is yet to come"
            )
            table = table[~is_ahead]
        if self.settled is None or table.empty:
            return table
        if table.index[-1] <= self.settled and export.modified_ns > self._saved_ns:
            export.problem = f"came too late: the estimate is settled up to {self.settled}"
        return table[table.index > self.settled]

    def _read(self, path: Path, **keywords: Any) -> pd.DataFrame:
        table = read_table(path, **self._reading | keywords)
        slots, _ = bound_values(self._network, table)
        if not len(slots):
            raise InputError("none of its columns names an element of the network")
        return table.select_dtypes(["number", "bool"]).astype(float)


def clock_time(like: pd.Timestamp) -> pd.Timestamp:
    """Now, comparable with `like`. Times without a zone are taken to be this computer's."""
    return pd.Timestamp.now(like.tz)


def _in_zone_of(table: pd.DataFrame, other: pd.Timestamp | None) -> pd.DataFrame:
    if other is None:
        return table
    if (table.index[0].tz is None) != (other.tz is None):
        raise InputError("it and the other rows must both have a time zone, or neither")
    return table if other.tz is None else table.tz_convert(other.tz)


def _in_second_hour(table: pd.DataFrame, known: list[pd.DataFrame]) -> pd.DataFrame:
    """When the clocks go back, a short export cannot say which of the two hours it is from.

    It is from the second if earlier exports gave other values for the first.
    """
    times = pd.DatetimeIndex(table.index)
    second = times.tz_localize(None).tz_localize(times.tz, ambiguous=np.zeros(len(times), bool))
    may_move = (second != times) & ~second.isin(times)
    if not may_move.any():
        return table
    differs = np.zeros(len(times), bool)
    for earlier in known:
        differs |= ((earlier.reindex_like(table) - table).abs() > 0).any(axis=1).to_numpy()
    return table.set_axis(times.where(~(may_move & differs), second)).sort_index()


def _lies_ahead(table: pd.DataFrame, latest: pd.Timestamp | None) -> pd.Series:
    """A wrong date would make every later row look old. A replay's dates have no such leap."""
    times = table.index.to_series()
    leap = times.diff()
    if latest is not None:
        leap.iloc[0] = times.iloc[0] - latest
    return ((leap > 2 * _DAY) & (times > clock_time(times.iloc[0]) + _DAY)).cummax()
