"""The forecast of a network that reads evidence, and the series that it is not left to judge."""

from collections.abc import Mapping

import numpy as np

from gaszoo.models.demand.blend import Blend, Quantiles, Tuning
from gaszoo.models.demand.net import MEDIAN
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.prediction import NORMAL_SCORES, Part
from gaszoo.models.demand.switching import full_load, like_cases

_SPREAD_IF_NEW = 0.6  # of its logarithm
_SWITCHES_AT_WILL = 0.12  # its usual miss, as a share of its full load


def forecast_series(
    quantiles_of: Quantiles, tunings: Mapping[str, Tuning], panel: Panel, series: np.ndarray
) -> Part:
    """Of some series of a panel, whose readings reach the end of its history."""
    blend = Blend(quantiles_of, panel, series)
    quantiles = blend.quantiles(tunings)
    median = quantiles[..., MEDIAN, None].copy()
    weather_share = blend.doubt**2 / (blend.doubt**2 + blend.spread**2 + 1e-30)
    leads = np.arange(1, median.shape[1] + 1) / panel.pace.horizon
    # The network saw no lead beyond its horizon, where errors go on growing.
    widths = np.outer(blend.widths, np.maximum(leads, 1) ** 0.2)
    for place, name in enumerate(blend.names):
        if name in tunings:
            widths[place] *= np.interp(leads, [0, 1], tunings[name].widths)
    quantiles -= median
    quantiles *= (1 + (1 - weather_share) * (widths - 1))[..., None]
    quantiles += median
    np.maximum(quantiles, 0, out=quantiles)
    # A series that runs above or below its fitted response feels the weather that much.
    running_at = (median[..., 0] + 0.1 * blend.level) / (blend.base + 0.1 * blend.level)
    swings = blend.aside.swings * np.minimum(running_at, 2)[..., None]
    part = Part(quantiles, swings, weather_share, blend.aside.misses, np.full(len(series), np.inf))
    for place, at in enumerate(series.tolist()):
        _by_its_kind(part, place, panel, at, blend.spread[place, 0])
    return part


def _by_its_kind(part: Part, place: int, panel: Panel, at: int, usual_miss: float) -> None:
    """Overwrite the forecast of a series that is new, constant, or switched on and off."""
    demand = panel.demand[: panel.seen, at]
    least = np.fmin.reduce(demand)
    most = np.fmax.reduce(demand)
    if np.count_nonzero(~np.isnan(demand)) < panel.pace.least:
        part.quantiles[place] = np.nanmean(demand) * np.exp(_SPREAD_IF_NEW * NORMAL_SCORES)
    elif least == most:
        part.quantiles[place] = most
        part.swings[place] = 0
    elif least < 0.1 * most and (full := full_load(panel, at)):
        part.ceiling[place] = most
        if usual_miss > _SWITCHES_AT_WILL * full:
            part.quantiles[place] = like_cases(panel, at, full)
            part.swings[place] = 0
            part.weather_share[place] = 0
