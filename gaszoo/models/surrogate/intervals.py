"""Intervals from the errors on validation data.

A state's error is taken to scale with its size plus how far the forecast moves it. The
quantiles of that scaled error, at each lead time, are the intervals' widths.
"""

from typing import NamedTuple, TypedDict

import numpy as np

from gaszoo.tables.resample import rows_at

# The shares of the errors that the stored widths cover.
_COVERED = (0.0, 0.2, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)
_NINETY = _COVERED.index(0.9)
_SIZE_WEIGHTS = (1e-3, 1e-2, 0.1, 1.0, 10.0)
FEWEST_ERRORS = 20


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


def with_measured(
    known: dict[str, Widths], errors: Errors, is_pressure: np.ndarray
) -> dict[str, Widths]:
    """Widths from the meters' errors. A quantity with no meter widens as much as the other."""
    found = {
        "pressure": fit_widths(errors.of(is_pressure)),
        "flow": fit_widths(errors.of(~is_pressure)),
    }
    growth = [
        w["typical"] / known[name]["typical"] for name, w in found.items() if w and name in known
    ]
    factor = max([1.0, *growth])
    unmetered = {name: widened(widths, factor) for name, widths in known.items()}
    return unmetered | {name: widths for name, widths in found.items() if widths}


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
