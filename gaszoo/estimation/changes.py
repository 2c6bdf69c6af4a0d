"""How surprising a change in the residuals is, given how they usually behave.

Residuals are taken to be each meter's own noise, a slow wander that meters may share, and any
multiple of a few shapes: a constant, the network's main movements, and the fading of a wrong
start. So a file's wrong friction and a meter's old offset are no change.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.scales import bends, least_noise, scatter

FEWEST_ROWS = 8
_MOST_ROWS = 150
_WANDER_S = 12 * 3600.0
_BLOCK_S = 2 * 3600.0
# The wander's variance over the noise's, in directions where the record shows none.
_LEAST_WANDER = 0.05
_MOVEMENTS = 5
_FADING_S = (2 * 3600.0, 8 * 3600.0, 1800.0)
# The share of a sharp bend that a model may miss, and in units of noise, what voids a reading.
_MISSED_BEND = 0.15
_VOIDING = 3.0


class Scan(NamedTuple):
    """For a step and for a ramp that start after each of `rows`."""

    rows: np.ndarray
    by_meter: np.ndarray  # [2, rows, meters] standard deviations, if it is of that meter alone
    together: np.ndarray  # [2, rows] chi-squared, whichever meters it is of


class Changes:
    """The first `rows` of a record. Rows are averaged in groups if there are many."""

    def __init__(self, evidence: Evidence, rows: int | None = None) -> None:
        self.rows = rows = rows or len(evidence.seconds)
        simulated = evidence.states[:rows, evidence.meters] / evidence.sizes
        bend = bends(simulated)
        least = np.maximum(least_noise(evidence), 0.5 * _MISSED_BEND * np.median(bend, axis=0))
        self._residuals = evidence.residuals[:rows]
        noise = np.maximum(scatter(self._residuals), least)
        self._is_seen = ~np.isnan(self._residuals) & (_MISSED_BEND * bend < _VOIDING * noise)
        self._is_seen &= evidence.is_witness

        group = math.ceil(rows / _MOST_ROWS)
        self._starts = np.unique(np.arange(rows - group, -group, -group).clip(min=0))
        counts = np.add.reduceat(self._is_seen.astype(int), self._starts)
        self._kept = np.flatnonzero(counts.any(axis=1))
        self._counts = counts[self._kept]
        self.is_usable = len(self._kept) >= FEWEST_ROWS
        if not self.is_usable:
            return
        self._row_seconds = evidence.seconds[:rows]
        self._seconds = self._mean_of_groups(self._row_seconds[:, None])[:, 0]
        grouped = np.where(self._counts > 0, self._grouped(self._residuals), np.nan)
        self._noise = np.maximum(scatter(grouped), least / math.sqrt(group))
        shapes = self._shapes(self._mean_of_groups(simulated), evidence.has_cold_start)
        kinship = np.exp(-np.abs(self._seconds[:, None] - self._seconds) / _WANDER_S)
        self._directions, self._wander = self._wander_of(grouped / self._noise, shapes, kinship)

        free = null_space(shapes.T)
        self._slowness, turn = np.linalg.eigh(free.T @ kinship @ free)
        self._basis = free @ turn
        # The last column is for all that lies in none of the directions.
        self._weights = (1 + self._slowness[:, None] * self._wander) ** -0.5
        self._fillers = self._gap_fillers()

    @cached_property
    def misfit(self) -> np.ndarray:
        """The residuals as `features`."""
        return self.features(self._residuals[None])[0]

    def features(self, changes: np.ndarray) -> np.ndarray:
        """Changes [cases, rows, meters] as numbers [cases, n] in which all noise is standard."""
        values = self._grouped(changes[:, : self.rows]) / self._noise
        for meter, (gaps, filler) in self._fillers.items():
            values[:, gaps, meter] = values[:, :, meter] @ filler
        return self._weighed(self._basis.T @ values).reshape(len(changes), -1)

    def scan(self, misfit: np.ndarray) -> Scan:
        """Where a `misfit` holds a step or a ramp."""
        rows = self._starts[self._kept][1:] - 1
        after_s = np.maximum(self._row_seconds[:, None] - self._row_seconds[rows], 0)
        shapes = np.stack([self._mean_of_groups(x) for x in (after_s > 0, after_s / _WANDER_S)])
        shapes = shapes.transpose(0, 2, 1) @ self._basis
        matches = shapes @ self._weighed(misfit.reshape(len(self._slowness), -1))
        norms = shapes**2 @ self._weights**2 + 1e-9
        shares = self._directions**2
        shares = np.column_stack([shares, 1 - shares.sum(axis=1)])
        along = (matches @ self._directions) ** 2
        rest = (matches**2).sum(axis=-1, keepdims=True) - along.sum(axis=-1, keepdims=True)
        together = (np.concatenate([along, rest], axis=-1) / norms).sum(axis=-1)
        return Scan(rows, matches / np.sqrt(norms @ shares.T), together)

    def surprise(self, together: np.ndarray) -> np.ndarray:
        """A chi-squared of a scan in standard deviations (Wilson and Hilferty)."""
        variance = 2 / (9 * self._counts.any(axis=0).sum())
        ratio = np.maximum(together, 0) * 4.5 * variance
        return (np.cbrt(ratio) - 1 + variance) / math.sqrt(variance)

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

    def _shapes(self, simulated: np.ndarray, has_cold_start: bool) -> np.ndarray:
        """[rows, shapes], the most needed first, and no more than a short record can spare."""
        moves = (simulated - simulated.mean(axis=0)) / self._noise
        moves /= np.maximum(moves.std(axis=0), 10.0)
        strengths, movements = np.linalg.eigh(moves @ moves.T)
        is_real = strengths[::-1][:_MOVEMENTS] > 0.02 * len(moves)
        shapes = list(movements.T[::-1][:_MOVEMENTS][is_real])
        if has_cold_start:
            for number, fading_s in enumerate(_FADING_S):
                shapes.insert(3 * number, np.exp((self._seconds[0] - self._seconds) / fading_s))
        return np.column_stack([np.ones(len(moves)), *shapes[: len(moves) // 4]])

    def _wander_of(
        self, residuals: np.ndarray, shapes: np.ndarray, kinship: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Directions [meters, n], and the wander's variance along each and then along any other.

        They come from how the mean of a few hours differs from that of the hours before. The
        largest event is left out, so that a fault does not pass for the record's habit.
        """
        count = len(residuals)
        width = int(np.clip(_BLOCK_S / np.median(np.diff(self._seconds)), 1, count // 4))
        pattern = np.repeat([-1 / width, 1 / width], width)
        blocks = np.zeros((count - 2 * width + 1, count))
        for first, block in enumerate(blocks):
            block[first : first + 2 * width] = pattern
        moves = blocks @ _bridged(residuals)
        explaining = np.column_stack([np.ones(len(blocks)), blocks @ shapes[:, 1:]])
        largest = np.argmax(np.sum((moves - np.median(moves, axis=0)) ** 2, axis=1))
        is_usual = np.abs(np.arange(len(moves)) - largest) > width
        spare = is_usual.sum() - explaining.shape[1] * width
        if spare < 4 * width:
            # Too few rows to learn from: allow for as much wander as there is noise.
            return np.zeros((residuals.shape[1], 0)), np.array([10.0])
        moves = moves[is_usual]
        moves -= explaining[is_usual] @ np.linalg.lstsq(explaining[is_usual], moves)[0]
        lengths = np.linalg.norm(moves, axis=1, keepdims=True) + 1e-12
        moves *= np.minimum(3 * np.median(lengths) / lengths, 1) / math.sqrt(spare * 2 / width)

        variances, in_time = np.linalg.eigh(moves @ moves.T)
        # Noise alone spreads the variances up to an edge (Marchenko and Pastur).
        crowding = self._counts.any(axis=0).sum() * width / (1.5 * spare)
        is_real = variances > 0.8 * (1 + math.sqrt(crowding)) ** 2
        directions = moves.T @ in_time[:, is_real] / np.sqrt(variances[is_real])
        felt = np.mean(np.sum(blocks @ kinship * blocks, axis=1)) * width / 2
        wander = np.maximum(variances[is_real] - 1 - crowding, 0) / felt
        return directions, np.r_[wander, 0.0] + _LEAST_WANDER

    def _gap_fillers(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """By meter, its blank rows, and the weights that give them their least surprising value."""
        is_blank = self._counts == 0
        wander = self._directions**2 @ self._wander[:-1] + self._wander[-1]
        fillers = {}
        for meter in np.flatnonzero(is_blank.any(axis=0) & ~is_blank.all(axis=0)).tolist():
            gaps = np.flatnonzero(is_blank[:, meter])
            precision = (self._basis[gaps] / (1 + self._slowness * wander[meter])) @ self._basis.T
            among_gaps = precision[:, gaps] + 1e-9 * np.eye(len(gaps))
            fillers[meter] = gaps, -np.linalg.solve(among_gaps, precision).T
        return fillers


def _bridged(values: np.ndarray) -> np.ndarray:
    """With straight lines across the blanks of each column."""
    is_blank = np.isnan(values)
    bridged = np.nan_to_num(values)
    rows = np.arange(len(values))
    for column in np.flatnonzero(is_blank.any(axis=0) & ~is_blank.all(axis=0)):
        read = ~is_blank[:, column]
        bridged[:, column] = np.interp(rows, rows[read], values[read, column])
    return bridged
