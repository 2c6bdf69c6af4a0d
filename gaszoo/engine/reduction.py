"""The network that is solved: nodes joined by short pipes and open valves are one point."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaszoo.engine.elimination import (
    Fill,
    Links,
    Plan,
    links_between,
    order_nodes,
    plan_elimination,
)
from gaszoo.engine.grid import Grid, pipes_by_lane
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# Keeps a point with no pipe at its last pressure when nothing else decides it.
ANCHOR_KG_S_PER_BAR = 1e-8


class Reduced(NamedTuple):
    point_of_node: np.ndarray
    plan: Plan
    anchor: np.ndarray  # per point, in kg/s per bar
    pipes: Links  # by lane
    equipment: Links
    valves: Links  # those that are shut at some time
    valve_device: np.ndarray


class System(NamedTuple):
    """All that a step needs to know of the network."""

    grid: Grid
    reduced: Reduced


def system_for(network: Network, grid: Grid, on: np.ndarray) -> System:
    """The system for runs whose switches are among `on` [..., devices]."""
    joints = on[..., layout_of(network).joints]
    is_merged = joints.all(axis=tuple(range(on.ndim - 1)))
    return System(grid, _reduced(network, is_merged.tobytes()))


@lru_cache(maxsize=16)
def _fill_of(network: Network) -> Fill:
    return order_nodes(network.link_from, network.link_to, len(network.node))


@lru_cache(maxsize=32)
def _reduced(network: Network, merged: bytes) -> Reduced:
    layout = layout_of(network)
    is_merged = np.frombuffer(merged, bool)
    joints = layout.devices[layout.joints]
    plan, point_of_node = plan_elimination(_fill_of(network), network.components(joints[is_merged]))

    def links_of(rows: np.ndarray, terminals: np.ndarray = layout.terminals[:0]) -> Links:
        from_node = np.concatenate([terminals, network.link_from[rows]])
        to_node = np.concatenate([terminals, network.link_to[rows]])
        return links_between(plan, point_of_node[from_node], point_of_node[to_node])

    pipes = links_of(layout.pipes[pipes_by_lane(network)])
    anchor = np.full(len(plan.start) - 1, ANCHOR_KG_S_PER_BAR)
    anchor[pipes.from_point] = 0.0
    anchor[pipes.to_point] = 0.0
    return Reduced(
        point_of_node,
        plan,
        anchor,
        pipes,
        links_of(layout.devices[: layout.joints.start], layout.terminals),
        links_of(joints[~is_merged]),
        (layout.joints.start + np.flatnonzero(~is_merged)).astype(np.uint32),
    )
