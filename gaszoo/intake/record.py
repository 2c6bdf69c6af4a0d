"""A network's commands and states over time, read from a user's tables and checked."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW, PRESSURE, RATIO
from gaszoo.errors import InputError, name_some
from gaszoo.intake.columns import slots_of, slots_table
from gaszoo.network.layout import Commands, layout_of, no_leaks
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds

_INVENTORY_SLACK = 0.05
_PLAUSIBLE_BAR = 0.5, 1000.0
# Entries this close together are samples of a set point, however many rows lie between them.
_SAMPLED_WITHIN_S = 1800.0
# A terminal that is measured this far from a held set point is no longer on it: by channel.
_ON_SETPOINT = {PRESSURE: 0.005, FLOW: 0.03}


class Record(NamedTuple):
    times: pd.DatetimeIndex
    commands: Commands
    states: np.ndarray  # [rows, states], NaN where unknown


def read_record(network: Network, values: np.ndarray, times: pd.DatetimeIndex) -> Record:
    """Complete and check the output of `to_slots`, which this changes in place."""
    layout, slots = layout_of(network), slots_of(network)
    seconds = elapsed_seconds(times)
    states, on = values[:, : layout.states], values[:, slots.on]
    setpoints = values[:, slots.setpoints].reshape(len(times), -1, 3).copy()
    _check_values(network, values, times)
    _stand_in_measurements(network, setpoints, states)
    _fill_setpoints(setpoints, seconds)

    unset = np.isnan(setpoints[0]).all(axis=-1)
    compressor_unset = unset[layout.actuators_of(layout.compressors)]
    silent = np.isnan(on).all(axis=0)
    commands = Commands(seconds, setpoints, _held(on) != 0, no_leaks(len(seconds)))
    starts = commands.on[:, layout.compressors].any(axis=0) | silent[layout.compressors]
    for ids, needed in (
        (
            layout.terminal_ids[layout.sources][unset[layout.sources]],
            "set_pressure_bar or supply_kg_s",
        ),
        (
            layout.terminal_ids[layout.users][unset[layout.users]],
            "demand_kg_s (finetune can estimate an offtake that is not metered)",
        ),
        (
            layout.device_ids[layout.compressors][compressor_unset & starts],
            "set_outlet_pressure_bar or set_ratio, or running = 0",
        ),
    ):
        if len(ids):
            raise InputError(f"no command for {name_some(ids)}: add a column <id>.{needed}")
    return Record(times, commands, states)


def hold_setpoints(network: Network, values: np.ndarray, times: pd.DatetimeIndex) -> None:
    """Fill a record's blank set points in place: a historian logs them only when they change.

    A demand is a measurement, and is left to ramp across its blanks.
    """
    layout = layout_of(network)
    where = slots_of(network).setpoints
    setpoints = values[:, where].reshape(len(values), -1, 3)
    given = ~np.isnan(setpoints)
    given = given[..., PRESSURE] | given[..., FLOW] | given[..., RATIO]
    gappy = given.any(axis=0) & ~given.all(axis=0)
    gappy[layout.users] = False
    if not gappy.any():
        return
    seconds = elapsed_seconds(times)
    actuators = np.flatnonzero(gappy)
    before, after = _nearest_given(given[:, gappy])
    holds = (seconds[after] - seconds[before] > _SAMPLED_WITHIN_S) | (before == after)
    holds &= before < np.arange(len(values))[:, None]
    held = np.take_along_axis(setpoints[:, gappy], before[..., None], axis=0)

    sources = actuators[actuators < layout.sources.stop]
    meters = {PRESSURE: layout.terminals[sources], FLOW: layout.terminal_flow.start + sources}
    for channel, share in _ON_SETPOINT.items():
        target = held[:, : len(sources), channel]
        is_off = np.abs(values[:, meters[channel]] - target) > share * np.abs(target)
        holds[:, : len(sources)] &= ~is_off
    numbers = where.start + 3 * actuators[:, None] + np.arange(3)
    values[:, numbers] = np.where(holds[..., None], held, setpoints[:, gappy])


def commands_table(network: Network, commands: Commands, index: pd.Index) -> pd.DataFrame:
    slots = slots_of(network)
    values = np.full((len(index), slots.on.stop), np.nan)
    values[:, slots.setpoints] = commands.setpoints.reshape(len(index), -1)
    values[:, slots.on] = commands.on
    return slots_table(network, values, index)


def is_impossible_inventory(
    network: Network, sites: np.ndarray | slice, held_kg: np.ndarray
) -> np.ndarray:
    """Whether it is further from a storage site's range than any meter's error."""
    layout = layout_of(network)
    fill = held_kg / network.node["working_gas_kg"][layout.terminals[layout.storages][sites]]
    return (fill < -_INVENTORY_SLACK) | (fill > 1 + _INVENTORY_SLACK)


def _check_values(network: Network, values: np.ndarray, times: pd.DatetimeIndex) -> None:
    layout, slots = layout_of(network), slots_of(network)
    every = np.arange(slots.on.stop)
    setpoint = every[slots.setpoints].reshape(-1, 3)
    low, high = _PLAUSIBLE_BAR

    def refuse(where: np.ndarray, wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            name, value = slots.name(where[column]), values[row, where[column]]
            raise InputError(f"{name} is {value:g} at {times[row]}, {cause}")

    # A stopped compressor's set point is often logged as 0.
    off = values[:, slots.on] == 0
    for channel, lowest in ((PRESSURE, low), (RATIO, 1.0)):
        where = setpoint[len(layout.terminals) :, channel]
        idle = off[:, : len(where)] & (values[:, where] < lowest)
        values[:, where] = np.where(idle, np.nan, values[:, where])

    for where, lowest in ((every[layout.pressure], 0.0), (setpoint[:, PRESSURE], low)):
        bar = values[:, where]
        cause = f"but must be above {lowest:g} and up to {high:g} bar absolute; check its unit"
        refuse(where, (bar <= lowest) | (bar > high + 1), cause)
    refuse(setpoint[:, RATIO], values[:, setpoint[:, RATIO]] < 1, "but a ratio is 1 or more")
    set_flows = setpoint[layout.actuators_of(layout.regulators), FLOW]
    refuse(set_flows, values[:, set_flows] < 0, "but a regulator passes no reverse flow")
    is_wrong = is_impossible_inventory(network, slice(None), values[:, layout.inventory])
    refuse(every[layout.inventory], is_wrong, "which is not within the site's working gas")
    on = values[:, slots.on]
    refuse(every[slots.on], np.abs(on * (1 - on)) > 0, "but must be 0 or 1")
    held, fed = setpoint[layout.sources, PRESSURE], setpoint[layout.sources, FLOW]
    both = ~np.isnan(values[:, held] + values[:, fed])
    refuse(held, both, "and that source has a supply too; leave one of the two blank")


def _stand_in_measurements(network: Network, setpoints: np.ndarray, states: np.ndarray) -> None:
    """A measured pressure or flow takes the place of a command that a row lacks."""
    layout = layout_of(network)
    terminals = setpoints[:, : len(layout.terminals)]
    blank = np.isnan(terminals[..., PRESSURE]) & np.isnan(terminals[..., FLOW])
    if not blank.any():
        return
    commanded = ~np.isnan(terminals).all(axis=0)
    measured_bar = states[:, layout.terminals]
    has_pressure = commanded[:, PRESSURE] | ~np.isnan(measured_bar).all(axis=0)
    by_pressure = (layout.terminal_sign > 0) & ~commanded[:, FLOW] & has_pressure
    np.copyto(terminals[..., PRESSURE], measured_bar, where=blank & by_pressure)
    np.copyto(terminals[..., FLOW], states[:, layout.terminal_flow], where=blank & ~by_pressure)

    # Likewise the outlet pressure of a compressor that has no set point at all.
    compressors = setpoints[:, layout.actuators_of(layout.compressors)]
    outlet_bar = states[:, network.link_to[layout.devices[layout.compressors]]]
    np.copyto(compressors[..., PRESSURE], outlet_bar, where=np.isnan(compressors).all(axis=(0, 2)))


def _fill_setpoints(setpoints: np.ndarray, seconds: np.ndarray) -> None:
    """Ramp across blank cells, and hold before the first value and after the last."""
    given = ~np.isnan(setpoints)
    given = given[..., PRESSURE] | given[..., FLOW] | given[..., RATIO]
    gappy = given.any(axis=0) & ~given.all(axis=0)
    if gappy.any():
        before, after = _nearest_given(given[:, gappy])
        start = np.take_along_axis(setpoints[:, gappy], before[..., None], axis=0)
        end = np.take_along_axis(setpoints[:, gappy], after[..., None], axis=0)
        span = np.maximum(seconds[after] - seconds[before], 1e-9)
        share = np.clip((seconds[:, None] - seconds[before]) / span, 0, 1)
        setpoints[:, gappy] = start + share[..., None] * np.nan_to_num(end - start)


def _held(on: np.ndarray) -> np.ndarray:
    given = ~np.isnan(on)
    if (given == given[0]).all():
        return on
    return np.take_along_axis(on, _nearest_given(given)[0], axis=0)


def _nearest_given(given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per cell, the nearest given row at or before it, and at or after it."""
    rows = np.arange(len(given))[:, None]
    first, last = given.argmax(axis=0), len(given) - 1 - given[::-1].argmax(axis=0)
    before = np.maximum.accumulate(np.where(given, rows, first), axis=0)
    after = np.minimum.accumulate(np.where(given, rows, last)[::-1], axis=0)[::-1]
    return before, after
