"""A network being put together from another program's file."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.network.gas import Gas
from gaszoo.network.network import Network

START = pd.Timestamp("2026-01-05", tz="UTC")


class Imported(NamedTuple):
    """`schedule` has the commands that the file holds, if it holds any."""

    network: Network
    schedule: pd.DataFrame | None = None


class Draft:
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

    def terminal(self, junction: str, command: str, value: Any) -> dict[str, Any]:
        """Make a junction a source or user. Flows add up, and a second role gets a node of its
        own.
        """
        role, name = command.partition("_")[0].replace("set", "pressure"), junction
        if (
            self.known(junction)["kind"] != "junction"
            and f"{junction}.{command}" not in self.commands
        ):
            name = f"{junction}_{role}"
            if name not in self.nodes:
                self.link(f"{name}_link", "short_pipe", junction, self.node_beside(junction, name))
        self.nodes[name]["kind"] = "user" if role == "demand" else "source"
        earlier = 0 if role == "pressure" else self.commands.get(f"{name}.{command}", 0)
        self.commands[f"{name}.{command}"] = earlier + value
        return self.nodes[name]

    def finish(self, gas: Gas, seconds: np.ndarray | None = None) -> Imported:
        network = Network(pd.DataFrame(self.nodes.values()), pd.DataFrame(self.links), gas)
        index = pd.DatetimeIndex(
            START + pd.to_timedelta([0] if seconds is None else seconds, "s"), name="time"
        )
        return Imported(
            network, pd.DataFrame(self.commands, index, dtype=float) if self.commands else None
        )


def left_out(what: str, names: list[Any]) -> None:
    if names:
        warnings.warn(f"left out, as {what}: {name_some(names)}", stacklevel=2)
