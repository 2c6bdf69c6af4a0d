"""GasLib's XML files: networks (.net), compressor stations (.cs) and nominations (.scn)."""

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pandas as pd
from defusedxml import DefusedXmlException, ElementTree

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike, read_bytes
from gaszoo.network.gas import Gas
from gaszoo.network.network import Network
from gaszoo.tables import units
from gaszoo.tables.units import ZERO_CELSIUS_K, Unit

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
# In each family None is the schema's default unit.
Family = dict[str | None, Unit]
_METRES: Family = {**units.LENGTH, "meter": Unit(1), None: Unit(1)}  # type: ignore[dict-item]
_BAR: Family = {**units.PRESSURE, None: units.PRESSURE["barg"]}  # type: ignore[dict-item]
_AS_GIVEN: Family = dict.fromkeys((None, "kg_per_m_cube", "kg_per_kmol", "per_min"), Unit(1))
_BAR_DIFFERENCE: Family = {None: Unit(1), "bar": Unit(1), "pa": Unit(1e-5)}
_NM3_S: Family = {
    "m_cube_per_s": Unit(1),
    "m_cube_per_hour": Unit(1 / 3600),
    "1000m_cube_per_hour": Unit(1 / 3.6),
    None: Unit(1 / 3.6),
}
_CELSIUS: Family = {
    "celsius": Unit(1),
    "fahrenheit": Unit(5 / 9, -160 / 9),
    "k": Unit(1, -ZERO_CELSIUS_K),
    None: Unit(1, -ZERO_CELSIUS_K),
}
_AMBIENT_C = 15.0


def read_gaslib(path: Path) -> Network:
    """Read a .net file, with the drive power from a .cs file of the same name beside it."""
    stations = path.with_suffix(".cs")
    with located(stations):
        power_mw = _station_power_mw(_parse(stations)) if stations.exists() else {}
    with located(path):
        root = _parse(path)
        nodes, links = root.findall("nodes/*"), root.findall("connections/*")
        if not nodes or not links:
            raise InputError("it has no GasLib nodes and connections")
        return Network(
            pd.DataFrame([_node(element) for element in nodes]),
            pd.DataFrame([_link(element, power_mw) for element in links]),
            _mean_gas([element for element in nodes if element.tag == "source"]),
        )


def read_nomination(path: PathLike) -> pd.DataFrame:
    """Read a .scn file: per node id, `inflow_nm3_s` (negative at exits) and pressure bounds."""
    with located(path):
        nodes = _parse(Path(path)).findall("scenario/node")
        if not nodes:
            raise InputError("it has no GasLib scenario with nodes")
        nomination = pd.DataFrame([_nominated(node) for node in nodes]).set_index("id")
        if not nomination.index.is_unique:
            raise InputError("a node is nominated twice; keep one scenario per file")
        return nomination


def _parse(path: Path) -> Element:
    try:
        root: Element = ElementTree.fromstring(read_bytes(path))
    except (ParseError, DefusedXmlException) as error:
        raise InputError(f"it is not GasLib XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _converted(owner: Element, child: Element, family: Family) -> float:
    spelled = child.get("unit")
    try:
        unit = family[spelled and spelled.lower()]
        return float(child.attrib["value"]) * unit.scale + unit.offset
    except (KeyError, ValueError):
        given = f"'{child.get('value')}' in unit '{spelled}'"
        raise InputError(f"{owner.get('id')}: cannot read {child.tag} {given}") from None


def _value(element: Element, name: str, family: Family = _AS_GIVEN) -> float:
    child = element.find(name)
    return math.nan if child is None else _converted(element, child, family)


def _identity(element: Element) -> dict[str, Any]:
    if element.tag not in _KINDS:
        raise InputError(f"{element.get('id')}: cannot model a '{element.tag}'")
    return {"id": element.get("id"), "kind": _KINDS[element.tag]}


def _node(element: Element) -> dict[str, Any]:
    is_source = element.tag == "source"
    return _identity(element) | {
        "elevation_m": _value(element, "height", _METRES),
        "min_pressure_bar": _value(element, "pressureMin", _BAR),
        "max_pressure_bar": _value(element, "pressureMax", _BAR),
        "max_supply_nm3_s": _value(element, "flowMax", _NM3_S) if is_source else math.nan,
        "x": element.get("x"),
        "y": element.get("y"),
    }


def _link(element: Element, power_mw: dict[str | None, float]) -> dict[str, Any]:
    link = _identity(element) | {
        "from": element.get("from"),
        "to": element.get("to"),
        "length_m": _value(element, "length", _METRES),
        "diameter_m": _value(element, "diameter", _METRES),
        "roughness_m": _value(element, "roughness", _METRES),
        "drag_factor": _value(element, "dragFactor"),
        "pressure_loss_bar": _value(element, "pressureLoss", _BAR_DIFFERENCE),
    }
    if link["kind"] in ("compressor", "regulator"):
        link["capacity_nm3_s"] = _value(element, "flowMax", _NM3_S)
        link["max_outlet_pressure_bar"] = np.fmin(
            _value(element, "pressureOutMax", _BAR), _value(element, "pressureSet", _BAR)
        )
    if link["kind"] == "compressor":
        link["min_inlet_pressure_bar"] = _value(element, "pressureInMin", _BAR)
        link["bypass"] = float(element.get("internalBypassRequired", "1") in ("1", "true"))
        link["max_power_mw"] = power_mw.get(element.get("id"), math.nan)
    return link


def _mean_gas(sources: list[Element]) -> Gas:
    def mean(name: str, family: Family = _AS_GIVEN) -> float | None:
        given = [_value(s, name, family) for s in sources if s.find(name) is not None]
        return sum(given) / len(given) if given else None

    return Gas.from_settings(
        {
            "temperature_c": mean("gasTemperature", _CELSIUS),
            "molar_mass_g_mol": mean("molarMass"),
            "normal_density_kg_m3": mean("normDensity"),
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
    fit = np.nan_to_num([_value(drive, f"power_fun_coeff_{i}") for i in range(1, 10)])
    speeds = np.linspace(_value(machine, "speedMin"), _value(machine, "speedMax"), 20)
    ambient = np.full_like(speeds, _AMBIENT_C)
    return float(np.polynomial.polynomial.polyval2d(ambient, speeds, fit.reshape(3, 3)).max())


def _nominated(node: Element) -> dict[str, Any]:
    flows = [_converted(node, flow, _NM3_S) for flow in node.findall("flow")]
    bounds = {p.get("bound"): _converted(node, p, _BAR) for p in node.findall("pressure")}
    sign = 1.0 if node.get("type") == "entry" else -1.0
    return {
        "id": node.get("id"),
        "inflow_nm3_s": sign * sum(flows) / len(flows) if flows else 0.0,
        "min_pressure_bar": bounds.get("lower", bounds.get("both", math.nan)),
        "max_pressure_bar": bounds.get("upper", bounds.get("both", math.nan)),
    }
