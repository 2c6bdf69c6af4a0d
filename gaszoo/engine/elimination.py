"""The sparse solve: planned once per network, then refactored without pivoting.

Every link adds to one point what it takes from another, so each column of the matrix sums to
what that point can store or exchange with the outside: its `excess`. Eliminating with the
excess in place of the diagonal (Grassmann, Taksar and Heyman) never subtracts, and so stays
accurate when an open valve conducts 1e20 times more than the point beside it stores.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu

from gaszoo.errors import InputError
from gaszoo.jit import inner, kernel

MAX_UPDATES = 1_000_000_000


class Fill(NamedTuple):
    """An order to eliminate nodes in, and the pairs of ranks that are neighbours by then."""

    rank: np.ndarray
    earlier: np.ndarray
    later: np.ndarray


class Plan(NamedTuple):
    """Points are numbered as they are eliminated. `start[k]:start[k + 1]` are point k's entries.

    A matrix is stored as its negated off-diagonals, two to an entry: what the pivot's pressure
    sends to the neighbour, then what the neighbour's sends to the pivot.
    """

    start: np.ndarray
    neighbour: np.ndarray


class Links(NamedTuple):
    """Links between points. `place` is where a from point's conductance goes in the matrix."""

    from_point: np.ndarray
    to_point: np.ndarray
    place: np.ndarray


def order_nodes(link_from: np.ndarray, link_to: np.ndarray, nodes: int) -> Fill:
    # SuperLU orders by minimum degree and reveals the fill.
    edges = coo_array((np.ones(len(link_from)), (link_from, link_to)), shape=(nodes, nodes))
    adjacency = (edges + edges.T).tocsc()
    laplacian = diags_array(adjacency.sum(axis=0) + 1e-9) - adjacency
    factors = splu(
        laplacian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    lower = factors.L.tocoo()
    is_below = (lower.row > lower.col) & (lower.data != 0)
    earlier = lower.col[is_below].astype(np.int64)
    degree = np.bincount(earlier)
    if (degree * (degree - 1) // 2).sum() > MAX_UPDATES:
        raise InputError("the network is too densely meshed to solve")
    return Fill(factors.perm_c.astype(np.int64), earlier, lower.row[is_below].astype(np.int64))


def plan_elimination(fill: Fill, group: np.ndarray) -> tuple[Plan, np.ndarray]:
    """The plan with each connected `group` of nodes as one point, and each node's point.

    A group takes the turn of its last node. That needs no fill but what its nodes had.
    """
    last_rank = np.zeros(group.max() + 1, np.int64)
    np.maximum.at(last_rank, group, fill.rank)
    points = len(last_rank)
    turn_of_rank = np.empty(len(group), np.int64)
    turn_of_rank[fill.rank] = _ranks(np.argsort(last_rank))[group]
    earlier, later = _distinct_pairs(turn_of_rank[fill.earlier], turn_of_rank[fill.later], points)

    # Pivots of one level are independent, which lets the processor overlap their divisions.
    degree = np.bincount(earlier, minlength=points)
    order = np.lexsort((degree, _levels(earlier, later, points)))
    point_of_turn = _ranks(order)
    _, neighbour = _distinct_pairs(point_of_turn[earlier], point_of_turn[later], points)
    start = np.concatenate([[0], np.cumsum(degree[order])])
    plan = Plan(start.astype(np.uint32), neighbour.astype(np.uint32))
    return plan, point_of_turn[turn_of_rank[fill.rank]].astype(np.uint32)


def _ranks(order: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return ranks


def _distinct_pairs(one: np.ndarray, other: np.ndarray, points: int) -> tuple[np.ndarray, ...]:
    """Sorted, each with its lower point first, and without a point paired with itself."""
    keys = np.sort((np.minimum(one, other) * points + np.maximum(one, other))[one != other])
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], points)


@kernel
def _levels(earlier: np.ndarray, later: np.ndarray, points: int) -> np.ndarray:
    level = np.zeros(points, np.int64)
    for pair in range(len(earlier)):
        level[later[pair]] = max(level[later[pair]], level[earlier[pair]] + 1)
    return level


def links_between(plan: Plan, from_point: np.ndarray, to_point: np.ndarray) -> Links:
    return Links(from_point, to_point, _places(plan, from_point, to_point))


@kernel
def _places(plan: Plan, from_point: np.ndarray, to_point: np.ndarray) -> np.ndarray:
    """A link within one point changes nothing, and goes to a spare entry after the others."""
    places = np.full(len(from_point), 2 * len(plan.neighbour), np.uint32)
    for link in range(len(places)):
        pivot = min(from_point[link], to_point[link])
        other = max(from_point[link], to_point[link])
        for entry in range(plan.start[pivot], plan.start[pivot + 1]):
            if plan.neighbour[entry] == other:
                places[link] = 2 * entry + (from_point[link] > to_point[link])
    return places


def matrix_size(plan: Plan) -> int:
    return 2 * len(plan.neighbour) + 2


@inner
def couple(coupling: np.ndarray, place: int, per_from: float, per_to: float) -> None:
    coupling[place] += per_from
    coupling[place ^ np.uint32(1)] += per_to


@inner
def factor(plan: Plan, coupling: np.ndarray, excess: np.ndarray) -> None:
    """Factor in place. `excess` becomes the inverse pivots."""
    one = np.uint64(1)
    two = np.uint64(2)
    for pivot in range(len(excess)):
        first = np.uint64(plan.start[pivot])
        stop = np.uint64(plan.start[pivot + 1])
        own_excess = excess[pivot]
        diagonal = own_excess
        for entry in range(first, stop):
            diagonal += coupling[two * entry]
        inverse = 1.0 / diagonal
        excess[pivot] = inverse
        for entry in range(first, stop):
            outward = coupling[two * entry] * inverse
            inward = coupling[two * entry + one] * inverse
            excess[plan.neighbour[entry]] += inward * own_excess
            target = np.uint64(plan.start[plan.neighbour[entry]])
            for later in range(entry + one, stop):
                while plan.neighbour[target] != plan.neighbour[later]:
                    target += one
                coupling[two * target] += coupling[two * later] * inward
                coupling[two * target + one] += coupling[two * later + one] * outward
                target += one


@inner
def substitute(
    plan: Plan, coupling: np.ndarray, inverse: np.ndarray, values: np.ndarray, transposed: bool
) -> None:
    """Turn the right-hand side `values` into the solution, given the output of `factor`."""
    one = np.uint64(1)
    two = np.uint64(2)
    outward = np.uint64(transposed)
    inward = one - outward
    for pivot in range(len(values)):
        share = values[pivot] * inverse[pivot]
        for entry in range(plan.start[pivot], plan.start[pivot + 1]):
            values[plan.neighbour[entry]] += coupling[two * entry + outward] * share
    for turn in range(len(values) - 1, -1, -1):
        point = np.uint64(turn)
        total = values[point]
        for entry in range(plan.start[point], plan.start[point + one]):
            total += coupling[two * entry + inward] * values[plan.neighbour[entry]]
        values[point] = total * inverse[point]
