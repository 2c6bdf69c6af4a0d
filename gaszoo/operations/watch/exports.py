"""One export file that may be growing, half-written or damaged."""

import re
import tempfile
import time
import zlib
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from gaszoo.errors import InputError, located
from gaszoo.files import read_bytes

TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".dat", "")
BINARY_ENDINGS = (".xlsx", ".xlsm", ".xls", ".parquet")
# A last line without its line end is taken as whole once the file has been quiet for this long.
QUIET_S = 60.0
_HEAD_LINES = 100
_MOST_NEW_BAD_LINES = 20
_SEPARATORS = (b",", b";", b"\t", b"|")

Reader = Callable[..., pd.DataFrame]


@dataclass
class Export:
    """How far a file has been read, and what was wrong with it."""

    size: int = -1
    modified_ns: int = -1
    lines: int = 0  # whole lines that were read
    checksum: int = 0  # of those lines, to tell a file that grew from one that was replaced
    lines_a_day: int = 0
    bad_lines: dict[str, str] = field(default_factory=dict)  # by line number, why
    has_repeats: bool = False
    is_waiting: bool = False  # for the end of its last line
    problem: str = ""

    def notes(self) -> list[str]:
        """What a person should be told about this file."""
        notes = [f"skipped {why}" for why in self.bad_lines.values()]
        if self.has_repeats:
            notes.append("a time appears twice with other values; the later line counts")
        if self.is_waiting:
            notes.append("its last line is half-written, and waits for its end")
        return [*notes, self.problem] if self.problem else notes

    def is_due(self, path: Path) -> bool:
        """Whether reading it again could give anything new."""
        status = path.stat()
        return self.is_waiting or (self.size, self.modified_ns) != (
            status.st_size,
            status.st_mtime_ns,
        )

    def read(self, path: Path, reader: Reader, is_log: bool, whole: bool) -> pd.DataFrame | None:
        """Its rows, or of a file that grew at least the new ones. None if it has no whole row.

        Args:
            path: The file.
            reader: Takes a path and `read_table`'s keywords, and checks the table.
            is_log: Whether it is known to grow. A bad line then costs that line, not the file.
            whole: Whether all of a file that grew must be read again.
        """
        # Taken first, so that whatever is written meanwhile makes the file due again.
        status = path.stat()
        self.size = status.st_size
        self.modified_ns = status.st_mtime_ns
        self.problem = ""
        self.is_waiting = False
        if path.suffix.lower() in BINARY_ENDINGS:
            return reader(path)
        with located(path):
            lines = read_bytes(path).splitlines(keepends=True)
        if lines and _is_cut_short(lines, time.time() - status.st_mtime):
            self.is_waiting = True
            lines.pop()
        if self.is_waiting and len(lines) < 2:
            return None

        has_grown = self.lines > 0 and _checksum(lines[: self.lines]) == self.checksum
        if not has_grown:
            self.lines = 0
            self.bad_lines = {}
            self.has_repeats = False
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / path.name
            table = self._read_end(lines, copy, reader) if has_grown and not whole else None
            if table is None:
                table = self._read_all(lines, copy, reader, is_log or has_grown)
        self.lines = len(lines)
        self.checksum = _checksum(lines)
        return table

    def _read_end(self, lines: list[bytes], copy: Path, reader: Reader) -> pd.DataFrame | None:
        """The head and the last day, which is context enough for a change of the clocks."""
        start = self.lines - self.lines_a_day
        if start <= 2 * _HEAD_LINES:
            return None
        try:
            numbers = [*range(_HEAD_LINES), *range(start, len(lines))]
            return self._read_lines(lines, numbers, copy, reader)
        except InputError:
            return None

    def _read_all(
        self, lines: list[bytes], copy: Path, reader: Reader, forgives: bool
    ) -> pd.DataFrame:
        known = dict(self.bad_lines)
        had_repeats = self.has_repeats
        errors = []
        for _ in range(_MOST_NEW_BAD_LINES):
            try:
                table = self._read_lines(lines, list(range(len(lines))), copy, reader)
            except InputError as error:
                errors.append(str(error).removeprefix(f"{copy}: "))
                if not (forgives and self._forgive(errors[-1], lines, copy, reader)):
                    break
            else:
                days = (table.index[-1] - table.index[0]) / pd.Timedelta(days=1)
                self.lines_a_day = round(len(lines) / max(days, 1))
                return table
        self.bad_lines = known
        self.has_repeats = had_repeats
        raise InputError(errors[0])

    def _forgive(self, message: str, lines: list[bytes], copy: Path, reader: Reader) -> bool:
        """Arrange to pass over what the message complains of, if that can be done."""
        why = " ".join(message.split())[:200]
        if named := re.match(r"line (\d+)", message):
            number = named[1]
        elif not self.has_repeats and self._reads(lines, copy, partial(reader, duplicates="last")):
            self.has_repeats = True
            return True
        elif self.lines and self._reads(lines[: self.lines], copy, reader):
            counts = range(self.lines, len(lines))
            good = bisect_left(counts, True, key=lambda n: not self._reads(lines[:n], copy, reader))
            number = str(self.lines + good)
            why = f"line {number}: {why}"
        else:
            return False
        is_new = number not in self.bad_lines
        self.bad_lines[number] = why
        return is_new

    def _reads(self, lines: list[bytes], copy: Path, reader: Reader) -> bool:
        try:
            self._read_lines(lines, list(range(len(lines))), copy, reader)
        except InputError:
            return False
        return True

    def _read_lines(
        self, lines: list[bytes], numbers: list[int], copy: Path, reader: Reader
    ) -> pd.DataFrame:
        # A bad line is left empty, so that the others keep their numbers in messages.
        bad = {int(number) - 1 for number in self.bad_lines}
        copy.write_bytes(b"".join(b"\n" if number in bad else lines[number] for number in numbers))
        return reader(copy, duplicates="last") if self.has_repeats else reader(copy)


def _is_cut_short(lines: list[bytes], quiet_s: float) -> bool:
    """A cut number looks like a whole one, so only time can clear a line that has all its cells."""
    last = lines[-1]
    if last.endswith((b"\n", b"\r")):
        return False
    if quiet_s < QUIET_S or len(lines) < 2:
        return True
    separator = max(_SEPARATORS, key=lambda mark: min(lines[0].count(mark), lines[-2].count(mark)))
    return last.count(separator) < lines[-2].count(separator)


def _checksum(lines: list[bytes]) -> int:
    return zlib.crc32(b"".join(lines).rstrip())
