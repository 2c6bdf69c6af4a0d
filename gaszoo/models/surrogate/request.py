"""From the tables given to `forecast` to windows, and from rows of states back to a Forecast."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.start import is_complete
from gaszoo.errors import InputError, located, source_of
from gaszoo.estimation.offtakes import Offtakes, carried_on, claim_offtakes
from gaszoo.intake.columns import bind, column_names, slots_of, to_slots
from gaszoo.intake.readings import SHORTEST_STEP_S, read_readings
from gaszoo.intake.record import read_record
from gaszoo.models.surrogate.calibration import Calibration
from gaszoo.models.surrogate.replay import Replay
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
from gaszoo.tables.times import checked_future, elapsed_seconds, in_time_order, joined_times

MAX_STATE_VALUES = 500_000_000
# How far back an incomplete history is replayed. Pipes forget their state well within this.
_REPLAY = pd.Timedelta(days=3)
_RECENT = pd.Timedelta(seconds=STEP_S * (HISTORY_ROWS - 1))
_BATCH_STATES = 100_000


class Plan(NamedTuple):
    """One future. Times are seconds after the history's end."""

    future: pd.DataFrame
    commands: Commands  # in force at the future's rows
    steps: Commands  # at the model's rows: four of history, then at most 30 min apart


class Request:
    """A history, and the state that it leaves the network in."""

    def __init__(
        self, network: Network, history: pd.DataFrame, physics: SolveNet, calibration: Calibration
    ) -> None:
        self.network, self.physics, self.calibration = network, physics, calibration
        self._name = source_of(history, "history")
        self.replay: Replay | None = None
        with located(self._name):
            self.history = history = in_time_order(history)
            if len(history) < HISTORY_ROWS:
                raise InputError(
                    f"it has {len(history)} rows, and the surrogate needs {HISTORY_ROWS}"
                )
            recent = self._rows_within(_RECENT)
            self.times, self.values = pd.DatetimeIndex(recent.index), to_slots(network, recent)
            pressures = self.values[:, layout_of(network).pressure]
            self._is_complete = is_complete(network, self.values) and bool((pressures > 0).all())
            if not self._is_complete:
                replayed = self._rows_within(_REPLAY)
                self.times, self.values, _ = read_readings(network, replayed, SHORTEST_STEP_S)
        on = self.values[:, slots_of(network).on]
        on[:, np.isnan(on).all(axis=0)] = 1.0
        self._tail = _carried(network, self.values, _first_within(self.times, _RECENT))

    def _rows_within(self, span: pd.Timedelta) -> pd.DataFrame:
        """Only as much history as is needed, however long the table."""
        first = _first_within(self.history.index, span)
        rows = self.history.iloc[first:]
        if not first or not rows.iloc[0].isna().any():
            return rows
        # A command that is logged only when it changes may be older than these rows.
        binding = bind(self.network, column_names(rows))
        is_command = binding.slot >= layout_of(self.network).states
        positions = binding.position[is_command]
        given = self.history.iloc[: first + 1, positions].notna().to_numpy()
        age = given[::-1].argmax(axis=0)
        newest = _newest_of_its_actuator(
            self.network, binding.slot[is_command], age, given.any(axis=0)
        )
        stale = zip(positions[newest & (age > 0)], age[newest & (age > 0)], strict=True)
        carried = {rows.columns[at]: [self.history.iloc[first - old, at]] for at, old in stale}
        return rows.fillna(pd.DataFrame(carried, rows.index[:1])) if carried else rows

    def plans(self, futures: Sequence[pd.DataFrame | None], even_steps: bool) -> list[Plan]:
        """`even_steps` is for a network that knows only 30 min steps."""
        plans = []
        for future in futures:
            with located(source_of(future, "future")):
                future = checked_future(future, self.times[-1], STEP_S, HORIZON_ROWS)
                ahead = to_slots(self.network, future)
            if not self._is_complete and self.replay is None:
                with located(self._name):
                    self.replay = self._replayed(future, ahead)
            plans.append(self._plan(future, ahead, even_steps))
        return plans

    def _read(
        self, past: np.ndarray, future: pd.DataFrame, ahead: np.ndarray
    ) -> tuple[Commands, Offtakes]:
        times, values = (
            joined_times(self.times[-len(past) :], future.index),
            np.vstack([past, ahead]),
        )
        offtakes = claim_offtakes(self.network, values, self.calibration.offtakes)
        commands = read_record(self.network, values, times).commands
        return commands._replace(
            seconds=commands.seconds - commands.seconds[len(past) - 1]
        ), offtakes

    def _replayed(self, future: pd.DataFrame, ahead: np.ndarray) -> Replay:
        """The future supplies only those commands that the history never gives."""
        commands, offtakes = self._read(self.values, future, ahead)
        readings = self.values[:, : layout_of(self.network).states]
        seen = commands.rows(slice(len(readings)))
        return Replay(self.network, self.physics, self.calibration, seen, readings, offtakes)

    def _plan(self, future: pd.DataFrame, ahead: np.ndarray, even_steps: bool) -> Plan:
        commands, offtakes = self._read(self._tail, future, ahead)
        if self.replay is not None and self.replay.is_balanced:
            missing_kg_s = carried_on(
                self.replay.missing_kg_s, self.replay.seconds, commands.seconds
            )
            commands = offtakes.commanded(commands, missing_kg_s)
        else:
            commands = offtakes.commanded(commands)
        edges = commands.seconds[len(self._tail) - 1 :]
        count = math.ceil(edges[-1] / STEP_S - 1e-9)
        if (count + len(edges)) * layout_of(self.network).states > MAX_STATE_VALUES:
            raise InputError(f"future: steps times states pass the limit of {MAX_STATE_VALUES:,}")
        forward = STEP_S * np.arange(count + 1) if even_steps else subdivided(edges)[0]
        in_force = commands.in_force().rows(slice(len(self._tail), None))
        return Plan(future, in_force, commands.at(with_history_rows(forward)))

    def batches(self, plans: list[Plan]) -> Iterator[tuple[list[int], Window]]:
        """Plans with the same times run together, as many as stay in the processor's cache."""
        layout, replay = layout_of(self.network), self.replay
        size, log_factors = (
            math.ceil(_BATCH_STATES / layout.states),
            self.calibration.log_factors(self.network),
        )
        alike: dict[bytes, list[int]] = {}
        for number, plan in enumerate(plans):
            alike.setdefault(plan.steps.seconds.tobytes(), []).append(number)
        for group in alike.values():
            seconds = plans[group[0]].steps.seconds[:HISTORY_ROWS]
            if replay is None:
                known = elapsed_seconds(self.times)
                history = rows_at(seconds, known - known[-1], self.values[:, : layout.states])
            else:
                history = rows_at(seconds, replay.seconds, replay.states)
            inside = replay.inside_at(seconds) if replay else None
            for first in range(0, len(group), size):
                numbers = group[first : first + size]
                steps = [plans[number].steps for number in numbers]
                window = Window.stack(self.network, steps, [history] * len(numbers))
                yield numbers, replace(window, log_factors=log_factors, inside=inside)


def _first_within(times: pd.Index, span: pd.Timedelta) -> int:
    row = int(times.searchsorted(times[-1] - span, side="right")) - 1
    return max(min(row, len(times) - HISTORY_ROWS), 0)


def _newest_of_its_actuator(
    network: Network, numbers: np.ndarray, age: np.ndarray, exists: np.ndarray
) -> np.ndarray:
    """Of a source's two modes, only the later one still holds."""
    slots = slots_of(network)
    owner = np.where(numbers < slots.on.start, (numbers - slots.setpoints.start) // 3, numbers)
    age = np.where(exists, age, np.inf)
    return exists & (age == pd.Series(age).groupby(owner).transform("min").to_numpy())


def _carried(network: Network, values: np.ndarray, first: int) -> np.ndarray:
    """Rows from `first` on, with that row's blanks filled from earlier rows."""
    rows, where = values[first:].copy(), slots_of(network).setpoints
    if first:
        given = ~np.isnan(values[: first + 1])
        # An actuator's channels go together, since a blank one marks a mode that is not in use.
        given[:, where] = given[:, where].reshape(first + 1, -1, 3).any(axis=2).repeat(3, axis=1)
        rows[0] = values[first - given[::-1].argmax(axis=0), np.arange(values.shape[1])]
    return rows
