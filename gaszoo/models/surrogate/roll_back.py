"""The gradient of a rollout, by going back through its steps."""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.pipe import END_VOLUME_M3
from gaszoo.engine.adjoint import ByStep, clear, linearise_solution, pull_back
from gaszoo.engine.carried.factors import to_masses
from gaszoo.engine.grid import Grid
from gaszoo.engine.reduction import System
from gaszoo.engine.rows import offsets_in, pull_back_record
from gaszoo.engine.state import (
    Snapshot,
    State,
    Step,
    copy_into,
    copy_state,
    new_states,
    pull_back_load,
    set_all,
)
from gaszoo.engine.transient import pull_back_ramp
from gaszoo.jit import in_place_kernel, inner, pick, spliced, streaming
from gaszoo.models.surrogate.correction.corrector import (
    Activations,
    Layers,
    new_activations,
    pull_back_correction,
    transposed,
)
from gaszoo.models.surrogate.correction.features import ByTangent, pull_back_features
from gaszoo.models.surrogate.correction.signals import Trail, pull_back_signals
from gaszoo.models.surrogate.rollout import (
    FIRST_HALF,
    MOST_GIVEN_UP,
    SECOND_HALF,
    Case,
    Room,
    Shared,
    bulge,
    corrected_past_after,
    find_extra,
    half_step,
    half_step_rate,
    state_at,
    trail_after,
)
from gaszoo.models.surrogate.window import HISTORY_ROWS


class Gradient(NamedTuple):
    """By all that one case was given. It starts at zero."""

    setpoints: np.ndarray
    codes: np.ndarray
    history: Snapshot
    imbalance: np.ndarray
    coefficients: np.ndarray
    settings: np.ndarray  # of which the limits count
    layers: Layers


class BackRoom(NamedTuple):
    backward_layers: Layers
    solution: State  # a copy, since linearising changes a state's densities in their last digits
    by_trail: Trail
    by_stored: np.ndarray
    by_activations: Activations
    by_log_yielding: np.ndarray


def new_back_room(shared: Shared) -> BackRoom:
    system = shared.system
    cells = system.grid.cells
    rows = new_states(system, HISTORY_ROWS + 1)
    return BackRoom(
        backward_layers=transposed(shared.layers),
        solution=new_states(system),
        by_trail=Trail(rows, new_states(system), new_states(system), np.zeros(cells)),
        by_stored=np.zeros(2 * cells),
        by_activations=new_activations(shared.layers, shared.stations),
        by_log_yielding=np.zeros(cells),
    )


@in_place_kernel
def roll_back(
    shared: Shared, case: Case, room: Room, back: BackRoom, by_rows: np.ndarray, by: Gradient
) -> None:
    """`room` is the one that the case was rolled in, with every step on its tape."""
    for step in range(len(by_rows) - 1, -1, -1):
        _retreat(shared, case, room, back, step, by_rows[step], by)
    for row in range(HISTORY_ROWS):
        by_state = pick(back.by_trail.rows, row)
        pull_back_load(shared.system, pick(room.tape.rows, row), by_state, pick(by.history, row))
        clear(by_state)
    copy_into(by.imbalance, back.by_trail.imbalance)
    set_all(back.by_trail.imbalance, 0.0)


@spliced
def _retreat(
    shared: Shared,
    case: Case,
    room: Room,
    back: BackRoom,
    step: int,
    by_row: np.ndarray,
    by: Gradient,
) -> None:
    """One step of `roll`, in reverse."""
    system = shared.system
    row = HISTORY_ROWS - 1 + step
    trail = trail_after(room.tape, row)
    by_trail = back.by_trail
    end = state_at(trail.rows, row + 1)
    by_end = state_at(by_trail.rows, row + 1)
    is_corrected = room.tape.is_corrected[step]
    by_second_half = ByStep(by_trail.middle, by.settings, by.coefficients)

    past = corrected_past_after(room.tape, row) if is_corrected else trail.middle
    second_half = half_step(shared, case, room, row, SECOND_HALF, past)
    set_all(back.by_stored, 0.0)
    pull_back_record(system, end, by_row, by_end, back.by_stored, by.coefficients)
    _pull_back_finish(system.grid, second_half, end, by_row, back, by_end, by.coefficients)
    _linearise(system, second_half, end, room, back)
    pull_back(system, second_half, back.solution, room.tangent, by_end, by_second_half)

    if is_corrected:
        predicting = half_step(shared, case, room, row, SECOND_HALF, trail.middle)
        recall_correction(shared, case, room, back, step)
        _pull_back_extra(shared, room, back, step, by)
        pull_back(
            system, predicting, back.solution, room.tangent, by_trail.predicted, by_second_half
        )
    to_masses(system.grid, second_half.factors, by.settings)
    pull_back_ramp(
        case.setpoints[row + 1], 1.0, by.settings, by.setpoints[row], by.setpoints[row + 1]
    )

    first_half = half_step(shared, case, room, row, FIRST_HALF, state_at(trail.rows, row))
    by_first_half = ByStep(state_at(by_trail.rows, row), by.settings, by.coefficients)
    _linearise(system, first_half, trail.middle, room, back)
    pull_back(system, first_half, back.solution, room.tangent, by_trail.middle, by_first_half)
    to_masses(system.grid, first_half.factors, by.settings)
    pull_back_ramp(
        case.setpoints[row + 1], 0.5, by.settings, by.setpoints[row], by.setpoints[row + 1]
    )


@spliced
def recall_correction(shared: Shared, case: Case, room: Room, back: BackRoom, step: int) -> None:
    """Leave in `room` the tangent of a taped step's prediction, and the corrector's activations."""
    row = HISTORY_ROWS - 1 + step
    trail = trail_after(room.tape, row)
    predicting = half_step(shared, case, room, row, SECOND_HALF, trail.middle)
    _linearise(shared.system, predicting, trail.predicted, room, back)
    find_extra(shared, case, room, step)


@inner
def _linearise(system: System, step: Step, state: State, room: Room, back: BackRoom) -> None:
    copy_state(back.solution, state)
    linearise_solution(system, step, back.solution, room.tangent)


@streaming
def _pull_back_finish(
    grid: Grid,
    step: Step,
    end: State,
    by_row: np.ndarray,
    back: BackRoom,
    by_end: State,
    by_coefficients: np.ndarray,
) -> None:
    """Through the bulge of the line pack, and what each end stores."""
    cells = len(end.cell_flow)
    by_linepack = by_row[offsets_in(grid, by_row).linepack :]
    by_imbalance = back.by_trail.imbalance
    by_past = back.by_trail.middle.end_density
    for side in range(2):
        for cell in range(cells):
            here = np.uint64(side * cells + cell)
            own = end.end_density[here]
            other = end.end_density[np.uint64((1 - side) * cells + cell)]
            volume_m3 = grid.coefficients[END_VOLUME_M3, cell]
            by_held = by_linepack[grid.lanes.pipe_of_cell[cell]]
            bulge_slope = (2 * (own - other) / 3 - bulge(own, other)) / (own + other)
            by_gain = (back.by_stored[here] + by_imbalance[cell] / 2) * step.rate_per_s
            gain = own - step.past.end_density[here]
            by_end.end_density[here] += volume_m3 * (by_gain + by_held * bulge_slope)
            by_past[here] -= volume_m3 * by_gain
            by_coefficients[END_VOLUME_M3, cell] += by_gain * gain + by_held * bulge(own, other) / 2
    set_all(by_imbalance, 0.0)


@spliced
def _pull_back_extra(shared: Shared, room: Room, back: BackRoom, step: int, by: Gradient) -> None:
    """From the gradient by the corrected past, which is in the middle's place."""
    system = shared.system
    row = HISTORY_ROWS - 1 + step
    trail = trail_after(room.tape, row)
    rate_per_s = half_step_rate(shared.seconds, row)
    by_extra = back.by_stored
    view = room.activations.seen
    by_view = back.by_activations.seen
    _pull_back_withholding(
        system.grid,
        rate_per_s,
        trail.middle.end_density,
        corrected_past_after(room.tape, row).end_density,
        back.by_trail.middle.end_density,
        by_extra,
        by.coefficients,
    )
    pull_back_correction(
        back.backward_layers,
        shared.stations,
        room.activations,
        by_extra,
        back.by_activations,
        by.codes[step],
        by.layers,
    )
    by_tangent = ByTangent(back.by_trail.predicted, by.coefficients, back.by_log_yielding)
    pull_back_features(system, trail.predicted, room.tangent, rate_per_s, view, by_view, by_tangent)
    pull_back_signals(
        system.grid.coefficients,
        shared.seconds,
        row,
        view.signals,
        by_view.signals,
        back.by_trail,
        by.coefficients,
    )


@streaming
def _pull_back_withholding(
    grid: Grid,
    rate_per_s: float,
    middle: np.ndarray,
    past: np.ndarray,
    by_middle: np.ndarray,
    by_extra: np.ndarray,
    by_coefficients: np.ndarray,
) -> None:
    cells = len(past) // 2
    for side in range(2):
        for cell in range(cells):
            end = np.uint64(side * cells + cell)
            is_limited = past[end] <= (1 - MOST_GIVEN_UP) * middle[end]
            per_volume = (
                0.0 if is_limited else by_middle[end] / grid.coefficients[END_VOLUME_M3, cell]
            )
            by_extra[end] = -per_volume / rate_per_s
            by_coefficients[END_VOLUME_M3, cell] += per_volume * (middle[end] - past[end])
            by_middle[end] *= 1 - MOST_GIVEN_UP * is_limited
