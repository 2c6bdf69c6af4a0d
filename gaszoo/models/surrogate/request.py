"""From the tables given to `forecast` to windows, and from rows of states back to a Forecast."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, source_of
from gaszoo.estimation.calibration import Calibration
from gaszoo.estimation.faults import Form, carried_out
from gaszoo.estimation.findings import findings_table
from gaszoo.estimation.lacking import Habits, Lacking
from gaszoo.estimation.offtakes import Offtakes, carried_on
from gaszoo.intake.account import Account
from gaszoo.intake.air import with_air
from gaszoo.intake.leaks import read_leaks
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.plans import read_plan, require_commands
from gaszoo.intake.sent import with_sent
from gaszoo.models.surrogate.estimator import Estimate, Estimator
from gaszoo.models.surrogate.past import Ahead, checked_history, commands_of
from gaszoo.models.surrogate.refit import refitted
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import (
    HISTORY_ROWS,
    HORIZON_ROWS,
    STEP_S,
    Window,
    subdivided,
    with_history_rows,
)
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at
from gaszoo.tables.times import checked_future, elapsed_seconds, joined_times

MAX_STATE_VALUES = 500_000_000


class Plan(NamedTuple):
    """One future. Times are seconds after the history's last reading."""

    future: pd.DataFrame
    commands: Commands  # in force at the future's rows
    steps: Commands  # at the model's rows: four of history, then at most 30 min apart
    lacking: Lacking  # the commands that the future left open
    ordered: Commands  # `steps` as they are ordered, before any fault changes them


class Request:
    """A history, and the state that it leaves the network in."""

    def __init__(
        self,
        network: Network,
        history: pd.DataFrame,
        future: pd.DataFrame | None,
        physics: SolveNet,
        calibration: Calibration,
        estimate: Estimate | None = None,
    ) -> None:
        """`future` is the first that will be asked for. An `estimate` must be of this history."""
        self.network = network
        self.physics = physics
        self.calibration = calibration
        name = source_of(history, "history")
        with located(name):
            self.history = history if estimate else checked_history(network, history)
        self._end = self.history.index[-1]
        self._first_future = future
        self._first_read = self._read_future(future)
        if estimate is None:
            ahead = Ahead(self._first_read[0].index, self._first_read[1])
            with located(name):
                estimate = Estimator(network, physics, calibration).estimate(self.history, ahead)
        self.estimate = estimate
        self.past = estimate.past
        self.replay = estimate.replay
        self.habits = Habits(network, self.history, self.past.logged)
        self._tail = self.past.tail(network)
        if better := refitted(self):
            self.calibration, self.replay = better

    def findings(self) -> pd.DataFrame:
        """What the history shows to be wrong."""
        return findings_table(self.network, self.estimate.faults, self.history)

    def as_carried_out(self, commands: Commands) -> Commands:
        """What the network will do under commands whose seconds count from the last reading."""
        if self.replay is None:
            return commands
        # A plan's demand does not come through the meter that was wrong.
        faults = [fault for fault in self.replay.faults if fault.form is not Form.DEMAND]
        return carried_out(self.network, commands, self.replay.epoch_s, faults)

    def account(self, future: pd.DataFrame) -> Account:
        """What was read of the history, and of this future."""
        account = Account()
        enter_table(account, "history", self.network, self.history, is_plan=False)
        enter_table(account, "future", self.network, future)
        self.past.logged.enter(account, "history")
        return account

    def plans(self, futures: Sequence[pd.DataFrame | None], even_steps: bool) -> list[Plan]:
        """`even_steps` is for a network that knows only 30 min steps."""
        plans = []
        for future in futures:
            read = self._first_read if future is self._first_future else self._read_future(future)
            plans.append(self._plan(*read, even_steps))
        return plans

    def _read_future(self, future: pd.DataFrame | None) -> tuple[pd.DataFrame, np.ndarray]:
        """The future in order, and as [rows, slots]."""
        with located(source_of(future, "future")):
            future = checked_future(future, self._end, STEP_S, HORIZON_ROWS)
            ahead = read_plan(self.network, future)
            require_commands(self.network, future, ahead)
        return future, ahead

    def _plan(self, future: pd.DataFrame, ahead: np.ndarray, even_steps: bool) -> Plan:
        commands, offtakes = commands_of(
            self.network, self.past, self._tail, Ahead(future.index, ahead), self.calibration
        )
        lacking = Lacking(self.habits, commands.seconds, ahead)
        times = joined_times(self.past.times[-len(self._tail) :], future.index)
        commands = with_air(self.network, commands, times, future, self.history)
        leaks = read_leaks(self.network, future)
        commands = commands.with_leaks(np.pad(leaks, ((len(self._tail), 0), (0, 0))))
        last_reading = self.past.times[self.past.seen - 1]
        commands = with_sent(self.network, commands, last_reading, self.history, future)
        edges = commands.seconds[commands.seconds >= 0]
        count = math.ceil(edges[-1] / STEP_S - 1e-9)
        if (count + len(edges)) * layout_of(self.network).states > MAX_STATE_VALUES:
            raise InputError(f"future: steps times states pass the limit of {MAX_STATE_VALUES:,}")
        forward = STEP_S * np.arange(count + 1) if even_steps else subdivided(edges)[0]
        # Demand follows its forecast between the future's rows as well.
        steps = lacking.filled(commands.at(with_history_rows(forward)))
        at_rows = self.as_carried_out(self._with_offtakes(lacking.filled(commands), offtakes))
        in_force = at_rows.in_force().rows(slice(len(self._tail), None))
        steps = self._with_offtakes(steps, offtakes)
        return Plan(future, in_force, self.as_carried_out(steps), lacking, steps)

    def _with_offtakes(self, commands: Commands, offtakes: Offtakes) -> Commands:
        replay = self.replay
        if replay is None or not replay.is_balanced:
            return offtakes.commanded(commands)
        missing_kg_s = carried_on(replay.missing_kg_s, replay.seconds, commands.seconds)
        return offtakes.commanded(commands, missing_kg_s)

    def batches(self, plans: list[Plan]) -> Iterator[tuple[list[int], Window]]:
        """Plans with the same times run together."""
        layout = layout_of(self.network)
        replay = self.replay
        log_factors = self.calibration.log_factors(self.network)
        alike: dict[tuple[object, ...], list[int]] = {}
        for number, plan in enumerate(plans):
            # A schedule's result must not depend on the gas that another one carries.
            key = plan.steps.seconds.tobytes(), plan.steps.sent.shape, plan.steps.counted.tobytes()
            alike.setdefault(key, []).append(number)
        for group in alike.values():
            seconds = plans[group[0]].steps.seconds[:HISTORY_ROWS]
            if replay is None:
                known = elapsed_seconds(self.past.times)[: self.past.seen]
                states = self.past.values[: self.past.seen, : layout.states]
                history = rows_at(seconds, known - known[-1], states)
            else:
                history = rows_at(seconds, replay.seconds, replay.states)
            inside = replay.inside_at(seconds) if replay else None
            steps = [plans[number].steps for number in group]
            window = Window.stack(self.network, steps, [history] * len(group))
            yield group, replace(window, log_factors=log_factors, inside=inside)
