"""State estimation: a record's commands run through the model, beside its meters."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.engine.run import run
from gaszoo.engine.spread import spread_over_flows, spread_over_nodes
from gaszoo.engine.start import anchored, is_complete
from gaszoo.engine.state import Snapshot
from gaszoo.errors import InputError
from gaszoo.estimation.calibration import Calibration, by_meter
from gaszoo.estimation.evidence import Effects
from gaszoo.estimation.faults import OF_METERS, Fault, carried_out, ended_by_log, with_fault
from gaszoo.estimation.guesses import Guesses
from gaszoo.estimation.inventory import first_inventory_kg
from gaszoo.estimation.offtakes import Offtakes, missing_offtake, supply_meters
from gaszoo.estimation.scales import held, medians
from gaszoo.intake.columns import slots_of
from gaszoo.intake.readings import Logged, stuck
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
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.stepping import Stepper, Trace
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at

_BALANCE_PASSES = 2
_FIRST_READING_WITHIN_S = 3 * 3600.0


class Replay:
    """`states` [rows, S] are simulated, and `residuals` [rows, meters] what the meters add.

    The run starts from a steady state shifted to the first readings, which it soon forgets.
    `causes` [rows, meters] says why a reading was not believed. It is the `Evidence` in which
    faults are sought.

    Args:
        network: What the record is of.
        net: The physics.
        calibration: What fine-tuning found.
        commands: As they were logged.
        readings: [rows, S], NaN where there is none.
        offtakes: The users that have no meter.
        epoch_s: When the commands' seconds are zero, since 1970.
        faults: What is known to be wrong.
        earlier: A replay of earlier rows, to run on from where it agrees.
        guesses: Where the commands were guessed.
    """

    commands: Commands  # as they were carried out
    states: np.ndarray
    sizes: np.ndarray
    missing_kg_s: np.ndarray
    is_balanced: bool
    has_cold_start: bool
    _highest_start_bar: float
    _trace: Trace

    def __init__(
        self,
        network: Network,
        net: SolveNet,
        calibration: Calibration,
        commands: Commands,
        readings: np.ndarray,
        offtakes: Offtakes,
        epoch_s: float,
        faults: Sequence[Fault] = (),
        earlier: "Replay | None" = None,
        guesses: Guesses | None = None,
    ) -> None:
        self.guesses = guesses or Guesses()
        self.network = network
        self.seconds = commands.seconds
        self.epoch_s = epoch_s
        self.is_tuned = bool(calibration.friction)
        layout = layout_of(network)
        metered = ~np.isnan(readings).all(axis=0)
        metered[layout.derived] = False
        self.meters = np.flatnonzero(metered)
        self.is_pressure = self.meters < layout.pressure.stop
        self.offsets = by_meter(calibration.offsets, network, self.meters)
        self.noise = by_meter(calibration.noise, network, self.meters)
        self.measured = readings[:, self.meters]
        self._inventory_kg = readings[:, layout.inventory]
        self._stepper = Stepper(network, net, calibration.log_factors(network))
        self.offtakes = offtakes
        self._logged = anchored(network, commands, self._as_states(self.measured - self.offsets))
        self._settle(faults, earlier)

    def with_faults(self, faults: Sequence[Fault]) -> Self:
        """The same record, run with these faults in place of its own."""
        other = copy.copy(self)
        vars(other).pop("_correction", None)
        other._settle(faults, self)
        return other

    def with_pipes(self, calibration: Calibration) -> Self:
        """The same record and faults, run with this calibration's friction and volumes."""
        other = copy.copy(self)
        vars(other).pop("_correction", None)
        other._stepper = self._stepper._replace(log_factors=calibration.log_factors(self.network))
        other._settle(self.faults, None)
        return other

    def extended(
        self, commands: Commands, readings: np.ndarray, epoch_s: float, new_rows: int, rows: int
    ) -> Self | None:
        """The record run on, with the older verdicts kept. None if a new reading is wrong.

        Args:
            commands: As they were logged, of the new rows and a few before them.
            readings: Of the same rows.
            epoch_s: When their seconds are zero.
            new_rows: How many of them are new.
            rows: How many of the record's last rows to keep.
        """
        is_new_meter = ~np.isnan(readings[-new_rows:]).all(axis=0)
        is_new_meter[self.meters] = is_new_meter[layout_of(self.network).derived] = False
        if self.is_balanced or is_new_meter.any():
            return None
        other = copy.copy(self)
        vars(other).pop("_correction", None)
        measured = readings[:, self.meters]
        commands = anchored(self.network, commands, self._as_states(measured - self.offsets))
        kept = slice(len(self.seconds) + new_rows - rows, None)

        # A new row changes how the blanks just before it are filled. The first was only a seed.
        logged = self._logged._replace(seconds=self.seconds + (self.epoch_s - epoch_s))
        logged = logged.rows(slice(kept.start, new_rows + 1 - len(readings)))
        other._logged = Commands(
            *map(np.concatenate, zip(logged, commands.rows(slice(1, None)), strict=True))
        )
        other.seconds = other._logged.seconds
        other.epoch_s = epoch_s
        other.measured = np.vstack([self.measured[kept], measured[-new_rows:]])
        inventory_kg = readings[-new_rows:, layout_of(self.network).inventory]
        other._inventory_kg = np.vstack([self._inventory_kg[kept], inventory_kg])
        other.causes = np.pad(self.causes[kept], ((0, new_rows), (0, 0)))
        other._run_with(self.faults, self)

        simulated = other.states[:, self.meters]
        repeats = other.measured[-1] == held(other.measured[-HISTORY_ROWS:-1])[-1]
        if stuck(other.measured[:, repeats], simulated[:, repeats], other.seconds)[-1].any():
            return None
        other.readings = other._mended(other.faults)
        other.readings[:-new_rows][np.isnan(self.readings[kept])] = np.nan
        residuals = (other.readings - simulated) / other.sizes
        spikes = gross_spikes(other.readings / other.sizes, residuals, self.is_pressure)
        if spikes[-len(readings) :].any():
            return None
        other.readings[-len(readings) :][spikes_in(residuals)[-len(readings) :]] = np.nan
        other.residuals = (other.readings - simulated) / other.sizes
        return other

    def _settle(self, faults: Sequence[Fault], earlier: "Replay | None") -> None:
        network = self.network
        self.causes = np.zeros(self.measured.shape, np.int8)
        self._run_with(faults, earlier)
        for _ in range(_BALANCE_PASSES if len(self.offtakes.terminals) else 0):
            readings = self._as_states(self._believed(self._mended(self.faults)))
            missing_kg_s = missing_offtake(network, self.commands, readings, self.states)
            if missing_kg_s is None:
                break
            self.missing_kg_s = self.missing_kg_s + missing_kg_s
            self.is_balanced = True
            self._run(None)
        self.readings = self._believed(self._mended(self.faults))
        self.residuals = (self.readings - self.states[:, self.meters]) / self.sizes
        self.is_witness = ~np.isin(self.meters, self._made_to_agree())

    def _run_with(self, faults: Sequence[Fault], earlier: "Replay | None") -> None:
        times_s = self.epoch_s + self.seconds
        self.faults = tuple(ended_by_log(self.network, self._logged, times_s, f) for f in faults)
        self.missing_kg_s = np.zeros(len(self.seconds))
        self.is_balanced = False
        self._run(earlier)

    def _as_states(self, readings: np.ndarray) -> np.ndarray:
        states = np.full((len(readings), layout_of(self.network).states), np.nan)
        states[:, self.meters] = readings
        return states

    def _commands_with(self, faults: Sequence[Fault], rows: slice = slice(None)) -> Commands:
        commands = self.offtakes.commanded(self._logged.rows(rows), self.missing_kg_s[rows])
        return carried_out(self.network, commands, self.epoch_s, faults)

    def _mended(self, faults: Sequence[Fault]) -> np.ndarray:
        """The readings without their offsets, and without what these faults add to them."""
        return self.measured - self.offsets - self._reading_errors(faults)

    def _reading_errors(self, faults: Sequence[Fault]) -> np.ndarray:
        errors = np.zeros(self.measured.shape)
        for fault in faults:
            if fault.form in OF_METERS and fault.slot in self.meters:
                error = fault.reading_error(self.epoch_s + self.seconds, self.states[:, fault.slot])
                errors[:, np.searchsorted(self.meters, fault.slot)] += error
        return errors

    def _run(self, earlier: "Replay | None") -> None:
        commands = self._commands_with(self.faults)
        trace = None
        if earlier is not None:
            shift_s = self.epoch_s - earlier.epoch_s
            trace = self._stepper.continued(commands, earlier._trace, shift_s)
            self._highest_start_bar = earlier._highest_start_bar
            self.has_cold_start = earlier.has_cold_start
        self._trace = trace or self._stepper.started(commands, self._first_state(commands))
        self._trace = self._stepper.with_inventory(self._trace, self._inventory_kg)
        self.commands = commands
        self.states = self._trace.states
        self.sizes = np.maximum(np.abs(self.states[:, self.meters]).mean(axis=0), 1.0)

    def _first_state(self, commands: Commands) -> np.ndarray:
        network = self.network
        grid = self._stepper.net.grid(network, self._stepper.log_factors)
        is_early = self.seconds <= self.seconds[0] + _FIRST_READING_WITHIN_S
        first = _first_readings(self._as_states((self.measured - self.offsets)[is_early]))
        start = run(network, grid, commands.rows(slice(1))).states[0]
        self._highest_start_bar = start[: len(network.node)].max()
        inventory = layout_of(network).inventory
        first[inventory] = start[inventory] = first_inventory_kg(
            self._inventory_kg, start[inventory]
        )
        given = self._as_states(self.measured[:1] - self.offsets)[0]
        is_sound = np.array_equal(given[: len(network.node)], first[: len(network.node)])
        self.has_cold_start = not (is_sound and is_complete(network, given[None]))
        if not self.has_cold_start:
            return np.where(np.isnan(given), start, given)
        misfit = np.full(len(network.node), np.nan)
        nodes = self.meters[self.is_pressure]
        misfit[nodes] = beyond_noise(first[nodes] / start[nodes] - 1, self.noise[self.is_pressure])
        start[: len(misfit)] *= 1 + spread_over_nodes(network, start, commands, 0, misfit[None])[0]
        return start

    def _made_to_agree(self) -> np.ndarray:
        """The meters that stand in for a command, and those that unmetered users balance."""
        network = self.network
        layout = layout_of(network)
        controls = layout.devices[: layout.regulators.stop]
        set_nodes = np.r_[layout.terminals, network.link_to[controls]]
        flows = np.arange(layout.states)[layout.terminal_flow]
        found = []
        for slots, channel in ((set_nodes, PRESSURE), (flows, FLOW)):
            actuators = np.flatnonzero(np.isin(slots, self.meters))
            measured = self.measured[:, np.searchsorted(self.meters, slots[actuators])]
            commanded = self._logged.setpoints[:, actuators, channel]
            is_same = ((commanded == measured) | np.isnan(measured)).all(axis=0)
            found += slots[actuators[is_same]].tolist()
        if self.is_balanced:
            sources = range(layout.sources.stop)
            found += [slot for source in sources for slot, _ in supply_meters(network, source)]
        return np.array(found, int)

    def effects(self, faults: Sequence[Fault]) -> Effects:
        """Of each fault alone, on top of those that it has."""
        readings = np.zeros((len(faults), *self.residuals.shape))
        last = np.zeros((len(faults), self.states.shape[1]))
        of_network = []
        for number, fault in enumerate(faults):
            if fault.form in OF_METERS:
                errors = self._reading_errors(with_fault(self.faults, fault))
                readings[number] = errors - self._reading_errors(self.faults)
            else:
                of_network.append(number)
        if not of_network:
            return Effects(readings / self.sizes, last)

        tried = [faults[number] for number in of_network]
        first_s = min(
            f.until_s if any(map(f.is_same_as, self.faults)) else f.since_s for f in tried
        )
        onset = max(int(np.searchsorted(self.epoch_s + self.seconds, first_s + 1e-3)) - 1, 0)
        onset = min(onset, len(self.seconds) - 2)
        rows = slice(max(onset - HISTORY_ROWS + 1, 0), None)
        cases = [self._commands_with(with_fault(self.faults, fault), rows) for fault in tried]
        # Both start from rows, and not from the cells, so the error of that cancels.
        start = self.states[rows.start : onset + 1]
        sound, *faulty = self._stepper.branches([self.commands.rows(rows), *cases], start)
        for number, states in zip(of_network, faulty, strict=True):
            if states is None or sound is None:
                last[number] = np.nan
            else:
                readings[number, onset + 1 :] = states[:, self.meters] - sound[:, self.meters]
                last[number] = states[-1] - sound[-1]
        return Effects(readings / self.sizes, last)

    @property
    def window(self) -> Window:
        """The whole run, as the model is given it."""
        return self._stepper.window([self.commands], self.states[:1], self.seconds[:1])

    def _believed(self, readings: np.ndarray) -> np.ndarray:
        simulated = self.states[:, self.meters]
        stuck_cells = stuck(self.measured, simulated, self.seconds)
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
        typical = medians(np.abs(readings))
        # A section can be emptied for most of a record, but a wrong unit is wrong throughout.
        highest = np.fmax.reduce(np.abs(readings), axis=0)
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
            self.is_pressure, too_high | (4 * highest < expected), typical > 10 * throughput + 1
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
        return self._trace.inside_at(seconds)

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
        correction = self.spread(lasting_residual(self.sound_residuals, self.seconds, self.noise))
        # A metered pressure is forecast as its meter will read it.
        correction[:, self.meters[self.is_pressure]] += self.offsets[self.is_pressure]
        return correction

    @property
    def sound_residuals(self) -> np.ndarray:
        """A meter that is at fault may go wrong in any way, and corrects nothing."""
        last_s = self.epoch_s + self.seconds[-1:]
        faulty = [f.slot for f in self.faults if f.form in OF_METERS and f.shows_at(last_s)[0]]
        return np.where(np.isin(self.meters, faulty), np.nan, self.residuals)

    def spread(self, residuals: np.ndarray) -> np.ndarray:
        """Residuals [n, meters] as changes of every state [n, S]."""
        network, layout, last = self.network, layout_of(self.network), self.states[-1]
        misfit = np.full((len(residuals), layout.states), np.nan)
        alive = ~np.isnan(self.sound_residuals).all(axis=0)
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
