"""The record that a surrogate is tuned on: its checks, its split, and its replays."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW
from gaszoo.errors import InputError, name_some
from gaszoo.estimation.calibration import Calibration
from gaszoo.estimation.faults import Fault
from gaszoo.estimation.offtakes import claim_offtakes, unmetered_users
from gaszoo.estimation.vetting import vetted
from gaszoo.intake.account import Account
from gaszoo.intake.columns import slots_of
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.readings import SHORTEST_STEP_S, thinned
from gaszoo.intake.record import read_record
from gaszoo.intake.sent import with_sent
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import STEP_S
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.training.tuning import VALIDATION_SHARE

_SHORTEST_H, _FEWEST_ROWS = 12, 12
_LONGEST_GAP_S = 6 * 3600.0
# Points times steps: the most that one gradient keeps in memory, and that fine steps may cost.
_STRETCH_SIZE = 700_000
_FINE_SIZE = 300_000


class Scada:
    """A user's record on one network."""

    def __init__(self, network: Network, table: pd.DataFrame, model: Surrogate) -> None:
        self.network, self.model = network, model
        self.points = model.physics().grid(network).places
        span_s = (table.index[-1] - table.index[0]).total_seconds()
        step_s = float(np.clip(span_s * self.points / _FINE_SIZE, SHORTEST_STEP_S, STEP_S))
        self.logged = vetted(network, table)
        self.times, values, self._row_of = thinned(network, self.logged, step_s)
        self.has_readings = not np.isnan(values[:, : layout_of(network).states]).all()
        known = model.calibration.offtakes
        shares = {user: known.get(user, 1.0) for user in unmetered_users(network, values)}
        self.offtakes = claim_offtakes(network, values, shares if self.has_readings else {})
        _, commands, self.readings = read_record(network, values, self.times)
        self.commands = with_sent(network, commands, self.times[0], table)
        # Until the fit knows better, an unmetered user is like a typical metered one.
        flows = -self.commands.setpoints[:, self.offtakes.metered, FLOW].mean(axis=0)
        guess = np.median(flows) / flows.sum() if flows.sum() > 0 else 1.0
        self.start = model.calibration.offtakes | {u: known.get(u, guess) for u in shares}
        self.faults: Sequence[Fault] = ()
        self.split = math.ceil(len(self.times) * (1 - VALIDATION_SHARE))

    def judge(self, replay: Replay) -> None:
        """Note the readings that a replay of the whole record did not believe, and its faults."""
        self.faults = replay.faults
        self.logged = replay.judged(self.logged, self._row_of)

    def inputs(self) -> pd.DataFrame:
        """The account of the record's columns."""
        account = Account()
        enter_table(account, "data", self.network, self.logged.table, is_plan=False)
        self.logged.enter(account, "data")
        return account.table()

    def require_enough(self) -> None:
        hours = self.commands.seconds[-1] / 3600
        rows = (~np.isnan(self.readings)).any(axis=1)
        if hours < _SHORTEST_H or rows.sum() < _FEWEST_ROWS or rows[self.split :].sum() < 2:
            meters = np.flatnonzero(~np.isnan(self.readings).all(axis=0)).tolist()
            raise InputError(
                f"{name_some(map(slots_of(self.network).name, meters))}: {rows.sum()} rows of "
                f"readings over {hours:.3g} h are too few; fine-tuning needs {_FEWEST_ROWS} over "
                f"{_SHORTEST_H} h, two in the last fifth, and a week or more is better"
            )

    def replay(
        self, net: SolveNet, calibration: Calibration, rows: slice, faults: Sequence[Fault] = ()
    ) -> Replay:
        ids = layout_of(self.network).terminal_ids[self.offtakes.terminals]
        shares = np.array([(self.start | calibration.offtakes)[user] for user in ids])
        parts = self.commands.rows(rows), self.readings[rows], self.offtakes._replace(shares=shares)
        return Replay(self.network, net, calibration, *parts, self.times[0].timestamp(), faults)

    def stretches(self) -> list[slice]:
        """The training rows, cut at long gaps and into lengths that fit in memory."""
        seconds = self.commands.seconds[: self.split]
        gap_s = max(_LONGEST_GAP_S, 3 * float(np.median(np.diff(seconds))))
        runs = np.split(np.arange(self.split), np.flatnonzero(np.diff(seconds) > gap_s) + 1)
        longest = max(_STRETCH_SIZE // self.points, 96)
        parts = [p for run in runs for p in np.array_split(run, math.ceil(len(run) / longest))]
        return [slice(part[0], part[-1] + 1) for part in parts if len(part) >= 6]
