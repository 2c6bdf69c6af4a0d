"""A nomination as a user's table: a row per node, or one row of a schedule's columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from gaszoo.elements.attributes import MAX_PRESSURE, MIN_PRESSURE
from gaszoo.elements.kind import Attribute
from gaszoo.errors import InputError, name_some, suggest
from gaszoo.network.conform import Conformed, conform
from gaszoo.network.network import Network
from gaszoo.network.schema import NODES, Schema, plain_name
from gaszoo.tables import units
from gaszoo.tables.cells import read_cells
from gaszoo.tables.io import read_table, unquote

_ID_NAMES = ("id", "node", "node_id", "element", "point", "name")
_GAUGE_MARKS = {"min_pressure_bar": "min_is_gauge", "max_pressure_bar": "max_is_gauge"}
_FLOWS = (
    Attribute("inflow", "kg_s", units.FLOW, advice="only sources and users are nominated"),
    Attribute(
        "flow",
        "kg_s",
        units.FLOW,
        advice="only sources and users are nominated",
        synonyms=("nomination", "nominated", "nominated_flow", "quantity"),
    ),
    Attribute(
        "supply", "kg_s", units.FLOW, advice="only a source has one", synonyms=("injection",)
    ),
    Attribute(
        "demand", "kg_s", units.FLOW, advice="only a user has one", synonyms=("offtake", "outflow")
    ),
)
_SCHEMA = Schema(
    labels=("id", "kind"),
    kinds=NODES.kinds,
    attributes=(*_FLOWS, MIN_PRESSURE, MAX_PRESSURE),
    acts_on={
        "inflow_kg_s": ("source", "user"),
        "flow_kg_s": ("source", "user"),
        "supply_kg_s": ("source",),
        "demand_kg_s": ("user",),
        "min_pressure_bar": NODES.kinds,
        "max_pressure_bar": NODES.kinds,
    },
)


def read_nomination_cells(path: Path) -> pd.DataFrame:
    """The cells of a CSV file or workbook, as text."""
    if path.suffix.lower() == ".parquet":
        return read_table(path)

    def is_header(row: list[str], _: list[str]) -> bool:
        names = [plain_name(cell) for cell in row]
        is_per_node = sum(map(bool, names)) > 1 and any(name in _ID_NAMES for name in names)
        return is_per_node or any(".demand" in name or ".supply" in name for name in names)

    return read_cells(path, is_header)


def at_nodes(network: Network, table: pd.DataFrame) -> pd.DataFrame:
    """Per node: `inflow_kg_s` and absolute pressure limits, blank where none is given."""
    per_node = _row_per_node(table)
    nodes = pd.Index(network.node["id"]).get_indexer(pd.Index(per_node["id"]))
    is_unknown = (nodes < 0) & (per_node["id"] != "")
    if is_unknown.any():
        unknown = per_node["id"][is_unknown]
        raise InputError(
            f"{name_some(unknown)}: nominated, but not a source or user."
            + suggest(unknown.iloc[0], network.node["id"])
        )
    marks = per_node.reindex(columns=list(_GAUGE_MARKS.values()))
    per_node = per_node.drop(columns=["kind", *marks.columns], errors="ignore")
    per_node["kind"] = network.node["kind"][nodes]
    per_node.attrs = table.attrs
    given = conform(per_node, _SCHEMA, network.gas)

    found = {"inflow_kg_s": _inflow_kg_s(given)}
    thinner_bar = network.air_bar[nodes] - units.ATMOSPHERE_BAR
    for limit, mark in _GAUGE_MARKS.items():
        is_marked = marks[mark].astype(str).str.lower().isin(["true", "1", "1.0"]).to_numpy()
        found[limit] = given.columns[limit] + thinner_bar * (given.is_gauge[limit] | is_marked)
    return pd.DataFrame(found, nodes).reindex(range(len(network.node)))


def _row_per_node(table: pd.DataFrame) -> pd.DataFrame:
    """With plain headers, and the nodes in a column `id`."""
    if not table.columns.is_unique:
        raise InputError("two columns have the same name")
    headers = [plain_name(header) for header in table.columns]
    if id_name := next((name for name in _ID_NAMES if name in headers), None):
        table = table.set_axis(["id" if name == id_name else name for name in headers], axis=1)
    elif any("." in header for header in headers):
        table = _from_one_row(table)
    elif table.index.name == "line" or isinstance(table.index, pd.RangeIndex):
        raise InputError(f"column id is missing; found {name_some(table, 12)}")
    else:
        table = table.set_axis(headers, axis=1).rename_axis("id").reset_index()
    return table.assign(id=[unquote(str(cell).strip()) for cell in table["id"]])


def _from_one_row(table: pd.DataFrame) -> pd.DataFrame:
    """From columns such as `town.demand_kg_s`."""
    table = table.loc[:, ["." in str(header) for header in table.columns]]
    rows = len(table.drop_duplicates())
    if rows != 1:
        raise InputError(f"it has {rows} different rows, but a nomination is one steady day")
    cells: dict[str, dict[str, object]] = {}
    for header, cell in table.iloc[0].items():
        element, _, quantity = str(header).rpartition(".")
        cells.setdefault(element, {"id": element})[plain_name(quantity)] = cell
    return pd.DataFrame(list(cells.values()))


def _inflow_kg_s(given: Conformed) -> np.ndarray:
    columns = given.columns
    flows = np.array([columns[flow.column] for flow in _FLOWS])
    is_given = ~np.isnan(flows)
    if not is_given.any():
        raise InputError("it needs a column of flows with their unit, such as flow_kg_s")
    if (is_endless := np.isinf(flows).any(axis=0)).any():
        raise InputError(f"the flow of {name_some(columns['id'][is_endless])} is infinite")
    is_user = columns["kind"] == "user"
    inflow, flow, supply, demand = flows
    if (inflow[is_user] > 0).any() and not (inflow < 0).any():
        raise InputError("inflow is negative at users, and none is; name the column flow instead")
    # Tables give what users take either as it is, or all with a minus.
    is_signed = not (flow[is_user] > 0).any()
    if (demand < 0).any() and not (demand > 0).any():
        raise InputError("every demand is negative; give what users take as a positive number")
    inflows = np.array([inflow, np.where(is_user & (not is_signed), -flow, flow), supply, -demand])
    is_twice = (np.nan_to_num(inflows) != 0).sum(axis=0) > 1
    if is_twice.any():
        raise InputError(f"{name_some(columns['id'][is_twice])} has a flow in two columns")
    return np.where(is_given.any(axis=0), np.nansum(inflows, axis=0), np.nan)
