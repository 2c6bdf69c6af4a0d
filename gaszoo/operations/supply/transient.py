"""Sampled demand and single outages, run through the transient simulator."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.engine.grid import build_grid, with_held_flows
from gaszoo.engine.margins import first_crossing_s
from gaszoo.engine.run import run
from gaszoo.engine.state import Snapshot
from gaszoo.engine.violations import list_violations
from gaszoo.errors import SolveError
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.operations.supply.operation import CELL_KM, lowest_bar
from gaszoo.tables.resample import rows_at

NO_OUTAGE = "none"
_STEP_S = 900.0
# An outage can empty a user's line in minutes, which rows half an hour apart would overstate.
_EARLY_ROWS_S = (120.0, 300.0, 900.0)
_SAMPLES_A_TASK = 25


class Stress(NamedTuple):
    network: Network
    commands: Commands  # one row
    start: Snapshot
    users: np.ndarray  # terminals
    demand_kg_s: np.ndarray  # [samples, rows, users]
    row_s: float
    always_out: list[str]


def single_outages(network: Network) -> list[str]:
    links = network.link["id"][network.link.of_kind("pipe", "compressor", "regulator")]
    return [*network.node["id"][network.node.of_kind("source")], *links]


def with_outages(network: Network, commands: Commands, names: list[str]) -> Commands:
    """A source stops, a compressor trips, and a valve or regulator shuts."""
    layout = layout_of(network)
    setpoints = commands.setpoints.copy()
    lost = np.flatnonzero(np.isin(layout.terminal_ids[layout.sources], names))
    setpoints[:, lost, PRESSURE] = np.nan
    setpoints[:, lost, FLOW] = 0.0
    on = commands.on & ~np.isin(layout.device_ids, names)
    return commands._replace(setpoints=setpoints, on=on)


class _Runner:
    """Runs of one outage, for any sample of demand."""

    def __init__(self, stress: Stress, outage: str) -> None:
        self._stress = stress
        network = stress.network
        rows = stress.demand_kg_s.shape[1]
        seconds = np.arange(0, rows * stress.row_s + 1, min(stress.row_s / 2, 1800.0))
        seconds = np.union1d(seconds, [early for early in _EARLY_ROWS_S if early < seconds[-1]])
        # Each row's demand is the mean of its step, so it is reached at the step's middle.
        self._middles_s = (np.arange(rows) + 0.5) * stress.row_s
        lost = [outage, *stress.always_out]
        self.commands = with_outages(network, stress.commands.at(seconds), lost)

        # A lost pipe is blocked: its flow starts at rest, and is held there.
        grid = build_grid(network, CELL_KM)
        pipe_ids = network.link["id"][layout_of(network).pipes]
        is_blocked = np.isin(pipe_ids, lost)[grid.lanes.pipe_of_cell]
        self._grid = with_held_flows(grid, is_blocked)
        self._start = stress.start._replace(cell_flow=stress.start.cell_flow * ~is_blocked)

    def states(self, sample: int) -> np.ndarray:
        """It leaves that sample's demand in `commands`."""
        stress = self._stress
        demand_kg_s = rows_at(self.commands.seconds, self._middles_s, stress.demand_kg_s[sample])
        self.commands.setpoints[:, stress.users, FLOW] = -demand_kg_s
        return run(stress.network, self._grid, self.commands, _STEP_S, self._start).states


def _run_samples(stress: Stress, outage: str, samples: np.ndarray) -> np.ndarray:
    """[samples, users]: infinite if the minimum holds, NaN if the case cannot be solved."""
    runner = _Runner(stress, outage)
    nodes = layout_of(stress.network).terminals[stress.users]
    lowest = lowest_bar(stress.network, nodes)
    hours = np.full((len(samples), len(nodes)), np.nan)
    for number, sample in enumerate(samples):
        with suppress(SolveError):
            bar = runner.states(sample)[:, nodes]
            low_after_s = first_crossing_s(runner.commands.seconds, bar - lowest)
            hours[number] = np.nan_to_num(low_after_s / 3600, nan=np.inf)
    return hours


def other_violations(stress: Stress, start: pd.Timestamp) -> pd.DataFrame:
    """The limits, other than users' minimum pressures, that the largest demand crosses."""
    network = stress.network
    runner = _Runner(stress, NO_OUTAGE)
    states = runner.states(int(stress.demand_kg_s.sum(axis=2).max(axis=1).argmax()))
    times = start + pd.to_timedelta(runner.commands.seconds, "s")
    found = list_violations(network, runner.commands, states, times)
    at_user = found["element"].isin(layout_of(network).terminal_ids[stress.users])
    is_judged = at_user & found["kind"].isin(["below_min_pressure", "curtailed"])
    return found[~is_judged].reset_index(drop=True)


def hours_until_low(stress: Stress, samples: dict[str, int]) -> dict[str, pd.DataFrame]:
    """By outage, [samples, users]: infinite if the minimum holds, NaN if there is no solution.

    `samples` says how many to run with each outage.
    """
    batches = [
        (outage, np.arange(count)[first : first + _SAMPLES_A_TASK])
        for outage, count in samples.items()
        for first in range(0, count, _SAMPLES_A_TASK)
    ]
    tasks = (delayed(_run_samples)(stress, *batch) for batch in batches)
    runs = Parallel(-1, prefer="threads", return_as="generator")(tasks)
    shown = tqdm(runs, "Transient runs", len(batches), disable=None, leave=False)
    found: dict[str, list[np.ndarray]] = {outage: [] for outage in samples}
    for (outage, _), hours in zip(batches, shown, strict=True):
        found[outage].append(hours)
    users = pd.Index(layout_of(stress.network).terminal_ids[stress.users], name="user")
    return {outage: pd.DataFrame(np.vstack(found[outage]), columns=users) for outage in samples}


def risk_table(hours: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """By outage and user: the chance of falling below the minimum pressure, and how soon."""
    tables = {}
    for outage, table in hours.items():
        solved = table.dropna()
        low = solved.where(np.isfinite(solved))
        found = {"chance": low.notna().mean(), "earliest_h": low.min(), "median_h": low.median()}
        tables[outage] = pd.DataFrame(found).assign(scenarios=len(solved))
    return pd.concat(tables, names=["outage"])
