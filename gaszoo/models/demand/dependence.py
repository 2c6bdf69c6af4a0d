"""How the errors of a forecast's series and steps move together."""

from typing import NamedTuple

import numpy as np

from gaszoo.models.demand.evidence import PAST_FORECASTS
from gaszoo.models.demand.panel import Pace
from gaszoo.models.demand.weather import ANOMALY_LASTS_DAYS

_WEATHER_SHAPES = 24


class Dependence(NamedTuple):
    """Normal scores are `shapes` [n, steps, series] mixed at random, plus `own` noise."""

    shapes: np.ndarray
    own: np.ndarray  # [steps, series] its standard deviation


def independent(misses: np.ndarray, weather_share: np.ndarray, pace: Pace) -> Dependence:
    """As `from_past_errors`, where the series have nothing in common but the weather."""
    shapes = _lasting(len(weather_share), pace) * np.sqrt(weather_share)
    own = np.sqrt(1 - weather_share)
    return Dependence(shapes[: _WEATHER_SHAPES * weather_share.any()], own)


def from_past_errors(misses: np.ndarray, weather_share: np.ndarray, pace: Pace) -> Dependence:
    """The covariance of past errors between series and steps, and the weather's, which all share.

    `misses` are [series, past steps], and `weather_share` [steps, series] is of the variance.
    """
    steps = len(weather_share)
    errors = _past_errors(misses, steps, pace.per_day)
    size = np.sqrt(np.einsum("nts,nts->ts", errors, errors))
    trust = (size > 1e-6) * len(errors) / (len(errors) + 8) * (1 - weather_share)
    errors *= np.sqrt(trust) / (size + 1e-9)
    # Where the past says little, errors are taken to be half shared, as the weather's are in full.
    vague = np.maximum(1 - weather_share - trust, 0)
    shared = _lasting(steps, pace) * np.sqrt(weather_share + vague / 2)
    shapes = np.concatenate([errors, shared], dtype=np.float32)
    return Dependence(shapes, np.sqrt(vague / 2).astype(np.float32))


def _past_errors(misses: np.ndarray, steps: int, per_day: int) -> np.ndarray:
    """[forecasts, steps, series], from this time of past days. The latest count for most."""
    latest = misses.shape[1] - -(-steps // per_day) * per_day
    origins = np.arange(latest, 3 * per_day, -per_day)[:PAST_FORECASTS, None]
    by_step = misses.T.astype(np.float32)
    errors = by_step[origins + np.arange(steps)]
    if not len(origins):
        return errors
    # A forecast removes part of the miss that it starts from.
    start = by_step[origins - 1 - np.arange(max(per_day, 3))].mean(axis=1)
    lasting = np.einsum("nts,ns->ts", errors, start) / (np.square(start).sum(axis=0) + 1e-6)
    errors -= start[:, None] * np.clip(lasting, 0, 1)
    errors -= errors.mean(axis=0)
    errors *= np.exp(-np.arange(len(origins)) / 120)[:, None, None]
    return errors


def _lasting(steps: int, pace: Pace) -> np.ndarray:
    """[n, steps, 1]: the main shapes of an error of unit variance that lasts as weather does."""
    days = np.arange(steps) / pace.per_day
    values, vectors = np.linalg.eigh(np.exp(-np.abs(days[:, None] - days) / ANOMALY_LASTS_DAYS))
    shapes = (vectors * np.sqrt(np.maximum(values, 0))).T[-_WEATHER_SHAPES:, :, None]
    return (shapes / np.sqrt((shapes**2).sum(axis=0))).astype(np.float32)
