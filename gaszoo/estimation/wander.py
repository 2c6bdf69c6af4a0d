"""The errors that a record's meters share, or that last, measured from its own residuals.

Residuals come as waves, each with its slowness: about the number of rows that its error lasts.
"""

import math
from typing import NamedTuple

import numpy as np

# The variance of a wave of unit slowness over the noise's, where a record shows no wander.
_LEAST = 0.03
# A few days show only a few of the slowest waves, and the next may be larger.
_MARGIN = 2.0
_FEWEST_WAVES = 6
_UNKNOWN = 10.0
# The spectra that a direction may have: each levels off at a slowness, and falls at a power.
_SIZES, _CORNERS, _POWERS = (
    grid.ravel()
    for grid in np.meshgrid(np.geomspace(0.3, 1e7, 40), np.geomspace(0.03, 100, 8), (1.0, 2.0))
)


class Wander(NamedTuple):
    """In units of each meter's noise."""

    directions: np.ndarray  # [meters, n]
    chances: np.ndarray  # [spectra, n]
    least: float = _LEAST

    def variances(self, slowness: np.ndarray) -> np.ndarray:
        """[waves, n + 1]: along each direction, and then along any other."""
        along = _MARGIN * np.exp(np.log(_spectra(slowness)) @ self.chances)
        extra = np.column_stack([along, np.zeros(len(slowness))])
        return 1 + self.least * slowness[:, None] + extra


def still(meters: int, least: float = _LEAST) -> Wander:
    """That of a record which has nothing but noise."""
    return Wander(np.zeros((meters, 0)), np.zeros((len(_SIZES), 0)), least)


def wander_of(waves: np.ndarray, slowness: np.ndarray, meters_read: int) -> Wander:
    """Of `waves` [n, meters], the slowest last."""
    if len(waves) < _FEWEST_WAVES:
        return still(waves.shape[1], _UNKNOWN)
    directions = np.zeros((waves.shape[1], 0))
    for count in (len(waves) // 2, max(len(waves) // 12, 3)):
        slow = waves[-count:] / math.sqrt(count)
        slow = slow - slow @ directions @ directions.T
        variances, in_time = np.linalg.eigh(slow @ slow.T)
        # Noise alone spreads the variances up to an edge (Marchenko and Pastur).
        is_real = variances > 1.3 * (1 + math.sqrt(meters_read / count)) ** 2
        found = slow.T @ in_time[:, is_real] / np.sqrt(variances[is_real])
        directions = np.hstack([directions, found])
    variances = 1 + _spectra(slowness)
    surprises = (
        np.log(variances).sum(axis=0)[:, None] + (1 / variances).T @ (waves @ directions) ** 2
    )
    chances = np.exp((surprises.min(axis=0) - surprises) / 2)
    return Wander(directions, chances / chances.sum(axis=0))


def _spectra(slowness: np.ndarray) -> np.ndarray:
    """[waves, spectra]"""
    return _SIZES * (slowness[:, None] / (slowness[:, None] + _CORNERS)) ** _POWERS
