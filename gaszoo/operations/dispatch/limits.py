"""What a schedule must keep, in the coarse model with gradients and in the fine one to the letter.

An excess is relative, and positive where its limit is crossed.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.operations.dispatch.course import Course
from gaszoo.operations.dispatch.timeline import Timeline

# About how far below zero a squared pressure would have to go to pass the gas that is short.
_PER_SHORTFALL = 0.3


class Point(NamedTuple):
    """A roll of the coarse model, or a gradient by it. Each array has a row per knot."""

    states: np.ndarray
    setpoints: np.ndarray
    on: np.ndarray


class Reading(NamedTuple):
    """A limit along a course. Each is [samples, elements], or broadcasts to that."""

    value: np.ndarray
    bound: np.ndarray
    excess: np.ndarray


class Limit(ABC):
    """One kind of limit, on several elements.

    Attributes:
        kind: What crossing it is called.
        name: What it is called while it is kept.
        unit: Of its readings.
        elements: Their ids.
        margin: The room that the search leaves, in case the state is a little off.
        tolerance: The excess that is only rounding.
        weight: A factor on the penalty for crossing it.
        dearest: The most that the search pays to keep it, per unit of excess. The dearer of two
            limits that conflict is the one that is kept.
        is_stated: False for a guard of our own, which a feasible schedule may cross.
    """

    kind: str
    name: str
    unit: str
    elements: np.ndarray
    margin: float | np.ndarray = 0.0
    tolerance = 1e-6
    weight = 1.0
    dearest = 1e4
    is_stated = True

    @abstractmethod
    def excess(self, point: Point) -> np.ndarray:
        """[steps, elements]"""

    @abstractmethod
    def pull_back(self, point: Point, by_excess: np.ndarray, by: Point) -> None:
        """Add to `by` what a gradient by the excess means for the point."""

    @abstractmethod
    def read(self, course: Course) -> Reading:
        """What the fine simulator shows."""

    def worst_by_step(self, timeline: Timeline, excess: np.ndarray) -> np.ndarray:
        """From the excess of a reading to the counterpart of `excess`."""
        return timeline.worst_by_step(excess)


class StateLimit(Limit):
    """A bound on some of the states, at all times.

    Args:
        slots: Their places in a row.
        bound: For each.
        sign: 1 for an upper bound, and -1 for a lower.
        size: What each one's excess is relative to.
    """

    def __init__(self, slots: np.ndarray, bound: np.ndarray, sign: float, size: np.ndarray) -> None:
        self.slots = slots
        self.bound = bound
        self.sign = sign
        self.size = size
        # [samples, elements]: how much nearer its bound a state may well be than is forecast.
        self.doubt = np.zeros(1)

    def _excess_of(self, values: np.ndarray) -> np.ndarray:
        return self.sign * (values - self.bound) / self.size

    def _slope_at(self, values: np.ndarray) -> np.ndarray:
        return self.sign / self.size

    def excess(self, point: Point) -> np.ndarray:
        return self._excess_of(point.states[1:, self.slots])

    def pull_back(self, point: Point, by_excess: np.ndarray, by: Point) -> None:
        by.states[1:, self.slots] += by_excess * self._slope_at(point.states[1:, self.slots])

    def read(self, course: Course) -> Reading:
        values = course.states[:, self.slots] + self.sign * self.doubt
        return Reading(values, self.bound, self._excess_of(values))


class PressureLimit(StateLimit):
    """Its excess is in squared pressure, which follows the commands far more evenly."""

    unit = "bar"

    def _excess_of(self, values: np.ndarray) -> np.ndarray:
        return (values * np.abs(values) - self.bound**2) * (self.sign / (2 * self.size**2))

    def _slope_at(self, values: np.ndarray) -> np.ndarray:
        return values * (self.sign / self.size**2)


class FlowsMet(Limit):
    """Terminals with a commanded flow get all of it."""

    unit = "kg_s"
    tolerance = 1e-4

    def __init__(self, network: Network, terminals: slice, size_kg_s: np.ndarray) -> None:
        layout = layout_of(network)
        self.elements = layout.terminal_ids[terminals]
        self._terminals = terminals
        self._slots = np.arange(layout.states)[layout.terminal_flow][terminals]
        self._size_kg_s = size_kg_s

    def _reading(self, states: np.ndarray, setpoints: np.ndarray) -> Reading:
        wanted_kg_s = setpoints[:, self._terminals, FLOW]
        flow_kg_s = np.sign(wanted_kg_s) * states[:, self._slots]
        short = np.nan_to_num(np.abs(wanted_kg_s) - flow_kg_s) / self._size_kg_s
        return Reading(flow_kg_s, np.abs(wanted_kg_s), short)

    def excess(self, point: Point) -> np.ndarray:
        return self._reading(point.states[1:], point.setpoints[1:]).excess

    def pull_back(self, point: Point, by_excess: np.ndarray, by: Point) -> None:
        direction = np.nan_to_num(np.sign(point.setpoints[1:, self._terminals, FLOW]))
        by_wanted = by_excess * direction / self._size_kg_s
        by.setpoints[1:, self._terminals, FLOW] += by_wanted
        by.states[1:, self._slots] -= by_wanted

    def read(self, course: Course) -> Reading:
        return self._reading(course.states, course.commands.in_force().setpoints)


class LeastPressure(PressureLimit):
    """A user's pressure stops at the air's, and from there on its shortfall adds to the excess.

    Attributes:
        users: Their flows. Every user is among the limit's nodes.
        user_places: Where among them.
    """

    users: FlowsMet
    user_places: np.ndarray

    def excess(self, point: Point) -> np.ndarray:
        excess = super().excess(point)
        excess[:, self.user_places] += _PER_SHORTFALL * self.users.excess(point)
        return excess

    def pull_back(self, point: Point, by_excess: np.ndarray, by: Point) -> None:
        super().pull_back(point, by_excess, by)
        self.users.pull_back(point, _PER_SHORTFALL * by_excess[:, self.user_places], by)

    def read(self, course: Course) -> Reading:
        reading = super().read(course)
        short = (self.users.read(course).excess - self.users.tolerance).clip(min=0)
        reading.excess[:, self.user_places] += _PER_SHORTFALL * short
        return reading


class EndLimit(Limit):
    """The least gas to end with.

    Args:
        slots: [elements, parts]: the states that add up to each element's gas.
        least_kg: For each.
        size_kg: What each one's excess is relative to.
    """

    unit = "t"
    tolerance = 1e-5

    def __init__(self, slots: np.ndarray, least_kg: np.ndarray, size_kg: np.ndarray) -> None:
        self._slots = slots
        self.least_kg = least_kg
        self.size_kg = size_kg

    def excess(self, point: Point) -> np.ndarray:
        return ((self.least_kg - point.states[-1, self._slots].sum(axis=1)) / self.size_kg)[None]

    def pull_back(self, point: Point, by_excess: np.ndarray, by: Point) -> None:
        by.states[-1, self._slots] -= (by_excess[0] / self.size_kg)[:, None]

    def read(self, course: Course) -> Reading:
        held_kg = course.states[-1, self._slots].sum(axis=1)
        excess = np.full((len(course.states), len(held_kg)), -np.inf)
        excess[-1] = (self.least_kg - held_kg) / self.size_kg
        return Reading(held_kg / 1e3, self.least_kg / 1e3, excess)

    def worst_by_step(self, timeline: Timeline, excess: np.ndarray) -> np.ndarray:
        return excess[-1:]


class RampLimit(Limit):
    """How fast the pressure that a control holds may rise or fall, while it is on.

    Args:
        network: The controls' network.
        timeline: The steps.
        actuators: The controls.
        most_bar_h: For each.
        sign: 1 for rising, and -1 for falling.
        start_bar: Each node's pressure at the start.
    """

    kind = "too_fast"
    name = "ramp"
    unit = "bar_h"
    # Set points are rounded.
    margin = 2e-5

    def __init__(
        self,
        network: Network,
        timeline: Timeline,
        actuators: np.ndarray,
        most_bar_h: np.ndarray,
        sign: float,
        start_bar: np.ndarray,
    ) -> None:
        layout = layout_of(network)
        self.elements = np.r_[layout.terminal_ids, layout.device_ids][actuators]
        self._actuators = actuators
        self._nodes = held_nodes(network)[actuators]
        self._devices = actuators - len(layout.terminals)
        self._timeline = timeline
        self._most_bar_h = most_bar_h
        self._sign = sign
        self._size_bar = start_bar[self._nodes]

    def _rates_bar_h(self, bar: np.ndarray, on: np.ndarray) -> np.ndarray:
        return self._is_on(on) * self._sign * np.diff(bar, axis=0) / self._timeline.spans_h[:, None]

    def _is_on(self, on: np.ndarray) -> np.ndarray:
        is_on = np.ones((len(on) - 1, len(self._devices)), bool)
        is_on[:, self._devices >= 0] = on[:-1, self._devices[self._devices >= 0]]
        return is_on

    def excess(self, point: Point) -> np.ndarray:
        rates_bar_h = self._rates_bar_h(point.states[:, self._nodes], point.on)
        return (rates_bar_h - self._most_bar_h) / self._size_bar

    def pull_back(self, point: Point, by_excess: np.ndarray, by: Point) -> None:
        by_rate = by_excess * self._is_on(point.on) / self._size_bar
        by_change = self._sign * by_rate / self._timeline.spans_h[:, None]
        np.add.at(by.states[1:].T, self._nodes, by_change.T)
        np.add.at(by.states[:-1].T, self._nodes, -by_change.T)

    def read(self, course: Course) -> Reading:
        """Of the set point. A control that is set by ratio or flow is read at its outlet."""
        knots = self._timeline.knot_samples
        set_bar = course.commands.setpoints[knots][:, self._actuators, PRESSURE]
        bar = np.where(np.isnan(set_bar), course.states[knots][:, self._nodes], set_bar)
        rates_bar_h = np.zeros((len(course.states), len(self._nodes)))
        by_step = self._rates_bar_h(bar, course.commands.on[knots])
        rates_bar_h[1:] = by_step[self._timeline.step_of_sample]
        excess = (rates_bar_h - self._most_bar_h) / self._size_bar
        return Reading(rates_bar_h, self._most_bar_h, excess)

    def worst_by_step(self, timeline: Timeline, excess: np.ndarray) -> np.ndarray:
        return excess[timeline.knot_samples[1:]]


def held_nodes(network: Network) -> np.ndarray:
    """Per actuator, the node whose pressure it can hold."""
    layout = layout_of(network)
    controls = layout.devices[: layout.actuators - len(layout.terminals)]
    return np.r_[layout.terminals, network.link_to[controls]]
