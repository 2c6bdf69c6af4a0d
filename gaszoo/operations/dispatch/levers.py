"""What the optimiser moves. Each group of levers turns its values into set points.

Values are [knots, levers], and of the order of 1. The first knot is the history's end, and fixed.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE, RATIO
from gaszoo.estimation.faults import Form
from gaszoo.intake.columns import slots_of, to_slots
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.faults import sizes_of
from gaszoo.operations.dispatch.limits import Point, held_nodes
from gaszoo.tables.resample import rows_at

_KEPT_DIGITS = 6
# How far short of a limit that clips it a lever is put, so that it has a gradient again.
_INSIDE = 1e-5
# A share of a demand that is not worth cutting.
_NO_CUT = 1e-6
# In the search's units: of cutting a mean user off for a step, and of changing a set point by its
# own size within an hour.
_CUT_PRICE = 0.1
SMOOTHING = 0.5


class Setting(NamedTuple):
    """Set points for a schedule: [the future's rows, actuators, channels], NaN where unused."""

    actuators: np.ndarray
    setpoints: np.ndarray


class Levers(ABC):
    """A group of levers of one sort.

    Attributes:
        actuators: Those that are moved.
        planned: The values that come nearest to the plan.
        stride: The change of a value that counts as one step of the optimiser's.
    """

    actuators: np.ndarray
    planned: np.ndarray
    stride = 0.01

    def __init__(self, checker: Checker) -> None:
        self._timeline = checker.timeline
        self._offsets = np.nan_to_num(sizes_of(checker.request, Form.OFFSET))
        self._at_knots = checker.planned.commands.rows(checker.timeline.knot_samples)

    @abstractmethod
    def bounds(self, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest values under these switches."""

    @abstractmethod
    def apply(self, values: np.ndarray, setpoints: np.ndarray) -> None:
        """Write the coarse model's set points."""

    @abstractmethod
    def pull_back(self, by_setpoints: np.ndarray) -> np.ndarray:
        """The gradient by the values."""

    @abstractmethod
    def setting(self, values: np.ndarray, point: Point) -> Setting:
        """What the operator is to set, given what the values led to."""

    def reached(self, values: np.ndarray, point: Point) -> np.ndarray:
        """Values with the same effect, of which none is left where it has no gradient."""
        return values

    @abstractmethod
    def cost(self, values: np.ndarray, point: Point, by: Point) -> tuple[float, np.ndarray]:
        """The levers' own cost, in the search's units, and its gradient by their values.

        Its gradient by the point is added to `by`.
        """

    def _setting_of(self, channels: np.ndarray, at_knots: np.ndarray) -> Setting:
        timeline = self._timeline
        setpoints = np.full((len(timeline.rows_s), len(self.actuators), CHANNELS), np.nan)
        at_rows = rows_at(timeline.rows_s, timeline.knots_s, at_knots)
        # A control that is known to miss its set point is set so as to make up for that.
        at_rows = at_rows - self._offsets[self.actuators, channels]
        at_rows = np.maximum(at_rows, np.where(channels == RATIO, 1.0, at_knots.min(initial=0)))
        setpoints[:, np.arange(len(channels)), channels] = _rounded(at_rows)
        return Setting(self.actuators, setpoints)


class SetPoints(Levers):
    """Regulators, sources and storage, each by the pressure or the flow that the plan sets.

    They stay within what the network states, or else within what the plan asks at some time.
    """

    def __init__(self, checker: Checker, actuators: np.ndarray) -> None:
        super().__init__(checker)
        network = checker.network
        layout = layout_of(network)
        self.actuators = actuators
        self._nodes = held_nodes(network)[actuators]
        every = np.arange(layout.states)
        self._flows = np.r_[every[layout.terminal_flow], every[layout.device_flow]][actuators]
        given = self._at_knots.setpoints[:, actuators]
        self._by_flow = ~np.isnan(given[1, :, FLOW])
        self._channels = np.where(self._by_flow, FLOW, PRESSURE)
        states = checker.planned.states[checker.timeline.knot_samples]
        planned = given[:, np.arange(len(actuators)), self._channels]
        planned = np.where(np.isnan(planned), self._realised(states), planned)

        lowest_bar = np.fmax(network.node["min_pressure_bar"], network.air_bar)[self._nodes]
        most_kg_s = np.r_[
            network.node["max_supply_kg_s"][layout.terminals],
            network.link["capacity_kg_s"][layout.devices],
        ][actuators]
        intake_kg_s = np.full(layout.actuators, np.nan)
        intake_kg_s[layout.storages] = network.node["max_intake_kg_s"][
            layout.terminals[layout.storages]
        ]
        least_kg_s = np.fmin(planned.min(axis=0).clip(max=0), -intake_kg_s[actuators])
        low = np.where(self._by_flow, least_kg_s, lowest_bar)
        high = np.where(self._by_flow, most_kg_s, network.node["max_pressure_bar"][self._nodes])
        high = np.maximum(np.where(np.isnan(high), planned.max(axis=0), high), low)
        # A flow moves pressures less than a set pressure does, share for share.
        self._size = np.where(self._by_flow, 10 * np.maximum(high, -low), high).clip(min=1e-9)
        self._low = low / self._size
        self._high = high / self._size
        self.planned = planned / self._size

    def _realised(self, states: np.ndarray) -> np.ndarray:
        return np.where(self._by_flow, states[:, self._flows], states[:, self._nodes])

    def bounds(self, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(self._low, (len(on), 1)), np.tile(self._high, (len(on), 1))

    def apply(self, values: np.ndarray, setpoints: np.ndarray) -> None:
        setpoints[:, self.actuators] = np.nan
        setpoints[:, self.actuators, self._channels] = values * self._size

    def pull_back(self, by_setpoints: np.ndarray) -> np.ndarray:
        return by_setpoints[:, self.actuators, self._channels] * self._size

    def reached(self, values: np.ndarray, point: Point) -> np.ndarray:
        return just_inside(values, self._realised(point.states) / self._size)

    def setting(self, values: np.ndarray, point: Point) -> Setting:
        return self._setting_of(self._channels, values * self._size)

    def cost(self, values: np.ndarray, point: Point, by: Point) -> tuple[float, np.ndarray]:
        return roughness(values, self._timeline.spans_h)


class Cuts(Levers):
    """The shares of some users' demand that are withheld.

    Args:
        checker: Gives the demand.
        users: Their numbers among the terminals.
        worth: Per user, what its gas counts for, up to 1.
    """

    stride = 0.1

    def __init__(self, checker: Checker, users: np.ndarray, worth: np.ndarray) -> None:
        super().__init__(checker)
        timeline = checker.timeline
        self.actuators = users
        self._demand = self._at_knots.setpoints[:, users, FLOW]
        layout = layout_of(checker.network)
        self._users = np.arange(len(layout.terminals))[layout.users]
        self._among_users = users - layout.users.start
        at_rows = checker.planned.commands.at(timeline.rows_s)
        self._at_rows = at_rows.setpoints[:, self._users, FLOW]
        given = to_slots(checker.network, checker.planned.schedule)
        demands = slots_of(checker.network).setpoints.start + CHANNELS * self._users + FLOW
        self._is_open = np.isnan(given[:, demands]).all(axis=0)
        self.planned = np.zeros(self._demand.shape)
        spans = np.pad(timeline.spans_h / timeline.spans_h.mean(), 1)
        wanted_kg_s = (-self._demand).clip(min=0)
        shares = wanted_kg_s / wanted_kg_s.mean()
        self._price = _CUT_PRICE * worth * shares * (spans[:-1] + spans[1:])[:, None] / 2

    def bounds(self, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.planned, (self._demand < 0).astype(float)

    def apply(self, values: np.ndarray, setpoints: np.ndarray) -> None:
        setpoints[:, self.actuators, FLOW] = self._demand * (1 - values)

    def pull_back(self, by_setpoints: np.ndarray) -> np.ndarray:
        return -by_setpoints[:, self.actuators, FLOW] * self._demand

    def setting(self, values: np.ndarray, point: Point) -> Setting:
        timeline = self._timeline
        shares = np.zeros(self._at_rows.shape)
        shares[:, self._among_users] = rows_at(timeline.rows_s, timeline.knots_s, values)
        is_cut = shares.max(axis=0) > _NO_CUT
        # Demand that the future leaves open follows the other users', and must not fall with it.
        is_written = is_cut | (self._is_open & is_cut.any())
        setpoints = np.full((len(shares), is_written.sum(), CHANNELS), np.nan)
        setpoints[..., FLOW] = (self._at_rows * (1 - shares * is_cut))[:, is_written]
        return Setting(self._users[is_written], setpoints)

    def cost(self, values: np.ndarray, point: Point, by: Point) -> tuple[float, np.ndarray]:
        return self.total(values), self._price

    def total(self, values: np.ndarray) -> float:
        return float((self._price * values).sum())


def roughness(values: np.ndarray, spans_h: np.ndarray) -> tuple[float, np.ndarray]:
    """A small cost on changes of `values` [knots, n], which keeps a schedule easy to follow."""
    changes = np.diff(values, axis=0)
    by_change = changes * (SMOOTHING / spans_h.mean() / spans_h[:, None])
    gradient = np.zeros_like(values)
    gradient[1:] += by_change
    gradient[:-1] -= by_change
    return float((by_change * changes).sum() / 2), gradient


def just_inside(values: np.ndarray, realised: np.ndarray) -> np.ndarray:
    """Set points that were not reached, moved to where they just would be."""
    gap = realised - values
    return np.where(np.abs(gap) > _INSIDE, realised + _INSIDE * np.sign(gap), values)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Each column to the same number of digits."""
    largest = np.abs(values).max(axis=0).clip(min=1e-9)
    per_unit = 10 ** (_KEPT_DIGITS - 1 - np.floor(np.log10(largest)))
    return np.round(values * per_unit) / per_unit
