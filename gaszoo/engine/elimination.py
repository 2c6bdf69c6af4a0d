"""The sparse solve: planned once per network, then refactored without pivoting.

Every link adds to one node what it takes from another, so each column of the matrix sums to
what that node can store or exchange with the outside: its `excess`. Eliminating with the
excess in place of the diagonal (Grassmann, Taksar and Heyman) never subtracts, and so stays
accurate when an open valve conducts 1e15 times more than the pipe beside it stores.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu

from gaszoo.engine.jit import inner, kernel
from gaszoo.errors import InputError

MAX_UPDATES = 200_000_000


class Plan(NamedTuple):
    """Pivot `k` eliminates `point[k]`, whose remaining neighbours are `start[k]:start[k + 1]`.

    A matrix is stored as the negated off-diagonals `coupling[entry]`: column 0 lies in the
    neighbour's row and column 1 in the pivot's. `updates` lists, per pair of a pivot's
    neighbours, the flat place that their elimination adds to; its mirror is `place ^ 1`.
    """

    point: np.ndarray
    start: np.ndarray
    neighbour: np.ndarray
    updates: np.ndarray
    link_place: np.ndarray


def plan_elimination(link_from: np.ndarray, link_to: np.ndarray, points: int) -> Plan:
    # SuperLU orders by minimum degree and reveals the fill.
    edges = coo_array((np.ones(len(link_from)), (link_from, link_to)), shape=(points, points))
    adjacency = (edges + edges.T).tocsc()
    laplacian = diags_array(adjacency.sum(axis=0) + 1e-6) - adjacency
    factors = splu(
        laplacian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    lower = factors.L.tocoo()
    below = (lower.row > lower.col) & (lower.data != 0)
    rows, columns = lower.row[below].astype(np.int64), lower.col[below].astype(np.int64)
    degree = np.bincount(columns, minlength=points)
    if (degree * (degree - 1) // 2).sum() > MAX_UPDATES:
        raise InputError("the network is too densely meshed to solve")

    # Pivots of one level are independent, which lets the processor overlap their divisions.
    order = np.lexsort((degree, _levels(rows, columns, points)))
    rank = np.argsort(order)
    keys = np.sort(rank[columns] * points + rank[rows])
    start = np.concatenate([[0], np.cumsum(degree[order])])
    point = np.argsort(factors.perm_c)[order]
    source, target = rank[factors.perm_c[link_from]], rank[factors.perm_c[link_to]]
    entry = np.searchsorted(keys, np.minimum(source, target) * points + np.maximum(source, target))
    updates = 2 * np.searchsorted(keys, _pair_keys(start, keys % points, points))
    arrays = point, start, point[keys % points], updates, 2 * entry + (source > target)
    return Plan(*(array.astype(np.uint32) for array in arrays))


@kernel
def _levels(rows: np.ndarray, columns: np.ndarray, points: int) -> np.ndarray:
    level = np.zeros(points, np.int64)
    for e in range(len(rows)):
        level[rows[e]] = max(level[rows[e]], level[columns[e]] + 1)
    return level


def _pair_keys(start: np.ndarray, neighbour: np.ndarray, points: int) -> np.ndarray:
    later = np.repeat(start[1:], np.diff(start)) - np.arange(len(neighbour)) - 1
    first = np.repeat(np.arange(len(neighbour)), later)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)
    return neighbour[first] * points + neighbour[second]


@inner
def factor(plan: Plan, coupling: np.ndarray, excess: np.ndarray) -> None:
    """Factor in place. `coupling` is flat; `excess` becomes the inverse pivots."""
    point, start, neighbour, updates = plan.point, plan.start, plan.neighbour, plan.updates
    one, two = np.uint32(1), np.uint32(2)
    pair = np.uint32(0)
    for k in range(len(point)):
        first, stop, at = start[k], start[k + 1], point[k]
        own = excess[at]
        pivot = own
        for e in range(first, stop):
            pivot += coupling[two * e]
        inverse = 1.0 / pivot
        excess[at] = inverse
        for e in range(first, stop):
            down, up = coupling[two * e] * inverse, coupling[two * e + one] * inverse
            excess[neighbour[e]] += up * own
            for later in range(e + one, stop):
                coupling[updates[pair]] += coupling[two * later] * up
                coupling[updates[pair] ^ one] += coupling[two * later + one] * down
                pair += one


@inner
def substitute(
    plan: Plan, coupling: np.ndarray, inverse: np.ndarray, x: np.ndarray, transposed: bool
) -> None:
    """Turn the right-hand side `x` into the solution, given the output of `factor`."""
    point, start, neighbour = plan.point, plan.start, plan.neighbour
    two, down, up = np.uint32(2), np.uint32(transposed), np.uint32(not transposed)
    for k in range(len(point)):
        share = x[point[k]] * inverse[point[k]]
        for e in range(start[k], start[k + 1]):
            x[neighbour[e]] += coupling[two * e + down] * share
    for k in range(len(point) - 1, -1, -1):
        at = np.uint64(k)
        total = x[point[at]]
        for e in range(start[at], start[at + np.uint64(1)]):
            total += coupling[two * e + up] * x[neighbour[e]]
        x[point[at]] = total * inverse[point[at]]
