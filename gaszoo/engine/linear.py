"""The linear solve of one Newton iteration.

Each pipe's cuts are eliminated layer by layer, which leaves one link between its two points.
The points are then solved by `elimination`, and the cuts follow back from them.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.engine import elimination
from gaszoo.engine.reduction import System
from gaszoo.jit import inner, streaming


class Field(NamedTuple):
    """A value at every point and every end. In a right-hand side, ends add to their points."""

    points: np.ndarray
    ends: np.ndarray


class Conductances(NamedTuple):
    """How the flow of each link follows the pressures at its two sides, in kg/s per bar."""

    per_from: np.ndarray
    per_to: np.ndarray


class Matrix(NamedTuple):
    cells: Conductances
    reach: Conductances  # of a pipe from its start to the far end of each cell
    excess: Field  # `factor` turns it into the inverse pivots
    coupling: np.ndarray


def new_field(system: System) -> Field:
    return Field(np.zeros(len(system.reduced.anchor)), np.zeros(2 * system.grid.cells))


def new_conductances(links: int) -> Conductances:
    return Conductances(np.zeros(links), np.zeros(links))


def new_matrix(system: System) -> Matrix:
    return Matrix(
        new_conductances(system.grid.cells),
        new_conductances(system.grid.cells),
        new_field(system),
        np.zeros(elimination.matrix_size(system.reduced.plan)),
    )


@inner
def factor(system: System, matrix: Matrix) -> None:
    """Factor in place. `coupling` and the points' excess already hold all but the pipes."""
    lanes = system.grid.lanes
    pipes = system.reduced.pipes
    cells = len(matrix.cells.per_from)
    from_excess = matrix.excess.ends[:cells]
    to_excess = matrix.excess.ends[cells:]
    _join_cells(lanes.layer_start, matrix.cells, matrix.reach, from_excess, to_excess)
    for lane in range(len(lanes.pipe)):
        last = lanes.last_cell[lane]
        elimination.couple(
            matrix.coupling,
            pipes.place[lane],
            matrix.reach.per_from[last],
            matrix.reach.per_to[last],
        )
        matrix.excess.points[pipes.from_point[lane]] += from_excess[lane]
        matrix.excess.points[pipes.to_point[lane]] += to_excess[last]
    elimination.factor(system.reduced.plan, matrix.coupling, matrix.excess.points)


@streaming
def _join_cells(
    layer_start: np.ndarray,
    cells: Conductances,
    reach: Conductances,
    from_excess: np.ndarray,
    to_excess: np.ndarray,
) -> None:
    """Eliminate the cut before each cell. Its inverse pivot replaces that cell's `from_excess`."""
    for layer in range(len(layer_start) - 1):
        first = layer_start[layer]
        width = layer_start[layer + 1] - first
        if layer == 0:
            for lane in range(width):
                reach.per_from[lane] = cells.per_from[lane]
                reach.per_to[lane] = cells.per_to[lane]
            continue
        first_before = layer_start[layer - 1]
        for lane in range(width):
            cell = first + lane
            before = first_before + lane
            cut_excess = to_excess[before] + from_excess[cell]
            inverse = 1 / (cut_excess + reach.per_to[before] + cells.per_from[cell])
            from_start = reach.per_from[before] * inverse
            from_far_end = cells.per_to[cell] * inverse
            reach.per_from[cell] = from_start * cells.per_from[cell]
            reach.per_to[cell] = from_far_end * reach.per_to[before]
            from_excess[lane] += from_start * cut_excess
            to_excess[cell] += from_far_end * cut_excess
            from_excess[cell] = inverse


@inner
def substitute(system: System, matrix: Matrix, values: Field, transposed: bool) -> None:
    """Turn the right-hand side `values` into the solution, given the output of `factor`."""
    lanes = system.grid.lanes
    pipes = system.reduced.pipes
    count = len(matrix.cells.per_from)
    at_from = values.ends[:count]
    at_to = values.ends[count:]
    inverse = matrix.excess.ends[:count]
    cells = _swapped(matrix.cells) if transposed else matrix.cells
    reach = _swapped(matrix.reach) if transposed else matrix.reach

    _pass_to_pipe_ends(lanes.layer_start, cells, reach, inverse, at_from, at_to)
    for lane in range(len(lanes.pipe)):
        values.points[pipes.from_point[lane]] += at_from[lane]
        values.points[pipes.to_point[lane]] += at_to[lanes.last_cell[lane]]
    elimination.substitute(
        system.reduced.plan, matrix.coupling, matrix.excess.points, values.points, transposed
    )
    spread_to_pipe_ends(system, values.points, values.ends)
    _follow_pipe_ends(lanes.layer_start, cells, reach, inverse, at_from, at_to)


@inner
def _swapped(conductances: Conductances) -> Conductances:
    return Conductances(conductances.per_to, conductances.per_from)


@inner
def spread_to_pipe_ends(system: System, at_points: np.ndarray, at_ends: np.ndarray) -> None:
    """Give both ends of each pipe the values of their points."""
    lanes = system.grid.lanes
    pipes = system.reduced.pipes
    at_to = at_ends[len(lanes.pipe_of_cell) :]
    for lane in range(len(lanes.pipe)):
        at_ends[lane] = at_points[pipes.from_point[lane]]
        at_to[lanes.last_cell[lane]] = at_points[pipes.to_point[lane]]


@streaming
def _pass_to_pipe_ends(
    layer_start: np.ndarray,
    cells: Conductances,
    reach: Conductances,
    inverse: np.ndarray,
    at_from: np.ndarray,
    at_to: np.ndarray,
) -> None:
    for layer in range(1, len(layer_start) - 1):
        first = layer_start[layer]
        first_before = layer_start[layer - 1]
        for lane in range(layer_start[layer + 1] - first):
            cell = first + lane
            before = first_before + lane
            share = (at_to[before] + at_from[cell]) * inverse[cell]
            at_from[lane] += reach.per_to[before] * share
            at_to[cell] += cells.per_from[cell] * share
            at_from[cell] = share


@streaming
def _follow_pipe_ends(
    layer_start: np.ndarray,
    cells: Conductances,
    reach: Conductances,
    inverse: np.ndarray,
    at_from: np.ndarray,
    at_to: np.ndarray,
) -> None:
    for layer in range(len(layer_start) - 2, 0, -1):
        first = layer_start[layer]
        first_before = layer_start[layer - 1]
        for lane in range(layer_start[layer + 1] - first):
            cell = first + lane
            before = first_before + lane
            arriving = reach.per_from[before] * at_from[lane] + cells.per_to[cell] * at_to[cell]
            at_cut = at_from[cell] + arriving * inverse[cell]
            at_from[cell] = at_cut
            at_to[before] = at_cut
