"""All that one forecast does not know, added up. Arrays of two have what is below, then above."""

from functools import cached_property

import numpy as np
import torch
from scipy.special import ndtri, stdtr, stdtrit

from gaszoo.models.surrogate.ensemble import Ensemble, other_commands, run_ensemble
from gaszoo.models.surrogate.intervals import Widths, margin
from gaszoo.models.surrogate.request import Plan
from gaszoo.models.surrogate.sightings import Sightings
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import layout_of
from gaszoo.tables.resample import rows_at

# A variance that is itself estimated gives heavier tails. The 90% interval is the normal one.
_STUDENT_DEGREES = 8
_NINETY = float(ndtri(0.95))
_PER_STUDENT = _NINETY / float(stdtrit(_STUDENT_DEGREES, 0.95))
# As a standard deviation, an error whose sign is known. The 90% interval still passes it.
_FORESEEN = 0.8
# A fit saw more than the sightings do, so where the two differ, either may be the wrong one.
_DISPUTED = 0.4


class Uncertainty:
    """Its rows are the history's end and then the future's. Nothing is worked out until asked.

    Args:
        widths: The model's own error, by quantity.
        sightings: What the history shows.
        plan: What is forecast.
        given: The future as the user gave it.
        seconds: Of the forecast's rows, since the last reading.
        states: The forecast at those rows.
    """

    def __init__(
        self,
        widths: dict[str, Widths],
        sightings: Sightings,
        plan: Plan,
        given: object,
        seconds: np.ndarray,
        states: np.ndarray,
    ) -> None:
        self._widths = widths
        self._sightings = sightings
        self.request = sightings.request
        self._layout = layout_of(sightings.request.network)
        self._plan = plan
        self._given = given
        self._seconds = seconds
        self._states = states
        self._shown = slice(-len(plan.future) - 1, None)
        self._steps_s = plan.steps.seconds[HISTORY_ROWS - 1 :]

    @property
    def is_known(self) -> bool:
        """Whether the model was ever validated."""
        return len(self._widths) == 2

    def margins(self, level: float, with_noise: bool = False) -> np.ndarray:
        """[rows, S] from the forecast to its quantile at `level`, for a flow as an injection."""
        side = int(level > 0.5)
        variance = self._of_the_model[side] + self._of_the_commands[side]
        if with_noise:
            variance = variance + self._sightings.noise**2
        score = _PER_STUDENT * stdtrit(_STUDENT_DEGREES, level)
        margins = np.sign(score) * np.sqrt(self._validated(level) ** 2 + score**2 * variance)
        for part in (self._layout.pressure, self._layout.linepack):
            lowest = -0.9 * self._states[self._shown, part]
            margins[:, part] = np.maximum(margins[:, part], lowest)
        return margins

    def chances(self, nodes: np.ndarray, limit_bar: np.ndarray, is_upper: np.ndarray) -> np.ndarray:
        """That each of these nodes passes its limit at some row."""
        sign = np.where(is_upper, 1.0, -1.0)
        beyond = sign * (self._states[self._shown, nodes] - limit_bar)
        # A forecast that is past the limit misses it only by an error to the other side.
        side = (is_upper == (beyond < 0)).astype(int)
        cells = side, np.arange(len(beyond))[:, None], nodes
        own = self._of_the_model[cells] + (self._validated(0.95)[:, nodes] / _NINETY) ** 2 + 1e-18
        chances = _chance(beyond / np.sqrt(own + self._of_the_commands[cells])).max(axis=0)
        if self._ensemble is None:
            return chances
        # Runs cross at different rows, so more of them cross than at any one row.
        runs = [self._at_rows(run[:, nodes]) for run in self._ensemble.bar]
        by_run = _chance((beyond + sign * np.array(runs)) / np.sqrt(own)).max(axis=1)
        return np.maximum(chances, by_run.mean(axis=0))

    def _at_rows(self, at_steps: np.ndarray) -> np.ndarray:
        return rows_at(self._seconds[self._shown], self._steps_s, at_steps)

    def _validated(self, level: float) -> np.ndarray:
        """The margin for the model's error on a network that is as it believes."""
        leads_h = self._seconds / 3600
        states = np.where(np.isnan(self._states), self._states[-1], self._states)
        margins = margin(self._widths["flow"], level, leads_h, states, states[0])
        for part in (self._layout.pressure, self._layout.linepack):
            part_states = states[:, part]
            margins[:, part] = margin(
                self._widths["pressure"], level, leads_h, part_states, part_states[0]
            )
        return margins[self._shown]

    @cached_property
    def _window(self) -> Window:
        return next(self.request.batches([self._plan]))[1]

    @cached_property
    def _solved(self) -> np.ndarray:
        """[steps, S] by the physics alone, before any correction."""
        with torch.no_grad():
            rows = self.request.physics(self._window)[0].numpy()
        return np.vstack([self._window.history[0, -1], rows])

    @cached_property
    def _of_the_model(self) -> np.ndarray:
        """[2, rows, S]: the variance from the state, and from what the model has wrong."""
        lead_s = self._seconds[self._shown]
        missed = self._sightings.missed(lead_s)
        variance = np.zeros((2, len(lead_s), self._layout.states)) + missed
        unseen = self._sightings.unseen
        if unseen is None:
            return variance
        setpoints = self._plan.steps.setpoints[HISTORY_ROWS - 1 :]
        rows = unseen.errors(self._steps_s, self._solved, setpoints, self._sightings.run_s)
        likely, spread = (self._at_rows(np.array(part)) for part in zip(*rows, strict=True))
        if self.request.replay is not None:
            likely = likely - self.request.replay.correction_at(lead_s)
        foreseen = (_FORESEEN * np.stack([likely.clip(max=0), likely.clip(min=0)])) ** 2
        if self.request.calibration.friction:
            foreseen = (_DISPUTED * likely) ** 2
        # An error that can be foreseen is also among those that the meters have shown.
        variance = np.maximum(variance, foreseen) + spread
        packed_kg = self._states[self._shown, self._layout.linepack]
        if self.request.estimate.doubt is not None:
            variance += self.request.estimate.doubt**2
        variance[..., self._layout.linepack] += (self._sightings.volume_doubt * packed_kg) ** 2
        return variance

    @cached_property
    def _ensemble(self) -> Ensemble | None:
        request = self.request
        is_unmetered = self._sightings.is_unmetered
        errors = other_commands(request.network, self._plan, self._given, is_unmetered)
        if errors is None:
            return None
        return run_ensemble(request.physics, self._window, self._solved, errors)

    @cached_property
    def _of_the_commands(self) -> np.ndarray:
        """[2, rows, S]: the variance from demand and set points that are not known."""
        if self._ensemble is None:
            return np.zeros_like(self._of_the_model)
        return np.stack([self._at_rows(side) for side in self._ensemble.variance])


def _chance(deviations: np.ndarray) -> np.ndarray:
    return stdtr(_STUDENT_DEGREES, deviations / _PER_STUDENT)
