"""The one estimator: from a history to the network's state, and to what is wrong with it."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.estimation.agreement import commands_are_obeyed, pipes_agree
from gaszoo.estimation.alarms import Levels
from gaszoo.estimation.calibration import Calibration
from gaszoo.estimation.diagnosis import Diagnosis, Dismissed, diagnosed
from gaszoo.estimation.faults import OF_SILENCE, Fault, from_json
from gaszoo.estimation.guesses import guesses_in
from gaszoo.estimation.lacking import Habits, Lacking
from gaszoo.estimation.lookout import FEWEST_ROWS, Lookout
from gaszoo.estimation.scales import medians
from gaszoo.estimation.silence import silences
from gaszoo.intake.screening import DAY_S
from gaszoo.intake.sent import with_sent
from gaszoo.models.surrogate.past import (
    REPLAY,
    Ahead,
    Past,
    commands_of,
    extended_past,
    nothing_ahead,
    read_past,
    replayed_past,
)
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# How far back a forecast looks for the start of a misfit.
_LOOK_BACK = pd.Timedelta(days=14)
_STRIDE = pd.Timedelta(days=1)
# A fault is sought afresh while the replay has this much before its start: each time that it has
# grown older by this share, and at least this often.
_LEAD_IN_S = 18 * 3600.0
_REVISED_AFTER_SHARE = 0.4
_REVISED_EVERY_S = 6 * 3600.0
# Ordinary rows get a full search this often, and all do while an unexplained alarm is this young.
_SEARCHED_EVERY_S = 4 * 3600.0
_SETTLED_S = 12 * 3600.0
# Of a misfit that nothing explains, the share that may yet change.
_UNEXPLAINED_DOUBT = 0.7
_SHORT_ROWS = 16
_LEAST_TREND = 3e-3
_TREND_GOES_ON = 3.0


class Estimate(NamedTuple):
    """What is known at the end of a history.

    Args:
        past: The rows that a forecast starts from.
        replay: Their states and the meters' residuals. None if the rows give the state themselves.
        faults: All that were found, the ended ones too.
        doubt: [S] One standard deviation that the faults leave in the state. None without any.
        dismissed: The alarms that no fault explained.
        revised_s: When the faults were last sought afresh.
        lookout: What judged the rows since the last full search, if there are any.
    """

    past: Past
    replay: Replay | None = None
    faults: tuple[Fault, ...] = ()
    doubt: np.ndarray | None = None
    dismissed: tuple[Dismissed, ...] = ()
    revised_s: float = -math.inf
    lookout: Lookout | None = None


class Known(NamedTuple):
    """What an earlier estimate hands on. The fields are those of `Estimate`."""

    faults: tuple[Fault, ...]
    dismissed: tuple[Dismissed, ...] = ()
    revised_s: float = -math.inf
    replay: Replay | None = None


def known_from(estimate: Estimate) -> Known:
    return Known(estimate.faults, estimate.dismissed, estimate.revised_s, estimate.replay)


class Estimator:
    """Histories must be in time order. `ahead` supplies the commands that one never gives.

    Args:
        network: What the histories are of.
        physics: The model that they are run through.
        calibration: What fine-tuning found.
    """

    def __init__(self, network: Network, physics: SolveNet, calibration: Calibration) -> None:
        self.network = network
        self.physics = physics
        self.calibration = calibration
        self.at_first = Known(tuple(from_json(network, calibration.faults)))

    def estimate(self, history: pd.DataFrame, ahead: Ahead) -> Estimate:
        """From the history's last days, and from earlier ones only if those call for it."""
        complete, to_replay = read_past(self.network, history)
        if complete is not None and to_replay is None:
            if self._is_as_modelled(complete):
                return Estimate(complete)
            to_replay = replayed_past(self.network, history)
        assert to_replay is not None
        replay = self._replay(history, to_replay, ahead, self.at_first)
        has_more = history.index[0] < to_replay.times[0] - _STRIDE / 4
        if not has_more or not Levels(replay).is_suspicious:
            found = self._concluded(to_replay, diagnosed(replay), self.at_first)
            early_s = replay.epoch_s + replay.seconds[0] + _LEAD_IN_S
            is_early = any(f.since_s < early_s <= f.noticed_s + _LEAD_IN_S for f in found.faults)
            if not has_more or not is_early:
                return self._or_as_read(found, complete)
        recent = history.iloc[history.index.searchsorted(history.index[-1] - _LOOK_BACK) :]
        return self.advanced(history, recent.index[0], ahead, self.at_first)

    def advanced(
        self, history: pd.DataFrame, since: pd.Timestamp, ahead: Ahead, known: Known
    ) -> Estimate:
        """The estimate at the end, reached a day at a time from what was known `since`."""
        first_end = max(since + _STRIDE, history.index[0] + REPLAY)
        days = max(math.ceil((history.index[-1] - first_end) / _STRIDE), 0)
        ends = [history.index[-1] - day * _STRIDE for day in range(days, -1, -1)]
        stops = np.unique(history.index.searchsorted(pd.DatetimeIndex(ends), side="right"))
        for stop in stops[stops >= HISTORY_ROWS]:
            estimate = self._revised(history.iloc[:stop], ahead, known)
            known = known_from(estimate)
        return estimate

    def extended(
        self, history: pd.DataFrame, new_rows: int, ahead: Ahead, earlier: Estimate
    ) -> Estimate | None:
        """What `advanced` would give, with no search for alarms unless the new rows look unusual.

        None if that must do the work after all. `earlier` is of the history without its new rows.
        """
        before = earlier.replay
        if before is None or not len(before.meters) or len(before.seconds) < FEWEST_ROWS:
            return None
        now_s = history.index[-1].timestamp()
        lookout = earlier.lookout or Lookout(before)
        is_unsettled = any(now_s - one.onset_s < _SETTLED_S for one in earlier.dismissed)
        if is_unsettled or now_s >= lookout.searched_s + _SEARCHED_EVERY_S:
            return None
        known = known_from(earlier)
        past = extended_past(self.network, history, earlier.past, new_rows)
        replay = past and self._run_on(history, past, new_rows, ahead, before)
        is_run_on = replay is not None
        if past is None or replay is None:
            past = replayed_past(self.network, history)
            replay = self._replay(history, past, ahead, known)
        if lookout.sees_a_change(replay, before.epoch_s) or _to_revise(
            history, replay, known.revised_s
        ):
            # A search is of rows that were all read and judged together.
            return None if is_run_on else self._searched(history, past, replay, known)
        found = self._concluded(past, Diagnosis(replay, known.dismissed), known)
        return found._replace(revised_s=known.revised_s, lookout=lookout)

    def faults_in(self, record: pd.DataFrame) -> list[Fault]:
        """Those that a replay of a whole record must allow for."""
        if len(record) < HISTORY_ROWS:
            return list(self.at_first.faults)
        ahead = nothing_ahead(self.network, record.index[-1])
        faults = self.advanced(record, record.index[0], ahead, self.at_first).faults
        return [fault for fault in faults if fault.form not in OF_SILENCE]

    def _is_as_modelled(self, complete: Past) -> bool:
        rows = complete.values[: complete.seen]
        return commands_are_obeyed(self.network, rows) and self._pipes_agree(complete)

    def _pipes_agree(self, complete: Past) -> bool:
        grid = self.physics.grid(self.network, self.calibration.log_factors(self.network))
        return pipes_agree(self.network, grid, complete.values[: complete.seen])

    def _or_as_read(self, found: Estimate, complete: Past | None) -> Estimate:
        """Exact readings of every state are better than any replay, once the doubt is cleared."""
        if complete is None or found.dismissed or any(fault.is_open for fault in found.faults):
            return found
        if found.past.logged.causes[-len(complete.values) :].any():
            return found
        return Estimate(complete, faults=found.faults) if self._pipes_agree(complete) else found

    def _replay(self, history: pd.DataFrame, past: Past, ahead: Ahead, known: Known) -> Replay:
        network = self.network
        commands, offtakes = commands_of(network, past, past.values, ahead, self.calibration)
        commands = with_sent(network, commands, past.times[past.seen - 1], history)
        lacking = Lacking(Habits(network, history, past.logged), commands.seconds, ahead.values)
        return Replay(
            network,
            self.physics,
            self.calibration,
            lacking.filled(commands.rows(slice(past.seen))),
            past.values[: past.seen, : layout_of(network).states],
            offtakes,
            past.times[past.seen - 1].timestamp(),
            [fault for fault in known.faults if fault.form not in OF_SILENCE],
            known.replay,
            guesses_in(network, past.logged),
        )

    def _run_on(
        self, history: pd.DataFrame, past: Past, new_rows: int, ahead: Ahead, before: Replay
    ) -> Replay | None:
        """As `_replay`, for an `extended_past`. None if that takes all the rows."""
        network = self.network
        if not Habits(network, history, past.logged).has_every_demand_now:
            return None
        commands, offtakes = commands_of(network, past, past.values, ahead, self.calibration)
        if not np.array_equal(offtakes.terminals, before.offtakes.terminals):
            return None
        now = history.index[-1]
        commands = with_sent(network, commands, now, history).rows(slice(past.seen))
        readings = past.values[:, : layout_of(network).states]
        return before.extended(
            commands, readings, now.timestamp(), new_rows, len(past.logged.values)
        )

    def _revised(self, history: pd.DataFrame, ahead: Ahead, known: Known) -> Estimate:
        past = replayed_past(self.network, history)
        return self._searched(history, past, self._replay(history, past, ahead, known), known)

    def _searched(
        self, history: pd.DataFrame, past: Past, replay: Replay, known: Known
    ) -> Estimate:
        """A young fault's place, size and even its kind become clearer with each hour."""
        if young := _to_revise(history, replay, known.revised_s):
            settled = [fault for fault in replay.faults if not any(fault is one for one in young)]
            afresh = diagnosed(replay.with_faults(settled), habit=replay.residuals)
            if len(afresh.dismissed) <= len(known.dismissed):
                return self._concluded(past, afresh, known)
            known = known._replace(revised_s=replay.epoch_s)
        found = self._concluded(past, diagnosed(replay, known.dismissed), known)
        is_same = len(found.faults) == len(known.faults)
        return found._replace(revised_s=known.revised_s) if is_same else found

    def _concluded(self, past: Past, diagnosis: Diagnosis[Replay], known: Known) -> Estimate:
        replay = diagnosis.run
        past = past._replace(logged=replay.judged(past.logged, past.row_of))
        noticed_s = {fault.place: fault.noticed_s for fault in known.faults if fault.is_open}
        faults = [
            fault._replace(
                noticed_s=max(min(fault.noticed_s, noticed_s[fault.place]), fault.since_s)
            )
            if fault.place in noticed_s and fault.is_open
            else fault
            for fault in replay.faults
        ]
        faults += silences(self.network, past.logged, known.faults)
        doubt = _doubt(replay, diagnosis)
        return Estimate(past, replay, tuple(faults), doubt, diagnosis.dismissed, replay.epoch_s)


def _to_revise(history: pd.DataFrame, replay: Replay, revised_s: float) -> list[Fault]:
    """The young faults, if it is time to seek them afresh."""
    first_s = replay.epoch_s + replay.seconds[0]
    is_all = (
        history.index[0].timestamp() >= first_s - 1e-3
        and replay.seconds[-1] - replay.seconds[0] < 2.9 * DAY_S
    )
    young = [
        fault
        for fault in replay.faults
        if fault.noticed_s >= first_s and (is_all or fault.since_s >= first_s + _LEAD_IN_S)
    ]
    ages_s = [revised_s - fault.since_s for fault in young]
    wait_s = min(_REVISED_AFTER_SHARE * min(ages_s, default=math.inf), _REVISED_EVERY_S)
    return young if replay.epoch_s >= revised_s + wait_s else []


def _doubt(replay: Replay, diagnosis: Diagnosis[Replay]) -> np.ndarray | None:
    doubts = [one.doubt for one in replay.faults if one.doubt is not None and one.is_open]
    for alarm in diagnosis.dismissed:
        is_before = replay.epoch_s + replay.seconds <= alarm.onset_s
        latest = medians(replay.residuals[~is_before][-3:])
        jump = np.nan_to_num(latest - np.nan_to_num(medians(replay.residuals[is_before])))
        doubts.append(_UNEXPLAINED_DOUBT * replay.spread(jump[None])[0])
    if len(replay.seconds) < _SHORT_ROWS and len(replay.meters):
        # Too few rows to tell a fault from a wrong start, and either may go on growing.
        trend = np.nan_to_num(replay.residuals[-1] - replay.residuals[-HISTORY_ROWS + 1 :][0])
        trend *= replay.is_pressure & (np.abs(trend) > _LEAST_TREND)
        if trend.any():
            doubts.append(_TREND_GOES_ON * replay.spread(trend[None])[0])
    return np.linalg.norm(doubts, axis=0) if doubts else None
