"""GasModels' MATGAS files (.m), read as tables. No MATLAB is run."""

import math
import warnings
from pathlib import Path
from typing import Any

from gaszoo.errors import InputError, name_some
from gaszoo.files import read_text
from gaszoo.formats.draft import Draft, Imported, left_out
from gaszoo.formats.matgas_storage import storage_attributes
from gaszoo.formats.matlab import Table, assignments
from gaszoo.network.gas import AIR_MOLAR_MASS_G_MOL, GAS_CONSTANT_J_MOL_K, Gas
from gaszoo.tables.units import ATMOSPHERE_BAR, ZERO_CELSIUS_K, air_pressure_bar

Tables = dict[str, list[dict[str, Any]]]
_ENDS = "id fr_junction to_junction"
_FLOW = "id junction_id {0}_min {0}_max {0}_nominal is_dispatchable status"
_COLUMNS = {
    "junction": "id p_min p_max p_nominal junction_type status pipeline_name edi_id lat lon",
    "pipe": f"{_ENDS} diameter length friction_factor p_min p_max status",
    "compressor": f"{_ENDS} c_ratio_min c_ratio_max power_max flow_min flow_max inlet_p_min "
    "inlet_p_max outlet_p_min outlet_p_max status operating_cost directionality",
    "short_pipe": f"{_ENDS} status",
    "valve": f"{_ENDS} status",
    "resistor": f"{_ENDS} drag diameter status",
    "loss_resistor": f"{_ENDS} p_loss status",
    "regulator": f"{_ENDS} reduction_factor_min reduction_factor_max flow_min flow_max status",
    "receipt": _FLOW.format("injection"),
    "delivery": _FLOW.format("withdrawal"),
    "transfer": _FLOW.format("withdrawal"),
    "storage": "id junction_id well_diameter well_depth well_friction_factor reservoir_p_max "
    "base_gas_capacity total_field_capacity initial_field_capacity_percent reduction_factor_max "
    "c_ratio_max status flow_injection_rate_min flow_injection_rate_max "
    "flow_withdrawal_rate_min flow_withdrawal_rate_max",
}
# By table, our column for each of theirs.
_LINKS = {
    "pipe": {
        "diameter": "diameter_m",
        "length": "length_m",
        "friction_factor": "friction_factor",
        "p_min": "min_pressure_pa",
        "p_max": "max_pressure_pa",
    },
    "compressor": {
        "c_ratio_max": "max_ratio",
        "power_max": "max_power_w",
        "flow_max": "capacity_kg_s",
        "inlet_p_min": "min_inlet_pressure_pa",
        "outlet_p_max": "max_outlet_pressure_pa",
    },
    "short_pipe": {},
    "valve": {},
    "resistor": {"drag": "drag_factor", "diameter": "diameter_m"},
    "loss_resistor": {"p_loss": "pressure_loss_pa"},
    "regulator": {"flow_max": "capacity_kg_s"},
}
_TERMINALS = ("receipt", "delivery", "transfer", "storage")
_JUNCTION_COLUMNS = ("fr_junction", "to_junction", "junction_id")
# Tables that move gas, though they may come without the names of their columns.
_NOT_MODELLED = ("producer", "consumer", "control_valve")
_PRESSURES = ("p_min", "p_max", "p_nominal", "inlet_p_min", "outlet_p_max")
# GasModels scales a compressor's power by the base of flow.
_PER_BASE_FLOW = (
    *("flow_min", "flow_max", "power_max"),
    *("injection_max", "injection_nominal", "withdrawal_nominal"),
)
_ATMOSPHERE_PA = 1e5 * ATMOSPHERE_BAR


def read_matgas(path: Path) -> Imported:
    """The schedule has the nominal flows. The file sets no compressor, so they are all stopped."""
    settings, written = assignments(read_text(path))
    if settings.get("units", "si").lower() != "si":
        raise InputError("only files with mgc.units = 'si' are read; make_si_units! converts one")
    tables = _in_service(_named_rows(written))
    bases = _bases(settings)
    if tables.get("storage") and bases["p_min"] != 1:
        raise InputError("its storage is in per-unit values; make_si_units! converts them")
    _to_si(tables, bases)
    # Distribution networks are written in gauge pressure, though the format says absolute.
    if is_gauge := any(row["p_max"] < _ATMOSPHERE_PA for row in tables["junction"]):
        warnings.warn(
            f"{path}: some p_max are below the atmosphere, so all are read as gauge", stacklevel=2
        )
    ending = "g" if is_gauge else ""
    draft = Draft()
    for row in tables["junction"]:
        limits = {
            f"min_pressure_pa{ending}": row["p_min"],
            f"max_pressure_pa{ending}": row["p_max"],
        }
        place = {"elevation_m": row.get("elevation"), "x": row.get("lon"), "y": row.get("lat")}
        draft.node(row["id"], **limits, **place)
    _add_links(draft, tables, ending)
    _add_terminals(draft, tables, is_gauge)
    _add_storage(draft, tables, _sound_speed_m_s(settings))
    return draft.finish(_gas(settings))


def _named_rows(written: dict[str, Table]) -> Tables:
    """A table such as `pipe_data` adds columns to the rows of `pipe`."""
    tables = {}
    for name, (columns, rows) in written.items():
        names = columns or _COLUMNS.get(name, "id").split()
        tables[name] = [dict(zip(names, cells, strict=False)) for cells in rows]
    for name in [name for name in tables if name.endswith("_data")]:
        base = name.removesuffix("_data")
        if base in tables and (extension := tables.pop(name)):
            if len(extension) != len(tables[base]):
                raise InputError(f"its tables {base} and {name} differ in length")
            for row, more in zip(tables[base], extension, strict=True):
                row |= more
    return tables


def _in_service(tables: Tables) -> Tables:
    """Only the rows that are modelled. Whatever else would move gas is refused."""
    dead = {row["id"] for row in tables["junction"] if float(row.get("status", 1)) == 0}
    kept: Tables = {}
    for name, rows in tables.items():
        ends = [{row[key] for key in _JUNCTION_COLUMNS if key in row} for row in rows]
        labels = [f"{name} {row.get('id', number)}" for number, row in enumerate(rows, 1)]
        is_modelled = name in ("junction", *_LINKS, *_TERMINALS)
        if name.startswith("ne_"):
            left_out("they are only candidates for expansion", labels)
        elif is_modelled or name in _NOT_MODELLED or any(ends):
            is_live = [
                float(row.get("status", 1)) != 0 and dead.isdisjoint(junctions)
                for row, junctions in zip(rows, ends, strict=True)
            ]
            if any(is_live) and not is_modelled:
                raise InputError(f"cannot model {labels[is_live.index(True)]}")
            idle = [label for label, live in zip(labels, is_live, strict=True) if not live]
            left_out("their status, or their junction's, is 0", idle)
            kept[name] = [row for row, live in zip(rows, is_live, strict=True) if live]
        elif rows and name != "sources":
            left_out("it does not affect the flow", [f"the table {name}"])
    return kept


def _bases(settings: dict[str, str]) -> dict[str, float]:
    """By column, what turns its values into SI units."""
    pressure_pa = length_m = flow_kg_s = 1.0
    if settings.get("is_per_unit", settings.get("per_unit", "0")) not in ("0", "0.0", "false"):
        if absent := [name for name in ("base_pressure", "base_length") if name not in settings]:
            raise InputError(f"it is in per-unit values, but has no mgc.{absent[0]}")
        pressure_pa = float(settings["base_pressure"])
        length_m = float(settings["base_length"])
        flow_kg_s = float(settings.get("base_flow", pressure_pa / _sound_speed_m_s(settings)))
    pressures = dict.fromkeys((*_PRESSURES, "p_loss"), pressure_pa)
    return pressures | dict.fromkeys(_PER_BASE_FLOW, flow_kg_s) | {"length": length_m}


def _to_si(tables: Tables, bases: dict[str, float]) -> None:
    for rows in tables.values():
        for row in rows:
            row |= {key: float(row[key]) * bases[key] for key in row.keys() & bases.keys()}


def _molar_mass_kg_mol(settings: dict[str, str]) -> float:
    gravity = float(settings.get("gas_specific_gravity", 0.6))
    return float(settings.get("gas_molar_mass", 0)) or gravity * AIR_MOLAR_MASS_G_MOL / 1e3


def _sound_speed_m_s(settings: dict[str, str]) -> float:
    """Without a stated one GasModels takes an ideal gas's, whatever the compressibility_factor."""
    gas_constant = float(settings.get("R", GAS_CONSTANT_J_MOL_K))
    ideal = math.sqrt(gas_constant * float(settings["temperature"]) / _molar_mass_kg_mol(settings))
    return float(settings.get("sound_speed", 0)) or ideal


def _gas(settings: dict[str, str]) -> Gas:
    kelvin = float(settings["temperature"])
    molar_mass_kg_mol = _molar_mass_kg_mol(settings)
    z = _sound_speed_m_s(settings) ** 2 * molar_mass_kg_mol / (GAS_CONSTANT_J_MOL_K * kelvin)
    return Gas(kelvin - ZERO_CELSIUS_K, 1e3 * molar_mass_kg_mol, compressibility=z)


def _add_links(draft: Draft, tables: Tables, pressure_ending: str) -> None:
    for table, columns in _LINKS.items():
        for row in tables.get(table, ()):
            name = f"{table}{row['id']}"
            sizes = {
                ours + pressure_ending * (theirs in _PRESSURES): row[theirs]
                for theirs, ours in columns.items()
                if theirs in row
            }
            if "flow_max" in row and "flow_max" not in columns:
                sizes["capacity_kg_s"] = max(abs(row["flow_max"]), abs(row.get("flow_min", 0)))
            kind = table.removeprefix("loss_")
            draft.link(name, kind, row["fr_junction"], row["to_junction"], **sizes)
            if table == "compressor":
                draft.commands[f"{name}.running"] = 0
    unlike_ours = [
        f"regulator{row['id']}"
        for row in tables.get("regulator", ())
        if float(row.get("is_bidirectional", 0)) or float(row.get("reduction_factor_max", 1)) < 1
    ]
    if unlike_ours:
        warnings.warn(
            f"{name_some(unlike_ours)}: read as passing gas one way only, and able to open fully",
            stacklevel=2,
        )


def _is_slack(junction: dict[str, Any]) -> bool:
    return float(junction["junction_type"]) == 1


def _held_pressures_pa(tables: Tables) -> dict[str, float]:
    """By junction. Without a slack junction, the largest receipt holds its highest pressure."""
    junctions = {row["id"]: row for row in tables["junction"]}
    slack = {name: row["p_nominal"] for name, row in junctions.items() if _is_slack(row)}
    if slack or not tables.get("receipt"):
        return slack
    name = max(tables["receipt"], key=lambda row: row["injection_nominal"])["junction_id"]
    pipes = [row for row in tables.get("pipe", ()) if name in map(row.get, _JUNCTION_COLUMNS)]
    return {name: min(row.get("p_max", math.inf) for row in (junctions[name], *pipes))}


def _add_storage(draft: Draft, tables: Tables, sound_m_s: float) -> None:
    """Each site stands idle, since the file gives it no flow."""
    line_pa = {row["id"]: row["p_nominal"] for row in tables["junction"]}
    for row in tables.get("storage", ()):
        attributes = storage_attributes(row, line_pa[row["junction_id"]], sound_m_s)
        draft.storage(row["junction_id"], f"storage{row['id']}", 0.0, **attributes)


def _add_terminals(draft: Draft, tables: Tables, is_gauge: bool) -> None:
    held_pa = _held_pressures_pa(tables)
    for junction, pascals in held_pa.items():
        air_bar = air_pressure_bar(float(draft.known(junction)["elevation_m"] or 0))
        draft.terminal(junction, "set_pressure_bar", pascals / 1e5 + is_gauge * air_bar)
    for row in sorted(tables.get("receipt", ()), key=lambda row: -row["injection_nominal"]):
        if row["junction_id"] not in held_pa:
            node = draft.terminal(row["junction_id"], "supply_kg_s", row["injection_nominal"])
            if node["kind"] == "source":
                node["max_supply_kg_s"] = node.get("max_supply_kg_s", 0) + row["injection_max"]
    for row in (*tables.get("delivery", ()), *tables.get("transfer", ())):
        node = draft.terminal(row["junction_id"], "demand_kg_s", row["withdrawal_nominal"])
        if "max_supply_kg_s" in node:
            node["max_supply_kg_s"] -= row["withdrawal_nominal"]
