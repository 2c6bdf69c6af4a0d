"""Screening a table that is bound to no network: each column as its name suggests."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.intake import faults
from gaszoo.intake.chromatographs import analyser_faults
from gaszoo.intake.screening import AIR_TEMPERATURE, ANY, DAY_S, NETWORK_FLOW, Quantity, screen
from gaszoo.network.schema import plain_name
from gaszoo.tables.times import elapsed_seconds

_CALORIFIC = ANY._replace(low=1e-9, least_spike=0.01)
_TYPICAL_MJ_M3 = 39.0
# By the start of a column's quantity. Its unit is not known here, so only ratios are judged.
_KINDS = {
    r"demand|delivered": NETWORK_FLOW,
    r"temperature_c$": AIR_TEMPERATURE,
    r"pressure": ANY._replace(least_spike=0.4, is_relative=True),
    r"(set_)?calorific|(\w+_)?g?cv(_|$)": _CALORIFIC,
    r"open$|running$|set_|supply|\w*flow|injection|share_|gas_temperature|\w+_fraction": ANY,
    r"": ANY._replace(least_spike=0.6, is_relative=True),
}


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> Quantity:
    tail = plain_name(name.rpartition(".")[2])
    return next(kind for pattern, kind in _KINDS.items() if re.match(pattern, tail))


def screen_by_name(numbers: pd.DataFrame, recent_rows: int = 0) -> tuple[np.ndarray, list[str]]:
    """The causes [rows, columns], and a message for each column that is wrong as a whole.

    With `recent_rows`, only columns that jump, rest or only rise within those are looked at.
    """
    seconds = elapsed_seconds(pd.DatetimeIndex(numbers.index))
    values = numbers.to_numpy(float)
    names = [str(name) for name in numbers.columns]
    causes = np.zeros(values.shape, np.int8)
    refusals = []
    odd = _odd(values[-recent_rows - 1 :], names) if recent_rows else np.ones(len(names), bool)
    for at in np.flatnonzero(odd):
        try:
            causes[:, at] = _causes(values[:, at], seconds, names[at])
        except InputError as error:
            refusals.append(str(error))
    return causes, refusals


def _odd(values: np.ndarray, names: list[str]) -> np.ndarray:
    least = np.array([_kind_of(name).least_spike for name in names])
    steps = np.diff(values, axis=0)
    jumps = np.abs(steps) > 0.6 * np.minimum(least, 1) * np.abs(values[1:])
    is_wrong = faults.is_code(values) | (values <= 0) | np.isnan(values)
    return jumps.any(axis=0) | is_wrong.any(axis=0) | ((steps >= 0).mean(axis=0) > 0.85)


def _causes(series: np.ndarray, seconds: np.ndarray, name: str) -> np.ndarray:
    quantity = _kind_of(name)
    if quantity is not _CALORIFIC:
        return screen(series[:, None], seconds, [name], quantity, [DAY_S]).causes[:, 0]
    causes = screen(series[:, None], seconds, [name], ANY._replace(low=1e-9)).causes[:, 0]
    rows = np.flatnonzero(~np.isnan(series) & (causes == 0))
    if len(rows):
        # With no carried gas to excuse a front, these get the benefit of the doubt.
        scaled = series[rows] * (_TYPICAL_MJ_M3 / np.median(series[rows]))
        causes[rows] = analyser_faults(scaled, seconds[rows], is_command=True)
    return causes
