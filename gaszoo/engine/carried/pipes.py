"""The gas inside the pipes: moved along by the masses that pass their ends, and warmed or cooled.

Measured in mass from a pipe's from end, all of its gas moves by the same amount, whatever the flows
inside. So the new slices are cut out of the line of old ones and of what has entered, which
conserves every channel and allows a step of any length. Per kilogram, with V its volume,

    d (enthalpy + height) / dt = V * (d pressure / dt at a fixed place - wall * (T - ground))

Friction's heat is in this already, and with it the cooling of Joule and Thomson. A place along a
pipe is in slices, with each slice's middle at its own number.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.pipe import END_VOLUME_M3, HEAT_W_M3_K
from gaszoo.engine.carried.carrier import Carrier, CarryRoom, Slices
from gaszoo.engine.carried.table import Blend, GasTable, blend_of, properties_inline
from gaszoo.engine.grid import Grid
from gaszoo.engine.state import State
from gaszoo.jit import Index, formula, inner

PA_PER_BAR = 1e5
# So little gas that it matters only where nothing else flows.
FAINT_KG_S = 1e-9
_USUAL_J_KMOL_K = 4e4


class Pipe(NamedTuple):
    first: int
    stop: int
    nodes: int  # a slice's spot is its number plus this
    heat_w_m3_k: float
    ground_kelvin: float
    first_height_j_kg: float
    height_per_slice: float


class Path(NamedTuple):
    """The way that some gas has come."""

    start: float
    end: float
    seconds: float
    share_of_step: float  # and so of the rise in pressure


@formula
def pipe_of(grid: Grid, carrier: Carrier, number: int) -> Pipe:
    first = carrier.slicing.first[number]
    stop = carrier.slicing.first[number + 1]
    from_height = carrier.height_j_kg[carrier.pipe_nodes[number, 0]]
    per_slice = (carrier.height_j_kg[carrier.pipe_nodes[number, 1]] - from_height) / (stop - first)
    return Pipe(
        first,
        stop,
        grid.nodes,
        grid.coefficients[HEAT_W_M3_K, carrier.slicing.lane[number]],
        carrier.ground_kelvin[number],
        from_height + per_slice / 2,
        per_slice,
    )


@formula
def height_at(pipe: Pipe, place: float) -> float:
    return pipe.first_height_j_kg + (place - pipe.first) * pipe.height_per_slice


@formula
def nth_from(pipe: Pipe, side: Index, rank: int) -> int:
    """The slice that is `rank` from one side."""
    return pipe.stop - 1 - rank if side else pipe.first + rank


@inner
def measure(grid: Grid, carrier: Carrier, before: State, after: State, slices: Slices) -> None:
    """Each slice's masses and pressures, between two states."""
    slicing = carrier.slicing
    cells = np.uint64(len(after.cell_flow))
    for pipe in range(len(slicing.lane)):
        half_m3 = grid.coefficients[END_VOLUME_M3, slicing.lane[pipe]] / slicing.per_cell[pipe]
        for at in range(np.uint64(slicing.first[pipe]), np.uint64(slicing.first[pipe + 1])):
            near = np.uint64(slicing.cell[at])
            far = near + cells
            along = slicing.along[at]
            # A slice that is a whole cell has a half at each end.
            one = far if along > 0.5 else near
            other = near if along < 0.5 else far
            before_density = before.end_density[one] + before.end_density[other]
            after_density = after.end_density[one] + after.end_density[other]
            slices.before_kg[at] = half_m3 * before_density
            slices.after_kg[at] = half_m3 * after_density
            slices.m3_kg[at] = 4 / (before_density + after_density)
            last_bar = before.end_bar[near] + along * (before.end_bar[far] - before.end_bar[near])
            slices.bar[at] = after.end_bar[near] + along * (
                after.end_bar[far] - after.end_bar[near]
            )
            slices.rise_bar[at] = slices.bar[at] - last_bar


@formula
def retained(decay: float) -> float:
    """The mean of exp(-x), for x from 0 to `decay`."""
    series = 1 + decay * (1 / 2 + decay * (1 / 6 + decay / 24))
    return series / (1 + decay * series)


@formula
def remembered(blend: Blend, cooling_j_kg_k: float) -> float:
    """How far back along its path gas feels the conditions: a half, or less near a quick wall."""
    decay = cooling_j_kg_k * blend.g_mol * (1 / _USUAL_J_KMOL_K)
    return (6 + decay) / (12 + decay * (4 + decay))


@formula
def _between(values: np.ndarray, below: Index, share: float) -> float:
    lower = values[np.uint64(below)]
    return lower + share * (values[np.uint64(below + 1)] - lower)


@formula
def _warmed(
    table: GasTable, slices: Slices, pipe: Pipe, blend: Blend, energy: float, path: Path
) -> float:
    """The energy that gas ends a path with. It is exact where the conditions change linearly."""
    cooling = pipe.heat_w_m3_k * path.seconds
    back = remembered(blend, cooling * slices.m3_kg[np.uint64(pipe.first)])
    place = path.end + back * (path.start - path.end)
    below = np.int64(min(place, pipe.stop - 2.0) if place > pipe.first else 1.0 * pipe.first)
    share = place - below
    inside = min(max(share, 0.0), 1.0)
    rise_bar = path.share_of_step * _between(slices.rise_bar, below, inside)
    m3_kg = _between(slices.m3_kg, below, inside)
    bar = _between(slices.bar, below, share) - back * rise_bar

    gas = properties_inline(table, blend, bar, energy - height_at(pipe, place))
    gain_j_m3 = PA_PER_BAR * rise_bar - cooling * (gas.kelvin - pipe.ground_kelvin)
    return energy + m3_kg * gain_j_m3 * retained(cooling * m3_kg * gas.kelvin_per_j)


@inner
def warmed(
    table: GasTable, slices: Slices, pipe: Pipe, blend: Blend, energy: float, path: Path
) -> float:
    """`_warmed`, compiled once for all but the loop over every slice."""
    return _warmed(table, slices, pipe, blend, energy, path)


@formula
def _least(one: float, other: float) -> float:
    """The one that is nearer to zero, or zero if their signs differ."""
    return max(min(one, other), 0.0) + min(max(one, other), 0.0)


@formula
def _limited_slope(behind: float, ahead: float) -> float:
    """From the differences to both neighbours, so that no new extreme arises."""
    return _least((behind + ahead) / 2, 2 * _least(behind, ahead))


@inner
def change_to_outlet(
    carrier: Carrier,
    slices: Slices,
    pipe: Pipe,
    values: np.ndarray,
    outlet: int,
    channel: int,
    leaving_kg_s: float,
) -> float:
    """A channel at the end that gas leaves by, less the mean of the last slice.

    So that a front cannot overshoot, the trend is followed only as far as the gas that has already
    left, or as the wall explains.
    """
    side = outlet % 2
    last = nth_from(pipe, side, 0)
    value = values[pipe.nodes + last, channel]
    trend = (value - values[pipe.nodes + nth_from(pipe, side, 1), channel]) / 2
    change = _least(trend, values[carrier.pipe_nodes[outlet // 2, side], channel] - value)
    if change == trend or not carrier.is_thermal or channel < carrier.channels - 1:
        return change
    path = Path(1.0 * last, last + side - 0.5, slices.after_kg[last] / (2 * leaving_kg_s), 0.0)
    blend = blend_of(carrier.table, values, pipe.nodes + last)
    by_wall = _least(trend, warmed(carrier.table, slices, pipe, blend, value, path) - value)
    return by_wall if abs(by_wall) > abs(change) else change


@formula
def set_slopes(
    carrier: Carrier, room: CarryRoom, pipe: Pipe, number: int, entering_kg_s: tuple[float, float]
) -> None:
    """Of the old gas. `entering_kg_s` is per side."""
    now = room.now
    slope = room.slices.slope
    for channel in range(carrier.channels):
        for at in range(pipe.first + 1, pipe.stop - 1):
            here = now[np.uint64(pipe.nodes + at), channel]
            behind = here - now[np.uint64(pipe.nodes + at - 1), channel]
            ahead = now[np.uint64(pipe.nodes + at + 1), channel] - here
            slope[np.uint64(at), channel] = _limited_slope(behind, ahead)
        for side in range(2):
            last = nth_from(pipe, side, 0)
            inward = 1 - 2 * side
            if entering_kg_s[side] < -FAINT_KG_S:
                outlet = 2 * number + side
                rise = -2 * change_to_outlet(
                    carrier, room.slices, pipe, now, outlet, channel, -entering_kg_s[side]
                )
            else:
                here = now[pipe.nodes + last, channel]
                # The node is half a slice away.
                behind = 2 * (here - now[carrier.pipe_nodes[number, side], channel])
                ahead = now[pipe.nodes + last + inward, channel] - here
                rise = _least(behind, _limited_slope(behind, ahead))
            slope[last, channel] = inward * rise


@formula
def drain(
    carrier: Carrier, room: CarryRoom, pipe: Pipe, outlet: int, kg: float, seconds: float
) -> None:
    """Set the mean of the old gas among the `kg` that leave by an outlet: 2 * pipe + side."""
    side = outlet % 2
    inward = 1 - 2 * side
    slices = room.slices
    held = room.outlets.held
    for channel in range(carrier.channels):
        held[outlet, channel] = 0.0
    gone_kg = 0.0
    for rank in range(pipe.stop - pipe.first):
        at = nth_from(pipe, side, rank)
        taken_kg = min(slices.before_kg[at], kg - gone_kg)
        offset = inward * (taken_kg / slices.before_kg[at] - 1) / 2
        for channel in range(carrier.channels):
            value = room.now[pipe.nodes + at, channel] + offset * slices.slope[at, channel]
            if carrier.is_thermal and channel == carrier.channels - 1:
                share = (gone_kg + taken_kg / 2) / kg
                edge = nth_from(pipe, side, 0) - inward / 2
                blend = blend_of(carrier.table, room.now, pipe.nodes + at)
                path = Path(at + offset, edge, share * seconds, share)
                value = warmed(carrier.table, slices, pipe, blend, value, path)
            held[outlet, channel] += taken_kg * value
        gone_kg += taken_kg
        if taken_kg < slices.before_kg[at]:
            break
    for channel in range(carrier.channels):
        held[outlet, channel] /= gone_kg


@inner
def passed_through(
    table: GasTable,
    slices: Slices,
    pipe: Pipe,
    values: np.ndarray,
    node: int,
    side: int,
    seconds: float,
    share_of_step: float,
) -> float:
    """The energy that a node's gas has after it has crossed a whole pipe, entering at `side`."""
    blend = blend_of(table, values, node)
    energy = values[node, -1]
    inward = 1 - 2 * side
    total_kg = 0.0
    for at in range(pipe.first, pipe.stop):
        total_kg += slices.after_kg[at]
    for rank in range(pipe.stop - pipe.first):
        at = nth_from(pipe, side, rank)
        share = slices.after_kg[at] / total_kg
        path = Path(at - inward / 2, at + inward / 2, share * seconds, share * share_of_step)
        energy = warmed(table, slices, pipe, blend, energy, path)
    return energy


@formula
def refill(
    carrier: Carrier,
    room: CarryRoom,
    pipe: Pipe,
    number: int,
    entering_kg: tuple[float, float],
    seconds: float,
    channels: int,
) -> None:
    """Cut the new slices out of the line: what entered at from, the old slices, what entered at to.

    Positions are in kg from the from end, before the step. `channels` is the carrier's, and where
    it is a constant the loops over it unroll.
    """
    slices = room.slices
    new = room.new
    before_kg = after_kg = 0.0
    for at in range(pipe.first, pipe.stop):
        before_kg += slices.before_kg[np.uint64(at)]
        after_kg += slices.after_kg[np.uint64(at)]
    # The surrogate's correction stores gas that passes no end.
    stretch = max((before_kg + entering_kg[0] + entering_kg[1]) / after_kg, 1e-6)

    position = -entering_kg[0]
    old = pipe.first - 1
    old_start = old_stop = 0.0
    for at in range(pipe.first, pipe.stop):
        spot = np.uint64(pipe.nodes + at)
        wanted_kg = stretch * slices.after_kg[np.uint64(at)]
        per_kg = 1 / wanted_kg
        stop = position + wanted_kg
        for channel in range(channels):
            new[spot, channel] = 0.0
        origin = exposure = 0.0
        weight_left = 1.0
        while True:
            while old < pipe.stop and old_stop <= position:
                old += 1
                old_start = old_stop
                old_stop += slices.before_kg[np.uint64(min(old, pipe.stop - 1))]
            is_last = old == pipe.stop or not old_stop < stop
            reached = stop if is_last else old_stop
            weight = weight_left if is_last else (reached - position) * per_kg
            middle = (position + reached) / 2
            if pipe.first <= old < pipe.stop:
                offset = (middle - old_start) / (old_stop - old_start) - 0.5
                for channel in range(channels):
                    value = room.now[np.uint64(pipe.nodes + old), channel]
                    value += offset * slices.slope[np.uint64(old), channel]
                    new[spot, channel] += weight * value
                origin += weight * (old + offset)
                exposure += weight
            else:
                side = np.int64(old == pipe.stop)
                outside_kg = middle - before_kg if side else -middle
                for channel in range(channels):
                    new[spot, channel] += weight * new[carrier.pipe_nodes[number, side], channel]
                origin += weight * (old + 0.5 - side)
                exposure += weight * max(1 - outside_kg / max(entering_kg[side], 1e-30), 0.0)
            weight_left -= weight
            position = reached
            if is_last:
                break
        if carrier.is_thermal:
            blend = blend_of(carrier.table, new, spot)
            path = Path(origin, 1.0 * at, exposure * seconds, exposure)
            new[spot, channels - 1] = _warmed(
                carrier.table, slices, pipe, blend, new[spot, channels - 1], path
            )
