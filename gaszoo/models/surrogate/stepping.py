"""A record's commands run through the model: from a first state, or on from an earlier run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaszoo.engine.refusals import has_contradiction, refuse_contradictions
from gaszoo.engine.state import Snapshot, State, snapshot_of
from gaszoo.errors import SolveError
from gaszoo.estimation.inventory import unexplained_kg
from gaszoo.intake.readings import SHORTEST_STEP_S
from gaszoo.models.surrogate.rolling import roll_on_cores
from gaszoo.models.surrogate.rollout import new_room
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import (
    HISTORY_ROWS,
    STEP_S,
    Window,
    subdivided,
    with_history_rows,
)
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at

# A forecast looks this far back at the state on the cells.
_KEPT_S = (HISTORY_ROWS + 1) * STEP_S
_KEPT_STEPS = round(_KEPT_S / SHORTEST_STEP_S)


class Trace(NamedTuple):
    """A run's states at the rows of its commands, and the state on the cells near its end."""

    commands: Commands
    states: np.ndarray  # [rows, S]
    inside_s: np.ndarray
    inside: Snapshot  # [those times, n]

    def inside_at(self, seconds: np.ndarray) -> Snapshot:
        return Snapshot(*(rows_at(seconds, self.inside_s, part) for part in self.inside))


class Stepper(NamedTuple):
    """A network as a model has it."""

    network: Network
    net: SolveNet
    log_factors: Tensor | None

    def window(self, cases: Sequence[Commands], known: np.ndarray, known_s: np.ndarray) -> Window:
        """The steps through each case's rows, after the `known` states [rows, S]."""
        seconds = with_history_rows(subdivided(cases[0].seconds[len(known) - 1 :])[0])
        history = rows_at(seconds[:HISTORY_ROWS], known_s, known)
        steps = [case.at(seconds) for case in cases]
        window = Window.stack(self.network, steps, [history] * len(cases))
        return replace(window, log_factors=self.log_factors)

    def started(self, commands: Commands, first: np.ndarray) -> Trace:
        """The run from the state `first` [S]."""
        window = self.window([commands], first[None], commands.seconds[:1])
        return self._traced(commands, first[None], window)

    def continued(self, commands: Commands, earlier: Trace, shift_s: float) -> Trace | None:
        """The run on from an earlier one, whose clock is `shift_s` behind.

        None unless that one ran the same commands through the rows that they share.
        """
        earlier_s = earlier.commands.seconds - shift_s
        rows = slice(int(np.searchsorted(earlier_s, commands.seconds[0] - 1e-3)), None)
        shared = len(earlier_s[rows])
        if not 0 < shared <= len(commands.seconds):
            return None
        theirs = earlier.commands._replace(seconds=earlier_s).rows(rows)
        if not all(map(_are_alike, theirs, commands.rows(slice(shared)))):
            return None
        known = earlier.states[rows]
        before = Trace(commands, known, earlier.inside_s - shift_s, earlier.inside)
        if shared == len(commands.seconds):
            return before
        window = self.window([commands], known, commands.seconds[:shared])
        window = replace(window, inside=before.inside_at(window.seconds[:HISTORY_ROWS]))
        after = self._traced(commands, known, window)
        is_older = before.inside_s < after.inside_s[0] - 1e-3
        is_older &= before.inside_s > after.inside_s[-1] - _KEPT_S
        inside = (
            np.vstack([old[is_older], new])
            for old, new in zip(before.inside, after.inside, strict=True)
        )
        inside_s = np.r_[before.inside_s[is_older], after.inside_s]
        return after._replace(inside_s=inside_s, inside=Snapshot(*inside))

    def with_inventory(self, trace: Trace, readings_kg: np.ndarray) -> Trace:
        """The run with each storage site's inventory shifted to its last readings [rows, sites]."""
        layout = layout_of(self.network)
        more_kg = unexplained_kg(readings_kg, trace.states[:, layout.inventory])
        if not more_kg.any():
            return trace
        working_kg = self.network.node["working_gas_kg"][layout.terminals[layout.storages]]
        states = trace.states.copy()
        states[:, layout.inventory] = (states[:, layout.inventory] + more_kg).clip(0, working_kg)
        held_kg = (trace.inside.inventory_kg + more_kg).clip(0, working_kg)
        return trace._replace(states=states, inside=trace.inside._replace(inventory_kg=held_kg))

    def branches(self, cases: Sequence[Commands], known: np.ndarray) -> list[np.ndarray | None]:
        """Each case's states at its rows after the `known` ones. None where it cannot run."""
        window = self.window(cases, known, cases[0].seconds[: len(known)])
        places = subdivided(cases[0].seconds[len(known) - 1 :])[1]
        try:
            with torch.no_grad():
                states = self.net.states(window).numpy()[:, places[1:] - 1]
        except SolveError:
            if len(cases) == 1:
                return [None]
            half = len(cases) // 2
            return self.branches(cases[:half], known) + self.branches(cases[half:], known)
        return [None if has_contradiction(self.network, rows) else rows for rows in states]

    def gas_along(self, commands: Commands, first: np.ndarray) -> np.ndarray:
        """[rows, n]: the carried gas on the cells at each row of a run from the state `first`."""
        with torch.no_grad():
            batch, _ = self.net.prepare(self.window([commands], first[None], commands.seconds[:1]))
        room = new_room(batch.shared, batch.steps)
        roll_on_cores(batch, [room])
        return room.tape.rows.gas[HISTORY_ROWS - 1 + subdivided(commands.seconds)[1]]

    def _traced(self, commands: Commands, known: np.ndarray, window: Window) -> Trace:
        with torch.no_grad():
            batch, _ = self.net.prepare(window)
        room = new_room(batch.shared, min(_KEPT_STEPS, batch.steps))
        rows = roll_on_cores(batch, [room])[0]
        places = subdivided(commands.seconds[len(known) - 1 :])[1]
        states = np.vstack([known, rows[places[1:] - 1]])
        refuse_contradictions(self.network, states, commands.seconds)

        ring = len(room.tape.rows.cell_flow)
        last = np.arange(len(window.seconds))[-ring:]
        # The rows before the first step were loaded, and have lost which valves were open.
        last = last[last >= HISTORY_ROWS * (len(known) > 1)]
        last = last[window.seconds[last] >= window.seconds[-1] - _KEPT_S]
        kept = State(*(part[last % ring] for part in room.tape.rows))
        return Trace(commands, states, window.seconds[last], snapshot_of(batch.shared.system, kept))


def _are_alike(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape:
        return False
    return not (np.abs(np.subtract(one, other, dtype=float)) > 1e-9).any() and (
        one.dtype == bool or np.array_equal(np.isnan(one), np.isnan(other))
    )
