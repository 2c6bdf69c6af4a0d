"""Carrying anything that a kilogram of gas holds through pipes, as parcels that never smear.

Each pipe is a double-ended queue of parcels. A node mixes what arrives in a step, and sends that
on. Masses moved are ordered as flows are in a row of states, without the line pack.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu

from gaszoo.engine.jit import inner, kernel
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

_PARCELS_PER_KM, _FEWEST_PARCELS, _MOST_PARCELS = 6, 32, 4096


class Routes(NamedTuple):
    """The ends of links, grouped by their node."""

    first_end: np.ndarray  # one more than there are nodes
    moved: np.ndarray  # the end's place among the masses moved
    side: np.ndarray  # 0 at the link's from, 1 at its to
    pipe: np.ndarray  # -1 for a device
    twin: np.ndarray  # the link's other end
    node: np.ndarray
    source: np.ndarray  # per node, -1 for others
    first_terminal: int  # among the masses moved


class Parcels(NamedTuple):
    first: np.ndarray  # per pipe, where its ring starts; one more than there are pipes
    head: np.ndarray  # the parcel at the pipe's from end
    held: np.ndarray  # how many parcels
    content_kg: np.ndarray
    mass_kg: np.ndarray
    values: np.ndarray  # [parcels, tracers]
    at_nodes: np.ndarray  # [nodes, tracers]


@lru_cache(maxsize=16)
def routes_of(network: Network) -> Routes:
    layout, nodes = layout_of(network), len(network.node)
    links, pipes = np.r_[layout.pipes, layout.devices], len(layout.pipes)
    node = np.column_stack([network.link_from[links], network.link_to[links]]).ravel().astype(int)
    link, side = np.divmod(np.arange(len(node)), 2)
    order = np.argsort(node, kind="stable")
    moved = np.where(link < pipes, link + side * pipes, link + pipes)
    source = np.full(nodes, -1)
    source[layout.terminals[layout.sources]] = np.arange(layout.sources.stop)
    return Routes(
        np.searchsorted(node[order], np.arange(nodes + 1)),
        moved[order],
        side[order],
        np.where(link < pipes, link, -1)[order],
        np.argsort(order)[order ^ 1],
        node[order],
        source,
        pipes + len(links),
    )


def flows_in(network: Network, states: np.ndarray) -> np.ndarray:
    layout = layout_of(network)
    parts = (
        states[..., layout.inflow.start : layout.outflow.stop],
        states[..., layout.device_flow.start :],
    )
    return np.concatenate(parts, axis=-1)


def steady_parcels(
    network: Network, state: np.ndarray, entering: np.ndarray, content_kg: np.ndarray
) -> Parcels:
    """As if this state's flows had always carried `entering` [sources, tracers].

    Gas at rest is like its nearest neighbour's.
    """
    layout, routes, flows = layout_of(network), routes_of(network), flows_in(network, state)
    faint, sources = 1e-9 * (np.abs(flows).max() + 1), layout.terminals[layout.sources]
    arriving = np.maximum(flows[routes.moved] * (2 * routes.side - 1), 0) + faint
    feeds = coo_array(
        (arriving, (routes.node, routes.node[routes.twin])), shape=(len(network.node),) * 2
    )
    injected = np.full(len(network.node), 1e-6 * faint)
    injected[sources] = np.maximum(state[layout.terminal_flow][layout.sources], 0) + faint
    supplied = np.outer(injected, entering.mean(axis=0))
    supplied[sources] = injected[sources, None] * entering
    at_nodes = splu((diags_array(feeds.sum(axis=1) + injected) - feeds).tocsc()).solve(supplied)

    room = np.clip(
        network.link["length_km"][layout.pipes] * _PARCELS_PER_KM, _FEWEST_PARCELS, _MOST_PARCELS
    )
    first = np.r_[0, np.cumsum(room.astype(int))]
    forward = state[layout.inflow] + state[layout.outflow] >= 0
    upstream = np.where(forward, network.link_from[layout.pipes], network.link_to[layout.pipes])
    mass_kg, values = np.empty(first[-1]), np.empty((first[-1], entering.shape[1]))
    mass_kg[first[:-1]], values[first[:-1]] = content_kg, at_nodes[upstream]
    head, count = np.zeros(len(room), int), np.ones(len(room), int)
    return Parcels(
        first, head, count, content_kg.copy(), mass_kg, values, np.ascontiguousarray(at_nodes)
    )


@inner
def parcel_at(parcels: Parcels, pipe: int, rank: int) -> int:
    place, room = parcels.head[pipe] + rank, parcels.first[pipe + 1] - parcels.first[pipe]
    return parcels.first[pipe] + (place - room if place >= room else place)


@inner
def _take(parcels: Parcels, pipe: int, side: int, kg: float, total: np.ndarray, peek: bool) -> None:
    """Add `kg` from one end of a pipe to `total`. The last parcel stays, if only as a memory."""
    room = parcels.first[pipe + 1] - parcels.first[pipe]
    while True:
        at = parcel_at(parcels, pipe, side * (parcels.held[pipe] - 1))
        is_last = peek or parcels.held[pipe] == 1 or parcels.mass_kg[at] > kg
        taken = kg if is_last else parcels.mass_kg[at]
        for k in range(len(total)):
            total[k] += taken * parcels.values[at, k]
        if peek:
            return
        parcels.content_kg[pipe] -= min(taken, parcels.mass_kg[at])
        if is_last:
            parcels.mass_kg[at] = max(parcels.mass_kg[at] - taken, 0.0)
            return
        kg -= taken
        parcels.held[pipe] -= 1
        parcels.head[pipe] = (parcels.head[pipe] + 1 - side) % room


@inner
def _give(parcels: Parcels, pipe: int, side: int, kg: float, node: int) -> None:
    room, count = parcels.first[pipe + 1] - parcels.first[pipe], parcels.held[pipe]
    at = parcel_at(parcels, pipe, side * (count - 1))
    # A small parcel is topped up, which bounds their number.
    if parcels.mass_kg[at] * room > 2 * parcels.content_kg[pipe] and count < room:
        parcels.head[pipe] = (parcels.head[pipe] + (room - 1) * (1 - side)) % room
        parcels.held[pipe] += 1
        at = parcel_at(parcels, pipe, side * count)
        parcels.mass_kg[at] = 0.0
        for k in range(parcels.values.shape[1]):
            parcels.values[at, k] = 0.0
    parcels.mass_kg[at] += kg
    parcels.content_kg[pipe] += kg
    share = kg / parcels.mass_kg[at]
    for k in range(parcels.values.shape[1]):
        parcels.values[at, k] += share * (parcels.at_nodes[node, k] - parcels.values[at, k])


@inner
def advance(
    routes: Routes,
    parcels: Parcels,
    moved: np.ndarray,
    entering: np.ndarray,
    readings: np.ndarray,
    trust: np.ndarray,
    peek: bool,
) -> None:
    """One step, upstream nodes first. With `peek` nothing moves, and nodes mix what is arriving.

    A node with a reading moves each tracer towards it by that tracer's `trust`.
    """
    nodes, values = len(routes.source), parcels.at_nodes
    waiting, order = np.zeros(nodes, np.int64), np.empty(nodes, np.int64)
    awaited, total = np.zeros(len(routes.node), np.bool_), np.empty(values.shape[1])
    for e in range(len(routes.node)):
        kg, pipe = moved[routes.moved[e]] * (2 * routes.side[e] - 1), routes.pipe[e]
        if kg > 0 and (pipe < 0 or (not peek and kg > parcels.content_kg[pipe])):
            awaited[routes.twin[e]] = True
            waiting[routes.node[e]] += 1
    queued = 0
    for i in range(nodes):
        if waiting[i] == 0:
            order[queued], queued = i, queued + 1
    stalled = 0
    for done in range(nodes):
        if done == queued:
            # Gas that circles within one step: break in anywhere, with the last step's values.
            while waiting[stalled] <= 0:
                stalled += 1
            order[queued], queued, waiting[stalled] = stalled, queued + 1, 0
        i, arrived = order[done], 0.0
        total[:] = 0.0
        for e in range(routes.first_end[i], routes.first_end[i + 1]):
            kg = moved[routes.moved[e]] * (2 * routes.side[e] - 1)
            if kg > 0:
                arrived += kg
                if routes.pipe[e] >= 0:
                    _take(parcels, routes.pipe[e], routes.side[e], kg, total, peek)
                else:
                    for k in range(len(total)):
                        total[k] += kg * values[routes.node[routes.twin[e]], k]
        if routes.source[i] >= 0:
            kg = max(moved[routes.first_terminal + routes.source[i]], 0.0)
            arrived += kg
            for k in range(len(total)):
                total[k] += kg * entering[routes.source[i], k]
        for k in range(len(total) if arrived > 1e-7 else 0):
            values[i, k] = total[k] / arrived
        for k in range(0 if math.isnan(readings[i]) else len(trust)):
            values[i, k] += trust[k] * (readings[i] - values[i, k])
        for e in range(routes.first_end[i], routes.first_end[i + 1]):
            kg, other = (
                moved[routes.moved[e]] * (1 - 2 * routes.side[e]),
                routes.node[routes.twin[e]],
            )
            if kg > 0 and routes.pipe[e] >= 0 and not peek:
                _give(parcels, routes.pipe[e], routes.side[e], kg, i)
            if awaited[e]:
                waiting[other] -= 1
                if waiting[other] == 0:
                    order[queued], queued = other, queued + 1


@inner
def blend(before: np.ndarray, after: np.ndarray, share: float, out: np.ndarray) -> None:
    start, end, between = before.ravel(), after.ravel(), out.ravel()
    for i in range(len(between)):
        between[i] = start[i] + share * (end[i] - start[i])


@kernel
def carry(
    routes: Routes,
    parcels: Parcels,
    step_s: float,
    substeps: int,
    flows: np.ndarray,
    linepack_kg: np.ndarray,
    entering: np.ndarray,
    readings: np.ndarray,
    trust: np.ndarray,
) -> np.ndarray:
    """Values [rows, nodes, tracers], along flows that are known only at evenly spaced rows."""
    pipes, length_s = len(parcels.head), step_s / substeps
    values = np.empty((len(flows), *parcels.at_nodes.shape))
    moved, source, read = flows[0].copy(), entering[0].copy(), readings[0].copy()
    blend(parcels.at_nodes, parcels.at_nodes, 0.0, values[0])
    for row in range(1, len(flows)):
        before, after = flows[row - 1], flows[row]
        for sub in range(substeps + 1):
            peek, share = sub == substeps, min((sub + 0.5) / substeps, 1.0)
            blend(before, after, share, moved)
            blend(entering[row - 1], entering[row], share, source)
            blend(readings[row - 1], readings[row], share, read)
            for j in range(0 if peek else pipes):
                # Flows between rows are a guess, which must not change what the pipe holds.
                gained = (linepack_kg[row, j] - linepack_kg[row - 1, j]) / step_s
                missed = gained - (before[j] + after[j] - before[pipes + j] - after[pipes + j]) / 2
                through = abs(moved[j]) + abs(moved[pipes + j]) + 1e-12
                at_inlet = missed * abs(moved[j]) / through
                moved[j], moved[pipes + j] = (
                    moved[j] + at_inlet,
                    moved[pipes + j] + at_inlet - missed,
                )
            for e in range(len(moved)):
                moved[e] *= length_s
            advance(routes, parcels, moved, source, read, trust, peek)
        blend(parcels.at_nodes, parcels.at_nodes, 0.0, values[row])
    return values
