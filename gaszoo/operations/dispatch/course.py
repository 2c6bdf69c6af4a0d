"""A schedule with what the fine simulator makes of it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.carried.inlets import inlets_of
from gaszoo.intake.air import air_in
from gaszoo.models.surrogate.request import Plan, Request
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import Commands
from gaszoo.operations.dispatch.timeline import Timeline
from gaszoo.operations.fine import FineSimulator


class Surroundings(NamedTuple):
    """What a compressor's power follows besides its pressures and flow: [rows, compressors]."""

    air_c: np.ndarray
    density_factor: np.ndarray  # of the gas at its inlet, over that of the network's own
    weight: np.ndarray  # the mass of its flow, over what that counts as

    def rows(self, which: int | slice | np.ndarray) -> "Surroundings":
        return Surroundings(*(part[which] for part in self))


class Course(NamedTuple):
    """Its arrays have a row per sample of the timeline."""

    schedule: pd.DataFrame
    commands: Commands
    states: np.ndarray
    surroundings: Surroundings
    gas: np.ndarray  # [samples, nodes, channels], with no channel unless the gas is carried


class Checker:
    """Runs schedules that share the times of one future.

    Args:
        request: The history.
        future: The plan.
        interval_s: The least time from one chosen set point to the next.

    Attributes:
        planned: The course of the plan itself.
        times: Those of the timeline's samples.
    """

    def __init__(self, request: Request, future: pd.DataFrame | None, interval_s: float) -> None:
        self.request = request
        self.network = request.network
        self._interval_s = interval_s
        plan = self._plan_of(future)
        self.fine = FineSimulator(request, plan)
        self.timeline = Timeline(plan, self.fine.planned, request.past.blind_s, interval_s)
        self.planned = self._course_of(plan)
        since_start_s = self.timeline.samples_s - self.timeline.samples_s[0]
        start = request.history.index[-1]
        self.times = pd.DatetimeIndex(start + pd.to_timedelta(since_start_s.round(3), "s"))

    def run(self, schedule: pd.DataFrame) -> Course:
        """It reads the table as any other is read, so what is checked is what the user gets."""
        return self._course_of(self._plan_of(schedule))

    def planning(self, schedule: pd.DataFrame) -> "Checker":
        """A checker that takes this schedule for its plan."""
        return Checker(self.request, schedule, self._interval_s)

    def _plan_of(self, future: pd.DataFrame | None) -> Plan:
        return self.request.plans([future], even_steps=False)[0]

    def _course_of(self, plan: Plan) -> Course:
        samples_s = self.timeline.samples_s
        ahead = plan.steps.rows(slice(HISTORY_ROWS - 1, None))
        blind_s = ahead.seconds[ahead.seconds < samples_s[0] - 1e-6]
        commands = ahead.at(np.r_[blind_s, samples_s])
        states, gas = self.fine.run_with_gas(commands)
        air_c = air_in(self.network, commands.setpoints)
        surroundings = Surroundings(*np.broadcast_arrays(air_c, *inlets_of(self.network, gas)))
        sampled = slice(len(blind_s), None)
        return Course(
            plan.future,
            commands.rows(sampled),
            states[sampled],
            surroundings.rows(sampled),
            gas.nodes[sampled],
        )
