"""History that no longer describes a series: a meter's old unit, and its spells of reading zero."""

import numpy as np
from scipy.ndimage import median_filter

_SETTLED_DAYS = 5
_CHANGE_DAYS = 3
_ABRUPT = np.log(6.0)
_APART = np.log(2.5)


def usable_days(daily: np.ndarray) -> np.ndarray:
    """Of one series' daily means, those after its last abrupt and unprecedented change of scale."""
    usable = np.ones(len(daily), bool)
    days = np.flatnonzero(daily > 0)
    if len(days) < 60:
        return usable
    logs = np.log(daily[days])
    idle = daily == 0
    idle[days[-1] :] = False
    if not idle.any() and _largest_jump(logs) <= _ABRUPT:
        return usable
    level = median_filter(logs, _SETTLED_DAYS, mode="mirror")
    for signed in (level, -level):
        least_before = np.minimum.accumulate(signed)[:-_CHANGE_DAYS]
        most_after = np.maximum.accumulate(signed[::-1])[::-1][_CHANGE_DAYS:]
        # A heating season's end looks the same, until the whole of a year says otherwise.
        apart = least_before - most_after > (_ABRUPT if len(days) < 300 else _APART)
        abrupt = signed[:-_CHANGE_DAYS] - signed[_CHANGE_DAYS:] > _ABRUPT
        at = np.flatnonzero((apart & abrupt)[:-_SETTLED_DAYS])
        if len(at):
            usable[: days[at[-1] + _CHANGE_DAYS]] = False
    # Whole days of nothing, in a series that is otherwise never idle, are missing readings.
    if 0 < idle.sum() < len(days) / 3 and np.quantile(level, 0.03) > np.median(level) - np.log(10):
        usable &= ~idle
    return usable


def _largest_jump(logs: np.ndarray) -> float:
    """Their running median cannot jump by more."""
    return np.abs(logs[_CHANGE_DAYS:] - logs[:-_CHANGE_DAYS]).max()
