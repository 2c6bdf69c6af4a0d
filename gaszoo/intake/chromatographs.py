"""Calorific values in a record: spikes, calibration gas, and analysers that froze.

Real gas changes in fronts and slugs, which look much like these. So a reading downstream is
excused by the gas that was on its way there, and a value that is set is doubted least.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.intake import faults
from gaszoo.intake.account import Account
from gaszoo.intake.header import column_names
from gaszoo.intake.quality import (
    CALORIFIC,
    given_calorific_values,
    is_impossible,
    is_set,
    quality_columns,
    source_fractions,
)
from gaszoo.intake.screening import CALORIFIC_VALUE, DAY_S, HOUR_S, Cause
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds

# In MJ/m3: the least jump to a calibration gas, and how well an analyser repeats on one.
_LEAST_JUMP = 0.1
_REPEATS_WITHIN = 0.03
_LONGEST_CALIBRATION_S = DAY_S
# No change of gas moves a calorific value by this share and back.
_GROSS = 0.2
# How far from its forecast time a front may arrive.
_TIMING_S = 3 * HOUR_S


class Analyses(NamedTuple):
    """A record's gas quality. Arrays are by row, and then by node or by source."""

    times: pd.DatetimeIndex
    columns: dict[int, list[str]]  # by node, what its values were read from
    given: np.ndarray  # [rows, nodes] MJ/m3, from a source's composition where that is given
    causes: np.ndarray  # [rows, nodes] of Cause
    fractions: np.ndarray | None  # [rows, sources, components], NaN where not believed

    @property
    def values(self) -> np.ndarray:
        """Those that are believed."""
        return np.where(self.causes > 0, np.nan, self.given) if self.causes.any() else self.given

    def enter(self, account: Account, role: str) -> None:
        """Enter what was left out."""
        for node in np.flatnonzero(self.causes.any(axis=0)).tolist():
            names = self.columns[node]
            account.screened(role, names, self.times, self.causes[:, [node] * len(names)])

    def blanked(self, table: pd.DataFrame) -> pd.DataFrame:
        """The record without the cells that are not believed."""
        nodes = np.flatnonzero(self.causes.any(axis=0)).tolist()
        masked = {
            name: table[name].mask(self.causes[:, node] > 0)
            for node in nodes
            for name in self.columns[node]
        }
        return table.assign(**masked)


def read_analyses(network: Network, table: pd.DataFrame) -> Analyses:
    """The sources are screened here. `judged` does the rest, once their gas has been carried."""
    layout = layout_of(network)
    sources = layout.terminals[layout.sources]
    names = column_names(table)
    found = quality_columns(network, names)
    columns = {node: [names[at]] for node, (at, _) in found.calorific.items()}
    given = given_calorific_values(network, table)
    causes = np.where(is_impossible(given), np.int8(Cause.IMPOSSIBLE), np.int8(0))
    causes[given == 0] = Cause.DROPOUT

    fractions = source_fractions(network, table, is_record=True)
    if fractions is not None:
        computed = network.gas.reference.properties(fractions)[f"{CALORIFIC}_mj_m3"]
        given[:, sources] = np.where(np.isnan(given[:, sources]), computed, given[:, sources])
        for node, positions in found.fractions.items():
            parts = [names[at] for at in positions.values()]
            columns[node] = columns.get(node, []) + parts
            is_lost = table[parts].notna().any(axis=1).to_numpy() & np.isnan(given[:, node])
            causes[is_lost, node] = Cause.IMPOSSIBLE

    times = pd.DatetimeIndex(table.index)
    seconds = elapsed_seconds(times)
    for node in columns.keys() & set(sources.tolist()):
        rows = np.flatnonzero(~np.isnan(given[:, node]) & (causes[:, node] == 0))
        is_command = is_set(network, columns[node][0])
        causes[rows, node] = analyser_faults(given[rows, node], seconds[rows], is_command)
    if fractions is not None:
        fractions[causes[:, sources] > 0] = np.nan
    return Analyses(times, columns, given, causes, fractions)


def analyser_faults(series: np.ndarray, seconds: np.ndarray, is_command: bool) -> np.ndarray:
    """The causes for one analyser's readings, without its blanks, judged by themselves."""
    causes = np.zeros(len(series), np.int8)
    if len(series) < 4:
        return causes
    steps = np.diff(series)
    is_live = bool(2 * np.count_nonzero(steps) > len(steps))
    causes[_calibration_gas(series, seconds, is_live, is_command)] = Cause.CALIBRATION

    rows = np.flatnonzero(causes == 0)
    frozen = faults.frozen(series[rows], seconds[rows], CALORIFIC_VALUE.frozen_after_s)
    if is_command and frozen.any():
        # A level that was jumped to is a new gas.
        starts, lengths = faults.runs_of(series[rows])
        jumps = np.abs(np.diff(series[rows], prepend=np.nan))[starts]
        frozen &= np.repeat(jumps < _least_jump(series), lengths)
    causes[rows[frozen]] = Cause.FROZEN

    rows = rows[~frozen]
    if len(rows) >= 4:
        causes[rows[_spikes(series[rows], seconds[rows], is_live, is_command)]] = Cause.SPIKE
    return causes


def _spikes(series: np.ndarray, seconds: np.ndarray, is_live: bool, is_command: bool) -> np.ndarray:
    found = faults.spikes(series, seconds, _GROSS * np.median(series), 2)
    if is_live and len(series) >= faults.FEWEST_READINGS:
        lesser = faults.spikes(series, seconds, CALORIFIC_VALUE.least_spike, 2 - is_command)
        # The last value that was set may be the start of a front, which is what users ask about.
        lesser[-1] &= not is_command
        found |= lesser
    return found


def _least_jump(series: np.ndarray) -> float:
    return max(_LEAST_JUMP, 4 * float(np.quantile(np.abs(np.diff(series)), 0.7)))


def _calibration_gas(
    series: np.ndarray, seconds: np.ndarray, is_live: bool, is_command: bool
) -> np.ndarray:
    """Flat stretches that the readings jump to and straight back from."""
    found = np.zeros(len(series), bool)
    steps = np.diff(series)
    if np.abs(steps).max() <= _LEAST_JUMP:
        return found
    is_jump = np.abs(steps) > _least_jump(series)
    starts = np.flatnonzero(is_jump) + 1
    if len(starts) < 2:
        return found
    stops = np.r_[starts[1:], len(series)]
    levels = series[starts]
    spread = np.maximum.reduceat(series, starts) - np.minimum.reduceat(series, starts)
    is_flat = spread <= _REPEATS_WITHIN
    is_flat &= seconds[stops - 1] - seconds[starts] <= _LONGEST_CALIBRATION_S
    came_back = np.r_[steps[starts[:-1] - 1] * steps[starts[1:] - 1] < 0, False]
    visits = is_flat & came_back

    is_bottle = np.zeros(len(starts), bool)
    for at in np.flatnonzero(visits):
        alike = is_flat & (np.abs(levels - levels[at]) <= _REPEATS_WITHIN)
        lengths = (stops - starts)[alike]
        # Noise also meets one value again, but then as often as it meets any other.
        is_rare = 5 * lengths.sum() < len(series) and 4 * alike.sum() > visits.sum()
        recurs = (alike & visits).sum() >= 2 + is_command and (is_live or not is_command)
        is_far = np.abs(steps[starts[at : at + 2] - 1]).min() > CALORIFIC_VALUE.least_spike
        stands_out = is_live and not is_command and is_far and lengths.max() > 2
        if is_rare and (recurs or stands_out):
            is_bottle |= alike
    for start, stop in zip(starts[is_bottle], stops[is_bottle], strict=True):
        found[start:stop] = True
    return found


def judged(analyses: Analyses, expected: np.ndarray, nodes: np.ndarray) -> Analyses:
    """Screen the chromatographs at `nodes`, given what was carried there [last rows, nodes]."""
    first = len(analyses.times) - len(expected)
    seconds = elapsed_seconds(analyses.times)[first:]
    readings = analyses.values[first:, nodes]
    misfit = faults.held_over_blanks(readings - expected)
    steps = np.diff(faults.held_over_blanks(readings), axis=0)
    surprise = np.abs(np.diff(misfit, axis=0))
    jumps = (np.abs(steps) > _LEAST_JUMP) & (surprise > 0.5 * np.abs(steps))
    repeats = (steps == 0) & ~np.isnan(readings[1:]) & (np.abs(misfit[1:]) > 2e-3)
    is_odd = jumps.any(axis=0) | (repeats.sum(axis=0) >= 3)
    is_odd |= (np.abs(misfit) > _GROSS * expected).any(axis=0)
    causes = analyses.causes.copy()
    for at in np.flatnonzero(is_odd):
        rows = np.flatnonzero(~np.isnan(readings[:, at]))
        name = analyses.columns[int(nodes[at])][0]
        found = _unexcused(readings[rows, at], expected[rows, at], seconds[rows], name)
        causes[first + rows, nodes[at]] = found
    return analyses._replace(causes=causes)


def _unexcused(
    series: np.ndarray, expected: np.ndarray, seconds: np.ndarray, name: str
) -> np.ndarray:
    offset = np.median(series - expected)
    if not 0.45 < 1 + offset / np.median(expected) < 2.2:
        raise InputError(
            f"column {name} is about {np.median(series):.4g} MJ/m3 where the sources' gas has "
            f"{np.median(expected):.4g}; check its unit, and theirs"
        )
    causes = analyser_faults(series, seconds, is_command=False)
    for row in np.flatnonzero((causes == Cause.SPIKE) | (causes == Cause.CALIBRATION)):
        near = slice(*np.searchsorted(seconds, seconds[row] + [-_TIMING_S, _TIMING_S + 1]))
        # The gas that was due about then has this value, and the readings around it do not.
        others = series[near][causes[near] == 0]
        usual = np.median(others) if len(others) else np.median(series)
        towards = (expected[near] + offset - usual) * np.sign(series[row] - usual)
        if towards.max() > 0.5 * abs(series[row] - usual):
            causes[row] = Cause.SOUND

    frozen = _frozen(series, expected, seconds, causes == Cause.FROZEN)
    causes[causes == Cause.FROZEN] = Cause.SOUND
    causes[frozen & (causes == 0)] = Cause.FROZEN
    return causes


def _frozen(
    series: np.ndarray, expected: np.ndarray, seconds: np.ndarray, looks_frozen: np.ndarray
) -> np.ndarray:
    """One value for hours while the gas changes. Gas that stands still does keep its value."""
    if np.ptp(expected) < 1e-3:
        return looks_frozen
    found = np.zeros(len(series), bool)
    starts, lengths = faults.runs_of(series)
    changes = np.abs(np.diff(series[starts]))
    digit = changes.min() if len(changes) > 10 else 0.0
    moved = np.maximum.reduceat(expected, starts) - np.minimum.reduceat(expected, starts)
    lasted_s = seconds[starts + lengths - 1] - seconds[starts]
    for at in np.flatnonzero((lengths > 3) & (lasted_s >= _TIMING_S) & (moved > 0.01 + digit)):
        run = slice(starts[at], starts[at] + lengths[at])
        # A front that is a little early or late moves only the ends of the run.
        low, high = np.quantile(expected[run], [0.2, 0.8])
        least = 0.01 + digit if looks_frozen[run].any() else 0.05 + 3 * digit
        is_due = (np.abs(expected[run] - series[run]) < 2e-3).mean() > 1 / 3
        if high - low > least and not is_due:
            found[run] = True
            # The first is a true reading, unless the analyser jumped to it.
            found[run.start] = at == 0 or changes[at - 1] > _least_jump(series)
    return found
