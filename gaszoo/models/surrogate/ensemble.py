"""A plan run again and again, with the demand and the set points that may come instead."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE, RATIO
from gaszoo.errors import SolveError
from gaszoo.intake.columns import bind, in_our_units, slots_of
from gaszoo.intake.header import column_names
from gaszoo.models.demand.outcome import DemandForecast
from gaszoo.models.surrogate.request import Plan
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at

# Pairs of runs: the most, and the fewest that a large network or a long future is left with.
_MOST_PAIRS = 48
_FEWEST_PAIRS = 12
_STATES_IN_ALL = 4_000_000
_DRAWS_PER_RUN = 4
_HALVINGS = 4


class Ensemble(NamedTuple):
    """How runs differ from the plan's own, at the model's rows from the last reading on."""

    variance: np.ndarray  # [2, rows, S]: twice the mean square of what is below, and above
    bar: np.ndarray  # [runs, rows, nodes]


def other_commands(
    network: Network, plan: Plan, demand: object, is_unmetered: np.ndarray
) -> np.ndarray | None:
    """[runs, steps, actuators, channels] to add to a plan's, or None if it leaves nothing open.

    `demand` is what the user gave as the future, which may be a demand forecast.
    """
    layout = layout_of(network)
    seconds = plan.steps.seconds
    pairs = _STATES_IN_ALL // (2 * len(seconds) * layout.states)
    pairs = int(np.clip(pairs, _FEWEST_PAIRS, _MOST_PAIRS))
    errors = plan.lacking.errors(seconds, pairs)
    if errors is not None:
        errors = np.concatenate([errors, -errors])
    if isinstance(demand, DemandForecast):
        drawn = _drawn_demand(network, plan, demand, 2 * pairs)
        errors = drawn if errors is None else errors + drawn
    if errors is None:
        return None
    errors[:, :HISTORY_ROWS] = 0.0
    # A user without a meter is a share of the others.
    flows = errors[:, :, : len(is_unmetered), FLOW]
    planned = plan.steps.setpoints[:, : len(is_unmetered), FLOW]
    is_metered = (layout.terminal_sign < 0) & ~is_unmetered
    more = flows[..., is_metered].sum(axis=-1) / (planned[:, is_metered].sum(axis=-1) - 1e-9)
    flows[..., is_unmetered] = more[..., None] * planned[:, is_unmetered]
    return errors


def _drawn_demand(network: Network, plan: Plan, demand: DemandForecast, runs: int) -> np.ndarray:
    """Scenarios less the median, picked evenly by their total."""
    binding = bind(network, column_names(demand.point))
    ones = np.ones((len(demand.point), len(binding.slot)))
    per_unit = in_our_units(binding, demand.point, ones)
    drawn = demand.sample(_DRAWS_PER_RUN * runs) - demand.point.to_numpy(np.float32)
    drawn = drawn[..., binding.position]
    by_total = np.argsort(np.einsum("krs,rs->k", drawn, per_unit))
    drawn = drawn[by_total[_DRAWS_PER_RUN // 2 :: _DRAWS_PER_RUN]] * per_unit

    seconds = plan.steps.seconds
    known_s = np.r_[0.0, plan.commands.seconds]
    actuators = (binding.slot - slots_of(network).setpoints.start) // CHANNELS
    errors = np.zeros((runs, *plan.steps.setpoints.shape))
    for run, rows in zip(errors, np.pad(drawn, ((0, 0), (1, 0), (0, 0))), strict=True):
        run[:, actuators, FLOW] = rows_at(seconds, known_s, rows)
    return errors


def run_ensemble(
    physics: SolveNet, window: Window, own: np.ndarray, errors: np.ndarray
) -> Ensemble:
    """`own` [rows, S] are the states of the `window`, which has one case, from its origin on."""
    nodes = len(window.network.node)
    variance = np.zeros((2, *own.shape))
    bar = np.zeros((len(errors), len(own), nodes), np.float32)
    at_once = max(_STATES_IN_ALL // own.size, 1)
    for first in range(0, len(errors), at_once):
        runs = slice(first, first + at_once)
        changes = _changes(physics, window, own[1:], errors[runs])
        bar[runs, 1:] = changes[..., :nodes]
        above = changes.clip(min=0)
        changes -= above
        variance[0, 1:] += np.einsum("krs,krs->rs", changes, changes)
        variance[1, 1:] += np.einsum("krs,krs->rs", above, above)
    return Ensemble(2 * variance / len(errors), bar)


@torch.no_grad()
def _changes(
    physics: SolveNet, window: Window, own: np.ndarray, errors: np.ndarray, halvings: int = 0
) -> np.ndarray:
    """If a run cannot be solved, the effect of half the errors is doubled."""

    def for_each_run(part: np.ndarray) -> np.ndarray:
        return part.repeat(len(errors), axis=0)

    runs = replace(
        window,
        setpoints=_possible(window.network, window.setpoints, errors),
        on=for_each_run(window.on),
        history=for_each_run(window.history),
        leaks=None if window.leaks is None else for_each_run(window.leaks),
    )
    try:
        return physics(runs).numpy() - own
    except SolveError:
        if halvings == _HALVINGS:
            raise
        return 2 * _changes(physics, window, own, errors / 2, halvings + 1)


def _possible(network: Network, planned: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """No flow turns round, no ratio falls below 1, and no set pressure halves."""
    setpoints = planned + errors
    sign = np.ones(planned.shape[-2])
    sign[layout_of(network).users] = -1.0
    least = np.minimum(sign * planned[..., FLOW], 0)
    setpoints[..., FLOW] = sign * np.maximum(sign * setpoints[..., FLOW], least)
    setpoints[..., PRESSURE] = np.maximum(setpoints[..., PRESSURE], planned[..., PRESSURE] / 2)
    setpoints[..., RATIO] = np.maximum(setpoints[..., RATIO], 1.0)
    return setpoints
