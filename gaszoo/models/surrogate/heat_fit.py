"""Fitting the pipes' heat transfer to a record's thermometers.

Each thermometer speaks for the pipes whose gas reaches it before any other. Their few factors are
fitted by differences, since no gradient follows the temperature.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import least_squares
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.estimation.calibration import Calibration, by_pipe
from gaszoo.intake.temperatures import measured_celsius
from gaszoo.models.surrogate.scada import Scada
from gaszoo.models.surrogate.stepping import Stepper
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import is_thermal
from gaszoo.tables.resample import rows_at
from gaszoo.tables.units import ZERO_CELSIUS_K

_FITTED_S = 4 * 86400.0
# A run starts from a steady state, and its first readings say more of that than of the walls.
_WARM_UP_S = 12 * 3600.0
_MOST_GROUPS = 12
_FEWEST_READINGS = 6
_READING_K = 0.2
# Readings within a few hours repeat one another's error, so each thermometer counts as this many.
_INDEPENDENT_READINGS = 16
# Standard deviations of the priors, on the logarithm: for all pipes together, and for each group.
_ALL_PIPES = 1.0
_ONE_GROUP = 0.5
_MOST_RUNS_OF_THE_FIT = 10
_NUDGE = 0.02


class HeatFit(NamedTuple):
    """The errors are mean ones in kelvin, on the record's last fifth, which was not fitted."""

    calibration: Calibration
    before_k: float
    after_k: float

    @property
    def note(self) -> str:
        errors = f"from {self.before_k:.2f} K to {self.after_k:.2f} K"
        if self.after_k < self.before_k:
            return f"Heat transfer was fitted: the thermometers' error went {errors} (held out)."
        return f"Heat transfer is unchanged: a fit took the thermometers' error {errors}."


class _Stretch:
    """Some rows of the record, and what the thermometers read in them."""

    def __init__(self, scada: Scada, rows: slice, since_s: float) -> None:
        network = self._network = scada.network
        self._net = scada.model.physics()
        replay = scada.replay(self._net, scada.model.calibration, rows)
        stepper = Stepper(network, self._net, None)
        self._window = stepper.window([replay.commands], replay.states[:1], replay.seconds[:1])
        self.mean_state = replay.states.mean(axis=0)

        table = scada.logged.table
        read_s = (table.index - scada.times[0]).total_seconds().to_numpy()
        kept = np.flatnonzero((read_s >= since_s) & (read_s <= replay.seconds[-1]))
        kept = kept[:: max(len(kept) // len(replay.seconds), 1)]
        celsius = measured_celsius(network, table.iloc[kept])
        is_read = (~np.isnan(celsius)).sum(axis=0) >= _FEWEST_READINGS
        is_read[network.node.of_kind("source")] = False
        self.nodes = np.flatnonzero(is_read)
        self._read_s = read_s[kept]
        self._read_k = celsius[:, is_read] + ZERO_CELSIUS_K

    @torch.no_grad()
    def misses_k(self, calibration: Calibration) -> np.ndarray:
        """[readings, thermometers], NaN where there is none."""
        window = replace(self._window, log_factors=calibration.log_factors(self._network))
        kelvin = self._net.states_and_gas(window)[1].nodes[0][:, self.nodes, -1]
        return rows_at(self._read_s, window.seconds[HISTORY_ROWS - 1 :], kelvin) - self._read_k


def fit_heat(scada: Scada) -> HeatFit | None:
    """None if no temperature is solved, or if no thermometer reads long enough."""
    network = scada.network
    if not is_thermal(scada.commands.sent.shape[-1]) or scada.split >= len(scada.times):
        return None
    if np.isnan(measured_celsius(network, scada.logged.table)).all():
        return None
    seconds = scada.commands.seconds
    split_s = seconds[scada.split]
    first, lead_in = np.searchsorted(seconds, [split_s - _FITTED_S, split_s - 2 * _WARM_UP_S])
    warm_s = seconds[first] + min(_WARM_UP_S, (split_s - seconds[first]) / 4)
    if scada.split - first < _FEWEST_READINGS:
        return None
    fitted = _Stretch(scada, slice(first, scada.split), warm_s)
    held_out = _Stretch(scada, slice(lead_in, None), split_s)
    if not len(fitted.nodes) or not len(held_out.nodes):
        return None

    prior = scada.model.calibration
    found = _most_probable(network, fitted, prior)
    before_k, after_k = (float(np.nanmean(np.abs(held_out.misses_k(c)))) for c in (prior, found))
    return HeatFit(found if after_k < before_k else prior, before_k, after_k)


def _most_probable(network: Network, stretch: _Stretch, prior: Calibration) -> Calibration:
    pipes = network.link["id"][layout_of(network).pipes]
    first_misses = stretch.misses_k(prior)
    is_read = ~np.isnan(first_misses)
    weights = np.sqrt(np.minimum(_INDEPENDENT_READINGS / is_read.sum(axis=0), 1))
    worst = np.argsort(-pd.DataFrame(np.abs(first_misses)).median().to_numpy())[:_MOST_GROUPS]
    members = _feeding(network, stretch.mean_state, stretch.nodes, stretch.nodes[worst])
    log_factors = np.column_stack([np.full(len(pipes), _ALL_PIPES), _ONE_GROUP * members])

    def calibration(deviations: np.ndarray) -> Calibration:
        factors = by_pipe(prior.heat_transfer, network) * np.exp(log_factors @ deviations)
        by_id = dict(zip(pipes, factors.round(6).tolist(), strict=True))
        return replace(prior, heat_transfer=prior.heat_transfer | by_id)

    def residuals(deviations: np.ndarray) -> np.ndarray:
        misses = stretch.misses_k(calibration(deviations)) / _READING_K
        # The square of this grows only as the miss does, so that a spike weighs little.
        tempered = misses / (1 + misses**2) ** 0.25
        return np.r_[(tempered * weights)[is_read], deviations]

    def slopes(deviations: np.ndarray) -> np.ndarray:
        nudged = deviations + _NUDGE * np.eye(len(deviations))
        return (np.array([*map(residuals, nudged)]) - residuals(deviations)).T / _NUDGE

    start = np.zeros(log_factors.shape[1])
    found = least_squares(
        residuals, start, slopes, bounds=(-4, 4), ftol=1e-3, max_nfev=_MOST_RUNS_OF_THE_FIT
    )
    return calibration(found.x)


def _feeding(
    network: Network, state: np.ndarray, metered: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """[pipes, chosen]: whether that is the first of the `metered` nodes that a pipe's gas meets."""
    layout = layout_of(network)
    links = np.r_[layout.pipes, layout.devices]
    is_forward = np.r_[state[layout.inflow], state[layout.device_flow]] >= 0
    ends = network.link_from[links], network.link_to[links]
    upstream = np.where(is_forward, *ends)
    downstream = np.where(is_forward, *reversed(ends))
    shape = (len(network.node),) * 2
    against_the_flow = coo_array((np.ones(len(links)), (downstream, upstream)), shape=shape)
    *_, nearest = dijkstra(against_the_flow, True, metered, return_predecessors=True, min_only=True)
    return nearest[downstream[: len(layout.pipes)], None] == chosen
