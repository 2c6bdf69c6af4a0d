"""How a weather forecast errs with its lead: as is usual, or as a user's own archive shows."""

import io
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, name_some
from gaszoo.files import PathLike, read_bytes
from gaszoo.intake.account import Account, Meaning
from gaszoo.models.demand.columns import Binding, meanings_of
from gaszoo.models.demand.grid import Rows, clock_of
from gaszoo.models.demand.headers import Air, header_of
from gaszoo.models.demand.panel import DAILY, DAY, HOUR, Pace, Panel, Reading
from gaszoo.models.demand.reading import add_weather_ahead, checked_table, in_zone
from gaszoo.models.demand.weather import season_of, season_spread_c
from gaszoo.network.schema import plain_name
from gaszoo.tables.cells import read_cells, to_numbers
from gaszoo.tables.time_column import as_times

Source: TypeAlias = pd.DataFrame | PathLike
# Ensembles are too sure of themselves by about this much at any lead.
_BEYOND_AN_ENSEMBLE_C = 1.3
_ISSUED = ("issued", "issue_time", "issued_at", "init_time", "reference_time", "run")
_VALID = ("time", "target", "valid", "valid_time", "date")
# No forecast reaches further. Later temperatures are taken to be the season's normals.
_LONGEST_DAYS = 16
_MOST_ISSUES = 400
_FEWEST_DAYS = 10
_HISTORY_DAYS = 21


class WeatherError(NamedTuple):
    """The error of a forecast's temperature at some leads, and how much too warm it runs."""

    lead_days: list[float]
    error_c: list[float]  # a standard deviation
    bias_c: list[float]

    def allowed_for(self, panel: Panel) -> Panel:
        """With this error on the weather since the last row of demand, and without the bias."""
        origin = panel.seen - panel.blank_tails().min()
        lead_days = np.arange(1, len(panel.demand) - origin + 1)[:, None] / panel.pace.per_day
        error = panel.temperature_error.copy()
        spread = error[origin:]
        usual = np.interp(lead_days, self.lead_days, self.error_c)
        if lead_days[-1] > _LONGEST_DAYS:
            season = season_spread_c(panel, season_of(panel, panel.temperature))
            usual = usual + np.clip((lead_days - _LONGEST_DAYS) / 7, 0, 1) * (season - usual)
        error[origin:] = np.where(spread > 0, np.hypot(spread, _BEYOND_AN_ENSEMBLE_C), usual)
        temperature = panel.temperature
        if any(self.bias_c):
            temperature = temperature.copy()
            bias_c = np.interp(lead_days, self.lead_days, self.bias_c)
            temperature[panel.seen :] -= bias_c[panel.seen - origin :]
        return replace(panel, temperature=temperature, temperature_error=error)


# Up to a week, that of archived forecasts for Denmark, Germany and the US. Later it levels off.
USUAL = WeatherError(
    [0, 1, 2, 3, 5, 7, 10, 14], [1.2, 1.5, 1.85, 2.3, 3.1, 3.85, 4.4, 4.7], [0] * 8
)


class Archive:
    """Past weather forecasts: a row for each time at which one was `issued`, and time it is for."""

    def __init__(
        self,
        table: Source,
        history: pd.DataFrame,
        binding: Binding,
        pace: Pace,
        reading: Reading,
        account: Account,
    ) -> None:
        self.name = "weather_archive" if isinstance(table, pd.DataFrame) else str(table)
        self._zone = history.index.tz
        self._pace = pace
        self._reading = reading
        with located(self.name):
            table = table if isinstance(table, pd.DataFrame) else _read(Path(table))
            self._table, issued, time_columns = _by_valid_time(table)
            issued = issued.tz_convert(self._zone) if issued.tz and self._zone else issued
            self._bound = binding.ahead(self._table.reset_index(drop=True))
            if not any(self._bound.temperatures):
                raise InputError("it has no temperature_c")
        columns = list(self._table.columns)
        times = [Meaning("time")] * len(time_columns)
        meanings = [*times, *meanings_of(columns, self._bound, {})]
        account.read("weather_archive", [*time_columns, *columns], meanings)
        # A forecast made from one starts with the first whole step after it was issued.
        is_dated = pace is DAILY and (issued == issued.normalize()).all()
        spacing = DAY if is_dated else HOUR
        origins = clock_of(issued, spacing, pace, reading) + pace.step
        is_latest = issued == pd.Series(issued).groupby(origins).transform("max")
        rows = pd.Series(np.flatnonzero(is_latest), origins[is_latest])
        self._rows = {origin: some.to_numpy() for origin, some in rows.groupby(level=0)}

    def origins(self, panel: Panel) -> np.ndarray:
        """The steps of a panel's history at which a forecast starts."""
        steps = panel.calendar.index[: panel.seen].get_indexer(pd.DatetimeIndex(list(self._rows)))
        return steps[steps > 0]

    def as_forecast(self, view: Panel) -> Panel:
        """A view from one of `origins`, with the weather that was then expected."""
        if not self._bound.is_shared(view.driver_names):
            view = view.with_own_weather()
        view = view.without_weather(view.seen)
        view = replace(view, temperature_error=view.temperature_error.copy())
        origin = view.calendar.index[view.seen]
        with located(f"{self.name}, forecast for {origin}"):
            table = in_zone(checked_table(self._table.iloc[self._rows[origin]]), self._zone)
            rows = Rows(table, self._pace, self._reading, Account(), "weather_archive")
            last_step = view.seen + (rows.steps[-1] - origin) // self._pace.step
            add_weather_ahead(view, rows, self._bound, last_step)
        return view

    def error_in(self, panel: Panel) -> WeatherError | None:
        """Against the temperatures of a panel's history, or None if too few days have both."""
        per_day = self._pace.per_day
        steps = _LONGEST_DAYS * per_day
        origins = self.origins(panel)
        origins = origins[:: -(-len(origins) // _MOST_ISSUES) or 1]
        misses = []
        for origin in origins:
            view = panel.at(origin, min(steps, panel.seen - origin), _HISTORY_DAYS * per_day)
            miss = (self.as_forecast(view).temperature - view.temperature)[view.seen :]
            moments = [pd.DataFrame(miss**power).mean(axis=1) for power in (1, 2)]
            misses.append(
                pd.concat(moments, axis=1, keys=["mean", "square"]).assign(
                    lead=np.arange(len(miss)) // per_day + 1, day=origin // per_day
                )
            )
        if not misses:
            return None
        by_lead = pd.concat(misses).dropna().groupby("lead")
        days = by_lead["day"].nunique()
        return _learned(by_lead.mean()[days >= _FEWEST_DAYS], days[days >= _FEWEST_DAYS], per_day)

    def require_error_in(self, panel: Panel) -> WeatherError:
        """As `error_in`, where the archive was given for nothing else."""
        error = self.error_in(panel)
        if error is None:
            raise InputError(
                f"{self.name}: fewer than {_FEWEST_DAYS} days of its forecasts can be compared "
                "with the temperatures that were then observed"
            )
        return error


def _learned(moments: pd.DataFrame, days: pd.Series, per_day: int) -> WeatherError | None:
    """Few days leave it near the usual error. Past the archive's leads, it grows as usual."""
    if moments.empty:
        return None
    # The hours of a first day lie half a day ahead, on average.
    leads = moments.index.to_numpy() - 0.5 * (per_day > 1)
    usual = np.interp(leads, USUAL.lead_days, USUAL.error_c)
    bias = moments["mean"] * days / (days + 10)
    variance = moments["square"] - 2 * bias * moments["mean"] + bias**2
    extra = ((variance - usual**2) * days / (days + 3)).to_numpy()
    grid = np.union1d(leads, USUAL.lead_days)
    usual_on_grid = np.interp(grid, USUAL.lead_days, USUAL.error_c)
    ratio = np.interp(grid, leads, np.sqrt(1 + extra / usual**2))
    later = np.sqrt(np.maximum(usual_on_grid**2 + extra[-1], 0))
    error = np.where(grid > leads[-1], later, ratio * usual_on_grid)
    return WeatherError(grid.tolist(), error.tolist(), np.interp(grid, leads, bias).tolist())


def _read(path: Path) -> pd.DataFrame:
    """`read_table` would take the forecasts for one time as revisions of each other."""
    if path.suffix.lower() == ".parquet":
        return pd.read_parquet(io.BytesIO(read_bytes(path)))
    cells = read_cells(path, lambda row, _: any(plain_name(cell) in _ISSUED for cell in row))
    decimal = cells.attrs.get("decimal", ".")
    for name in cells:
        header = header_of(str(name), str(name))
        if header.is_known_ahead or header.air < Air.NO:
            cells[name] = to_numbers(cells[name], decimal)
    return cells


def _times(column: pd.Series) -> pd.DatetimeIndex:
    times = as_times(column, None)
    if times.hasnans:
        raise InputError(f"a row has no {column.name}")
    return times


def _by_valid_time(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DatetimeIndex, list[str]]:
    """The weather, indexed by the time that it is for; when it was issued; and those columns."""
    if not isinstance(table, pd.DataFrame):
        raise InputError("it must be a DataFrame")
    if isinstance(table.index, pd.DatetimeIndex | pd.MultiIndex):
        table = table.rename_axis([name or "time" for name in table.index.names]).reset_index()
    table = table.rename(columns=str)
    by_plain_name = {plain_name(name): name for name in table.columns}
    found = []
    for names in (_ISSUED, _VALID):
        name = next((by_plain_name[name] for name in names if name in by_plain_name), None)
        if name is None:
            raise InputError(f"it has no column '{names[0]}' among {name_some(table.columns)}")
        found.append(name)
    issued, valid = (_times(table[name]) for name in found)
    return table.drop(columns=found).set_axis(valid), issued, found
