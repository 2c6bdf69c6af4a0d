"""The units of a network's compressor stations, and the configurations that they can run in."""

import hashlib
from collections.abc import Collection, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements import machine
from gaszoo.errors import InputError, located, name_some, suggest
from gaszoo.network.machines import Unit, highest_head_kj_kg, machine_row
from gaszoo.network.map_fits import fit_drive_power_kw, fit_fuel_kw, fit_map
from gaszoo.network.station_tables import FORMS, conform_station_table

MAX_MACHINES_PER_STATION = 2000
_MOST_UNITS_IN_ANY_MIX = 4
# A configuration: its stages in order, each as its units' numbers.
Stages = list[list[int]]


class Station(NamedTuple):
    first_machine: int
    machine_count: int
    burns_gas: bool
    fuel_node: str  # empty for its inlet


class Stations:
    """The tables `units`, `maps`, `drives` and `configurations`, any of which may be absent.

    Args:
        tables: By name.
        names: What error messages call them.

    Attributes:
        machines: A row for each unit of each configuration, with the columns of `elements.machine`.
        by_id: The stations, by the id of their link.
        unit_ids: By the number in a machine's `UNIT`.
        configuration_names: By the number in a machine's `CONFIGURATION`.
    """

    def __init__(
        self, tables: Mapping[str, pd.DataFrame], names: Mapping[str, str] | None = None
    ) -> None:
        self._names = {name: name for name in FORMS} | dict(names or {})
        self._tables: dict[str, pd.DataFrame] = {}
        self.by_id: dict[str, Station] = {}
        self.unit_ids: list[str] = []
        self.configuration_names: list[str] = []
        self.machines = np.zeros((0, machine.COLUMNS))
        for name in tables:
            if name not in FORMS:
                raise InputError(f"stations have no table '{name}'.{suggest(name, FORMS)}")
        if not any(len(table) for table in tables.values()):
            return
        for name, form in FORMS.items():
            with located(self._names[name]):
                self._tables[name] = conform_station_table(tables.get(name, pd.DataFrame()), form)
        self._assemble(self._units())

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Copies of those that have rows, in our units and without their empty columns."""
        return {
            name: table.loc[:, (table.notna() & (table != "")).any()].reset_index(drop=True)
            for name, table in self._tables.items()
            if len(table)
        }

    @property
    def fingerprint(self) -> bytes:
        labels = repr((self.by_id, self.unit_ids, self.configuration_names)).encode()
        return hashlib.sha256(labels + self.machines.tobytes()).digest()

    def among(self, link_ids: Collection[str]) -> "Stations":
        """Without the stations that are not among these."""
        if all(station in link_ids for station in self.by_id):
            return self
        units = [unit for unit in self._units() if unit["station"] in link_ids]
        maps = [unit["map"] or unit["id"] for unit in units]
        kept = {
            name: table[
                table["station"].isin(link_ids) if "station" in table else table["unit"].isin(maps)
            ]
            for name, table in self._tables.items()
        }
        return Stations(kept)

    def check(self, compressor_ids: Collection[str], node_ids: Collection[str]) -> None:
        """Refuse a station or a fuel node that the network does not have."""
        with located(self._names["units" if len(self._tables.get("units", ())) else "maps"]):
            for name, station in self.by_id.items():
                if name not in compressor_ids:
                    hint = suggest(name, compressor_ids)
                    raise InputError(f"'{name}' is not a compressor of the network.{hint}")
                if station.fuel_node and station.fuel_node not in node_ids:
                    raise InputError(f"the fuel_node '{station.fuel_node}' of {name} is no node")

    def _units(self) -> list[Unit]:
        """A map that no unit names is that of a station with this one unit."""
        units = self._tables["units"]
        used = {*units["map"], *units.loc[units["map"] == "", "id"]}
        lone = [name for name in self._tables["maps"]["unit"].unique() if name not in used]
        implied = conform_station_table(pd.DataFrame({"id": lone, "station": lone}), FORMS["units"])
        if unknown := sorted(set(self._tables["drives"]["unit"]) - used - set(lone)):
            raise InputError(f"{self._names['drives']}: there is no unit {name_some(unknown)}")
        every = pd.concat([units, implied]) if lone else units
        if (twice := every["id"].duplicated()).any():
            raise InputError(
                f"{self._names['units']}: id {every['id'][twice].iloc[0]} appears twice"
            )
        return every.to_dict("records")

    def _row_of(self, unit: Unit, points: dict[str, dict[str, pd.DataFrame]]) -> np.ndarray:
        name = unit["map"] or unit["id"]
        of_map = power_kw = fuel_kw = None
        if name in points["maps"]:
            with located(self._names["maps"]):
                of_map = fit_map(points["maps"][name], unit["min_speed_rpm"], unit["max_speed_rpm"])
        if name in points["drives"]:
            with located(self._names["drives"]):
                power_kw = fit_drive_power_kw(points["drives"][name])
                fuel_kw = fit_fuel_kw(points["drives"][name])
        with located(f"{self._names['units']}: unit {unit['id']}"):
            return machine_row(unit, of_map, power_kw, fuel_kw)

    def _assemble(self, units: list[Unit]) -> None:
        self.unit_ids = [unit["id"] for unit in units]
        points = {
            name: dict(list(self._tables[name].groupby("unit"))) for name in ("maps", "drives")
        }
        unit_rows = np.array([self._row_of(unit, points) for unit in units])
        members: dict[str, dict[str, int]] = {}
        for number, unit in enumerate(units):
            members.setdefault(unit["station"], {})[unit["id"]] = number
        with located(self._names["configurations"]):
            stated = _stated_configurations(self._tables["configurations"], members)

        rows: list[np.ndarray] = []
        for station, own in members.items():
            first = len(rows)
            for name, stages in (stated.get(station) or _in_parallel(own)).items():
                rows += _configured(unit_rows, stages, len(self.configuration_names))
                self.configuration_names.append(name)
                if len(rows) - first > MAX_MACHINES_PER_STATION:
                    raise InputError(
                        f"the configurations of {station} hold more than the limit of "
                        f"{MAX_MACHINES_PER_STATION:,} units in all"
                    )
            fuel_nodes = {units[number]["fuel_node"] for number in own.values()} - {""}
            if len(fuel_nodes) > 1:
                raise InputError(f"{self._names['units']}: {station} has more than one fuel_node")
            burns_gas = any(row[machine.FUEL_FIT : machine.HEAD_FIT].any() for row in rows[first:])
            self.by_id[station] = Station(first, len(rows) - first, burns_gas, "".join(fuel_nodes))
        self.machines = np.array(rows).reshape(-1, machine.COLUMNS)


def _stated_configurations(
    table: pd.DataFrame, members: dict[str, dict[str, int]]
) -> dict[str, dict[str, Stages]]:
    found: dict[str, dict[str, dict[float, list[int]]]] = {}
    for station, name, unit, stage in zip(
        table["station"],
        table["configuration"],
        table["unit"],
        table["stage"].fillna(1),
        strict=True,
    ):
        if unit not in members.get(station, ()):
            raise InputError(
                f"{station} has no unit '{unit}'.{suggest(unit, members.get(station, ()))}"
            )
        stages = found.setdefault(station, {}).setdefault(name, {})
        if any(members[station][unit] in units for units in stages.values()):
            raise InputError(f"configuration {name} of {station} has {unit} twice")
        stages.setdefault(stage, []).append(members[station][unit])
    return {
        station: {name: [stages[at] for at in sorted(stages)] for name, stages in named.items()}
        for station, named in found.items()
    }


def _in_parallel(units: dict[str, int]) -> dict[str, Stages]:
    """Any mix of a few units. Many are started in the order that they are listed."""
    ids = list(units)
    counts = range(1, len(ids) + 1)
    mixes = [tuple(ids[:count]) for count in counts]
    if len(ids) <= _MOST_UNITS_IN_ANY_MIX:
        mixes = [mix for count in counts for mix in combinations(ids, count)]
    return {" + ".join(mix): [[units[name] for name in mix]] for mix in mixes}


def _configured(unit_rows: np.ndarray, stages: Stages, number: int) -> list[np.ndarray]:
    """Units share a flow by the most that each can pass, and stages a ratio by their most head."""
    heads = np.array([min(highest_head_kj_kg(unit_rows[u]) for u in units) for units in stages])
    ratio_shares = heads / heads.sum()
    rows = []
    for stage, units in enumerate(stages):
        together = unit_rows[units]
        most_m3_s = together[:, machine.FAST_CHOKE_FLOW]
        together[:, machine.CONFIGURATION] = number
        together[:, machine.UNIT] = units
        together[:, machine.FLOW_SHARE] = most_m3_s / most_m3_s.sum()
        together[:, machine.RATIO_SHARE] = ratio_shares[stage]
        together[:, machine.RATIO_SHARE_BEFORE] = ratio_shares[:stage].sum()
        rows += list(together)
    return rows
