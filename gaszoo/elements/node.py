"""Junctions, and the terminals where gas enters or leaves: sources and users."""

import math
from typing import Any

import numpy as np

from gaszoo.elements.attributes import MAX_PRESSURE, MIN_PRESSURE
from gaszoo.elements.carried import GAS_LIMITS, SENT_TEMPERATURE
from gaszoo.elements.kind import FLOW, NO_LIMIT, PRESSURE, Attribute, Given, Kind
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
from gaszoo.elements.storage import (
    AIR_BAR,
    LEAST_FLOW,
    MOST_FLOW,
    STORAGE_ATTRIBUTES,
    TOP_BAR,
    storage_settings,
)
from gaszoo.jit import formula
from gaszoo.tables import units

# Where a commanded supply gives way if its node states no maximum. No network gets near it.
HIGHEST_BAR = 1000.0


def _limits(given: Given) -> tuple[Any, ...]:
    top_bar = given["max_pressure_bar"].clip(max=HIGHEST_BAR)
    return given["max_supply_kg_s"], top_bar, given["air_bar"], *storage_settings(given)


@formula
def _law(port: Port, settings: np.ndarray) -> Piece:
    """The injection. A commanded flow gives way where pressure runs out."""
    if not math.isnan(settings[PRESSURE]):
        held = holding_outlet(port, settings, PRESSURE, port.flow)
        held = lesser(held, passing(settings, MOST_FLOW, port.flow))
        return greater(held, passing(settings, LEAST_FLOW, port.flow))
    if settings[FLOW] > 0:
        return _injecting(port, settings)
    return _withdrawing(port, settings)


@formula
def _injecting(port: Port, settings: np.ndarray) -> Piece:
    flow = port.flow
    if port.stage == GUESS and port.outlet.bar < settings[TOP_BAR] - ROOM_BAR:
        flow = min(settings[FLOW], settings[MOST_FLOW])
    piece = holding_outlet(port, settings, TOP_BAR, flow)
    piece = lesser(piece, passing(settings, FLOW, flow))
    piece = lesser(piece, passing(settings, MOST_FLOW, flow))
    return greater(piece, shut(flow))


@formula
def _withdrawing(port: Port, settings: np.ndarray) -> Piece:
    flow = port.flow
    if port.stage == GUESS and port.outlet.bar > settings[AIR_BAR] + ROOM_BAR:
        flow = max(settings[FLOW], settings[LEAST_FLOW])
    curtailed = lesser(holding_outlet(port, settings, AIR_BAR, flow), shut(flow))
    # The command wins a tie, so that an idle user still has a derivative by its demand.
    wanted = greater(passing(settings, FLOW, flow), passing(settings, LEAST_FLOW, flow))
    return greater(wanted, curtailed)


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
    *GAS_LIMITS,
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
    (*_ATTRIBUTES, _SUPPLY_LIMIT, SENT_TEMPERATURE),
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
# Only the table of nodes knows this kind. In arrays and time tables a site is a source.
STORAGE = Kind("storage", (*SOURCE.attributes, *STORAGE_ATTRIBUTES), states={})
JUNCTION = Kind("junction", _ATTRIBUTES, states={})
