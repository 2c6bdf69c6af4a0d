"""From an alarm to the one fault that explains it best."""

import bisect
import math
from collections.abc import Sequence

import numpy as np

from gaszoo.estimation.alarms import BEFORE_THE_RECORD, Alarm
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.faults import OF_METERS, SCALABLE, Fault, Form
from gaszoo.estimation.suspects import Suspects, node_of
from gaszoo.estimation.trials import Trial, Trials

# Rows times states that the first round of trials may simulate, and its fewest faults.
_FIRST_ROUND_VALUES = 40_000_000
_FEWEST_SUSPECTS = 48
_HOT_METERS = 3
_NEIGHBOURS = 12
_CLIMBS = 12
_FINALISTS = 3
# A fault that explains less than this share of what the best does is not refined.
_CONTENDS = 0.25
_RETRIED = 16
_SHIFTS = (1, 2, 3, 5, 8, 12, 18, 27, 40)
_ENDS = 12
_MOST_METER_ENDS = 100


class Search:
    """Tries every kind of fault near the meters that show the alarm, then narrows the best."""

    def __init__(self, evidence: Evidence, alarm: Alarm) -> None:
        self._evidence = evidence
        self._alarm = alarm
        self._rows = len(evidence.seconds)
        self._hottest = np.argsort(-alarm.heat)[:_HOT_METERS].tolist()
        self._suspects = Suspects(evidence, alarm.onset)
        self.trials = Trials(evidence, alarm)

    def run(self, leads: Sequence[Trial] = ()) -> list[Trial]:
        """The possible faults, the likeliest first. `leads` are those of an earlier search."""
        trials = self.trials
        trials.run(self._meter_faults())
        first = [trials.starting(one, self._alarm.onset) for one in self._first_suspects()]
        if leads:
            first = [self._like(one, leads[0]) for one in first]
            first += [trial.fault for trial in leads[:_FINALISTS]]
        trials.run(first)
        self._climb()
        self._move_starts(self._finalists())
        self._retry_from_the_best_start()
        self._climb()
        self._try_variants()
        self._move_starts(self._finalists())
        self._try_ends([one for one in self._finalists() if one.fault.form is Form.BIAS])
        return self._resized()

    def with_ends(self) -> list[Trial]:
        """The same, if any of the best faults may be over."""
        self._try_ends(self.trials.ranked()[:_FINALISTS])
        return self._resized()

    def _try_ends(self, trials: list[Trial]) -> None:
        for trial in trials:
            self.trials.run(self._endings(trial) + self._mirrored(trial))
            if not self.trials[trial.fault].fault.is_open:
                self._move_starts([self.trials[trial.fault]])
                self.trials.run(self._endings(self.trials[trial.fault]))

    def _try_variants(self) -> None:
        """Those of the best leaks and the best set point, and then finer ones of these."""
        for forms, count in (
            ({Form.LEAK}, 2 * _FINALISTS),
            ({Form.OFFSET}, 1),
            ({Form.CEILING, Form.RATIO}, 2),
        ):
            ranked = self.trials.ranked(of_meters=False)
            leaders = [trial.fault for trial in ranked if trial.fault.form in forms][:count]
            self.trials.run(one for fault in leaders for one in self._suspects.variants(fault))

    def _meter_faults(self) -> list[Fault]:
        evidence = self._evidence
        faults = []
        for meter in self._hottest:
            slot = int(evidence.meters[meter])
            step, ramp = self._alarm.meter_onsets[:, meter].tolist()
            forms = {Form.BIAS: step, Form.DRIFT: ramp}
            if not evidence.is_pressure[meter]:
                forms[Form.GAIN] = step
            for form, onset in forms.items():
                fault = Fault(form, slot, 0.01, 0.0)
                faults += [self.trials.starting(fault, at) for at in {onset, self._alarm.onset}]
        return faults

    def _first_suspects(self) -> list[Fault]:
        """On a large network: the nearest half of what is affordable, and a sample of the rest."""
        evidence = self._evidence
        nodes = [node_of(evidence.network, int(evidence.meters[at])) for at in self._hottest]
        ordered = self._suspects.nearest(nodes)
        affordable = _FIRST_ROUND_VALUES // evidence.states[max(self._alarm.onset, 0) :].size
        half = max(affordable, _FEWEST_SUSPECTS) // 2
        far = ordered[half:]
        return ordered[:half] + far[:: math.ceil(len(far) / half) or 1]

    def _climb(self) -> None:
        """Try the neighbours of the best fault until it is the best among them."""
        for _ in range(_CLIMBS):
            leaders = self.trials.ranked(of_meters=False)
            if not leaders:
                return
            best = leaders[0]
            near = self._suspects.nearest([node_of(self._evidence.network, best.fault.slot)])
            untried = [fault for fault in near[: 3 * _NEIGHBOURS] if fault not in self.trials]
            if not untried:
                return
            self.trials.run(self._like(fault, best) for fault in untried[:_NEIGHBOURS])

    def _like(self, fault: Fault, best: Trial) -> Fault:
        """At the best fault's start, and at its size if both are leaks."""
        if fault.form is best.fault.form is Form.LEAK and best.fault.size > 0:
            fault = fault._replace(size=best.fault.size)
        return fault._replace(since_s=best.fault.since_s)

    def _finalists(self) -> list[Trial]:
        """The best of each form, since a start that suits one form may not suit another."""
        by_form: dict[Form, Trial] = {}
        for trial in self.trials.ranked():
            by_form.setdefault(trial.fault.form, trial)
        most = max((trial.gain for trial in by_form.values()), default=0.0)
        return [trial for trial in by_form.values() if trial.gain > _CONTENDS * most]

    def _move_starts(self, trials: list[Trial]) -> None:
        for trial in trials:
            tried = {trial.onset}
            shifts: tuple[int, ...] = _SHIFTS
            while True:
                onsets = {trial.onset + sign * shift for shift in shifts for sign in (-1, 1)}
                onsets = {int(np.clip(at, BEFORE_THE_RECORD, self._rows - 2)) for at in onsets}
                onsets = (onsets | {BEFORE_THE_RECORD} if self._alarm.gross else onsets) - tried
                tried |= onsets
                self.trials.run(self.trials.starting(trial.fault, at) for at in sorted(onsets))
                moved = self.trials[trial.fault]
                if moved.onset == trial.onset:
                    break
                shifts = _SHIFTS[
                    : max(bisect.bisect(_SHIFTS, abs(moved.onset - trial.onset)) - 1, 1)
                ]
                trial = moved

    def _retry_from_the_best_start(self) -> None:
        leaders = self.trials.ranked(of_meters=False)
        if leaders:
            best = leaders[0]
            self.trials.run(
                (self._like(one.fault, best) for one in leaders[:_RETRIED]), afresh=True
            )

    def _endings(self, trial: Trial) -> list[Fault]:
        times_s = self._evidence.epoch_s + self._evidence.seconds
        later = np.arange(trial.onset + 2, self._rows - 2)
        if not trial.fault.is_open:
            reach = len(later) // _ENDS + 1
            later = later[np.abs(later - np.searchsorted(times_s, trial.fault.until_s)) <= reach]
        chosen = later[:: _stride(trial.fault, len(later))]
        return [trial.fault._replace(until_s=float(times_s[row])) for row in chosen]

    def _mirrored(self, trial: Trial) -> list[Fault]:
        """What looks like a fault's start may be the end of its opposite."""
        fault = trial.fault
        if fault.form not in SCALABLE or not fault.is_open:
            return []
        ended = fault._replace(size=-fault.size, until_s=fault.since_s)
        earlier = range(0, trial.onset - 2, _stride(fault, trial.onset))
        return [self.trials.starting(ended, onset) for onset in earlier]

    def _resized(self) -> list[Trial]:
        """A large fault's effect is not in proportion to its size, so the leaders run again."""
        for _ in range(4):
            rough = [one.fault for one in self.trials.ranked()[:_FINALISTS] if not one.is_exact]
            self.trials.run(rough, afresh=True)
        return self.trials.ranked()


def _stride(fault: Fault, rows: int) -> int:
    """A reading jumps within one row, and its trials need no simulation."""
    return max(rows // (_MOST_METER_ENDS if fault.form in OF_METERS else 2 * _ENDS), 1)
