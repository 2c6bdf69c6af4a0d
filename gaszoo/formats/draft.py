"""A network being put together from another program's file."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.network.gas import Gas
from gaszoo.network.network import Network

START = pd.Timestamp("2026-01-05", tz="UTC")
_ROLES = {"set_pressure_bar": "pressure", "supply_kg_s": "supply", "demand_kg_s": "demand"}
_OPPOSITE = {"supply_kg_s": "demand_kg_s", "demand_kg_s": "supply_kg_s"}


class Imported(NamedTuple):
    """`schedule` has the commands that the file holds, if it holds any."""

    network: Network
    schedule: pd.DataFrame | None = None


class Draft:
    """Rows of nodes and links, and the commands by column name."""

    def __init__(self) -> None:
        self.nodes: dict[str, dict[str, Any]] = {}
        self.links: list[dict[str, Any]] = []
        self.commands: dict[str, Any] = {}

    def node(self, name: str, **attributes: Any) -> None:
        if name in self.nodes:
            raise InputError(f"junction {name} appears twice")
        self.nodes[name] = {"id": name, "kind": "junction"} | attributes

    def node_beside(self, other: str, name: str) -> str:
        self.node(
            name, **{k: v for k, v in self.known(other).items() if k in ("elevation_m", "x", "y")}
        )
        return name

    def known(self, name: str) -> dict[str, Any]:
        if name not in self.nodes:
            raise InputError(f"there is no junction {name}")
        return self.nodes[name]

    def link(self, name: str, kind: str, start: str, end: str, **attributes: Any) -> None:
        self.links.append({"id": name, "kind": kind, "from": start, "to": end} | attributes)

    def terminal(self, junction: str, command: str, value: float) -> dict[str, Any]:
        """Make a junction a source or a user, and return that node.

        Flows add up, a negative demand is a supply, and a second role gets a node of its own.
        """
        if value < 0 and command in _OPPOSITE:
            return self.terminal(junction, _OPPOSITE[command], -value)
        role = _ROLES[command]
        name = junction
        has_role = self.known(junction)["kind"] != "junction"
        if has_role and f"{junction}.{command}" not in self.commands:
            name = f"{junction}_{role}"
            if name not in self.nodes:
                self.link(f"{name}_link", "short_pipe", junction, self.node_beside(junction, name))
        self.nodes[name]["kind"] = "user" if role == "demand" else "source"
        self.commands[f"{name}.{command}"] = self.commands.get(f"{name}.{command}", 0) + value
        return self.nodes[name]

    def storage(self, junction: str, name: str, supply_kg_s: float, **attributes: Any) -> None:
        """A site on a node of its own, beside a junction."""
        self.link(f"{name}_link", "short_pipe", self.node_beside(junction, name), junction)
        self.nodes[name] |= {"kind": "storage"} | attributes
        self.commands[f"{name}.supply_kg_s"] = supply_kg_s

    def finish(self, gas: Gas, seconds: np.ndarray | None = None) -> Imported:
        network = Network(pd.DataFrame(self.nodes.values()), pd.DataFrame(self.links), gas)
        index = pd.DatetimeIndex(
            START + pd.to_timedelta([0] if seconds is None else seconds, "s"), name="time"
        )
        return Imported(
            network, pd.DataFrame(self.commands, index, dtype=float) if self.commands else None
        )


def left_out(what: str, names: list[Any]) -> None:
    """Warn that these parts of a file are not in the network, and why."""
    if names:
        warnings.warn(f"left out, as {what}: {name_some(names)}", stacklevel=2)
