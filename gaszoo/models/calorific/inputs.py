"""A user's tables on an even grid of times, with whatever is not known ahead forecast."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.grid import Grid
from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.estimation.calibration import Calibration
from gaszoo.estimation.vetting import vetted
from gaszoo.intake.account import Account
from gaszoo.intake.chromatographs import Analyses, judged, read_analyses
from gaszoo.intake.plans import read_plan
from gaszoo.intake.quality import CALORIFIC, ramped, sent_calorific_values, source_fractions
from gaszoo.intake.readings import Logged
from gaszoo.models.calorific.flows import commands_on_grid, grid_of
from gaszoo.models.calorific.series import Continued, continued
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at
from gaszoo.tables.times import elapsed_seconds, joined_times

HORIZON_H = 15
_STEPS_S = np.array([900.0, 1800.0, 3600.0])
_MOST_ROWS = 200_000


class Inputs(NamedTuple):
    """Rows are `step_s` apart. The first `seen` of them are history, and end at 0 s."""

    step_s: float
    seen: int
    grid: Grid
    commands: Commands
    guessed_flow: float  # the share of future flow that had to be forecast
    sent: np.ndarray  # [rows, sources] MJ/m3; held where the future does not give it
    sent_read: np.ndarray  # [seen, sources] MJ/m3, as they were analysed
    sent_outlook: Continued
    sent_given: np.ndarray  # [sources] whether the future gives it
    sent_known: np.ndarray  # [sources] whether any table does
    sent_age_s: np.ndarray  # [sources] how long before 0 s its quality was last seen
    fractions: np.ndarray | None  # [rows, sources, components]
    readings: np.ndarray  # [seen, nodes] MJ/m3
    blind_s: float  # from 0 s to the history's end, if that has no gas quality
    estimated_flow: np.ndarray  # [history's rows, users] the share of the time without a reading
    logged: Logged
    analyses: Analyses

    @property
    def history_s(self) -> np.ndarray:
        """The times of the history's own rows."""
        seconds = elapsed_seconds(self.analyses.times)
        return seconds - seconds[-1] + self.blind_s

    def enter(self, account: Account, role: str) -> None:
        """Enter what was left out of the history."""
        self.logged.enter(account, role)
        self.analyses.enter(account, role)


def read_inputs(
    network: Network,
    calibration: Calibration,
    history: pd.DataFrame,
    future: pd.DataFrame,
    smooth: bool = True,
    from_last_analysis: bool = False,
) -> Inputs:
    """Without `smooth`, the history's commands stay as they were metered.

    With `from_last_analysis`, the rows after the history's last gas quality count as future.
    """
    seen_s = elapsed_seconds(joined_times(history.index, future.index))
    seen_s, ahead_s = np.split(seen_s - seen_s[len(history) - 1], [len(history)])
    seconds = _grid_s(seen_s, ahead_s)
    step_s = float(seconds[1] - seconds[0])
    seen = int((seconds <= 0).sum())
    with located(source_of(future, "future")):
        ahead = read_plan(network, future)
        sent_after, fractions_after = planned_quality(network, future)
    with located(source_of(history, "history")):
        analyses = read_analyses(network, history)
        logged = vetted(network, history)
        readings = _on_grid(analyses.values, seen_s, seconds[:seen])
        if np.isnan(readings).all() and np.isnan(sent_after).all():
            raise InputError(
                f"no column gives gas quality; add <source>.set_{CALORIFIC}_mj_m3, "
                "or its composition"
            )
        commands, guessed, estimated = commands_on_grid(
            network, calibration, logged, ahead, future.index, seconds, smooth
        )
    fractions = None
    if analyses.fractions is not None:
        blank = np.full((len(future), *analyses.fractions.shape[1:]), np.nan)
        both = np.vstack(
            [analyses.fractions, blank if fractions_after is None else fractions_after]
        )
        fractions = ramped(both, np.r_[seen_s, ahead_s], seconds)

    if from_last_analysis:
        seen = max(seen - int(_rows_since(~np.isnan(readings).all(axis=1))), min(seen, 2))
    blind_s = -float(seconds[seen - 1])
    sources = layout_of(network).terminals[layout_of(network).sources]
    readings = readings[:seen]
    sent_before = readings[:, sources]
    readings[:, sources] = np.nan
    given = ~np.isnan(sent_after).all(axis=0)
    known = given | ~np.isnan(sent_before).all(axis=0)
    sent = ramped(np.vstack([sent_before, sent_after]), np.r_[seconds[:seen], ahead_s], seconds)
    if not known.all():
        sent[:, ~known] = _assumed_mj_m3(network, known, np.hstack([sent[:seen], readings]))
    outlook = continued(sent[:seen], len(seconds) - seen, step_s / 3600, daily=False)
    sent[:seen] = outlook.past
    sent[seen:, ~given] = outlook.past[-1, ~given]
    return Inputs(
        step_s=step_s,
        seen=seen,
        grid=grid_of(network, calibration),
        commands=commands._replace(seconds=seconds + blind_s),
        guessed_flow=guessed,
        sent=sent,
        sent_read=sent_before,
        sent_outlook=outlook,
        sent_given=given,
        sent_known=known,
        sent_age_s=step_s * _rows_since(~np.isnan(sent_before)),
        fractions=fractions,
        readings=readings,
        blind_s=blind_s,
        estimated_flow=estimated,
        logged=logged,
        analyses=analyses,
    )


def _grid_s(seen_s: np.ndarray, ahead_s: np.ndarray) -> np.ndarray:
    spacing_s = np.median(np.diff(np.r_[seen_s, ahead_s[0]]))
    step_s = float(_STEPS_S[np.abs(_STEPS_S - spacing_s).argmin()])
    if (ahead_s[-1] - seen_s[0]) / step_s > _MOST_ROWS:
        raise InputError(f"history and future span more than the limit of {_MOST_ROWS:,} steps")
    first = -math.floor(-seen_s[0] / step_s + 1e-9)
    return step_s * np.arange(first, math.ceil(ahead_s[-1] / step_s - 1e-9) + 1)


def _rows_since(is_read: np.ndarray) -> np.ndarray:
    """How many rows follow the last one that is read, or 0 if none is."""
    return is_read[::-1].argmax(axis=0)


def planned_quality(network: Network, future: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
    """The sources' calorific values [rows, sources], and their mole fractions."""
    sent = sent_calorific_values(network, future)
    fractions = source_fractions(network, future)
    if fractions is not None:
        computed = network.gas.reference.properties(fractions)[f"{CALORIFIC}_mj_m3"]
        sent = np.where(np.isnan(sent), computed, sent)
    return sent, fractions


def _assumed_mj_m3(network: Network, known: np.ndarray, seen_values: np.ndarray) -> float:
    """The quality of the sources that are not `known`."""
    is_stated = network.gas.composition is not None and known.any()
    assumed = network.gas.quality()[f"{CALORIFIC}_mj_m3"] if is_stated else np.nanmean(seen_values)
    layout = layout_of(network)
    warnings.warn(
        f"no quality is given for {name_some(layout.terminal_ids[layout.sources][~known])}; it is "
        f"taken as {assumed:.2f} MJ/m3, and corrected by the chromatographs downstream",
        stacklevel=3,
    )
    return float(assumed)


def with_sound_readings(network: Network, inputs: Inputs, carried: np.ndarray) -> Inputs:
    """Without the chromatographs' bad readings, given what was `carried` [last rows, nodes]."""
    nodes = np.flatnonzero(~np.isnan(inputs.readings).all(axis=0))
    if not len(nodes):
        return inputs
    grid_s = inputs.commands.seconds
    carried_s = grid_s[-len(carried) :]
    history_s = inputs.history_s
    expected = rows_at(history_s[history_s >= carried_s[0]], carried_s, carried[:, nodes])
    analyses = judged(inputs.analyses, expected, nodes)
    if (analyses.causes == inputs.analyses.causes).all():
        return inputs
    readings = inputs.readings.copy()
    readings[:, nodes] = _on_grid(analyses.values[:, nodes], history_s, grid_s[: inputs.seen])
    return inputs._replace(analyses=analyses, readings=readings)


def _on_grid(values: np.ndarray, seconds: np.ndarray, grid_s: np.ndarray) -> np.ndarray:
    """The mean of the readings nearest to each time of the grid."""
    if len(seconds) == len(grid_s) and (seconds == grid_s).all():
        return values.copy()
    step_s = grid_s[1] - grid_s[0] if len(grid_s) > 1 else _STEPS_S[-1]
    rows = np.round((seconds - grid_s[0]) / step_s).astype(int)
    return pd.DataFrame(values).groupby(rows).mean().reindex(range(len(grid_s))).to_numpy(copy=True)
