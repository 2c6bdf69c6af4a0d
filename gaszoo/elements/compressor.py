"""A compressor. Running, it never lowers pressure and passes no reverse flow."""

from typing import Any

import numpy as np

from gaszoo.elements.attributes import CAPACITY, HAS_BYPASS, MAX_OUTLET_PRESSURE
from gaszoo.elements.carried import OUTLET_TEMPERATURE
from gaszoo.elements.kind import NO_LIMIT, PRESSURE, RATIO, Attribute, Given, Kind
from gaszoo.elements.losses import LOSS_ATTRIBUTES, loss_settings
from gaszoo.elements.machine import HEAD_EXPONENT, head_j_kg
from gaszoo.elements.piece import (
    CAREFUL,
    OPEN_KG_S_PER_BAR,
    Piece,
    Port,
    greater,
    holding,
    holding_outlet,
    lesser,
    passing,
    shut,
    standing_open,
)
from gaszoo.elements.station import (
    BYPASS,
    GAS_POWER_W,
    MAX_OUTLET_BAR,
    MAX_RATIO,
    MIN_INLET_BAR,
    MOST_KG_S,
    has_inner_parts,
    within_load,
)
from gaszoo.jit import formula
from gaszoo.tables import units

KJ_PER_KWH = 3600.0
_PA_PER_BAR = 1e5


def _limits(given: Given) -> tuple[Any, ...]:
    return (
        given["capacity_kg_s"],
        given["max_outlet_pressure_bar"],
        given["min_inlet_pressure_bar"].clip(min=given["air_bar"]),
        given["max_ratio"],
        given["max_power_mw"] * 1e6 * given["efficiency"],
        given["bypass"],
        given["efficiency"],
        given["heat_rate_kj_kwh"] / KJ_PER_KWH,
        given["air_temperature_c"] + units.ZERO_CELSIUS_K,
        *loss_settings(given),
    )


@formula
def _law(port: Port, settings: np.ndarray) -> Piece:
    flow = port.flow
    if not port.is_on:
        return standing_open(port, flow) if settings[BYPASS] > 0 else shut(flow)
    suction_room_bar = port.inlet.bar - settings[MIN_INLET_BAR]
    piece = holding(suction_room_bar, 1.0, 0.0, MIN_INLET_BAR, -1.0, flow)
    piece = lesser(piece, holding_outlet(port, settings, PRESSURE, flow))
    piece = lesser(piece, holding_outlet(port, settings, MAX_OUTLET_BAR, flow))
    piece = lesser(piece, _holding_ratio(port, settings, RATIO))
    piece = lesser(piece, _holding_ratio(port, settings, MAX_RATIO))
    piece = lesser(piece, passing(settings, MOST_KG_S, flow))
    if has_inner_parts(settings):
        piece = within_load(piece, port, settings)
    elif flow > 0 and settings[GAS_POWER_W] < NO_LIMIT:
        piece = lesser(piece, _at_full_power(port, settings[GAS_POWER_W]))
    # It stands open rather than lower the pressure. Offering that any sooner makes Newton cycle.
    if port.inlet.bar > port.outlet.bar - 1e-9 or port.stage == CAREFUL:
        piece = greater(piece, standing_open(port, flow))
    return greater(piece, shut(flow))


@formula
def _holding_ratio(port: Port, settings: np.ndarray, driver: int) -> Piece:
    ratio = settings[driver]
    gap_bar = ratio * port.inlet.bar - port.outlet.bar
    return holding(gap_bar, ratio, 1.0, driver, port.inlet.bar, port.flow)


@formula
def _at_full_power(port: Port, power_w: float) -> Piece:
    inlet = port.inlet
    raised_bar = max(port.outlet.bar, inlet.bar)
    ratio = raised_bar / inlet.bar
    head = head_j_kg(inlet.bar, ratio, inlet.density)
    used_w = port.flow * head
    flow_work_j_kg = _PA_PER_BAR * inlet.bar / inlet.density
    watts_per_bar = port.flow * (head * HEAD_EXPONENT + flow_work_j_kg) / raised_bar
    # The head follows the inlet's pressure through the ratio, and through its compressibility.
    real_gas_w_per_bar = used_w * (1 / inlet.bar - inlet.density_per_bar / inlet.density)

    reachable_bar = raised_bar + (power_w - used_w) / watts_per_bar
    slack_bar = reachable_bar - port.outlet.bar - port.flow / OPEN_KG_S_PER_BAR
    conductance = 1 / (head / watts_per_bar + 1 / OPEN_KG_S_PER_BAR)
    return Piece(
        slack_bar,
        port.flow + conductance * slack_bar,
        conductance * (ratio - real_gas_w_per_bar / watts_per_bar),
        conductance,
        np.int64(GAS_POWER_W),  # type: ignore[arg-type]
        conductance / watts_per_bar,
    )


EFFICIENCY = Attribute(
    "efficiency",
    "",
    units.NO_UNIT | dict.fromkeys(("%", "pct", "percent"), units.Unit(0.01)),
    0.05,
    1,
    default=0.8,
    harmless=(1, 1),
    advice="a pipe's friction is set by roughness_mm or friction_factor",
    synonyms=("isentropic_efficiency", "adiabatic_efficiency"),
    lookalikes=("eta",),
)
HEAT_RATE = Attribute(
    "heat_rate",
    "kj_kwh",
    {
        "kj_kwh": units.Unit(1.0),
        "mj_kwh": units.Unit(1e3),
        "btu_kwh": units.Unit(1.05505585),
        "btu_hph": units.Unit(1.05505585 / 0.74569987),
    },
    KJ_PER_KWH,
    1e5,
    default=0.0,
)
_ATTRIBUTES = (
    CAPACITY,
    Attribute(
        "max_ratio",
        low=1,
        default=1000.0,
        harmless=(1, 1),
        synonyms=("max_pressure_ratio", "max_compression_ratio"),
        lookalikes=("ratio", "pressure_ratio", "compression_ratio"),
    ),
    Attribute(
        "max_power",
        "mw",
        units.POWER,
        0,
        default=NO_LIMIT,
        synonyms=("power_limit",),
        lookalikes=("power", "rated_power", "installed_power"),
    ),
    EFFICIENCY,
    HAS_BYPASS,
    HEAT_RATE,
    Attribute(
        "air_temperature", "c", {"c": units.Unit(1.0)}, -70, 60, default=15.0, harmless=(-70, 60)
    ),
    *LOSS_ATTRIBUTES,
    Attribute(
        "min_inlet_pressure",
        "bar",
        units.PRESSURE,
        0,
        1e3,
        default=0.0,
        advice="give its inlet node a min_pressure_bar",
        synonyms=("min_suction_pressure",),
    ),
    MAX_OUTLET_PRESSURE,
    OUTLET_TEMPERATURE,
)

COMPRESSOR = Kind(
    "compressor",
    _ATTRIBUTES,
    states={"flow": "device_flow"},
    setpoints={"set_outlet_pressure": PRESSURE, "set_ratio": RATIO},
    switch="running",
    law=_law,
    limits=_limits,
)
