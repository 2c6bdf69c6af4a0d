"""Our own networks' forecast, and the kinds of series that it is not left to them to judge."""

from collections.abc import Callable

import numpy as np

from gaszoo.models.demand.evidence import Evidence, gather_evidence
from gaszoo.models.demand.net import MEDIAN
from gaszoo.models.demand.panel import HOURLY, Panel
from gaszoo.models.demand.prediction import Part
from gaszoo.models.demand.switching import full_load, like_cases

# From evidence and its series' names, [series, leads, LEVELS].
Quantiles = Callable[[Evidence, list[str]], np.ndarray]
_RECENT_HOURS = 6 * 168
_SWITCHES_AT_WILL = 0.12  # its usual miss, as a share of its full load


def forecast_series(quantiles_of: Quantiles, panel: Panel, series: np.ndarray) -> Part:
    """Of some series of a panel, whose readings reach the end of its history."""
    names = [panel.names[at] for at in series]
    evidence, aside = gather_evidence(panel, series)
    quantiles = quantiles_of(evidence, names)
    base, spread, doubt, *_, level = evidence
    del evidence, _
    if panel.pace is HOURLY and panel.seen > 2 * _RECENT_HOURS:
        _blend_last_weeks(
            quantiles, quantiles_of, panel, series, spread[:, 0] / (base.mean(axis=1) + 1e-30)
        )
    median = quantiles[..., MEDIAN, None].copy()
    weather_share = doubt**2 / (doubt**2 + spread**2 + 1e-30)
    # The network saw no lead beyond its horizon, where errors go on growing.
    beyond = np.maximum(np.arange(1, base.shape[1] + 1) / panel.pace.horizon, 1)
    growth = 1 + (1 - weather_share) * (beyond**0.2 - 1)
    if beyond[-1] > 1:
        quantiles = np.maximum(median + (quantiles - median) * growth[..., None], 0)
    # A series that runs above or below its fitted response feels the weather that much.
    running_at = (median[..., 0] + 0.1 * level) / (base + 0.1 * level)
    swings = aside.swings * np.minimum(running_at, 2)[..., None]
    ceiling = np.full(len(series), np.inf)
    part = Part(quantiles, swings, weather_share, aside.misses, ceiling)
    for place, at in enumerate(series.tolist()):
        _by_its_kind(part, place, panel, at, spread[place, 0])
    return part


def _blend_last_weeks(
    quantiles: np.ndarray,
    quantiles_of: Quantiles,
    panel: Panel,
    series: np.ndarray,
    erratic: np.ndarray,
) -> None:
    """An erratic user, such as one building, is described as well by its last weeks alone."""
    share = np.clip(2 * erratic - 0.1, 0, 0.45)
    some = np.flatnonzero(share > 0)
    if len(some):
        lately = panel.rows(slice(panel.seen - _RECENT_HOURS, None), _RECENT_HOURS)
        evidence, _ = gather_evidence(lately, series[some])
        other = quantiles_of(evidence, [panel.names[at] for at in series[some]])
        quantiles[some] += share[some, None, None] * (other - quantiles[some])


def _by_its_kind(part: Part, place: int, panel: Panel, at: int, usual_miss: float) -> None:
    """Overwrite the forecast of a constant series, or of one that is switched on and off."""
    demand = panel.demand[: panel.seen, at]
    least = np.fmin.reduce(demand)
    most = np.fmax.reduce(demand)
    if least == most:
        part.quantiles[place] = most
        part.swings[place] = 0
    elif least < 0.1 * most and (full := full_load(demand, panel.pace.per_day)):
        part.ceiling[place] = most
        if usual_miss > _SWITCHES_AT_WILL * full:
            part.quantiles[place] = like_cases(panel, at, full)
            part.swings[place] = 0
            part.weather_share[place] = 0
