"""Finding a record's faults one by one, and believing only those that account for the misfit."""

import bisect
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gaszoo.errors import SolveError
from gaszoo.estimation.alarms import BEYOND_DOUBT, Alarm, alarms_of
from gaszoo.estimation.belief import (
    could_matter,
    explains,
    has_an_end_left,
    is_believed,
    is_beyond_doubt,
    least_moves,
    may_be_a_spike,
)
from gaszoo.estimation.changes import FEWEST_ROWS, Changes
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.faults import Fault, with_fault
from gaszoo.estimation.search import Search
from gaszoo.estimation.trials import Trial

Run = TypeVar("Run", bound=Evidence)

_MOST_FAULTS = 6
_MOST_SEARCHES = 4
# A dismissed alarm is searched again once it is older by this share, or this much hotter.
_SEARCHED_AFTER_SHARE = 0.4
_HOTTER = 1.3
# Twice the logarithm of the odds within which another fault is a rival.
_RIVALRY = 6.0
# Spikes are far more common than faults.
_SPIKE_RIVALRY = 16.0
_MOST_RIVALS = 4


class Dismissed(NamedTuple):
    """An alarm that no fault explained when it was searched."""

    is_gross: bool
    onset_s: float
    heat: float
    searched_s: float

    def still_holds(self, now: "Dismissed") -> bool:
        """Whether a search would have little more to go on than it had."""
        age_s = self.searched_s - self.onset_s
        is_fresh = now.searched_s < self.searched_s + _SEARCHED_AFTER_SHARE * age_s
        return is_fresh and now.is_gross == self.is_gross and now.heat < _HOTTER * self.heat


class Diagnosis(NamedTuple, Generic[Run]):
    """The record as it runs with its faults, and the alarms that none of them explains."""

    run: Run
    dismissed: tuple[Dismissed, ...]


def diagnosed(
    run: Run, earlier: Sequence[Dismissed] = (), habit: np.ndarray | None = None
) -> Diagnosis[Run]:
    """Add faults to those that the run has, for as long as its meters call for one.

    Args:
        run: A record, run through a model.
        earlier: Alarms that were searched in vain.
        habit: The residuals that an earlier diagnosis left, if this one is to replace it.
    """
    found = 0
    given = run.faults
    while True:
        times_s = run.epoch_s + run.seconds
        dismissed = []
        for alarm in alarms_of(run, habit):
            onset_s = float(times_s[alarm.onset] if alarm.onset >= 0 else times_s[0] - 1)
            now = Dismissed(bool(alarm.gross), onset_s, float(alarm.heat.max()), float(times_s[-1]))
            known = next((one for one in earlier if one.still_holds(now)), None)
            better = _mended(run, alarm) if known is None and found < _MOST_FAULTS else None
            if better is not None:
                break
            dismissed.append(known or now)
        else:
            return Diagnosis(run, tuple(dismissed))
        run = _without_needless(
            better, [one for one in run.faults if not any(map(one.is_same_as, given))]
        )
        found += 1


def _without_needless(run: Run, guesses: Sequence[Fault]) -> Run:
    """An early guess may have stood for part of the fault that was found after it."""
    for guess in guesses:
        simpler = run.with_faults([fault for fault in run.faults if not fault.is_same_as(guess)])
        if not alarms_of(simpler):
            return simpler
    return run


def _mended(run: Run, alarm: Alarm) -> Run | None:
    """The run with the one more fault, or the one repair, that explains the alarm."""
    repaired = _repaired(run, alarm)
    if repaired is not None:
        return repaired
    if alarm.gross is None and not could_matter(run, alarm):
        return None
    trials: list[Trial] = []
    # Each search tells the fault better from the record's habit, and the next has that to go by.
    for _ in range(_MOST_SEARCHES):
        leads = trials
        search = Search(run, alarm)
        trials = search.run(leads)
        if not trials:
            return None
        effect = run.effects([trials[0].fault]).readings[0]
        if not (np.abs(effect) > least_moves(run, is_loss=True)).any():
            return None
        if has_an_end_left(alarm, effect, trials[0]):
            trials = search.with_ends()
            effect = run.effects([trials[0].fault]).readings[0]
        if alarm.changes is not None:
            alarm = alarm._replace(changes=alarm.changes.like(run.residuals - effect))
        if not is_beyond_doubt(alarm, effect, 1.0 if leads else 0.6):
            return None
        alarm = alarm._replace(onset=trials[0].onset)
        is_same = bool(leads) and leads[0].fault.place == trials[0].fault.place
        if is_same and trials[0].gain < 2 * leads[0].gain:
            break
    best = trials[0]
    if not is_believed(run, alarm, best, effect):
        return None
    behind = [(search.trials.merit(best) - search.trials.merit(one), one) for one in trials]
    if any(may_be_a_spike(run, one.fault) for gap, one in behind if gap < _SPIKE_RIVALRY):
        return None
    rivals = [one for gap, one in behind if gap < _RIVALRY]
    fault = best.fault._replace(
        noticed_s=_noticed_s(run, alarm, effect, best.onset),
        rivals=tuple(one.fault.place for one in rivals[1 : 1 + _MOST_RIVALS]),
        doubt=_doubt(search, trials),
    )
    try:
        return run.with_faults(with_fault(run.faults, fault))
    except SolveError:
        return None


def _repaired(run: Run, alarm: Alarm) -> Run | None:
    """The run in which one of its faults has ended, if that explains the alarm."""
    times_s = run.epoch_s + run.seconds
    onsets = np.unique(np.clip(alarm.onset + np.arange(-4, 3), 0, len(times_s) - 2))
    ends_s = [*times_s[onsets], times_s[0] - 1.0]
    ended = [
        fault._replace(until_s=float(end_s))
        for fault in run.faults
        for end_s in ends_s
        if fault.since_s < end_s < fault.until_s
    ]
    if not ended:
        return None
    effects = np.nan_to_num(run.effects(ended).readings)
    views = [view for view in (alarm.changes, alarm.gross) if view is not None]
    left = sum(((view.misfit - view.features(effects)) ** 2).sum(axis=1) for view in views)
    best = int(np.argmin(left))
    if is_beyond_doubt(alarm, effects[best]) and explains(alarm, effects[best], alarm.onset):
        return run.with_faults(with_fault(run.faults, ended[best]))
    return None


def _noticed_s(run: Evidence, alarm: Alarm, effect: np.ndarray, onset: int) -> float:
    """The first row at which the record up to there put the fault beyond doubt."""

    def is_shown(last_row: int) -> bool:
        changes = Changes(run, last_row + 1) if last_row >= FEWEST_ROWS else None
        if changes is None or not changes.is_usable:
            return False
        changes = changes.like(run.residuals - effect)
        features = changes.features(effect[None])[0]
        return bool(features @ changes.misfit > BEYOND_DOUBT * np.linalg.norm(features) + 1e-9)

    rows = range(onset + 1, len(run.seconds) - 1)
    noticed = rows.start + bisect.bisect_left(rows, True, key=is_shown)
    if alarm.gross is not None:
        noticed = min(noticed, max(alarm.gross.first_row, onset + 1))
    return float(run.epoch_s + run.seconds[noticed])


def _doubt(search: Search, trials: Sequence[Trial]) -> np.ndarray:
    """The spread of the last state over the likely faults and sizes."""
    merits = np.array([search.trials.merit(trial) for trial in trials[:20]])
    chances = np.exp((merits - merits[0]) / 4)
    best = trials[0]
    gaps = np.array([trial.last - best.last for trial in trials[:20]])
    variance = chances @ gaps**2 / chances.sum() + (search.trials.size_error(best) * best.last) ** 2
    return np.sqrt(variance)
