"""Junctions, and the terminals where gas enters or leaves: sources and users."""

import math
from typing import Any

import numpy as np

from gaszoo.elements.attributes import MAX_PRESSURE, MIN_PRESSURE
from gaszoo.elements.kind import CHANNELS, FLOW, NO_LIMIT, PRESSURE, Attribute, Given, Kind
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
)
from gaszoo.jit import formula
from gaszoo.tables import units

# Where a commanded supply gives way if its node states no maximum. No network gets near it.
HIGHEST_BAR = 1000.0

_MAX_SUPPLY, _TOP_BAR, _AIR_BAR = range(CHANNELS, CHANNELS + 3)


def _limits(given: Given) -> tuple[Any, ...]:
    top_bar = given["max_pressure_bar"].clip(max=HIGHEST_BAR)
    return given["max_supply_kg_s"], top_bar, given["air_bar"]


@formula
def _law(port: Port, settings: np.ndarray) -> Piece:
    """The injection. A commanded flow gives way where pressure runs out."""
    if not math.isnan(settings[PRESSURE]):
        held = holding_outlet(port, settings, PRESSURE, port.flow)
        return lesser(held, passing(settings, _MAX_SUPPLY, port.flow))
    if settings[FLOW] > 0:
        return _injecting(port, settings)
    return _withdrawing(port, settings)


@formula
def _injecting(port: Port, settings: np.ndarray) -> Piece:
    flow = port.flow
    if port.stage == GUESS and port.outlet.bar < settings[_TOP_BAR] - ROOM_BAR:
        flow = min(settings[FLOW], settings[_MAX_SUPPLY])
    piece = holding_outlet(port, settings, _TOP_BAR, flow)
    piece = lesser(piece, passing(settings, FLOW, flow))
    piece = lesser(piece, passing(settings, _MAX_SUPPLY, flow))
    return greater(piece, shut(flow))


@formula
def _withdrawing(port: Port, settings: np.ndarray) -> Piece:
    flow = port.flow
    if port.stage == GUESS and port.outlet.bar > settings[_AIR_BAR] + ROOM_BAR:
        flow = settings[FLOW]
    curtailed = lesser(holding_outlet(port, settings, _AIR_BAR, flow), shut(flow))
    # The command wins a tie, so that an idle user still has a derivative by its demand.
    return greater(passing(settings, FLOW, flow), curtailed)


_ATTRIBUTES = (
    Attribute(
        "elevation",
        "m",
        units.LENGTH,
        -11_000,
        20_000,
        synonyms=("height", "altitude", "z", "geodetic_height", "height_above_sea_level"),
        lookalikes=("level", "ground_level", "ground_height", "node_height", "h"),
    ),
    MIN_PRESSURE,
    MAX_PRESSURE,
    Attribute("priority", low=0),
    Attribute("x"),
    Attribute("y"),
)
_SUPPLY_LIMIT = Attribute(
    "max_supply",
    "kg_s",
    units.FLOW,
    0,
    default=NO_LIMIT,
    advice="give the link that feeds it a capacity_kg_s",
    synonyms=("max_injection", "supply_capacity", "supply_limit"),
    lookalikes=("capacity", "max_flow"),
)

SOURCE = Kind(
    "source",
    (*_ATTRIBUTES, _SUPPLY_LIMIT),
    states={"injection": "terminal_flow"},
    setpoints={"set_pressure": PRESSURE, "supply": FLOW},
    law=_law,
    limits=_limits,
)
USER = Kind(
    "user",
    _ATTRIBUTES,
    states={"delivered": "terminal_flow"},
    setpoints={"demand": FLOW},
    law=_law,
    limits=_limits,
)
JUNCTION = Kind("junction", _ATTRIBUTES, states={})
