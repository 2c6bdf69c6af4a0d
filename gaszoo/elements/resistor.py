"""A resistor: a drop by drag factor, or a fixed drop in the direction of flow."""

import math
from typing import Any

import numpy as np

from gaszoo.elements.attributes import AS_RESISTOR, DIAMETER, DRAG_FACTOR, RATINGS
from gaszoo.elements.kind import CHANNELS, Attribute, Given, Kind
from gaszoo.elements.losses import drag_coefficient
from gaszoo.elements.piece import (
    CAREFUL,
    OPEN_KG_S_PER_BAR,
    Piece,
    Port,
    greater,
    holding,
    lesser,
    shut,
    standing_open,
)
from gaszoo.jit import formula
from gaszoo.tables import units

_DRAG, _LOSS_BAR = range(CHANNELS, CHANNELS + 2)


def _limits(given: Given) -> tuple[Any, ...]:
    return drag_coefficient(given["drag_factor"], given["diameter_mm"]), given["pressure_loss_bar"]


@formula
def _law(port: Port, settings: np.ndarray) -> Piece:
    if settings[_DRAG] > 0:
        return _dragging(port, settings[_DRAG])
    if settings[_LOSS_BAR] > 0:
        return _losing(port, settings[_LOSS_BAR])
    return standing_open(port, port.flow)


@formula
def _dragging(port: Port, drag: float) -> Piece:
    """drop = drag * flow * |flow| / density upstream."""
    is_forward = port.flow >= 0
    upstream = port.inlet if is_forward else port.outlet
    bar_per_flow_squared = drag / upstream.density
    drop_bar = port.inlet.bar - port.outlet.bar
    slack_bar = drop_bar - bar_per_flow_squared * port.flow * abs(port.flow)
    slack_bar -= port.flow / OPEN_KG_S_PER_BAR

    # The tangent is taken within the flows that the pressures could drive.
    most = math.sqrt(max(port.inlet.bar, port.outlet.bar) / bar_per_flow_squared)
    near = min(max(port.flow, -most), most)
    loss_bar = bar_per_flow_squared * near * abs(near)
    conductance = 1 / (2 * bar_per_flow_squared * abs(near) + 1 / OPEN_KG_S_PER_BAR)
    per_upstream = conductance * (1 + abs(loss_bar) * upstream.density_per_bar / upstream.density)
    return Piece(
        slack_bar,
        conductance * (drop_bar + loss_bar),
        per_upstream if is_forward else conductance,
        conductance if is_forward else per_upstream,
        np.int64(_DRAG),  # type: ignore[arg-type]
        -conductance * loss_bar / drag,
    )


@formula
def _losing(port: Port, loss_bar: float) -> Piece:
    """Nothing flows until the drop reaches the loss."""
    drop_bar = port.inlet.bar - port.outlet.bar
    forward = holding(drop_bar - loss_bar, 1.0, 1.0, _LOSS_BAR, -1.0, port.flow)
    backward = holding(drop_bar + loss_bar, 1.0, 1.0, _LOSS_BAR, 1.0, port.flow)
    if port.stage == CAREFUL:
        return greater(forward, lesser(backward, shut(port.flow)))
    # To leap from one direction straight to the other makes Newton cycle.
    if drop_bar > 0 or (drop_bar == 0 and port.flow >= 0):
        return greater(forward, shut(port.flow))
    return lesser(backward, shut(port.flow))


_PRESSURE_LOSS = Attribute(
    "pressure_loss",
    "bar",
    units.PRESSURE_DIFFERENCE,
    0,
    1e3,
    default=0.0,
    advice=AS_RESISTOR,
    lookalikes=("pressure_drop",),
)

RESISTOR = Kind(
    "resistor",
    (DIAMETER, DRAG_FACTOR, _PRESSURE_LOSS, *RATINGS),
    states={"flow": "device_flow"},
    law=_law,
    limits=_limits,
)
