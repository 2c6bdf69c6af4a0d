"""Readings of a whole network, held against each other.

A trip or a closing valve moves many readings at once, but keeps each node's balance and each
link's pressure drop. A bad reading breaks them, in whichever row it stands.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.intake.columns import slots_of
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# What sound readings may miss by: shares of a gauge pressure, of a pipe's drop, of a node's flows.
_PRESSURE_SLACK = 0.015
_DROP_SLACK = 0.3
_FLOW_SLACK = 0.08
_LEAST_FLOW_SLACK = 0.03
# No error in a network's file explains a miss of this share of the gauge pressure.
_GROSS = 0.25
_LEAST_LEAK = 3e-3
_MOVED = 2e-4
_PA_PER_BAR = 1e5
_GRAVITY_M_S2 = 9.80665


class Verdict(NamedTuple):
    """`wrong` are the cells [rows, slots] that are contradicted, if any are.

    `is_doubtful` says that something is amiss in every row, which only a longer record can judge.
    """

    wrong: np.ndarray | None
    is_doubtful: bool


class _Links(NamedTuple):
    """The links that tie two pressures together: the pipes, then the valves and short pipes."""

    start: np.ndarray
    end: np.ndarray
    resistance: np.ndarray  # per pipe: bar, times kg/m3, per (kg/s)^2
    climb: np.ndarray  # per pipe: bar per kg/m3


@lru_cache(maxsize=8)
def links_of(network: Network) -> _Links:
    layout = layout_of(network)
    link = network.link
    pipes = layout.pipes
    rows = np.r_[pipes, layout.devices[layout.valves.start :]]
    bore_m = link["diameter_mm"][pipes] / 1e3
    roughness = np.nan_to_num(link["roughness_mm"][pipes], nan=0.02) / 1e3 / bore_m
    darcy = np.maximum((1.14 - 2 * np.log10(roughness + 1e-9)) ** -2, 0.008)
    stated = link["friction_factor"][pipes]
    darcy = np.where(np.isnan(stated), darcy, stated)
    area_m2 = np.pi / 4 * bore_m**2
    resistance = darcy * 1e3 * link["length_km"][pipes] / (2 * bore_m * area_m2**2)
    height_m = np.nan_to_num(network.node["elevation_m"])
    rise_m = height_m[network.link_to[pipes]] - height_m[network.link_from[pipes]]
    return _Links(
        network.link_from[rows].astype(np.intp),
        network.link_to[rows].astype(np.intp),
        resistance / _PA_PER_BAR,
        _GRAVITY_M_S2 * rise_m / _PA_PER_BAR,
    )


def cross_check(network: Network, values: np.ndarray) -> Verdict:
    """Judge a few rows of slots that give every pressure and every pipe's flows."""
    wrong = np.zeros(values.shape, bool)
    is_doubtful = _check_flows(network, values, wrong)
    is_doubtful |= _check_pressures(network, values, wrong)
    is_doubtful |= _check_demands(network, values, wrong)
    is_doubtful = is_doubtful or _has_still_pressure(network, values)
    return Verdict(wrong if wrong.any() else None, is_doubtful)


def _check_pressures(network: Network, values: np.ndarray, wrong: np.ndarray) -> bool:
    """Marks a pressure that jumped, and that every link at its node disagrees with."""
    links = links_of(network)
    miss_bar, slack_bar = _pressure_misses(network, values)
    broken = np.abs(miss_bar) > slack_bar
    if not broken.any():
        return False
    layout = layout_of(network)
    has_wrong_flow = wrong[:, layout.inflow] | wrong[:, layout.outflow]
    miss_bar[:, : len(layout.pipes)][has_wrong_flow] = np.nan
    broken &= ~np.isnan(miss_bar)
    kept = ~broken[-1] & ~np.isnan(miss_bar[-1])
    is_vouched = np.zeros(len(network.node), bool)
    held = np.r_[layout.terminals, network.link_to[layout.devices[: layout.regulators.stop]]]
    set_bar = values[-1, slots_of(network).setpoints][PRESSURE::3]
    is_vouched[held[np.abs(values[-1, held] - set_bar) < _PRESSURE_SLACK * set_bar]] = True
    is_vouched[np.r_[links.start[kept], links.end[kept]]] = True
    is_doubtful = False
    for node in np.unique(np.r_[links.start, links.end][np.tile(broken.any(axis=0), 2)]):
        own = np.flatnonzero((links.start == node) | (links.end == node))
        misses = miss_bar[:, own]
        votes = (~np.isnan(misses)).sum(axis=1)
        outvoted = (broken[:, own].sum(axis=1) == votes) & (votes > 0)
        if not outvoted.any():
            continue
        bar = values[:, node]
        least_miss = np.fmin.reduce(np.abs(misses), axis=1)
        best = np.argmin(np.where(votes > 0, least_miss, np.inf))
        # A file's wrong friction misses alike in every row, and a bad neighbour leaves this still.
        is_new = np.fmin.reduce(np.abs(misses - misses[best]) / slack_bar[:, own], axis=1) > 1
        jumped = np.abs(bar - bar[best]) > 0.5 * (least_miss - least_miss[best])
        wrong[:, node] = outvoted & is_new & jumped
        if outvoted.all() and least_miss[best] > _GROSS * abs(bar[best] - network.air_bar[node]):
            is_doubtful = True
            others = np.where(links.start[own] == node, links.end[own], links.start[own])
            wrong[:, node] |= is_vouched[others].any() and not is_vouched[node]
    return is_doubtful


def _pressure_misses(network: Network, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per row and link, by how much its drop misses its law, and may. NaN where it is shut."""
    layout = layout_of(network)
    links = links_of(network)
    pipes = slice(len(layout.pipes))
    start_bar = values[:, links.start]
    end_bar = values[:, links.end]
    miss_bar = start_bar - end_bar
    gauge_bar = np.maximum(start_bar, end_bar) - network.air_bar[links.start]
    slack_bar = _PRESSURE_SLACK * np.abs(gauge_bar) + 1e-3

    mean_bar = (start_bar[:, pipes] + end_bar[:, pipes]) / 2
    typical_bar = min(mean_bar[-1].mean(), network.gas.fitted_up_to_bar) if mean_bar.size else 1.0
    density = mean_bar * np.polyval(network.gas.density_polynomial[::-1], typical_bar)
    inflow = values[:, layout.inflow]
    outflow = values[:, layout.outflow]
    per_squared_flow = links.resistance / density
    by_inflow = per_squared_flow * inflow * np.abs(inflow)
    by_outflow = per_squared_flow * outflow * np.abs(outflow)
    drop_bar = (by_inflow + by_outflow) / 2
    miss_bar[:, pipes] -= drop_bar + links.climb * density
    slack_bar[:, pipes] += _DROP_SLACK * np.abs(drop_bar) + np.abs(by_inflow - by_outflow) / 2

    # A row's states may be those from before its switch, so a valve must be open on both sides.
    is_open = values[:, slots_of(network).on][:, layout.valves] == 1
    passes_gas = np.abs(values[0, layout.device_flow][layout.valves]) > 1e-3
    was_open = np.vstack([passes_gas, is_open[:-1]])
    miss_bar[:, pipes.stop : pipes.stop + is_open.shape[1]][~(is_open & was_open)] = np.nan
    return miss_bar, slack_bar


@lru_cache(maxsize=8)
def site_balances(network: Network, unmetered: bytes) -> tuple[csr_array, csr_array]:
    """Signs and sizes [sites, flows]. Nodes that an unmetered device joins balance together."""
    layout = layout_of(network)
    is_unmetered = np.frombuffer(unmetered, bool)
    site = network.components(layout.devices[is_unmetered])
    every = np.arange(layout.states)
    devices = layout.devices[~is_unmetered]
    device_flows = every[layout.device_flow][~is_unmetered]
    terms = (
        (network.link_from[layout.pipes], every[layout.inflow], -1.0),
        (network.link_to[layout.pipes], every[layout.outflow], 1.0),
        (network.link_from[devices], device_flows, -1.0),
        (network.link_to[devices], device_flows, 1.0),
        (layout.terminals, every[layout.terminal_flow], 1.0),
        (layout.fuel_nodes, every[layout.fuel], -1.0),
    )
    sites = np.concatenate([site[nodes] for nodes, _, _ in terms])
    flows = np.concatenate([numbers for _, numbers, _ in terms]) - layout.inflow.start
    signs = np.concatenate([np.full(len(nodes), sign) for nodes, _, sign in terms])
    shape = site.max() + 1, layout.states - layout.inflow.start
    matrix = coo_array((signs, (sites, flows)), shape=shape).tocsr()
    matrix.eliminate_zeros()
    return matrix, abs(matrix)


def _commanded_flows(network: Network) -> slice:
    start = slots_of(network).setpoints.start + FLOW
    return slice(start, start + 3 * len(layout_of(network).terminals), 3)


def _check_flows(network: Network, values: np.ndarray, wrong: np.ndarray) -> bool:
    """Marks the flow that explains a node's imbalance, by its other rows and its twin.

    A pipe's end has the other end for a twin, and a terminal's flow has its command.
    """
    layout = layout_of(network)
    signs, sizes = site_balances(network, np.isnan(values[-1, layout.device_flow]).tobytes())
    commanded = _commanded_flows(network)
    flows = values[:, layout.inflow.start : layout.states].T.copy()
    # Fuel that has no meter is small enough to leave out.
    fuel = slice(layout.fuel.start - layout.inflow.start, layout.fuel.stop - layout.inflow.start)
    flows[fuel] = np.nan_to_num(flows[fuel])
    terminals = flows[-len(layout.terminals) :]
    stands_in = np.isnan(terminals)
    np.copyto(terminals, values[:, commanded].T, where=stands_in)
    imbalance = signs @ flows
    typical_kg_s = np.abs(values[-1, layout.inflow]).mean() if len(layout.pipes) else 1.0
    passing = sizes @ np.abs(flows)
    # Meters that agree well everywhere else are held to it.
    is_known = ~np.isnan(imbalance[:, 0])
    scatter = np.abs(imbalance[is_known, 0]).sum() / (passing[is_known, 0].sum() + 1e-9)
    share = min(max(8 * scatter, _LEAST_FLOW_SLACK), _FLOW_SLACK)
    slack = share * passing + 0.02 * min(typical_kg_s, 50) + 1e-6
    broken = np.abs(imbalance) > slack
    is_doubtful = bool(np.isnan(imbalance).any()) and _has_wild_flow(network, values, typical_kg_s)
    is_doubtful = is_doubtful or _may_leak(imbalance[:, -1], passing[:, -1], terminals[:, -1])
    if not broken.any():
        return is_doubtful

    numbers = np.arange(layout.inflow.start, layout.states)
    twins = np.full(values.shape, np.nan)
    twins[:, layout.inflow] = values[:, layout.outflow]
    twins[:, layout.outflow] = values[:, layout.inflow]
    twins[:, layout.terminal_flow] = np.where(stands_in.T, np.nan, values[:, commanded])
    twins = twins[:, numbers].T
    for site in np.flatnonzero(broken.any(axis=1)):
        is_doubtful |= bool(broken[site].all())
        terms = slice(signs.indptr[site], signs.indptr[site + 1])
        own = signs.indices[terms]
        best = np.nanargmin(np.abs(imbalance[site]))
        for row in np.flatnonzero(np.abs(imbalance[site] - imbalance[site, best]) > slack[site]):
            excess = imbalance[site, row] - imbalance[site, best]
            # Had each flow been the wrong one, would mending it bring it nearer its witnesses?
            mended = flows[own, row] - signs.data[terms] * excess
            gains = [
                np.abs(flows[own, row] - witness) - np.abs(mended - witness)
                for witness in (flows[own, best], twins[own, row])
            ]
            slot = numbers[own[np.argmax(gains[0] + 2 * np.where(np.isnan(gains[1]), *gains))]]
            terminal = slot - layout.terminal_flow.start
            if terminal >= 0 and stands_in[terminal, row]:
                # A user at the air's pressure is curtailed, and takes less than it asks for.
                if not _is_empty(network, values[row])[terminal]:
                    wrong[row, commanded][terminal] = broken[site, row]
            else:
                wrong[row, slot] |= broken[site, row]
    return is_doubtful


def _may_leak(imbalance: np.ndarray, passing: np.ndarray, injected: np.ndarray) -> bool:
    """Whether a site loses a share of the throughput that the other sites' meters would not."""
    is_off = np.abs(imbalance) > -_LEAST_LEAK * np.nansum(injected.clip(max=0)) + 1e-6
    if not is_off.any():
        return False
    scatter = np.nanmedian(np.abs(imbalance) / (passing + 1e-9))
    return bool((is_off & (np.abs(imbalance) > 6 * scatter * passing)).any())


def _has_wild_flow(network: Network, values: np.ndarray, typical_kg_s: float) -> bool:
    """Where a node's balance is not known: whether one end of a pipe is far beyond the other."""
    layout = layout_of(network)
    inflow = np.abs(values[:, layout.inflow])
    outflow = np.abs(values[:, layout.outflow])
    through_kg_s = np.minimum(inflow, outflow).max(axis=0)
    return bool((np.maximum(inflow, outflow) > 2 * through_kg_s + typical_kg_s).any())


def _is_empty(network: Network, values: np.ndarray) -> np.ndarray:
    """Per terminal, whether it has no pressure left to serve a demand."""
    nodes = layout_of(network).terminals
    return values[..., nodes] < 1.1 * np.maximum(network.air_bar[nodes], 1.0)


def _check_demands(network: Network, values: np.ndarray, wrong: np.ndarray) -> bool:
    """Marks a demand that jumped while the user's own meter and pressure did not."""
    layout = layout_of(network)
    commanded = _commanded_flows(network)
    asked = values[:, commanded][:, layout.users]
    taken = values[:, layout.terminal_flow][:, layout.users]
    gap = np.abs(asked - taken)
    broken = gap > 3 * _FLOW_SLACK * np.abs(taken) + 1e-3
    if broken.any():
        broken &= ~wrong[:, layout.terminal_flow][:, layout.users]
        broken &= ~_is_empty(network, values)[:, layout.users]
        is_new = np.fmin.reduce(gap, axis=0) < 0.3 * gap
        wrong[:, commanded][:, layout.users] |= broken & is_new
    return bool(broken.all(axis=0).any() or (asked > 0).all(axis=0).any())


def _has_still_pressure(network: Network, values: np.ndarray) -> bool:
    """Whether a pressure that nothing holds repeats exactly, while the pipe's other end moves."""
    layout = layout_of(network)
    links = links_of(network)
    first = values[0, layout.pressure]
    last = values[-1, layout.pressure]
    is_still = (first == last) & (values[-2, layout.pressure] == last)
    if not is_still.any():
        return False
    moved = np.abs(last - first) > _MOVED * last
    start = links.start[: len(layout.pipes)]
    end = links.end[: len(layout.pipes)]
    still_bar = last[np.r_[start[is_still[start] & moved[end]], end[is_still[end] & moved[start]]]]
    set_bar = values[-1, slots_of(network).setpoints][PRESSURE::3]
    held_bar = np.r_[set_bar[~np.isnan(set_bar)], 0.0]
    return bool((np.abs(still_bar[:, None] - held_bar).min(axis=1) > 1e-4 * still_bar).any())
