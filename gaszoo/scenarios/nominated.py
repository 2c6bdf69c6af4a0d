"""What a nomination asks of a network, and how far a steady state is from that."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.violations import list_violations
from gaszoo.errors import InputError, located, name_some, suggest
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.schema import LINKS
from gaszoo.tables.units import ATMOSPHERE_BAR

_FLOWS = ["inflow_nm3_s", "inflow_mw"]
_COLUMNS = [*_FLOWS, "min_pressure_bar", "max_pressure_bar", "min_is_gauge", "max_is_gauge"]
_SIZES = ["length_km", "diameter_mm", "drag_factor", "pressure_loss_bar"]
_SAME_SHARE = 1e-3


class Nominated(NamedTuple):
    """`inflow_kg_s` is per terminal and negative at users. The pressures are per node."""

    network: Network
    inflow_kg_s: np.ndarray
    min_bar: np.ndarray
    max_bar: np.ndarray

    @classmethod
    def of(cls, network: Network, nomination: pd.DataFrame) -> "Nominated":
        """From a table such as `read_nomination` returns."""
        layout = layout_of(network)
        for column in map(str, nomination.columns.difference(_COLUMNS)):
            if nearest := suggest(column, _COLUMNS):
                raise InputError(f"the nomination has an unknown column '{column}'.{nearest}")
        if nomination.columns.intersection(_FLOWS).empty:
            raise InputError(f"the nomination needs a column {' or '.join(_FLOWS)}")
        table = nomination.reindex(columns=_COLUMNS).astype(float)
        inflow = table["inflow_nm3_s"].fillna(0) * network.gas.reference_density_kg_m3("nm3")
        inflow += table["inflow_mw"].fillna(0) / network.gas.gross_mj_kg
        is_node = table.index.isin(network.node["id"])
        is_misplaced = ~is_node | ((inflow != 0) & ~table.index.isin(layout.terminal_ids))
        if is_misplaced.any():
            unknown = name_some(table.index[is_misplaced])
            raise InputError(f"{unknown}: nominated, but not a source or user")
        at_nodes = table.reindex(network.node["id"])
        thinner_bar = network.air_bar - ATMOSPHERE_BAR
        min_bar, max_bar = (
            at_nodes[f"{side}_pressure_bar"] + thinner_bar * (at_nodes[f"{side}_is_gauge"] == 1)
            for side in ("min", "max")
        )
        inflow_kg_s = inflow.reindex(layout.terminal_ids, fill_value=0.0).to_numpy()
        return cls(network, inflow_kg_s, min_bar.to_numpy(), max_bar.to_numpy())

    def changes(self, state: np.ndarray) -> pd.DataFrame:
        """Per source and user: what it was to inject or take, and what it does in this state."""
        layout = layout_of(self.network)
        table = pd.DataFrame(
            {
                "kind": self.network.node["kind"][layout.terminals],
                "nominated_kg_s": layout.terminal_sign * self.inflow_kg_s,
                "planned_kg_s": layout.terminal_sign * state[layout.terminal_flow],
            },
            pd.Index(layout.terminal_ids, name="element"),
        )
        table["change_kg_s"] = table["planned_kg_s"] - table["nominated_kg_s"]
        return table.sort_values("change_kg_s", key=np.abs, ascending=False, kind="stable")

    def violations(self, commands: Commands, state: np.ndarray, time: pd.Index) -> pd.DataFrame:
        """The network's limits that this state crosses, and the nomination's own bounds."""
        network = self.network
        found = [list_violations(network, commands, state[None], time)]
        if not np.isnan([self.min_bar, self.max_bar]).all():
            nodes = network.nodes[["id", "kind"]]
            nodes = nodes.assign(min_pressure_bar=self.min_bar, max_pressure_bar=self.max_bar)
            links = network.links.filter([*LINKS.labels, *_SIZES])
            with located("the nomination"):
                as_nominated = network.replace(nodes, links)
            found.append(list_violations(as_nominated, commands, state[None], time))
        both = pd.concat([table for table in found if len(table)] or found[:1])
        both["excess"] = (both["worst"] / both["limit"].clip(lower=1e-9) - 1).abs()
        worst_first = both.sort_values("excess", ascending=False, kind="stable")
        once = worst_first.drop_duplicates(["element", "kind"])
        return once.drop(columns="excess").reset_index(drop=True)


def describe_changes(changes: pd.DataFrame) -> str:
    """One sentence on the users' total, and one on the flows that changed most."""
    users = changes[changes["kind"] == "user"]
    nominated_kg_s = users["nominated_kg_s"].sum()
    planned_kg_s = users["planned_kg_s"].sum()
    noticeable_kg_s = _SAME_SHARE * changes["nominated_kg_s"].abs() + 1e-6 * abs(nominated_kg_s)
    changed = changes[changes["change_kg_s"].abs() > noticeable_kg_s + 1e-9]
    if changed.empty:
        return f"Every flow is as nominated: users get {planned_kg_s:.4g} kg/s."
    share = planned_kg_s / nominated_kg_s - 1 if nominated_kg_s else 0.0
    most = (
        f"{row.Index} from {row.nominated_kg_s:.4g} to {row.planned_kg_s:.4g} kg/s"
        for row in changed.itertuples()
    )
    return (
        f"Users get {planned_kg_s:.4g} of the {nominated_kg_s:.4g} kg/s nominated ({share:+.1%}). "
        f"Changed: {name_some(most)}."
    )
