"""From a nomination, which only says who injects and withdraws, to a schedule that runs.

This is a greedy search over steady states, not an optimiser. It starts with valves open and
compressors idle, makes the changes that relieve the worst shortfall, and then scales down
what still cannot be served.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from gaszoo.elements.kind import FLOW, PRESSURE, RATIO
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import run
from gaszoo.engine.violations import shortfalls_kg_s
from gaszoo.errors import SolveError, name_some
from gaszoo.files import PathLike
from gaszoo.formats.draft import START
from gaszoo.formats.gaslib_nomination import read_nomination
from gaszoo.intake.record import commands_table
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.scenarios.case import steady_schedule
from gaszoo.scenarios.nominated import Nominated, describe_changes

_CELL_KM = 20.0
_UNSTATED_MAX_BAR = 70.0
_HEADROOM = 0.97  # set points stay this far inside the upper limits
_SAFE_SHARE = 0.4  # of a node's pressure at rest, the least that leaves room for swings
_SWEEPS = 4
_MOST_LINKS_TO_RETRY = 2000
_SCALES = 0.9 ** np.arange(30)


class NominationPlan(NamedTuple):
    """What was made of a nomination.

    Args:
        schedule: A day of steady commands.
        notes: What was chosen, and by how much the flows differ from the nominated ones.
        scale: The factor on all flows.
        violations: The limits still crossed, of the network and of the nomination.
        changes: Per source and user, the nominated and the planned flow, most changed first.
    """

    schedule: pd.DataFrame
    notes: list[str]
    scale: float
    violations: pd.DataFrame
    changes: pd.DataFrame


def plan_nomination(
    network: Network, nomination: "PathLike | pd.DataFrame", start: pd.Timestamp | str = START
) -> NominationPlan:
    """Choose pressures, valves and compressors for a .scn file or a `read_nomination` table."""
    if not isinstance(nomination, pd.DataFrame):
        nomination = read_nomination(Path(nomination))
    nominated = Nominated.of(require_network(network), nomination)
    planner = _Planner(network, nominated)
    commands, notes = planner.plan()
    state = planner.steady(commands)
    first_row = pd.DatetimeIndex([pd.Timestamp(start)])
    changes = nominated.changes(state)
    notes.append(describe_changes(changes))
    violations = nominated.violations(commands, state, first_row)
    if len(violations):
        notes.append(f"{len(violations)} stated limits are still crossed; see `violations`.")
    table = commands_table(network, commands, first_row)
    schedule = steady_schedule(dict(zip(table, table.iloc[0], strict=True)), first_row[0])
    return NominationPlan(schedule, notes, planner.scale, violations, changes)


class _Planner:
    def __init__(self, network: Network, nominated: Nominated) -> None:
        self.network = network
        self.layout = layout_of(network)
        self.grid = build_grid(network, _CELL_KM)
        self.scale = 1.0
        self.flow = nominated.inflow_kg_s
        layout, node = self.layout, network.node
        self.inlet, self.outlet = network.link_from[layout.devices], network.link_to[layout.devices]

        # A zone is what pipes join without passing a control. A few weak nodes set no limit.
        zone = network.components(np.isin(network.link["kind"], ("pipe", "short_pipe", "resistor")))
        highest = np.fmin(node["max_pressure_bar"], nominated.max_bar)
        limit = pd.Series(highest).groupby(zone).transform("quantile", 0.1, "lower").to_numpy()
        self.top_bar = _HEADROOM * np.nan_to_num(np.fmin(limit, highest), nan=_UNSTATED_MAX_BAR)
        lowest = np.fmax(node["min_pressure_bar"], nominated.min_bar)
        self.low_bar = np.fmax(lowest, _SAFE_SHARE * self.top_bar)

    def steady(self, commands: Commands) -> np.ndarray:
        return run(self.network, self.grid, commands).states[0]

    def plan(self) -> tuple[Commands, list[str]]:
        tries = 1 if len(self.network.link) > _MOST_LINKS_TO_RETRY else 3
        ranks = range(min(tries, self.layout.sources.stop))
        commands = min((self._improve(self._idle_commands(r)) for r in ranks), key=self._cost)
        notes = self._scale_down(commands)
        return commands, self._describe(commands) + notes

    def _idle_commands(self, rank: int) -> Commands:
        """The source of this rank by flow holds the pressure, in each connected part."""
        layout, units = self.layout, self.layout.compressors
        commands = layout.blank_commands(np.zeros(1))
        setpoints = commands.setpoints[0]
        setpoints[: len(self.flow), FLOW] = self.flow
        sources = layout.terminals[layout.sources]
        part = self.network.components(np.arange(len(self.network.link)))[sources]
        for _, flows in pd.Series(self.flow[layout.sources]).groupby(part):
            holder = flows.nlargest(rank + 1).index[-1]
            setpoints[holder] = self.top_bar[sources[holder]], np.nan, np.nan
        commands.on[0, units] = (
            self.network.link["bypass"][layout_of(self.network).devices[units]] == 0
        )
        setpoints[layout.actuators_of(units), RATIO] = 1.0
        outlet_bar = self.top_bar[self.outlet[layout.regulators]]
        setpoints[layout.actuators_of(layout.regulators), PRESSURE] = outlet_bar
        return commands

    def _cost(self, commands: Commands) -> float:
        """Demand not met counts most, then supply not taken and pressures out of range."""
        try:
            state = self.steady(commands)
        except SolveError:
            return math.inf
        short = shortfalls_kg_s(self.network, commands.setpoints[0], state)
        bar = state[self.layout.pressure]
        under = np.maximum(1 - bar / self.low_bar, 0).mean()
        over = np.maximum(bar * _HEADROOM / self.top_bar - 1, 0).mean()
        missed = short @ np.where(self.flow < 0, 10, 0.5) / (np.abs(self.flow).sum() + 1e-9)
        return float(missed + under + 0.1 * over)

    def _improve(self, commands: Commands) -> Commands:
        layout, cost = self.layout, self._cost(commands)
        valves = np.arange(layout.valves.start, layout.valves.stop)
        parting = self.top_bar[self.inlet[valves]] != self.top_bar[self.outlet[valves]]
        moves: list[tuple[Callable[[Commands, int], bool], int]] = [
            *((self._start_station, unit) for unit in range(layout.compressors.stop)),
            *((self._close_valve, valve) for valve in valves[parting]),
            *((self._lower_source, source) for source in range(layout.sources.stop)),
        ]
        for _ in range(_SWEEPS):
            before = cost
            for move, element in moves:
                trial = Commands(*(array.copy() for array in commands))
                if (
                    cost > 1e-6
                    and move(trial, element)
                    and (new := self._cost(trial)) < 0.999 * cost
                ):
                    commands, cost = trial, new
            if cost >= 0.98 * before:
                break
        return commands

    def _lower_source(self, commands: Commands, source: int) -> bool:
        """Make room for other sources that cannot inject."""
        setpoints = commands.setpoints[0]
        if not setpoints[source, PRESSURE] > 2:
            return False
        short = shortfalls_kg_s(self.network, setpoints, self.steady(commands))
        setpoints[source, PRESSURE] *= 0.95
        return bool(short[self.flow > 0].any() and not short[self.flow < 0].any())

    def _close_valve(self, commands: Commands, valve: int) -> bool:
        was_open, commands.on[0, valve] = commands.on[0, valve], False
        return bool(was_open)

    def _start_station(self, commands: Commands, unit: int) -> bool:
        """Run this compressor and its twins, and close the fewest valves that bypass them."""
        layout, on = self.layout, commands.on[0]
        setpoints = commands.setpoints[0, layout.actuators_of(layout.compressors)]
        if not np.isnan(setpoints[unit, PRESSURE]):
            return False
        header = self.network.components(self.network.link["kind"] == "short_pipe")
        inlet, outlet = self.inlet[unit], self.outlet[unit]
        twins = (header[self.inlet] == header[inlet]) & (header[self.outlet] == header[outlet])
        setpoints[twins[layout.compressors]] = self.top_bar[outlet], np.nan, np.nan
        on[layout.compressors] |= twins[layout.compressors]

        is_valve, joins = self.network.link["kind"][layout.devices] == "valve", on.copy()
        joins[layout.compressors], joins[layout.regulators] = ~on[layout.compressors], False
        effort = np.where(is_valve, 1, 1000)[joins].astype(np.int32)
        shape = (len(self.network.node),) * 2
        graph = coo_array((effort, (self.inlet[joins], self.outlet[joins])), shape=shape)
        graph = (graph + graph.T).tocsr()
        spare = graph - maximum_flow(graph, outlet, inlet).flow
        side = breadth_first_order(spare > 0, outlet, return_predecessors=False)
        on[is_valve & (np.isin(self.inlet, side) != np.isin(self.outlet, side))] = False
        return True

    def _scale_down(self, commands: Commands) -> list[str]:
        """Drop what cannot flow at any scale, then find the largest scale that runs safely."""
        layout, setpoints = self.layout, commands.setpoints[0, : len(self.flow)]
        nominated = setpoints[:, FLOW].copy()

        def attempt(scale: float) -> tuple[np.ndarray, np.ndarray]:
            setpoints[:, FLOW] = nominated * scale
            state = self.steady(commands)
            return shortfalls_kg_s(self.network, commands.setpoints[0], state), state[
                layout.pressure
            ]

        unserved = (attempt(_SCALES[-1])[0] > 0) & (nominated < 0)
        nominated[unserved] = 0.0
        safe_bar = np.minimum(_SAFE_SHARE * attempt(_SCALES[-1])[1], self.low_bar)
        for scale in _SCALES:
            short, bar = attempt(scale)
            if not short[nominated < 0].any() and (bar >= safe_bar).all():
                break
        self.scale = float(scale)
        setpoints[:, FLOW] -= short * np.sign(nominated)
        for source in np.flatnonzero(short[layout.sources]):
            if bar[layout.terminals[source]] > self.top_bar[layout.terminals[source]]:
                setpoints[source] = bar[layout.terminals[source]] - 1e-3, np.nan, np.nan

        notes = [f"All flows are scaled to {scale:.0%} of the nomination."] if scale < 1 else []
        if unserved.any():
            who, lost = name_some(layout.terminal_ids[unserved]), -self.flow[unserved].sum()
            notes.append(f"No gas reaches {who}: {lost:.3g} kg/s of demand is set to 0.")
        if short.any():
            who = name_some(layout.terminal_ids[short > 0])
            notes.append(f"At a limit, and cut by {short.sum():.3g} kg/s in all: {who}.")
        return notes

    def _describe(self, commands: Commands) -> list[str]:
        layout, set_bar = self.layout, commands.setpoints[0, :, PRESSURE]
        ids = np.r_[layout.terminal_ids, layout.device_ids]

        def holding(actuators: slice) -> str:
            held = zip(ids[actuators], set_bar[actuators], strict=True)
            return name_some((f"{name} at {bar:.1f} bar" for name, bar in held if bar > 0), 8)

        closed = layout.device_ids[layout.valves][~commands.on[0, layout.valves]]
        choices = {
            "Sources that hold pressure, and so balance the flows": holding(layout.sources),
            "Compressors that raise pressure": holding(layout.actuators_of(layout.compressors)),
            "Regulators": holding(layout.actuators_of(layout.regulators)),
            "Closed valves": name_some(closed, 8),
        }
        return [f"{what}: {which}." for what, which in choices.items() if which]
