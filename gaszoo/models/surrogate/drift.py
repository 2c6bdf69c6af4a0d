"""How much of the gap between meters and simulation will last, and how much is noise.

Residuals are [rows, meters], relative to each meter's size, and NaN where there is no reading.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from gaszoo.estimation.scales import held, medians, scatter
from gaszoo.intake.faults import off_median

LEADS_H = (0.5, 1.0, 2.0, 3.0, 4.5, 6.0)
_MEMORIES_H = (0.01, 0.25, 0.75, 2.0, 6.0, 24.0)
_ENOUGH_ROWS = 12
_SLIGHT = 1e-3  # the model is off by this much just after a switch
# Relative to a meter's size. A short record also holds the error of the state that it starts from.
_GROSS_PRESSURE = 0.005
_GROSS_FLOW = 0.25
_UNSETTLED = 0.02
# The most that an event moves a pressure that comes straight back, and any other reading.
_PASSING_EVENT = 0.1
_LASTING_EVENT = 2.0
_SIGNIFICANT = 5.0  # chi-squared, for the best of several memories


def spikes_in(residuals: np.ndarray) -> np.ndarray:
    """Lone outliers, however slight. The last row has no later one to judge it by."""
    filled = held(held(residuals)[::-1])[::-1]
    found = np.abs(off_median(filled, 2)) > 6 * scatter(residuals) + 2 * _SLIGHT
    found &= ~np.isnan(residuals)
    return found & (len(residuals) >= _ENOUGH_ROWS)


def gross_spikes(
    readings: np.ndarray, residuals: np.ndarray, is_pressure: np.ndarray
) -> np.ndarray:
    """Outliers that no error of the model explains, in any row of however short a record.

    An event that the commands do not show moves more than one meter, and is kept.
    """
    departure = _off_median(residuals)
    least = np.where(is_pressure, _GROSS_PRESSURE, _GROSS_FLOW)
    least += 6 * scatter(residuals) if len(residuals) >= _ENOUGH_ROWS else _UNSETTLED
    found = np.abs(departure) > least
    if not found.any():
        return found
    # Where the model jumped and the meter did not, the meter is not to blame.
    found &= _off_median(readings) * departure > 0.5 * departure**2
    sizes = np.nan_to_num(np.abs(departure))
    for row, meter in np.argwhere(found):
        size = sizes[row, meter]
        is_shared = ((is_pressure == is_pressure[meter]) & (sizes[row] > 0.15 * size)).sum() > 1
        came_back = row < len(found) - 1 and is_pressure[meter]
        beyond_any_event = _PASSING_EVENT if came_back else _LASTING_EVENT
        found[row, meter] = not is_shared or size > beyond_any_event
    return found


def _off_median(values: np.ndarray) -> np.ndarray:
    """Each value less the median of the five around it in its column, blanks aside."""
    mirrored = ((2, 2), (0, 0))
    departures = off_median(np.pad(values, mirrored, "reflect"), 2)[2:-2]
    is_read = ~np.isnan(values)
    gappy = np.flatnonzero(~is_read.all(axis=0))
    if len(gappy):
        order = np.argsort(is_read[:, gappy], axis=0, kind="stable")
        packed = held(values[order, gappy][::-1])[::-1]
        departures[order, gappy] = off_median(np.pad(packed, mirrored, "reflect"), 2)[2:-2]
    return np.where(is_read, departures, np.nan)


class Drift(NamedTuple):
    """A residual's forecast is its smoothed `level`, times the share `kept` at that lead."""

    level: np.ndarray  # [rows, meters]
    kept: np.ndarray  # [leads, meters]
    lags: list[int]  # the leads, in rows


def fit_drift(residuals: np.ndarray, seconds: np.ndarray, fitted_rows: int) -> Drift:
    """Per meter, the smoothing that best foretells the first `fitted_rows` from their past."""
    step_h = float(np.median(np.diff(seconds))) / 3600
    lags = [max(round(lead / step_h), 1) for lead in LEADS_H]
    filled = np.nan_to_num(held(residuals, lags[-1]))
    best = Drift(filled.copy(), np.zeros((len(lags), filled.shape[1])), lags)
    if fitted_rows < max(_ENOUGH_ROWS, 2 * lags[-1]):
        return best
    seen = 1.0 - np.isnan(residuals[:fitted_rows])
    target = filled[:fitted_rows] * seen
    most = _SIGNIFICANT * ((target**2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1) + _SLIGHT**2)
    for memory_h in _MEMORIES_H:
        fading = [1, -np.exp(-step_h / memory_h)]
        level = lfilter([1], fading, filled, axis=0)
        level /= lfilter([1], fading, np.ones(len(filled)))[:, None]
        past = level[:fitted_rows]
        shared = _lagged_sums(past, target, lags)
        own = _lagged_sums(past**2, seen, lags) + 1e-30
        kept = np.clip(shared / own, 0, 1)
        explained = (2 * kept * shared - kept**2 * own).mean(axis=0)
        better = explained > most
        best.level[:, better], best.kept[:, better] = level[:, better], kept[:, better]
        most = np.maximum(most, explained)
    return best


def _lagged_sums(earlier: np.ndarray, later: np.ndarray, lags: list[int]) -> np.ndarray:
    return np.array([np.einsum("rm,rm->m", earlier[:-lag], later[lag:]) for lag in lags])


def beyond_noise(residual: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """One row of residuals, shrunk by the share of their variance that the noise explains."""
    known = (noise > 0) & ~np.isnan(residual)
    if not known.any():
        return residual
    variance = np.mean((residual[known] / noise[known]) ** 2)
    kept = max(1 - (1 + 2 / np.sqrt(known.sum())) / (variance + 1e-30), 0)
    return np.where(known, kept * residual, residual)


def lasting_residual(residuals: np.ndarray, seconds: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """[leads, meters]: the residual to expect after the last row. `noise` is 0 if unknown."""
    level, kept, lags = fit_drift(residuals, seconds, len(residuals))
    expected = kept * level[-1]
    recent = held(residuals[-lags[1] - 2 :], lags[1])[-2:]
    if len(residuals) < _ENOUGH_ROWS:
        return expected + np.nan_to_num(beyond_noise(recent[-1], noise))
    # News beyond the noise counts in full, once a second reading or a second meter confirms it.
    news = np.nan_to_num(recent - expected[0])
    # The fitted drift may have taken up most of a jump, which makes the rest no less certain.
    jump = np.nan_to_num(recent - medians(residuals[-_ENOUGH_ROWS:]))
    surprise = np.maximum(news**2, jump**2 * (jump * news > 0))
    believed = np.clip(1 - (3 * scatter(residuals) + _SLIGHT) ** 2 / (surprise + 1e-30), 0, 1)
    confirmed = (believed[0] > 0) | ((believed[1] > 0.5).sum() > 1)
    return expected + news[1] * believed[1] * confirmed


def smoothed(residuals: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The part of each residual that lasts, at every row, gaps included."""
    level, kept, _ = fit_drift(residuals, seconds, len(residuals))
    return level * kept[0] if len(residuals) >= _ENOUGH_ROWS else level
