"""The simulator as users call it: tables in, a table out."""

import math

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW
from gaszoo.engine.carried.columns import gas_table, quantities_of
from gaszoo.engine.carried.inlets import inlets_of
from gaszoo.engine.duty_table import duty_table
from gaszoo.engine.grid import build_grid
from gaszoo.engine.refusals import refuse_runaway
from gaszoo.engine.run import DEFAULT_CELL_KM, DEFAULT_STEP_S, run
from gaszoo.engine.start import complete_state, is_complete, snapshots_from_rows
from gaszoo.engine.tracking import as_own_gas, output_bases, quality_table, track_schedule
from gaszoo.engine.violations import warn_of_curtailment
from gaszoo.errors import InputError, located, source_of
from gaszoo.intake.account import Account, with_inputs
from gaszoo.intake.air import with_air
from gaszoo.intake.columns import bind, slots_of, states_table, with_cells, with_states
from gaszoo.intake.header import column_names
from gaszoo.intake.leaks import read_leaks
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.plans import read_plan
from gaszoo.intake.readings import held_slots, read_logged
from gaszoo.intake.record import read_record
from gaszoo.intake.sent import with_sent
from gaszoo.intake.temperatures import temperature_columns
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.network.tracers import is_thermal
from gaszoo.tables.times import in_time_order

MAX_CELL_STEPS = 1e12


def simulate(
    network: Network,
    schedule: pd.DataFrame,
    *,
    cell_km: float = DEFAULT_CELL_KM,
    step_s: float = DEFAULT_STEP_S,
    state: pd.Series | pd.DataFrame | None = None,
    shares: bool = False,
) -> pd.DataFrame:
    """Return the schedule's rows and columns with every state added.

    The run starts from the steady state of the first row, or from `state`: the pressures and
    flows at the first row's time, as one row of a table. Of a whole table, the row at that
    time is taken. `cell_km` and `step_s` are the longest cell and time step.

    Gas quality is tracked if the schedule sets any. `shares` adds each source's share at each node.
    Its temperature is solved if the schedule sets one, or a pipe has a `ground_temperature_c`.
    The result's `inputs` says what each column was read as.
    """
    network = require_network(network)
    for name, value in (("cell_km", cell_km), ("step_s", step_s)):
        if not 0 < value <= math.inf:
            raise InputError(f"{name} is {value}, but must be above 0")
    with located(source_of(schedule, "schedule")):
        schedule = in_time_order(schedule)
        times = pd.DatetimeIndex(schedule.index)
        planned = read_plan(network, schedule, users_may_give=True)
        commands = read_record(network, planned.copy(), times).commands
        commands = commands.with_leaks(read_leaks(network, schedule))
        commands = with_air(network, commands, times, plan=schedule)
        commands = with_sent(network, commands, times[0], plan=schedule)
    account = Account()
    enter_table(account, "schedule", network, schedule, quality="sources")
    grid = build_grid(network, cell_km)
    step_s = min(step_s, max(commands.seconds[-1], 1.0))
    if grid.places * commands.seconds[-1] / step_s > MAX_CELL_STEPS:
        raise InputError(f"cells times steps pass the limit of {MAX_CELL_STEPS:g}; coarsen either")

    start = None
    if state is not None:
        with located(source_of(state, "state")):
            row = _row_at(state, times[0])
            logged = read_logged(network, row)
            given = held_slots(network, logged)[:, : layout_of(network).states]
        enter_table(account, "state", network, row, is_plan=False)
        logged.enter(account, "state")
        first = given
        if not is_complete(network, given):
            guess = complete_state(network, grid, commands.rows(slice(1)), given[0])
            first = np.where(np.isnan(given), guess, given)
        first = _with_terminal_flows(network, first, commands)
        start = snapshots_from_rows(network, grid, first[0])
    with located(source_of(schedule, "schedule")):
        tracked = track_schedule(network, grid, schedule, commands, step_s, start, shares)
        ran = tracked or run(network, grid, commands, step_s, start)
        states = ran.states
        refuse_runaway(network, states, commands.seconds)
    if state is not None:
        states[0] = np.where(np.isnan(first[0]), states[0], first[0])
    in_mass = states
    if tracked:
        bases = output_bases(network, states_table(network, states[:0], times[:0], schedule))
        counted, states = as_own_gas(network, tracked, None), as_own_gas(network, tracked, bases)
    # A given state's flows are not the schedule's doing.
    own = slice(state is not None, None)
    warn_of_curtailment(
        network, commands.in_force().rows(own), (counted if tracked else states)[own], times[own]
    )
    table = with_states(network, _with_ramps(network, schedule, planned, commands), states)
    if tracked is not None or network.gas.composition is not None:
        quality = quality_table(network, tracked, schedule)
        table = pd.concat([table.drop(columns=quality.columns, errors="ignore"), quality], axis=1)
    if network.stations.by_id:
        duty = duty_table(network, commands, in_mass, times, inlets_of(network, ran.gas))
        table = pd.concat([table.drop(columns=duty.columns, errors="ignore"), duty], axis=1)
    if is_thermal(ran.gas.nodes.shape[-1]):
        quantities = quantities_of(network, ran.gas.nodes[..., -1:])
        celsius = gas_table(network, quantities, schedule.index, schedule)
        measured = temperature_columns(network, column_names(table)).measured.values()
        superseded = table.columns[[column.position for column in measured]]
        table = pd.concat([table.drop(columns=superseded), celsius], axis=1)
    return with_inputs(table, account.table())


def _with_ramps(
    network: Network, schedule: pd.DataFrame, planned: np.ndarray, commands: Commands
) -> pd.DataFrame:
    """Blank set points that were ramped get their values, since in a record they would hold."""
    layout = layout_of(network)
    numbers = bind(network, column_names(schedule)).slot
    blank = np.isnan(planned[:, numbers])
    if not blank.any():
        return schedule
    setpoints = commands.setpoints.copy()
    setpoints[:, layout.users] = np.nan
    ran = np.full_like(planned, np.nan)
    ran[:, slots_of(network).setpoints] = setpoints.reshape(len(ran), -1)
    ran = ran[:, numbers]
    moved = np.abs(np.diff(ran, axis=0, prepend=ran[:1])) > 0
    return with_cells(network, schedule, ran, blank & moved)


def _with_terminal_flows(network: Network, rows: np.ndarray, commands: Commands) -> np.ndarray:
    """A terminal's flow that a state lacks is its command, or what the pipes at its site take."""
    layout = layout_of(network)
    given = rows[0, layout.terminal_flow]
    flows = np.where(np.isnan(given), commands.setpoints[0, : len(given), FLOW], given)
    site = network.components(layout.devices[commands.on[0]])
    sites = site.max() + 1
    taken = np.bincount(site[network.link_from[layout.pipes]], rows[0, layout.inflow], sites)
    taken -= np.bincount(site[network.link_to[layout.pipes]], rows[0, layout.outflow], sites)
    taken -= np.bincount(site[layout.terminals], np.nan_to_num(flows), sites)
    free = site[layout.terminals][np.isnan(flows)]
    flows[np.isnan(flows)] = taken[free] / np.bincount(free)[free]
    rows = rows.copy()
    rows[0, layout.terminal_flow] = flows
    return rows


def _row_at(state: pd.Series | pd.DataFrame, time: pd.Timestamp) -> pd.DataFrame:
    if isinstance(state, pd.Series):
        return state.to_frame().T.set_axis(pd.DatetimeIndex([time]))
    if len(state) > 1 and time not in state.index:
        raise InputError(f"it has no row at {time}, where the schedule starts")
    return state.set_axis(pd.DatetimeIndex([time])) if len(state) == 1 else state.loc[[time]]
