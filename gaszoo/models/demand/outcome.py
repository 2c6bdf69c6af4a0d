"""A demand forecast: a distribution per series and step, and how they move together."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gaszoo.errors import InputError
from gaszoo.jit import kernel
from gaszoo.models.demand.dependence import Dependence
from gaszoo.models.demand.net import LEVELS, MEDIAN
from gaszoo.models.demand.panel import Asked, Pace
from gaszoo.models.demand.prediction import NORMAL_SCORES, Prediction
from gaszoo.models.demand.totals import Groups, Totals, periods_of
from gaszoo.results.forecast import Forecast

MAX_SAMPLE_VALUES = 1_000_000_000
_PER_SCORE = 1 / np.diff(NORMAL_SCORES)
_VALUES_AT_ONCE = 500_000
_FEWEST_AT_ONCE = 32


class DemandForecast(Forecast):
    """`point` is the median."""

    def __init__(
        self,
        prediction: Prediction,
        names: list[str],
        asked: Asked,
        pace: Pace,
        dependence: Callable[[np.ndarray, np.ndarray, Pace], Dependence],
    ) -> None:
        self._prediction = prediction
        self._asked = asked
        self._pace = pace
        self._find_dependence = dependence
        self._ceiling = prediction.ceiling * asked.factor
        self._quantiles = np.empty((len(asked.steps), *prediction.quantiles.shape[1:]))
        # Row by row, since a large portfolio has no room for a second copy.
        for row, step in zip(self._quantiles, asked.steps + pace.per_day, strict=True):
            values = prediction.quantiles[step] * asked.factor[:, None]
            np.minimum(values, self._ceiling[:, None], out=row)
        point = pd.DataFrame(self._quantiles[..., MEDIAN], asked.index, names)
        super().__init__(point, asked.history, asked.account)

    @property
    def has_intervals(self) -> bool:
        """Always."""
        return True

    def _quantile(self, level: float) -> pd.DataFrame:
        rows = np.arange(len(self.point))
        values = np.zeros((1, *self.point.shape))
        scores = np.full(values.shape, ndtri(level))
        _add_values(scores, self._quantiles, self._ceiling, rows, np.ones(len(rows)), values)
        return pd.DataFrame(values[0], self.point.index, self.point.columns)

    def cdf(self, values: pd.DataFrame | float) -> pd.DataFrame:
        """The chance that demand is at or below these values."""
        given = (0 * self.point + values).reindex_like(self.point).to_numpy()[..., None]
        reached = (self._quantiles <= given).sum(axis=-1, keepdims=True)
        place = np.clip(reached - 1, 0, len(LEVELS) - 2)
        low, high = (np.take_along_axis(self._quantiles, place + side, -1) for side in (0, 1))
        with np.errstate(over="ignore"):
            between = (given - low + 1e-30) / (high - low + 1e-300)
        chance = ndtr(NORMAL_SCORES[place] + between * np.diff(NORMAL_SCORES)[place]) * (given >= 0)
        chance = np.where(given >= self._ceiling[:, None], 1, chance)
        return pd.DataFrame(chance[..., 0], self.point.index, self.point.columns)

    @cached_property
    def _dependence(self) -> Dependence:
        ahead = self._prediction.weather_share[self._pace.per_day :]
        shapes, own = self._find_dependence(self._prediction.misses(), ahead, self._pace)
        # Blank hours of the history's last day move with the first hour after it.
        steps = np.maximum(self._asked.steps, 0)
        return Dependence(shapes[:, steps].reshape(len(shapes), self.point.size), own[steps])

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """Joint scenarios [count, rows, columns], ordered as `point` is."""
        return self.sample_means(count, np.arange(len(self.point)), seed)

    def sample_means(self, count: int, groups: np.ndarray, seed: int = 0) -> np.ndarray:
        """As `sample`, with the rows averaged in `groups`, which number them from 0."""
        shape = (count, groups.max() + 1, self.point.shape[1])
        if not 0 < np.prod(shape, dtype=float) <= MAX_SAMPLE_VALUES:
            raise InputError(
                f"samples times rows times columns must be from 1 to {MAX_SAMPLE_VALUES:,}"
            )
        rng = np.random.default_rng(seed)
        shapes, own = self._dependence
        means = np.zeros(shape, np.float32)
        weights = 1 / np.bincount(groups)[groups]
        quantiles = self._quantiles.astype(np.float32)
        parts = min(count * own.size // _VALUES_AT_ONCE, count // _FEWEST_AT_ONCE) + 1
        for part in np.array_split(means, parts):
            scores = rng.standard_normal((len(part), len(shapes)), np.float32) @ shapes
            scores = scores.reshape(len(part), *own.shape)
            scores += own * rng.standard_normal(scores.shape, np.float32)
            _add_values(scores, quantiles, self._ceiling, groups, weights, part)
        return means

    def totals(
        self, groups: Groups = None, by: str = "gas_day", samples: int = 2000, seed: int = 0
    ) -> Totals:
        """What each user, each group and all of them take together, as a distribution.

        Args:
            groups: For each group's name, its users or other groups.
            by: `gas_day` for amounts per whole gas day, of which the first includes the hours
                that the history already has; or `row` to keep the forecast's own rows and units.
            samples: How many joint scenarios to add up.
            seed: Decides them.
        """
        periods = periods_of(self._asked, self._pace, by)
        asked = replace(self._asked, index=periods.times, steps=periods.steps)
        if by == "gas_day":
            asked = replace(asked, factor=np.ones_like(asked.factor))
        names = list(self.point)
        spanning = DemandForecast(self._prediction, names, asked, self._pace, self._find_dependence)
        means = spanning.sample_means(samples, periods.places, seed)
        return Totals(means, spanning.point, periods, asked, groups)


@kernel
def _add_values(
    scores: np.ndarray,
    quantiles: np.ndarray,
    ceiling: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Demand at normal scores: linear in the score between the levels, and beyond them."""
    for k in range(len(scores)):
        for t in range(scores.shape[1]):
            for s in range(scores.shape[2]):
                score = scores[k, t, s]
                place = 0
                for level in range(1, len(NORMAL_SCORES) - 1):
                    place += score > NORMAL_SCORES[level]
                low = quantiles[t, s, place]
                high = quantiles[t, s, place + 1]
                value = low + (score - NORMAL_SCORES[place]) * _PER_SCORE[place] * (high - low)
                out[k, groups[t], s] += weights[t] * min(max(value, 0.0), ceiling[s])
