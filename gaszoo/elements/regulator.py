"""A regulator: it never raises pressure, and passes no reverse flow."""

import math
from typing import Any

import numpy as np

from gaszoo.elements import losses
from gaszoo.elements.attributes import CAPACITY, HAS_BYPASS, MAX_OUTLET_PRESSURE
from gaszoo.elements.carried import OUTLET_TEMPERATURE
from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE, Given, Kind
from gaszoo.elements.piece import (
    GUESS,
    OPEN_KG_S_PER_BAR,
    ROOM_BAR,
    SEVERAL,
    Piece,
    Port,
    greater,
    holding_outlet,
    lesser,
    passing,
    shut,
    standing_open,
)
from gaszoo.jit import formula

_CAPACITY, _MAX_OUTLET_BAR, _BYPASS, _LOSSES = range(CHANNELS, CHANNELS + 4)


def _limits(given: Given) -> tuple[Any, ...]:
    limits = given["capacity_kg_s"], given["max_outlet_pressure_bar"], given["bypass"]
    return *limits, *losses.loss_settings(given)


@formula
def _law(port: Port, settings: np.ndarray) -> Piece:
    flow = port.flow
    if not port.is_on:
        return shut(flow)
    has_room = port.outlet.bar < min(port.inlet.bar, settings[_MAX_OUTLET_BAR]) - ROOM_BAR
    if port.stage == GUESS and has_room and not math.isnan(settings[FLOW]):
        flow = min(settings[FLOW], settings[_CAPACITY])
    piece = _wide_open(port, settings, flow)
    piece = lesser(piece, holding_outlet(port, settings, PRESSURE, flow))
    piece = lesser(piece, holding_outlet(port, settings, _MAX_OUTLET_BAR, flow))
    piece = lesser(piece, passing(settings, FLOW, flow))
    piece = lesser(piece, passing(settings, _CAPACITY, flow))
    return greater(piece, shut(flow))


@formula
def _wide_open(port: Port, settings: np.ndarray, flow: float) -> Piece:
    """Without a set point the gas goes through its bypass, if it has one, and loses nothing."""
    is_unset = math.isnan(settings[PRESSURE]) and math.isnan(settings[FLOW])
    if not losses.has_losses(settings, _LOSSES) or (is_unset and settings[_BYPASS] > 0):
        return standing_open(port, flow)
    inlet = port.inlet
    outlet = port.outlet
    inlet_drag = settings[_LOSSES + losses.INLET_DRAG] / inlet.density
    outlet_drag = settings[_LOSSES + losses.OUTLET_DRAG] / outlet.density
    drag = inlet_drag + outlet_drag
    fixed_bar = settings[_LOSSES + losses.INLET_BAR] + settings[_LOSSES + losses.OUTLET_BAR]
    gap_bar = inlet.bar - outlet.bar - fixed_bar

    # The tangent is taken within the flows that the pressure could drive.
    forward = max(flow, 0.0)
    near = forward if drag * forward**2 <= inlet.bar else math.sqrt(inlet.bar / drag)
    conductance = 1 / (2 * drag * near + 1 / OPEN_KG_S_PER_BAR)
    return Piece(
        gap_bar - drag * forward**2 - flow / OPEN_KG_S_PER_BAR,
        conductance * (gap_bar + drag * near**2),
        conductance * (1 + inlet_drag * near**2 * inlet.density_per_bar / inlet.density),
        conductance * max(1 - outlet_drag * near**2 * outlet.density_per_bar / outlet.density, 0.1),
        np.int64(SEVERAL),  # type: ignore[arg-type]
        0.0,
    )


REGULATOR = Kind(
    "regulator",
    (CAPACITY, HAS_BYPASS, *losses.LOSS_ATTRIBUTES, MAX_OUTLET_PRESSURE, OUTLET_TEMPERATURE),
    states={"flow": "device_flow"},
    setpoints={"set_outlet_pressure": PRESSURE, "set_flow": FLOW},
    switch="open",
    law=_law,
    limits=_limits,
)
