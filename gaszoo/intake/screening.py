"""The screening of readings: which values of a series cannot be believed, and why.

A series is judged by its own habits, so a user that often switches off has no dropouts, and a
reading that often jumps has no spikes.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gaszoo.errors import InputError
from gaszoo.intake import faults

HOUR_S = 3600.0
DAY_S = 86400.0


class Cause(IntEnum):
    """Why a value was left out."""

    SOUND = 0
    SENTINEL = 1
    IMPOSSIBLE = 2
    DROPOUT = 3
    SPIKE = 4
    FROZEN = 5
    CALIBRATION = 6
    CONTRADICTED = 7

    @property
    def words(self) -> str:
        """The cause as the account of inputs puts it."""
        return (
            "nothing",
            "a sentinel for no reading",
            "an impossible value",
            "a dropout to zero",
            "a spike",
            "a frozen reading",
            "calibration gas",
            "a reading that its neighbours contradict",
        )[self]


class Quantity(NamedTuple):
    """What is known of one kind of reading, in our units.

    Args:
        unit: For messages.
        low: The least that it can be.
        high: The most that it can be.
        least_spike: No smaller departure is a spike: a log ratio if `is_relative`, else in `unit`.
        is_relative: Whether it varies in proportion to its size.
        can_drop_out: Whether a failed meter reads zero.
        widest_spike: The most readings in a row that make one spike: 1 or 2.
        frozen_after_s: No shorter run of one value is a frozen meter.
        floor_share: Added to a relative quantity, as a share of its mean, before ratios are taken.
    """

    unit: str
    low: float
    high: float
    least_spike: float
    is_relative: bool = False
    can_drop_out: bool = False
    widest_spike: int = 2
    frozen_after_s: float = 6 * HOUR_S
    floor_share: float = 0.05


WITHDRAWAL = Quantity("", -np.inf, np.inf, 0.3, is_relative=True, can_drop_out=True)
# Where no model of demand is at hand, a deep trough at night must not pass for a spike.
NETWORK_FLOW = WITHDRAWAL._replace(least_spike=0.4, floor_share=0.3)
AIR_TEMPERATURE = Quantity("°C", -70.0, 60.0, 12.0, widest_spike=1, frozen_after_s=DAY_S)
PRESSURE = Quantity("bar absolute", 1e-9, 1001.0, 0.1, is_relative=True, frozen_after_s=np.inf)
CALORIFIC_VALUE = Quantity("MJ/m3", 10.0, 70.0, 0.4)
# A driver such as wind or a price, of which nothing is known: only sentinels are found.
ANY = Quantity("", -np.inf, np.inf, np.inf, frozen_after_s=np.inf)


class Screened(NamedTuple):
    values: np.ndarray  # [rows, series], NaN where a value is not believed
    causes: np.ndarray  # [rows, series] of Cause, 0 where it is


def screen(
    values: np.ndarray,
    seconds: np.ndarray,
    names: Sequence[object],
    quantity: Quantity,
    periods_s: Sequence[float] = (),
    expected: np.ndarray | None = None,
) -> Screened:
    """Blank the values that cannot be believed, and refuse a column that is wrong as a whole.

    Args:
        values: [rows, series] in the quantity's unit, NaN where blank. It is not changed.
        seconds: The time of each row, rising.
        names: What messages call each series.
        quantity: The kind of reading, such as `WITHDRAWAL`.
        periods_s: Cycles that the series follow. What also happened a period ago is no spike.
        expected: Shaped like `values`, a model's view of them. A move that it shares is no spike.
    """
    causes = np.zeros(values.shape[::-1], np.int8)
    for at, series in enumerate(np.ascontiguousarray(values.T)):
        guide = None if expected is None else expected[:, at]
        causes[at] = _causes(series, seconds, names[at], quantity, periods_s, guide)
    if not causes.any():
        return Screened(values, causes.T)
    return Screened(np.where(causes.T > 0, np.nan, values), causes.T)


def _causes(
    series: np.ndarray,
    seconds: np.ndarray,
    name: object,
    quantity: Quantity,
    periods_s: Sequence[float],
    expected: np.ndarray | None,
) -> np.ndarray:
    """Each test sees only the readings that the tests before it left."""
    causes = np.zeros(len(series), np.int8)
    rows = np.flatnonzero(~np.isnan(series))

    def leave_out(found: np.ndarray, cause: Cause) -> None:
        nonlocal rows, series, seconds
        if found.any():
            causes[rows[found]] = cause
            rows = rows[~found]
            series = series[~found]
            seconds = seconds[~found]

    if len(rows) < len(series):
        series = series[rows]
        seconds = seconds[rows]
    leave_out(faults.sentinels(series), Cause.SENTINEL)
    if not len(series):
        return causes
    _refuse_as_a_whole(series, seconds, name, quantity)
    leave_out((series < quantity.low) | (series > quantity.high), Cause.IMPOSSIBLE)
    if quantity.can_drop_out:
        leave_out(faults.stray_negatives(series), Cause.IMPOSSIBLE)
        leave_out(faults.dropouts(series, seconds), Cause.DROPOUT)
    leave_out(faults.frozen(series, seconds, quantity.frozen_after_s), Cause.FROZEN)
    if len(series) >= faults.FEWEST_READINGS and np.isfinite(quantity.least_spike):
        floor = quantity.floor_share
        level = faults.on_log_scale(series, series, floor) if quantity.is_relative else series
        guide = None if expected is None else expected[rows]
        if guide is not None and quantity.is_relative:
            guide = faults.on_log_scale(guide, series, floor)
        limits = quantity.least_spike, quantity.widest_spike
        leave_out(faults.spikes(level, seconds, *limits, periods_s, guide), Cause.SPIKE)
    return causes


def _refuse_as_a_whole(
    series: np.ndarray, seconds: np.ndarray, name: object, quantity: Quantity
) -> None:
    if quantity is AIR_TEMPERATURE:
        _refuse_other_temperature_scale(series, name)
    # Zeros are a meter that is out, however many there are, and say nothing of the unit.
    outside = ((series < quantity.low) | (series > quantity.high)) & (series != 0)
    if 2 * np.count_nonzero(outside) > np.count_nonzero(series):
        raise InputError(
            f"column {name} is about {np.median(series[outside]):.4g} {quantity.unit}, outside "
            f"{round(quantity.low, 3):g} to {quantity.high:g}; check its unit"
        )
    if quantity.can_drop_out:
        if faults.is_negated(series):
            raise InputError(
                f"column {name} is negative, about {np.median(series[series < 0]):.4g}; "
                "gas that a user takes counts as positive, so change its sign"
            )
        refuse_running_total(series, seconds, name)


def refuse_running_total(series: np.ndarray, seconds: np.ndarray, name: object) -> None:
    """Refuse a meter's counter, given where each row's own flow is expected."""
    if faults.is_running_total(series, seconds):
        raise InputError(
            f"column {name} keeps rising, like a meter's running total; "
            "give each row's own amount, which is the difference to the next reading"
        )


def _refuse_other_temperature_scale(celsius: np.ndarray, name: object) -> None:
    if (celsius > 200).mean() > 0.5:
        scale = "kelvin"
    elif (celsius > 42).mean() > 0.5 or ((celsius > 52) & (celsius < 125)).mean() > 0.1:
        scale = "Fahrenheit"
    else:
        return
    raise InputError(
        f"column {name} reaches {celsius.max():.0f}, which looks like {scale}; "
        f"convert it, or end its name in temperature_{scale[0].lower()}"
    )
