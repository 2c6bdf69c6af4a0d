"""The commands on the model's grid of times: gaps filled, and what is not known ahead forecast."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.kind import CHANNELS, FLOW
from gaszoo.elements.pipe import FRICTION_ROWS
from gaszoo.engine.grid import Grid, build_grid
from gaszoo.engine.run import run
from gaszoo.engine.start import anchored
from gaszoo.errors import name_some
from gaszoo.estimation.calibration import Calibration, by_pipe
from gaszoo.estimation.demand_ahead import DemandAhead
from gaszoo.estimation.lacking import Habits, Lacking
from gaszoo.estimation.offtakes import Offtakes, claim_offtakes, missing_offtake, unmetered_users
from gaszoo.intake.columns import fill_slots, slots_of
from gaszoo.intake.gaps import substituted, unread_share
from gaszoo.intake.readings import Logged, thinned
from gaszoo.intake.record import read_record
from gaszoo.intake.sent import with_sent
from gaszoo.models.calorific.series import continued
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds, joined_times

CELL_KM = 15.0
HYDRAULIC_STEP_S = 1200.0
_BALANCE_PASSES = 2


class Gridded(NamedTuple):
    commands: Commands
    guessed_flow: float  # the share of future flow that had to be forecast
    estimated: np.ndarray  # [seen, users] the share of each row's time without a sound flow


def grid_of(network: Network, calibration: Calibration) -> Grid:
    """The network's cells, with the friction that fine-tuning found."""
    grid = build_grid(network, CELL_KM)
    coefficients = grid.coefficients.copy()
    coefficients[FRICTION_ROWS] *= by_pipe(calibration.friction, network)[grid.lanes.pipe_of_cell]
    return grid._replace(coefficients=coefficients)


def commands_on_grid(
    network: Network,
    calibration: Calibration,
    logged: Logged,
    ahead: np.ndarray,
    later: pd.Index,
    seconds: np.ndarray,
    smooth: bool,
) -> Gridded:
    """The history's commands and then the future's, at `seconds` after the history's end.

    Args:
        network: What they are for.
        calibration: What fine-tuning found.
        logged: The history, screened.
        ahead: The future as rows of slots.
        later: The future's times.
        seconds: Evenly spaced, with 0 among them.
        smooth: Whether to take the noise off the history, or else to keep it as it was metered.
    """
    layout = layout_of(network)
    seen = int((seconds <= 0).sum())
    times, past, _ = thinned(network, logged, seconds[1] - seconds[0])
    on = past[:, slots_of(network).on]
    on[:, np.isnan(on).all(axis=0)] = 1.0
    commands, offtakes = _completed(network, calibration, past, ahead, joined_times(times, later))
    commands = with_sent(network, commands, times[-1], logged.table)
    past_s = commands.seconds[: len(past)]
    lacking = Lacking(Habits(network, logged.table, logged), commands.seconds, ahead)
    commands = offtakes.commanded(lacking.filled(commands.at(seconds)))

    estimated, is_gap = _without_flow(network, logged, seconds[:seen])
    if smooth:
        # A gap that lasts to the history's end has just been forecast.
        is_gap &= ~np.logical_and.accumulate(is_gap[::-1], axis=0)[::-1]
    demands = commands.setpoints[:seen, layout.users, FLOW]
    for user in np.flatnonzero(is_gap.any(axis=0)):
        known = np.where(is_gap[:, user], np.nan, demands[:, user])
        demands[:, user] = substituted(known, seconds[:seen])
    if is_gap.any() and not smooth:
        readings = _readings_at(seconds[:seen], past_s, past[:, : layout.states])
        _balance_gaps(network, grid_of(network, calibration), commands, readings, is_gap)

    setpoints = ahead[:, slots_of(network).setpoints].reshape(len(ahead), -1, 3)
    given = ~np.isnan(setpoints).all(axis=(0, 2))
    given[: len(layout.terminals)] |= ~np.isnan(ahead[:, layout.terminal_flow]).all(axis=0)
    if smooth:
        _smooth_and_continue(network, commands, seen, given)
    sizes = np.nan_to_num(np.abs(commands.setpoints[seen - 1, : len(layout.terminals), FLOW]))
    guessed = sizes[~given[: len(sizes)]].sum() / (sizes.sum() + 1e-9)
    return Gridded(commands, float(guessed), estimated)


def _completed(
    network: Network,
    calibration: Calibration,
    past: np.ndarray,
    ahead: np.ndarray,
    times: pd.DatetimeIndex,
) -> tuple[Commands, Offtakes]:
    """At the tables' own rows, with an estimate for each user that has no flow at all."""
    layout = layout_of(network)
    values = np.vstack([past, ahead])
    absent = unmetered_users(network, values)
    metered = layout.users.stop - layout.users.start - len(absent)
    is_fitted = all(user in calibration.offtakes for user in absent)
    shares = dict.fromkeys(absent, 1 / metered) if metered else {}
    offtakes = claim_offtakes(network, values, calibration.offtakes if is_fitted else shares)
    _, commands, states = read_record(network, values, times)
    if not is_fitted:
        read = states[: len(past), layout.terminal_flow][:, layout.sources]
        fed = commands.setpoints[: len(past), layout.sources, FLOW]
        balanced = offtakes.balanced(commands, np.where(np.isnan(read), fed, read))
        how = (
            "they share the rest of the supply" if balanced else "each is taken as an average user"
        )
        warnings.warn(f"no demand is given for {name_some(absent)}; {how}", stacklevel=2)
        offtakes = balanced or offtakes
    commands = anchored(network, offtakes.commanded(commands), states)
    return commands._replace(seconds=commands.seconds - commands.seconds[len(past) - 1]), offtakes


def _without_flow(
    network: Network, logged: Logged, seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per row and user: the share of its time with no sound flow, and whether it is in a gap."""
    layout = layout_of(network)
    values = fill_slots(
        network, logged.binding.slot, np.where(logged.causes, np.nan, logged.values)
    )
    demands = values[:, slots_of(network).setpoints][:, FLOW::3][:, layout.users]
    is_read = ~np.isnan(demands) | ~np.isnan(values[:, layout.terminal_flow][:, layout.users])
    logged_s = elapsed_seconds(logged.times)
    shares = unread_share(is_read, logged_s - logged_s[-1], seconds)
    return shares, (shares > 0.99) & is_read.any(axis=0)


def _readings_at(seconds: np.ndarray, known_s: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """Each meter at these times, and NaN where it has no reading within a step."""
    found = np.full((len(seconds), readings.shape[1]), np.nan)
    for meter in np.flatnonzero(~np.isnan(readings).all(axis=0)):
        is_read = ~np.isnan(readings[:, meter])
        values = np.interp(seconds, known_s[is_read], readings[is_read, meter])
        found[:, meter] = np.where(np.interp(seconds, known_s, is_read) > 0, values, np.nan)
    return found


def _balance_gaps(
    network: Network, grid: Grid, commands: Commands, readings: np.ndarray, is_gap: np.ndarray
) -> None:
    """Where the supply is metered, the users in a gap take what the network's balance lacks."""
    layout = layout_of(network)
    demands = commands.setpoints[: len(readings), layout.users, FLOW]
    weights = np.where(is_gap, np.abs(demands).mean(axis=0), 0.0)
    weights /= weights.sum(axis=1, keepdims=True) + 1e-12
    flows = readings[:, layout.inflow.start : layout.terminal_flow.start + layout.sources.stop]
    # A supply meter that is blank as well says nothing about the gap.
    is_read = ~np.isnan(flows)
    weights[~is_read[:, is_read.any(axis=0)].all(axis=1)] = 0.0
    is_sound = ~is_gap.any(axis=1)
    for _ in range(_BALANCE_PASSES if is_read.any() and is_sound.any() else 0):
        seen = commands.rows(slice(len(readings)))
        simulated = run(network, grid, seen, HYDRAULIC_STEP_S).states
        missing_kg_s = missing_offtake(network, seen, readings, simulated)
        if missing_kg_s is None:
            return
        # What the balance lacks at other times is the meters' bias, or a loss.
        missing_kg_s = missing_kg_s - np.median(missing_kg_s[is_sound])
        balanced = np.minimum(demands - weights * missing_kg_s[:, None], 0)
        np.copyto(demands, balanced, where=is_gap)


def _smooth_and_continue(
    network: Network, commands: Commands, seen: int, given: np.ndarray
) -> None:
    """In place. A supply that the future has not `given` is forecast, and the rest are held."""
    layout = layout_of(network)
    rows = len(commands.seconds)
    step_s = commands.seconds[1] - commands.seconds[0]
    flat = commands.setpoints.reshape(rows, -1)
    # A set point that never changes, or that changes its mode, is left as it is.
    moving = np.flatnonzero(np.ptp(flat[:seen], axis=0) > 0)
    actuators = moving // CHANNELS
    is_flow = (moving % CHANNELS == FLOW) & (actuators < len(layout.terminals))
    supplies = moving[is_flow & (actuators < layout.sources.stop) & ~given[actuators]]
    if len(supplies):
        ahead = DemandAhead(flat[:seen, supplies], step_s)
        flat[seen:, supplies] = flat[seen - 1, supplies] + ahead.changes(np.arange(seen, rows))
    for columns, daily in ((moving[is_flow], True), (moving[~is_flow], False)):
        if len(columns):
            past = flat[:seen, columns]
            smooth = continued(past, rows - seen, step_s / 3600, daily).past
            flat[:seen, columns] = np.clip(smooth, past.min(axis=0), past.max(axis=0))
    held = moving[~is_flow & ~given[actuators]]
    flat[seen:, held] = flat[seen - 1, held]
