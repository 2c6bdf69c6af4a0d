"""GasModels' MATGAS files (.m), read as tables. No MATLAB is run."""

import re
import shlex
import warnings
from pathlib import Path
from typing import Any

from gaszoo.errors import InputError
from gaszoo.files import read_text
from gaszoo.formats.draft import Draft, Imported, left_out
from gaszoo.network.gas import AIR_MOLAR_MASS_G_MOL, GAS_CONSTANT_J_MOL_K, Gas
from gaszoo.tables.units import ATMOSPHERE_BAR, ZERO_CELSIUS_K

Row = dict[str, Any]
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
}
# By table, our column for each of theirs.
_LINKS = {
    "pipe": {"diameter": "diameter_m", "length": "length_m", "friction_factor": "friction_factor"},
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
_TABLE = re.compile(r"^(?:%column_names%(.*)\n\s*)?mgc\.(\w+)\s*=\s*[\[{]([^\]}]*)", re.MULTILINE)
_SCALAR = re.compile(r"^mgc\.(\w+)\s*=\s*'?([^\[{;%'\s]+)", re.MULTILINE)


def _tables(text: str) -> dict[str, list[Row]]:
    tables = {}
    for named, name, body in _TABLE.findall(text):
        columns = (named or _COLUMNS.get(name, "id")).split()
        lines = (
            shlex.split(line.partition("%")[0].replace(";", " ")) for line in body.splitlines()
        )
        tables[name] = [dict(zip(columns, cells, strict=False)) for cells in lines if cells]
    for name in [name for name in tables if name.endswith("_data")]:
        for row, more in zip(
            tables.get(name.removesuffix("_data"), ()), tables.pop(name), strict=False
        ):
            row |= more
    return tables


def read_matgas(path: Path) -> Imported:
    """The schedule has the nominal flows. The file sets no compressor, so they are all stopped."""
    text = read_text(path).replace("\r\n", "\n")
    settings, tables, draft = dict(_SCALAR.findall(text)), _tables(text), Draft()
    if settings.get("units", "si").lower() != "si" or float(settings.get("is_per_unit", 0)):
        raise InputError(
            "only files in SI units are read: mgc.units = 'si' and mgc.is_per_unit = 0"
        )
    for name, rows in tables.items():
        if name.startswith("ne_"):
            left_out(
                "they are only candidates for expansion", [f"{name} {row['id']}" for row in rows]
            )
        elif rows and name not in (*_COLUMNS, "sources"):
            raise InputError(f"cannot model {name} {rows[0].get('id', '')}")
        left_out(
            "their status is 0", [f"{name} {row['id']}" for row in rows if row.get("status") == "0"]
        )
        tables[name] = [row for row in rows if row.get("status") != "0"]
    # Distribution networks are written in gauge pressure, though the format says absolute.
    if any(float(row["p_max"]) < 1e5 * ATMOSPHERE_BAR for row in tables["junction"]):
        warnings.warn(
            f"{path}: some p_max are below the atmosphere, so all are read as gauge", stacklevel=2
        )
        for row in tables["junction"]:
            row |= {
                key: float(row[key]) + 1e5 * ATMOSPHERE_BAR
                for key in ("p_min", "p_max", "p_nominal")
            }
    for row in tables["junction"]:
        limits = {"min_pressure_pa": row["p_min"], "max_pressure_pa": row["p_max"]}
        draft.node(
            row["id"],
            **limits,
            elevation_m=row.get("elevation"),
            x=row.get("lon"),
            y=row.get("lat"),
        )
    for table, columns in _LINKS.items():
        for row in tables.get(table, ()):
            name, sizes = (
                f"{table}{row['id']}",
                {ours: row[theirs] for theirs, ours in columns.items()},
            )
            draft.link(
                name, table.removeprefix("loss_"), row["fr_junction"], row["to_junction"], **sizes
            )
            if table == "compressor":
                draft.commands[f"{name}.running"] = 0
    _add_terminals(draft, tables)
    kelvin, gravity = (
        float(settings["temperature"]),
        float(settings.get("gas_specific_gravity", 0.6)),
    )
    molar_mass = 1e3 * float(settings.get("gas_molar_mass", 0)) or gravity * AIR_MOLAR_MASS_G_MOL
    z = (
        float(settings.get("sound_speed", 0)) ** 2
        * molar_mass
        / 1e3
        / GAS_CONSTANT_J_MOL_K
        / kelvin
    )
    z = z or float(settings["compressibility_factor"])
    return draft.finish(Gas(kelvin - ZERO_CELSIUS_K, molar_mass, compressibility=z))


def _add_terminals(draft: Draft, tables: dict[str, list[Row]]) -> None:
    """Without a slack junction, the largest receipt holds its highest pressure."""
    receipts = sorted(tables.get("receipt", ()), key=lambda row: -float(row["injection_nominal"]))
    held = {
        row["id"]: row["p_nominal"] for row in tables["junction"] if row["junction_type"] == "1"
    }
    held = held or {
        row["junction_id"]: draft.known(row["junction_id"])["max_pressure_pa"]
        for row in receipts[:1]
    }
    for junction, pascals in held.items():
        draft.terminal(junction, "set_pressure_bar", float(pascals) / 1e5)
    for row in receipts:
        if row["junction_id"] not in held:
            node = draft.terminal(
                row["junction_id"], "supply_kg_s", float(row["injection_nominal"])
            )
            node["max_supply_kg_s"] = node.get("max_supply_kg_s", 0) + float(row["injection_max"])
    for row in (*tables.get("delivery", ()), *tables.get("transfer", ())):
        draft.terminal(row["junction_id"], "demand_kg_s", float(row["withdrawal_nominal"]))
