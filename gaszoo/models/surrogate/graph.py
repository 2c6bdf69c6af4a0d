"""The paper's graph, in which every element is a node with a type and that type's features."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaszoo.intake.columns import slots_of
from gaszoo.models.surrogate.window import Window
from gaszoo.network.network import Network

# By type: the states that are forecast, and the commands.
TYPES = {
    "source": (("pressure",), ("set_pressure", "supply")),
    "user": (("pressure",), ("demand",)),
    "junction": (("pressure",), ()),
    "pipe": (("inflow", "outflow"), ()),
    "compressor": (("flow",), ("running", "set_outlet_pressure", "set_ratio")),
    "regulator": ((), ("open", "set_outlet_pressure", "set_flow")),
    "valve": ((), ("open",)),
}


class Graph(NamedTuple):
    """Graph nodes are in the order of TYPES. Short pipes and resistors are plain edges."""

    elements: np.ndarray  # each graph node's place among the network's nodes, then links
    counts: list[int]
    edges: Tensor  # [2, edges], both ways
    state_slots: np.ndarray
    command_slots: np.ndarray


@lru_cache(maxsize=8)
@torch.inference_mode(False)  # what a forecast caches must serve a later training
def graph_of(network: Network) -> Graph:
    kinds, ids = (np.r_[network.node[name], network.link[name]] for name in ("kind", "id"))
    groups = [np.flatnonzero(kinds == kind) for kind in TYPES]
    elements, number = np.concatenate(groups), slots_of(network).number
    place = np.full(len(kinds), -1)
    place[elements] = np.arange(len(elements))
    start, end, link = place[network.link_from], place[network.link_to], place[len(network.node) :]
    typed = link >= 0
    edges = np.hstack(
        [[start[typed], link[typed]], [link[typed], end[typed]], [start[~typed], end[~typed]]]
    )
    states, commands = (
        np.array([number[ids[e], name] for e in elements for name in TYPES[kinds[e]][part]], int)
        for part in range(2)
    )
    both_ways = torch.from_numpy(np.hstack([edges, edges[::-1]]))
    return Graph(elements, [len(group) for group in groups], both_ways, states, commands)


def graph_values(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """States [B, rows, n] as far as they are known, and the commands [B, H + T, n] behind them."""
    graph = graph_of(window.network)
    known = window.history if window.truth is None else np.hstack([window.history, window.truth])
    # A switch acts on the row after its own.
    on = np.hstack([window.on[:, :1], window.on[:, :-1]])
    commands = np.dstack([window.setpoints.reshape(*on.shape[:2], -1), on])
    return known[..., graph.state_slots], commands[..., graph.command_slots - known.shape[2]]
