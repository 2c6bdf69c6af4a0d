"""pandapipes' JSON, read as plain data: nothing that the file names is imported."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from gaszoo.errors import InputError
from gaszoo.files import read_text
from gaszoo.formats.draft import Draft, Imported, left_out
from gaszoo.network.gas import GAS_CONSTANT_J_MOL_K, Gas
from gaszoo.tables.units import ATMOSPHERE_BAR, ZERO_CELSIUS_K, air_pressure_bar

Row = dict[str, Any]
_FLOWS = {"source": "supply_kg_s", "sink": "demand_kg_s", "mass_storage": "demand_kg_s"}
_LINKS = ("pipe", "valve", "compressor", "flow_control", "press_control")
_NOT_ELEMENTS = ("res_", "_", "controller", "measurement", "output_writer")


def _plain(value: Any) -> Any:
    """Without the wrappers that name a Python class."""
    while isinstance(value, dict) and "_object" in value:
        value = value["_object"]
        value = json.loads(value) if isinstance(value, str) and value[:1] in "{[" else value
    return [_plain(part) for part in value] if isinstance(value, list) else value


def read_tables(path: Path) -> tuple[dict[str, dict[int, Row]], Row]:
    """Each table's rows by their index, and the whole net."""
    net, tables = _plain(json.loads(read_text(path))), {}
    for name, value in net.items():
        if isinstance(value, dict) and value.get("_class") == "DataFrame":
            split = _plain(value)
            rows = (dict(zip(split["columns"], row, strict=True)) for row in split["data"])
            tables[name] = dict(zip(split["index"], rows, strict=True))
    return tables, net


def read_pandapipes(path: Path) -> Imported:
    tables, net = read_tables(path)
    for table, rows in tables.items():
        is_known = table in ("junction", "ext_grid", *_FLOWS, *_LINKS) or table.endswith("_geodata")
        for index, row in rows.items():
            if not is_known and not table.startswith(_NOT_ELEMENTS) and row.get("in_service", True):
                raise InputError(f"cannot model {table} {row.get('name') or index}")
    left_out(
        "a schedule takes their place", [f"controller {i}" for i in tables.get("controller", ())]
    )
    names = Counter(
        str(row.get("name"))
        for table in ("junction", *_LINKS)
        for row in tables.get(table, {}).values()
    )
    idle: list[str] = []

    def name_of(table: str, index: int) -> str:
        name = tables[table][index].get("name")
        return str(name) if name and names[str(name)] == 1 else f"{table}{index}"

    def in_service(table: str) -> list[tuple[int, Row]]:
        found = []
        for index, row in tables.get(table, {}).items():
            ends = [row[key] for key in ("junction", "from_junction", "to_junction") if key in row]
            if all(
                part.get("in_service", True)
                for part in (row, *(tables["junction"][end] for end in ends))
            ):
                found.append((index, row))
            else:
                idle.append(f"{table} {row.get('name') or index}")
        return found

    draft, places = Draft(), tables.get("junction_geodata", {})
    for index, row in in_service("junction"):
        place = {axis: places.get(index, {}).get(axis) for axis in "xy"}
        draft.node(name_of("junction", index), elevation_m=row["height_m"], **place)

    def absolute(bar: float, junction: int) -> float:
        return bar + air_pressure_bar(tables["junction"][junction]["height_m"])

    for _, row in in_service("ext_grid"):
        if "p" in row["type"]:
            draft.terminal(
                name_of("junction", row["junction"]),
                "set_pressure_bar",
                absolute(row["p_bar"], row["junction"]),
            )
    for table, command in _FLOWS.items():
        for _, row in in_service(table):
            draft.terminal(
                name_of("junction", row["junction"]), command, row["mdot_kg_per_s"] * row["scaling"]
            )
    for table in _LINKS:
        for index, row in in_service(table):
            name = name_of(table, index)
            if row.get("et") == "pi":
                ends = _split_off(
                    draft,
                    name_of("pipe", row["element"]),
                    name_of("junction", row["junction"]),
                    name,
                )
            else:
                keys = ("junction", "element") if "et" in row else ("from_junction", "to_junction")
                ends = name_of("junction", row[keys[0]]), name_of("junction", row[keys[1]])
            if table == "press_control" and row["control_active"]:
                if row["controlled_junction"] != row["to_junction"]:
                    raise InputError(
                        f"cannot model press_control {name}, which controls another "
                        f"junction than its outlet"
                    )
                draft.commands[f"{name}.set_outlet_pressure_bar"] = absolute(
                    row["controlled_p_bar"], row["to_junction"]
                )
            _add_link(draft, table, name, ends, row)
    left_out("they are out of service", idle)
    kelvin = float(np.mean([row["tfluid_k"] for row in tables["junction"].values()]))
    is_rough = (net.get("user_pf_options") or {}).get("friction_model") == "nikuradse"
    gas = _gas(_plain(net["fluid"]), kelvin)
    return draft.finish(replace(gas, friction="nikuradse") if is_rough else gas)


def _split_off(draft: Draft, pipe: str, junction: str, valve: str) -> tuple[str, str]:
    """The ends of a valve that sits between a junction and one of its pipes."""
    inner = draft.node_beside(junction, f"{valve}_inner")
    for link in draft.links:
        if link["id"] == pipe:
            link |= {end: inner for end in ("from", "to") if link[end] == junction}
    return junction, inner


def _add_link(draft: Draft, table: str, name: str, ends: tuple[str, str], row: Row) -> None:
    start, end = ends
    bore_mm = row.get("inner_diameter_mm") or 1e3 * (row.get("diameter_m") or np.nan)
    if row.get("loss_coefficient") and table == "valve":
        end = draft.node_beside(ends[1], f"{name}_end")
        draft.link(
            f"{name}_loss",
            "resistor",
            end,
            ends[1],
            drag_factor=row["loss_coefficient"],
            diameter_mm=bore_mm,
        )
    if table == "pipe":
        sizes = {
            "length_km": row["length_km"],
            "diameter_mm": bore_mm,
            "roughness_mm": row["k_mm"],
            "drag_factor": row["loss_coefficient"] or None,
        }
        draft.link(name, "pipe" if row["length_km"] else "short_pipe", start, end, **sizes)
    elif table == "valve":
        draft.link(name, "valve", start, end)
        draft.commands[f"{name}.open"] = row["opened"]
    elif table == "compressor":
        draft.link(name, "compressor", start, end)
        draft.commands[f"{name}.set_ratio"] = row["pressure_ratio"]
    else:
        draft.link(name, "regulator" if row["control_active"] else "short_pipe", start, end)
        if table == "flow_control" and row["control_active"]:
            draft.commands[f"{name}.set_flow_kg_s"] = row["controlled_mdot_kg_per_s"]


def _gas(fluid: Any, kelvin: float) -> Gas:
    if not fluid.get("is_gas"):
        raise InputError(f"cannot model the fluid {fluid.get('name')}, which is not a gas")

    def at(name: str, x: float) -> float:
        law = {key: _plain(part) for key, part in _plain(fluid["all_properties"][name]).items()}
        if "x" in law:
            return float(make_interp_spline(law["x"], law["y"], k=1)(x))
        return float(law["value"] if "value" in law else law["offset"] + law["slope"] * x)

    density, z = at("density", ZERO_CELSIUS_K), at("compressibility", 0)
    return Gas(
        temperature_c=kelvin - ZERO_CELSIUS_K,
        molar_mass_g_mol=density * GAS_CONSTANT_J_MOL_K * ZERO_CELSIUS_K / (100 * ATMOSPHERE_BAR),
        compressibility=z,
        compressibility_per_bar=at("compressibility", 1) - z or None,
        normal_density_kg_m3=density,
        viscosity_pa_s=at("viscosity", kelvin),
    )
