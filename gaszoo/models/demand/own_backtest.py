"""Each series' blend of views, and the width of its intervals, from its own rolling backtest.

A few years hold few independent forecasts, so both are drawn towards what all series show, and
that towards what the model does anyway.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from gaszoo.models.demand.blend import VIEWS, Blend, Quantiles, Tuning
from gaszoo.models.demand.net import LEVELS, MEDIAN
from gaszoo.models.demand.panel import Panel
from gaszoo.models.demand.scoring import views_from
from gaszoo.models.demand.weather import with_derived_drivers

_SHOWN = [LEVELS.index(0.05), MEDIAN, LEVELS.index(0.95)]
# The usual blend and widths count for as many independent forecasts.
_SHARES_WORTH = 6.0
_WIDTHS_WORTH = 10.0
_SMALLEST_SHARE = 0.02
_MOST_POOLED = 300_000


class _Replay(NamedTuple):
    """Arrays are [origins, series, leads, ...], NaN where nothing can be scored."""

    truth: np.ndarray
    usual: np.ndarray  # the usual blend's low end, median and high end
    views: np.ndarray  # each view's median, less the usual blend's


def tunings_from(
    quantiles_of: Quantiles, panel: Panel, truth: np.ndarray, origins: Collection[int], worth: float
) -> dict[str, Tuning]:
    """By series.

    Args:
        quantiles_of: The network.
        panel: The record, as it was measured.
        truth: Its screened demand, up to the last step that may be learned from.
        origins: The first step of each forecast.
        worth: How many of those forecasts would fit in without overlapping.
    """
    replay = _replayed(quantiles_of, panel, truth, origins)
    errors = replay.truth - replay.usual[..., 1]
    is_known = ~np.isnan(errors)
    sizes = np.nansum(np.abs(errors), axis=(0, 2)) / (is_known.sum(axis=(0, 2)) + 1e-9) + 1e-30
    errors = errors / sizes[:, None]
    views = replay.views / sizes[:, None, None]
    every = is_known.sum() // _MOST_POOLED + 1
    pooled = _shares(
        views[is_known][::every], errors[is_known][::every], np.zeros(len(VIEWS)), worth
    )
    worths = worth * is_known.mean(axis=(0, 2))
    shares = np.array(
        [
            _shares(views[:, at][known], errors[:, at][known], pooled, worths[at])
            for at, known in enumerate(is_known.swapaxes(0, 1))
        ]
    )
    errors = (errors - np.einsum("oslv,sv->osl", views, shares)) * sizes[:, None]
    low, median, high = np.moveaxis(replay.usual, -1, 0)
    reach = np.where(errors > 0, high - median, median - low)
    # An error of 1 lies at the end of the 90% interval.
    scores = np.abs(errors) / (reach + 1e-3 * sizes[:, None])
    widths = _widths(scores, np.ones(2), worth * min(np.sqrt(len(shares)), 3))
    return {
        name: Tuning(
            {
                view: round(float(share), 3)
                for view, share in zip(VIEWS, shares[at], strict=True)
                if share
            },
            _widths(scores[:, at], widths, worths[at]).round(3).tolist(),
        )
        for at, name in enumerate(panel.names)
        if worths[at]
    }


def _replayed(
    quantiles_of: Quantiles, panel: Panel, truth: np.ndarray, origins: Collection[int]
) -> _Replay:
    horizon = panel.pace.horizon
    shape = (len(origins), len(panel.names), horizon)
    replay = _Replay(
        *(np.full((*shape, *more), np.nan, np.float32) for more in ((), (3,), (len(VIEWS),)))
    )
    for number, (origin, view, begun) in enumerate(views_from(panel, origins, horizon)):
        current = np.flatnonzero(view.blank_tails() == 0)
        if not len(current):
            continue
        blend = Blend(quantiles_of, with_derived_drivers(view), current)
        places = np.arange(len(current))
        views = np.stack([blend.view(name, places)[..., _SHOWN] for name in VIEWS], axis=-1)
        apart = views[..., 1:] - views[..., :1]
        usual = views[..., 0] + np.einsum("slqv,sv->slq", apart, blend.shares[:, 1:])
        usual += (blend.widths[:, None, None] - 1) * (usual - usual[..., 1, None])
        at = number, begun[current]
        ahead = truth[origin : origin + horizon, begun[current]].T
        replay.truth[*at, : ahead.shape[1]] = ahead
        replay.usual[*at, : usual.shape[1]] = usual
        replay.views[*at, : usual.shape[1]] = views[:, :, 1] - usual[..., 1, None]
    return replay


def _shares(views: np.ndarray, errors: np.ndarray, prior: np.ndarray, worth: float) -> np.ndarray:
    """Those of `views` [cases, views] that leave the least absolute error."""
    if not len(errors):
        return prior
    views = views.astype(float)
    penalty = _SHARES_WORTH / worth

    def loss_and_slope(shares: np.ndarray) -> tuple[float, np.ndarray]:
        left = errors - views @ shares
        size = np.hypot(left, 0.1)
        loss = size.mean() + penalty * np.square(shares - prior).sum()
        return loss, 2 * penalty * (shares - prior) - (left / size) @ views / len(left)

    shares = minimize(loss_and_slope, prior, jac=True, bounds=[(0, 1)] * len(prior)).x
    shares = shares * (shares >= _SMALLEST_SHARE)
    return shares / max(shares.sum() + 0.003, 1)


def _widths(scores: np.ndarray, prior: np.ndarray, worth: float) -> np.ndarray:
    """Factors for the first and the second half of the leads, which are the last axis."""
    halves = [half[~np.isnan(half)] for half in np.array_split(scores, 2, axis=-1)]
    if not all(map(len, halves)):
        return prior
    needed = np.log(np.clip([np.quantile(half, 0.9) for half in halves], 0.5, 2.5) / prior)
    # Too narrow is the worse fault, so it takes more to prove that intervals are too wide.
    trust = worth / (worth + _WIDTHS_WORTH * np.where(needed < 0, 10, 1))
    return prior * np.exp(trust * needed)
