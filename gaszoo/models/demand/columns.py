"""Which columns of a history and a future are demand, temperature and other drivers.

Each table is bound by what its names mean, so the two need not spell them alike.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from gaszoo.errors import InputError, name_some, suggest
from gaszoo.intake.account import NOTE, Meaning
from gaszoo.intake.names import is_note, nearest_name, refuse_unusable_future, unknown_column
from gaszoo.models.demand.headers import Air, Header, header_of
from gaszoo.network.schema import plain_name
from gaszoo.tables import units

Names = str | Sequence[str] | None
Renames = Mapping[str, str] | Sequence[str] | None
# The columns whose mean is a series' temperature: one, a day's two extremes, or an ensemble.
Thermometer = tuple[Header, ...]
_VOLUMES = ("m3", "km3", "mcm", "mcf", "mmcf", "scf", "ft3", "ccf", "wh", "therms")


class Driver(NamedTuple):
    """A column, and what converts it to the history's unit."""

    header: Header
    factor: float = 1.0


class Bound(NamedTuple):
    """One table's columns. The lists have an entry per series to forecast."""

    temperatures: list[Thermometer]
    drivers: dict[str, list[Driver | None]]  # by quantity
    unused: dict[str, str]  # why, by column

    def is_shared(self, quantities: list[str]) -> bool:
        """Whether all series take their temperature, and these drivers, from the same columns."""
        return len(set(self.temperatures)) == 1 and all(
            len(set(self.drivers[quantity])) == 1 for quantity in quantities
        )


def series_of(column: str) -> str:
    """The part of a column's name before its quantity."""
    return column.rpartition(".")[0] or column


def unit_of(column: str) -> str:
    """The part of a demand column's name after `demand_`."""
    return plain_name(column.rpartition(".")[2]).partition("_")[2]


def is_amount(unit: str) -> bool:
    """Amounts such as `kwh` add up over a longer step, where rates such as `mw` average."""
    return unit in units.AMOUNT or unit in _VOLUMES


class Binding:
    """The series of a history, with the weather and drivers of it and of its future.

    Args:
        history: Its column names are strings.
        target: The columns to forecast, if their names do not say.
        columns: Lists the drivers to use, or maps the user's names to ours.
        future_columns: Those of the future, which `columns` may name too.
    """

    def __init__(
        self, history: pd.DataFrame, target: Names, columns: Renames, future_columns: Sequence[str]
    ) -> None:
        given = [*history.columns, *future_columns]
        self._renames = dict(columns) if isinstance(columns, Mapping) else {}
        if self._renames and not self._renames.keys() & set(given):
            self._renames = {theirs: ours for ours, theirs in self._renames.items()}
        self._listed = [] if isinstance(columns, Mapping) else _as_list(columns)
        self._chosen = _as_list(target)
        _require([*self._renames, *self._listed], given)
        _require(self._chosen, list(history.columns))
        headers = self._headers(history)
        demands = [header for header in headers.values() if header.is_demand]
        self.targets = [headers[name] for name in self._chosen] or demands
        if not self._chosen:
            _refuse_misspelled([h for h in headers.values() if not h.is_demand], "demand")
        if not self.targets:
            raise InputError(
                f"no column is named <series>.demand_<unit> among {name_some(headers)}; "
                "name the ones to forecast with target="
            )
        self.names = [header.column for header in self.targets]
        self.units = [header.quantity.partition("_")[2] for header in self.targets]
        self._series = [header.series or plain_name(header.column) for header in self.targets]
        self._known_series = {*self._series, *(header.series for header in demands)} - {""}
        self._forecast = set(self.names)
        self.history = self._bound(history, None)

    def _headers(self, table: pd.DataFrame) -> dict[str, Header]:
        return {name: header_of(name, self._renames.get(name, name)) for name in table.columns}

    def _bound(self, table: pd.DataFrame, past: Bound | None) -> Bound:
        """The history's columns, or with the history as `past`, a future's."""
        unused = {}
        candidates = []
        dtypes = dict(zip(table.columns, table.dtypes, strict=True))
        for name, header in self._headers(table).items():
            is_numeric = pd.api.types.is_numeric_dtype(dtypes[name])
            if name in self._forecast:
                unused[name] = "it is what is forecast"
            elif "demand" in header.words and not is_note(name):
                unused[name] = "it is other demand, which is not known ahead"
            elif header.air <= Air.EXTREME or name in self._listed:
                candidates.append(header)
            elif is_note(name) or not is_numeric:
                unused[name] = NOTE.why
            elif self._listed:
                unused[name] = "columns= does not list it"
            else:
                candidates.append(header)
        _refuse_misspelled([h for h in candidates if h.column not in self._listed], "temperature")
        temperatures = self._thermometers(candidates, past)
        taken = {header.column for thermometer in temperatures for header in thermometer}
        others = []
        for header in candidates:
            if header.column in taken:
                continue
            if header.air > Air.SYNONYM:
                others.append(header)
            else:
                self._refuse_unknown_series(header, temperatures)
                unused[header.column] = "no series to forecast takes its temperature from it"
        drivers = self._drivers(others) if past is None else self._drivers_ahead(others, past)
        taken = {driver.header.column for each in drivers.values() for driver in each if driver}
        for header in others:
            if header.column not in taken and past is None:
                unused[header.column] = "it belongs to no series to forecast"
            elif header.column not in taken:
                self._refuse_unmatched(header, drivers)
                unused[header.column] = "the history does not have it"
        return Bound(temperatures, drivers, unused)

    def _thermometers(self, candidates: list[Header], past: Bound | None) -> list[Thermometer]:
        """Each series takes its own, else the one for all, else the only one that there is."""
        grouped: dict[str, list[Header]] = {}
        for header in candidates:
            if header.air < Air.NO:
                grouped.setdefault(header.series, []).append(header)
        found = {series: best for series, some in grouped.items() if (best := _best_of(some))}
        lone = next(iter(found.values())) if len(found) == 1 else ()
        if past is None:
            return [found.get(series) or found.get("") or lone for series in self._series]
        is_lone_for_all = len(set(past.temperatures)) == 1
        ahead = []
        for series, before in zip(self._series, past.temperatures, strict=True):
            places = (series, before[0].series, "") if before else ()
            own = next((found[place] for place in places if place in found), ())
            ahead.append(own or (lone if before and is_lone_for_all else ()))
        if found and not any(past.temperatures):
            raise InputError(
                f"it has {next(iter(found.values()))[0].column}, but the history has no "
                "temperature_c to learn its effect from"
            )
        return ahead

    def _drivers(self, headers: list[Header]) -> dict[str, list[Driver | None]]:
        by_quantity: dict[str, dict[str, Driver]] = {}
        for header in sorted(headers, key=lambda header: header.quantity):
            by_quantity.setdefault(header.quantity, {})[header.series] = Driver(header)
        drivers = {
            quantity: [found.get(series) or found.get("") for series in self._series]
            for quantity, found in by_quantity.items()
        }
        return {quantity: each for quantity, each in drivers.items() if any(each)}

    def _drivers_ahead(self, headers: list[Header], past: Bound) -> dict[str, list[Driver | None]]:
        drivers = {}
        for quantity, before in past.drivers.items():
            like = next(driver for driver in before if driver).header
            # A column of the very same name comes last, and so wins.
            in_order = sorted(headers, key=lambda header: header.quantity == like.quantity)
            found = {h.series: Driver(h, factor) for h in in_order if (factor := h.factor_to(like))}
            drivers[quantity] = [
                driver and (found.get(series) or found.get(""))
                for series, driver in zip(self._series, before, strict=True)
            ]
        return drivers

    def _refuse_unknown_series(self, header: Header, temperatures: list[Thermometer]) -> None:
        """A temperature that serves nobody is a mistake, unless every series has its own."""
        if not header.series or header.series in self._known_series:
            return
        lacking = [
            series
            for series, found in zip(self._series, temperatures, strict=True)
            if not found or found[0].series != series
        ]
        nearest = nearest_name(header.series, lacking, alike=0.7)
        if nearest or not all(temperatures):
            nearest = nearest or nearest_name(header.series, lacking, alike=0)
            raise unknown_column(header.column, f"{nearest}.temperature_{header.scale or 'c'}")

    def _refuse_unmatched(self, header: Header, drivers: dict[str, list[Driver | None]]) -> None:
        """A future's column that the history lacks, but that was surely meant to count."""
        lacking = [
            before.header.column
            for quantity, each in drivers.items()
            for before, ahead in zip(self.history.drivers[quantity], each, strict=True)
            if before and not ahead
        ]
        if nearest := nearest_name(header.column, lacking):
            raise unknown_column(header.column, nearest)
        if header.series in self._series and not header.is_known_ahead:
            raise InputError(
                f"column {header.column} is not in the history, so its effect is unknown. "
                "If it is only a note, end its name in _note"
            )

    def ahead(self, future: pd.DataFrame) -> Bound:
        """Bind a future's columns. One that has columns, but none to use, is refused."""
        is_blank = future.isna().all()
        blank = [name for name in future.columns if is_blank[name]]
        bound = self._bound(future.drop(columns=blank), self.history)
        if not any(bound.temperatures) and not any(map(any, bound.drivers.values())):
            given = [name for name in future if not (name in blank and name in self._forecast)]
            refuse_unusable_future(given, "a temperature_c with values")
        return bound._replace(unused=bound.unused | dict.fromkeys(blank, "it is blank"))

    def keep_drivers_of(self, future: Bound) -> None:
        """A driver that is not known ahead would explain past misses, and none to come."""
        self._keep_drivers(
            {quantity: list(map(bool, each)) for quantity, each in future.drivers.items()},
            "the future does not have it",
        )

    def keep_drivers_known_ahead(self) -> None:
        """Where the history stands in for the future: weather, calendars and those asked for."""
        asked = {*self._listed, *self._renames}
        kept = {
            quantity: [
                driver is not None
                and (driver.header.is_known_ahead or driver.header.column in asked)
                for driver in each
            ]
            for quantity, each in self.history.drivers.items()
        }
        self._keep_drivers(kept, "it may not be known ahead; if it is, list it in columns=")

    def _keep_drivers(self, kept: dict[str, list[bool]], why_not: str) -> None:
        drivers = {}
        for quantity, each in self.history.drivers.items():
            self.history.unused.update({d.header.column: why_not for d in each if d})
            if any(kept[quantity]):
                drivers[quantity] = [
                    d if k else None for d, k in zip(each, kept[quantity], strict=True)
                ]
        self.history = self.history._replace(drivers=drivers)


def meanings_of(columns: Sequence[str], bound: Bound, demands: dict[str, str]) -> list[Meaning]:
    """For the account of inputs. `demands` has the unit of each column that is forecast."""
    read_as = {name: f"demand_{unit}".rstrip("_") for name, unit in demands.items()}
    for quantity, each in bound.drivers.items():
        read_as |= {driver.header.column: f"driver {quantity}" for driver in each if driver}
    for thermometer in set(bound.temperatures):
        for header in thermometer:
            part = "" if len(thermometer) == 1 else "member of "
            if header.air == Air.EXTREME:
                part = "lowest " if header.is_low else "highest "
            read_as[header.column] = f"{part}temperature_{header.scale or 'c'}"
    return [
        Meaning(read_as[name]) if name in read_as else Meaning("", bound.unused[name])
        for name in columns
    ]


def _best_of(headers: list[Header]) -> Thermometer:
    """Of one series' candidates for its temperature."""
    if any(header.is_member for header in headers):
        surest = max(min(header.air for header in headers if header.is_member), Air.SYNONYM)
        return tuple(header for header in headers if header.air <= surest)
    for air in (Air.OURS, Air.SYNONYM, Air.EXTREME, Air.QUALIFIED):
        found = sorted((h for h in headers if h.air == air), key=lambda header: header.scale)
        if air == Air.EXTREME and sorted(header.is_low for header in found) == [False, True]:
            return tuple(found)
        if air == Air.EXTREME or not found:
            continue
        if len({header.scale for header in found}) < len(found):
            raise InputError(
                f"{name_some(header.column for header in found)} could each be the temperature; "
                f"choose with columns={{'{found[0].column}': 'temperature_c'}}"
            )
        return (next((header for header in found if header.scale), found[0]),)
    return ()


def _refuse_misspelled(headers: list[Header], word: str) -> None:
    for header in headers:
        if not is_note(header.column) and (nearest := header.respelled(word)):
            raise unknown_column(header.column, nearest)


def _as_list(names: Names) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _require(names: list[str], given: list[str]) -> None:
    present = set(given)
    for name in names:
        if name not in present:
            raise InputError(f"there is no column '{name}'.{suggest(name, given)}")
