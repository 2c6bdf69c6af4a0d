"""The planned commands that a watch forecasts with."""

from pathlib import Path
from typing import Any

import pandas as pd

from gaszoo.errors import InputError
from gaszoo.tables.io import read_table

_STEP = pd.Timedelta(minutes=30)
# Of the exports' keywords for `read_table`, those that a plan from the same site shares.
_KEYWORDS = ("timezone", "dayfirst", "decimal", "tags")


class Plan:
    """The file of planned commands, if there is one, and how far ahead to look."""

    def __init__(self, path: Path | None, hours: float, reading: dict[str, Any]) -> None:
        self.path = path
        self._ahead = pd.Timedelta(hours=hours)
        self._reading = {key: value for key, value in reading.items() if key in _KEYWORDS}
        self._version: tuple[int, int] | None = None

    def has_changed(self) -> bool:
        """Since this was last asked."""
        before = self._version
        try:
            status = self.path.stat() if self.path else None
        except OSError:
            status = None
        self._version = (status.st_size, status.st_mtime_ns) if status else None
        return self._version != before

    def blank(self, now: pd.Timestamp) -> pd.DataFrame:
        """The times to forecast, with nothing planned."""
        steps = pd.date_range(now + _STEP, now + self._ahead, freq=_STEP)
        return pd.DataFrame(index=steps.union([now + self._ahead]).rename("time"))

    def after(self, now: pd.Timestamp) -> pd.DataFrame:
        """The plan's rows up to the horizon. Where it ends sooner, blank rows follow."""
        assert self.path is not None
        table = read_table(self.path, **self._reading)
        if (table.index[0].tz is None) != (now.tz is None):
            raise InputError("it and the exports must both have a time zone, or neither")
        table = table if now.tz is None else table.tz_convert(now.tz)
        table = table[table.index > now]
        if table.empty:
            raise InputError(f"it has no row after {now}")
        # The first row past the horizon is kept, since set points ramp towards it.
        table = table[: table.index.searchsorted(now + self._ahead) + 1]
        times = self.blank(now).index
        return table.reindex(table.index.union(times[times > table.index[-1]]).rename("time"))
