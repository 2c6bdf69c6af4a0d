"""One case rolled forward. The same code is compiled for the CPU and for a GPU.

Each row takes two implicit half steps on long cells. From how gas was stored and moved in
those and in the last rows, the corrector estimates what a fine simulation would store at each
cell end. The second half step is then solved again with that estimate, so every node still
balances. A steady state has no signals to weigh, and stays exactly steady.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.pipe import END_VOLUME_M3
from gaszoo.engine.carried.carrier import Carrier, CarryRoom
from gaszoo.engine.carried.factors import to_masses
from gaszoo.engine.carried.transport import Seen
from gaszoo.engine.grid import Grid
from gaszoo.engine.newton import solve_step
from gaszoo.engine.overshoot import falls_below_air, traps_more_than_any
from gaszoo.engine.reduction import System
from gaszoo.engine.rows import offsets_in, record, stored_kg_s
from gaszoo.engine.state import (
    Snapshot,
    State,
    Step,
    copy_into,
    copy_state,
    factors_size,
    load,
    new_states,
)
from gaszoo.engine.tangent import Tangent, new_tangent
from gaszoo.engine.transient import ramp
from gaszoo.jit import Index, formula, inner, pick, spliced, streaming
from gaszoo.models.surrogate.correction.corrector import (
    Activations,
    Layers,
    correct,
    new_activations,
)
from gaszoo.models.surrogate.correction.features import set_features
from gaszoo.models.surrogate.correction.signals import Trail, set_signals
from gaszoo.models.surrogate.correction.stations import Stations
from gaszoo.models.surrogate.roll_gas import (
    Carrying,
    approach_factors,
    finish_gas,
    keep_gas,
    start_gas,
    try_gas,
)
from gaszoo.models.surrogate.window import HISTORY_ROWS

# If a half step fails, shorter ones are easier, and each is a good guess for the next.
_SPEEDUPS = (1.0, 256.0, 64.0, 16.0, 4.0, 2.0, 1.0)
# No correction makes an end give up more than this share of the gas that it holds.
MOST_GIVEN_UP = 0.5
# A half step is solved again until its densities are the gas's, to this share of the tolerance.
_GAS_TOLERANCE = 0.03
_GAS_PASSES = 8
# Plain numbers would each compile their own copy of a function.
FIRST_HALF: Index = np.int64(0)
SECOND_HALF: Index = np.int64(1)


class Tolerances(NamedTuple):
    """Of Newton's method: before a correction, and in the state that a row gets."""

    predictor: float
    final: float


class Shared(NamedTuple):
    """What all the cases of a batch share."""

    system: System
    stations: Stations
    layers: Layers
    seconds: np.ndarray  # [H + T]
    is_corrected: np.ndarray  # [T]
    tolerances: Tolerances
    gas_size: int  # of a state; 0 if nothing is carried


class Case(NamedTuple):
    setpoints: np.ndarray  # [H + T, actuators, channels]
    on: np.ndarray  # [H + T, devices]
    leaks: np.ndarray  # [H + T, nodes or none]
    codes: np.ndarray  # [T, n, stations]
    history: Snapshot  # [H, n]
    imbalance: np.ndarray  # per cell, half of its inflow less its outflow at the last row


class Outcome(NamedTuple):
    rows: np.ndarray  # [T, S], without the flows through valves and short pipes
    solved_steps: np.ndarray  # [1]


class Tape(NamedTuple):
    """Rings that keep the last steps. A gradient needs them all."""

    rows: State
    imbalance: np.ndarray  # by row
    middles: State
    predictions: State
    is_corrected: np.ndarray
    corrected_past: np.ndarray  # the densities that the second half step was solved again from
    factors: np.ndarray  # [steps, 2 halves, n]


class Room(NamedTuple):
    tape: Tape
    tangent: Tangent
    settings: np.ndarray
    activations: Activations
    extra: np.ndarray
    no_flow: np.ndarray


def new_room(shared: Shared, rows_kept: int = 1, steps_kept: int = 1) -> Room:
    system = shared.system
    cells = system.grid.cells
    tape = Tape(
        rows=new_states(system, HISTORY_ROWS + rows_kept, gas_size=shared.gas_size),
        imbalance=np.zeros((HISTORY_ROWS + rows_kept, cells)),
        middles=new_states(system, steps_kept),
        predictions=new_states(system, steps_kept),
        is_corrected=np.zeros(steps_kept, bool),
        corrected_past=np.zeros((steps_kept, 2 * cells)),
        factors=np.zeros((steps_kept, 2, factors_size(system.grid) if shared.gas_size else 0)),
    )
    return Room(
        tape=tape,
        tangent=new_tangent(system),
        settings=system.grid.equipment.settings.copy(),
        activations=new_activations(shared.layers, shared.stations),
        extra=np.zeros(2 * cells),
        no_flow=np.zeros(cells),
    )


@inner
def state_at(rows: State, row: int) -> State:
    return pick(rows, row % len(rows.cell_flow))


@inner
def trail_after(tape: Tape, row: int) -> Trail:
    step = (row - HISTORY_ROWS + 1) % len(tape.corrected_past)
    imbalance = tape.imbalance[row % len(tape.imbalance)]
    return Trail(tape.rows, pick(tape.middles, step), pick(tape.predictions, step), imbalance)


@inner
def corrected_past_after(tape: Tape, row: int) -> State:
    """The middle of a step, less the gas that the correction stores."""
    step = (row - HISTORY_ROWS + 1) % len(tape.corrected_past)
    middle = pick(tape.middles, step)
    density = tape.corrected_past[step]
    return State(middle.point_bar, middle.end_bar, density, *middle[3:])


@formula
def half_step_rate(seconds: np.ndarray, row: int) -> float:
    return 2 / (seconds[row + 1] - seconds[row])


@inner
def half_step(shared: Shared, case: Case, room: Room, row: int, half: int, past: State) -> Step:
    """The first or second after a row. Its commands stay in `room` until the next is asked for."""
    factors = room.tape.factors[(row - HISTORY_ROWS + 1) % len(room.tape.factors), half]
    ramp(case.setpoints[row], case.setpoints[row + 1], (half + 1) / 2, room.settings)
    to_masses(shared.system.grid, factors, room.settings)
    rate_per_s = half_step_rate(shared.seconds, row)
    return Step(past, rate_per_s, room.settings, case.on[row], case.leaks[row], factors)


@inner
def roll(shared: Shared, case: Case, room: Room, outcome: Outcome) -> None:
    """Fill the rows of `outcome`, as far as they can be solved."""
    _roll(shared, case, room, outcome, None)


class SharedWithGas(NamedTuple):
    plain: Shared
    carrier: Carrier
    counted: np.ndarray


class CaseWithGas(NamedTuple):
    plain: Case
    sent: np.ndarray


class RoomWithGas(NamedTuple):
    plain: Room
    carry: CarryRoom


class OutcomeWithGas(NamedTuple):
    plain: Outcome
    seen: Seen


@inner
def roll_with_gas(
    shared: SharedWithGas, case: CaseWithGas, room: RoomWithGas, outcome: OutcomeWithGas
) -> None:
    """`roll` for a temperature or a blend. Other networks need never compile it."""
    gas = Carrying(shared.carrier, shared.counted, case.sent, room.carry, outcome.seen)
    _roll(shared.plain, case.plain, room.plain, outcome.plain, gas)


@inner
def _roll(shared: Shared, case: Case, room: Room, outcome: Outcome, gas: Carrying | None) -> None:
    tape = room.tape
    for row in range(HISTORY_ROWS):
        load(shared.system, pick(case.history, row), pick(tape.rows, row))
    last: Index = np.int64(HISTORY_ROWS - 1)
    copy_into(tape.imbalance[last], case.imbalance)
    origin = pick(tape.rows, last)
    on = case.on[last - 1]
    at_rest = Step(origin, 0.0, room.settings, on, case.leaks[last - 1], tape.factors[0, 0])
    start_gas(shared.system, gas, at_rest, last, 1 / half_step_rate(shared.seconds, last))
    outcome.solved_steps[0] = 0
    for step in range(len(outcome.rows)):
        if not _advance(shared, case, room, gas, step, outcome.rows[step]):
            return
        outcome.solved_steps[0] = step + 1


@inner
def _solve_half(
    shared: Shared,
    case: Case,
    room: Room,
    gas: Carrying | None,
    row: int,
    half: int,
    past: State,
    state: State,
) -> bool:
    """Without the correction. With a carried gas, again until the gas and the flows agree."""
    step = row - HISTORY_ROWS + 1
    tolerances = shared.tolerances
    tolerance = tolerances.predictor if shared.is_corrected[step] else tolerances.final
    share = 1.0
    last_misfit = np.inf
    for turn in range(_GAS_PASSES):
        approach_factors(gas, share, room.tape.factors[step % len(room.tape.factors), half])
        solved = half_step(shared, case, room, row, half, past)
        if not _solve(shared.system, solved, tolerance, state if turn else past, state, room):
            return False
        misfit = try_gas(shared.system, gas, solved, past, state, row, half)
        if misfit < _GAS_TOLERANCE * tolerances.final:
            break
        # A much lighter gas takes so much more room that whole steps would swing.
        share /= 2 if misfit > 0.7 * last_misfit else 1
        last_misfit = misfit
    return True


@spliced
def _advance(
    shared: Shared, case: Case, room: Room, gas: Carrying | None, step: int, written: np.ndarray
) -> bool:
    system = shared.system
    row = HISTORY_ROWS - 1 + step
    trail = trail_after(room.tape, row)
    now = state_at(trail.rows, row)
    end = state_at(trail.rows, row + 1)
    rate_per_s = half_step_rate(shared.seconds, row)
    is_corrected = shared.is_corrected[step]

    if not _solve_half(shared, case, room, gas, row, FIRST_HALF, now, trail.middle):
        return False
    keep_gas(gas)
    if not _solve_half(shared, case, room, gas, row, SECOND_HALF, trail.middle, trail.predicted):
        return False
    second_half = half_step(shared, case, room, row, SECOND_HALF, trail.middle)

    if is_corrected:
        find_extra(shared, case, room, step)
        past = corrected_past_after(room.tape, row)
        _withhold(system.grid, room.extra, rate_per_s, trail.middle.end_density, past.end_density)
        corrected_half = half_step(shared, case, room, row, SECOND_HALF, past)
        is_solved = _solve(
            system, corrected_half, shared.tolerances.final, trail.predicted, end, room
        )
        is_corrected = is_solved and _is_credible(system, trail, end)
        if is_corrected:
            second_half = corrected_half
        elif not _solve(system, second_half, shared.tolerances.final, trail.predicted, end, room):
            return False
        try_gas(system, gas, second_half, trail.middle, end, row, SECOND_HALF)
    else:
        copy_state(end, trail.predicted)
    room.tape.is_corrected[step % len(room.tape.is_corrected)] = is_corrected

    finish_gas(system, gas, second_half, end, row + 1, step + 1)
    keep_gas(gas)
    record(system, second_half, end, written)
    imbalance = room.tape.imbalance[(row + 1) % len(room.tape.imbalance)]
    _finish_row(system.grid, second_half, end, imbalance, written)
    return True


@inner
def _solve(
    system: System, step: Step, tolerance: float, guess: State, state: State, room: Room
) -> bool:
    past = step.past
    copy_state(state, guess)
    for has_inertia in (True, False):
        flow = past.cell_flow if has_inertia else room.no_flow
        start = State(past.point_bar, past.end_bar, past.end_density, flow, *past[4:])
        is_solved = False
        for speedup in _SPEEDUPS:
            shorter = Step(
                start, step.rate_per_s * speedup, step.settings, step.on, step.leaks, step.factors
            )
            is_solved = solve_step(system, shorter, tolerance, past, state, room.tangent)
            if not is_solved:
                copy_state(state, past)
            elif speedup == 1:
                break
        if is_solved and not falls_below_air(system.grid.end_air_bar, past.end_bar, state.end_bar):
            break
    return is_solved


@spliced
def find_extra(shared: Shared, case: Case, room: Room, step: int) -> None:
    """Run the corrector on the prediction of this step, whose tangent is in `room`."""
    system = shared.system
    row = HISTORY_ROWS - 1 + step
    trail = trail_after(room.tape, row)
    view = room.activations.seen
    rate_per_s = half_step_rate(shared.seconds, row)
    set_signals(system.grid.coefficients, trail, shared.seconds, row, view.signals)
    set_features(system, shared.stations.end_share, trail.predicted, room.tangent, rate_per_s, view)
    correct(shared.layers, shared.stations, case.codes[step], room.activations, room.extra)


@streaming
def _withhold(
    grid: Grid, extra: np.ndarray, rate_per_s: float, middle: np.ndarray, past: np.ndarray
) -> None:
    """To store `extra` more is to have started with that much less."""
    cells = len(extra) // 2
    for side in range(2):
        for cell in range(cells):
            end = np.uint64(side * cells + cell)
            storing_m3_s = grid.coefficients[END_VOLUME_M3, cell] * rate_per_s
            wanted = middle[end] - extra[end] / storing_m3_s
            least = (1 - MOST_GIVEN_UP) * middle[end]
            past[end] = wanted if wanted > least else least


@inner
def _is_credible(system: System, trail: Trail, corrected: State) -> bool:
    """A correction that leads to a pressure which nothing could give is dropped."""
    if falls_below_air(system.grid.end_air_bar, trail.predicted.end_bar, corrected.end_bar):
        return False
    return not traps_more_than_any(system, trail.middle, trail.predicted, corrected)


@formula
def bulge(inlet_density: float, outlet_density: float) -> float:
    """Density along a long cell follows a square root, which holds more than a straight line."""
    return (inlet_density - outlet_density) ** 2 / (3 * (inlet_density + outlet_density))


@inner
def _finish_row(grid: Grid, step: Step, end: State, imbalance: np.ndarray, row: np.ndarray) -> None:
    cells = len(imbalance)
    linepack = row[offsets_in(grid, row).linepack :]
    for cell in range(cells):
        far = np.uint64(cells + cell)
        stored = stored_kg_s(grid, step, end, cell, cell) + stored_kg_s(grid, step, end, cell, far)
        imbalance[cell] = stored / 2
        held_more = bulge(end.end_density[cell], end.end_density[far])
        if len(end.gas):
            # Only the pressure's share of the difference follows a square root.
            own = end.end_density[cell] / end.gas[cell], end.end_density[far] / end.gas[far]
            held_more = bulge(own[0], own[1]) * (end.gas[cell] + end.gas[far]) / 2
        linepack[grid.lanes.pipe_of_cell[cell]] += (
            grid.coefficients[END_VOLUME_M3, cell] * held_more
        )
