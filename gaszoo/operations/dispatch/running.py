"""When compressors run.

The search keeps a unit available wherever it might help, since at a ratio of 1 it costs nothing.
The schedule stops it wherever it is idle for long enough.
"""

import numpy as np
import pandas as pd

from gaszoo.intake.columns import bind, bound_values, slots_of
from gaszoo.intake.header import column_names
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.compressors import Compressors
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.limits import Point
from gaszoo.operations.dispatch.rules import Rules

# Unless the user states other times, no unit is switched for less than this.
_USUAL_SPELL_H = 2.0
IDLE_RATIO = 5e-5
_IDLE_KG_S = 1e-6


class Running:
    """Arrays are [steps, units that are moved]. The history decides the first step."""

    def __init__(self, checker: Checker, compressors: Compressors, rules: Rules) -> None:
        self._compressors = compressors
        timeline = checker.timeline
        self._hours = (timeline.knots_s - timeline.knots_s[0]) / 3600
        self._planned_on = checker.planned.commands.on[timeline.knot_samples]
        self._planned_kg_s = checker.planned.states[timeline.knot_samples][:, compressors.flows]
        self._first = self._planned_on[0, compressors.units]

        stated_h = np.array([rules.min_rest_h, rules.min_run_h])[:, compressors.actuators]
        self._rest_h, self._run_h = np.nan_to_num(stated_h, nan=_USUAL_SPELL_H)
        self._is_stated = ~np.isnan(stated_h).all(axis=0)
        # Our own default must never keep a unit from doing what is needed now.
        counts_history = ~np.isnan(np.where(self._first, stated_h[1], stated_h[0]))
        logged = _logged_running(checker, compressors.units)
        ages_h = _hours_unchanged(checker.request.history.index, logged, self._first)
        self._age_h = np.where(counts_history, ages_h, np.inf)
        # Where the history has no `running`, the future's first row is read as the past's too.
        self._is_unlogged = np.isnan(logged[-1])
        is_resting = ~self._first & (self._hours[:-1, None] + self._age_h < self._rest_h - 1e-9)
        self._may_run = ~compressors.is_shorted[:-1] & ~is_resting

    def in_steps(self, on: np.ndarray) -> np.ndarray:
        """From every device's switch at the knots."""
        return on[:-1, self._compressors.units]

    def switches(self, running: np.ndarray) -> np.ndarray:
        """Every device's switch at the knots, with `running` made to keep the least times."""
        running = self._lengthened(running)
        on = self._planned_on.copy()
        on[:, self._compressors.units] = np.vstack([running, running[-1:]])
        return on

    def widest(self) -> np.ndarray:
        """Every unit is available, except where the plan sends gas back through its bypass."""
        flows_back = self._planned_kg_s < -_IDLE_KG_S
        return self.switches(self.in_steps(self._planned_on) | ~(flows_back[:-1] | flows_back[1:]))

    def needed(self, point: Point) -> np.ndarray:
        """The point's switches, with each unit stopped wherever that changes nothing."""
        compressors = self._compressors
        stands_open = compressors.ratios(point.states) < 1 + IDLE_RATIO
        is_idle = np.where(compressors.has_bypass, stands_open, self._passes_nothing(point))
        return self.switches(self.in_steps(point.on) & ~(is_idle[:-1] & is_idle[1:]))

    def stalled(self, point: Point) -> np.ndarray:
        """Where a running unit passes no gas, and its bypass would let some back."""
        is_stalled = self._passes_nothing(point)[1:] & self._compressors.has_bypass
        is_stalled &= self._compressors.ratios(point.states)[1:] > 1 + IDLE_RATIO
        return is_stalled & self.in_steps(point.on)

    def keeps_stated_times(self, on: np.ndarray) -> bool:
        running = self.in_steps(on)
        return not (self._lengthened(running) != running)[:, self._is_stated].any()

    def _passes_nothing(self, point: Point) -> np.ndarray:
        return np.abs(point.states[:, self._compressors.flows]) < _IDLE_KG_S

    def _lengthened(self, running: np.ndarray) -> np.ndarray:
        """A unit runs on through a rest that is too short, and until it has run long enough."""
        running = self._together(running & self._may_run)
        running[0] = self._first
        running[1:2, self._is_unlogged] = self._first[self._is_unlogged]
        begins_h = np.where(running, self._hours[:-1, None], np.inf)
        restart_h = np.minimum.accumulate(begins_h[::-1], axis=0)[::-1]
        since_h = -self._age_h
        run_h, rest_h = (self._together(hours[None])[0] for hours in (self._run_h, self._rest_h))
        for step, hour in enumerate(self._hours[1:-1], 1):
            is_early = (hour - since_h < run_h - 1e-9) | (restart_h[step] - hour < rest_h - 1e-9)
            running[step] |= running[step - 1] & is_early & self._may_run[step]
            since_h = np.where(running[step] != running[step - 1], hour, since_h)
        return running

    def _together(self, by_unit: np.ndarray) -> np.ndarray:
        """A stopped unit's bypass would short the others of its station, so it does as they do."""
        compressors = self._compressors
        greatest = compressors.by_station(by_unit)[:, compressors.station]
        return np.where(compressors.has_bypass, greatest, by_unit)


def _logged_running(checker: Checker, units: np.ndarray) -> np.ndarray:
    """[the history's rows, units], NaN until it first says."""
    network = checker.network
    history = checker.request.history
    wanted = slots_of(network).on.start + layout_of(network).compressors.start + units
    binding = bind(network, column_names(history))
    columns = history.iloc[:, binding.position[np.isin(binding.slot, wanted)]]
    slots, values = bound_values(network, columns)
    return pd.DataFrame(values, columns=slots).reindex(columns=wanted).ffill().to_numpy(float)


def _hours_unchanged(times: pd.Index, logged: np.ndarray, now: np.ndarray) -> np.ndarray:
    """How long the log shows each unit as it is `now`. Infinite if it never shows otherwise."""
    was_otherwise = logged == ~now
    ago_h = ((times[-1] - times) / pd.Timedelta(hours=1)).to_numpy()
    rows_since = was_otherwise[::-1].argmax(axis=0).clip(min=1)
    return np.where(was_otherwise.any(axis=0), ago_h[-rows_since], np.inf)
