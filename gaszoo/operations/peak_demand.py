"""The 1-in-20 peak day and the load-duration curve: today's users in past winters' weather."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, source_of, suggest
from gaszoo.files import PathLike
from gaszoo.intake.account import Account
from gaszoo.models.demand import level
from gaszoo.models.demand.checks import screened
from gaszoo.models.demand.columns import Binding, meanings_of
from gaszoo.models.demand.evidence import batches
from gaszoo.models.demand.grid import Rows
from gaszoo.models.demand.panel import DAILY, DAY, Panel, Reading
from gaszoo.models.demand.reading import checked_table, read_record
from gaszoo.models.demand.response import fit_response
from gaszoo.models.demand.ridge import predicted
from gaszoo.models.demand.switching import full_load
from gaszoo.models.demand.weather import with_derived_drivers
from gaszoo.tables.calendar import calendar_of
from gaszoo.tables.io import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_VALUES = 200_000_000
_YEAR_DAYS = 365
_FEWEST_YEARS = 3
_MOST_BLANK_DAYS = 15
# A cold spell could as well have fallen on any other day of the week.
_SHIFTS_DAYS = range(-3, 4)


@dataclass
class PeakDemand:
    """Daily demand in each column's own unit: a rate is the gas day's mean, an amount its sum.

    Attributes:
        peak: A row per series, and for their `total`: the highest day of an `average` year, the
            `severe` one, its `standard_error`, and the `highest_seen` in the history.
        duration: For the highest day of a year, its second highest and so on, the `average` and
            the `severe` demand of each series.
        one_in: `severe` is passed in one year of so many.
        years: How many years of weather they rest on.
        inputs: The account of each column given.
    """

    peak: pd.DataFrame
    duration: pd.DataFrame
    one_in: float
    years: int
    inputs: pd.DataFrame

    def plot(self, series: str | None = None, path: PathLike | None = None) -> "Figure":
        """The load-duration curves of one series: by default the largest, or the total."""
        from matplotlib import pyplot

        from gaszoo.results.plots import plain, save_figure

        series = series or self.peak["average"].idxmax()
        if series not in self.peak.index:
            raise InputError(f"there is no series {series}.{suggest(series, self.peak.index)}")
        figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
        axes.plot(self.duration["severe", series], label=f"1 in {self.one_in:g}")
        axes.plot(self.duration["average", series], label="average year")
        axes.set(title=plain(series), xlabel="days of the year at or above it")
        axes.legend(frameon=False)
        return save_figure(figure, path)

    def save(self, folder: PathLike) -> None:
        """Write `peak.csv`, `load-duration.csv` and `load-duration.png`."""
        curves = self.duration.stack(level="series").reset_index()
        write_table(self.peak.reset_index(), Path(folder) / "peak.csv", index=False)
        write_table(curves, Path(folder) / "load-duration.csv", index=False)
        self.plot(path=Path(folder) / "load-duration.png")

    def __str__(self) -> str:
        table = self.peak.tail(10).to_string(float_format="%.4g".__mod__)
        return (
            f"The peak day, with 1 in {self.one_in:g} as severe, from {self.years} years:\n{table}"
        )


def peak_demand(
    history: pd.DataFrame,
    winters: pd.DataFrame | None = None,
    *,
    one_in: float = 20,
    **keywords: Any,
) -> PeakDemand:
    """Replay past years' weather through each series' response, as it stands today.

    Args:
        history: 400 days or more of demand and temperature, by day or finer.
        winters: Whole years of observed temperature, the more the better. By default, the
            history's own.
        one_in: The severe day is passed in one year of so many.
        keywords: `country`, `timezone`, `target`, `columns` and `start_hour`, as for `forecast`.
    """
    if not 1 < one_in < np.inf:
        raise InputError(f"one_in is {one_in}, but must be above 1")
    reading = Reading(**keywords)
    record, binding, account = read_record(history, DAILY, reading, "known drivers", "history")
    for drivers in binding.history.drivers.values():
        for driver in filter(None, drivers):
            binding.history.unused[driver.header.column] = (
                "past winters are replayed by temperature"
            )
    binding.history.drivers.clear()
    with located(source_of(history, "history")):
        record = screened(record.without_drivers(), account, "history")
        _require_a_winter(record)
    weather = pd.DataFrame(record.temperature, record.calendar.index)
    with located(
        source_of(history, "history") if winters is None else source_of(winters, "winters")
    ):
        if winters is not None:
            weather = _daily_celsius(checked_table(winters), binding, reading, account)
        days = _whole_years(weather)
        if len(_SHIFTS_DAYS) * len(days) * len(record.names) > MAX_VALUES:
            raise InputError(f"7 times its days times the series pass the limit of {MAX_VALUES:,}")
    years = _replayed(record.at(record.seen, 0), weather, days, reading)
    seen = pd.DataFrame(record.demand, columns=record.names)
    if len(set(binding.units)) == 1 and len(record.names) > 1:
        years = np.concatenate([years, years.sum(axis=-1, keepdims=True)], axis=-1)
        seen[f"total.demand_{binding.units[0]}".rstrip("_")] = record.demand.sum(axis=1)
    ceiling = [
        seen.iloc[:, at].max() if at < len(record.names) and full_load(record, at) else np.inf
        for at in range(seen.shape[1])
    ]
    return _extremes(years, np.array(ceiling), seen.max(), one_in, account)


def _require_a_winter(record: Panel) -> None:
    recent = record.at(record.seen, 0).with_own_weather()
    days = (~np.isnan(recent.demand + recent.temperature)).sum(axis=0)
    if days.min() < 0.9 * _YEAR_DAYS or record.seen < level.LEAST_DAYS:
        raise InputError(
            f"{record.names[days.argmin()]} has {days.min()} days with both demand and "
            f"temperature, and a peak day needs {level.LEAST_DAYS}"
        )


def _daily_celsius(
    winters: pd.DataFrame, binding: Binding, reading: Reading, account: Account
) -> pd.DataFrame:
    """A column per series, or one for all."""
    bound = binding.ahead(winters)
    for name, thermometer in zip(binding.names, bound.temperatures, strict=True):
        if not thermometer:
            raise InputError(f"it has no temperature_c for {name}")
    account.read("winters", winters.columns, meanings_of(list(winters.columns), bound, {}))
    rows = Rows(winters, DAILY, reading, account, "winters")
    series = range(1 if bound.is_shared([]) else len(binding.names))
    # The bitterest days are the point, so none is taken for a spike.
    celsius = rows.weather(bound, [], series, is_forecast=True)[0]
    return pd.DataFrame(celsius, rows.steps).asfreq("D")


def _whole_years(weather: pd.DataFrame) -> pd.DatetimeIndex:
    """The days of each year that has few blanks. Years begin in summer, and so split no winter."""
    times = pd.DatetimeIndex(weather.index)
    by_month = weather.mean(axis=1).groupby(times.month).mean()
    month = 1 if by_month.get(1, 0) > by_month.get(7, np.inf) else 7
    is_known = weather.notna().all(axis=1)
    years = []
    for year in range(times[0].year - 1, times[-1].year + 1):
        days = pd.date_range(pd.Timestamp(year, month, 1), periods=_YEAR_DAYS)
        if is_known.reindex(days, fill_value=False).sum() >= _YEAR_DAYS - _MOST_BLANK_DAYS:
            years.append(days)
    if len(years) < _FEWEST_YEARS:
        raise InputError(
            f"it has {len(years)} whole years of temperature, from summer to summer, and a peak "
            f"day needs {_FEWEST_YEARS} or more; give them as winters"
        )
    return pd.DatetimeIndex(np.concatenate(years))


def _replayed(
    history: Panel, weather: pd.DataFrame, days: pd.DatetimeIndex, reading: Reading
) -> np.ndarray:
    """[shifts, years, days, series]: the response, plus its misses in a like season of the past."""
    history = level.at_present_level(with_derived_drivers(history)).panel.without_drivers()
    span = pd.date_range(days[0], days[-1])
    calendar = pd.concat([history.calendar, calendar_of(span, reading.country).loc[days]])
    width = max(history.temperature.shape[1], weather.shape[1])
    past_c = np.broadcast_to(history.temperature, (history.seen, width))
    panel = replace(
        history,
        calendar=calendar,
        demand=np.pad(history.demand, [(0, len(days)), (0, 0)], constant_values=np.nan),
        temperature_error=np.zeros((len(calendar), width), np.float32),
        drivers=np.zeros((len(calendar), width, 0), np.float32),
    )
    # Each replayed year takes the misses of one of the history's, on the same dates.
    since = (history.calendar.index[-1] - days).days.to_numpy() % 365.2425
    year = np.arange(len(days)) // _YEAR_DAYS
    years = np.empty((len(_SHIFTS_DAYS), len(days), len(history.names)), np.float32)
    for number, shift in enumerate(_SHIFTS_DAYS):
        ahead_c = weather.interpolate(limit_direction="both").reindex(
            days + shift * DAY, method="nearest"
        )
        celsius = np.vstack(
            [past_c, np.broadcast_to(ahead_c, (len(days), width))], dtype=np.float32
        )
        shifted = with_derived_drivers(replace(panel, temperature=celsius))
        back = (since + 365.2425 * ((year + number) % (history.seen // _YEAR_DAYS))).astype(int)
        like_days = np.maximum(history.seen - 1 - back, 0)
        for some, theirs, _, design in batches(shifted, np.arange(len(panel.names))):
            response = fit_response(theirs, design)
            values = predicted(design.columns, response.of_levels)[:, 0]
            misses = response.known[:, 0] * (response.demand[:, 0] - values[:, : history.seen])
            demand = values[:, history.seen :] + misses[:, like_days]
            years[number, :, some] = np.maximum(demand.T * response.level, 0)
    return years.reshape(len(years), -1, _YEAR_DAYS, len(history.names))


def _extremes(
    years: np.ndarray, ceiling: np.ndarray, highest_seen: pd.Series, one_in: float, account: Account
) -> PeakDemand:
    """A Gumbel distribution, fitted by its moments, for each rank of day in the year."""
    count = years.shape[1]
    ranked = np.sort(np.minimum(years, ceiling, dtype=np.float32), axis=2)[:, :, ::-1]
    average = ranked.mean(axis=(0, 1), dtype=float)
    deviation = np.sqrt(ranked.var(axis=1, ddof=1).mean(axis=0, dtype=float))
    factor = -np.sqrt(6) / np.pi * (np.euler_gamma + np.log(np.log(one_in / (one_in - 1))))
    severe = np.minimum.accumulate(np.clip(average + factor * deviation, 0, ceiling))
    names = highest_seen.index.rename("series")
    peak = {
        "average": average[0],
        "severe": severe[0],
        "standard_error": deviation[0] * np.sqrt((1 + 1.14 * factor + 1.1 * factor**2) / count),
        "highest_seen": highest_seen.to_numpy(float),
    }
    ranks = pd.RangeIndex(1, _YEAR_DAYS + 1, name="days")
    curves = {"average": average, "severe": severe}
    duration = pd.concat({k: pd.DataFrame(v, ranks, names) for k, v in curves.items()}, axis=1)
    return PeakDemand(pd.DataFrame(peak, names), duration, one_in, count, account.table())
