"""Finding a record's faults one by one, and believing only those that account for the misfit."""

import bisect
import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gaszoo.errors import SolveError
from gaszoo.estimation.alarms import BEYOND_DOUBT, Alarm, alarms_of
from gaszoo.estimation.changes import FEWEST_ROWS, Changes
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.faults import OF_METERS, Fault, Form, with_fault
from gaszoo.estimation.scales import medians, relative_drops, throughput_kg_s
from gaszoo.estimation.search import Search
from gaszoo.estimation.trials import Trial

Run = TypeVar("Run", bound=Evidence)

_MOST_FAULTS = 6
_MOST_SEARCHES = 4
# A dismissed alarm is searched again once it is older by this share, or this much hotter.
_SEARCHED_AFTER_SHARE = 0.4
_HOTTER = 1.3
# A fault must take away this share of the misfit at its start.
_EXPLAINED = 0.7
_SETTLED_S = 4 * 3600.0
_FIRST_ROWS = 3
_SLIGHT = 0.01
_NEAR_ROWS = 6
# Twice the logarithm of the odds within which another fault is a rival.
_RIVALRY = 6.0
_MOST_RIVALS = 4
# Fewer wrong readings than this may be a spike.
_FEWEST_WRONG_READINGS = 4
# Below these, nobody would act: shares of a pressure, of a metered flow, and of the throughput.
_LEAST_PRESSURE = 1.5e-3
_LEAST_FLOW = 0.02
LEAST_LEAK = 3e-3
# The model's own error, as a share of how far a pressure ranges.
_LEAST_OF_RANGE = 0.025
_SWINGS = 5.0
_SHOWN = 4.0
_IDLE_HEAT = 3.0
# Gas quality and temperature alone move a pressure by this share of its drop: untuned, and tuned.
_LEAST_DROP = (0.12, 0.02)
# Where gas has changed its way, so does wrong friction.
_LEAST_DROP_IF_SWITCHED = (0.6, 0.04)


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
    if alarm.gross is None and not _could_matter(run, alarm):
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
        if not (np.abs(effect) > _least_moves(run, is_loss=True)).any():
            return None
        if _has_an_end_left(alarm, effect, trials[0]):
            trials = search.with_ends()
            effect = run.effects([trials[0].fault]).readings[0]
        if alarm.changes is not None:
            alarm = alarm._replace(changes=alarm.changes.like(run.residuals - effect))
        if not _is_beyond_doubt(alarm, effect, 1.0 if leads else 0.6):
            return None
        alarm = alarm._replace(onset=trials[0].onset)
        is_same = bool(leads) and leads[0].fault.place == trials[0].fault.place
        if is_same and trials[0].gain < 2 * leads[0].gain:
            break
    best = trials[0]
    if alarm.gross is None and _has_an_excuse(run, best, effect):
        return None
    if alarm.gross is None and _leaves_more(run, best, effect):
        return None
    if not _explains(alarm, effect, best.onset) or not _matters(run, alarm, best.fault, effect):
        return None
    rivals = [
        one for one in trials if search.trials.merit(best) - search.trials.merit(one) < _RIVALRY
    ]
    if any(_may_be_a_spike(run, one.fault) for one in rivals):
        return None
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
    if _is_beyond_doubt(alarm, effects[best]) and _explains(alarm, effects[best], alarm.onset):
        return run.with_faults(with_fault(run.faults, ended[best]))
    return None


def _has_an_excuse(run: Evidence, best: Trial, effect: np.ndarray) -> bool:
    """A guessed start leaves a slight misfit, and so does gas on a way that no meter has seen."""
    fault = best.fault
    is_early = run.has_cold_start and fault.since_s < run.epoch_s + run.seconds[0] + _SETTLED_S
    is_slight = np.abs(effect[:, run.is_pressure]).max(initial=0) < _SLIGHT
    if is_early and (is_slight or best.onset < _FIRST_ROWS):
        return True
    switched_s = [one.since_s for one in run.faults if one.form is Form.SWITCH]
    return any(abs(fault.since_s - since_s) < _SETTLED_S for since_s in switched_s)


def _gain(view: Changes, effect: np.ndarray) -> float:
    features = view.features(effect[None])[0]
    return float(features @ (2 * view.misfit - features))


def _is_beyond_doubt(alarm: Alarm, effect: np.ndarray, share: float = 1.0) -> bool:
    if alarm.gross is not None:
        return True
    return alarm.changes is not None and _gain(alarm.changes, effect) > (share * BEYOND_DOUBT) ** 2


def _explains(alarm: Alarm, effect: np.ndarray, onset: int) -> bool:
    """Whether little is left of a gross misfit, or else of the change around `onset`."""
    if alarm.gross is not None:
        gross = alarm.gross
        left = gross.misfit - gross.features(effect[None])[0]
        is_less = left @ left < gross.misfit @ gross.misfit
        return is_less and gross.excess(left) <= (1 - _EXPLAINED) * gross.excess(gross.misfit)
    changes = alarm.changes
    assert changes is not None
    before = changes.scan(changes.misfit)
    after = changes.scan(changes.misfit - changes.features(effect[None])[0])
    near = np.abs(before.rows - onset) <= _NEAR_ROWS * max(np.median(np.diff(before.rows)), 1)
    left = after.together[:, near].max()
    return bool(
        changes.surprise(left) < 4 or left < (1 - _EXPLAINED) * before.together[:, near].max()
    )


def _leaves_more(run: Evidence, best: Trial, effect: np.ndarray) -> bool:
    """Whether most of what the meters then did is left, which would pass for their wander."""
    before, after = np.split(run.residuals, [max(best.onset, 0) + 1])
    usual = medians(before)
    least = np.fmax(_least_moves(run, is_loss=True), 6 * medians(np.abs(before - usual)))
    rows = np.flatnonzero(effect[len(before) :].any(axis=1))[: 4 * _NEAR_ROWS]
    moved = after[rows] - usual
    excess, left = (
        np.nansum(np.maximum(np.abs(medians(values)) / least - 1, 0) ** 2)
        for values in (moved, moved - effect[len(before) :][rows])
    )
    return bool(left > 1 + excess / 2)


def _has_an_end_left(alarm: Alarm, effect: np.ndarray, best: Trial) -> bool:
    changes = alarm.changes
    if changes is None or math.isfinite(best.fault.until_s):
        return False
    scan = changes.scan(changes.misfit - changes.features(effect[None])[0])
    return bool(changes.surprise(scan.together[0].max()) > 5)


def _least_moves(run: Evidence, is_loss: bool) -> np.ndarray:
    """Per meter, the least that is worth acting on. Lost gas is worth more than a wrong reading."""
    least_kg_s = LEAST_LEAK * throughput_kg_s(run)
    of_flow = np.maximum(0.0 if is_loss else _LEAST_FLOW, least_kg_s / run.sizes)
    ranges = np.ptp(run.states[:, run.meters], axis=0) / run.sizes
    has_switched = (run.commands.on != run.commands.on[0]).any()
    of_drop = (_LEAST_DROP_IF_SWITCHED if has_switched else _LEAST_DROP)[run.is_tuned]
    of_model = np.maximum(of_drop * relative_drops(run), _LEAST_OF_RANGE * ranges)
    of_pressure = np.maximum(_LEAST_PRESSURE / (3 if is_loss else 1), of_model)
    return np.where(run.is_pressure, of_pressure, of_flow)


def _could_matter(run: Evidence, alarm: Alarm) -> bool:
    """Whether the meters that show an alarm have moved far enough to be worth a search."""
    before, after = np.split(run.residuals, [alarm.onset + 1])
    usual = medians(before)
    parts = after[:_NEAR_ROWS], after, after[-_NEAR_ROWS:]
    moved = np.fmax.reduce([np.abs(medians(part) - usual) for part in parts])
    heat = alarm.heat[moved > 0.7 * _least_moves(run, is_loss=True)]
    # Every meter has some heat, since it is the highest of many starts.
    return bool(np.maximum(heat**2 - _IDLE_HEAT**2, 0).sum() > _SHOWN**2 - _IDLE_HEAT**2)


def _matters(run: Evidence, alarm: Alarm, fault: Fault, effect: np.ndarray) -> bool:
    """Whether it is worth acting on, and moves a meter by more than that meter swings anyway."""
    if fault.form is Form.LEAK and fault.size < LEAST_LEAK * throughput_kg_s(run):
        return False
    if fault.form is Form.DEMAND and abs(fault.size) < _LEAST_FLOW:
        return False
    least = _least_moves(run, is_loss=fault.form in (Form.LEAK, Form.DEMAND))
    moved = np.abs(effect).max(axis=0) * run.is_witness
    if alarm.changes is None or alarm.gross is not None:
        return bool((moved > least).any())
    least = np.maximum(least, _SWINGS * alarm.changes.swings(run.residuals - effect))
    # The meters that it moves so far must show it by themselves.
    features = alarm.changes.features((effect * (moved > least))[None])[0]
    return bool(features @ alarm.changes.misfit > _SHOWN * np.linalg.norm(features))


def _may_be_a_spike(run: Evidence, fault: Fault) -> bool:
    if fault.form not in OF_METERS:
        return False
    residuals = run.residuals[:, np.searchsorted(run.meters, fault.slot)]
    wrong = fault.shows_at(run.epoch_s + run.seconds) & ~np.isnan(residuals)
    return bool(wrong.sum() < _FEWEST_WRONG_READINGS)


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
