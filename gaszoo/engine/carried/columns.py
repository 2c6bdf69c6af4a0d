"""The carried gas as columns of a table, and the limits that those cross."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gaszoo.intake.header import column_names
from gaszoo.intake.quality import CALORIFIC, calorific_scale, numbers_in, quality_columns
from gaszoo.intake.temperatures import (
    GAS_TEMPERATURE,
    in_unit,
    measured_celsius,
    temperature_columns,
)
from gaszoo.network.network import Network
from gaszoo.network.tracers import is_blend, is_thermal, quality_of
from gaszoo.tables.units import ZERO_CELSIUS_K

# By the kind of violation: the nodes' limit, the quantity that it is on, and how far past counts.
_LIMITS = {
    "below_min_gas_temperature": ("min_gas_temperature_c", "gas_temperature_c", 0.01),
    "above_max_gas_temperature": ("max_gas_temperature_c", "gas_temperature_c", 0.01),
    "above_max_hydrogen": ("max_hydrogen_fraction", "hydrogen_fraction", 1e-5),
    "below_min_wobbe_index": ("min_wobbe_index_mj_m3", "wobbe_index_mj_m3", 1e-3),
    "above_max_wobbe_index": ("max_wobbe_index_mj_m3", "wobbe_index_mj_m3", 1e-3),
}
_UNITS = {"gas_temperature_c": "c", "hydrogen_fraction": "fraction", "wobbe_index_mj_m3": "mj_m3"}

# By quantity, in our units: [rows, nodes], NaN where it is not known.
Quantities = dict[str, np.ndarray]
# A kind of violation, the elements' ids, how far each is past its limit, its value, limit and unit.
Check = tuple[str, np.ndarray, np.ndarray, np.ndarray, np.ndarray, str]


def quantities_of(network: Network, gas: np.ndarray) -> Quantities:
    """From a run's `gas` [rows, nodes, channels]."""
    found = quality_of(network.gas, gas) if is_blend(gas.shape[-1]) else {}
    if is_thermal(gas.shape[-1]):
        found["gas_temperature_c"] = gas[..., -1] - ZERO_CELSIUS_K
    return found


def quantities_in(network: Network, table: pd.DataFrame) -> Quantities:
    """Those that a table has and that the network limits."""
    found = {}
    for quantity in {
        quantity for limit, quantity, _ in _LIMITS.values() if _is_stated(network, limit)
    }:
        if quantity == "gas_temperature_c":
            found[quantity] = measured_celsius(network, table)
            continue
        positions = table.columns.get_indexer(network.node["id"] + f".{quantity}")
        found[quantity] = np.full((len(table), len(positions)), np.nan)
        found[quantity][:, positions >= 0] = numbers_in(table, positions[positions >= 0].tolist())
    return found


def _is_stated(network: Network, limit: str) -> bool:
    return not np.isnan(network.node[limit]).all()


def gas_checks(network: Network, quantities: Quantities) -> Iterator[Check]:
    """The limits that the network states on these quantities."""
    for kind, (limit, quantity, margin) in _LIMITS.items():
        if quantity in quantities and _is_stated(network, limit):
            values = quantities[quantity]
            past = (values - network.node[limit]) * (1 if kind.startswith("above") else -1)
            yield (
                kind,
                network.node["id"],
                past - margin,
                values,
                network.node[limit],
                _UNITS[quantity],
            )


def gas_table(
    network: Network, quantities: Quantities, index: pd.Index, *like: pd.DataFrame
) -> pd.DataFrame:
    """Temperature at every node, and quality at users and junctions, in the units of `like`."""
    headers = [column_names(table) for table in like]
    parts = []
    for quantity, values in quantities.items():
        nodes = network.node.of_kind("user", "junction")
        if quantity == "gas_temperature_c":
            nodes = np.arange(len(network.node))
            given = (temperature_columns(network, names) for names in headers)
            unit = next((columns.unit for columns in given if any(columns)), "c")
            quantity = f"{GAS_TEMPERATURE}_{unit}"
            values = in_unit(values, unit)
        elif quantity.startswith(CALORIFIC):
            stated = (quality_columns(network, names) for names in headers)
            unit = next((columns.unit for columns in stated if columns.calorific), "mj_m3")
            quantity = f"{CALORIFIC}_{unit}"
            values = values / calorific_scale(network, unit)
        parts.append(
            pd.DataFrame(values[:, nodes], index, network.node["id"][nodes] + f".{quantity}")
        )
    return pd.concat(parts, axis=1)
