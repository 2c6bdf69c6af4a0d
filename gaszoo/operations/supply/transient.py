"""Sampled demand and single outages, run through the transient simulator."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from gaszoo.engine.grid import Grid, build_grid
from gaszoo.engine.laws import LOWEST_BAR
from gaszoo.engine.margins import first_crossing_s
from gaszoo.engine.newton import State
from gaszoo.engine.run import run
from gaszoo.errors import SolveError
from gaszoo.network.layout import FLOW, PRESSURE, Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.operations.supply.operation import CELL_KM
from gaszoo.tables.resample import rows_at

NO_OUTAGE = "none"
_STEP_S = 900.0
_SHUT = 1e12


class Stress(NamedTuple):
    network: Network
    commands: Commands  # one row
    start: State
    users: np.ndarray  # terminals
    demand_kg_s: np.ndarray  # [samples, rows, users]
    row_s: float
    always_out: list[str]


def single_outages(network: Network) -> list[str]:
    links = network.link["id"][network.link.of_kind("pipe", "compressor", "regulator")]
    return [*network.node["id"][network.node.of_kind("source")], *links]


def with_outages(
    network: Network, grid: Grid, commands: Commands, names: list[str]
) -> tuple[Grid, Commands]:
    """A source stops, a compressor trips, a valve or regulator shuts, and a pipe is blocked."""
    layout, setpoints, on = layout_of(network), commands.setpoints.copy(), commands.on.copy()
    lost = np.flatnonzero(np.isin(layout.terminal_ids[layout.sources], names))
    setpoints[:, lost, PRESSURE], setpoints[:, lost, FLOW] = np.nan, 0.0
    on[:, np.isin(layout.device_ids, names)] = False
    # Inertia without bound holds a pipe's flow where it starts, and the start is set to rest.
    blocked = np.isin(network.link["id"][layout.pipes], names)
    pipes = grid.pipes._replace(inertia=np.where(blocked, _SHUT, grid.pipes.inertia))
    return grid._replace(pipes=pipes), commands._replace(setpoints=setpoints, on=on)


def _hours_until_low(stress: Stress, outage: str, samples: int) -> np.ndarray:
    """[samples, users]: infinite if the minimum holds, NaN if the case cannot be solved."""
    network, layout, rows = stress.network, layout_of(stress.network), stress.demand_kg_s.shape[1]
    # Each row's demand is the mean of its step, so it is reached at the step's middle.
    seconds = np.arange(0, rows * stress.row_s + 1, min(stress.row_s / 2, 1800.0))
    middles = (np.arange(rows) + 0.5) * stress.row_s
    grid, commands = with_outages(
        network,
        build_grid(network, CELL_KM),
        stress.commands.at(seconds),
        [outage, *stress.always_out],
    )
    q = stress.start.q.copy()
    q[: grid.cells][grid.pipes.inertia[grid.pipes.of_cell] == _SHUT] = 0.0
    nodes, hours = layout.terminals[stress.users], np.full((samples, len(stress.users)), np.nan)
    lowest = np.nan_to_num(network.node["min_pressure_bar"][nodes]).clip(LOWEST_BAR + 1e-3)
    for sample, demand in enumerate(stress.demand_kg_s[:samples]):
        commands.setpoints[:, stress.users, FLOW] = -rows_at(seconds, middles, demand)
        with suppress(SolveError):
            bar = run(network, grid, commands, _STEP_S, stress.start._replace(q=q)).states[:, nodes]
            hours[sample] = np.nan_to_num(
                first_crossing_s(seconds, bar - lowest) / 3600, nan=np.inf
            )
    return hours


def pressure_risk(stress: Stress, outages: list[str], samples_per_outage: int) -> pd.DataFrame:
    """By outage and user: the chance of falling below the minimum pressure, and how soon."""
    counts = {NO_OUTAGE: len(stress.demand_kg_s)} | dict.fromkeys(outages, samples_per_outage)
    tasks = (delayed(_hours_until_low)(stress, *case) for case in counts.items())
    runs = Parallel(-1, prefer="threads", return_as="generator")(tasks)
    users, tables = pd.Index(layout_of(stress.network).terminal_ids[stress.users], name="user"), {}
    for outage, hours in zip(
        counts, tqdm(runs, "Outages", len(counts), disable=None, leave=False), strict=True
    ):
        solved = pd.DataFrame(hours, columns=users).dropna()
        low = solved.where(np.isfinite(solved))
        found = {"chance": low.notna().mean(), "earliest_h": low.min(), "median_h": low.median()}
        tables[outage] = pd.DataFrame(found).assign(scenarios=len(solved))
    return pd.concat(tables, names=["outage"])
