"""Sensitivities of a solved step, from the factors that its last Newton iteration left."""

import numpy as np

from gaszoo.engine.elimination import substitute
from gaszoo.engine.grid import Grid
from gaszoo.engine.jit import inner
from gaszoo.engine.newton import Tangent


@inner
def pull_back(grid: Grid, tangent: Tangent, by_p: np.ndarray, by_q: np.ndarray) -> None:
    """One transposed solve, in place.

    A gradient by pressure becomes that by gas supplied at each point, and a gradient by flow
    becomes, on the cells, that by flow forced through each cell.
    """
    links = len(grid.link_from)
    for e in range(links):
        by_p[grid.link_from[e]] += tangent.a[e] * by_q[e]
        by_p[grid.link_to[e]] -= tangent.b[e] * by_q[e]
    for t, point in enumerate(grid.equipment.terminal_point):
        by_p[point] -= tangent.b[links + t] * by_q[links + t]
    substitute(grid.plan, tangent.coupling, tangent.inverse_pivot, by_p, True)
    for c in range(len(grid.pipes.of_cell)):
        by_q[c] += by_p[grid.link_to[c]] - by_p[grid.link_from[c]]


@inner
def mobility(grid: Grid, tangent: Tangent, rate: float) -> np.ndarray:
    """Per point, 1 where gas that arrives everywhere must stay, and 0 where a control takes it."""
    change = grid.volume_m3 * rate
    substitute(grid.plan, tangent.coupling, tangent.inverse_pivot, change, False)
    for i in range(len(change)):
        change[i] *= tangent.rho_slope[i]
    return change
