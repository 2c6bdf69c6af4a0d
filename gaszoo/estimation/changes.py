"""How surprising a change in the residuals is, given how they usually behave.

Residuals are taken to be each meter's own noise, a slow wander that meters may share, and any
multiple of a few shapes: a constant, the fading of a wrong start, and until the model is tuned, the
network's main movements. So a file's wrong friction and a meter's old offset are no change.
"""

import copy
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.scales import bends, least_noise, medians, scatter, surprise
from gaszoo.estimation.wander import Wander, still, wander_of

FEWEST_ROWS = 8
_SHORT_ROWS = 32
_MOST_GUESSED = 0.03
_MOST_ROWS = 150
_WANDER_S = 12 * 3600.0
# A guessed start jolts the flows for this long.
_JOLT_S = 1800.0
_MOVEMENTS = 5
_SWITCHES = 6
_FADING_S = (2 * 3600.0, 8 * 3600.0, 1800.0)
# The share of a sharp bend that a model may miss, and in units of noise, what voids a reading.
MISSED_BEND = 0.15
_VOIDING = 3.0


class Scan(NamedTuple):
    """For a step and for a ramp that start after each of `rows`."""

    rows: np.ndarray
    by_meter: np.ndarray  # [2, rows, meters] standard deviations, if it is of that meter alone
    together: np.ndarray  # [2, rows] chi-squared, whichever meters it is of


class Changes:
    """The first `rows` of a record. Rows are averaged in groups if there are many.

    It allows for next to no wander. `allowing` gives one that allows for more.
    """

    def __init__(self, evidence: Evidence, rows: int | None = None) -> None:
        self.rows = rows = rows or len(evidence.seconds)
        self._row_seconds = evidence.seconds[:rows]
        self._residuals = evidence.residuals[:rows]
        simulated = evidence.states[:rows, evidence.meters] / evidence.sizes
        bend = bends(simulated)
        least = np.maximum(least_noise(evidence), 0.5 * MISSED_BEND * medians(bend))
        noise = scatter(self._residuals)
        if rows < _SHORT_ROWS:
            # A fault's slope may fill most of a short record.
            noise = np.minimum(
                noise, 1.5 * scatter(np.diff(self._residuals, axis=0)) / math.sqrt(3)
            )
        noise = np.maximum(noise, least)
        self._is_seen = ~np.isnan(self._residuals) & (MISSED_BEND * bend < _VOIDING * noise)
        self._is_seen &= evidence.is_witness
        # What is guessed for most of a record is part of its wander.
        guessed = evidence.guesses.at(evidence.epoch_s + self._row_seconds)
        self._is_seen[guessed > _MOST_GUESSED + min(np.median(guessed), 0.2)] = False
        if evidence.has_cold_start:
            self._is_seen[self._row_seconds <= self._row_seconds[0] + _JOLT_S] = False

        group = math.ceil(rows / _MOST_ROWS)
        self._starts = np.unique(np.arange(rows - group, -group, -group).clip(min=0))
        counts = np.add.reduceat(self._is_seen.astype(int), self._starts)
        self._kept = np.flatnonzero(counts.any(axis=1))
        self._counts = counts[self._kept]
        self.is_usable = len(self._kept) >= FEWEST_ROWS
        if not self.is_usable:
            return
        self._seconds = self._mean_of_groups(self._row_seconds[:, None])[:, 0]
        if group > 1:
            grouped = np.where(self._counts > 0, self._grouped(self._residuals), np.nan)
            noise = np.maximum(scatter(grouped), least / math.sqrt(group))
        self._noise = noise
        shapes = self._shapes(evidence, self._mean_of_groups(simulated))
        kinship = np.exp(-np.abs(self._seconds[:, None] - self._seconds) / _WANDER_S)
        free = null_space(shapes.T)
        self._slowness, turn = np.linalg.eigh(free.T @ kinship @ free)
        self._basis = free @ turn
        self._gaps = self._gaps_by_length()
        self._allow(still(len(noise)))

    def habit(self, residuals: np.ndarray) -> Wander:
        """The wander of these residuals [rows, meters]."""
        return self.habits(residuals[None])[0]

    def habits(self, cases: np.ndarray) -> list[Wander]:
        """The `habit` of each of several, which costs little more than one."""
        meters_read = int(self._counts.any(axis=0).sum())
        # Another run may have doubted a reading that this one believes.
        cases = cases[:, : self.rows]
        cases = np.where(np.isnan(cases), self._residuals, cases)
        return [wander_of(waves, self._slowness, meters_read) for waves in self._waves(cases)]

    def swings(self, residuals: np.ndarray) -> np.ndarray:
        """Per meter, the standard deviation of the slow part of these residuals."""
        waves = self._waves(residuals[None])[0]
        slow = waves[-max(len(waves) // 8, 1) :]
        return self._noise * np.sqrt(np.maximum((slow**2 - 1).sum(axis=0), 0) / len(waves))

    def allowing(self, wander: Wander) -> "Changes":
        """One that allows for this wander."""
        other = copy.copy(self)
        other._allow(wander)
        return other

    def like(self, residuals: np.ndarray) -> "Changes":
        """One that allows for the wander of these residuals."""
        return self.allowing(self.habit(residuals))

    def _allow(self, wander: Wander) -> None:
        self._directions = wander.directions
        shares = wander.directions**2
        self._shares = np.column_stack([shares, 1 - shares.sum(axis=1)])
        self._weights = wander.variances(self._slowness) ** -0.5
        self._precisions = 1 / (self._shares @ self._weights.T**-2)  # [meters, waves]
        self._among_blanks = [self._precision_among(*gap) for gap in self._gaps]
        self.misfit = self.features(self._residuals[None])[0]

    def features(self, changes: np.ndarray) -> np.ndarray:
        """Changes [cases, rows, meters] as numbers [cases, n] in which all noise is standard."""
        return self._weighed(self._waves(changes)).reshape(len(changes), -1)

    def _waves(self, changes: np.ndarray) -> np.ndarray:
        values = self._grouped(changes[:, : self.rows]) / self._noise
        waves = self._basis.T @ values
        if not self._gaps:
            return waves
        # Blank cells get their least surprising values.
        pulls = self._basis @ (waves * self._precisions.T)
        for (rows, meters), among in zip(self._gaps, self._among_blanks, strict=True):
            own = np.moveaxis(pulls[:, rows, meters], 0, -1)
            if own.any():
                values[:, rows, meters] = -np.moveaxis(np.linalg.solve(among, own), -1, 0)
        return self._basis.T @ values

    def scan(self, misfit: np.ndarray) -> Scan:
        """Where a `misfit` holds a step or a ramp."""
        rows = self._starts[self._kept][1:] - 1
        after_s = np.maximum(self._row_seconds[:, None] - self._row_seconds[rows], 0)
        shapes = np.stack([self._mean_of_groups(x) for x in (after_s > 0, after_s / _WANDER_S)])
        shapes = shapes.transpose(0, 2, 1) @ self._basis
        matches = shapes @ self._weighed(misfit.reshape(len(self._slowness), -1))
        norms = shapes**2 @ self._weights**2 + 1e-9
        along = (matches @ self._directions) ** 2
        rest = (matches**2).sum(axis=-1, keepdims=True) - along.sum(axis=-1, keepdims=True)
        together = (np.concatenate([along, rest], axis=-1) / norms).sum(axis=-1)
        return Scan(rows, matches / np.sqrt(norms @ self._shares.T), together)

    def surprise(self, together: np.ndarray) -> np.ndarray:
        """A chi-squared of a scan in standard deviations."""
        return surprise(together, self._counts.any(axis=0).sum())

    def _weighed(self, values: np.ndarray) -> np.ndarray:
        elsewhere = self._weights[:, -1:]
        extra = (values @ self._directions) * (self._weights[:, :-1] - elsewhere)
        return values * elsewhere + extra @ self._directions.T

    def _grouped(self, values: np.ndarray) -> np.ndarray:
        """Means of the cells that were read, and zero where none was."""
        sums = np.where(self._is_seen, values, 0.0)
        if len(self._starts) < self.rows:
            sums = np.add.reduceat(sums, self._starts, axis=-2)
        return sums[..., self._kept, :] / np.maximum(self._counts, 1)

    def _mean_of_groups(self, values: np.ndarray) -> np.ndarray:
        lengths = np.diff(np.r_[self._starts, self.rows])[:, None]
        return (np.add.reduceat(values.astype(float), self._starts) / lengths)[self._kept]

    def _shapes(self, evidence: Evidence, simulated: np.ndarray) -> np.ndarray:
        """[rows, shapes], the most needed first, and no more than a short record can spare."""
        moves = (simulated - simulated.mean(axis=0)) / self._noise
        moves /= np.maximum(moves.std(axis=0), 10.0)
        strengths, movements = np.linalg.eigh(moves @ moves.T)
        main = slice(-_MOVEMENTS, None)
        main_ones = movements.T[main][strengths[main] > 0.02 * len(moves)][::-1]
        shapes = [] if evidence.is_tuned else list(main_ones)
        if evidence.has_cold_start:
            for number, fading_s in enumerate(_FADING_S):
                shapes.insert(3 * number, np.exp((self._seconds[0] - self._seconds) / fading_s))
        # Gas that takes a new way meets friction that no meter has seen.
        on = evidence.commands.on[: self.rows - 1]
        switched = np.flatnonzero((on[1:] != on[:-1]).any(axis=1))[-_SWITCHES:] + 1
        is_after = np.arange(self.rows)[:, None] > switched
        regimes = list(self._mean_of_groups(is_after).T[::-1])
        shapes[1:1] = regimes + [regime * one for regime in regimes[:2] for one in main_ones[:2]]
        return np.column_stack([np.ones(len(moves)), *shapes[: len(moves) // 4]])

    def _gaps_by_length(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Blank rows [meters, blanks] and their meters [meters, 1], to be solved for together."""
        is_blank = self._counts.T == 0
        counts = is_blank.sum(axis=1)
        gaps = []
        for count in np.unique(counts[(counts > 0) & (counts < len(self._kept))]):
            meters = np.flatnonzero(counts == count)
            gaps.append((is_blank[meters].nonzero()[1].reshape(-1, count), meters[:, None]))
        return gaps

    def _precision_among(self, rows: np.ndarray, meters: np.ndarray) -> np.ndarray:
        """[meters, blanks, blanks]"""
        roots = self._basis[rows]
        roots *= np.sqrt(self._precisions[meters])
        return roots @ roots.swapaxes(1, 2) + 1e-9 * np.eye(rows.shape[1])
