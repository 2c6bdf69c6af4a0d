"""The faults that a network could have, each at a size that is fit for a first trial."""

from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.faults import EVERY_METER, Fault, Form
from gaszoo.estimation.scales import throughput_kg_s
from gaszoo.intake.columns import slots_of
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

_TRIAL_SHARE = 0.01
_JOINT_KM = 0.01
_CEILINGS = 12
_FINER = 0.005


def node_of(network: Network, slot: int) -> int:
    """Where a slot's element is. A link is at its `to` node."""
    if slot == EVERY_METER:
        return 0
    slots = slots_of(network)
    element = slots.meaning[slot][0]
    node = slots.number.get((element, "pressure"))
    return int(network.link_to[network.link["id"] == element][0]) if node is None else node


class Suspects:
    """Those of the network, for a record whose trouble began after row `onset`."""

    def __init__(self, evidence: Evidence, onset: int) -> None:
        self._evidence = evidence
        self._network = evidence.network
        self._layout = layout_of(evidence.network)
        self._slots = slots_of(evidence.network)
        self._rows = slice(max(onset, 0), None)
        found = [*self._leaks(), *self._switches(), *self._set_points()]
        self.faults = [fault for fault, _ in found]
        self._nodes = np.array([node for _, node in found], int)

    def nearest(self, nodes: list[int]) -> list[Fault]:
        """All of them, from the nearest to any of these nodes on."""
        distance_km = dijkstra(self._pipes_km, False, nodes, min_only=True)
        return [self.faults[at] for at in np.argsort(distance_km[self._nodes], kind="stable")]

    def variants(self, fault: Fault) -> list[Fault]:
        """Faults of another form that would look much like this one."""
        if fault.form is Form.LEAK:
            return self._wrong_demands(fault)
        actuator, channel = divmod(fault.slot - self._slots.setpoints.start, CHANNELS)
        compressors = self._layout.actuators_of(self._layout.compressors)
        is_compressor = compressors.start <= actuator < compressors.stop
        if fault.form is Form.OFFSET and is_compressor and channel == PRESSURE and fault.size < 0:
            return self._ceilings(fault, actuator)
        if fault.form in (Form.CEILING, Form.RATIO):
            sizes = fault.size * (1 + _FINER * np.linspace(-1, 1, _CEILINGS))
            return [fault._replace(size=max(size, 1.0)) for size in sizes.tolist()]
        return []

    @cached_property
    def _pipes_km(self) -> coo_array:
        network = self._network
        length_km = np.fmax(network.link["length_km"], _JOINT_KM)
        ends = network.link_from, network.link_to
        return coo_array((length_km, ends), shape=(len(network.node),) * 2).tocsr()

    @cached_property
    def sites(self) -> np.ndarray:
        """Per node, a number that it shares with those that no meter can tell it from."""
        layout = self._layout
        is_joined = np.logical_and.reduce(self._evidence.commands.on[self._rows])
        is_joined[: layout.joints.start] = False
        flows = np.arange(layout.states)[layout.device_flow]
        is_joined &= ~np.isin(flows, self._evidence.meters)
        return self._network.components(layout.devices[is_joined])

    def _leaks(self) -> list[tuple[Fault, int]]:
        size_kg_s = _TRIAL_SHARE * throughput_kg_s(self._evidence)
        # A user's name is the one that people know a site by.
        order = np.argsort(self._network.node["kind"] != "user", kind="stable")
        nodes = order[np.unique(self.sites[order], return_index=True)[1]]
        # Right at a source that holds its pressure, a leak is one with its meter reading high.
        holds = ~np.isnan(self._evidence.commands.setpoints[-1, self._layout.sources, PRESSURE])
        at_source = np.isin(
            self.sites[nodes], self.sites[self._layout.terminals[: len(holds)][holds]]
        )
        nodes = nodes[~at_source] if not at_source.all() else nodes
        return [(Fault(Form.LEAK, node, size_kg_s, 0.0), node) for node in nodes.tolist()]

    def _switches(self) -> list[tuple[Fault, int]]:
        """Only those that would move gas, or stop it."""
        network = self._network
        layout = self._layout
        evidence = self._evidence
        states = evidence.states[self._rows]
        is_on = evidence.commands.on[self._rows][0]
        outlets = network.link_to[layout.devices]
        gap_bar = np.abs(states[:, network.link_from[layout.devices]] - states[:, outlets])
        carried_kg_s = np.abs(states[:, layout.device_flow]).max(axis=0)
        matters = np.where(
            is_on, carried_kg_s > 1e-3 * throughput_kg_s(evidence), gap_bar.max(axis=0) > 1e-3
        )
        # One that has just been switched may not have obeyed.
        matters |= is_on != evidence.commands.on[max(self._rows.start - 2, 0)]
        setpoints = evidence.commands.setpoints[self._rows, layout.actuators_of(layout.compressors)]
        can_run = ~np.isnan(setpoints).all(axis=2).any(axis=0)
        matters[layout.compressors] = np.where(
            is_on[layout.compressors], matters[layout.compressors], can_run
        )
        known = [
            f.slot - self._slots.on.start
            for f in evidence.faults
            if f.form is Form.SWITCH and f.is_open
        ]
        matters[known] = False
        slots = self._slots.on.start + np.flatnonzero(matters)
        return [
            (Fault(Form.SWITCH, slot, float(not on), 0.0), outlet)
            for slot, on, outlet in zip(
                slots.tolist(), is_on[matters], outlets[matters], strict=True
            )
            if slot in self._slots.meaning
        ]

    def _set_points(self) -> list[tuple[Fault, int]]:
        layout = self._layout
        commands = self._evidence.commands
        setpoints = commands.setpoints[self._rows]
        controls = layout.devices[: layout.regulators.stop]
        nodes = np.r_[layout.terminals, self._network.link_to[controls]]
        is_used = ~np.isnan(setpoints).all(axis=0)
        is_used[: len(layout.terminals), FLOW] = False
        is_used[len(layout.terminals) :] &= commands.on[self._rows, : len(controls), None].any(0)
        found = []
        for actuator, channel in np.argwhere(is_used).tolist():
            slot = self._slots.setpoints.start + CHANNELS * actuator + channel
            if slot in self._slots.meaning:
                level = np.nanmean(setpoints[:, actuator, channel])
                fault = Fault(Form.OFFSET, slot, -0.2 * _TRIAL_SHARE * level - 1e-6, 0.0)
                found.append((fault, nodes[actuator]))
        return found

    def _wrong_demands(self, leak: Fault) -> list[Fault]:
        terminals = np.flatnonzero(self.sites[self._layout.terminals] == self.sites[leak.slot])
        injected_kg_s = self._evidence.commands.setpoints[self._rows, terminals, FLOW].mean(axis=0)
        slots = self._slots.setpoints.start + CHANNELS * terminals + FLOW
        return [
            leak._replace(form=Form.DEMAND, slot=slot, size=float(-leak.size / kg_s))
            for slot, kg_s in zip(slots.tolist(), injected_kg_s, strict=True)
            if abs(leak.size) < 1.5 * abs(kg_s)
        ]

    def _ceilings(self, offset: Fault, actuator: int) -> list[Fault]:
        """A range of each of the two limits that would cost about as much pressure."""
        network = self._network
        link = self._layout.devices[actuator - len(self._layout.terminals)]
        states = self._evidence.states[self._rows]
        outlet_bar = states[:, network.link_to[link]]
        inlet_bar = states[:, network.link_from[link]]
        found = []
        for form, per_bar in ((Form.CEILING, 1.0), (Form.RATIO, 1 / inlet_bar)):
            lowest = np.quantile((outlet_bar + 1.3 * offset.size) * per_bar, 0.3)
            highest = np.max((outlet_bar + 0.7 * offset.size) * per_bar)
            limits = np.linspace(max(lowest, 1.0), highest, _CEILINGS)
            found += [offset._replace(form=form, size=float(limit)) for limit in limits]
        return found
