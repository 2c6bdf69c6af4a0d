"""Whether the meters and the model disagree by more than they should, and since when.

A change in the residuals shows a slight fault. A gross misfit shows one that is older than the
record, or that began just as the commands changed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaszoo.estimation.balances import Balances
from gaszoo.estimation.changes import FEWEST_ROWS, Changes
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.scales import (
    bends,
    lasting_error,
    least_lasting_error,
    least_noise,
    medians,
    scatter,
)
from gaszoo.estimation.wander import Wander

# The row after which a fault begins, if it is older than the record.
BEFORE_THE_RECORD = -1
# In standard deviations: what starts a search, and what a fault must then reach.
_SUSPICIOUS = 5.0
BEYOND_DOUBT = 6.5
_GROSS = 5.0
_GROSS_THROUGHOUT = 4.0
_TOLERATED = 3.0
# The share of the demand whose guess could make a gross misfit: untuned, and tuned.
_MOST_GUESSED = (0.25, 0.05)
_HABIT_ROWS = 24
_MISSED_BEND = 0.3
# A guessed start has its flows wrong by this share, which fades in this time.
_START_FLOW_ERROR = 0.2
_START_FADES_S = 4 * 3600.0


class Levels:
    """The residuals, against what a file's wrong friction or a meter's offset could make them."""

    def __init__(self, evidence: Evidence) -> None:
        self.residuals = np.where(evidence.is_witness, evidence.residuals, np.nan)
        guessed = evidence.guesses.at(evidence.epoch_s + evidence.seconds)
        self.residuals[guessed > _MOST_GUESSED[evidence.is_tuned]] = np.nan
        simulated = evidence.states[:, evidence.meters] / evidence.sizes
        noise = least_noise(evidence)
        if len(simulated) >= FEWEST_ROWS:
            noise = np.maximum(noise, scatter(self.residuals))
        self._passing = noise**2 + (_MISSED_BEND * bends(simulated)) ** 2
        least = least_lasting_error(evidence)
        self.balances = Balances(evidence)
        self.residuals = self.balances.joined(self.residuals)
        self._balance_errors = self.balances.errors(np.hypot(least, noise))
        self._allow(evidence, least)
        # Friction's share takes time to work out, and a quiet record has no need of it.
        if self.is_suspicious or self.gross_since() is not None:
            self._allow(evidence, lasting_error(evidence))

    @property
    def is_suspicious(self) -> bool:
        """Whether a meter is far enough off for most of the record to look further back."""
        return bool(np.abs(self.throughout).max(initial=0) > _TOLERATED)

    def _allow(self, evidence: Evidence, lasting: np.ndarray) -> None:
        if evidence.has_cold_start:
            at_first = np.where(evidence.is_pressure, 2 * lasting, _START_FLOW_ERROR)
            age_s = evidence.seconds[:, None] - evidence.seconds[0]
            lasting = np.hypot(lasting, at_first * np.exp(-age_s / _START_FADES_S))
        counts = np.maximum((~np.isnan(evidence.residuals)).sum(axis=0), 1)
        of_balances = np.tile(self._balance_errors, (len(self.residuals), 1))
        self.errors = np.hstack([np.sqrt(lasting**2 + self._passing), of_balances])
        errors_of_a_median = np.hstack(
            [np.sqrt(lasting**2 + 2 * self._passing / counts), of_balances]
        )
        self.throughout = np.nan_to_num(medians(self.residuals / errors_of_a_median))

    def gross_since(self) -> int | None:
        """The row before the first misfit that a second reading or a second meter confirms."""
        is_gross = np.abs(self.residuals) > _GROSS * self.errors
        is_confirmed = is_gross.sum(axis=1) > 1
        is_confirmed[:-1] = (is_gross[:-1] & is_gross[1:]).any(axis=1)
        if is_confirmed.any():
            return self._start_of(int(is_confirmed.argmax()))
        is_gross_throughout = np.abs(self.throughout).max(initial=0) > _GROSS_THROUGHOUT
        return BEFORE_THE_RECORD if is_gross_throughout else None

    def _start_of(self, gross_row: int) -> int:
        """The last earlier row at which the worst meter was not yet well on its way."""
        meter = np.nanargmax(np.abs(self.residuals[gross_row] / self.errors[gross_row]))
        shares = self.residuals[: gross_row + 1, meter] / self.residuals[gross_row, meter]
        was_sound = np.flatnonzero(shares[1:] < 0.4) + 1
        if len(was_sound):
            return int(was_sound[-1])
        return 0 if shares[0] < 0.4 else BEFORE_THE_RECORD


class Gross:
    """The misfit after row `onset`, in units of `Levels.errors`, as a mean over those rows."""

    def __init__(self, levels: Levels, onset: int) -> None:
        self.first_row = onset + 1
        self._rows = slice(self.first_row, None)
        residuals = levels.residuals[self._rows]
        is_read = ~np.isnan(residuals)
        counts = np.maximum(is_read.sum(axis=0), 1)
        self._weights = is_read / levels.errors[self._rows] / np.sqrt(counts)
        self._shape = residuals.shape
        self._balances = levels.balances
        self.misfit = (np.nan_to_num(residuals) * self._weights).ravel()

    def features(self, changes: np.ndarray) -> np.ndarray:
        """Changes [cases, rows, meters] as [cases, n]."""
        return (self._balances.joined(changes[:, self._rows]) * self._weights).reshape(
            len(changes), -1
        )

    def by_meter(self, misfit: np.ndarray) -> np.ndarray:
        """Each meter's root mean square."""
        return np.linalg.norm(misfit.reshape(self._shape), axis=0)[
            : self._shape[1] - self._balances.count
        ]

    def excess(self, misfit: np.ndarray) -> float:
        """How much of a misfit is beyond what is tolerated."""
        tolerated = _TOLERATED * np.sqrt((self._weights > 0) / (self._weights > 0).sum(0).clip(1))
        return float(np.sum(np.maximum(np.abs(misfit) - tolerated.ravel(), 0) ** 2))


class Alarm(NamedTuple):
    """Something began after row `onset`. One of the two views may be absent."""

    onset: int
    changes: Changes | None
    gross: Gross | None
    heat: np.ndarray  # per meter, how strongly it shows that
    meter_onsets: np.ndarray  # [2, meters] where a step and a ramp of each alone would begin


def alarms_of(evidence: Evidence, habit: np.ndarray | None = None) -> list[Alarm]:
    """None if all is as it should be. With two, the first takes the second for part of itself.

    `habit` is what the residuals are thought to be without any fault, if that is known.
    """
    levels = Levels(evidence)
    gross_since = levels.gross_since()
    changes = Changes(evidence) if len(evidence.seconds) >= FEWEST_ROWS else None
    changes = changes if changes and changes.is_usable else None
    change = _of_a_change(changes) if changes else None
    if changes and change:
        # It must also stand out from the record's own wander.
        views = [changes.allowing(one) for one in _wanders(evidence, changes, change, habit)]
        changes = max(views, key=lambda view: view.scan(view.misfit).together.max())
        change = _of_a_change(changes)
    if gross_since is None:
        return [change] if change else []
    # A fault that has filled most of the record is gross throughout, but its start still shows.
    onset = gross_since if change is None or gross_since >= 0 else change.onset
    gross = Gross(levels, onset)
    heat = gross.by_meter(gross.misfit)
    if change is None:
        return [Alarm(onset, changes, gross, heat, np.full((2, len(heat)), onset))]
    return [change._replace(onset=onset, gross=gross, heat=np.hypot(heat, change.heat)), change]


def _wanders(
    evidence: Evidence, still: Changes, change: Alarm, habit: np.ndarray | None
) -> Iterator[Wander]:
    """Guesses at it that a fault does not spoil."""
    if habit is not None:
        yield still.habit(habit)
    meter = int(change.heat.argmax())
    drift = np.zeros(evidence.residuals.shape)
    drift[:, meter] = np.maximum(
        evidence.seconds - evidence.seconds[change.meter_onsets[1, meter]], 0
    )
    features = still.features(drift[None])[0]
    drift *= features @ still.misfit / (features @ features + 1e-12)
    before, after = np.split(evidence.residuals, [change.onset + 1])
    step = np.nan_to_num(medians(after) - medians(before))
    yield from still.habits(
        np.stack([evidence.residuals - drift, np.vstack([before, after - step])])
    )
    if change.onset >= min(_HABIT_ROWS, len(evidence.seconds) // 2):
        earlier = Changes(evidence, change.onset - 1)
        if earlier.is_usable:
            yield earlier.habit(evidence.residuals)


def _of_a_change(changes: Changes) -> Alarm | None:
    scan = changes.scan(changes.misfit)
    by_meter = np.abs(scan.by_meter)
    if max(by_meter.max() - 0.5, changes.surprise(scan.together.max())) < _SUSPICIOUS:
        return None
    steps = scan.together[0]
    at = int(steps.argmax())
    # Of a fault that came and went, the start is wanted.
    is_opposite = scan.by_meter[0, :at] @ scan.by_meter[0, at] < 0
    earlier = np.where(is_opposite, steps[:at], 0.0)
    if earlier.max(initial=0) > 0.5 * steps[at]:
        at = int(earlier.argmax())
    heat = by_meter.max(axis=(0, 1))
    return Alarm(int(scan.rows[at]), changes, None, heat, scan.rows[by_meter.argmax(axis=1)])
