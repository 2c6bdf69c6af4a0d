"""The order of a network's elements in command and state arrays.

Terminals are the sources, then the users. Devices are the links without volume: compressors,
regulators, resistors, valves, short pipes. Actuators are whatever takes a set point: the
terminals, then the compressors and regulators. Joints are the valves and short pipes.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaszoo.elements.catalogue import DEVICES, TERMINALS
from gaszoo.elements.kind import CHANNELS
from gaszoo.network.network import Network


class Commands(NamedTuple):
    seconds: np.ndarray  # [rows]
    setpoints: np.ndarray  # [rows, actuators, channels]
    on: np.ndarray  # [rows, devices]
    leaks: np.ndarray  # [rows, nodes] in kg/s, or `no_leaks`. They hold as switches do.
    # [rows, actuators, channels] as `tracers` has them: what each source sends, and the temperature
    # that each cooler or preheater is set to. NaN leaves it to the network. It ramps.
    sent: np.ndarray = np.zeros((0, 0, 0))
    # [rows, states]: in a blend, whether each flow counts mass, volume or energy. All rows agree.
    counted: np.ndarray = np.zeros((0, 0), np.int8)

    def with_leaks(self, leaks: np.ndarray) -> "Commands":
        """These commands with `leaks` added to their own."""
        if not leaks.size:
            return self
        return self._replace(leaks=self.leaks + leaks if self.leaks.size else leaks)

    def rows(self, which: slice | np.ndarray) -> "Commands":
        return Commands(
            *(np.ascontiguousarray(part[which]) if len(part) else part for part in self)
        )

    def in_force(self) -> "Commands":
        """The set points that each row's states answer to: a change of mode comes just after."""
        before, after = self.setpoints[:-1], self.setpoints[1:]
        reached = np.where(np.isnan(before + after), before, after)
        return self._replace(setpoints=np.concatenate([self.setpoints[:1], reached]))

    def at(self, seconds: np.ndarray) -> "Commands":
        """The commands at other times: set points ramp, switches and control modes hold."""
        last = len(self.seconds) - 1
        before = np.clip(np.searchsorted(self.seconds, seconds + 1e-6) - 1, 0, last)
        after = np.minimum(before + 1, last)
        held = self.rows(before)._replace(seconds=seconds)
        if (self.seconds[before] >= seconds).all():
            return held
        span = np.maximum(self.seconds[after] - self.seconds[before], 1e-9)
        share = np.clip((seconds - self.seconds[before]) / span, 0, 1)[:, None, None]
        setpoints = held.setpoints + share * np.nan_to_num(self.setpoints[after] - held.setpoints)
        sent = held.sent + share * (self.sent[after] - held.sent) if held.sent.size else held.sent
        return held._replace(setpoints=setpoints, sent=sent)


def no_leaks(*rows: int) -> np.ndarray:
    """A sound network's leaks have no columns, and so cost nothing."""
    return np.zeros((*rows, 0))


class Layout:
    """Row numbers into the network's tables, and slices into a row of states."""

    def __init__(self, network: Network) -> None:
        node = network.node
        link = network.link
        self.terminals = node.of_kind(*(kind.name for kind in TERMINALS))
        self.pipes = link.of_kind("pipe")
        self.devices = link.of_kind(*(kind.name for kind in DEVICES))
        self.terminal_ids = node["id"][self.terminals]
        self.device_ids = link["id"][self.devices]

        # By kind, its slice of the terminals or of the devices.
        self.of_kind: dict[str, slice] = {}
        for elements, kinds in ((node, TERMINALS), (link, DEVICES)):
            names = [kind.name for kind in kinds]
            slices = _slices(len(elements.of_kind(name)) for name in names)
            self.of_kind |= dict(zip(names, slices, strict=True))
        self.sources = self.of_kind["source"]
        self.users = self.of_kind["user"]
        self.compressors = self.of_kind["compressor"]
        self.regulators = self.of_kind["regulator"]
        self.valves = self.of_kind["valve"]
        controls = max(self.of_kind[kind.name].stop for kind in DEVICES if kind.setpoints)
        self.actuators = len(self.terminals) + controls
        with_a_law = max(self.of_kind[kind.name].stop for kind in DEVICES if kind.law)
        self.joints = slice(with_a_law, len(self.devices))

        # The sources that are storage sites, and the compressors whose drives burn gas.
        self.storages = np.flatnonzero(node["working_gas_kg"][self.terminals] > 0)
        self.burners, self.fuel_nodes = _burners(network, self.devices[self.compressors])

        pipes = len(self.pipes)
        derived = pipes, len(self.storages), len(self.burners)
        sizes = len(node), pipes, pipes, *derived, len(self.devices), len(self.terminals)
        (
            self.pressure,
            self.inflow,
            self.outflow,
            self.linepack,
            self.inventory,
            self.fuel,
            self.device_flow,
            self.terminal_flow,  # injections, so negative at users
        ) = _slices(sizes)
        # What follows from the other states, and so corrects none of them.
        self.derived = slice(self.linepack.start, self.fuel.stop)
        self.states = self.terminal_flow.stop
        self.terminal_sign = np.where(node["kind"][self.terminals] == "source", 1.0, -1.0)

    def actuators_of(self, devices: slice) -> slice:
        return slice(len(self.terminals) + devices.start, len(self.terminals) + devices.stop)

    def blank_commands(self, seconds: np.ndarray) -> Commands:
        """No set points, and every device on."""
        setpoints = np.full((len(seconds), self.actuators, CHANNELS), np.nan)
        on = np.ones((len(seconds), len(self.devices)), bool)
        return Commands(seconds, setpoints, on, no_leaks(len(seconds)))


def _burners(network: Network, compressors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their numbers among the links `compressors`, and the nodes that they take their fuel from."""
    burns_gas = network.link["heat_rate_kj_kwh"][compressors] > 0
    nodes = network.link_from[compressors].astype(int)
    for number, name in enumerate(network.link["id"][compressors]):
        if station := network.stations.by_id.get(name):
            burns_gas[number] = station.burns_gas
            if station.fuel_node:
                nodes[number] = np.argmax(network.node["id"] == station.fuel_node)
    return np.flatnonzero(burns_gas), nodes[burns_gas]


def _slices(sizes: Iterable[int]) -> list[slice]:
    stops = np.cumsum([0, *sizes]).tolist()
    return [slice(start, stop) for start, stop in pairwise(stops)]


@lru_cache(maxsize=32)
def layout_of(network: Network) -> Layout:
    return Layout(network)
