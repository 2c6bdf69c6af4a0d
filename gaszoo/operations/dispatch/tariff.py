"""From what is to be minimised, and the user's prices, to a price for each unit's energy."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, name_some, source_of, suggest
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.times import in_time_order

OBJECTIVES = ("energy", "fuel", "cost")
Prices: TypeAlias = pd.Series | pd.DataFrame | None
# Where fuel is minimised, this price keeps electric units from running for nothing.
_TIE_BREAK = 0.01


class Tariff(NamedTuple):
    """The price of a MWh at the shaft and of a MWh of fuel: [times - 1, compressors]."""

    shaft: np.ndarray
    fuel: np.ndarray


def burns_gas(network: Network) -> np.ndarray:
    """Per compressor."""
    layout = layout_of(network)
    return np.isin(np.arange(layout.compressors.stop), layout.burners)


def tariff_of(network: Network, minimize: str, prices: Prices, times: pd.DatetimeIndex) -> Tariff:
    """For each span between two of `times`."""
    burns = burns_gas(network)
    ones = np.ones((len(times) - 1, len(burns)))
    if minimize == "cost":
        with located(source_of(prices, "prices")):
            by_unit = _unit_prices(network, _in_force(prices, times))
        return Tariff(by_unit * ~burns, by_unit * burns)
    if minimize == "fuel" and burns.any():
        return Tariff(ones * ~burns * _TIE_BREAK, ones * burns)
    return Tariff(ones, 0 * ones)


def _in_force(prices: Prices, times: pd.DatetimeIndex) -> pd.DataFrame:
    """Each price holds until the next, and the last for as long as the one before it."""
    table = in_time_order(prices.to_frame() if isinstance(prices, pd.Series) else prices)
    if (table.index[0].tz is None) != (times.tz is None):
        raise InputError("it and the history must both have a time zone, or neither")
    numbers = np.column_stack([to_numbers(column) for _, column in table.items()])
    table = pd.DataFrame(numbers, table.index, table.columns)
    middles = times[:-1] + (times[1:] - times[:-1]) / 2
    for name, column in table.items():
        given = column.dropna()
        if not len(given) or np.isinf(given).any():
            raise InputError(f"column {name} is blank, or has an infinite price")
        span = given.index.to_series().diff().max() if len(given) > 1 else times[-1] - times[0]
        if given.index[0] - span > middles[0] or given.index[-1] + span < middles[-1]:
            raise InputError(
                f"column {name} runs from {given.index[0]} to {given.index[-1]}, and the schedule "
                f"from {times[0]} to {times[-1]}"
            )
    rows = (table.index.searchsorted(middles, side="right") - 1).clip(min=0)
    return table.ffill().bfill().iloc[rows]


def _unit_prices(network: Network, table: pd.DataFrame) -> np.ndarray:
    """A unit's own column, or that of its kind of drive, or the only one."""
    layout = layout_of(network)
    ids = layout.device_ids[layout.compressors]
    known = [*ids, "electricity", "fuel"]
    names = [str(name) for name in table.columns]
    if len(names) == 1 and names[0] not in known:
        return np.tile(table.to_numpy(), len(ids))
    for name in names:
        if name not in known:
            raise InputError(
                f"column {name} is not electricity, fuel or a compressor.{suggest(name, known)}"
            )
    drives = np.where(burns_gas(network), "fuel", "electricity")
    wanted = np.where(np.isin(ids, names), ids, drives)
    positions = pd.Index(names).get_indexer(wanted)
    if (positions < 0).any():
        lacking = " and ".join(np.unique(drives[positions < 0]))
        raise InputError(f"it has no price for {name_some(ids[positions < 0])}; add {lacking}")
    return table.to_numpy()[:, positions]
