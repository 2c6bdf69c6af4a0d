"""State estimation: a record's commands run through the model, beside its meters."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from gaszoo.elements.kind import PRESSURE
from gaszoo.engine.refusals import refuse_contradictions
from gaszoo.engine.run import run
from gaszoo.engine.spread import spread_over_flows, spread_over_nodes
from gaszoo.engine.start import anchored
from gaszoo.engine.state import Snapshot, State, snapshot_of
from gaszoo.errors import InputError
from gaszoo.estimation.calibration import Calibration, by_meter
from gaszoo.estimation.offtakes import Offtakes, missing_offtake
from gaszoo.intake.columns import slots_of
from gaszoo.intake.readings import SHORTEST_STEP_S, Logged, stuck
from gaszoo.intake.screening import Cause
from gaszoo.models.surrogate.drift import (
    LEADS_H,
    beyond_noise,
    fit_drift,
    gross_spikes,
    lasting_residual,
    spikes_in,
)
from gaszoo.models.surrogate.intervals import Errors
from gaszoo.models.surrogate.rolling import roll_on_cores
from gaszoo.models.surrogate.rollout import new_room
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import (
    HISTORY_ROWS,
    STEP_S,
    Window,
    subdivided,
    with_history_rows,
)
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at

_BALANCE_PASSES = 2
_KEPT_STEPS = round((HISTORY_ROWS + 1) * STEP_S / SHORTEST_STEP_S)
_FIRST_READING_WITHIN_S = 3 * 3600.0


class Replay:
    """`states` [rows, S] are simulated, and `residuals` [rows, meters] what the meters add.

    The run starts from a steady state shifted to the first readings, which it soon forgets.
    `causes` [rows, meters] says why a reading was not believed.
    """

    def __init__(
        self,
        network: Network,
        net: SolveNet,
        calibration: Calibration,
        commands: Commands,
        readings: np.ndarray,
        offtakes: Offtakes,
    ) -> None:
        self.network, self.net, self.seconds = network, net, commands.seconds
        layout = layout_of(network)
        metered = ~np.isnan(readings).all(axis=0)
        metered[layout.linepack] = False
        self.meters = np.flatnonzero(metered)
        self.is_pressure = self.meters < layout.pressure.stop
        self.offsets = by_meter(calibration.offsets, network, self.meters)
        self._noise = by_meter(calibration.noise, network, self.meters)
        self._log_factors = calibration.log_factors(network)
        self.causes = np.zeros((len(readings), len(self.meters)), np.int8)
        readings = readings.copy()
        readings[:, self.meters] -= self.offsets

        commands = anchored(network, commands, readings)
        self.missing_kg_s, self.is_balanced = np.zeros(len(readings)), False
        self._run(offtakes.commanded(commands), readings)
        for _ in range(_BALANCE_PASSES if len(offtakes.terminals) else 0):
            readings[:, self.meters] = self._believed(readings[:, self.meters])
            missing_kg_s = missing_offtake(network, self.commands, readings, self.states)
            if missing_kg_s is None:
                break
            self.missing_kg_s, self.is_balanced = self.missing_kg_s + missing_kg_s, True
            self._run(offtakes.commanded(commands, self.missing_kg_s), readings)
        self.readings = self._believed(readings[:, self.meters])
        self.residuals = (self.readings - self.states[:, self.meters]) / self.sizes

    def _run(self, commands: Commands, readings: np.ndarray) -> None:
        network = self.network
        grid = self.net.grid(network, self._log_factors)
        early = readings[self.seconds <= self.seconds[0] + _FIRST_READING_WITHIN_S]
        first = _first_readings(early)
        start = run(network, grid, commands.rows(slice(1))).states[0]
        self._highest_start_bar = start[: len(network.node)].max()
        misfit = np.full(len(network.node), np.nan)
        nodes = self.meters[self.is_pressure]
        misfit[nodes] = beyond_noise(first[nodes] / start[nodes] - 1, self._noise[self.is_pressure])
        start[: len(misfit)] *= 1 + spread_over_nodes(network, start, commands, 0, misfit[None])[0]
        steps, self.places = subdivided(self.seconds)
        stepped = commands.at(with_history_rows(steps))
        window = Window.stack(network, [stepped], [np.tile(start, (HISTORY_ROWS, 1))])
        self.commands, self.window = commands, replace(window, log_factors=self._log_factors)
        with torch.no_grad():
            batch, _ = self.net.prepare(self.window)
        room = new_room(batch.shared, _KEPT_STEPS)
        rows = roll_on_cores(batch, [room])[0]
        self._system = batch.shared.system
        self._last_rows = room.tape.rows
        self.states = np.vstack([start, rows[self.places[1:] - 1]])
        refuse_contradictions(network, self.states, self.seconds)
        self.sizes = np.maximum(np.abs(self.states[:, self.meters]).mean(axis=0), 1.0)

    def _believed(self, readings: np.ndarray) -> np.ndarray:
        simulated = self.states[:, self.meters]
        stuck_cells = stuck(readings, simulated, self.seconds)
        readings = np.where(stuck_cells, np.nan, readings)
        self._refuse_wrong_units(readings, simulated)
        residuals = (readings - simulated) / self.sizes
        spikes = gross_spikes(readings / self.sizes, residuals, self.is_pressure)
        self.causes[stuck_cells] = Cause.FROZEN
        self.causes[spikes] = Cause.SPIKE
        # Slighter outliers are as likely the model's, and are only kept out of its correction.
        return np.where(spikes | spikes_in(residuals), np.nan, readings)

    def _refuse_wrong_units(self, readings: np.ndarray, simulated: np.ndarray) -> None:
        layout = layout_of(self.network)
        typical = pd.DataFrame(np.abs(readings)).median().to_numpy()
        expected = np.median(np.abs(simulated), axis=0)
        throughput = np.abs(self.states[:, layout.terminal_flow]).sum(axis=1).max()
        # A curtailed node's simulated pressure says nothing about its meter.
        # The replay's own start is no guide, as it was shifted to the readings.
        highest_bar = np.nanmax(
            self.commands.setpoints[..., PRESSURE], initial=self._highest_start_bar
        )
        too_high = typical > 3 * highest_bar
        expected = np.where(self.is_pressure, expected.clip(max=highest_bar), expected)
        wrong = np.where(
            self.is_pressure, too_high | (4 * typical < expected), typical > 10 * throughput + 1
        )
        if wrong.any():
            at = int(wrong.argmax())
            raise InputError(
                f"{slots_of(self.network).name(self.meters[at])} is about {typical[at]:.4g} where "
                f"the commands give {expected[at]:.4g}; check the unit in that column's name"
            )

    def judged(self, logged: Logged, row_of: np.ndarray) -> Logged:
        """The record without the readings that were not believed. `row_of` is from `thinned`."""
        if not self.causes.any():
            return logged
        numbers = logged.binding.slot
        causes = np.zeros((row_of[-1] + 1, slots_of(self.network).on.stop), np.int8)
        causes[: len(self.causes), self.meters] = self.causes
        causes = causes[:, numbers][row_of]
        for cause in (Cause.FROZEN, Cause.SPIKE):
            logged = logged.without(causes == cause, cause)
        return logged

    def inside_at(self, seconds: np.ndarray) -> Snapshot:
        """The state on the cells at times near the end."""
        ring = len(self._last_rows.cell_flow)
        rows = np.arange(len(self.window.seconds))[-ring:]
        kept = State(*(part[rows % ring] for part in self._last_rows))
        known_s = self.window.seconds[rows]
        return Snapshot(
            *(rows_at(seconds, known_s, part) for part in snapshot_of(self._system, kept))
        )

    def correction_at(self, lead_s: np.ndarray) -> np.ndarray:
        """What the latest readings add to forecast states [leads, S]."""
        return rows_at(lead_s, 3600 * np.array(LEADS_H), self._correction)

    def corrected(self, states: np.ndarray, lead_s: np.ndarray) -> np.ndarray:
        """No correction halves a pressure, or takes it below the air's."""
        corrected = states + self.correction_at(lead_s)
        bar = states[:, : len(self.network.node)]
        lowest_bar = np.maximum(0.5 * bar, np.minimum(bar, self.network.air_bar))
        corrected[:, : bar.shape[1]] = np.maximum(corrected[:, : bar.shape[1]], lowest_bar)
        return corrected

    @cached_property
    def _correction(self) -> np.ndarray:
        if not len(self.meters):
            return np.zeros((len(LEADS_H), self.states.shape[1]))
        correction = self.spread(lasting_residual(self.residuals, self.seconds, self._noise))
        # A metered pressure is forecast as its meter will read it.
        correction[:, self.meters[self.is_pressure]] += self.offsets[self.is_pressure]
        return correction

    def spread(self, residuals: np.ndarray) -> np.ndarray:
        """Residuals [n, meters] as changes of every state [n, S]."""
        network, layout, last = self.network, layout_of(self.network), self.states[-1]
        misfit = np.full((len(residuals), layout.states), np.nan)
        alive = ~np.isnan(self.residuals).all(axis=0)
        misfit[:, self.meters[alive]] = (residuals * self.sizes)[:, alive]
        change = np.zeros_like(misfit)
        if not self.is_pressure.all():
            change = spread_over_flows(network, last, self.commands, misfit)
        bar = last[layout.pressure]
        share = spread_over_nodes(
            network, last, self.commands, -1, misfit[:, layout.pressure] / bar
        )
        ends = share[:, network.link_from[layout.pipes]] + share[:, network.link_to[layout.pipes]]
        change[:, layout.pressure] = share * bar
        change[:, layout.linepack] = ends / 2 * last[layout.linepack]
        return change

    def hindcasts(self, first_row: int, fitted_rows: int) -> Errors:
        """Errors [leads, rows, meters] of forecasts of the readings from `first_row` on."""
        level, kept, lags = fit_drift(self.residuals, self.seconds, fitted_rows)
        rows = np.arange(first_row, len(level))
        origins = np.maximum(rows - np.array(lags)[:, None], 0)
        simulated, last_read = self.states[:, self.meters], pd.DataFrame(self.readings).ffill()
        return Errors(
            np.array(lags) * np.median(np.diff(self.seconds)) / 3600,
            (kept[:, None] * level[origins] - self.residuals[rows]) * self.sizes,
            np.broadcast_to(simulated[rows], (len(lags), *simulated[rows].shape)),
            simulated[origins],
            last_read.to_numpy()[origins] - self.readings[rows],
        )


def _first_readings(early: np.ndarray) -> np.ndarray:
    """Each column's first value, unless the next ones show it to be a spike."""
    table = pd.DataFrame(early[:, (seen := ~np.isnan(early).all(axis=0))])
    first, usual = table.bfill().to_numpy()[0], table.median().to_numpy()
    values = np.full(early.shape[1], np.nan)
    values[seen] = np.where(np.abs(first - usual) > 0.1 * np.abs(usual), usual, first)
    return values
