"""A regulator: it never raises pressure, and passes no reverse flow."""

import math
from typing import Any

import numpy as np

from gaszoo.elements.attributes import CAPACITY, MAX_OUTLET_PRESSURE
from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE, Given, Kind
from gaszoo.elements.piece import (
    GUESS,
    ROOM_BAR,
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

_CAPACITY, _MAX_OUTLET_BAR = range(CHANNELS, CHANNELS + 2)


def _limits(given: Given) -> tuple[Any, ...]:
    return given["capacity_kg_s"], given["max_outlet_pressure_bar"]


@formula
def _law(port: Port, settings: np.ndarray) -> Piece:
    flow = port.flow
    if not port.is_on:
        return shut(flow)
    has_room = port.outlet.bar < min(port.inlet.bar, settings[_MAX_OUTLET_BAR]) - ROOM_BAR
    if port.stage == GUESS and has_room and not math.isnan(settings[FLOW]):
        flow = min(settings[FLOW], settings[_CAPACITY])
    piece = standing_open(port, flow)
    piece = lesser(piece, holding_outlet(port, settings, PRESSURE, flow))
    piece = lesser(piece, holding_outlet(port, settings, _MAX_OUTLET_BAR, flow))
    piece = lesser(piece, passing(settings, FLOW, flow))
    piece = lesser(piece, passing(settings, _CAPACITY, flow))
    return greater(piece, shut(flow))


REGULATOR = Kind(
    "regulator",
    (CAPACITY, MAX_OUTLET_PRESSURE),
    states={"flow": "device_flow"},
    setpoints={"set_outlet_pressure": PRESSURE, "set_flow": FLOW},
    switch="open",
    law=_law,
    limits=_limits,
)
