"""From a steady state to commands that bring the network to it.

Each section, which is what pipes and open valves join, gets one leader that holds its pressure.
Whatever else feeds it passes a set flow, or holds a ratio if it is a compressor.
"""

import numpy as np

from gaszoo.elements.kind import FLOW, PRESSURE, RATIO
from gaszoo.network.layout import Commands
from gaszoo.scenarios.planning.problem import Point, Problem

_STILL_SHARE = 1e-9
_LEAST_RATIO = 1 + 1e-6
_FROM_OUTSIDE = -1


def commands_for(problem: Problem, point: Point) -> Commands:
    """One row of commands."""
    return _Controls(problem, point).commands()


class _Controls:
    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem = problem
        self.bar = problem.physics.bar(point.potential)
        still_kg_s = _STILL_SHARE * problem.total_kg_s
        flow = point.flow[problem.switches]
        self.flow = np.where(np.abs(flow) > still_kg_s, flow, 0.0)
        is_as_wanted = np.abs(point.inflow - problem.wanted_kg_s) < still_kg_s
        self.inflow = np.where(is_as_wanted, problem.wanted_kg_s, point.inflow)
        self.ratio = (self.bar[problem.outlet] / self.bar[problem.inlet]).clip(min=1)
        is_needless = problem.has_bypass & (self.ratio < _LEAST_RATIO)
        self.is_on = point.is_on & ~is_needless
        # A regulator that drops nothing is left without a set point, where that spares its losses.
        self.is_spared = np.zeros(len(flow), bool)
        self.is_spared[problem.is_regulator] = problem.losses.can_be_spared
        is_level = self.bar[problem.inlet] < _LEAST_RATIO * self.bar[problem.outlet]
        self.is_spared &= self.is_on & is_level & (self.flow > 0)
        self._choose_leaders()
        while self._join_an_unfed_section():
            self._choose_leaders()

    def _choose_leaders(self) -> None:
        """Compressors first, since they cannot pass a set flow, and then the largest feed."""
        problem = self.problem
        layout = problem.layout
        joins = np.ones(len(problem.network.link), bool)
        joins[problem.switches] = (problem.is_valve & self.is_on) | self.is_spared
        joins[problem.switches[problem.has_bypass & ~self.is_on]] = True
        self.section = problem.network.components(joins)

        sources = np.arange(layout.sources.stop)
        controls = np.flatnonzero(self.is_on & ~problem.is_valve & ~self.is_spared)
        actuators = np.r_[sources, len(layout.terminals) + controls]
        fed = self.section[np.r_[layout.terminals[sources], problem.outlet[controls]]]
        feeding = np.r_[np.full(len(sources), _FROM_OUTSIDE), self.section[problem.inlet[controls]]]
        flow = np.r_[self.inflow[sources], self.flow[controls]]
        is_compressing = np.r_[np.zeros(len(sources), bool), problem.is_compressor[controls]]
        is_compressing &= flow > 0

        self.leader: dict[int, int] = {}
        upstream: dict[int, int] = {}

        def origin(section: int) -> int:
            while section in upstream:
                section = upstream[section]
            return section

        for feed in np.lexsort((feeding == _FROM_OUTSIDE, -flow, ~is_compressing)):
            if fed[feed] not in upstream and origin(feeding[feed]) != fed[feed]:
                upstream[fed[feed]] = feeding[feed]
                self.leader[fed[feed]] = actuators[feed]
        sections = range(self.section.max() + 1)
        self.is_fed = np.array([origin(section) == _FROM_OUTSIDE for section in sections])

    def _join_an_unfed_section(self) -> bool:
        """Gas that stands still would rest at any pressure, so open a way to a suitable one."""
        problem = self.problem
        ends = np.stack([problem.inlet, problem.outlet])
        is_fed = self.is_fed[self.section[ends]]
        can_feed = np.where(problem.is_valve, is_fed[0] != is_fed[1], is_fed[0] & ~is_fed[1])
        for switch in np.flatnonzero(can_feed & ~self.is_on & ~problem.is_compressor):
            far, near = ends[np.argsort(is_fed[:, switch]), switch]
            inside = self.section == self.section[far]
            shift_bar = self.bar[near] - self.bar[far]
            if not problem.is_valve[switch]:
                shift_bar = min(shift_bar, 0.0)
            bar = self.bar[inside] + shift_bar
            if ((bar >= problem.min_bar[inside]) & (bar <= problem.max_bar[inside])).all():
                self.bar[inside] = bar
                self.is_on[switch] = True
                return True
        return False

    def commands(self) -> Commands:
        problem = self.problem
        layout = problem.layout
        terminals = len(layout.terminals)
        controls = layout.regulators.stop
        commands = layout.blank_commands(np.zeros(1))
        setpoints = commands.setpoints[0]
        setpoints[:terminals, FLOW] = self.inflow
        setpoints[layout.actuators_of(layout.regulators), FLOW] = self.flow[layout.regulators]
        setpoints[layout.actuators_of(layout.compressors), RATIO] = self.ratio[layout.compressors]

        holds = np.zeros(layout.actuators, bool)
        holds[list(self.leader.values())] = True
        holds[terminals:] |= self._twins_of(holds[terminals:])
        # An idle regulator is closed, with the pressure that it would have to hold.
        is_idle = (self.flow[:controls] == 0) & ~holds[terminals:] & ~problem.has_bypass[:controls]
        holds[terminals:] |= is_idle & ~problem.is_compressor[:controls]
        held_nodes = np.r_[layout.terminals, problem.outlet[:controls]]
        setpoints[holds] = np.nan
        setpoints[holds, PRESSURE] = self.bar[held_nodes[holds]]
        setpoints[terminals:][self.is_spared[:controls]] = np.nan
        commands.on[0, problem.switch_devices] = self.is_on
        commands.on[0, :controls] &= ~is_idle
        return commands

    def _twins_of(self, is_leading: np.ndarray) -> np.ndarray:
        """Per control, whether it is a compressor between the same two headers as one of these."""
        problem = self.problem
        controls = len(is_leading)
        joins = problem.network.link["kind"] == "short_pipe"
        joins[problem.switches[problem.is_valve & self.is_on]] = True
        header = problem.network.components(joins)
        place = header[problem.inlet[:controls]] * len(header) + header[problem.outlet[:controls]]
        is_running = (problem.is_compressor & self.is_on)[:controls]
        return is_running & np.isin(place, place[is_leading & is_running])
