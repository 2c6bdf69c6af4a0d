"""A user's tables on an even grid of times, with whatever is not known ahead forecast."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.start import anchored
from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.estimation.offtakes import claim_offtakes, unmetered_users
from gaszoo.estimation.vetting import vetted
from gaszoo.intake.columns import slots_of, to_slots
from gaszoo.intake.quality import CALORIFIC, calorific_values, ramped, source_fractions
from gaszoo.intake.readings import thinned
from gaszoo.intake.record import read_record
from gaszoo.models.calorific.series import Continued, continued
from gaszoo.network.layout import FLOW, Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds, joined_times

HORIZON_H = 15
_STEPS_S = np.array([900.0, 1800.0, 3600.0])
_MOST_ROWS = 200_000


class Inputs(NamedTuple):
    """Rows are `step_s` apart. The first `seen` of them are history, and end at 0 s."""

    step_s: float
    seen: int
    commands: Commands
    guessed_flow: float  # the share of future flow that had to be forecast
    sent: np.ndarray  # [rows, sources] MJ/m3; held where the future does not give it
    sent_outlook: Continued
    sent_given: np.ndarray  # [sources] whether the future gives it
    sent_known: np.ndarray  # [sources] whether any table does
    fractions: np.ndarray | None  # [rows, sources, components]
    readings: np.ndarray  # [seen, nodes] MJ/m3


def read_inputs(
    network: Network, history: pd.DataFrame, future: pd.DataFrame, smooth: bool = True
) -> Inputs:
    """Without `smooth`, the history's commands stay as they were metered."""
    seen_s = elapsed_seconds(joined_times(history.index, future.index))
    seen_s, ahead_s = np.split(seen_s - seen_s[len(history) - 1], [len(history)])
    spacing_s = np.median(np.diff(np.r_[seen_s, ahead_s[0]]))
    step_s = float(_STEPS_S[np.abs(_STEPS_S - spacing_s).argmin()])
    if (ahead_s[-1] - seen_s[0]) / step_s > _MOST_ROWS:
        raise InputError(f"history and future span more than the limit of {_MOST_ROWS:,} steps")
    seen = math.floor(-seen_s[0] / step_s + 1e-9) + 1
    seconds = step_s * np.arange(1 - seen, math.ceil(ahead_s[-1] / step_s - 1e-9) + 1)

    sources = layout_of(network).terminals[layout_of(network).sources]
    with located(source_of(history, "history")):
        read, sent_before, fractions_before = _quality(network, history)
    with located(source_of(future, "future")):
        _, sent_after, fractions_after = _quality(network, future)
    readings = _on_grid(read, seen_s, seconds[:seen], step_s)
    readings[:, sources] = np.nan
    given = ~np.isnan(sent_after).all(axis=0)
    known = given | ~np.isnan(sent_before).all(axis=0)
    if not known.any() and np.isnan(readings).all():
        raise InputError(
            f"{source_of(history, 'history')}: no column gives gas quality; "
            f"add <source>.set_{CALORIFIC}_mj_m3, or its composition"
        )
    both_s = np.r_[seconds[:seen], ahead_s]
    sent = ramped(
        np.vstack([_on_grid(sent_before, seen_s, seconds[:seen], step_s), sent_after]),
        both_s,
        seconds,
    )
    if not known.all():
        stated = network.gas.composition is not None and known.any()
        usual = np.nanmean(np.hstack([sent[:seen], readings]))
        sent[:, ~known] = network.gas.quality()[f"{CALORIFIC}_mj_m3"] if stated else usual
        warnings.warn(
            f"no quality is given for {name_some(network.node['id'][sources[~known]])}; it is "
            f"taken as {sent[0, ~known][0]:.2f} MJ/m3, and corrected by the "
            f"chromatographs downstream",
            stacklevel=2,
        )
    outlook = continued(sent[:seen], len(seconds) - seen, step_s / 3600, daily=False)
    sent[:seen], sent[seen:, ~given] = outlook.past, outlook.past[-1, ~given]

    fractions = None
    if fractions_before is not None:
        later = np.full((len(future), *fractions_before.shape[1:]), np.nan)
        later = later if fractions_after is None else fractions_after
        fractions = ramped(np.vstack([fractions_before, later]), np.r_[seen_s, ahead_s], seconds)
    with located(source_of(history, "history")):
        commands, guessed = _commands(network, history, future, seconds, seen, smooth)
    return Inputs(step_s, seen, commands, guessed, sent, outlook, given, known, fractions, readings)


def _quality(
    network: Network, table: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Readings by node, the sources' calorific values, and their mole fractions."""
    layout = layout_of(network)
    read, fractions = calorific_values(network, table), source_fractions(network, table)
    sent = read[:, layout.terminals[layout.sources]]
    if fractions is not None:
        computed = network.gas.reference.properties(fractions)[f"{CALORIFIC}_mj_m3"]
        sent = np.where(np.isnan(sent), computed, sent)
    return read, sent, fractions


def _on_grid(
    values: np.ndarray, seconds: np.ndarray, grid_s: np.ndarray, step_s: float
) -> np.ndarray:
    """The mean of the readings nearest to each time of the grid."""
    if len(seconds) == len(grid_s) and (seconds == grid_s).all():
        return values.copy()
    rows = np.round((seconds - grid_s[0]) / step_s).astype(int)
    return pd.DataFrame(values).groupby(rows).mean().reindex(range(len(grid_s))).to_numpy(copy=True)


def _commands(
    network: Network,
    history: pd.DataFrame,
    future: pd.DataFrame,
    seconds: np.ndarray,
    seen: int,
    smooth: bool,
) -> tuple[Commands, float]:
    layout, step_s = layout_of(network), seconds[1] - seconds[0]
    times, past, _ = thinned(network, vetted(network, history), step_s)
    ahead, on = to_slots(network, future), past[:, slots_of(network).on]
    on[:, np.isnan(on).all(axis=0)] = 1.0
    given = ~np.isnan(ahead[:, slots_of(network).setpoints].reshape(len(ahead), -1, 3)).all(
        axis=(0, 2)
    )
    given[: len(layout.terminals)] |= ~np.isnan(ahead[:, layout.terminal_flow]).all(axis=0)
    values = np.vstack([past, ahead])
    absent, users = unmetered_users(network, values), layout.users.stop - layout.users.start
    share = 1 / max(users - len(absent), 1)
    offtakes = claim_offtakes(
        network, values, dict.fromkeys(absent, share) if len(absent) < users else {}
    )
    _, commands, states = read_record(network, values, joined_times(times, future.index))
    if absent:
        read = states[: len(past), layout.terminal_flow][:, layout.sources]
        fed = commands.setpoints[: len(past), layout.sources, FLOW]
        balanced = offtakes.balanced(commands, np.where(np.isnan(read), fed, read))
        how = (
            "they share the rest of the supply" if balanced else "each is taken as an average user"
        )
        warnings.warn(f"no demand is given for {name_some(absent)}; {how}", stacklevel=2)
        offtakes = balanced or offtakes
    commands = anchored(network, offtakes.commanded(commands), states)
    commands = commands._replace(seconds=commands.seconds - commands.seconds[len(past) - 1]).at(
        seconds
    )

    flat = commands.setpoints.reshape(len(seconds), -1)
    # A set point that never changes, or that changes its mode, is left as it is.
    moving = np.flatnonzero(np.ptp(flat[:seen], axis=0) > 0)
    is_flow = (moving % 3 == FLOW) & (moving // 3 < len(layout.terminals))
    for columns, daily in ((moving[is_flow], True), (moving[~is_flow], False)):
        if len(columns) and smooth:
            outlook = continued(flat[:seen, columns], len(seconds) - seen, step_s / 3600, daily)
            low, high = flat[:seen, columns].min(axis=0), flat[:seen, columns].max(axis=0)
            ahead = np.clip(outlook.ahead, low, high) if daily else outlook.past[-1]
            flat[seen:, columns] = np.where(given[columns // 3], flat[seen:, columns], ahead)
            flat[:seen, columns] = np.clip(outlook.past, low, high)
    sizes = np.nan_to_num(np.abs(commands.setpoints[seen - 1, : len(layout.terminals), FLOW]))
    return commands, float(sizes[~given[: len(sizes)]].sum() / (sizes.sum() + 1e-9))
