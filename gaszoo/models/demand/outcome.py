"""A demand forecast: a distribution per series and step, and how they move together."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gaszoo.engine.jit import kernel
from gaszoo.errors import InputError
from gaszoo.models.demand.mixer_net import LEVELS, MEDIAN
from gaszoo.models.demand.panel import Asked, Pace
from gaszoo.results.forecast import Forecast

MAX_SAMPLE_VALUES = 1_000_000_000
NORMAL_SCORES = ndtri(LEVELS)
_PER_SCORE = 1 / np.diff(NORMAL_SCORES)
_VALUES_AT_ONCE = 500_000
_PAST_FORECASTS = 150


class Dependence(NamedTuple):
    """Normal scores are `shapes` [n, steps, series] mixed at random, plus `own` noise."""

    shapes: np.ndarray
    own: np.ndarray  # [steps, series] its standard deviation


def independent(steps: int, series: int) -> Dependence:
    return Dependence(
        np.zeros((0, steps, series), np.float32), np.ones((steps, series), np.float32)
    )


def dependence_from(misses: np.ndarray, doubt_share: np.ndarray, pace: Pace) -> Dependence:
    """The covariance of past errors between series and steps, and the weather's, which all share.

    `misses` are [series, past steps], and `doubt_share` [series, steps] is of the variance.
    """
    steps, per_day = doubt_share.shape[1], pace.per_day
    lead_days = np.arange(steps) / per_day
    origins = np.arange(misses.shape[1] - -(-steps // per_day) * per_day, 3 * per_day, -per_day)[
        :_PAST_FORECASTS
    ]
    errors = misses.T[origins[:, None] + np.arange(steps)]
    if len(origins):
        # A forecast removes part of the miss that it starts from.
        start = misses.T[origins[:, None] - 1 - np.arange(max(per_day, 3))].mean(
            axis=1, keepdims=True
        )
        errors = errors - start * np.clip(
            (errors * start).sum(0) / ((start**2).sum(0) + 1e-6), 0, 1
        )
        errors = (errors - errors.mean(axis=0)) * np.exp(-np.arange(len(origins)) / 120)[
            :, None, None
        ]
    size = np.sqrt((errors**2).sum(axis=0))
    trust = (size > 1e-6) * len(origins) / (len(origins) + 8) * (1 - doubt_share.T)
    # Where the past says little, errors are taken to be half shared, as the weather's are in full.
    vague = (1 - doubt_share.T) - trust
    values, vectors = np.linalg.eigh(np.exp(-np.abs(lead_days[:, None] - lead_days) / 3.5))
    lasting = (vectors * np.sqrt(np.maximum(values, 0))).T[-24:, :, None]
    lasting = lasting / np.sqrt((lasting**2).sum(axis=0))
    shapes = np.concatenate(
        [errors / (size + 1e-9) * np.sqrt(trust), lasting * np.sqrt(doubt_share.T + vague / 2)]
    )
    return Dependence(
        shapes.astype(np.float32), np.sqrt(np.maximum(vague, 0) / 2).astype(np.float32)
    )


class DemandForecast(Forecast):
    """`point` is the median."""

    def __init__(
        self,
        quantiles: np.ndarray,
        names: list[str],
        asked: Asked,
        dependence: Callable[[], Dependence],
    ) -> None:
        """`quantiles` are [steps, series, LEVELS]."""
        self._quantiles = quantiles[asked.steps].astype(float) * asked.factor[:, None]
        self._steps, self._find_dependence = asked.steps, dependence
        super().__init__(
            pd.DataFrame(self._quantiles[..., MEDIAN], asked.index, names), asked.history
        )

    @property
    def has_intervals(self) -> bool:
        return True

    def _quantile(self, level: float) -> pd.DataFrame:
        rows, values = np.arange(len(self.point)), np.zeros((1, *self.point.shape))
        scores = np.full(values.shape, ndtri(level))
        _add_values(scores, self._quantiles, rows, np.ones(len(rows)), values)
        return pd.DataFrame(values[0], self.point.index, self.point.columns)

    def cdf(self, values: pd.DataFrame | float) -> pd.DataFrame:
        """The chance that demand is at or below these values."""
        given = (0 * self.point + values).reindex_like(self.point).to_numpy()[..., None]
        place = np.clip(
            (self._quantiles <= given).sum(axis=-1, keepdims=True) - 1, 0, len(LEVELS) - 2
        )
        low, high = (np.take_along_axis(self._quantiles, place + side, -1) for side in (0, 1))
        scores = (
            NORMAL_SCORES[place]
            + (given - low + 1e-30) / (high - low + 1e-300) * np.diff(NORMAL_SCORES)[place]
        )
        return pd.DataFrame(
            (ndtr(scores) * (given >= 0))[..., 0], self.point.index, self.point.columns
        )

    @cached_property
    def _dependence(self) -> Dependence:
        shapes, own = self._find_dependence()
        return Dependence(
            shapes[:, self._steps].reshape(len(shapes), self.point.size), own[self._steps]
        )

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """Joint scenarios [count, rows, columns], ordered as `point` is."""
        if not 0 < count * self.point.size <= MAX_SAMPLE_VALUES:
            raise InputError(
                f"samples times rows times columns must be from 1 to {MAX_SAMPLE_VALUES:,}"
            )
        return self.sample_means(count, np.arange(len(self.point)), seed)

    def sample_means(self, count: int, groups: np.ndarray, seed: int = 0) -> np.ndarray:
        """As `sample`, with the rows averaged in `groups`, which number them from 0."""
        rng, (shapes, own) = np.random.default_rng(seed), self._dependence
        means = np.zeros((count, groups.max() + 1, own.shape[1]), np.float32)
        weights = 1 / np.bincount(groups)[groups]
        quantiles = self._quantiles.astype(np.float32)
        for part in np.array_split(means, count * own.size // _VALUES_AT_ONCE + 1):
            scores = (rng.standard_normal((len(part), len(shapes)), np.float32) @ shapes).reshape(
                len(part), *own.shape
            )
            scores += own * rng.standard_normal(scores.shape, np.float32)
            _add_values(scores, quantiles, groups, weights, part)
        return means


@kernel
def _add_values(
    scores: np.ndarray,
    quantiles: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Demand at normal scores: linear in the score between the levels, and beyond them."""
    for k in range(len(scores)):
        for t in range(scores.shape[1]):
            for s in range(scores.shape[2]):
                score, place = scores[k, t, s], 0
                for level in range(1, len(NORMAL_SCORES) - 1):
                    place += score > NORMAL_SCORES[level]
                low, high = quantiles[t, s, place], quantiles[t, s, place + 1]
                value = low + (score - NORMAL_SCORES[place]) * _PER_SCORE[place] * (high - low)
                out[k, groups[t], s] += weights[t] * max(value, 0.0)
