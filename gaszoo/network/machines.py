"""One unit's row in a table of machines, from what the tables of its station say of it."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gaszoo.elements import machine
from gaszoo.elements.compressor import EFFICIENCY, KJ_PER_KWH
from gaszoo.elements.kind import NO_LIMIT
from gaszoo.errors import InputError
from gaszoo.network.map_fits import MapFit
from gaszoo.network.station_tables import FITS

# A row of the table of units, by column.
Unit = dict[str, Any]
_MAP_FITS = ("head_fit", "efficiency_fit", "surge_fit", "choke_fit")
_PISTON_COLUMNS = ("max_torque_knm", "max_ratio", "unloads_to", "efficiency")
_USUAL_PISTON_RATIO = 4.0


def machine_row(
    unit: Unit, of_map: MapFit | None, power_kw: np.ndarray | None, fuel_kw: np.ndarray | None
) -> np.ndarray:
    """Without its place in a configuration. The other arguments are fits of its points, if any."""
    row = np.zeros(machine.COLUMNS)
    is_piston = not math.isnan(unit["swept_volume_m3"])
    has_fits = any(unit[name] for name in _MAP_FITS)
    if is_piston + has_fits + (of_map is not None) != 1:
        raise InputError("give it just one of: points in maps, a swept_volume_m3, or fits")
    if is_piston:
        _set_piston(row, unit)
    else:
        _set_turbo(row, unit, of_map or _stated_map(unit))
    if row[machine.MIN_RPM] > row[machine.MAX_RPM]:
        raise InputError("its min_speed_rpm is above its max_speed_rpm")

    rated = np.r_[1e3 * unit["max_power_mw"], np.zeros(8)]
    power_kw = _one_of("its drive's power", power_kw, _fit(unit, "power_fit"), rated)
    row[machine.POWER_FIT :] = np.r_[NO_LIMIT, np.zeros(8)] if power_kw is None else power_kw
    steady_rate = np.array([0.0, unit["heat_rate_kj_kwh"] / KJ_PER_KWH, 0.0])
    fuel_kw = _one_of("its fuel", fuel_kw, _fit(unit, "fuel_fit"), steady_rate)
    if fuel_kw is not None:
        row[machine.FUEL_FIT : machine.HEAD_FIT] = fuel_kw
    return row


def _one_of(what: str, *fits: np.ndarray | None) -> np.ndarray | None:
    given = [fit for fit in fits if fit is not None and not np.isnan(fit).any()]
    if len(given) > 1:
        raise InputError(f"{what} is given twice")
    return given[0] if given else None


def _fit(unit: Unit, name: str) -> np.ndarray | None:
    if not unit[name]:
        return None
    numbers = pd.to_numeric(unit[name].split(), errors="coerce")
    if len(numbers) != FITS[name] or not np.isfinite(numbers).all():
        raise InputError(f"its {name} must be {FITS[name]} numbers with spaces between them")
    return np.array(unit[name].split(), float)


def _speeds_rpm(unit: Unit) -> tuple[float, float]:
    if math.isnan(unit["min_speed_rpm"] + unit["max_speed_rpm"]):
        raise InputError("it needs a min_speed_rpm and a max_speed_rpm")
    return unit["min_speed_rpm"], unit["max_speed_rpm"]


def _stated_map(unit: Unit) -> MapFit:
    fits = [fit for name in _MAP_FITS if (fit := _fit(unit, name)) is not None]
    if len(fits) < len(_MAP_FITS):
        raise InputError(f"it needs all of {', '.join(_MAP_FITS)}")
    return MapFit(*_speeds_rpm(unit), *fits)


def _set_piston(row: np.ndarray, unit: Unit) -> None:
    row[[machine.MIN_RPM, machine.MAX_RPM]] = _speeds_rpm(unit)
    m3_s_per_rpm = unit["swept_volume_m3"] / 60
    unloads_to = np.nan_to_num(unit["unloads_to"], nan=1.0)
    row[machine.SLOW_SURGE_FLOW] = unloads_to * m3_s_per_rpm * row[machine.MIN_RPM]
    row[machine.FAST_CHOKE_FLOW] = m3_s_per_rpm * row[machine.MAX_RPM]
    row[machine.SWEPT_VOLUME] = unit["swept_volume_m3"]
    row[machine.MAX_TORQUE] = np.nan_to_num(unit["max_torque_knm"], nan=NO_LIMIT)
    row[machine.MAX_RATIO] = np.nan_to_num(unit["max_ratio"], nan=_USUAL_PISTON_RATIO)
    row[machine.EFFICIENCY_FIT] = np.nan_to_num(unit["efficiency"], nan=EFFICIENCY.default)


def _set_turbo(row: np.ndarray, unit: Unit, fit: MapFit) -> None:
    for column in _PISTON_COLUMNS:
        if not math.isnan(unit[column]):
            raise InputError(f"its {column} does nothing on a unit with a map; leave it blank")
    row[machine.MIN_RPM] = fit.min_rpm
    row[machine.MAX_RPM] = fit.max_rpm
    row[machine.SURGE_FIT : machine.CHOKE_FIT] = fit.surge
    row[machine.CHOKE_FIT : machine.FUEL_FIT] = fit.choke
    row[machine.HEAD_FIT : machine.EFFICIENCY_FIT] = fit.head
    row[machine.EFFICIENCY_FIT : machine.POWER_FIT] = fit.efficiency
    for speed_rpm, surge, choke in (
        (fit.min_rpm, machine.SLOW_SURGE_FLOW, machine.SLOW_CHOKE_FLOW),
        (fit.max_rpm, machine.FAST_SURGE_FLOW, machine.FAST_CHOKE_FLOW),
    ):
        speed_line = fit.head.reshape(3, 3) @ speed_rpm ** np.arange(3)
        with np.errstate(divide="ignore", invalid="ignore"):
            row[choke] = machine.rising_root(*(fit.choke - speed_line))
            row[surge] = max(machine.rising_root(*(fit.surge - speed_line)), 0.01 * row[choke])
        choke_kj_kg = machine.quadratic(row, machine.CHOKE_FIT, row[choke])
        if not (0 < row[surge] < row[choke] < math.inf and choke_kj_kg > 0):
            raise InputError(f"its line at {speed_rpm:g} rpm does not run from surge to choke")
    row[machine.PEAK_FLOW] = row[machine.FAST_SURGE_FLOW]
    _, slope, bend = speed_line
    if bend < 0:
        peak_m3_s = min(-slope / (2 * bend), row[machine.FAST_CHOKE_FLOW])
        row[machine.PEAK_FLOW] = max(peak_m3_s, row[machine.FAST_SURGE_FLOW])


def highest_head_kj_kg(row: np.ndarray) -> float:
    """What decides a unit's share of the ratio, in series with others."""
    if row[machine.SWEPT_VOLUME] > 0:
        # Any usual gas will do.
        return float(machine.head_j_kg(50.0, row[machine.MAX_RATIO], 40.0)) / 1e3
    flow_m3_s = row[machine.PEAK_FLOW]
    return float(machine.biquadratic(row, machine.HEAD_FIT, flow_m3_s, row[machine.MAX_RPM]))
