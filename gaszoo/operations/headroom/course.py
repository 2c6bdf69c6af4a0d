"""The plan in the simulator from today's state, as it is or with one change."""

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.engine.carried.columns import quantities_of
from gaszoo.engine.violations import list_violations
from gaszoo.models.surrogate.request import Plan, Request
from gaszoo.network.layout import Commands, layout_of
from gaszoo.operations.fine import FineSimulator

_SAME_S = 1e-6


class Course:
    """Its rows are at most 30 min apart, from the last reading on.

    Attributes:
        commands: As planned.
        states: Under those.
        ahead_s: Per row, the time since the history's end.
        ahead: The rows after that end, which are the ones that are judged.
    """

    def __init__(self, request: Request, plan: Plan, cell_km: float, step_s: float) -> None:
        self.network = request.network
        self.layout = layout_of(request.network)
        self.simulator = FineSimulator(request, plan, cell_km, step_s)
        self.commands = self.simulator.planned
        self.states, self._gas = self.simulator.run_with_gas(self.commands)
        self.ahead_s = self.commands.seconds - request.past.blind_s
        self.ahead = slice(int(np.argmax(self.ahead_s > _SAME_S)), None)
        self.times = request.history.index[-1] + pd.to_timedelta(self.ahead_s.round(3), "s")
        self.future_s = plan.commands.seconds - request.past.blind_s

    def violations(self) -> pd.DataFrame:
        ahead = self.ahead
        commands = self.commands.in_force().rows(ahead)
        gas = quantities_of(self.network, self._gas.nodes[ahead])
        return list_violations(self.network, commands, self.states[ahead], self.times[ahead], gas)

    def planned_kg_s(self) -> np.ndarray:
        """[rows, terminals]: what each is to give or take, or gives to hold its pressure."""
        commanded = self.commands.setpoints[:, : len(self.layout.terminals), FLOW]
        inflow = np.where(np.isnan(commanded), self.states[:, self.layout.terminal_flow], commanded)
        return inflow * self.layout.terminal_sign

    def with_more(self, terminal: int, extra_kg_s: float) -> Commands:
        """As if this were added to the terminal's flow in every row of the future.

        A source that held its pressure is given a flow: what it gave, and the extra.
        """
        share = np.interp(self.ahead_s, [0.0, self.future_s[0]], [0.0, 1.0])
        flow_kg_s = self.planned_kg_s()[:, terminal] + share * extra_kg_s
        setpoints = self.commands.setpoints.copy()
        own = setpoints[:, terminal]
        is_changed = (self.ahead_s > self.future_s[0] - _SAME_S) | ~np.isnan(own[:, FLOW])
        own[is_changed, PRESSURE] = np.nan
        own[is_changed, FLOW] = self.layout.terminal_sign[terminal] * flow_kg_s[is_changed]
        return self.commands._replace(setpoints=setpoints)
