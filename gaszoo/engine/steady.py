"""The steady state under one row of commands."""

import math

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE, RATIO
from gaszoo.elements.pipe import AREA_M2
from gaszoo.engine.carried.carrier import complete_sent
from gaszoo.engine.carried.factors import to_masses
from gaszoo.engine.carried.settle import GasSettler
from gaszoo.engine.grid import Grid
from gaszoo.engine.inventory import limit_storage
from gaszoo.engine.newton import solve_step
from gaszoo.engine.reduction import ANCHOR_KG_S_PER_BAR, System, system_for
from gaszoo.engine.state import Snapshot, State, Step, snapshot_of, state_of
from gaszoo.engine.tangent import new_tangent
from gaszoo.errors import InputError, SolveError, name_some
from gaszoo.jit import in_place_kernel
from gaszoo.network.layout import layout_of, no_leaks
from gaszoo.network.network import Network
from gaszoo.network.tracers import channels_of

_TOLERANCE = 1e-9
_SETTLING_STEPS = 200
_FIRST_STEP_S = 60.0
_SETTLED_AFTER_S = 1e8
_WALKING_M_S = 1.0
_GAS_PASSES = 30
_GAS_TOLERANCE = 1e-5

_solve_step = in_place_kernel(solve_step)


def steady_state(
    network: Network,
    grid: Grid,
    setpoints: np.ndarray,
    on: np.ndarray,
    leaks: np.ndarray | None = None,
    sent: np.ndarray | None = None,
    counted: np.ndarray | None = None,
) -> Snapshot:
    """Sections that are shut off rest at the pressure of the nearest control upstream.

    The arguments after the grid are one row of each part of `Commands`.
    """
    system = system_for(network, grid, on)
    leaks = no_leaks() if leaks is None else leaks
    settler = _Settler(network, system, setpoints, on, leaks)
    state = settler.settle()
    sent = np.zeros((0, 0)) if sent is None else sent
    channels = channels_of(network, sent.shape[-1])
    if not channels:
        return snapshot_of(system, state)
    counted = np.zeros(0, np.int8) if counted is None else counted
    gas = GasSettler(network, system, complete_sent(network, sent, channels), counted)
    state = settler.settle_with(gas, state)
    return snapshot_of(system, state)._replace(gas=gas.gas(state))


def settings_for(grid: Grid, setpoints: np.ndarray) -> np.ndarray:
    settings = grid.equipment.settings.copy()
    settings[: len(setpoints), :CHANNELS] = setpoints
    return settings


class _Settler:
    def __init__(
        self,
        network: Network,
        system: System,
        setpoints: np.ndarray,
        on: np.ndarray,
        leaks: np.ndarray,
    ) -> None:
        self.settings = settings_for(system.grid, setpoints)
        self.system = _with_lasting_storage(system, self.settings)
        self.on = np.ascontiguousarray(on)
        self.leaks = np.ascontiguousarray(leaks)
        self.factors = np.zeros(0)
        self.tangent = new_tangent(system)
        everywhere = np.full_like(system.reduced.anchor, ANCHOR_KG_S_PER_BAR)
        self.anchored = self.system._replace(reduced=system.reduced._replace(anchor=everywhere))

        _require_pressure_reference(network, setpoints)
        node_bar, is_fed = _first_pressures(network, setpoints, on)
        self.guess = _walking(system, node_bar, network.link_to[layout_of(network).pipes])
        # Gas behind a check valve could rest at any pressure above the one that its control
        # gives. Where gas can reach, a faint pull towards the air's leaves it at just that.
        resting_bar = self.guess.point_bar.copy()
        resting_bar[system.reduced.point_of_node[is_fed]] = network.air_bar[is_fed]
        self.resting = self.guess._replace(point_bar=resting_bar)

    def settle(self) -> State:
        if rest := self._come_to_rest(self.guess):
            return rest
        # Let the network settle in time, which follows the controls through their changes of mode.
        state = self.guess._replace(cell_flow=np.zeros_like(self.guess.cell_flow))
        length_s = _FIRST_STEP_S
        for _ in range(_SETTLING_STEPS):
            if length_s > _SETTLED_AFTER_S:
                if rest := self._come_to_rest(state):
                    return rest
            elif stepped := self._step(self.system, state, state, 1 / length_s):
                state = stepped
                length_s *= 3
                continue
            length_s /= 8
        raise SolveError("no steady state satisfies the first row's commands")

    def settle_with(self, gas: GasSettler, state: State) -> State:
        """The flows decide where each gas is and how warm, and its density changes those flows."""
        commanded = self.settings.copy()
        share = 1.0
        last_change = math.inf
        for turn in range(_GAS_PASSES):
            at_rest = Step(state, 0.0, self.settings, self.on, self.leaks, np.zeros(0))
            wanted = gas.settle(at_rest, state)
            self.factors = self.factors if turn else wanted.copy()
            change = np.abs(wanted - self.factors)[4 * self.system.grid.cells :].max()
            if turn and change < _GAS_TOLERANCE:
                break
            # Where a heavy and a light gas compete for a loop, whole steps would swing for ever.
            share /= 2 if change > 0.8 * last_change else 1
            last_change = change if turn else math.inf
            self.factors += share * (wanted - self.factors)
            self.settings = commanded.copy()
            to_masses(self.system.grid, self.factors, self.settings)
            state = self._come_to_rest(state) or self.settle()
        return state

    def _come_to_rest(self, start: State) -> State | None:
        """The second solve takes away the pull of the first."""
        pulled = self._step(self.anchored, start, self.resting, 0.0)
        return pulled and self._step(self.anchored, pulled, pulled, 0.0)

    def _step(self, system: System, start: State, past: State, rate_per_s: float) -> State | None:
        state = State(*(part.copy() for part in start))
        step = Step(past, rate_per_s, self.settings, self.on, self.leaks, self.factors)
        return state if _solve_step(system, step, _TOLERANCE, start, state, self.tangent) else None


def _with_lasting_storage(system: System, settings: np.ndarray) -> System:
    """Fix each site's rates in `settings`, so that the long steps of settling empty none."""
    equipment = system.grid.equipment
    limit_storage(equipment.storages, settings, equipment.stated_inventory_kg, 0.0)
    equipment = equipment._replace(storages=equipment.storages[:0])
    return system._replace(grid=system.grid._replace(equipment=equipment))


def _first_pressures(
    network: Network, setpoints: np.ndarray, on: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per node, the set point of its own side of the controls, and whether gas can reach it."""
    layout = layout_of(network)
    nodes = len(network.node)
    terminals = len(layout.terminals)
    controls = layout.devices[: layout.actuators - terminals]
    set_bar = setpoints[:, PRESSURE].copy()
    is_held = ~np.isnan(set_bar)
    regulators = layout.actuators_of(layout.regulators)
    givers = np.delete(np.arange(layout.actuators), regulators)
    highest_ratio = np.nanmax(setpoints[:, RATIO], initial=1.0)
    set_bar[regulators] = set_bar[regulators].clip(max=np.nanmax(set_bar[givers]) * highest_ratio)

    # Crossing a control is made far, so that each node takes the set point of its own side.
    distance = np.ones(len(network.link))
    distance[controls[is_held[terminals:]]] = len(network.link)
    graph = coo_array((distance, (network.link_from, network.link_to)), shape=(nodes, nodes))
    held_nodes = np.r_[layout.terminals, network.link_to[controls]][is_held]
    *_, nearest = dijkstra(graph, False, held_nodes, return_predecessors=True, min_only=True)
    held_bar = np.zeros(nodes)
    held_bar[held_nodes[::-1]] = set_bar[is_held][::-1]
    node_bar = np.where(nearest < 0, network.air_bar, held_bar[nearest.clip(min=0)])
    return node_bar, _is_fed(network, setpoints, on)


def _is_fed(network: Network, setpoints: np.ndarray, on: np.ndarray) -> np.ndarray:
    """Per node, whether gas can flow to it from a source that holds its pressure."""
    layout = layout_of(network)
    terminals = len(layout.terminals)
    nodes = len(network.node)
    controls = layout.devices[: layout.actuators - terminals]
    compressors = layout.devices[layout.compressors]
    is_bypassed = ~on[layout.compressors] & (network.link["bypass"][compressors] != 0)

    both_ways = np.ones(len(network.link), bool)
    both_ways[layout.devices] = on
    forward = both_ways & (network.link["capacity_kg_s"] != 0)
    forward[controls] &= setpoints[terminals:, FLOW] != 0
    both_ways[controls] = False
    both_ways[compressors] = is_bypassed
    forward |= both_ways
    starts = np.r_[network.link_from[forward], network.link_to[both_ways]]
    ends = np.r_[network.link_to[forward], network.link_from[both_ways]]
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(nodes, nodes))
    can_give = network.node["max_supply_kg_s"][layout.terminals] != 0
    givers = layout.terminals[~np.isnan(setpoints[:terminals, PRESSURE]) & can_give]
    return np.isfinite(dijkstra(graph, True, givers, min_only=True))


def _walking(system: System, node_bar: np.ndarray, pipe_outlets: np.ndarray) -> State:
    """A walking pace in every pipe gives friction a slope to start from."""
    grid = system.grid
    cut_bar = node_bar[pipe_outlets][grid.lanes.pipe_of_cell[len(pipe_outlets) :]]
    at_rest = Snapshot(
        np.concatenate([node_bar, cut_bar]),
        np.zeros(grid.cells),
        np.zeros(len(grid.equipment.law)),
        grid.equipment.stated_inventory_kg,
    )
    state = state_of(system, at_rest)
    density = state.end_density[: grid.cells]
    return state._replace(cell_flow=_WALKING_M_S * grid.coefficients[AREA_M2] * density)


def _require_pressure_reference(network: Network, setpoints: np.ndarray) -> None:
    layout = layout_of(network)
    commands = setpoints[: len(layout.terminals)]
    is_held = ~np.isnan(commands[:, PRESSURE])
    part = network.components(np.arange(len(network.link)))[layout.terminals]
    is_adrift = ~np.isin(part, part[is_held]) & (commands[:, FLOW] > 0)
    if is_adrift.any() or not is_held.any():
        names = name_some(layout.terminal_ids[is_adrift if is_adrift.any() else layout.sources])
        raise InputError(
            f"nothing fixes the pressure around {names}: give one source a set_pressure_bar "
            "in the first row, or give a state to start from"
        )
