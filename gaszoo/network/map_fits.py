"""Fitting a vendor's points with the polynomials that a unit's row in a table of machines holds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import polynomial

from gaszoo.errors import InputError
from gaszoo.network.station_tables import row_name

_FEWEST_POINTS_ON_A_LINE = 3
_FEWEST_LINES = 3
# Points whose speeds are this close lie on one line.
_SAME_SPEED = 0.005
_MADE_UP_SPEEDS = (0.95, 1.05)
# A point that a fit misses by more is a slip, or belongs to another machine.
_WORST_MISS = 0.12


class MapFit(NamedTuple):
    min_rpm: float
    max_rpm: float
    head: np.ndarray
    efficiency: np.ndarray
    surge: np.ndarray
    choke: np.ndarray


def fit_map(points: pd.DataFrame, min_rpm: float, max_rpm: float) -> MapFit:
    """Each speed line runs from surge, at its least flow, to choke.

    Args:
        points: One unit's rows of the table of maps.
        min_rpm: NaN for that of the slowest line. The fan laws reach beyond the lines.
        max_rpm: Likewise.
    """
    lines = _speed_lines(points)
    speeds = [line["speed_rpm"].mean() for line in lines]
    min_rpm = float(np.nan_to_num(min_rpm, nan=speeds[0]))
    max_rpm = float(np.nan_to_num(max_rpm, nan=speeds[-1]))
    slowest = lines[0]
    fastest = lines[-1]
    if min_rpm < (1 - _SAME_SPEED) * speeds[0]:
        lines.append(_by_fan_laws(slowest, min_rpm / speeds[0]))
    if max_rpm > (1 + _SAME_SPEED) * speeds[-1]:
        lines.append(_by_fan_laws(fastest, max_rpm / speeds[-1]))
    if len(lines) < _FEWEST_LINES:
        lines += [_by_fan_laws(fastest, factor) for factor in _MADE_UP_SPEEDS]

    every = pd.concat(lines)
    fits = []
    for column in ("head_kj_kg", "efficiency"):
        fits.append(_surface(every["flow_m3_s"], every["speed_rpm"], every[column]))
        fitted = polynomial.polyval2d(
            points["flow_m3_s"], points["speed_rpm"], fits[-1].reshape(3, 3)
        )
        _refuse_outlier(points, column, np.asarray(fitted))
    for end in (0, -1):
        edge = pd.DataFrame([line.iloc[end] for line in lines])
        fits.append(_curve(edge["flow_m3_s"], edge["head_kj_kg"]))
    return MapFit(min_rpm, max_rpm, *fits)


def fit_drive_power_kw(points: pd.DataFrame) -> np.ndarray | None:
    """By air temperature and speed, either of which may be left out. None without such points."""
    points = points.dropna(subset="max_power_mw")
    if points.empty:
        return None
    for column in ("air_temperature_c", "speed_rpm"):
        is_blank = points[column].isna()
        if is_blank.any() and not is_blank.all():
            raise InputError(f"{row_name(points, int(is_blank.argmax()))}: no {column}")
    air_c = points["air_temperature_c"].fillna(0)
    speed_rpm = points["speed_rpm"].fillna(0)
    fit = _surface(air_c, speed_rpm, 1e3 * points["max_power_mw"])
    fitted_kw = polynomial.polyval2d(air_c, speed_rpm, fit.reshape(3, 3))
    _refuse_outlier(points, "max_power_mw", np.asarray(fitted_kw) / 1e3)
    return fit


def fit_fuel_kw(points: pd.DataFrame) -> np.ndarray | None:
    """By shaft power. One point gives a constant heat rate, and none gives None."""
    is_half_given = points["fuel_mw"].isna() != points["shaft_power_mw"].isna()
    if is_half_given.any():
        place = row_name(points, int(is_half_given.argmax()))
        raise InputError(f"{place}: give shaft_power_mw and fuel_mw together")
    points = points.dropna(subset="fuel_mw")
    if points.empty:
        return None
    is_impossible = points["fuel_mw"] <= points["shaft_power_mw"]
    if is_impossible.any():
        place = row_name(points, int(is_impossible.argmax()))
        raise InputError(f"{place}: fuel_mw must be more than shaft_power_mw")
    shaft_kw = 1e3 * points["shaft_power_mw"]
    fuel_kw = 1e3 * points["fuel_mw"]
    if shaft_kw.nunique() == 1:
        return np.array([0.0, fuel_kw.mean() / max(shaft_kw.mean(), 1.0), 0.0])
    fit = _curve(shaft_kw, fuel_kw)
    _refuse_outlier(points, "fuel_mw", np.asarray(polynomial.polyval(shaft_kw, fit)) / 1e3)
    return fit


def _speed_lines(points: pd.DataFrame) -> list[pd.DataFrame]:
    """The slowest first, each in order of flow."""
    points = points.sort_values("speed_rpm", kind="stable")
    numbers = (points["speed_rpm"].pct_change() > _SAME_SPEED).cumsum().to_numpy()
    lines = [line.sort_values("flow_m3_s") for _, line in points.groupby(numbers)]
    for line in lines:
        speed = f"the line at {line['speed_rpm'].iloc[0]:g} rpm"
        if line["flow_m3_s"].nunique() < _FEWEST_POINTS_ON_A_LINE:
            raise InputError(
                f"{row_name(line, 0)}: {speed} needs {_FEWEST_POINTS_ON_A_LINE} points or more, "
                "from surge to choke"
            )
        if line["head_kj_kg"].iloc[0] <= line["head_kj_kg"].iloc[-1]:
            raise InputError(f"{row_name(line, 0)}: on {speed}, head must fall as flow rises")
    return lines


def _by_fan_laws(line: pd.DataFrame, factor: float) -> pd.DataFrame:
    return line.assign(
        speed_rpm=line["speed_rpm"] * factor,
        flow_m3_s=line["flow_m3_s"] * factor,
        head_kj_kg=line["head_kj_kg"] * factor**2,
    )


def _degree(values: pd.Series) -> int:
    return min(values.nunique() - 1, 2)


def _curve(x: pd.Series, y: pd.Series) -> np.ndarray:
    fit = polynomial.polyfit(x.to_numpy(float), y.to_numpy(float), _degree(x))
    return np.pad(fit, (0, 3 - len(fit)))


def _surface(x: pd.Series, speed_rpm: pd.Series, values: pd.Series) -> np.ndarray:
    """Nine coefficients, for the least relative error."""
    degrees = [_degree(x), _degree(speed_rpm)]
    terms = polynomial.polyvander2d(x.to_numpy(), speed_rpm.to_numpy(), degrees)
    weights = 1 / np.maximum(values.to_numpy(), 0.01 * values.max() + 1e-9)
    terms = terms * weights[:, None]
    sizes = np.abs(terms).max(axis=0)
    solved = np.linalg.lstsq(terms / sizes, values.to_numpy() * weights)[0] / sizes
    fit = np.zeros((3, 3))
    fit[: degrees[0] + 1, : degrees[1] + 1] = solved.reshape(degrees[0] + 1, -1)
    return fit.ravel()


def _refuse_outlier(points: pd.DataFrame, column: str, fitted: np.ndarray) -> None:
    given = points[column].to_numpy()
    misses = np.abs(fitted - given) / np.maximum(given, 0.3 * given.max() + 1e-9)
    at = int(misses.argmax())
    if misses[at] > _WORST_MISS:
        raise InputError(
            f"{row_name(points, at)}: {column} is {given[at]:g} where the points as a whole give "
            f"{fitted[at]:.3g}; look for a slip in this row or one near it"
        )
