"""Leaks in a schedule or a future, as columns `<node>.leak_<unit>`."""

from functools import lru_cache

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.intake.columns import bind, slots_of
from gaszoo.intake.header import column_names
from gaszoo.intake.lookalikes import LEAK
from gaszoo.network.layout import no_leaks
from gaszoo.network.network import Network
from gaszoo.network.schema import plain_name
from gaszoo.tables import units
from gaszoo.tables.cells import to_numbers


@lru_cache(maxsize=16)
def leak_columns(network: Network, names: tuple[str, ...]) -> dict[int, tuple[int, str]]:
    """By position, the node and the unit of each column that gives a leak."""
    slots = slots_of(network)
    found = {}
    for position, why in bind(network, names).unbound.items():
        if why != LEAK:
            continue
        element, tail = slots.split(names[position])
        unit = units.split_unit(plain_name(tail), "leak")
        if (element, "pressure") not in slots.number or unit not in units.FLOW:
            raise InputError(f"column {names[position]}: write a leak as <node>.leak_kg_s")
        found[position] = slots.number[element, "pressure"], unit
    return found


def read_leaks(network: Network, table: pd.DataFrame) -> np.ndarray:
    """[rows, nodes] in kg/s, as `Commands` holds them. A blank keeps the value above it."""
    columns = leak_columns(network, column_names(table))
    if not columns:
        return no_leaks(len(table))
    leaks = np.zeros((len(table), len(network.node)))
    for position, (node, unit) in columns.items():
        given = pd.Series(to_numbers(table.iloc[:, position])).ffill().fillna(0.0).to_numpy()
        is_wrong = (given < 0) | np.isinf(given)
        if is_wrong.any():
            row = int(is_wrong.argmax())
            raise InputError(
                f"column {table.columns[position]} is {given[row]:g} at {table.index[row]}, "
                "but a leak is 0 or more"
            )
        leaks[:, node] += given * network.gas.scale(units.FLOW[unit])
    return leaks
