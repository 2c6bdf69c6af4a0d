"""How much of the gate's output comes from history, and how much from commands (Eq. 14 and 15)."""

from collections.abc import Iterator

import numpy as np

from gaszoo.jit import in_place_kernel, pick
from gaszoo.models.surrogate.roll_back import new_back_room, recall_correction
from gaszoo.models.surrogate.rolling import Batch, roll_on_cores
from gaszoo.models.surrogate.rollout import new_room
from gaszoo.network.layout import layout_of

_recall_correction = in_place_kernel(recall_correction)


def gate_terms(batch: Batch) -> np.ndarray:
    """Sizes [2, T, nodes + links] of the history and command terms, for a batch's first case.

    The gate acts at the ends of cells. Other elements take the mean over their station.
    """
    network = batch.network
    stations = batch.shared.stations
    at_ends = np.stack(list(_terms_by_step(batch)), axis=1)[..., : len(stations.of_end)]
    nodes = _means(at_ends, stations.of_end, stations.total)[..., stations.of_node]
    links = (nodes[..., network.link_from] + nodes[..., network.link_to]) / 2
    pipes = layout_of(network).pipes
    pipe_of_end = np.tile(batch.shared.system.grid.lanes.pipe_of_cell, 2)
    links[..., pipes] = _means(at_ends, pipe_of_end, len(pipes))
    return np.concatenate([nodes, links], axis=-1)


def _terms_by_step(batch: Batch) -> Iterator[np.ndarray]:
    shared = batch.shared
    room = new_room(shared, batch.steps, batch.steps)
    roll_on_cores(batch._replace(cases=pick(batch.cases, slice(1))), [room])
    back = new_back_room(shared)
    for step, is_corrected in enumerate(shared.is_corrected):
        _recall_correction(shared, batch.case(0), room, back, step)
        activations = room.activations
        width = len(activations.opening)
        history = activations.encoded[:width]
        commands = activations.joined[:width] - history
        yield np.abs([history, commands]).sum(axis=1) * is_corrected


def _means(values: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    totals = np.apply_along_axis(lambda row: np.bincount(group, row, groups), -1, values)
    return totals / np.maximum(np.bincount(group, minlength=groups), 1)
