"""How a gradient takes the carried gas: it holds the temperature and the blend as they were."""

from typing import TYPE_CHECKING

import numpy as np

from gaszoo.engine.grid import Grid
from gaszoo.engine.state import factors_in
from gaszoo.models.surrogate.window import HISTORY_ROWS

if TYPE_CHECKING:
    from gaszoo.models.surrogate.rollout import Tape


def hold_temperature(grid: Grid, tape: "Tape") -> None:
    """Give each end of a whole tape the slope of gas at a fixed temperature, at the same density.

    A step's own slope is that of gas which keeps its heat of compression. That heat is gone within
    hours, and a gradient that kept it for ever would find too little change in line pack.
    """
    densities = tape.middles.end_density, tape.rows.end_density[HISTORY_ROWS:]
    for step, halves in enumerate(tape.factors if tape.factors.size else ()):
        for flat, density in zip(halves, densities, strict=True):
            factors = factors_in(grid, flat)
            own_density = (density[step] - factors.offset) / factors.scale
            np.add(factors.scale, factors.offset / own_density, out=factors.scale)
            factors.offset[:] = 0.0
