"""What is nominated: demand added up by gas day and by group of users."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some, suggest
from gaszoo.models.demand.columns import is_amount, series_of
from gaszoo.models.demand.panel import DAILY, HOUR, Asked, Pace
from gaszoo.results.forecast import Forecast
from gaszoo.tables import units
from gaszoo.tables.times import gas_days, local_clock

Groups = Mapping[str, Sequence[str]] | None
TOTAL = "total"
_RATES = {"kw": ("kwh", 1.0), "mw": ("mwh", 1.0), "gw": ("gwh", 1.0), "mmscfd": ("mmscf", 1 / 24)}
_PER_HOUR = {"s": 3600.0, "h": 1.0, "d": 1 / 24, "day": 1 / 24}


class Periods(NamedTuple):
    """The steps to add up, and the periods that they fall in."""

    times: pd.DatetimeIndex
    steps: np.ndarray  # counted from the end of the history, so negative within it
    places: np.ndarray  # each step's period
    index: pd.DatetimeIndex  # of the periods
    hours: np.ndarray | None  # of each gas day; None if rows are kept as they are


def periods_of(asked: Asked, pace: Pace, by: str) -> Periods:
    """A forecast's own rows, or the whole gas days that it covers with the history's help."""
    if by not in ("gas_day", "row"):
        raise InputError(f"by is '{by}', but must be gas_day or row")
    rows = np.arange(len(asked.index))
    start_hour = asked.reading.start_hour
    timezone = asked.reading.timezone
    if by == "row":
        return Periods(asked.index, asked.steps, rows, asked.index, None)
    if pace is DAILY:
        days = asked.index.tz_localize(None).normalize()
        starts = days.append(days[-1:] + 24 * HOUR) + start_hour * HOUR
        if timezone:
            starts = starts.tz_localize(timezone, ambiguous=True, nonexistent="shift_forward")
        hours = ((starts[1:] - starts[:-1]) / HOUR).to_numpy()
        return Periods(asked.index, asked.steps, rows, asked.index, hours)
    times = pd.date_range(asked.index[0] - 25 * HOUR, asked.index[-1] + HOUR, freq="h")
    times = times.tz_convert(asked.history.index.tz) if times.tz else times
    days = gas_days(times, start_hour, timezone)
    # The last time lies past the forecast, so its gas day is not whole.
    is_kept = (days >= days[25]) & (days < days[-1])
    if not is_kept.any():
        raise InputError(f"the forecast ends within the gas day of {days[25]:%Y-%m-%d}")
    clock = local_clock(times, timezone).floor("h")
    steps = asked.steps[0] + ((clock - clock[25]) // HOUR).to_numpy()
    places, index = pd.factorize(days[is_kept])
    hours = np.bincount(places).astype(float)
    return Periods(times[is_kept], steps[is_kept], places, index.rename("time"), hours)


class Totals(Forecast):
    """A column for each user, then each group, then `total`.

    `point` is the mean, so that it adds up from users to groups to the total, as every scenario of
    `sample` does. Quantiles are those of each sum: the parts' quantiles add up to more than that.
    `so_far` is the part of `point` that lies within the history.
    """

    def __init__(
        self,
        means: np.ndarray,
        medians: pd.DataFrame,
        periods: Periods,
        asked: Asked,
        groups: Groups,
    ) -> None:
        """`means` are scenarios [n, periods, series] of the steps' mean, like their `medians`."""
        rows = np.bincount(periods.places)
        scales = [_over_period(unit, rows, periods.hours) for unit in asked.units]
        factors = np.column_stack([factor for _, factor in scales])
        unit_names = [unit for unit, _ in scales]
        users = [series_of(column) for column in medians.columns]
        sums, self._weights = _sums(list(medians.columns), unit_names, groups or {})
        columns = [
            f"{name}.demand_{unit}".rstrip("_")
            for name, unit in (*zip(users, unit_names, strict=True), *sums.items())
        ]
        means *= factors
        self._samples = self._with_sums(means)
        point = self._with_sums(means.mean(axis=0, dtype=float))
        past = medians.mul(periods.steps < 0, axis=0).groupby(periods.places).mean().to_numpy()
        self.so_far = pd.DataFrame(self._with_sums(past * factors), periods.index, columns)
        no_history = pd.DataFrame(index=periods.index[:1])
        super().__init__(pd.DataFrame(point, periods.index, columns), no_history, asked.account)

    def _with_sums(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, values @ self._weights.astype(values.dtype)], axis=-1)

    @property
    def has_intervals(self) -> bool:
        """Always."""
        return True

    def _quantile(self, level: float) -> pd.DataFrame:
        values = np.quantile(self._samples, level, axis=0).astype(float)
        return pd.DataFrame(values, self.point.index, self.point.columns)

    def sample(self) -> np.ndarray:
        """The scenarios [samples, rows, columns], ordered as `point` is."""
        return self._samples


def _over_period(unit: str, rows: np.ndarray, hours: np.ndarray | None) -> tuple[str, np.ndarray]:
    """A period's unit, and what its steps' mean is multiplied by. Unknown units stay means."""
    amount, _, per = unit.rpartition("_")
    if hours is None:
        return unit, np.ones(len(rows))
    if is_amount(unit):
        return unit, rows
    if unit in _RATES:
        return _RATES[unit][0], _RATES[unit][1] * hours
    if amount and per in _PER_HOUR:
        return amount, _PER_HOUR[per] * hours
    return unit, np.ones(len(rows))


def _sums(
    columns: list[str], unit_names: list[str], groups: Mapping[str, Sequence[str]]
) -> tuple[dict[str, str], np.ndarray]:
    """Each group's unit, and what each series counts for in it [series, groups]."""
    members = {
        name: {at} for at, column in enumerate(columns) for name in (column, series_of(column))
    }
    everyone = set(range(len(columns)))
    wanted = {}
    for group, names in groups.items():
        if group in members:
            raise InputError(f"the group {group} has the name of a user")
        names = [names] if isinstance(names, str) else list(names)
        if not names:
            raise InputError(f"the group {group} is empty")
        for name in names:
            if name not in members:
                raise InputError(f"group {group}: there is no {name}.{suggest(name, members)}")
        members[group] = wanted[group] = set().union(*(members[name] for name in names))
    if TOTAL not in members and all(_factor(unit, unit_names[0]) for unit in set(unit_names)):
        wanted[TOTAL] = everyone
    weights = np.zeros((len(columns), len(wanted)))
    sums = {}
    for place, (group, inside) in enumerate(wanted.items()):
        sums[group] = unit_names[min(inside)]
        for at in inside:
            weights[at, place] = _factor(unit_names[at], sums[group])
            if not weights[at, place]:
                mixed = name_some(sorted({unit_names[at] for at in inside}))
                raise InputError(f"group {group}: {mixed} cannot be added up")
    return sums, weights


def _factor(unit: str, to: str) -> float:
    """0 where it would take the gas's properties to convert them."""
    if unit == to:
        return 1.0
    for family in (units.AMOUNT, units.FLOW):
        if unit in family and to in family and family[unit].basis == family[to].basis:
            return family[unit].scale / family[to].scale
    return 0.0
