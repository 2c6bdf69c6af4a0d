"""The flows through valves and short pipes, which the solve has merged away.

They follow from what the other elements leave over at each node. Round a loop, gas divides as if
each had the same resistance.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaszoo.elements.leak import escape
from gaszoo.engine import elimination
from gaszoo.engine.elimination import Links, Plan
from gaszoo.engine.state import set_all
from gaszoo.jit import in_place_kernel, inner
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# Takes up the rounding in the balance of each group of joined nodes.
_LEAK = 1e-13


class Joints(NamedTuple):
    plan: Plan
    links: Links
    first_device: int
    first_slot: int  # of their flows, in a row of states
    # Every other flow in a row of states, once for each node that it touches.
    feed_slot: np.ndarray
    feed_point: np.ndarray
    feed_sign: np.ndarray
    point_of_node: np.ndarray
    air_bar: np.ndarray


class JointRoom(NamedTuple):
    is_open: np.ndarray  # as last factored; -1 before that
    coupling: np.ndarray
    inverse: np.ndarray
    potential: np.ndarray


@lru_cache(maxsize=16)
def joints_of(network: Network) -> Joints:
    layout = layout_of(network)
    rows = layout.devices[layout.joints]
    nodes = len(network.node)
    fill = elimination.order_nodes(network.link_from[rows], network.link_to[rows], nodes)
    plan, point = elimination.plan_elimination(fill, np.arange(nodes))

    slots = np.arange(layout.states)
    others = layout.devices[: layout.joints.start]
    other_slots = slots[layout.device_flow][: layout.joints.start]
    feeds = (
        (slots[layout.inflow], network.link_from[layout.pipes], -1.0),
        (slots[layout.outflow], network.link_to[layout.pipes], 1.0),
        (other_slots, network.link_from[others], -1.0),
        (other_slots, network.link_to[others], 1.0),
        (slots[layout.terminal_flow], layout.terminals, 1.0),
        (slots[layout.fuel], layout.fuel_nodes, -1.0),
    )
    return Joints(
        plan,
        elimination.links_between(
            plan, point[network.link_from[rows]], point[network.link_to[rows]]
        ),
        layout.joints.start,
        layout.device_flow.start + layout.joints.start,
        np.concatenate([slot for slot, _, _ in feeds]).astype(np.uint32),
        np.concatenate([point[node] for _, node, _ in feeds]),
        np.concatenate([np.full(len(slot), sign) for slot, _, sign in feeds]),
        point,
        np.array(network.air_bar),
    )


def new_joint_room(joints: Joints) -> JointRoom:
    points = len(joints.plan.start) - 1
    return JointRoom(
        np.full(len(joints.links.place), -1.0),
        np.zeros(elimination.matrix_size(joints.plan)),
        np.ones(points),
        np.zeros(points),
    )


def fill_joint_flows(network: Network, on: np.ndarray, leaks: np.ndarray, rows: np.ndarray) -> None:
    """Complete `rows` [rows, S], each of which was reached under its row of `on` and `leaks`."""
    joints = joints_of(network)
    _fill_rows(
        joints, np.ascontiguousarray(on), np.ascontiguousarray(leaks), rows, new_joint_room(joints)
    )


def pull_back_joint_flows(network: Network, on: np.ndarray, by_rows: np.ndarray) -> None:
    """Add the gradient by the joints' flows to that by the flows which they follow from."""
    joints = joints_of(network)
    _pull_back_rows(joints, np.ascontiguousarray(on), by_rows, new_joint_room(joints))


@in_place_kernel
def _fill_rows(
    joints: Joints, on: np.ndarray, leaks: np.ndarray, rows: np.ndarray, room: JointRoom
) -> None:
    for row in range(len(rows)):
        fill_row(joints, on[row], leaks[row], rows[row], room)


@inner
def fill_row(
    joints: Joints, on: np.ndarray, leaks: np.ndarray, row: np.ndarray, room: JointRoom
) -> None:
    potential = room.potential
    set_all(potential, 0.0)
    for feed in range(len(joints.feed_slot)):
        potential[joints.feed_point[feed]] += joints.feed_sign[feed] * row[joints.feed_slot[feed]]
    for node in range(len(leaks)):
        lost = escape(leaks[node], row[node], joints.air_bar[node])
        potential[joints.point_of_node[node]] -= lost.kg_s
    _refactor(joints, on, room)
    elimination.substitute(joints.plan, room.coupling, room.inverse, potential, False)
    flows = row[joints.first_slot :]
    for joint in range(len(room.is_open)):
        drop = potential[joints.links.from_point[joint]] - potential[joints.links.to_point[joint]]
        flows[joint] = room.is_open[joint] * drop


@in_place_kernel
def _pull_back_rows(joints: Joints, on: np.ndarray, by_rows: np.ndarray, room: JointRoom) -> None:
    potential = room.potential
    for row in range(len(by_rows)):
        _refactor(joints, on[row], room)
        set_all(potential, 0.0)
        for joint in range(len(room.is_open)):
            by_drop = room.is_open[joint] * by_rows[row, joints.first_slot + joint]
            potential[joints.links.from_point[joint]] += by_drop
            potential[joints.links.to_point[joint]] -= by_drop
        elimination.substitute(joints.plan, room.coupling, room.inverse, potential, False)
        for feed in range(len(joints.feed_slot)):
            by_feed = joints.feed_sign[feed] * potential[joints.feed_point[feed]]
            by_rows[row, joints.feed_slot[feed]] += by_feed


@inner
def _refactor(joints: Joints, on: np.ndarray, room: JointRoom) -> None:
    now_open = on[joints.first_device :]
    moved = 0
    for joint in range(len(room.is_open)):
        moved += room.is_open[joint] != now_open[joint]
        room.is_open[joint] = now_open[joint]
    if moved == 0:
        return
    set_all(room.coupling, 0.0)
    set_all(room.inverse, _LEAK)
    for joint in range(len(room.is_open)):
        conductance = room.is_open[joint]
        elimination.couple(room.coupling, joints.links.place[joint], conductance, conductance)
    elimination.factor(joints.plan, room.coupling, room.inverse)
