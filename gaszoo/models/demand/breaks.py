"""History that no longer describes a series: a meter's old unit, and its spells of reading zero."""

import numpy as np
from scipy.ndimage import median_filter

_SETTLED_DAYS = 5
_ABRUPT, _APART = 6.0, 2.5


def usable_days(daily: np.ndarray) -> np.ndarray:
    """Of one series' daily means, those after its last abrupt and unprecedented change of scale."""
    usable, days = np.ones(len(daily), bool), np.flatnonzero(daily > 0)
    if len(days) < 60:
        return usable
    level, gap = median_filter(np.log(daily[days]), _SETTLED_DAYS, mode="mirror"), 3
    for signed in (level, -level):
        before, after = (
            np.minimum.accumulate(signed)[:-gap],
            np.maximum.accumulate(signed[::-1])[::-1][gap:],
        )
        changed = (before - after > np.log(_APART)) & (
            signed[:-gap] - signed[gap:] > np.log(_ABRUPT)
        )
        # A heating season's end looks the same, until the whole of a year says otherwise.
        at = np.flatnonzero(
            changed[:-_SETTLED_DAYS]
            & (before - after > np.log(_ABRUPT) * (len(days) < 300))[:-_SETTLED_DAYS]
        )
        if len(at):
            usable[: days[at[-1] + gap]] = False
    # Whole days of nothing, in a series that is otherwise never idle, are missing readings.
    idle = (daily == 0) & (np.arange(len(daily)) < days[-1])
    if np.quantile(level, 0.03) > np.median(level) - np.log(10) and idle.sum() < len(days) / 3:
        usable &= ~idle
    return usable
