"""Gas quality inside the simulator's time loop: it follows the flows, and acts on density."""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.engine.grid import Grid
from gaszoo.engine.jit import inner, kernel
from gaszoo.engine.newton import Past, State
from gaszoo.engine.parcels import Parcels, Routes, advance, blend, parcel_at
from gaszoo.network.layout import FLOW

# The first tracers, all per kilogram: MJ, kmol, and kmol weighted by summation factor or hydrogen.
HEAT, MOLES, SUMMATION, HYDROGEN = range(4)
BY_MASS, BY_VOLUME, BY_ENERGY = range(3)
_EASING = 0.25


class Tracking(NamedTuple):
    routes: Routes
    parcels: Parcels
    entering: np.ndarray  # [rows, sources, tracers]
    own: np.ndarray  # the first tracers of the network's own gas
    basis: np.ndarray  # per terminal, what its flow command counts
    z_fit: np.ndarray  # [3, 6] for `mixture_terms`; empty if every gas has the same density
    z_fitted_bar: float
    moved_kg: np.ndarray
    at_nodes: np.ndarray  # [rows, nodes, tracers], filled by the run
    at_ends: np.ndarray  # [rows, 2 pipes, 3], likewise: from ends, then to ends
    conversions: np.ndarray  # [rows, terminals], likewise: mass over the mass commanded


@inner
def mixture_terms(gas: np.ndarray, own: np.ndarray) -> tuple[float, ...]:
    """What the compressibility of a mixture depends on, beside the network's own gas."""
    s = gas[SUMMATION] / gas[MOLES] - own[SUMMATION] / own[MOLES]
    h = gas[HYDROGEN] / gas[MOLES] - own[HYDROGEN] / own[MOLES]
    return s, h, own[MOLES] / gas[MOLES] - 1, s * s, h * h, s * h


@inner
def cubic_metres(gas: np.ndarray) -> np.ndarray:
    """Proportional to the standard volume of a kilogram."""
    return gas[MOLES] * (1 - (gas[SUMMATION] / gas[MOLES]) ** 2)


@inner
def convert_flows(
    grid: Grid, tracking: Tracking, source: np.ndarray, targets: np.ndarray, row: int
) -> None:
    """Commands in volume or energy arrive as mass of the network's own gas."""
    for t, point in enumerate(grid.equipment.terminal_point):
        gas = source[t] if t < len(source) else tracking.parcels.at_nodes[point]
        factor = 1.0
        if tracking.basis[t] == BY_ENERGY:
            factor = tracking.own[HEAT] / max(gas[HEAT], 1.0)
        elif tracking.basis[t] == BY_VOLUME:
            factor = cubic_metres(tracking.own) / cubic_metres(gas)
        links = tracking.routes.first_end[point + 1] - tracking.routes.first_end[point]
        if row > 0 and links > 1 and t >= len(source):
            # Where gases meet, the offtake changes the mixture, and following it at once rings.
            last = tracking.conversions[row, t] or tracking.conversions[row - 1, t]
            factor = last + _EASING * (factor - last)
        tracking.conversions[row, t] = factor
        targets[t, FLOW] *= factor


@kernel
def follow(
    grid: Grid,
    tracking: Tracking,
    state: State,
    past: Past,
    rate: float,
    memory: float,
    source: np.ndarray,
) -> None:
    """Move the parcels by exactly the masses that the step just solved has moved."""
    moved, flows = tracking.moved_kg, np.empty(len(tracking.moved_kg))
    _end_flows(grid, state, past, rate, flows)
    for e in range(len(moved)):
        moved[e] = memory * moved[e] + flows[e] / rate
    unread = np.full(grid.nodes, np.nan)
    advance(tracking.routes, tracking.parcels, moved, source, unread, unread[:0], False)
    if len(tracking.z_fit):
        update_density(grid, tracking, state)


@kernel
def observe(
    grid: Grid, tracking: Tracking, state: State, past: Past, rate: float, row: int
) -> None:
    parcels, flows, unread = (
        tracking.parcels,
        np.empty(len(tracking.moved_kg)),
        np.full(grid.nodes, np.nan),
    )
    _end_flows(grid, state, past, rate, flows)
    advance(tracking.routes, parcels, flows, tracking.entering[row], unread, unread[:0], True)
    blend(parcels.at_nodes, parcels.at_nodes, 0.0, tracking.at_nodes[row])
    routes = tracking.routes
    for e in range(len(routes.pipe)):
        j, side = routes.pipe[e], routes.side[e]
        if j >= 0:
            arriving = flows[routes.moved[e]] * (2 * side - 1) > 0
            at = parcel_at(parcels, j, side * (parcels.held[j] - 1))
            gas = parcels.values[at] if arriving else parcels.at_nodes[routes.node[e]]
            blend(gas, gas, 0.0, tracking.at_ends[row, routes.moved[e]])


@inner
def _end_flows(grid: Grid, state: State, past: Past, rate: float, flows: np.ndarray) -> None:
    pipes, count = grid.pipes, len(grid.pipes.darcy)
    for j in range(count):
        first, last = pipes.first_cell[j], pipes.first_cell[j + 1] - 1
        f, t, storing = grid.link_from[first], grid.link_to[last], pipes.end_volume_m3[j] * rate
        flows[j] = state.q[first] + storing * (state.rho[f] - past.rho[f])
        flows[count + j] = state.q[last] - storing * (state.rho[t] - past.rho[t])
    for e in range(len(flows) - 2 * count):
        flows[2 * count + e] = state.q[len(pipes.of_cell) + e]


@kernel
def update_density(grid: Grid, tracking: Tracking, state: State) -> None:
    """Each point's gas is the mean of the parcels that fill its half cells."""
    parcels, pipes = tracking.parcels, grid.pipes
    held = np.zeros((len(state.p), 5))
    for i in range(grid.nodes):
        for k in range(4):
            held[i, k] = 1e-9 * parcels.at_nodes[i, k]
        held[i, 4] = 1e-9
    for j in range(len(pipes.darcy)):
        rank, at = 0, parcel_at(parcels, j, 0)
        left_kg = parcels.mass_kg[at]
        for e in range(2 * pipes.first_cell[j], 2 * pipes.first_cell[j + 1]):
            i = grid.link_to[e >> 1] if e & 1 else grid.link_from[e >> 1]
            kg = pipes.end_volume_m3[j] * state.rho[i]
            held[i, 4] += kg
            while kg > 0:
                taken = kg if rank == parcels.held[j] - 1 else min(kg, left_kg)
                for k in range(1, 4):
                    held[i, k] += taken * parcels.values[at, k]
                kg, left_kg = kg - taken, left_kg - taken
                if kg > 0:
                    rank += 1
                    at = parcel_at(parcels, j, rank)
                    left_kg = parcels.mass_kg[at]
    fit = tracking.z_fit
    for i in range(len(held)):
        for k in range(1, 4):
            held[i, k] /= held[i, 4]
        terms, x, total = (
            mixture_terms(held[i], tracking.own),
            min(state.p[i] / tracking.z_fitted_bar, 1.0),
            0.0,
        )
        for n in range(len(terms)):
            total += terms[n] * x * (fit[0, n] + x * (fit[1, n] + x * fit[2, n]))
        grid.density_factor[i] = (1 + terms[2]) * math.exp(total)
