"""`physics.elimination`, with all pivots that are independent of each other taken at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaszoo.engine.elimination import Plan


class Level(NamedTuple):
    points: Tensor
    entries: Tensor
    pivot: Tensor  # per entry, its place among `points`
    neighbour: Tensor
    first: Tensor  # per update, its two places among `entries`
    later: Tensor
    target: Tensor


def levels_of(plan: Plan, device: torch.device) -> list[Level]:
    point, start, neighbour, updates = (array.astype(np.int64) for array in plan[:4])
    degree, depth = np.diff(start), np.zeros(len(point), int)
    for k, at in enumerate(point):
        others = neighbour[start[k] : start[k + 1]]
        depth[others] = np.maximum(depth[others], depth[at] + 1)
    first_update, levels = np.r_[0, np.cumsum(degree * (degree - 1) // 2)], []
    # The plan is in order of depth, so each level is one stretch of it.
    edges = np.r_[0, np.flatnonzero(np.diff(depth[point])) + 1, len(point)]
    for low, high in pairwise(edges):
        entries, pivot = (
            np.arange(start[low], start[high]),
            np.repeat(np.arange(high - low), degree[low:high]),
        )
        count = start[low + 1 : high + 1][pivot] - entries - 1
        first = np.repeat(np.arange(len(entries)), count)
        later = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(count) - count, count)
        parts = (
            point[low:high],
            entries,
            pivot,
            neighbour[entries],
            first,
            later,
            updates[first_update[low] : first_update[high]],
        )
        levels.append(Level(*(torch.as_tensor(part, device=device) for part in parts)))
    return levels


def factor(levels: list[Level], coupling: Tensor, excess: Tensor) -> None:
    """In place: `excess` becomes the inverse pivots."""
    for points, entries, pivot, neighbour, first, later, target in levels:
        below, beside, own = (
            coupling[:, 2 * entries],
            coupling[:, 2 * entries + 1],
            excess[:, points],
        )
        excess[:, points] = inverse = 1 / own.index_add(1, pivot, below)
        down, up = below * inverse[:, pivot], beside * inverse[:, pivot]
        excess.index_add_(1, neighbour, up * own[:, pivot])
        coupling.index_add_(1, target, below[:, later] * up[:, first])
        coupling.index_add_(1, target ^ 1, beside[:, later] * down[:, first])


def substitute(levels: list[Level], coupling: Tensor, inverse: Tensor, x: Tensor) -> Tensor:
    """Differentiable in `x`."""
    for points, entries, pivot, neighbour, *_ in levels:
        share = x[:, points] * inverse[:, points]
        x = x.index_add(1, neighbour, coupling[:, 2 * entries] * share[:, pivot])
    for points, entries, pivot, neighbour, *_ in reversed(levels):
        total = x[:, points].index_add(1, pivot, coupling[:, 2 * entries + 1] * x[:, neighbour])
        x = x.index_copy(1, points, total * inverse[:, points])
    return x
