"""Serving users in order of priority through links of limited capacity, scenario by scenario.

Each user in turn draws along shortest paths with room left, which may reroute but never reduces
what earlier users got. Users of one priority behind one bottleneck get the same share of their
demand.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.elements.kind import FLOW
from gaszoo.jit import inner, kernel
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_UNLIMITED = 1e7
_ALL = 1 - 1e-9


class Arcs(NamedTuple):
    """Arc 2 k runs along link k, and arc 2 k + 1 against it. `order` groups them by their head."""

    first: np.ndarray
    order: np.ndarray
    tail: np.ndarray
    capacity_kg_s: np.ndarray
    supply_kg_s: np.ndarray  # per node


def arcs_of(network: Network, commands: Commands, out: np.ndarray) -> Arcs:
    """`out` marks the nodes, then links, that are out of service."""
    layout, link, nodes = layout_of(network), network.link, len(network.node)
    capacity = np.nan_to_num(link["capacity_kg_s"], nan=_UNLIMITED)[:, None].repeat(2, axis=1)
    on, kind = np.ones(len(link), bool), link["kind"]
    on[layout.devices] = commands.on[0]
    bypassed = (kind == "compressor") & ~on & (link["bypass"] != 0)
    capacity[np.isin(kind, ["compressor", "regulator"]) & ~bypassed, 1] = 0.0
    capacity[(~on & ~bypassed) | out[nodes:]] = 0.0
    supply, sources = np.zeros(nodes), layout.terminals[layout.sources]
    most = np.fmin(
        network.node["max_supply_kg_s"][sources], commands.setpoints[0, layout.sources, FLOW]
    )
    supply[sources] = np.nan_to_num(most, nan=_UNLIMITED).clip(0) * ~out[sources]
    ends = np.column_stack([network.link_from, network.link_to]).astype(int)
    order = np.argsort(ends[:, ::-1].ravel(), kind="stable")
    first = np.searchsorted(ends[:, ::-1].ravel()[order], np.arange(nodes + 1))
    return Arcs(first, order, ends.ravel(), capacity.ravel(), supply)


@inner
def _draw(
    arcs: Arcs,
    room: np.ndarray,
    stock: np.ndarray,
    user: int,
    wanted: float,
    queue: np.ndarray,
    via: np.ndarray,
) -> float:
    """Bring up to `wanted` to a node from the nearest nodes with `stock`. `via` is -2 when idle."""
    got = 0.0
    while wanted - got > 1e-12 * wanted:
        queue[0], via[user], count, at, found = user, -1, 1, 0, -1
        while at < count and found < 0:
            node, at = queue[at], at + 1
            if stock[node] > 0:
                found = node
            for k in range(arcs.first[node], arcs.first[node + 1]):
                arc = arcs.order[k]
                if room[arc] > 0 and via[arcs.tail[arc]] == -2:
                    via[arcs.tail[arc]], queue[count], count = arc, arcs.tail[arc], count + 1
        if found >= 0:
            amount, node = min(wanted - got, stock[found]), found
            while node != user:
                amount, node = min(amount, room[via[node]]), arcs.tail[via[node] ^ 1]
            stock[found], got, node = stock[found] - amount, got + amount, found
            while node != user:
                room[via[node]] -= amount
                room[via[node] ^ 1] += amount
                node = arcs.tail[via[node] ^ 1]
        for k in range(count):
            via[queue[k]] = -2
        if found < 0:
            break
    return got


@inner
def _mark_reachable(
    arcs: Arcs, room: np.ndarray, stock: np.ndarray, queue: np.ndarray, reachable: np.ndarray
) -> None:
    """The nodes to which more gas could still be brought."""
    count = 0
    for node in range(len(stock)):
        reachable[node] = stock[node] > 0
        if reachable[node]:
            queue[count] = node
            count += 1
    at = 0
    while at < count:
        for k in range(arcs.first[queue[at]], arcs.first[queue[at] + 1]):
            inward = arcs.order[k]
            beyond = arcs.tail[inward]
            if room[inward ^ 1] > 0 and not reachable[beyond]:
                reachable[beyond] = True
                queue[count] = beyond
                count += 1
        at += 1


@inner
def _share_out(
    arcs: Arcs,
    room: np.ndarray,
    stock: np.ndarray,
    users: np.ndarray,
    demand: np.ndarray,
    supplied: np.ndarray,
    queue: np.ndarray,
    via: np.ndarray,
) -> None:
    """Serve the nodes `users`, of one priority, with the smallest share as large as can be.

    A group is offered equal shares of all that it can get. If some cannot get theirs, they lie
    behind a tighter bottleneck, and are served first as a group of their own.
    """
    groups = [np.arange(len(users))]
    while groups:
        group = groups.pop()
        room_before = room.copy()
        stock_before = stock.copy()
        for u in group:
            supplied[u] = _draw(arcs, room, stock, users[u], demand[u], queue, via)
        wanted = demand[group].sum()
        got = supplied[group].sum()
        if len(group) == 1 or got >= _ALL * wanted:
            continue
        room[:] = room_before
        stock[:] = stock_before
        for u in group:
            supplied[u] = _draw(arcs, room, stock, users[u], demand[u] * got / wanted, queue, via)
        if supplied[group].sum() >= _ALL * got:
            continue
        reachable = np.empty(len(stock), np.bool_)
        _mark_reachable(arcs, room, stock, queue, reachable)
        has_room = reachable[users[group]]
        if has_room.any() and not has_room.all():
            room[:] = room_before
            stock[:] = stock_before
            groups.append(group[has_room])
            groups.append(group[~has_room])


@kernel
def allocate(
    arcs: Arcs, users: np.ndarray, first_of_rank: np.ndarray, demand_kg_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per scenario, what each user is supplied, and each link's flow.

    Args:
        arcs: The network.
        users: Their nodes, in order of priority.
        first_of_rank: Where each priority starts in `users`, and then their number.
        demand_kg_s: [scenarios, users].
    """
    supplied = np.zeros_like(demand_kg_s)
    flows = np.empty((len(demand_kg_s), len(arcs.tail) // 2))
    queue = np.empty(len(arcs.supply_kg_s), np.int64)
    via = np.full(len(arcs.supply_kg_s), -2)
    for s in range(len(demand_kg_s)):
        room = arcs.capacity_kg_s.copy()
        stock = arcs.supply_kg_s.copy()
        for rank in range(len(first_of_rank) - 1):
            equal = slice(first_of_rank[rank], first_of_rank[rank + 1])
            demand = demand_kg_s[s, equal]
            _share_out(arcs, room, stock, users[equal], demand, supplied[s, equal], queue, via)
        for k in range(flows.shape[1]):
            flows[s, k] = abs(arcs.capacity_kg_s[2 * k] - room[2 * k])
    return supplied, flows


def linepack_owners(network: Network, users: np.ndarray, flow_kg_s: np.ndarray) -> np.ndarray:
    """Per pipe, which of the nodes `users` draws on its line pack: the nearest to its outlet.

    `flow_kg_s` is each pipe's normal flow. A pipe that no user is joined to gets -1.
    """
    pipes, nodes = layout_of(network).pipes, len(network.node)
    outlet = np.where(flow_kg_s >= 0, network.link_to[pipes], network.link_from[pipes])
    km = np.fmax(network.link["length_km"], 1e-3)
    graph = coo_array((km, (network.link_from, network.link_to)), shape=(nodes, nodes))
    nearest = dijkstra(graph, False, users, return_predecessors=True, min_only=True)[2]
    return pd.Index(users).get_indexer(nearest[outlet])
