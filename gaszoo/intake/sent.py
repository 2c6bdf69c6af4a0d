"""The gas that a table sends into the network, as the channels of `Commands.sent`."""

import numpy as np
import pandas as pd

from gaszoo.elements.kind import CHANNELS, FLOW
from gaszoo.intake.columns import bind, flow_bases, slots_of, state_names
from gaszoo.intake.header import column_names
from gaszoo.intake.quality import quality_columns, ramped, source_fractions
from gaszoo.intake.temperatures import celsius_in, temperature_columns
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import (
    BY_ENERGY,
    BY_MASS,
    BY_VOLUME,
    TRACERS,
    all_channels,
    channels_of,
    is_blend,
    is_thermal,
    tracers_of,
)
from gaszoo.tables.times import as_times
from gaszoo.tables.units import ZERO_CELSIUS_K

# Enough of a record to tell its few wrong values from a wrong unit.
_LOOK_BACK = pd.Timedelta(hours=12)


def sent_channels(network: Network, *tables: pd.DataFrame) -> int:
    """How many channels a run under these tables carries. 0 for one gas at one temperature."""
    counts = [channels_of(network)]
    for names in map(column_names, tables):
        counts.append(TRACERS * bool(quality_columns(network, names).fractions))
        counts.append(int(bool(temperature_columns(network, names).commanded)))
    return all_channels(*counts)


def sent_positions(network: Network, table: pd.DataFrame) -> list[int]:
    """Those of the columns that set a temperature or a composition."""
    names = column_names(table)
    positions = [
        column.position for column in temperature_columns(network, names).commanded.values()
    ]
    for fractions in quality_columns(network, names).fractions.values():
        positions += fractions.values()
    return positions


def with_sent(
    network: Network,
    commands: Commands,
    origin: pd.Timestamp,
    record: pd.DataFrame | None = None,
    plan: pd.DataFrame | None = None,
) -> Commands:
    """The commands with the temperatures and compositions that are sent.

    They ramp across blanks, and hold before the first value and after the last. But a source whose
    composition only the plan gives has sent the network's own gas up to the record's end.

    Args:
        network: What the columns are of.
        commands: Those of the tables, without these.
        origin: When their seconds are zero. Their rows need not be the tables'.
        record: What has been.
        plan: What will be.
    """
    tables = [table for table in (record, plan) if table is not None]
    channels = sent_channels(network, *tables)
    if not channels:
        return commands
    layout = layout_of(network)
    if record is not None:
        tables[0] = record = _from_last_values(
            network, record, origin + pd.Timedelta(seconds=commands.seconds[0])
        )
    parts = [_given(network, table, channels, table is record) for table in tables]
    if len(parts) == 2 and is_blend(channels):
        last = parts[0][-1, layout.sources, :TRACERS]
        is_unsaid = np.isnan(parts[0][:, layout.sources, 0]).all(axis=0)
        last[is_unsaid] = tracers_of(network.gas, network.gas.fractions)
    known_s = np.concatenate([(as_times(table.index) - origin).total_seconds() for table in tables])
    given = ramped(np.concatenate(parts), known_s, commands.seconds)
    sent = np.full((len(commands.seconds), layout.actuators, channels), np.nan)
    sent[:, _senders(network)] = given
    if not is_blend(channels):
        return commands._replace(sent=sent)
    counted = counted_by_slot(network, *tables)
    return commands._replace(sent=sent, counted=np.tile(counted, (len(commands.seconds), 1)))


def _from_last_values(network: Network, record: pd.DataFrame, start: pd.Timestamp) -> pd.DataFrame:
    """The rows that bear on the times from `start` on, so that a long record costs no more."""
    first = int(record.index.searchsorted(start - _LOOK_BACK))
    if not first:
        return record
    thermometers = temperature_columns(network, column_names(record)).measured
    sources = set(network.node.of_kind("source").tolist()) & thermometers.keys()
    positions = sent_positions(network, record) + [thermometers[node].position for node in sources]
    given = record.iloc[: first + 1, positions].notna().to_numpy()
    return record.iloc[first - given[::-1].argmax(axis=0).max(initial=0) :]


def _senders(network: Network) -> np.ndarray:
    """The actuators that can have a value: the sources, and then the controls."""
    layout = layout_of(network)
    return np.r_[layout.sources, len(layout.terminals) : layout.actuators]


def _given(network: Network, table: pd.DataFrame, channels: int, is_record: bool) -> np.ndarray:
    """[rows, senders, channels]"""
    layout = layout_of(network)
    senders = _senders(network)
    given = np.full((len(table), len(senders), channels), np.nan)
    fractions = source_fractions(network, table, is_record)
    if fractions is not None:
        given[:, layout.sources, :TRACERS] = tracers_of(network.gas, fractions)
    if is_thermal(channels):
        found = temperature_columns(network, column_names(table))
        # A source's thermometer stands in for a command that it lacks.
        sources = enumerate(layout.terminals[layout.sources].tolist())
        columns = {at: found.measured[node] for at, node in sources if node in found.measured}
        columns = (columns if is_record else {}) | found.commanded
        if columns:
            celsius = celsius_in(table, columns, 0.5 * is_record)
            given[:, np.searchsorted(senders, list(columns)), -1] = celsius + ZERO_CELSIUS_K
    return given


def basis_number(name: str | None) -> int:
    """From a unit's `basis`."""
    return {None: BY_MASS, "mj": BY_ENERGY}.get(name, BY_VOLUME)


def shown_bases(network: Network, *tables: pd.DataFrame) -> np.ndarray:
    """Per state, what its flow counts in a result for these tables, the oldest first."""
    shown = np.zeros(layout_of(network).states, np.int8)
    for slot, basis in flow_bases(network, state_names(network, *reversed(tables))).items():
        shown[slot] = basis_number(basis)
    return shown


def counted_by_slot(network: Network, *tables: pd.DataFrame) -> np.ndarray:
    """The `shown_bases`, but a commanded flow counts as its command. Empty if all count mass."""
    counted = shown_bases(network, *tables)
    terminals = counted[layout_of(network).terminal_flow]
    terminals[:] = terminal_bases(network, *tables, otherwise=terminals)
    return counted if counted.any() else counted[:0]


def terminal_bases(
    network: Network, *tables: pd.DataFrame, otherwise: np.ndarray | int = BY_MASS
) -> np.ndarray:
    """What each terminal's commanded flow counts, or else its measured one. The last rules."""
    layout = layout_of(network)
    slots = slots_of(network)
    bases = np.full(slots.on.stop, -1)
    for names in map(column_names, tables):
        bases[bind(network, names).slot] = BY_MASS
        for slot, basis in flow_bases(network, names).items():
            bases[slot] = basis_number(basis)
    commanded = bases[slots.setpoints][FLOW::CHANNELS][: len(layout.terminals)]
    given = np.where(commanded >= 0, commanded, bases[layout.terminal_flow])
    return np.where(given >= 0, given, otherwise).astype(np.int64)
