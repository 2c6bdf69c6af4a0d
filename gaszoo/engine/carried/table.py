"""A gas's temperature and volume, looked up by its pressure, its enthalpy and its tracers.

The table has a plane for each share of hydrogen. How rich the rest of the gas is enters through a
few linear terms. Enthalpies here are in J/kg, without the height's share.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.jit import Index, formula, inner
from gaszoo.network.tracers import HYDROGEN, MOLES, SUMMATION

KELVIN, SWELL = range(2)
TERMS = 4
_HYDROGEN_G_MOL = 2.01588
_HYDROGEN_SUMMATION = -0.01
_LEAST_SWELL = 0.05
_LEAST_KELVIN_PER_J = 1e-5
_INVERSIONS = 4


class GasTable(NamedTuple):
    values: np.ndarray  # [planes by pressures by enthalpies, terms by 2], per mole
    planes: int  # 1 if there is only the network's own gas, and then there is one term
    pressures: int
    enthalpies: int
    steps_per_bar: float
    lowest_j_mol: float
    steps_per_j_mol: float
    own_g_mol: float
    # The network's own gas without its hydrogen.
    base_summation: float
    base_g_mol: float


class Blend(NamedTuple):
    """Where a composition lies in the table."""

    g_mol: float
    moles: float  # in a kilogram, over those of the own gas
    plane: int
    next_plane_share: float
    richness: tuple[float, float, float]


class Properties(NamedTuple):
    """`swell` is the gas's volume over that of the own gas, at the network's own temperature."""

    kelvin: float
    kelvin_per_j: float
    swell: float
    swell_per_j: float
    swell_per_bar: float


@formula
def richness_of(
    table: GasTable, hydrogen: float, summation: float, g_mol: float
) -> tuple[float, float, float]:
    """How the part of a mixture that is not hydrogen differs from the base gas."""
    per_rest = 1 / max(1 - hydrogen, 1e-3)
    is_there = 1.0 if hydrogen < 0.999 else 0.0
    richer = (summation - hydrogen * _HYDROGEN_SUMMATION) * per_rest - table.base_summation
    heavier = (g_mol - hydrogen * _HYDROGEN_G_MOL) * per_rest - table.base_g_mol
    return is_there * richer, is_there * heavier, is_there * richer * richer


@formula
def blend_of(table: GasTable, values: np.ndarray, spot: Index) -> Blend:
    """Of the gas in one row of `values` [spots, channels]."""
    if table.planes == 1:
        return Blend(table.own_g_mol, 1.0, np.int64(0), 0.0, (0.0, 0.0, 0.0))  # type: ignore[arg-type]
    g_mol = 1 / values[spot, MOLES]
    hydrogen = values[spot, HYDROGEN] * g_mol
    richness = richness_of(table, hydrogen, values[spot, SUMMATION] * g_mol, g_mol)
    place = hydrogen * (table.planes - 1)
    plane = _step_below(place, table.planes)
    return Blend(g_mol, values[spot, MOLES] * table.own_g_mol, plane, place - plane, richness)


@formula
def _step_below(place: float, count: int) -> int:
    """Safe for NaN, which a failed step may leave behind."""
    return np.int64(min(place, count - 2.0) if place > 0 else 0.0)  # type: ignore[return-value]


@formula
def _in_plane(table: GasTable, blend: Blend, entry: int, part: int) -> float:
    value = table.values[np.uint64(entry), part]
    for term in range(1, TERMS):
        value += blend.richness[term - 1] * table.values[np.uint64(entry), 2 * term + part]
    return value


@formula
def _corner(table: GasTable, blend: Blend, entry: int, part: int) -> float:
    if table.planes == 1:
        return table.values[np.uint64(entry), part]
    lower = _in_plane(table, blend, entry, part)
    upper = _in_plane(table, blend, entry + table.pressures * table.enthalpies, part)
    return lower + blend.next_plane_share * (upper - lower)


@formula
def _bilinear(
    table: GasTable, blend: Blend, entry: int, part: int, bar_share: float, heat_share: float
) -> tuple[float, float, float]:
    """The value, and its change over one step of enthalpy and of pressure."""
    low = _corner(table, blend, entry, part)
    low_rise = _corner(table, blend, entry + 1, part) - low
    high = _corner(table, blend, entry + table.enthalpies, part)
    high_rise = _corner(table, blend, entry + table.enthalpies + 1, part) - high
    per_bar_step = high - low + heat_share * (high_rise - low_rise)
    value = low + heat_share * low_rise + bar_share * per_bar_step
    return value, low_rise + bar_share * (high_rise - low_rise), per_bar_step


@formula
def properties_inline(table: GasTable, blend: Blend, bar: float, enthalpy: float) -> Properties:
    """Beyond the table, enthalpy goes on in a straight line and pressure is held."""
    bar_place = min(bar * table.steps_per_bar, table.pressures - 1.0)
    steps_per_j = table.steps_per_j_mol * 1e-3 * blend.g_mol
    heat_place = enthalpy * steps_per_j - table.lowest_j_mol * table.steps_per_j_mol
    row = _step_below(bar_place, table.pressures)
    column = _step_below(heat_place, table.enthalpies)
    entry = (blend.plane * table.pressures + row) * table.enthalpies + column
    bar_share = bar_place - row
    heat_share = heat_place - column
    kelvin, warming, _ = _bilinear(table, blend, entry, KELVIN, bar_share, heat_share)
    swell, swelling, per_bar_step = _bilinear(table, blend, entry, SWELL, bar_share, heat_share)
    return Properties(
        kelvin,
        max(warming * steps_per_j, _LEAST_KELVIN_PER_J),
        blend.moles * max(swell, _LEAST_SWELL),
        blend.moles * swelling * steps_per_j,
        blend.moles * per_bar_step * table.steps_per_bar,
    )


@inner
def properties(table: GasTable, blend: Blend, bar: float, enthalpy: float) -> Properties:
    """`properties_inline`, compiled once for all the callers that are not in a hurry."""
    return properties_inline(table, blend, bar, enthalpy)


@inner
def enthalpy_at(table: GasTable, blend: Blend, bar: float, kelvin: float) -> float:
    """In J/kg."""
    enthalpy = 0.0
    for _ in range(_INVERSIONS):
        gas = properties(table, blend, bar, enthalpy)
        enthalpy += (kelvin - gas.kelvin) / gas.kelvin_per_j
    return enthalpy
