"""What a nomination asks of a network, and how far a steady state is from that."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.violations import list_violations
from gaszoo.errors import InputError, located, name_some
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.schema import LINKS
from gaszoo.scenarios.nomination_table import at_nodes

_SIZES = ["length_km", "diameter_mm", "drag_factor", "pressure_loss_bar"]
_SAME_SHARE = 1e-3
_ROUNDING_SHARE = 1e-7


class Nominated(NamedTuple):
    """Flows are per terminal, and negative where gas leaves. The pressures are per node.

    Args:
        inflow_kg_s: As nominated, and 0 where nothing is.
        balanced_kg_s: The same, with the sources of each connected part making up what is taken.
        is_free: The sources with no nomination, where they are needed for that.
        blank_users: The ids of the users with no nomination.
    """

    network: Network
    inflow_kg_s: np.ndarray
    balanced_kg_s: np.ndarray
    is_free: np.ndarray
    min_bar: np.ndarray
    max_bar: np.ndarray
    blank_users: np.ndarray

    @classmethod
    def of(cls, network: Network, nomination: pd.DataFrame) -> "Nominated":
        """From a user's table, or one that `read_nomination` returns."""
        table = at_nodes(network, nomination)
        min_bar = table["min_pressure_bar"].to_numpy()
        max_bar = table["max_pressure_bar"].to_numpy()
        if (is_crossed := min_bar > max_bar).any():
            crossed = name_some(network.node["id"][is_crossed])
            raise InputError(f"{crossed}: the least pressure is above the most")
        layout = layout_of(network)
        given_kg_s = table["inflow_kg_s"].to_numpy()[layout.terminals]
        balanced_kg_s, is_free = _balanced(network, given_kg_s)
        blank_users = layout.terminal_ids[np.isnan(given_kg_s) & (layout.terminal_sign < 0)]
        inflow_kg_s = np.nan_to_num(given_kg_s)
        return cls(network, inflow_kg_s, balanced_kg_s, is_free, min_bar, max_bar, blank_users)

    def changes(self, state: np.ndarray) -> pd.DataFrame:
        """Per source and user: what it was to inject or take, and what it does in this state."""
        layout = layout_of(self.network)
        table = pd.DataFrame(
            {
                "kind": self.network.node["kind"][layout.terminals],
                "nominated_kg_s": layout.terminal_sign * self.inflow_kg_s,
                "planned_kg_s": layout.terminal_sign * state[layout.terminal_flow] + 0.0,  # no -0
            },
            pd.Index(layout.terminal_ids, name="element"),
        )
        table.loc[self.is_free, "nominated_kg_s"] = np.nan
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


def _balanced(network: Network, given_kg_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sources with a blank give what is missing. Without one, the others' supplies are scaled."""
    layout = layout_of(network)
    part = network.components(np.arange(len(network.link)))[layout.terminals]
    inflow = np.nan_to_num(given_kg_s)
    is_free = np.zeros(len(inflow), bool)
    for label in np.unique(part):
        is_source = (part == label) & (layout.terminal_sign > 0)
        is_blank = is_source & np.isnan(given_kg_s)
        is_giving = is_source & (inflow > 0)
        missing_kg_s = -inflow[part == label].sum()
        supply_kg_s = inflow[is_giving].sum()
        if is_blank.any() and missing_kg_s > _SAME_SHARE * supply_kg_s:
            is_free |= is_blank
            inflow[is_blank] = missing_kg_s / is_blank.sum()
        elif is_giving.any():
            inflow[is_giving] *= max(1 + missing_kg_s / supply_kg_s, 0)
    return inflow, is_free


def _taken_kg_s(changes: pd.DataFrame) -> tuple[float, float]:
    """What users were to take, and what they do. Those that give gas back are left out."""
    takers = changes[(changes["kind"] == "user") & (changes["nominated_kg_s"] > 0)]
    return takers["nominated_kg_s"].sum(), takers["planned_kg_s"].sum()


def delivered_share(changes: pd.DataFrame) -> float:
    """Exactly 1 if users get what they nominated."""
    nominated_kg_s, planned_kg_s = _taken_kg_s(changes)
    is_all = planned_kg_s >= (1 - _ROUNDING_SHARE) * nominated_kg_s
    return 1.0 if is_all else float(planned_kg_s / nominated_kg_s)


def describe_changes(changes: pd.DataFrame, fuel_kg_s: float) -> list[str]:
    """Sentences on the users' total, on those who are cut, and on the flows that changed most."""
    nominated_kg_s, planned_kg_s = _taken_kg_s(changes)
    noticeable_kg_s = _SAME_SHARE * changes["nominated_kg_s"].abs() + 1e-6 * nominated_kg_s
    is_fuel = (changes["kind"] == "source") & changes["change_kg_s"].between(0, 1.001 * fuel_kg_s)
    changed = changes[changes["change_kg_s"].abs() > noticeable_kg_s + 1e-9]
    if is_fuel[changed.index].all():
        but = ", but for fuel" if len(changed) else ""
        return [f"Every flow is as nominated{but}: users get {planned_kg_s:.4g} kg/s."]
    scale = delivered_share(changes)
    most = (
        f"{row.Index} from {row.nominated_kg_s:.4g} to {row.planned_kg_s:.4g} kg/s"
        for row in changed.itertuples()
    )
    notes = [
        f"Users get {planned_kg_s:.5g} of the {nominated_kg_s:.5g} kg/s nominated "
        f"({scale - 1:+.1%}). Changed: {name_some(most)}."
    ]
    cut = changed[(changed["kind"] == "user") & (changed["nominated_kg_s"] > 0)]
    if len(cut):
        share = cut["planned_kg_s"] / cut["nominated_kg_s"]
        total = f"{scale:.0%}" if scale < 0.95 else f"{scale:.2%}"
        notes.insert(
            0,
            f"Users' gas is scaled to {total} of the nomination in all. Users cut: {len(cut)}, "
            f"{share.idxmin()} most, to {share.min():.0%}.",
        )
    return notes
