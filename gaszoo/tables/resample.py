"""Tables at other times than their own."""

import numpy as np
import pandas as pd

from gaszoo.errors import InputError


def rows_at(seconds: np.ndarray, known_seconds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows interpolated in time, and held beyond either end."""
    place = np.interp(seconds, known_seconds, np.arange(len(rows)))
    before = rows[np.floor(place).astype(int)]
    if not (place % 1).any():
        return before
    return before + (place % 1)[:, None] * (rows[np.ceil(place).astype(int)] - before)


def hourly_before(table: pd.DataFrame, hours: int | None = None) -> pd.DataFrame:
    """Hourly means that end at the table's last time. Gaps hold the value before them."""
    last, step = table.index[-1], pd.Timedelta(hours=1)
    rows = np.floor(((table.index - last) / step).to_numpy() + 0.5).astype(int)
    first = rows[0] if hours is None else 1 - hours
    if rows[0] > first:
        raise InputError(f"it spans {1 - rows[0]} h, and this model needs {hours}")
    start = min(int(np.searchsorted(rows, first)), len(rows) - 1)
    earlier = table.iloc[: start + 1].ffill().iloc[-1] if start else table.iloc[0]
    means = table.iloc[start:].groupby(rows[start:]).mean().reindex(range(first, 1)).ffill()
    return means.fillna(earlier).set_axis(
        pd.DatetimeIndex(last + step * np.arange(first, 1), name="time")
    )
