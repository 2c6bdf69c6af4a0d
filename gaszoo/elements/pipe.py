"""A pipe, as equal cells. Each cell has one flow, and stores half its volume at either end.

A cell's momentum, with pressures in bar and `density` its mean over the drop, is

    density * (drop - density * CLIMB - INERTIA * d flow / dt) = friction
    friction = (QUADRATIC * |flow| + LINEAR + COLEBROOK * darcy * |flow|) * flow
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gaszoo.elements.attributes import DIAMETER, DRAG_FACTOR, RATINGS
from gaszoo.elements.carried import GROUND_TEMPERATURE, HEAT_TRANSFER
from gaszoo.elements.friction import darcy_of
from gaszoo.elements.kind import ANY_VALUE, Attribute, Given, Kind
from gaszoo.elements.piece import OPEN_KG_S_PER_BAR, Side
from gaszoo.jit import formula
from gaszoo.tables import units

_GRAVITY_M_S2 = 9.80665
_PA_PER_BAR = 1e5

# The rows of a table of coefficients [coefficient, cell]. The first three scale with friction.
COEFFICIENTS = 10
(
    QUADRATIC,
    LINEAR,
    COLEBROOK,
    REYNOLDS_PER_FLOW,
    RELATIVE_ROUGHNESS,
    INERTIA,
    CLIMB,
    END_VOLUME_M3,
    AREA_M2,
    HEAT_W_M3_K,  # what the wall passes, per volume of gas
) = range(COEFFICIENTS)
FRICTION_ROWS = slice(QUADRATIC, COLEBROOK + 1)


def cell_coefficients(
    given: Given, viscosity_pa_s: Any, is_fully_rough: bool, log10: Callable[[Any], Any]
) -> tuple[Any, ...]:
    """Per pipe, the coefficients of one of its cells.

    Args:
        given: The attributes, and each pipe's `cells` and `rise_m`.
        viscosity_pa_s: Of the gas.
        is_fully_rough: Nikuradse's friction plus the laminar one, in place of Colebrook's.
        log10: Numpy's, or torch's.
    """
    length_m = given["length_km"] * 1e3
    cell_m = length_m / given["cells"]
    diameter_m = given["diameter_mm"] / 1e3
    area_m2 = math.pi / 4 * diameter_m**2
    relative_roughness = given["roughness_mm"] / given["diameter_mm"]
    reynolds_per_flow = diameter_m / (area_m2 * viscosity_pa_s)

    per_darcy = cell_m / (2 * diameter_m * area_m2**2) / _PA_PER_BAR
    fittings = given["drag_factor"] * diameter_m / length_m
    quadratic = per_darcy * (given["friction_factor"] + fittings)
    by_roughness = per_darcy * (given["friction_factor"] == 0)
    nikuradse = by_roughness * float(is_fully_rough)
    return (
        quadratic + nikuradse * (1.14 - 2 * log10(relative_roughness + 1e-9)) ** -2,
        nikuradse * 64 / reynolds_per_flow,
        by_roughness - nikuradse,
        reynolds_per_flow,
        relative_roughness,
        cell_m / area_m2 / _PA_PER_BAR,
        _GRAVITY_M_S2 * given["rise_m"] / given["cells"] / _PA_PER_BAR,
        area_m2 * cell_m / 2,
        area_m2,
        4 * given["heat_transfer_w_m2_k"] / diameter_m,
    )


class Friction(NamedTuple):
    force: float
    slope: float  # by flow
    curvature: float  # half the second derivative, in size


class CellTangent(NamedTuple):
    """The flow is `flow + per_from * change(inlet) - per_to * change(outlet)`."""

    flow: float
    per_from: float
    per_to: float
    yielding: float  # flow per unit of force
    missed_per_step_squared: float  # what the tangent leaves out of a change in flow


@formula
def friction_in(cells: np.ndarray, cell: int, flow: float) -> Friction:
    darcy = darcy_of(flow, cells[REYNOLDS_PER_FLOW, cell], cells[RELATIVE_ROUGHNESS, cell])
    stated = cells[QUADRATIC, cell] * abs(flow)
    rough = cells[COLEBROOK, cell] * darcy.times_flow
    rough_slope = rough * (2 - darcy.viscous_share)
    rough_curvature = cells[COLEBROOK, cell] * darcy.turbulent * (1 - darcy.viscous_share / 2)
    rough_curvature *= 1 - darcy.viscous_share
    return Friction(
        (stated + rough + cells[LINEAR, cell]) * flow,
        2 * stated + rough_slope + cells[LINEAR, cell],
        cells[QUADRATIC, cell] + rough_curvature,
    )


@formula
def mean_density(inlet: Side, outlet: Side) -> float:
    bend = (inlet.bar - outlet.bar) * (outlet.density_per_bar - inlet.density_per_bar) / 12
    return 0.5 * (inlet.density + outlet.density) + bend


@formula
def cell_tangent(
    cells: np.ndarray,
    cell: int,
    inlet: Side,
    outlet: Side,
    flow: float,
    past_flow: float,
    rate_per_s: float,
) -> CellTangent:
    friction = friction_in(cells, cell, flow)
    density = mean_density(inlet, outlet)
    inertia = cells[INERTIA, cell] * rate_per_s
    weight_bar = density * cells[CLIMB, cell]
    speeding_bar = inertia * (flow - past_flow)
    force = density * (inlet.bar - outlet.bar - weight_bar - speeding_bar) - friction.force
    # The trace of resistance gives gas at rest a slope.
    yielding = 1 / (friction.slope + density * (inertia + 1 / OPEN_KG_S_PER_BAR))
    load_bar = weight_bar + 0.5 * speeding_bar
    return CellTangent(
        flow + force * yielding,
        (inlet.density - load_bar * inlet.density_per_bar) * yielding,
        (outlet.density + load_bar * outlet.density_per_bar) * yielding,
        yielding,
        friction.curvature * yielding,
    )


@formula
def pull_back_friction(
    cells: np.ndarray,
    cell: int,
    flow: float,
    by_force: float,
    by_slope: float,
    by_cells: np.ndarray,
) -> None:
    """Add to `by_cells` what the gradients by a cell's `Friction` mean for its coefficients."""
    darcy = darcy_of(flow, cells[REYNOLDS_PER_FLOW, cell], cells[RELATIVE_ROUGHNESS, cell])
    by_colebrook = darcy.times_flow * (by_force * flow + by_slope * (2 - darcy.viscous_share))
    by_log_darcy = by_colebrook * cells[COLEBROOK, cell]
    by_log_reynolds = -by_log_darcy * darcy.viscous_share
    by_cells[QUADRATIC, cell] += abs(flow) * (by_force * flow + 2 * by_slope)
    by_cells[LINEAR, cell] += by_force * flow + by_slope
    by_cells[COLEBROOK, cell] += by_colebrook
    by_cells[REYNOLDS_PER_FLOW, cell] += by_log_reynolds / cells[REYNOLDS_PER_FLOW, cell]
    by_viscous_share = -by_slope * cells[COLEBROOK, cell] * darcy.times_flow
    by_cells[RELATIVE_ROUGHNESS, cell] += by_log_darcy * darcy.per_roughness
    by_cells[RELATIVE_ROUGHNESS, cell] += by_viscous_share * darcy.viscous_share_per_roughness


_ATTRIBUTES = (
    Attribute(
        "length",
        "km",
        units.LENGTH,
        0,
        1e4,
        harmless=(0, 1),
        advice="give that length to a pipe beside it",
        synonyms=("pipe_length",),
    ),
    DIAMETER,
    Attribute(
        "roughness",
        "mm",
        units.LENGTH,
        0,
        50,
        default=0.02,
        harmless=ANY_VALUE,
        synonyms=("k", "ks", "absolute_roughness", "wall_roughness", "pipe_roughness"),
        lookalikes=("epsilon", "rugosity"),
    ),
    Attribute(
        "friction_factor",
        low=0,
        high=10,
        default=0.0,
        harmless=ANY_VALUE,
        synonyms=("darcy", "darcy_friction_factor", "darcy_factor"),
        lookalikes=("friction", "friction_coefficient", "lambda", "fanning"),
    ),
    DRAG_FACTOR,
    GROUND_TEMPERATURE,
    HEAT_TRANSFER,
    *RATINGS,
)

PIPE = Kind(
    "pipe",
    _ATTRIBUTES,
    states={"inflow": "inflow", "outflow": "outflow", "linepack": "linepack"},
)
