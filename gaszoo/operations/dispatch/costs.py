"""What is minimised: the compressors' energy, their fuel, or the price of both."""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.compressor import EFFICIENCY
from gaszoo.engine.density import density_kg_m3
from gaszoo.engine.duty import Duties, duties
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.course import Checker, Course, Surroundings
from gaszoo.operations.dispatch.limits import Point
from gaszoo.operations.dispatch.tariff import Tariff

_NUDGE = 1e-6
_JUMP = 1e-3
# A machine's use jumps as it leaves idle. Below this ratio, and this share of the typical flow,
# the coarse cost falls to nothing along a straight line instead.
_LEAST_RATIO = 1.01
_LEAST_FLOW = 0.01
_TYPICAL_RATIO = 1.2


class Use(NamedTuple):
    """[..., compressors], in MW or in MWh."""

    shaft: np.ndarray
    fuel: np.ndarray


class Costs:
    """A schedule's cost: exactly along a course, and with its gradient in the coarse model.

    Attributes:
        step_kg: The gas that a typical compressor passes in a step.
        unit: About what it costs to raise that gas by a ratio of e. The search counts in these.
    """

    def __init__(self, checker: Checker, tariff: Tariff) -> None:
        self._network = network = checker.network
        self._layout = layout = layout_of(network)
        units = layout.devices[layout.compressors]
        self._inlets = network.link_from[units]
        self._outlets = network.link_to[units]
        self._flows = np.arange(layout.states)[layout.device_flow][layout.compressors]
        self._tariff = tariff
        timeline = checker.timeline
        self._spans_h = np.diff(timeline.samples_s)[:, None] / 3600
        self._planned_surroundings = checker.planned.surroundings.rows(timeline.knot_samples[1:])
        self._firsts = timeline.knot_samples[:-1]
        self._per_mw = Tariff(*(self._by_step(self._spans_h * part) for part in tariff))

        states = checker.planned.states
        throughput_kg_s = np.abs(states[:, layout.terminal_flow]).sum(axis=1).mean() / 2
        typical_kg_s = max(throughput_kg_s / max(len(units), 1) / 4, 1e-9)
        price = 0.0
        if len(units):
            typical_kg_s = max(typical_kg_s, np.abs(states[:, self._flows]).mean())
            duty = states[0, self._inlets], np.array(_TYPICAL_RATIO), np.array(typical_kg_s)
            use = self.use_mw(*duty, checker.planned.surroundings.rows(0))
            fuel_per_shaft = use.fuel / use.shaft.clip(min=1e-12)
            price = np.nanmean(np.abs(tariff.shaft) + fuel_per_shaft * np.abs(tariff.fuel))
        self._least_kg_s = _LEAST_FLOW * typical_kg_s
        self.step_kg = typical_kg_s * 3600 * timeline.spans_h.mean()
        bar = states[0, layout.pressure].max(keepdims=True)
        work_j_kg = 1e5 * bar / density_kg_m3(network.gas, bar) / EFFICIENCY.default
        self.unit = float((price or 1.0) * self.step_kg * work_j_kg[0] / 3.6e9)

    def duties(
        self, inlet_bar: np.ndarray, ratio: np.ndarray, kg_s: np.ndarray, around: Surroundings
    ) -> Duties:
        """Of running units."""
        task = inlet_bar, inlet_bar * ratio, kg_s * around.weight
        return duties(self._network, *task, around.air_c, around.density_factor)

    def use_mw(
        self, inlet_bar: np.ndarray, ratio: np.ndarray, kg_s: np.ndarray, around: Surroundings
    ) -> Use:
        """Fuel counts by the gross calorific value of the network's own gas."""
        duty = self.duties(inlet_bar, ratio, kg_s, around)
        return Use(duty.shaft_power_mw, duty.fuel_kg_s * self._network.gas.gross_mj_kg)

    def use_mwh(self, course: Course) -> Use:
        """Between each sample and the next."""
        is_running = course.commands.on[:-1, self._layout.compressors]
        at_samples = self.use_mw(*self.duty(course.states), course.surroundings)
        return Use(*(is_running * self._spans_h * (mw[:-1] + mw[1:]) / 2 for mw in at_samples))

    def total(self, course: Course) -> float:
        """In the tariff's money."""
        return float(_priced(self.use_mwh(course), self._tariff).sum())

    def by_step_along(self, course: Course) -> np.ndarray:
        """The cost [steps, compressors] in units."""
        return self._by_step(_priced(self.use_mwh(course), self._tariff)) / self.unit

    def by_step(self, point: Point, by: Point | None = None) -> np.ndarray:
        """The coarse cost [steps, compressors] in units. Its sum's gradient is added to `by`."""
        costs, (by_inlet, by_ratio, by_flow) = self._with_slopes(point)
        if by is not None:
            inlet_bar, ratio, _ = self.duty(point.states)
            by_outlet = _to_both_ends(by_ratio) / inlet_bar
            np.add.at(by.states.T, self._outlets, by_outlet.T)
            np.add.at(by.states.T, self._inlets, (_to_both_ends(by_inlet) - by_outlet * ratio).T)
            by.states[1:, self._flows] += by_flow
        return costs

    def rising_part(self, point: Point) -> np.ndarray:
        """What of the coarse cost its slope by the ratio accounts for."""
        _, (_, by_ratio, _) = self._with_slopes(point)
        return by_ratio * (_middle(self.duty(point.states)[1]) - 1)

    def _with_slopes(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Each step's costs, and their slopes by its inlet pressure, ratio and flow."""
        inlet_bar, ratio, kg_s = self.duty(point.states)
        # The flow at a step's end packs the pipes as it did throughout, so it stands for the step.
        duty = np.array([_middle(inlet_bar), _middle(ratio), kg_s[1:]])
        nudges = _NUDGE * np.maximum(duty, 1.0)
        nudged = np.repeat(duty[:, None], 4, axis=1)
        for part in range(3):
            nudged[part, 1 + part] += nudges[part]
        inlet_bar, ratio, kg_s = nudged
        working_ratio = np.maximum(ratio, _LEAST_RATIO)
        working_kg_s = np.maximum(kg_s, self._least_kg_s)
        use = self.use_mw(inlet_bar, working_ratio, working_kg_s, self._planned_surroundings)
        share = (ratio - 1) / (working_ratio - 1) * kg_s / working_kg_s
        is_running = point.on[:-1, self._layout.compressors]
        costs = share * _priced(use, self._per_mw) * (is_running / self.unit)
        changes = costs[1:] - costs[0]
        # A slope across a jump, as from one configuration to another, means nothing.
        return costs[0], np.where(np.abs(changes) < _JUMP, changes / nudges, 0.0)

    def _by_step(self, by_sample: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_sample, self._firsts)

    def duty(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each compressor's inlet pressure, ratio and flow in these rows."""
        inlet_bar = states[:, self._inlets]
        ratio = np.maximum(states[:, self._outlets] / inlet_bar, 1.0)
        return inlet_bar, ratio, np.maximum(states[:, self._flows], 0.0)


def _priced(use: Use, tariff: Tariff) -> np.ndarray:
    return use.shaft * tariff.shaft + use.fuel * tariff.fuel


def _middle(at_knots: np.ndarray) -> np.ndarray:
    return (at_knots[:-1] + at_knots[1:]) / 2


def _to_both_ends(by_middle: np.ndarray) -> np.ndarray:
    by_knots = np.zeros((len(by_middle) + 1, by_middle.shape[1]))
    by_knots[:-1] += by_middle / 2
    by_knots[1:] += by_middle / 2
    return by_knots
