"""Long series that behave like a short one, as in the calorific paper's section 3.1."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter

from gaszoo.errors import InputError

_BURN_IN = 500


def imitate(original: pd.Series, hours: int, count: int = 1, seed: int = 0) -> pd.DataFrame:
    """Hourly Monte Carlo draws: the series' daily profile plus a fitted ARIMA(2,0,1)."""
    from statsmodels.tsa.arima.model import ARIMA

    hourly = original.resample("1h").mean()
    if hourly.count() < 72:
        raise InputError(f"{original.name} has {hourly.count()} hours, and imitating it needs 72")
    profile = (
        hourly.groupby(hourly.index.hour)
        .mean()
        .reindex(range(24))
        .interpolate(limit_direction="both")
        .to_numpy()
    )
    rest = hourly.to_numpy() - profile[hourly.index.hour]
    size = np.nanstd(rest) + 1e-12
    with warnings.catch_warnings(action="ignore"):
        fit = ARIMA(rest / size, order=(2, 0, 1), trend="n").fit()
    shocks = np.random.default_rng(seed).normal(size=(_BURN_IN + hours, count))
    draws = lfilter(fit.polynomial_ma, fit.polynomial_ar, shocks, axis=0)[_BURN_IN:]
    index = pd.date_range(hourly.index[0], periods=hours, freq="1h", name="time")
    return pd.DataFrame(profile[index.hour, None] + size * np.sqrt(fit.params[-1]) * draws, index)


def describe_series(series: dict[str, pd.Series]) -> pd.DataFrame:
    """The statistics of the paper's Table 2, and the autocorrelations of its Figure 9."""
    return pd.DataFrame(
        {
            name: {
                "mean": values.mean(),
                "std": values.std(),
                "kurtosis": stats.kurtosis(values.dropna(), fisher=False),
                "skewness": values.skew(),
                "autocorrelation_1h": values.autocorr(1),
                "autocorrelation_24h": values.autocorr(24),
            }
            for name, values in series.items()
        }
    ).T


def wander(rng: np.random.Generator, shape: tuple[int, ...], *memories: float) -> np.ndarray:
    """Noise of unit variance along the first axis, smoothed over each memory, in rows."""
    noise = rng.normal(size=(_BURN_IN + shape[0], *shape[1:]))
    pulse = np.eye(1, _BURN_IN * 4)[0]
    for memory in memories:
        fading = [1, -np.exp(-1 / memory)]
        noise, pulse = lfilter([1], fading, noise, axis=0), lfilter([1], fading, pulse)
    return noise[_BURN_IN:] / np.linalg.norm(pulse)
