"""GasLib's compressor stations (.cs), as our tables of units and configurations."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.formats.gaslib_xml import Family, value
from gaszoo.tables.units import Unit

_CUBIC_METRES: Family = dict.fromkeys((None, "m_cube"), Unit(1))
_TORQUE_KNM: Family = dict.fromkeys((None, "knm"), Unit(1))
_MAP_FITS = {
    "head_fit": ("n_isoline", 9),
    "efficiency_fit": ("eta_ad_isoline", 9),
    "surge_fit": ("surgeline", 3),
    "choke_fit": ("chokeline", 3),
}
_GAS_DRIVES = ("gasTurbine", "gasDrivenMotor")


def station_tables(root: Element, fuel_nodes: Mapping[Any, str]) -> dict[str, pd.DataFrame]:
    """`fuel_nodes` is by the id of each station of the network."""
    stations = root.findall("compressorStation")
    uses = Counter(
        unit.get("id") for station in stations for unit in station.findall("compressors/*")
    )
    units = []
    members = []
    for station in stations:
        name = station.get("id")
        drives = {drive.get("id"): drive for drive in station.findall("drives/*")}
        # A unit's id need only be unique within its station.
        ids = {id: id if uses[id] == 1 else f"{name}_{id}" for id in uses}
        for unit in station.findall("compressors/*"):
            if unit.get("drive") not in drives:
                raise InputError(f"{name} has no drive {unit.get('drive')} for {unit.get('id')}")
            identity = {
                "id": ids[unit.get("id")],
                "station": name,
                "fuel_node": fuel_nodes.get(name),
            }
            units.append(identity | _machine(unit) | _drive(drives[unit.get("drive")]))
        for number, configuration in enumerate(station.findall("configurations/*"), 1):
            for order, stage in enumerate(configuration.findall("stage"), 1):
                place = {
                    "station": name,
                    "configuration": configuration.get("confId", str(number)),
                    "stage": stage.get("stageNr", order),
                }
                members += [place | {"unit": ids.get(u.get("id"), u.get("id"))} for u in stage]
    return {"units": pd.DataFrame(units), "configurations": pd.DataFrame(members)}


def _coefficients(element: Element, prefix: str, count: int) -> list[float]:
    found = [value(element, f"{prefix}_coeff_{number}") for number in range(1, count + 1)]
    if np.isnan(found).any():
        raise InputError(f"{element.get('id')} lacks {prefix}_coeff_{np.isnan(found).argmax() + 1}")
    return found


def _as_text(coefficients: list[float]) -> str:
    return " ".join(map(repr, coefficients))


def _machine(unit: Element) -> dict[str, Any]:
    speeds = {"min_speed_rpm": value(unit, "speedMin"), "max_speed_rpm": value(unit, "speedMax")}
    if unit.tag != "pistonCompressor":
        fits = {ours: _as_text(_coefficients(unit, *theirs)) for ours, theirs in _MAP_FITS.items()}
        return speeds | fits
    return speeds | {
        "swept_volume_m3": value(unit, "operatingVolume", _CUBIC_METRES),
        "max_torque_knm": value(unit, "maximalTorque", _TORQUE_KNM) or math.nan,
        "max_ratio": value(unit, "maximalCompressionRatio") or math.nan,
        "efficiency": value(unit, "adiabaticEfficiency"),
        "unloads_to": value(unit, "additionalReductionVolFlow") or math.nan,
    }


def _drive(drive: Element) -> dict[str, str]:
    """Three coefficients of power are by speed alone. A fit of zeros states no limit."""
    fits = {}
    count = sum(child.tag.startswith("power_fun_coeff_") for child in drive)
    power_kw = _coefficients(drive, "power_fun", 9 if count > 3 else 3) if count else []
    if any(power_kw):
        fits["power_fit"] = _as_text(power_kw + [0.0] * (9 - len(power_kw)))
    if drive.tag in _GAS_DRIVES:
        fits["fuel_fit"] = _as_text(_coefficients(drive, "energy_rate_fun", 3))
    return fits
