"""How pressure should change along each pipe, given the flows that were measured at its ends."""

import numpy as np

from gaszoo.engine.grid import Grid
from gaszoo.engine.rows import offsets_in
from gaszoo.engine.start import squared_rise_per_cell
from gaszoo.jit import in_place_kernel


def squared_rises(grid: Grid, row: np.ndarray) -> np.ndarray:
    """[3, pipes] in bar squared: if all along it were as at its inlet, its middle, its outlet."""
    rises = np.empty((3, len(grid.lanes.pipe)))
    _fill(grid, np.ascontiguousarray(row), rises)
    return rises


@in_place_kernel
def _fill(grid: Grid, row: np.ndarray, rises: np.ndarray) -> None:
    lanes = grid.lanes
    cells = len(lanes.pipe_of_cell)
    offsets = offsets_in(grid, row)
    for lane in range(len(lanes.pipe)):
        pipe = lanes.pipe[lane]
        from_bar = row[lanes.end_place[lane]]
        to_bar = row[lanes.end_place[cells + lanes.last_cell[lane]]]
        for place in range(3):
            along = place / 2
            bar = from_bar + along * (to_bar - from_bar)
            flow = (1 - along) * row[offsets.inflow + pipe] + along * row[offsets.outflow + pipe]
            rises[place, pipe] = lanes.cell_count[lane] * squared_rise_per_cell(
                grid, lane, bar, flow, 1.0
            )
