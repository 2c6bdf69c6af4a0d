"""The columns of the node and link tables, and how one table is checked against them."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some, suggest
from gaszoo.network.gas import Gas
from gaszoo.tables import units
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.io import unquote

NODE_KINDS = ("source", "user", "junction")
LINK_KINDS = ("pipe", "compressor", "regulator", "resistor", "valve", "short_pipe")


class Attribute(NamedTuple):
    quantity: str
    unit: str = ""
    family: dict[str, units.Unit] = units.NO_UNIT
    low: float = -math.inf
    high: float = math.inf

    @property
    def column(self) -> str:
        return f"{self.quantity}_{self.unit}" if self.unit else self.quantity


class Schema(NamedTuple):
    labels: tuple[str, ...]
    kinds: tuple[str, ...]
    attributes: tuple[Attribute, ...]


NODES = Schema(
    ("id", "kind"),
    NODE_KINDS,
    (
        Attribute("elevation", "m", units.LENGTH, -11_000, 20_000),
        Attribute("min_pressure", "bar", units.PRESSURE, 0, 1e4),
        Attribute("max_pressure", "bar", units.PRESSURE, 0.5),
        Attribute("priority", low=0),
        Attribute("max_supply", "kg_s", units.FLOW, 0),
        Attribute("x"),
        Attribute("y"),
    ),
)
LINKS = Schema(
    ("id", "kind", "from", "to"),
    LINK_KINDS,
    (
        Attribute("length", "km", units.LENGTH, 0, 1e4),
        Attribute("diameter", "mm", units.LENGTH, 0, 1e4),
        Attribute("roughness", "mm", units.LENGTH, 0, 50),
        Attribute("friction_factor", low=0, high=10),
        Attribute("capacity", "kg_s", units.FLOW, 0),
        Attribute("max_ratio", low=1),
        Attribute("max_power", "mw", units.POWER, 0),
        Attribute("efficiency", low=0.05, high=1),
        Attribute("bypass", low=0, high=1),
        Attribute("min_inlet_pressure", "bar", units.PRESSURE, 0, 1e3),
        Attribute("max_outlet_pressure", "bar", units.PRESSURE, 0.5),
        Attribute("drag_factor", low=0, high=1e9),
        Attribute("pressure_loss", "bar", units.PRESSURE_DIFFERENCE, 0, 1e3),
    ),
)


def plain_name(text: object) -> str:
    """Lower case with underscores, so that "Length (km)" is `length_km`."""
    plain = unicodedata.normalize("NFKC", str(text)).lower().replace("°", "")
    return re.sub(r"[\s()\[\]/-]+", "_", re.sub(r"bar ?\(([ag])\)", r"bar\1", plain)).strip("_")


def conform(table: pd.DataFrame, schema: Schema, gas: Gas) -> pd.DataFrame:
    """The table with every attribute present, as floats in our units. Other columns are kept."""
    decimal = table.attrs.get("decimal", ".")
    columns = {plain_name(name): column for name, column in table.items()}
    if len(columns) < table.shape[1]:
        raise InputError("two columns have the same name")
    missing = [label for label in schema.labels if label not in columns]
    if missing:
        raise InputError(f"column {name_some(missing)} is missing; found {name_some(table, 12)}")
    result = {label: _text(columns.pop(label), label) for label in schema.labels}
    ids = pd.Index(result["id"], name="id")
    if not ids.is_unique:
        raise InputError(f"id {name_some(ids[ids.duplicated()].unique())} appears twice")
    kinds = {kind: plain_name(kind) for kind in dict.fromkeys(result["kind"])}
    for given, kind in kinds.items():
        if kind not in schema.kinds:
            raise InputError(
                f"{ids[result['kind'] == given][0]} has kind '{given}', "
                f"which is not one of {', '.join(schema.kinds)}.{suggest(kind, schema.kinds)}"
            )
    result["kind"] = np.array([kinds[kind] for kind in result["kind"]], dtype=object)
    for attribute in schema.attributes:
        result[attribute.column] = _pop_attribute(columns, attribute, ids, gas, decimal)
    return pd.DataFrame(result | {name: column.to_numpy() for name, column in columns.items()})


def _text(column: pd.Series, label: str) -> np.ndarray:
    cells = column.to_numpy(object, copy=True)
    cells[column.isna().to_numpy()] = ""
    text = [unquote(str(cell).strip()) for cell in cells]
    if "" in text:
        raise InputError(f"{column.index.name or 'row'} {column.index[text.index('')]}: no {label}")
    return np.array(text, dtype=object)


def _pop_attribute(
    columns: dict[str, pd.Series], attribute: Attribute, ids: pd.Index, gas: Gas, decimal: str
) -> np.ndarray:
    spelled = {name: units.split_unit(name, attribute.quantity) for name in columns}
    known = {name: unit for name, unit in spelled.items() if unit in attribute.family}
    unknown = [name for name, unit in spelled.items() if unit is not None and name not in known]
    if attribute.unit and unknown and not known:
        raise InputError(f"column {unknown[0]} needs a known unit, as in {attribute.column}")
    values = np.full(len(ids), np.nan)
    for name, unit_name in known.items():
        unit, ours = attribute.family[unit_name or ""], attribute.family[attribute.unit]
        given = to_numbers(columns.pop(name), decimal)
        twice = ~np.isnan(given) & ~np.isnan(values)
        if twice.any():
            raise InputError(f"{ids[twice][0]} has its {attribute.quantity} in two columns")
        values = np.fmax(values, given * (gas.scale(unit) / ours.scale) + unit.offset)
    wrong = (values < attribute.low) | (values > attribute.high)
    if wrong.any():
        raise InputError(
            f"{ids[wrong][0]} has {attribute.column} {values[wrong][0]:g}, "
            f"outside {attribute.low:g} to {attribute.high:g}"
        )
    return values
