"""Gas temperatures in a user's tables: what sources and stations are set to, and thermometers."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.carried import CELSIUS, COLDEST_C, HOTTEST_C
from gaszoo.errors import InputError, located, suggest
from gaszoo.intake.columns import slots_of
from gaszoo.intake.header import column_names
from gaszoo.intake.names import is_note
from gaszoo.intake.quality import numbers_in
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.schema import plain_name
from gaszoo.tables import units

GAS_TEMPERATURE = "gas_temperature"
_AT_SOURCES = "set_gas_temperature"
_AT_CONTROLS = "set_outlet_temperature"


class Column(NamedTuple):
    position: int
    unit: str


class TemperatureColumns(NamedTuple):
    commanded: dict[int, Column]  # by actuator
    measured: dict[int, Column]  # by node

    @property
    def unit(self) -> str:
        """That of the first of them."""
        columns = (*self.measured.values(), *self.commanded.values())
        return next((column.unit for column in columns), "c")


@lru_cache(maxsize=16)
def temperature_columns(network: Network, names: tuple[str, ...]) -> TemperatureColumns:
    """A column that sets a temperature where none can be set is refused."""
    layout = layout_of(network)
    found = TemperatureColumns({}, {})
    controls = layout.device_ids[: layout.actuators - len(layout.terminals)]
    kinds = (
        (_AT_SOURCES, layout.terminal_ids[layout.sources], 0, found.commanded, "source"),
        (_AT_CONTROLS, controls, len(layout.terminals), found.commanded, "compressor or regulator"),
        (GAS_TEMPERATURE, network.node["id"], 0, found.measured, "node"),
    )
    numbers = {kind[0]: {name: at for at, name in enumerate(kind[1])} for kind in kinds}
    for position, name in enumerate(names):
        if "temperature" not in str(name).lower() or is_note(name):
            continue
        element, tail = slots_of(network).split(name)
        for quantity, ids, first, columns, what in kinds:
            unit = units.split_unit(plain_name(tail), quantity)
            is_elsewhere = element not in numbers[quantity]
            if unit is None or (is_elsewhere and quantity == GAS_TEMPERATURE):
                continue
            with located(f"column {name}"):
                if is_elsewhere:
                    raise InputError(f"only a {what} has a {quantity}.{suggest(element, ids)}")
                if unit not in CELSIUS:
                    raise InputError(f"its unit must be c, k or f, as in {element}.{quantity}_c")
                number = first + numbers[quantity][element]
                if number in columns:
                    raise InputError(f"{names[columns[number].position]} gives the same thing")
            columns[number] = Column(position, unit)
    return found


def celsius_in(
    table: pd.DataFrame, columns: dict[int, Column], forgiven_share: float
) -> np.ndarray:
    """[rows, columns]. Up to a share of a column may be impossible, and is then left out."""
    given = numbers_in(table, [column.position for column in columns.values()])
    scale, offset = np.array([CELSIUS[column.unit][:2] for column in columns.values()]).T
    celsius = given * scale + offset
    is_wrong = (celsius < COLDEST_C) | (celsius > HOTTEST_C)
    allowed = forgiven_share * (~np.isnan(celsius)).sum(axis=0)
    for at in np.flatnonzero(is_wrong.sum(axis=0) > allowed):
        row = is_wrong[:, at].argmax()
        raise InputError(
            f"column {table.columns[list(columns.values())[at].position]} is "
            f"{celsius[row, at]:g} °C at {table.index[row]}, outside {COLDEST_C:g} to "
            f"{HOTTEST_C:g}; check its unit"
        )
    return np.where(is_wrong, np.nan, celsius)


def measured_celsius(network: Network, table: pd.DataFrame, may_refuse: bool = True) -> np.ndarray:
    """[rows, nodes], NaN where no thermometer reads. A column in another unit may be refused."""
    columns = temperature_columns(network, column_names(table)).measured
    celsius = np.full((len(table), len(network.node)), np.nan)
    if columns:
        celsius[:, list(columns)] = celsius_in(table, columns, 0.5 if may_refuse else 1.0)
    return celsius


def in_unit(celsius: np.ndarray, unit: str) -> np.ndarray:
    """Temperatures as a column in this unit has them."""
    return (celsius - CELSIUS[unit].offset) / CELSIUS[unit].scale
