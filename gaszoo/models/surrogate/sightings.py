"""What a history and a calibration show of a model's error: at the meters, and past them."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gaszoo.engine.spread import spread_over_nodes
from gaszoo.estimation.calibration import by_meter, by_pipe
from gaszoo.estimation.scales import scatter
from gaszoo.estimation.unseen import MOST_READINGS, Sighting, Unseen
from gaszoo.intake.columns import slots_of
from gaszoo.models.surrogate.intervals import lasting_variance
from gaszoo.network.layout import layout_of
from gaszoo.tables.resample import rows_at

if TYPE_CHECKING:
    from gaszoo.models.surrogate.request import Request

_MOST_SIGHTINGS = 6
_AVERAGED_ROWS = 7
_TUNED_ROWS = 30
_AS_TUNED = 6.0
_TUNED_SPAN_S = 3 * 86400.0
# A replay starts from a steady state, which is wrong by about this share of each pressure drop.
_UNSETTLED = 0.7
# From a known state, one linear step still misses this share of the first hours.
_YOUNG = 0.3
_SETTLING_S = 3 * 3600.0
_RECENT_S = 12 * 3600.0
_FEWEST_ROWS = 12
# What no averaging removes from a sighting: of a pressure, of a flow, and of the misfit itself.
_LEAST_PRESSURE_ERROR = 5e-5
_LEAST_FLOW_ERROR = 0.01
_LINEARISING_ERROR = 0.1
_VOLUME_ERROR = 0.005
_OF_FITTED_VOLUME = 0.7


class Sightings:
    """Shared by all the forecasts from one history. Nothing is worked out until it is asked for."""

    def __init__(self, request: "Request") -> None:
        self.request = request
        self._network = request.network
        self._layout = layout_of(request.network)

    @property
    def run_s(self) -> float:
        """How long the model has run by itself at the last reading."""
        replay = self.request.replay
        return 0.0 if replay is None else float(replay.seconds[-1] - replay.seconds[0])

    @cached_property
    def is_unmetered(self) -> np.ndarray:
        """Per terminal, whether its flow is estimated."""
        ids = pd.Index(self._layout.terminal_ids)
        is_unmetered = ids.isin(list(self.request.calibration.offtakes))
        is_unmetered[self.request.habits.users] = False
        return is_unmetered

    @cached_property
    def unseen(self) -> Unseen | None:
        """None if the history gives every state, and the model agrees with it."""
        if self.request.replay is None:
            return None
        friction = by_pipe(self.request.calibration.friction, self._network)
        return Unseen(self._network, friction, self.is_unmetered, self._of_replay())

    @property
    def volume_doubt(self) -> np.ndarray:
        """Per pipe, relative. Pressures say little of a volume, so the file's may be right."""
        fitted = by_pipe(self.request.calibration.volume, self._network)
        return np.hypot(_VOLUME_ERROR, _OF_FITTED_VOLUME * (1 - 1 / fitted))

    @cached_property
    def noise(self) -> np.ndarray:
        """[S]: each meter's scatter, and zero where there is none."""
        noise = np.zeros(self._layout.states)
        replay = self.request.replay
        if replay is not None:
            tuned = by_meter(self.request.calibration.noise, self._network, replay.meters)
            seen = scatter(replay.residuals)
            is_known = (tuned > 0) & (len(replay.seconds) < 4 * _FEWEST_ROWS)
            noise[replay.meters] = np.where(is_known, tuned, seen) * replay.sizes
        return noise

    def _of_replay(self) -> list[Sighting]:
        replay = self.request.replay
        assert replay is not None
        slots = slots_of(self._network)
        fitted = self.request.calibration.noise if self.request.calibration.friction else {}
        every = range(self._layout.states) if fitted else ()
        tuned = np.array([slot for slot in every if slots.name(slot) in fitted], int)
        residuals = replay.sound_residuals
        read = np.flatnonzero(~np.isnan(residuals).all(axis=0))
        meters = max(len(tuned) + len(read), 1)
        count = int(np.clip(MOST_READINGS // meters, 1, _MOST_SIGHTINGS))
        stride = -(-meters // MOST_READINGS)
        tuned = tuned[::stride]
        read = read[::stride]

        table = pd.DataFrame(residuals[:, read] * replay.sizes[read])
        width = int(np.clip(len(table) // 6, 1, _AVERAGED_ROWS))
        near = table.rolling(width, min_periods=1, center=True)
        misfits = near.mean().to_numpy()
        rows_read = near.count().to_numpy()
        last = len(replay.seconds) - 1
        sightings = []
        for row in np.unique(np.linspace(last, last // 4, count).round().astype(int)):
            at = replay.states[row], replay.commands.setpoints[row]
            known = rows_read[row] > 0
            slot = replay.meters[read[known]]
            noise = self.noise[slot] / np.sqrt(rows_read[row, known])
            span_s = max(replay.seconds[row] - replay.seconds[0], 1.0)
            seen = self._sighting(*at, span_s, slot, misfits[row, known], noise)
            unsettled = _UNSETTLED if replay.has_cold_start else _YOUNG
            sightings.append(seen._replace(unsettled=unsettled * np.exp(-span_s / _SETTLING_S)))
            # What fine-tuning saw holds only for states like those that it was fitted to.
            surprise = np.sum((seen.misfit / seen.noise) ** 2) / max(len(slot), 1)
            if len(tuned) and surprise < _AS_TUNED:
                noise = by_meter(fitted, self._network, tuned) * np.abs(at[0][tuned])
                noise /= np.sqrt(_TUNED_ROWS)
                sightings.append(self._sighting(*at, _TUNED_SPAN_S, tuned, 0 * noise, noise))
        return sightings

    def _sighting(
        self,
        state: np.ndarray,
        setpoints: np.ndarray,
        span_s: float,
        meters: np.ndarray,
        misfit: np.ndarray,
        noise: np.ndarray,
    ) -> Sighting:
        is_pressure = meters < self._layout.pressure.stop
        least = np.where(is_pressure, _LEAST_PRESSURE_ERROR, _LEAST_FLOW_ERROR)
        least = least * np.maximum(np.abs(state[meters]), 1)
        noise = np.sqrt(noise**2 + least**2 + (_LINEARISING_ERROR * misfit) ** 2)
        return Sighting(state, setpoints, span_s, meters, misfit, noise)

    def missed(self, lead_s: np.ndarray) -> np.ndarray | float:
        """[leads, S]: the variance that forecasts of the history's own readings have shown."""
        if self._hindcast is None:
            return 0.0
        known_s, variance = self._hindcast
        # Past the longest that was tried, errors are taken to grow as a random walk does.
        return rows_at(lead_s, known_s, variance) * (lead_s / known_s[-1]).clip(min=1)[:, None]

    @cached_property
    def _hindcast(self) -> tuple[np.ndarray, np.ndarray] | None:
        replay = self.request.replay
        if replay is None or not len(replay.meters) or len(replay.seconds) < _FEWEST_ROWS:
            return None
        rows = len(replay.seconds)
        errors = replay.hindcasts(rows // 4, rows)
        recent = max(int((replay.seconds > replay.seconds[-1] - _RECENT_S).sum()), _FEWEST_ROWS)
        # A network that has lately gone wrong must not hide behind its good days.
        variance = np.maximum(
            lasting_variance(errors.error, doubt=1.0),
            lasting_variance(errors.error[:, -recent:], doubt=2.5),
        )
        deviation = np.full((len(variance), self._layout.states), np.nan)
        is_read = ~np.isnan(errors.error).all(axis=(0, 1))
        deviation[:, replay.meters[is_read]] = np.sqrt(variance[:, is_read])
        return 3600 * errors.leads_h, self._between_meters(deviation) ** 2

    def _between_meters(self, deviation: np.ndarray) -> np.ndarray:
        """From the pressure meters to every node and pipe's line pack. A flow keeps its own."""
        replay = self.request.replay
        assert replay is not None
        network = self._network
        layout = self._layout
        last = replay.states[-1]
        bar = last[layout.pressure]
        share = deviation[:, layout.pressure] / bar
        share = spread_over_nodes(network, last, replay.commands, -1, share)
        ends = share[:, network.link_from[layout.pipes]] + share[:, network.link_to[layout.pipes]]
        # The spread takes a control's outlet to be exact, and a meter there may say otherwise.
        deviation[:, layout.pressure] = np.fmax(share * bar, deviation[:, layout.pressure])
        deviation[:, layout.linepack] = ends / 2 * last[layout.linepack]
        return np.nan_to_num(deviation)
