"""From the tables given to `forecast` to windows, and from rows of states back to a Forecast."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, source_of
from gaszoo.models.surrogate.window import HISTORY_ROWS, HORIZON_ROWS, STEP_S, Window
from gaszoo.network.columns import slots_of, states_table, to_slots
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.record import Record, read_record
from gaszoo.physics.run import refuse_contradictions
from gaszoo.physics.start import estimate_states, is_complete
from gaszoo.physics.violations import list_violations, warn_of_curtailment
from gaszoo.results.forecast import Forecast
from gaszoo.tables.times import in_time_order

MAX_STATE_VALUES = 500_000_000
# How far back an incomplete history is replayed. Pipes forget their state well within this.
_REPLAY = pd.Timedelta(days=3)
_BATCH_STATES = 100_000


class Plan(NamedTuple):
    """One future. `steps` has the model's rows: four of history, then at most 30 min apart."""

    future: pd.DataFrame
    record: Record
    steps: Commands
    asked: np.ndarray  # which forecast rows are the future's


class Request:
    def __init__(self, network: Network, history: pd.DataFrame) -> None:
        self.network, self._name = network, source_of(history, "history")
        with located(self._name):
            self.history = in_time_order(history)
            if len(history) < HISTORY_ROWS:
                raise InputError(
                    f"it has {len(history)} rows, and the surrogate needs {HISTORY_ROWS}"
                )
            self.times, self.values = self._recent_rows()
        self._states: np.ndarray | None = None

    def _recent_rows(self) -> tuple[pd.Index, np.ndarray]:
        """Only as much history as is needed, however long the table."""
        history, slots = self.history, slots_of(self.network)

        def first_row(span: pd.Timedelta) -> int:
            row = int(history.index.searchsorted(history.index[-1] - span, side="right")) - 1
            return max(min(row, len(history) - HISTORY_ROWS), 0)

        first = first_row(pd.Timedelta(seconds=STEP_S * (HISTORY_ROWS - 1)))
        recent = history.iloc[first:]
        values = to_slots(self.network, recent)
        if first > 0 and (recent.isna().to_numpy().any() or not is_complete(self.network, values)):
            first = first_row(_REPLAY)
            values = to_slots(self.network, history.iloc[first:])
            # A command logged only when it changes may be older than the replay.
            earlier = to_slots(self.network, history.iloc[: first + 1].ffill().iloc[-1:])[0]
            setpoints, stale = values[0, slots.setpoints].reshape(-1, 3), earlier[slots.setpoints]
            blank = np.isnan(setpoints).all(axis=1) & (
                np.isnan(stale.reshape(-1, 3)).sum(axis=1) == 2
            )
            setpoints[blank] = stale.reshape(-1, 3)[blank]
            values[0, slots.on] = earlier[slots.on]
        on = values[:, slots.on]
        on[:, np.isnan(on).all(axis=0)] = 1.0
        return history.index[first:], values

    def plan(self, future: pd.DataFrame | None) -> Plan:
        with located(source_of(future, "future")):
            future = self._checked(future)
            ahead = to_slots(self.network, future)
        index = pd.DatetimeIndex(future.index)
        times = self.times.append(index if index.tz is None else index.tz_convert(self.times.tz))
        record = read_record(self.network, np.vstack([self.values, ahead]), pd.DatetimeIndex(times))

        edges = record.commands.seconds[len(self.times) - 1 :]
        counts = np.ceil(np.diff(edges) / STEP_S - 1e-9).astype(int)
        if counts.sum() * layout_of(self.network).states > MAX_STATE_VALUES:
            raise InputError(f"future: steps times states pass the limit of {MAX_STATE_VALUES:,}")
        asked = np.cumsum(counts)
        forward = np.interp(np.arange(asked[-1] + 1), np.r_[0, asked], edges)
        backward = edges[0] - (forward[1] - forward[0]) * np.arange(HISTORY_ROWS - 1, 0, -1)
        return Plan(future, record, record.commands.at(np.r_[backward, forward]), asked - 1)

    def _checked(self, future: pd.DataFrame | None) -> pd.DataFrame:
        last = self.times[-1]
        if future is None:
            ahead = pd.to_timedelta(STEP_S * np.arange(1, HORIZON_ROWS + 1), "s")
            return pd.DataFrame(index=pd.DatetimeIndex(last + ahead, name="time"))
        future = in_time_order(future)
        if (future.index[0].tz is None) != (last.tz is None):
            raise InputError("it and the history must both have a time zone, or neither")
        if future.index[0] <= last:
            raise InputError(
                f"it starts at {future.index[0]}, not after the history's end at {last}"
            )
        return future

    def history_at(self, plan: Plan) -> np.ndarray:
        """Every state at the plan's four rows of history."""
        seen = slice(len(self.times))
        commands = plan.record.commands.rows(seen)
        if self._states is None:
            with located(self._name):
                self._states = estimate_states(self.network, commands, plan.record.states[seen])
        place = np.interp(plan.steps.seconds[:HISTORY_ROWS], commands.seconds, range(seen.stop))
        before, after = (
            self._states[np.floor(place).astype(int)],
            self._states[np.ceil(place).astype(int)],
        )
        return before + (place % 1)[:, None] * (after - before)

    def answer(self, plan: Plan, states: np.ndarray) -> Forecast:
        network, index = self.network, plan.future.index
        refuse_contradictions(network, states, plan.steps.seconds[HISTORY_ROWS - 1 :], first_row=1)
        states = states[plan.asked]
        commands = plan.record.commands.in_force().rows(slice(len(self.times), None))
        warn_of_curtailment(network, commands, states, index)
        point = states_table(network, states, index, plan.future, self.history)
        return Forecast(
            point, self.history, partial(list_violations, network, commands, states, index)
        )


def batches(request: Request, plans: list[Plan]) -> Iterator[tuple[list[int], Window]]:
    """Plans with the same times run together, as many as stay in the processor's cache."""
    size = math.ceil(_BATCH_STATES / layout_of(request.network).states)
    alike: dict[bytes, list[int]] = {}
    for number, plan in enumerate(plans):
        alike.setdefault(plan.steps.seconds.tobytes(), []).append(number)
    for group in alike.values():
        history = request.history_at(plans[group[0]])
        for first in range(0, len(group), size):
            numbers = group[first : first + size]
            steps = [plans[number].steps for number in numbers]
            yield numbers, Window.stack(request.network, steps, [history] * len(numbers))
