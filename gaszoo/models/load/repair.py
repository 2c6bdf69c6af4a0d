"""Gaussian-mixture repair of missing and anomalous loads (the daily-load paper's section 2.1)."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal

_COMPONENTS = 4
_ANOMALOUS = 5.0  # robust standard deviations


class Repair(NamedTuple):
    load: np.ndarray  # without blanks
    target: np.ndarray  # blank where a repaired value is not to be trained on
    changes: pd.DataFrame


def repair(load: pd.Series, given: np.ndarray, sampling_factor: float, seed: int = 0) -> Repair:
    """Loads are judged by the day's conditions, `given` [days, n], so a cold snap is no anomaly.

    A bad value is drawn uniformly within one standard deviation of what the mixture expects.
    The share `sampling_factor` of those is trained on.
    """
    from sklearn.mixture import GaussianMixture

    rng, values = np.random.default_rng(seed), load.to_numpy(float)
    low, high = np.nanquantile(values, [0.05, 0.95])
    size = high - low + 1e-9
    given = (given - given.mean(axis=0)) / (given.std(axis=0) + 1e-9)
    both = np.column_stack([values / size, given])
    # Gross errors would get a component of their own, and then look normal.
    usable = both[np.abs(values - (low + high) / 2) < 1.5 * size]
    mixture = GaussianMixture(
        min(_COMPONENTS, len(usable) // 20 + 1), reg_covar=1e-3, random_state=seed
    ).fit(usable)
    odds, expected = [], []
    for weight, mean, covariance in zip(
        mixture.weights_, mixture.means_, mixture.covariances_, strict=True
    ):
        odds.append(
            np.log(weight) + multivariate_normal(mean[1:], covariance[1:, 1:]).logpdf(given)
        )
        expected.append(
            mean[0] + (given - mean[1:]) @ np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
        )
    shares = np.exp(odds - np.max(odds, axis=0))
    usual = size * (shares * expected).sum(axis=0) / shares.sum(axis=0)
    # A departure that lasts is a change in demand, not a fault.
    miss = pd.Series(values - usual)
    usual += miss.rolling(7, min_periods=1, center=True).median().ffill().fillna(0).to_numpy()
    relative = (values - usual) / (np.abs(usual) + size / 2)
    deviation = 1.4826 * np.nanmedian(np.abs(relative))
    missing, anomalous = np.isnan(values), np.abs(relative) > max(_ANOMALOUS * deviation, 0.15)
    bad = np.flatnonzero(missing | anomalous)
    repaired = values.copy()
    repaired[bad] = np.maximum(
        usual[bad] + deviation * (np.abs(usual[bad]) + size / 2) * rng.uniform(-1, 1, len(bad)), 0
    )
    target = repaired.copy()
    target[rng.permutation(bad)[math.ceil(len(bad) * sampling_factor) :]] = np.nan
    changes = {
        "series": load.name,
        "cause": np.where(missing, "missing", "anomalous"),
        "was": values,
        "now": repaired,
    }
    return Repair(repaired, target, pd.DataFrame(changes, load.index).iloc[bad])
