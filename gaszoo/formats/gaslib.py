"""GasLib's networks (.net), with their compressor stations (.cs)."""

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located
from gaszoo.formats.gaslib_xml import (
    AS_GIVEN,
    BAR_DIFFERENCE,
    CELSIUS,
    METRES,
    NM3_S,
    Family,
    parse,
    pressure,
    value,
)
from gaszoo.network.gas import Gas
from gaszoo.network.network import Network
from gaszoo.tables.units import ATMOSPHERE_BAR

_KINDS = {
    "source": "source",
    "sink": "user",
    "innode": "junction",
    "pipe": "pipe",
    "shortPipe": "short_pipe",
    "valve": "valve",
    "controlValve": "regulator",
    "compressorStation": "compressor",
    "resistor": "resistor",
}
_AMBIENT_C = 15.0


def read_gaslib(path: Path) -> Network:
    """Read a .net file, with the drive power from a .cs file of the same name beside it."""
    stations = path.with_suffix(".cs")
    with located(stations):
        power_mw = _station_power_mw(parse(stations)) if stations.exists() else {}
    with located(path):
        root = parse(path)
        nodes, links = root.findall("nodes/*"), root.findall("connections/*")
        if not nodes or not links:
            raise InputError("it has no GasLib nodes and connections")
        return Network(
            pd.DataFrame([_node(element) for element in nodes]),
            pd.DataFrame([_link(element, power_mw) for element in links]),
            _mean_gas([element for element in nodes if element.tag == "source"]),
        )


def _identity(element: Element) -> dict[str, Any]:
    if element.tag not in _KINDS:
        raise InputError(f"{element.get('id')}: cannot model a '{element.tag}'")
    return {"id": element.get("id"), "kind": _KINDS[element.tag]}


def _limit(element: Element, ours: str, *theirs: str) -> dict[str, float]:
    """The lowest of the pressures `theirs`, in the column of `ours` that has its unit."""
    given = [pressure(element, child) for name in theirs for child in element.findall(name)]
    if not given:
        return {}
    bar, is_gauge = min(given)
    return {f"{ours}_barg": bar - ATMOSPHERE_BAR} if is_gauge else {f"{ours}_bar": bar}


def _node(element: Element) -> dict[str, Any]:
    is_source = element.tag == "source"
    return (
        _identity(element)
        | _limit(element, "min_pressure", "pressureMin")
        | _limit(element, "max_pressure", "pressureMax")
        | {
            "elevation_m": value(element, "height", METRES),
            "max_supply_nm3_s": value(element, "flowMax", NM3_S) if is_source else math.nan,
            "x": element.get("x"),
            "y": element.get("y"),
        }
    )


def _link(element: Element, power_mw: dict[str | None, float]) -> dict[str, Any]:
    link: dict[str, Any] = _identity(element) | {
        "from": element.get("from"),
        "to": element.get("to"),
        "length_m": value(element, "length", METRES),
        "diameter_m": value(element, "diameter", METRES),
        "roughness_m": value(element, "roughness", METRES),
        "drag_factor": value(element, "dragFactor"),
        "pressure_loss_bar": value(element, "pressureLoss", BAR_DIFFERENCE),
        "capacity_nm3_s": value(element, "flowMax", NM3_S),
    }
    if link["kind"] in ("compressor", "regulator"):
        link |= _limit(element, "max_outlet_pressure", "pressureOutMax", "pressureSet")
    else:
        link |= _limit(element, "max_pressure", "pressureMax")
        backwards_nm3_s = -value(element, "flowMin", NM3_S)
        link["capacity_nm3_s"] = max(link["capacity_nm3_s"], backwards_nm3_s)
    if link["kind"] == "compressor":
        link |= _limit(element, "min_inlet_pressure", "pressureInMin")
        link["bypass"] = float(element.get("internalBypassRequired", "1") in ("1", "true"))
        link["max_power_mw"] = power_mw.get(element.get("id"), math.nan)
    return link


def _mean_gas(sources: list[Element]) -> Gas:
    def mean(name: str, family: Family = AS_GIVEN) -> float | None:
        given = [value(s, name, family) for s in sources if s.find(name) is not None]
        return sum(given) / len(given) if given else None

    return Gas.from_settings(
        {
            "temperature_c": mean("gasTemperature", CELSIUS),
            "molar_mass_g_mol": mean("molarMass"),
            "normal_density_kg_m3": mean("normDensity"),
            "calorific_value_mj_nm3": mean("calorificValue") or None,
        }
    )


def _station_power_mw(root: Element) -> dict[str | None, float]:
    """Each station's drives together, each at the best speed of the machine that it turns."""
    power_mw = {}
    for station in root.findall("compressorStation"):
        machines = {machine.get("drive"): machine for machine in station.findall("compressors/*")}
        drives = [drive for drive in station.findall("drives/*") if drive.get("id") in machines]
        total_kw = sum(_drive_power_kw(drive, machines[drive.get("id")]) for drive in drives)
        power_mw[station.get("id")] = total_kw / 1e3 if total_kw > 0 else math.nan
    return power_mw


def _drive_power_kw(drive: Element, machine: Element) -> float:
    """GasLib's fit is quadratic in speed, and for turbines also in ambient temperature."""
    fit = np.nan_to_num([value(drive, f"power_fun_coeff_{i}") for i in range(1, 10)])
    speeds = np.linspace(value(machine, "speedMin"), value(machine, "speedMax"), 20)
    ambient = np.full_like(speeds, _AMBIENT_C)
    return float(np.polynomial.polynomial.polyval2d(ambient, speeds, fit.reshape(3, 3)).max())
