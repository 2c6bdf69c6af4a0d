"""Intervals from the errors on validation data.

A state's error is taken to scale with its size plus how far the forecast moves it. The
quantiles of that scaled error, at each lead time, are the intervals' widths.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import ndtri

from gaszoo.tables.resample import rows_at

# The shares of the errors that the stored widths cover.
_COVERED = (0.0, 0.2, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)
_NINETY = _COVERED.index(0.9)
_SIZE_WEIGHTS = (1e-3, 1e-2, 0.1, 1.0, 10.0)
FEWEST_ERRORS = 20
_LAGS = (1, 2)


class Widths(TypedDict):
    """One quantity's intervals, as they are saved."""

    size_weight: float
    typical: float  # the 90% interval's usual half width, relative to the state
    leads_h: list[float]
    widths: list[list[float]]  # by lead, for each of `_COVERED`


class Errors(NamedTuple):
    """Forecasts beside the truth. Arrays are [leads, ..., series], NaN where it is unknown."""

    leads_h: np.ndarray
    error: np.ndarray
    forecast: np.ndarray
    origin: np.ndarray
    last_value_error: np.ndarray

    def of(self, series: np.ndarray) -> "Errors":
        return Errors(self.leads_h, *(array[..., series] for array in self[1:]))


def _size(forecast: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(forecast), 1.0)


def _scale(forecast: np.ndarray, origin: np.ndarray, size_weight: float) -> np.ndarray:
    return size_weight * _size(forecast) + np.maximum.accumulate(np.abs(forecast - origin))


def fit_widths(errors: Errors) -> Widths | None:
    """Of a few ways to weigh size against movement, keep the one with the narrowest intervals."""
    leads = len(errors.leads_h)
    if np.isfinite(errors.error).reshape(leads, -1).sum(axis=1).min() < FEWEST_ERRORS:
        return None
    options: list[Widths] = []
    for weight in _SIZE_WEIGHTS:
        scale = _scale(errors.forecast, errors.origin, weight).reshape(leads, -1)
        widths = np.nanquantile(np.abs(errors.error).reshape(leads, -1) / scale, _COVERED, axis=1).T
        widths[:, 0] = 0.0
        relative = widths[:, _NINETY, None] * scale / _size(errors.forecast).reshape(leads, -1)
        options.append(
            {
                "size_weight": weight,
                "typical": float(np.exp(np.log(relative + 1e-12).mean())),
                "leads_h": errors.leads_h.tolist(),
                "widths": [[float(f"{w:.3g}") for w in row] for row in widths],
            }
        )
    return min(options, key=lambda option: option["typical"])


def widened(widths: Widths, factor: float) -> Widths:
    scaled = (np.array(widths["widths"]) * factor).tolist()
    return widths | {"widths": scaled, "typical": widths["typical"] * factor}


def lasting_variance(error: np.ndarray, doubt: float = 0.0) -> np.ndarray:
    """[leads, meters] of errors [leads, rows, meters], without the meters' own noise.

    Noise does not last from one reading to the next, so it drops out of their product. What it
    may leave there by chance is taken off `doubt` times.
    """
    order = np.argsort(np.isnan(error), axis=1, kind="stable")
    read = np.take_along_axis(error, order, axis=1)
    pairs = [(read[:, lag:], read[:, :-lag]) for lag in _LAGS]
    products = np.concatenate([later * earlier for later, earlier in pairs], axis=1)
    count = np.maximum((~np.isnan(products)).sum(axis=1), 1)
    noise = np.nansum(np.diff(read, axis=1) ** 2, axis=1) * len(_LAGS) / (2 * count)
    return (np.nansum(products, axis=1) / count - doubt * noise / np.sqrt(count)).clip(min=0)


def with_measured(
    known: dict[str, Widths], errors: Errors, is_pressure: np.ndarray
) -> dict[str, Widths]:
    """The widths, grown to what the middle meter's errors have shown beyond its noise.

    A quantity that has no widths yet takes them from the errors, noise and all.
    """
    widths = {}
    for name, chosen in (("pressure", is_pressure), ("flow", ~is_pressure)):
        measured = errors.of(chosen & ~np.isnan(errors.error).all(axis=(0, 1)))
        if name in known:
            widths[name] = widened(known[name], _growth(known[name], measured))
        elif fitted := fit_widths(measured):
            widths[name] = fitted
    return widths


def _growth(widths: Widths, errors: Errors) -> float:
    leads, rows, meters = errors.error.shape
    if rows * meters < FEWEST_ERRORS:
        return 1.0
    forecast, origin = (part.reshape(leads, -1) for part in (errors.forecast, errors.origin))
    expected = margin(widths, 0.95, errors.leads_h, forecast, origin) / ndtri(0.95)
    scaled = errors.error / (expected.reshape(errors.error.shape) + 1e-12)
    return float(np.sqrt(max(np.median(lasting_variance(scaled).mean(axis=0)), 1.0)))


def margin(
    widths: Widths, level: float, leads_h: np.ndarray, forecast: np.ndarray, origin: np.ndarray
) -> np.ndarray:
    """From the forecast [T, series] to its quantile at `level`."""
    known_h = np.array(widths["leads_h"])
    at_level = np.array(
        [[np.interp(abs(2 * level - 1), _COVERED, row)] for row in widths["widths"]]
    )
    # Past the validated horizon, errors are taken to grow as a random walk does.
    width = (
        rows_at(leads_h, known_h, at_level) * np.sqrt(np.maximum(leads_h / known_h[-1], 1))[:, None]
    )
    return np.sign(level - 0.5) * width * _scale(forecast, origin, widths["size_weight"])
