"""GasLib's nominations (.scn)."""

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike
from gaszoo.formats.draft import left_out
from gaszoo.formats.gaslib_xml import NM3_S, Family, converted, parse, pressure
from gaszoo.tables.units import Unit

# A nomination's default unit of flow is not a network's.
_NM3_S: Family = NM3_S | {None: Unit(1)}
_MEGAWATTS: Family = {
    "MW": Unit(1),
    "kW": Unit(1e-3),
    "W": Unit(1e-6),
    "mW": Unit(1e-9),
    None: Unit(1e-3),
}
_SIGNS = {"entry": 1.0, "exit": -1.0}
_NOT_READ = (
    *("node/calorificValue", "node/normDensity", "node/molarMass", "node/gasTemperature"),
    *("pipe/contractPressureMax", "pipe/physicalPressureMax", "controlValve/pressureSet"),
)


def read_nomination(path: PathLike, flow_unit: str | None = None) -> pd.DataFrame:
    """Read a .scn file, as a row per node id.

    A node has `inflow_nm3_s` or `inflow_mw`, negative at exits. `min_pressure_bar` and
    `max_pressure_bar` are as at sea level where `min_is_gauge` or `max_is_gauge`.

    Args:
        path: The file.
        flow_unit: GasLib's name for the unit of the flows that state none, if it is not m3/s.
    """
    if flow_unit not in _NM3_S:
        raise InputError(f"flow_unit is one of {', '.join(filter(None, _NM3_S))}")
    flow_units = _NM3_S | {None: _NM3_S[flow_unit]}
    with located(path):
        scenarios = parse(Path(path)).findall("scenario")
        if len(scenarios) > 1:
            raise InputError(f"it has {len(scenarios)} scenarios; keep one per file")
        nodes = [node for scenario in scenarios for node in scenario.findall("node")]
        if not nodes:
            raise InputError("it has no GasLib scenario with nodes")
        nodes += scenarios[0].findall("innode")
        rows = [_inflow(node, flow_units) | _bounds(node) for node in nodes]
        nomination = pd.DataFrame(rows).set_index("id")
        if not nomination.index.is_unique:
            raise InputError(f"{nomination.index[nomination.index.duplicated()][0]} appears twice")
    unread = [place for place in _NOT_READ if scenarios[0].find(place) is not None]
    left_out("the network's own values hold", unread)
    stated = [flow.get("unit") for flow in scenarios[0].findall("node/flow")]
    nomination.attrs["lacks_unit"] = flow_unit is None and None in stated
    return nomination


def _inflow(node: Element, flow_units: Family) -> dict[str, Any]:
    """Between a lower and an upper bound, the middle."""
    name = node.get("id")
    if node.tag == "node" and node.get("type") not in _SIGNS:
        raise InputError(f"{name} has type '{node.get('type')}', which is not entry or exit")
    sign = _SIGNS.get(node.get("type", ""), 0.0)
    flows = [converted(node, flow, flow_units) for flow in node.findall("flow")]
    powers = [converted(node, power, _MEGAWATTS) for power in node.findall("power")]
    if flows and powers:
        raise InputError(f"{name} is nominated both as a flow and as a power")
    given = flows or powers or [0.0]
    inflow = {"inflow_mw" if powers else "inflow_nm3_s": sign * sum(given) / len(given)}
    return {"id": name, "inflow_nm3_s": math.nan, "inflow_mw": math.nan} | inflow


def _bounds(node: Element) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for side, bound, stricter in (("min", "lower", max), ("max", "upper", min)):
        children = [p for p in node.findall("pressure") if p.get("bound") in (bound, "both")]
        children += node.findall(f"contractPressure{side.title()}")
        bar, is_gauge = stricter((pressure(node, p) for p in children), default=(math.nan, False))
        found |= {f"{side}_pressure_bar": bar, f"{side}_is_gauge": is_gauge}
    return found
