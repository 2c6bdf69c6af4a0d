"""The law of each element, in bar and kg/s, linearised for one Newton iteration.

A link's law comes back as `flow + a * change(p_from) - b * change(p_to)`.

Equipment obeys whichever of several conditions binds: a set point, a limit, a check valve.
Each condition is a `Piece` whose first member is its slack, positive where more gas could
flow. Taking the `lesser` or `greater` of pieces selects the condition that binds.
"""

import math
from typing import Any

import numpy as np

from gaszoo.engine.jit import inner
from gaszoo.tables.units import ATMOSPHERE_BAR

Piece = tuple[float, float, float, float]  # slack in bar, flow, a, b

# An open valve loses 1e-6 bar at 100 kg/s. That trace of resistance shares flow evenly
# between parallel compressors and around loops of open valves.
OPEN_KG_S_PER_BAR = 1e8
# Weighs a flow's distance from its limit against pressures, so heavily that a control
# always passes through holding its pressure on the way from one flow limit to the other.
_BAR_PER_KG_S = 1e6
LOWEST_BAR = ATMOSPHERE_BAR
HIGHEST_BAR = 1000.0
ISENTROPIC_EXPONENT = 1.3
HEAD_EXPONENT = 1 - 1 / ISENTROPIC_EXPONENT
SMOOTH_OFFSET, ROUGH_DIVISOR = 0.779397488, 8.0878
LAMINAR_BELOW_REYNOLDS = 1035.0  # where 64 / Re meets Colebrook's smooth-pipe curve


@inner
def density(polynomial: tuple[float, ...], fitted_bar: float, p: float) -> tuple[float, float]:
    """Density in kg/m3 and its slope per bar."""
    c0, c1, c2, c3, c4, c5 = polynomial
    x = min(p, fitted_bar)
    per_bar = c0 + x * (c1 + x * (c2 + x * (c3 + x * (c4 + x * c5))))
    bend = x * (c1 + x * (2 * c2 + x * (3 * c3 + x * (4 * c4 + x * 5 * c5))))
    return p * per_bar, per_bar + (bend if p < fitted_bar else 0.0)


@inner
def friction_terms(flow: float, reynolds_per_flow: float, roughness: float) -> tuple[float, float]:
    """Write Darcy's f(q) q|q| as `quadratic * q|q| + linear * q`, exact in value and slope.

    f follows Colebrook and White, in the explicit form of Praks and Brkic. `roughness` is
    relative to the diameter.
    """
    reynolds = flow * reynolds_per_flow
    if reynolds < LAMINAR_BELOW_REYNOLDS:
        return 0.0, 64 / reynolds_per_flow
    smooth = math.log(reynolds) - SMOOTH_OFFSET
    total = reynolds * roughness / ROUGH_DIVISOR + smooth
    return colebrook_terms(flow, reynolds * roughness, smooth, total, math.log(total))


@inner
def colebrook_terms(
    flow: Any, rough: Any, smooth: Any, total: Any, log_total: Any
) -> tuple[Any, Any]:
    root = 0.8685889638 * (smooth - log_total + log_total / (total - 0.5588 * log_total + 1.2079))
    darcy = 1 / (root * root)
    viscous = 2 * 0.8685889638 / (root + rough / 9.287 + 0.8685889638)
    return darcy * (1 - viscous), darcy * viscous * flow


@inner
def pipe_cell(
    drop: float,
    rho_from: float,
    rho_to: float,
    slope_from: float,
    slope_to: float,
    climb: float,
    inertia: float,
    speedup: float,
    friction: float,
    friction_slope: float,
) -> tuple[float, float, float, float]:
    """Momentum in one cell: the flow's change, a, b, and the flow per unit of driving force.

    rho * (drop - rho * climb - inertia * speedup) = friction, with rho the mean over the drop.
    """
    rho = 0.5 * (rho_from + rho_to) + drop * (slope_to - slope_from) / 12
    load = rho * climb + 0.5 * inertia * speedup
    yielding = 1 / (friction_slope + rho * (inertia + 1 / OPEN_KG_S_PER_BAR))
    change = (rho * (drop - rho * climb - inertia * speedup) - friction) * yielding
    a, b = (rho_from - load * slope_from) * yielding, (rho_to + load * slope_to) * yielding
    return change, a, b, yielding


@inner
def lesser(one: Piece, other: Piece) -> Piece:
    """A piece with NaN slack, from an unused set point or limit, never binds as `other`."""
    return other if other[0] < one[0] else one


@inner
def greater(one: Piece, other: Piece) -> Piece:
    return other if other[0] > one[0] else one


@inner
def holding(gap_bar: float, per_from: float, per_to: float, q: float) -> Piece:
    """Pass whatever flow closes a pressure gap."""
    stiff = OPEN_KG_S_PER_BAR
    return gap_bar - q / stiff, gap_bar * stiff, per_from * stiff, per_to * stiff


@inner
def passing(flow: float, q: float) -> Piece:
    """Pass a fixed flow."""
    return (flow - q) * _BAR_PER_KG_S, flow, 0.0, 0.0


@inner
def terminal(p: float, q: float, set_bar: float, flow: float, most: float, top_bar: float) -> Piece:
    """Injection by a source or user. A commanded flow gives way where pressure runs out."""
    if not math.isnan(set_bar):
        return lesser(holding(set_bar - p, 0.0, 1.0, q), passing(most, q))
    if flow > 0:
        free = holding(top_bar - p, 0.0, 1.0, q)
        return greater(lesser(free, passing(min(flow, most), q)), passing(0.0, q))
    free = holding(LOWEST_BAR - p, 0.0, 1.0, q)
    return greater(lesser(free, passing(0.0, q)), passing(flow, q))


@inner
def regulator(p_from: float, p_to: float, q: float, set_bar: float, most: float) -> Piece:
    piece = lesser(holding(p_from - p_to, 1.0, 1.0, q), holding(set_bar - p_to, 0.0, 1.0, q))
    return greater(lesser(piece, passing(most, q)), passing(0.0, q))


@inner
def compression_head_j_kg(p_from: float, p_to: float, rho_from: float) -> float:
    """Isentropic work. Takes arrays too."""
    ratio = np.maximum(p_to / p_from, 1.0)
    return 1e5 * p_from / rho_from * (ratio**HEAD_EXPONENT - 1) / HEAD_EXPONENT


@inner
def compressor(
    p_from: float,
    p_to: float,
    q: float,
    rho_from: float,
    set_bar: float,
    ratio: float,
    most: float,
    min_inlet_bar: float,
    gas_power_w: float,
) -> Piece:
    piece = holding(p_from - min_inlet_bar, 1.0, 0.0, q)
    piece = lesser(piece, holding(set_bar - p_to, 0.0, 1.0, q))
    piece = lesser(piece, holding(ratio * p_from - p_to, ratio, 1.0, q))
    piece = lesser(piece, passing(most, q))
    if q > 0 and gas_power_w < math.inf:
        raised = max(p_to, p_from)
        head = compression_head_j_kg(p_from, raised, rho_from)
        watts_per_bar = q * (head * HEAD_EXPONENT + 1e5 * p_from / rho_from) / raised
        slack = (gas_power_w - q * head) / watts_per_bar + raised - p_to
        b = 1 / (head / watts_per_bar + 1 / OPEN_KG_S_PER_BAR)
        piece = lesser(piece, (slack, q + b * slack, b * raised / p_from, b))
    # It never lowers the pressure, but stands open. Offering that any sooner makes Newton cycle.
    if p_from > p_to - 1e-9:
        piece = greater(piece, holding(p_from - p_to, 1.0, 1.0, q))
    return greater(piece, passing(0.0, q))


@inner
def drag_resistor(p_from: float, p_to: float, q: float, rho_upstream: float, drag: float) -> Piece:
    """drop = drag * q|q| / rho."""
    per_flow_squared = drag / rho_upstream
    slack = p_from - p_to - per_flow_squared * q * abs(q) - q / OPEN_KG_S_PER_BAR
    # Linearise within the flows that the pressures could drive.
    most = math.sqrt(max(p_from, p_to) / per_flow_squared)
    near = min(max(q, -most), most)
    conductance = 1 / (2 * per_flow_squared * abs(near) + 1 / OPEN_KG_S_PER_BAR)
    flow = conductance * (p_from - p_to + per_flow_squared * near * abs(near))
    return slack, flow, conductance, conductance


@inner
def fixed_loss_resistor(p_from: float, p_to: float, q: float, loss_bar: float) -> Piece:
    """Nothing flows until the drop reaches the loss."""
    drop = p_from - p_to
    if loss_bar == 0:
        return holding(drop, 1.0, 1.0, q)
    if drop > 0 or (drop == 0 and q >= 0):
        return greater(holding(drop - loss_bar, 1.0, 1.0, q), passing(0.0, q))
    return lesser(holding(drop + loss_bar, 1.0, 1.0, q), passing(0.0, q))
