"""A simulation on arrays: commands in, rows of states out."""

from typing import NamedTuple

import numpy as np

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
from gaszoo.network.layout import Commands, layout_of, no_leaks
from gaszoo.network.network import Network

DEFAULT_CELL_KM = 2.0
DEFAULT_STEP_S = 60.0

_record = in_place_kernel(record)
_refuel = in_place_kernel(refuel)


class Run(NamedTuple):
    states: np.ndarray  # [rows, S]
    last: Snapshot
    net_supply_kg: float


def run(
    network: Network,
    grid: Grid,
    commands: Commands,
    step_s: float = DEFAULT_STEP_S,
    start: Snapshot | None = None,
    tracking: Tracking | None = None,
) -> Run:
    """Simulate from `start`, or from the steady state of the first row."""
    if start is None:
        start = steady_state(
            network, grid, commands.setpoints[0], commands.on[0], commands.leaks[0]
        )
    # A row's switches take effect just after it.
    reached_under = np.concatenate([commands.on[:1], commands.on[:-1]])
    leaks = np.concatenate([commands.leaks[:1], commands.leaks[:-1]])
    system = system_for(network, grid, reached_under)
    first = state_of(system, start)
    states = np.zeros((len(commands.seconds), layout_of(network).states))
    resting = at_rest(system, first, commands.on[0])
    if len(first.fuel_kg_s):
        _refuel(
            system, resting._replace(settings=settings_for(grid, commands.setpoints[0])), first, 0.0
        )
    _record(system, resting, first, states[0])

    room = new_room(system, first)
    progress = Progress(rows=1, newest=0, supplied_kg=0.0)
    if len(states) > 1:
        progress = integrate(system, commands, float(step_s), room, states, tracking)
    fill_joint_flows(network, reached_under, leaks, states)
    refuse_contradictions(network, states[: progress.rows], commands.seconds)
    if progress.rows < len(states):
        raise SolveError(f"no state satisfies the commands {when(commands.seconds, progress.rows)}")
    last = snapshot_of(system, pick(room.states, progress.newest))
    return Run(states, last, progress.supplied_kg)


def at_rest(system: System, state: State, on: np.ndarray) -> Step:
    """The step that leaves a state as it is, with nothing being stored."""
    return Step(state, 0.0, system.grid.equipment.settings, np.ascontiguousarray(on), no_leaks())
