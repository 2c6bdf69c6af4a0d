"""A simulation on arrays: commands in, rows of states out."""

from typing import NamedTuple

import numpy as np

from gaszoo.engine.coupling import Tracking
from gaszoo.engine.grid import Grid
from gaszoo.engine.newton import Past, State, new_tangents
from gaszoo.engine.steady import steady_state
from gaszoo.engine.transient import integrate, record
from gaszoo.errors import SolveError, name_some
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

DEFAULT_CELL_KM = 2.0
DEFAULT_STEP_S = 60.0
# Several times any country's demand. Only commands that fight each other reach it.
_IMPOSSIBLE_KG_S = 3e4


class Run(NamedTuple):
    states: np.ndarray
    last: State
    net_supply_kg: float


def run(
    network: Network,
    grid: Grid,
    commands: Commands,
    step_s: float = DEFAULT_STEP_S,
    start: State | None = None,
    tracking: Tracking | None = None,
) -> Run:
    """Simulate from `start`, or from the steady state of the first row."""
    if start is None:
        start = steady_state(network, grid, commands.setpoints[0], commands.on[0])
    states = np.empty((len(commands.seconds), layout_of(network).states))
    states[0] = row_of(network, grid, start)
    rows, last, supplied_kg = integrate(
        grid, start, commands, float(step_s), new_tangents(grid), states, tracking
    )
    refuse_contradictions(network, states[:rows], commands.seconds)
    if rows < len(states):
        raise SolveError(f"no state satisfies the commands {_when(commands.seconds, rows)}")
    return Run(states, last, supplied_kg)


def row_of(network: Network, grid: Grid, state: State) -> np.ndarray:
    row = np.empty(layout_of(network).states)
    record(grid, state, Past(state.rho, state.q, state.rho), 0.0, row)
    return row


def refuse_contradictions(
    network: Network, states: np.ndarray, seconds: np.ndarray, first_row: int = 0
) -> None:
    layout = layout_of(network)
    flows = states[:, layout.device_flow.start :]
    wrong = np.abs(flows) > _IMPOSSIBLE_KG_S
    if not wrong.any():
        return
    row = int(wrong.any(axis=1).argmax())
    names = name_some(np.r_[layout.device_ids, layout.terminal_ids][wrong[row]], 8)
    raise SolveError(
        f"the commands contradict each other {_when(seconds, first_row + row)}: {names} join "
        "different set pressures with no pipe between them, as an open bypass round a running "
        "compressor does"
    )


def _when(seconds: np.ndarray, row: int) -> str:
    hours = (seconds[row] - seconds[0]) / 3600
    return f"{hours:g} h after the start" if row else "at the start"
