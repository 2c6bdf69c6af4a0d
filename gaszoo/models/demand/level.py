"""Lasting changes in a daily series' level, such as a saving of gas or a new customer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gaszoo.models.demand.evidence import batches
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.response import fit_response
from gaszoo.models.demand.ridge import predicted

LEAST_DAYS = 400
_SMOOTHING_DAYS = 45
_LATELY_DAYS = 120
_PASSES = 2


class Levelled(NamedTuple):
    """A history as it would have been at today's level."""

    panel: Panel
    has_changed: np.ndarray  # [series] from 0 to 1: how surely that level is a new one


def at_present_level(panel: Panel) -> Levelled:
    """Scale each past day by how demand ran against its response then, and how it runs now."""
    demand = panel.demand.copy()
    has_changed = np.zeros(len(panel.names))
    for some, theirs, _, design in batches(panel, np.arange(len(panel.names))):
        given = theirs.demand[: panel.seen]
        # The first fit takes part of a change for a season, which the second no longer does.
        for _ in range(_PASSES):
            response = fit_response(replace(theirs, demand=demand[:, some]), design)
            steady = predicted(design.levels.columns, response.of_levels * ~design.is_trend)
            known = response.known[:, 0]
            actual = _smooth(known * np.nan_to_num(given.T) / response.level[:, None])
            ratio = actual / _smooth(known * np.maximum(steady[:, 0], 0))
            demand[: panel.seen, some] = given * np.clip(ratio[:, -1:] / ratio, 0.5, 2).T
        before = np.log(ratio[:, :-_LATELY_DAYS])
        change = np.abs(np.log(ratio[:, -1]) - before[:, -330:].mean(axis=1))
        has_changed[some] = np.clip((change - 0.02 - 0.4 * before.std(axis=1)) / 0.06, 0, 1)
    return Levelled(replace(panel, demand=demand), has_changed)


def _smooth(values: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(values, _SMOOTHING_DAYS, mode="constant") + 0.02
