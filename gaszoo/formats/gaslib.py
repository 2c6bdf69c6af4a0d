"""GasLib's networks (.net), with their compressor stations (.cs)."""

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from gaszoo.errors import InputError, located
from gaszoo.formats.draft import left_out
from gaszoo.formats.gaslib_heat import heat_of_link, heat_of_node
from gaszoo.formats.gaslib_stations import station_tables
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
from gaszoo.network.stations import Stations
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


def read_gaslib(path: Path) -> Network:
    """Read a .net file, with the stations' units from a .cs file of the same name beside it."""
    with located(path):
        root = parse(path)
        nodes = root.findall("nodes/*")
        links = root.findall("connections/*")
        if not nodes or not links:
            raise InputError("it has no GasLib nodes and connections")
    stations = _stations(path.with_suffix(".cs"), links)
    with located(path):
        return Network(
            pd.DataFrame([_node(element) for element in nodes]),
            pd.DataFrame([_link(element) for element in links]),
            _mean_gas([element for element in nodes if element.tag == "source"]),
            stations,
        )


def _stations(path: Path, links: list[Element]) -> Stations | None:
    if not path.exists():
        return None
    fuel_nodes = {
        link.attrib["id"]: link.get("fuelGasVertex", "")
        for link in links
        if link.tag == "compressorStation" and "id" in link.attrib
    }
    with located(path):
        stations = Stations(station_tables(parse(path), fuel_nodes))
    left_out("the network lacks them", [name for name in stations.by_id if name not in fuel_nodes])
    return stations.among(fuel_nodes)


def _losses(element: Element) -> dict[str, float]:
    losses = {}
    for ours, theirs in (("inlet", "In"), ("outlet", "Out")):
        losses[f"{ours}_pressure_loss_bar"] = value(
            element, f"pressureLoss{theirs}", BAR_DIFFERENCE
        )
        losses[f"{ours}_drag_factor"] = value(element, f"dragFactor{theirs}")
        losses[f"{ours}_drag_bore_m"] = value(element, f"diameter{theirs}", METRES)
    return losses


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
        | heat_of_node(element)
        | _limit(element, "min_pressure", "pressureMin")
        | _limit(element, "max_pressure", "pressureMax")
        | {
            "elevation_m": value(element, "height", METRES),
            "max_supply_nm3_s": value(element, "flowMax", NM3_S) if is_source else math.nan,
            "x": element.get("x"),
            "y": element.get("y"),
        }
    )


def _link(element: Element) -> dict[str, Any]:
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
    link |= heat_of_link(element)
    if link["kind"] in ("compressor", "regulator"):
        link |= _limit(element, "max_outlet_pressure", "pressureOutMax", "pressureSet")
        link |= _losses(element)
        link["bypass"] = float(element.get("internalBypassRequired", "1") in ("1", "true"))
    else:
        link |= _limit(element, "max_pressure", "pressureMax")
        backwards_nm3_s = -value(element, "flowMin", NM3_S)
        link["capacity_nm3_s"] = max(link["capacity_nm3_s"], backwards_nm3_s)
    if link["kind"] == "compressor":
        link |= _limit(element, "min_inlet_pressure", "pressureInMin")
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
