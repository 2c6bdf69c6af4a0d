"""Faults tried against an alarm: how much of the misfit each explains, and at what size."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gaszoo.estimation.alarms import BEFORE_THE_RECORD, Alarm
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.faults import OF_METERS, SCALABLE, Fault, Form

# The values that one batch of trials may hold.
_BATCH_VALUES = 8_000_000
# The model gets this share of a fault's effect wrong, which blurs the choice between faults.
_MODEL_ERROR = 0.02
# Of what a switch does, through friction that it has not seen: before and after fine-tuning.
_SWITCH_ERROR = (0.25, 0.1)
# Twice the logarithm of how much rarer than a leak each form is taken to be.
_RARITY = {
    Form.SWITCH: -4.0,
    Form.OFFSET: -4.0,
    Form.CEILING: 6.0,
    Form.RATIO: 6.0,
    Form.DEMAND: 14.0,
    Form.BIAS: -2.0,
    Form.GAIN: 2.0,
    Form.DRIFT: -2.0,
}
# To take a leak for a flow meter's fault is the worse mistake.
_FLOW_METER_RARITY = 5.0


class Trial(NamedTuple):
    """A fault at its best size. `gain` is the chi-squared that it takes away."""

    fault: Fault
    onset: int
    gain: float
    last: np.ndarray  # [S] what it changes in the last state
    is_exact: bool  # False if its effect was scaled from another size

    @property
    def is_possible(self) -> bool:
        return self.gain > 0 and not (self.fault.form is Form.LEAK and self.fault.size < 0)


def batches_of(evidence: Evidence, faults: list[Fault]) -> list[list[Fault]]:
    """As many together as fit in memory."""
    at_once = max(_BATCH_VALUES // evidence.states.size, 2)
    return [faults[first : first + at_once] for first in range(0, len(faults), at_once)]


class Trials:
    """Keeps the best trial at each place."""

    def __init__(self, evidence: Evidence, alarm: Alarm) -> None:
        self._evidence = evidence
        self._views = [view for view in (alarm.changes, alarm.gross) if view is not None]
        self._misfit = np.concatenate([view.misfit for view in self._views])
        self._times_s = evidence.epoch_s + evidence.seconds
        self._best: dict[tuple[Form, int], Trial] = {}

    def __contains__(self, fault: Fault) -> bool:
        return fault.place in self._best

    def __getitem__(self, fault: Fault) -> Trial:
        return self._best[fault.place]

    def starting(self, fault: Fault, onset: int) -> Fault:
        """The fault, begun just after this row."""
        is_older = onset == BEFORE_THE_RECORD
        return fault._replace(since_s=self._times_s[0] - 1.0 if is_older else self._times_s[onset])

    def run(self, faults: Iterable[Fault], afresh: bool = False) -> None:
        """Try these. With `afresh`, earlier trials at their places no longer count."""
        faults = list(faults)
        for fault in faults if afresh else ():
            self._best.pop(fault.place, None)
        for some in batches_of(self._evidence, faults):
            self._run_batch(some)

    def ranked(self, of_meters: bool | None = None) -> list[Trial]:
        """The likeliest first: of all the possible ones, or of all those of one family."""
        trials = self._best.values()
        if of_meters is None:
            chosen = [trial for trial in trials if trial.is_possible]
        else:
            chosen = [trial for trial in trials if (trial.fault.form in OF_METERS) == of_meters]
        return sorted(chosen, key=self.merit, reverse=True)

    def merit(self, trial: Trial) -> float:
        """Twice the logarithm of its odds, up to a constant."""
        return trial.gain / self._blur - self._cost(trial)

    def size_error(self, trial: Trial) -> float:
        """One standard deviation of a fault's size, as a share of it."""
        return math.sqrt(self._blur / trial.gain)

    def _cost(self, trial: Trial) -> float:
        """A size that is free to fit anything counts against a fault, and so does an end."""
        is_free = trial.fault.form is not Form.SWITCH
        of_size = is_free * math.log(1 + max(trial.gain, 0) / self._blur)
        of_end = 15.0 * (not trial.fault.is_open)
        nodes = len(self._evidence.network.node)
        is_flow = trial.fault.form in OF_METERS and trial.fault.slot >= nodes
        return _RARITY.get(trial.fault.form, 0.0) + of_size + of_end + _FLOW_METER_RARITY * is_flow

    def _run_batch(self, faults: list[Fault]) -> None:
        effects = self._evidence.effects(faults)
        can_run = ~np.isnan(effects.last).any(axis=1)
        readings = np.nan_to_num(effects.readings)
        features = np.hstack([view.features(readings) for view in self._views])
        matches = features @ self._misfit
        norms = np.einsum("ij,ij->i", features, features) + 1e-12
        trials = []
        for fault, match, norm, last, ran in zip(
            faults, matches, norms, effects.last, can_run, strict=True
        ):
            scale = match / norm if fault.form in SCALABLE and norm > 1e-6 else 1.0
            gain = scale * (2 * match - scale * norm) if ran else -math.inf
            if fault.form is Form.SWITCH:
                gain += (match - norm) ** 2 / (norm + _SWITCH_ERROR[self._evidence.is_tuned] ** -2)
            onset = int(np.searchsorted(self._times_s, fault.since_s + 1e-3)) - 1
            scaled = fault._replace(size=float(scale * fault.size))
            trials.append(Trial(scaled, onset, gain, scale * last, abs(scale - 1) < 0.02))
        most = max(trial.gain for trial in (*trials, *self._best.values()))
        self._blur = 1 + _MODEL_ERROR**2 * max(most, 0)
        for trial in trials:
            known = self._best.get(trial.fault.place)
            if known is None or self.merit(trial) > self.merit(known):
                self._best[trial.fault.place] = trial
