"""pandapipes' JSON, read as plain data: nothing that the file names is imported."""

import json
import math
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from gaszoo.errors import InputError, name_some
from gaszoo.files import read_text
from gaszoo.formats.draft import Draft, Imported, left_out
from gaszoo.network.gas import GAS_CONSTANT_J_MOL_K, Gas
from gaszoo.tables.units import ATMOSPHERE_BAR, ZERO_CELSIUS_K, air_pressure_bar

Row = dict[str, Any]
Tables = dict[str, dict[int, Row]]
_FLOWS = {"source": "supply_kg_s", "sink": "demand_kg_s", "mass_storage": "demand_kg_s"}
_LINKS = ("pipe", "valve", "compressor", "flow_control", "press_control")
_NOT_ELEMENTS = ("res_", "_", "controller", "measurement", "output_writer")
# A loss acts at the mean density, as in our pipes. A resistor would take the density upstream.
_FITTING_KM = 1e-5
_CONTROL_BORE_MM = 100.0  # of a pressure control, in files from before it had one


def _plain(value: Any) -> Any:
    """Without the wrappers that name a Python class."""
    while isinstance(value, dict) and "_object" in value:
        value = value["_object"]
        value = json.loads(value) if isinstance(value, str) and value[:1] in "{[" else value
    return [_plain(part) for part in value] if isinstance(value, list) else value


def read_tables(path: Path) -> tuple[Tables, Row]:
    """Each table's rows by their index, and the whole net."""
    net, tables = _plain(json.loads(read_text(path))), {}
    for name, value in net.items():
        if isinstance(value, dict) and value.get("_class") == "DataFrame":
            split = _plain(value)
            rows = (dict(zip(split["columns"], row, strict=True)) for row in split["data"])
            tables[name] = dict(zip(split["index"], rows, strict=True))
    return tables, net


def read_pandapipes(path: Path) -> Imported:
    """The schedule has the file's pressures, flows and settings, with every compressor running."""
    tables, net = read_tables(path)
    _refuse_unknown(tables)
    left_out(
        "a schedule takes their place", [f"controller {i}" for i in tables.get("controller", ())]
    )
    reader = _Reader(tables)
    reader.add_junctions()
    reader.add_grids()
    reader.add_flows()
    for table in _LINKS:
        for index, row in reader.in_service(table):
            reader.add_link(table, index, row)
    left_out("they are out of service", reader.idle)
    kelvin = float(np.mean([row["tfluid_k"] for row in tables["junction"].values()]))
    gas = _gas(_plain(net["fluid"]), kelvin)
    return reader.draft.finish(replace(gas, friction=_friction(net)))


def _refuse_unknown(tables: Tables) -> None:
    for table, rows in tables.items():
        is_known = table in ("junction", "ext_grid", *_FLOWS, *_LINKS) or table.endswith("_geodata")
        for index, row in rows.items():
            if not is_known and not table.startswith(_NOT_ELEMENTS) and row.get("in_service", True):
                raise InputError(f"cannot model {table} {row.get('name') or index}")


class _Reader:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.draft = Draft()
        self.idle: list[str] = []
        rows = (row for table in ("junction", *_LINKS) for row in tables.get(table, {}).values())
        self._uses_of_name = Counter(str(row.get("name")) for row in rows)
        self._pipes: dict[int, Row] = {}
        self._behind_valves: dict[tuple[int, str], str] = {}

    def name_of(self, table: str, index: int) -> str:
        name = self.tables[table][index].get("name")
        return str(name) if name and self._uses_of_name[str(name)] == 1 else f"{table}{index}"

    def number(self, table: str, index: int, column: str) -> float:
        given = self.tables[table][index][column]
        if given is None:
            raise InputError(f"{table} {index} has no {column}")
        return float(given)

    def absolute_bar(self, gauge_bar: float, junction: int) -> float:
        return gauge_bar + air_pressure_bar(self.number("junction", junction, "height_m"))

    def in_service(self, table: str) -> Iterator[tuple[int, Row]]:
        for index, row in self.tables.get(table, {}).items():
            ends = ["junction", "from_junction", "to_junction", *["element"] * _joins_two(row)]
            junctions = [self.tables["junction"][row[end]] for end in ends if end in row]
            if all(part.get("in_service", True) for part in (row, *junctions)):
                yield index, row
            else:
                self.idle.append(f"{table} {row.get('name') or index}")

    def add_junctions(self) -> None:
        places = self.tables.get("junction_geodata", {})
        for index, row in self.in_service("junction"):
            place = {axis: places.get(index, {}).get(axis) for axis in "xy"}
            self.draft.node(self.name_of("junction", index), elevation_m=row["height_m"], **place)

    def add_grids(self) -> None:
        """pandapipes holds a junction at the mean of its grids' pressures."""
        gauge_bar: dict[int, list[float]] = {}
        for index, row in self.in_service("ext_grid"):
            if "p" in row["type"]:
                given = self.number("ext_grid", index, "p_bar")
                gauge_bar.setdefault(row["junction"], []).append(given)
        for junction, bars in gauge_bar.items():
            name = self.name_of("junction", junction)
            mean_bar = sum(bars) / len(bars)
            if min(bars) < max(bars):
                _warn(f"the grids at {name} differ; it is held at their mean, {mean_bar:g} barg")
            self.draft.terminal(name, "set_pressure_bar", self.absolute_bar(mean_bar, junction))

    def add_flows(self) -> None:
        blank = []
        for table, command in _FLOWS.items():
            for index, row in self.in_service(table):
                if row["mdot_kg_per_s"] is None:
                    blank.append(f"{table} {row.get('name') or index}")
                kg_s = (row["mdot_kg_per_s"] or 0.0) * self.number(table, index, "scaling")
                junction = self.name_of("junction", row["junction"])
                if table == "mass_storage" and (contents := _contents(index, row)):
                    self.draft.storage(junction, f"storage{index}", -kg_s, **contents)
                else:
                    self.draft.terminal(junction, command, kg_s)
        if blank:
            _warn(f"a blank flow is taken as 0, as pandapipes does: {name_some(blank)}")

    def add_link(self, table: str, index: int, row: Row) -> None:
        draft = self.draft
        name = self.name_of(table, index)
        start, end = self._ends(name, row)
        bore_mm = row.get("inner_diameter_mm") or 1e3 * (row.get("diameter_m") or np.nan)
        if table == "press_control" and np.isnan(bore_mm):
            bore_mm = _CONTROL_BORE_MM
        # pandapipes counts a pipe's loss coefficient once in each of its sections.
        drag = (row.get("loss_coefficient") or 0) * (row.get("sections") or 1)
        pipe = {"length_km": _FITTING_KM, "diameter_mm": bore_mm, "drag_factor": drag or None}
        if table == "pipe" and self.number(table, index, "length_km"):
            pipe |= {"length_km": row["length_km"], "roughness_mm": row["k_mm"]}
            draft.link(name, "pipe", start, end, **pipe)
        elif table == "valve":
            if drag:
                inner = draft.node_beside(end, f"{name}_end")
                draft.link(f"{name}_loss", "pipe", inner, end, **pipe)
                end = inner
            draft.link(name, "valve", start, end)
            draft.commands[f"{name}.open"] = row["opened"]
        elif table == "compressor":
            ratio = self.number(table, index, "pressure_ratio")
            if ratio < 1:
                raise InputError(f"cannot model compressor {name}, which lowers the pressure")
            draft.link(name, "compressor", start, end)
            draft.commands[f"{name}.set_ratio"] = ratio
        elif row.get("control_active"):
            self._add_regulator(table, index, start, end)
        elif drag:
            draft.link(name, "pipe", start, end, **pipe)
        else:
            draft.link(name, "short_pipe", start, end)
        if table == "pipe":
            self._pipes[index] = draft.links[-1]

    def _add_regulator(self, table: str, index: int, start: str, end: str) -> None:
        name = self.name_of(table, index)
        row = self.tables[table][index]
        if table == "flow_control":
            kg_s = self.number(table, index, "controlled_mdot_kg_per_s")
            ends = (end, start) if kg_s < 0 else (start, end)
            self.draft.link(name, "regulator", *ends)
            self.draft.commands[f"{name}.set_flow_kg_s"] = abs(kg_s)
            return
        if row["controlled_junction"] != row["to_junction"]:
            raise InputError(
                f"cannot model press_control {name}, which controls another junction than its "
                "outlet"
            )
        bar = self.absolute_bar(self.number(table, index, "controlled_p_bar"), row["to_junction"])
        self.draft.link(name, "regulator", start, end)
        self.draft.commands[f"{name}.set_outlet_pressure_bar"] = bar

    def _ends(self, name: str, row: Row) -> tuple[str, str]:
        if "et" not in row:
            start = self.name_of("junction", row["from_junction"])
            return start, self.name_of("junction", row["to_junction"])
        junction = self.name_of("junction", row["junction"])
        if _joins_two(row):
            return junction, self.name_of("junction", row["element"])
        # The valve sits between a junction and one of its pipes, perhaps beside others.
        place = row["element"], junction
        if place not in self._behind_valves:
            inner = self.draft.node_beside(junction, f"{name}_inner")
            self._behind_valves[place] = inner
            pipe = self._pipes.get(row["element"], {})
            pipe |= {end: inner for end in ("from", "to") if pipe.get(end) == junction}
        return junction, self._behind_valves[place]


def _contents(index: int, storage: Row) -> dict[str, float]:
    """Empty for a storage without an upper bound, whose flow pandapipes takes as it is given."""
    most_kg = storage.get("max_m_stored_kg")
    if most_kg is None or math.isinf(most_kg):
        return {}
    least_kg = storage.get("min_m_stored_kg") or 0.0
    held_kg = storage.get("init_m_stored_kg") or 0.0
    if not least_kg <= held_kg <= most_kg or least_kg == most_kg:
        raise InputError(f"mass_storage {index} must start between its least and its most mass")
    return {"working_gas_kg": most_kg - least_kg, "inventory_kg": held_kg - least_kg}


def _joins_two(valve: Row) -> bool:
    """Whether its `element` is a second junction, and not a pipe."""
    return valve.get("et") == "ju"


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)


def _friction(net: Row) -> str:
    """The saved option is a name, or the description of an object. Swamee-Jain fits Colebrook."""
    saved = str((_plain(net.get("user_pf_options")) or {}).get("friction_model")).lower()
    return "nikuradse" if "nikuradse" in saved else "colebrook"


def _property_at(fluid: Row, name: str, x: float) -> float:
    law = {key: _plain(part) for key, part in _plain(fluid["all_properties"][name]).items()}
    if "x" in law:
        return float(make_interp_spline(law["x"], law["y"], k=1)(x))
    if "t_sutherland" in law:
        ratio = (law["t0"] + law["t_sutherland"]) / (x + law["t_sutherland"])
        return float(law["eta0"] * ratio * (x / law["t0"]) ** 1.5)
    return float(law["value"] if "value" in law else law["offset"] + law["slope"] * x)


def _gas(fluid: Row, kelvin: float) -> Gas:
    if not fluid.get("is_gas"):
        raise InputError(f"cannot model the fluid {fluid.get('name')}, which is not a gas")
    density = _property_at(fluid, "density", ZERO_CELSIUS_K)
    z = _property_at(fluid, "compressibility", 0)
    gas = Gas(
        temperature_c=kelvin - ZERO_CELSIUS_K,
        molar_mass_g_mol=density * GAS_CONSTANT_J_MOL_K * ZERO_CELSIUS_K / (100 * ATMOSPHERE_BAR),
        compressibility=z,
        compressibility_per_bar=_property_at(fluid, "compressibility", 1) - z or None,
        normal_density_kg_m3=density,
        viscosity_pa_s=_property_at(fluid, "viscosity", kelvin),
    )
    if "hhv" not in fluid["all_properties"]:
        return gas
    gross_mj_kg = 3.6 * _property_at(fluid, "hhv", kelvin)
    # A pure gas is known by its molar mass, and stays pure that way.
    if not gross_mj_kg or math.isclose(gross_mj_kg, gas.gross_mj_kg, rel_tol=1e-3):
        return gas
    return replace(gas, calorific_value_mj_m3=gross_mj_kg * gas.reference_density_kg_m3("sm3"))
