"""Telling a bad reading of a command from a real event, by what the other meters saw.

A demand that falls to zero may be a meter that dropped out, or a plant that tripped. The record
is simulated both ways, and the pressures and flows that were measured choose between them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements import kind as channels
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import run
from gaszoo.engine.start import anchored
from gaszoo.errors import InputError
from gaszoo.estimation.offtakes import claim_offtakes, unmetered_users
from gaszoo.estimation.silence import repeated_feed
from gaszoo.intake import faults
from gaszoo.intake.columns import fill_slots, slots_of
from gaszoo.intake.gaps import substituted
from gaszoo.intake.plans import negated_column
from gaszoo.intake.readings import SHORTEST_STEP_S, Logged, read_logged, thinned
from gaszoo.intake.record import read_record
from gaszoo.intake.screening import DAY_S, NETWORK_FLOW, PRESSURE, Cause, Quantity, screen
from gaszoo.intake.sent import with_sent
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds

# A wrong unit is reported later, with the row at which it shows.
_PRESSURE = PRESSURE._replace(low=-np.inf, high=np.inf)
_CELL_KM = 15.0
_STEP_S = 900.0
# What a coarse simulation gets wrong of a change, relative to a pressure and to a flow.
_PRESSURE_DOUBT = 1e-4
_FLOW_DOUBT = 5e-3
_NOTICEABLE = 4.0  # standard deviations
# Enough to see a feed stop for an hour, and to tell a live series from one that is set in steps.
_FEED_ROWS = 24
_LIVE_ROWS = 24


def vetted(network: Network, table: pd.DataFrame) -> Logged:
    """The record without its bad readings. Those that drive the network get a substitute."""
    logged = read_logged(network, table)
    logged = logged.without(repeated_feed(network, logged), Cause.FROZEN)
    seconds = elapsed_seconds(logged.times)
    sign, is_flow = _drivers(network, logged.binding.slot)
    _refuse_negated(logged, sign < 0)
    suspects = _suspects(logged, seconds, sign, is_flow)
    if suspects.any():
        suspects[_merely_measured(network, logged, suspects)] = Cause.SOUND
    if not suspects.any():
        return logged
    values = np.where(suspects > 0, np.nan, logged.values)
    for at in np.flatnonzero(suspects.any(axis=0)):
        cells = suspects[:, at] > 0
        values[cells, at] = substituted(values[:, at], seconds)[cells]

    wrong = _wrong_by_habit(logged.values, values, suspects)
    trial = _tried(network, logged, values)
    if trial is not None:
        rows = np.r_[False, suspects.any(axis=1), False]
        for start, stop in np.flatnonzero(np.diff(rows)).reshape(-1, 2):
            happened = trial.happened(start, stop)
            if happened is not None:
                wrong[start:stop] = (suspects[start:stop] > 0) & (not happened)
    causes = np.where(wrong, suspects, logged.causes)
    return logged._replace(values=np.where(wrong, values, logged.values), causes=causes)


def has_late_suspect(network: Network, logged: Logged, rows: int) -> bool:
    """Whether `vetted` would doubt one of the last `rows`. It screens only the series that may."""
    if repeated_feed(network, logged.last(_FEED_ROWS + rows)).any():
        return True
    sign, is_flow = _drivers(network, logged.binding.slot)
    late = logged.values[-rows - 1 :] * sign
    steps = np.abs(np.diff(late, axis=0))
    least_spike = np.where(is_flow, NETWORK_FLOW.least_spike, PRESSURE.least_spike)
    has_jumped = (steps > 0.5 * least_spike * late[:-1]) | (late[1:] <= 0)
    is_back = np.isnan(late[:-1]) & ~np.isnan(late[1:])
    was_live = (np.diff(logged.values[:_LIVE_ROWS], axis=0) != 0).mean(axis=0) > 0.3
    is_odd = (has_jumped | is_back | ((steps == 0) & was_live & is_flow)).any(axis=0)
    suspects = _suspects(logged, elapsed_seconds(logged.times), sign * is_odd, is_flow)
    # A spike's return shows that the two rows before it were one.
    return bool(suspects[-rows - 2 :].any())


def _drivers(network: Network, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per column that may drive the network, its usual sign (else 0), and whether it is a flow."""
    layout = layout_of(network)
    slots = slots_of(network)
    sign = np.zeros(slots.on.stop)
    setpoints = sign[slots.setpoints].reshape(-1, 3)
    sign[layout.terminal_flow] = layout.terminal_sign
    setpoints[: len(layout.terminals), channels.FLOW] = layout.terminal_sign
    is_flow = sign != 0
    setpoints[:, channels.PRESSURE] = 1
    # These are meters, unless they have to stand in for a set point.
    outlets = network.link_to[layout.devices[layout.compressors]]
    is_set = np.isin(np.arange(slots.on.stop), numbers)[slots.setpoints].reshape(-1, 3)
    sources = layout.terminals[layout.sources]
    sign[sources[~is_set[layout.sources, channels.PRESSURE]]] = 1
    sign[outlets[~is_set[layout.actuators_of(layout.compressors)].any(axis=1)]] = 1
    return sign[numbers], is_flow[numbers]


def _suspects(
    logged: Logged, seconds: np.ndarray, sign: np.ndarray, is_flow: np.ndarray
) -> np.ndarray:
    """What each series, taken alone, makes look wrong."""
    suspects = np.zeros_like(logged.causes)
    for chosen, quantity in ((is_flow, NETWORK_FLOW), (~is_flow, _PRESSURE)):
        columns = np.flatnonzero(chosen & (sign != 0))
        series = logged.values[:, columns] * sign[columns]
        if quantity is _PRESSURE:
            series[series < 0.5] = np.nan
        odd = _worth_screening(series, quantity)
        odd[odd] = _may_be_faulty(series[:, odd], quantity)
        if odd.any():
            names = logged.names[columns[odd]].tolist()
            found = screen(series[:, odd], seconds, names, quantity, [DAY_S])
            suspects[:, columns[odd]] = found.causes
    # A number that only looks like a sentinel in our units is none.
    return np.where(suspects == Cause.SENTINEL, np.int8(Cause.SPIKE), suspects)


def _merely_measured(network: Network, logged: Logged, suspects: np.ndarray) -> np.ndarray:
    """The terminals' measured flows where they stand in for nothing. A replay judges those."""
    layout = layout_of(network)
    slots = slots_of(network)
    values = fill_slots(network, logged.binding.slot, np.where(suspects > 0, np.nan, logged.values))
    setpoints = values[:, slots.setpoints].reshape(len(values), -1, 3)[:, : len(layout.terminals)]
    is_driven = ~np.isnan(setpoints).all(axis=-1)
    is_fed = ~np.isnan(setpoints[:, layout.sources, channels.FLOW]).all(axis=0)
    has_pressure = ~np.isnan(values[:, layout.terminals[layout.sources]]).all(axis=0)
    is_driven[:, layout.sources] |= ~is_fed & (has_pressure | is_driven[:, layout.sources].any(0))
    measured = np.zeros(values.shape, bool)
    measured[:, layout.terminal_flow] = is_driven
    return measured[:, logged.binding.slot]


def _worth_screening(series: np.ndarray, quantity: Quantity) -> np.ndarray:
    """Most series neither jump, nor rest, nor only rise. One that changes sign has no habit."""
    held = faults.held_over_blanks(series)
    steps = np.where(np.isnan(series[1:]), np.nan, np.diff(held, axis=0))
    count = (~np.isnan(steps)).sum(axis=0)
    moves = (np.abs(steps) > 0).sum(axis=0)
    floor = quantity.floor_share * np.nansum(np.abs(series), axis=0) / (count + 1)
    odd = (np.abs(steps) > 0.8 * quantity.least_spike * (np.abs(held[:-1]) + floor)).any(axis=0)
    if quantity is NETWORK_FLOW:
        odd |= (series <= 0).any(axis=0)
        odd |= (count - moves >= 3) | ((steps < 0).sum(axis=0) < 0.15 * count)
    return odd & (moves > 0) & (10 * (series < 0).sum(axis=0) <= count + 1)


def _may_be_faulty(series: np.ndarray, quantity: Quantity) -> np.ndarray:
    """False where `screen` is sure to find nothing, as in a demand that is set in steps."""
    if len(series) < faults.FEWEST_READINGS:
        return np.ones(series.shape[1], bool)
    may_be = (~(series > 0) | faults.is_code(series)).any(axis=0)
    steps = np.diff(series, axis=0)
    may_be |= ((steps < 0).mean(axis=0) <= 0.15) & (4 * (steps > 0).sum(axis=0) >= len(steps))
    if np.isfinite(quantity.frozen_after_s):
        may_be |= faults.may_be_frozen(steps == 0)
    level = np.log(np.maximum(series, 0) + quantity.floor_share * series.mean(axis=0).clip(1e-9))
    at_the_ends = level[[1, -1]] - level[[0, -2]]
    for departures in (at_the_ends, faults.off_median(level, quantity.widest_spike)):
        may_be |= (np.abs(departures) > 0.99 * quantity.least_spike).any(axis=0)
    return may_be


def _wrong_by_habit(given: np.ndarray, without: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Where no meter can tell: a live measurement is doubted, and a level that was set is not."""
    wrong = np.zeros(given.shape, bool)
    for at in np.flatnonzero(suspects.any(axis=0)):
        sound = given[(suspects[:, at] == 0) & ~np.isnan(given[:, at]), at]
        is_live = np.count_nonzero(np.diff(sound)) > len(sound) / 2
        is_wild = np.abs(given[:, at]) > 3 * np.abs(without[:, at])
        is_wild[-1] = False
        wrong[:, at] = (suspects[:, at] > 0) & (is_live | is_wild)
    return wrong


def _refuse_negated(logged: Logged, is_user: np.ndarray) -> None:
    for at in np.flatnonzero(is_user & (logged.values > 0).any(axis=0)):
        taken = -logged.values[:, at]
        if faults.is_negated(taken[~np.isnan(taken)]):
            raise negated_column(logged.names[at])


class _Trial(NamedTuple):
    """Arrays are [thinned rows, meters], in units of each meter's noise."""

    row_of: np.ndarray
    effect: np.ndarray  # of the suspect values, had they been real
    misfit: np.ndarray  # of the readings to the run without them

    def happened(self, start: int, stop: int) -> bool | None:
        """Whether the meters saw what the record says in these rows. None if they cannot tell."""
        first = self.row_of[start]
        rows = slice(first, self.row_of[stop - 1] + 3)
        before = slice(max(first - 3, 0), first) if first else slice(rows.stop, rows.stop + 3)
        usual = pd.DataFrame(self.misfit[before]).median().to_numpy()
        seen = self.misfit[rows] - usual
        # A meter that is itself wild in these rows must not outvote the others.
        effect = np.where(np.isnan(seen), 0.0, self.effect[rows])
        seen = np.clip(np.nan_to_num(seen), -2 * np.abs(effect) - 5, 2 * np.abs(effect) + 5)
        if np.linalg.norm(effect, axis=1).max() < _NOTICEABLE:
            return None
        return bool((effect * seen).sum() > 0.5 * (effect**2).sum())


def _tried(network: Network, logged: Logged, without: np.ndarray) -> _Trial | None:
    """None if there is no other meter, or the record cannot be simulated by itself."""
    layout = layout_of(network)
    numbers = logged.binding.slot
    is_suspect = (np.abs(without - logged.values) > 0).any(axis=0)
    meters = numbers[(numbers < layout.states) & ~is_suspect]
    meters = meters[(meters < layout.derived.start) | (meters >= layout.derived.stop)]
    if not len(meters):
        return None
    try:
        row_of, readings, as_given = _simulated(network, logged)
        repaired = _simulated(network, logged._replace(values=without))[2][:, meters]
    except InputError:
        return None
    misfit = readings[:, meters] - repaired
    steps = pd.DataFrame(misfit).ffill().diff().abs().where(~np.isnan(misfit))
    doubt = np.where(meters < layout.pressure.stop, _PRESSURE_DOUBT, _FLOW_DOUBT)
    size = np.maximum(np.abs(repaired).mean(axis=0), 1)
    noise = steps.median().fillna(0).to_numpy() + doubt * size
    return _Trial(row_of, (as_given[:, meters] - repaired) / noise, misfit / noise)


def _simulated(network: Network, logged: Logged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the record's rows went, its readings, and the states that its commands give."""
    times, values, row_of = thinned(network, logged, SHORTEST_STEP_S)
    on = values[:, slots_of(network).on]
    on[:, np.isnan(on).all(axis=0)] = 1.0
    absent = unmetered_users(network, values)
    users = layout_of(network).users
    share = 1 / max(users.stop - users.start - len(absent), 1)
    offtakes = claim_offtakes(network, values, dict.fromkeys(absent, share))
    _, commands, readings = read_record(network, values, times)
    commands = with_sent(network, commands, times[0], logged.table)
    commands = anchored(network, offtakes.commanded(commands), readings)
    return row_of, readings, run(network, build_grid(network, _CELL_KM), commands, _STEP_S).states
