"""Compressors as levers.

The optimiser moves their ratios, for which "never lower the pressure" is a plain bound. The
schedule gets the outlet pressures that those ratios led to, unless the plan sets ratios too.
"""

import numpy as np

from gaszoo.elements.kind import PRESSURE, RATIO
from gaszoo.estimation.faults import Form
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.faults import sizes_of
from gaszoo.operations.dispatch.levers import Levers, Setting, just_inside, roughness
from gaszoo.operations.dispatch.limits import Point

# No station does more.
_HIGHEST_RATIO = 4.0
_BELOW_OUTLET = 0.998
_OVERREACH = 1000.0


class Compressors(Levers):
    """One lever a station: units side by side share a ratio, and so share the flow.

    Attributes:
        units: Those that are moved, by their numbers among the compressors.
        station: Per unit, its lever.
        inlets: Per unit, its node.
        outlets: Likewise.
        flows: Per unit, its place in a row of states.
        has_bypass: Per unit.
        is_shorted: [knots, units]: whether open valves join its two sides, so that it cannot run.
    """

    def __init__(self, checker: Checker, units: np.ndarray) -> None:
        super().__init__(checker)
        network = checker.network
        layout = layout_of(network)
        links = layout.devices[units]
        self.units = units
        self.actuators = len(layout.terminals) + units
        self.inlets = network.link_from[links]
        self.outlets = network.link_to[links]
        self.flows = layout.device_flow.start + units
        self.has_bypass = network.link["bypass"][links] != 0
        on = self._at_knots.on
        self.is_shorted = _are_shorted(network, units, on)

        point = _points(network, np.logical_and.reduce(on))
        sides = np.column_stack([point[self.inlets], point[self.outlets]])
        stations, self.station = np.unique(sides, axis=0, return_inverse=True)
        self._members = np.eye(len(stations))[self.station]
        # Stations that held one header at one pressure would share its flow evenly.
        shares_header = np.bincount(stations[:, 1])[sides[:, 1]] > 1
        given = self._at_knots.setpoints[1:, self.actuators]
        has_pressure = ~np.isnan(given[..., PRESSURE]).all(axis=0)
        has_ratio = ~np.isnan(given[..., RATIO]).all(axis=0)
        self._by_ratio = shares_header | (has_ratio & ~has_pressure)

        # A unit that has been found too weak is asked for no more than it has shown.
        self._ceiling_bar = sizes_of(checker.request, Form.CEILING)[self.actuators, PRESSURE]
        reachable = sizes_of(checker.request, Form.RATIO)[self.actuators, PRESSURE]
        highest = np.fmin(network.link["max_ratio"][links], reachable)
        self._highest = np.nan_to_num(highest, nan=_HIGHEST_RATIO).clip(1, _HIGHEST_RATIO)
        ratios = self.ratios(checker.planned.states[checker.timeline.knot_samples])
        was_on = np.vstack([on[:1], on[:-1]])[:, units]
        self.planned = self.by_station(np.where(was_on, ratios, 1.0).clip(min=1))

    def ratios(self, states: np.ndarray) -> np.ndarray:
        """[rows, units]"""
        return states[:, self.outlets] / states[:, self.inlets]

    def by_station(self, by_unit: np.ndarray) -> np.ndarray:
        """[rows, stations]: the greatest among each one's units."""
        greatest = np.zeros((self._members.shape[1], len(by_unit)), by_unit.dtype)
        np.maximum.at(greatest, self.station, by_unit.T)
        return np.ascontiguousarray(greatest.T)

    def bounds(self, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A unit that starts from its bypass does so at a ratio of 1."""
        running = on[:, self.units] & ~self.is_shorted
        may_raise = np.vstack([running[:1], running[:-1]]) | (running & ~self.has_bypass)
        may_raise &= ~self.is_shorted
        high = self.by_station(np.where(may_raise, self._highest, 1.0))
        return np.ones_like(high), high

    def apply(self, values: np.ndarray, setpoints: np.ndarray) -> None:
        setpoints[:, self.actuators, PRESSURE] = self._ceiling_bar
        setpoints[:, self.actuators, RATIO] = values[:, self.station]

    def pull_back(self, by_setpoints: np.ndarray) -> np.ndarray:
        return by_setpoints[:, self.actuators, RATIO] @ self._members

    def cost(self, values: np.ndarray, point: Point, by: Point) -> tuple[float, np.ndarray]:
        """Of rough outlet pressures, and of a ratio that is asked for and not reached.

        Such a ratio packs the pipes early in its step, where the coarse cost does not see it.
        """
        inlet_bar = point.states[:, self.inlets]
        outlet_bar = point.states[:, self.outlets]
        cost, by_share = roughness(outlet_bar / outlet_bar[0], self._timeline.spans_h)
        ratios = outlet_bar / inlet_bar
        was_on = np.roll(point.on[:, self.units], 1, axis=0)
        was_on[0] = False
        missed = was_on * (values[:, self.station] - ratios).clip(min=0)
        by_ratio = -_OVERREACH * missed
        np.add.at(by.states.T, self.outlets, (by_share / outlet_bar[0] + by_ratio / inlet_bar).T)
        np.add.at(by.states.T, self.inlets, (-by_ratio * ratios / inlet_bar).T)
        return cost + _OVERREACH * float((missed**2).sum()) / 2, -by_ratio @ self._members

    def reached(self, values: np.ndarray, point: Point) -> np.ndarray:
        return just_inside(values, self.by_station(self.ratios(point.states).clip(min=1)))

    def setting(self, values: np.ndarray, point: Point) -> Setting:
        ratios = values[:, self.station]
        outlet_bar = point.states[:, self.outlets]
        # A unit that passes nothing is set a little below its outlet, or it would top that up.
        asked_bar = np.maximum(ratios * point.states[:, self.inlets], _BELOW_OUTLET * outlet_bar)
        held = np.where(self._by_ratio, ratios, np.minimum(asked_bar, outlet_bar))
        return self._setting_of(np.where(self._by_ratio, RATIO, PRESSURE), held)


def _points(network: Network, on: np.ndarray) -> np.ndarray:
    """A label per node, shared by those that open valves and short pipes join."""
    layout = layout_of(network)
    return network.components(layout.devices[layout.joints][on[layout.joints]])


def _are_shorted(network: Network, units: np.ndarray, on: np.ndarray) -> np.ndarray:
    layout = layout_of(network)
    links = layout.devices[units]
    shorted = np.zeros((len(on), len(units)), bool)
    for row, switches in enumerate(on):
        if row == 0 or (switches != on[row - 1]).any():
            point = _points(network, switches)
        shorted[row] = point[network.link_from[links]] == point[network.link_to[links]]
    return shorted
