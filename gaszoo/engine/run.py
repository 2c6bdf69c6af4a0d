"""A simulation on arrays: commands in, rows of states out."""

from typing import NamedTuple

import numpy as np

from gaszoo.engine.carried.carrier import channels_in, complete_sent
from gaszoo.engine.carried.factors import store_gas
from gaszoo.engine.carried.settle import GasSettler, spots_of, with_channels
from gaszoo.engine.carried.stepping import start_stepping
from gaszoo.engine.carried.transport import Seen, new_seen
from gaszoo.engine.coupling import Tracking
from gaszoo.engine.fuel import refuel
from gaszoo.engine.grid import Grid
from gaszoo.engine.joints import fill_joint_flows
from gaszoo.engine.reduction import System, system_for
from gaszoo.engine.refusals import refuse_contradictions, when
from gaszoo.engine.rows import record
from gaszoo.engine.state import Snapshot, State, Step, snapshot_of, state_of
from gaszoo.engine.steady import settings_for, steady_state
from gaszoo.engine.transient import Progress, integrate, new_room
from gaszoo.errors import SolveError
from gaszoo.jit import in_place_kernel, pick
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import channels_of

DEFAULT_CELL_KM = 2.0
DEFAULT_STEP_S = 60.0

_record = in_place_kernel(record)
_refuel = in_place_kernel(refuel)
_store_gas = in_place_kernel(store_gas)


class Run(NamedTuple):
    states: np.ndarray  # [rows, S]
    last: Snapshot
    net_supply_kg: float
    gas: Seen  # [rows]


def run(
    network: Network,
    grid: Grid,
    commands: Commands,
    step_s: float = DEFAULT_STEP_S,
    start: Snapshot | None = None,
    tracking: Tracking | None = None,
) -> Run:
    """Simulate from `start`, or from the steady state of the first row."""
    start, commands = prepared(network, grid, commands, start)
    # A row's switches take effect just after it.
    reached_under = np.concatenate([commands.on[:1], commands.on[:-1]])
    leaks = np.concatenate([commands.leaks[:1], commands.leaks[:-1]])
    system = system_for(network, grid, reached_under)
    first = state_of(system, start)
    states = np.zeros((len(commands.seconds), layout_of(network).states))
    resting = at_rest(system, first, commands.on[0], commands.leaks[0])
    resting = resting._replace(settings=settings_for(grid, commands.setpoints[0]))
    stepping = None
    if len(start.gas):
        stepping = start_stepping(network, system, commands, step_s, resting)
        resting = resting._replace(factors=stepping.factors)
    if len(first.fuel_kg_s):
        _refuel(system, resting, first, 0.0)
    _record(system, resting, first, states[0])

    room = new_room(system, first, stepping)
    progress = Progress(rows=1, newest=0, supplied_kg=0.0)
    if len(states) > 1:
        progress = integrate(system, commands, float(step_s), room, states, tracking, stepping)
    fill_joint_flows(network, reached_under, leaks, states)
    refuse_contradictions(network, states[: progress.rows], commands.seconds)
    if progress.rows < len(states):
        raise SolveError(f"no state satisfies the commands {when(commands.seconds, progress.rows)}")
    state = pick(room.states, progress.newest)
    last = snapshot_of(system, state)
    if stepping is None:
        return Run(states, last, progress.supplied_kg, new_seen(0, 0, 0, len(states)))
    gas = np.empty_like(start.gas)
    _store_gas(grid, stepping.room.now, state, gas)
    if len(stepping.counted):
        states /= stepping.seen.weights
    return Run(states, last._replace(gas=gas), progress.supplied_kg, stepping.seen)


def prepared(
    network: Network, grid: Grid, commands: Commands, start: Snapshot | None
) -> tuple[Snapshot, Commands]:
    """The start and the commands, each with every channel that the other or the network has."""
    held = 0 if start is None else channels_in(network, grid, start.gas)
    channels = channels_of(network, commands.sent.shape[-1], held)
    rows = len(commands.seconds)
    if channels:
        sent = commands.sent if commands.sent.size else np.zeros((rows, 0, 0))
        counted = commands.counted if commands.counted.size else np.zeros((rows, 0), np.int8)
        commands = commands._replace(sent=complete_sent(network, sent, channels), counted=counted)
    if start is None:
        gas = (commands.sent[0], commands.counted[0]) if channels else ()
        first = commands.setpoints[0], commands.on[0], commands.leaks[0]
        return steady_state(network, grid, *first, *gas), commands
    if held < channels:
        known = spots_of(network, grid, start.gas) if held else None
        start = with_gas(network, grid, start, commands, known)
    return start, commands


def with_gas(
    network: Network,
    grid: Grid,
    snapshot: Snapshot,
    commands: Commands,
    known: np.ndarray | None = None,
) -> Snapshot:
    """The snapshot with the gas that it would hold if its flows and the first row always had.

    Args:
        network: The network.
        grid: That of the snapshot.
        snapshot: One state.
        commands: Of which the first row counts. Its `sent` has no blanks.
        known: [spots, channels] to take in place of that, for the channels that it has.
    """
    system = system_for(network, grid, commands.on[0])
    state = state_of(system, snapshot._replace(gas=np.zeros(0)))
    resting = at_rest(system, state, commands.on[0], commands.leaks[0])
    settler = GasSettler(network, system, commands.sent[0], np.zeros(0, np.int8))
    # The time that gas spends in a pipe follows its density, which the first pass has to guess.
    for _ in range(3):
        settler.settle(resting, state)
    if known is not None:
        settler.adopt(resting, state, with_channels(network, known, settler.room.new))
    return snapshot._replace(gas=settler.gas(state))


def at_rest(system: System, state: State, on: np.ndarray, leaks: np.ndarray) -> Step:
    """The step that leaves a state as it is, with nothing being stored."""
    on = np.ascontiguousarray(on)
    leaks = np.ascontiguousarray(leaks)
    return Step(state, 0.0, system.grid.equipment.settings, on, leaks, np.zeros(0))
