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

from gaszoo.engine.state import copy_into, set_all
from gaszoo.jit import formula, inner, kernel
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


class Queue(NamedTuple):
    """Room to work through the nodes, upstream ones first."""

    order: np.ndarray
    waiting: np.ndarray  # per node, how many upstream nodes it still needs
    is_awaited: np.ndarray  # per link end, whether the node at the link's other end waits for it
    mixed: np.ndarray  # per tracer


class Parcels(NamedTuple):
    first: np.ndarray  # per pipe, where its ring starts; one more than there are pipes
    head: np.ndarray  # the parcel at the pipe's from end
    held: np.ndarray  # how many parcels
    content_kg: np.ndarray
    mass_kg: np.ndarray
    values: np.ndarray  # [parcels, tracers]
    at_nodes: np.ndarray  # [nodes, tracers]
    queue: Queue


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


def slots_of_flows(network: Network) -> np.ndarray:
    """Per mass moved, the slot of its flow in a row of states."""
    return flows_in(network, np.arange(layout_of(network).states))


def flows_in(network: Network, states: np.ndarray) -> np.ndarray:
    layout = layout_of(network)
    parts = (
        states[..., layout.inflow.start : layout.outflow.stop],
        states[..., layout.device_flow.start :],
    )
    return np.concatenate(parts, axis=-1)


def steady_mixtures(network: Network, state: np.ndarray, entering: np.ndarray) -> np.ndarray:
    """[nodes, tracers], as if this state's flows had always carried `entering` [sources, tracers].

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
    return splu((diags_array(feeds.sum(axis=1) + injected) - feeds).tocsc()).solve(supplied)


def new_queue(routes: Routes, tracers: int) -> Queue:
    return Queue(
        order=np.zeros(len(routes.source), int),
        waiting=np.zeros(len(routes.source), int),
        is_awaited=np.zeros(len(routes.node), bool),
        mixed=np.zeros(tracers),
    )


def steady_parcels(
    network: Network, state: np.ndarray, entering: np.ndarray, content_kg: np.ndarray
) -> Parcels:
    """Each pipe full of the `steady_mixtures` of the node that feeds it."""
    layout = layout_of(network)
    at_nodes = steady_mixtures(network, state, entering)
    room = np.clip(
        network.link["length_km"][layout.pipes] * _PARCELS_PER_KM, _FEWEST_PARCELS, _MOST_PARCELS
    )
    first = np.r_[0, np.cumsum(room.astype(int))]
    forward = state[layout.inflow] + state[layout.outflow] >= 0
    upstream = np.where(forward, network.link_from[layout.pipes], network.link_to[layout.pipes])
    mass_kg, values = np.empty(first[-1]), np.empty((first[-1], entering.shape[1]))
    mass_kg[first[:-1]], values[first[:-1]] = content_kg, at_nodes[upstream]
    return Parcels(
        first=first,
        head=np.zeros(len(room), int),
        held=np.ones(len(room), int),
        content_kg=content_kg.copy(),
        mass_kg=mass_kg,
        values=values,
        at_nodes=np.ascontiguousarray(at_nodes),
        queue=new_queue(routes_of(network), entering.shape[1]),
    )


@formula
def parcel_at(parcels: Parcels, pipe: int, rank: int) -> int:
    place, room = parcels.head[pipe] + rank, parcels.first[pipe + 1] - parcels.first[pipe]
    return parcels.first[pipe] + (place - room if place >= room else place)


@formula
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


@formula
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
    # Where nothing moves, no gas comes straight through a pipe.
    order_upstream_first(
        routes, parcels.queue, moved, parcels.content_kg[: 0 if peek else len(parcels.head)]
    )
    for node in parcels.queue.order:
        _mix(routes, parcels, moved, entering, node, peek)
        for tracer in range(0 if math.isnan(readings[node]) else len(trust)):
            misfit = readings[node] - parcels.at_nodes[node, tracer]
            parcels.at_nodes[node, tracer] += trust[tracer] * misfit
        for end in range(routes.first_end[node], routes.first_end[node + 1]):
            leaving_kg = -arriving_at(routes, moved, end)
            if leaving_kg > 0 and routes.pipe[end] >= 0 and not peek:
                _give(parcels, routes.pipe[end], routes.side[end], leaving_kg, node)


@formula
def arriving_at(routes: Routes, moved: np.ndarray, end: int) -> float:
    """What a link brings to the node at one of its ends."""
    return moved[routes.moved[end]] * (2 * routes.side[end] - 1)


@inner
def order_upstream_first(
    routes: Routes, queue: Queue, moved: np.ndarray, holding: np.ndarray
) -> None:
    """Fill `queue.order`. A node waits for a pipe only if more arrives than that is `holding`."""
    for node in range(len(queue.waiting)):
        queue.waiting[node] = 0
    for end in range(len(routes.node)):
        pipe = routes.pipe[end]
        held = 0.0 if pipe < 0 else holding[pipe] if len(holding) else math.inf
        comes_through = arriving_at(routes, moved, end) > held
        queue.is_awaited[routes.twin[end]] = comes_through
        queue.waiting[routes.node[end]] += comes_through
    queued = 0
    for node in range(len(queue.waiting)):
        if queue.waiting[node] == 0:
            queue.order[queued] = node
            queued += 1

    stalled = 0
    for turn in range(len(queue.order)):
        if turn == queued:
            # Gas that circles within one step: break in anywhere, with the last step's values.
            while queue.waiting[stalled] <= 0:
                stalled += 1
            queue.waiting[stalled] = 0
            queue.order[queued] = stalled
            queued += 1
        node = queue.order[turn]
        for end in range(routes.first_end[node], routes.first_end[node + 1]):
            if queue.is_awaited[end]:
                downstream = routes.node[routes.twin[end]]
                queue.waiting[downstream] -= 1
                if queue.waiting[downstream] == 0:
                    queue.order[queued] = downstream
                    queued += 1


@formula
def _mix(
    routes: Routes, parcels: Parcels, moved: np.ndarray, entering: np.ndarray, node: int, peek: bool
) -> None:
    """A node at which nothing arrives keeps the gas that it had."""
    mixed = parcels.queue.mixed
    set_all(mixed, 0.0)
    arrived_kg = 0.0
    for end in range(routes.first_end[node], routes.first_end[node + 1]):
        kg = arriving_at(routes, moved, end)
        if kg <= 0:
            continue
        arrived_kg += kg
        if routes.pipe[end] >= 0:
            _take(parcels, routes.pipe[end], routes.side[end], kg, mixed, peek)
        else:
            for tracer in range(len(mixed)):
                mixed[tracer] += kg * parcels.at_nodes[routes.node[routes.twin[end]], tracer]
    source = routes.source[node]
    if source >= 0:
        kg = max(moved[routes.first_terminal + source], 0.0)
        arrived_kg += kg
        for tracer in range(len(mixed)):
            mixed[tracer] += kg * entering[source, tracer]
    if arrived_kg > 1e-7:
        for tracer in range(len(mixed)):
            parcels.at_nodes[node, tracer] = mixed[tracer] / arrived_kg


@inner
def blend(before: np.ndarray, after: np.ndarray, share: float, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = before[index] + share * (after[index] - before[index])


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
    copy_into(values[0].ravel(), parcels.at_nodes.ravel())
    for row in range(1, len(flows)):
        before, after = flows[row - 1], flows[row]
        for sub in range(substeps + 1):
            peek, share = sub == substeps, min((sub + 0.5) / substeps, 1.0)
            blend(before, after, share, moved)
            blend(entering[row - 1].ravel(), entering[row].ravel(), share, source.ravel())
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
        copy_into(values[row].ravel(), parcels.at_nodes.ravel())
    return values
