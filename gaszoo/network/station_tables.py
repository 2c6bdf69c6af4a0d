"""The tables that describe compressor stations, in our columns and units."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.compressor import EFFICIENCY, HEAT_RATE
from gaszoo.elements.kind import Attribute
from gaszoo.errors import InputError, name_some, suggest
from gaszoo.network import headers
from gaszoo.network.schema import Schema, plain_name
from gaszoo.tables import units
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.io import unquote
from gaszoo.tables.units import Unit

_KJ_KG_PER_M = 9.80665e-3
_SPEED = {"rpm": Unit(1.0), "1_min": Unit(1.0)}
_ACTUAL_FLOW = {
    **dict.fromkeys(("m3_s", "am3_s"), Unit(1.0)),
    **dict.fromkeys(("m3_min", "am3_min"), Unit(1 / 60)),
    **dict.fromkeys(("m3_h", "am3_h"), Unit(1 / 3600)),
    **dict.fromkeys(("acfm", "cfm", "icfm"), Unit(0.028316846592 / 60)),
}
_HEAD = {
    **dict.fromkeys(("kj_kg", "knm_kg"), Unit(1.0)),
    **dict.fromkeys(("j_kg", "nm_kg"), Unit(1e-3)),
    "m": Unit(_KJ_KG_PER_M),
    **dict.fromkeys(("ft", "ft_lbf_lb", "ft_lbf_lbm"), Unit(0.3048 * _KJ_KG_PER_M)),
}
CELSIUS = {"c": Unit(1.0), "k": Unit(1.0, -units.ZERO_CELSIUS_K), "f": Unit(5 / 9, -160 / 9)}

_SPEED_RPM = Attribute("speed", "rpm", _SPEED, 1, 1e5)
_MAX_POWER = Attribute("max_power", "mw", units.POWER, 0, 500, synonyms=("available_power",))
# By fit, how many coefficients its cell holds.
FITS = {
    "head_fit": 9,
    "efficiency_fit": 9,
    "surge_fit": 3,
    "choke_fit": 3,
    "power_fit": 9,
    "fuel_fit": 3,
}


class Form(NamedTuple):
    """One table's columns. No cell is blank in those that are `required`."""

    texts: tuple[str, ...]
    numbers: tuple[Attribute, ...]
    required: tuple[str, ...]


FORMS = {
    "units": Form(
        ("id", "station", "map", "fuel_node", *FITS),
        (
            _SPEED_RPM._replace(quantity="min_speed"),
            _SPEED_RPM._replace(quantity="max_speed"),
            _MAX_POWER,
            HEAT_RATE,
            Attribute("swept_volume", "m3", {"m3": Unit(1.0), "l": Unit(1e-3)}, 1e-6, 100),
            Attribute("max_torque", "knm", {"knm": Unit(1.0), "nm": Unit(1e-3)}, 1e-3),
            Attribute("max_ratio", low=1.001, high=100),
            Attribute("unloads_to", low=0, high=1),
            EFFICIENCY,
        ),
        ("id", "station"),
    ),
    "maps": Form(
        ("unit",),
        (
            _SPEED_RPM,
            Attribute(
                "flow",
                "m3_s",
                _ACTUAL_FLOW,
                1e-6,
                200,
                synonyms=("inlet_flow", "actual_flow", "volume_flow", "inlet_volume_flow"),
            ),
            Attribute(
                "head", "kj_kg", _HEAD, 0.01, 2000, synonyms=("isentropic_head", "adiabatic_head")
            ),
            EFFICIENCY,
        ),
        ("unit", "speed_rpm", "flow_m3_s", "head_kj_kg", "efficiency"),
    ),
    "drives": Form(
        ("unit",),
        (
            Attribute("air_temperature", "c", CELSIUS, -70, 60, synonyms=("ambient_temperature",)),
            _SPEED_RPM,
            _MAX_POWER,
            Attribute("shaft_power", "mw", units.POWER, 0, 500),
            Attribute("fuel", "mw", units.POWER, 0, 2000),
        ),
        ("unit",),
    ),
    "configurations": Form(
        ("station", "configuration", "unit"),
        (Attribute("stage", low=0, high=100),),
        ("station", "configuration", "unit"),
    ),
}


def conform_station_table(table: pd.DataFrame, form: Form) -> pd.DataFrame:
    """Every column of the form, and then the notes. A blank text is empty."""
    schema = Schema(form.texts, (), form.numbers, {})
    columns: dict[str, np.ndarray] = {}
    for given, cells in table.items():
        header = plain_name(given)
        meaning = headers.meaning_of(header, schema)
        name = meaning.attribute.column if meaning else header
        if name in columns:
            raise InputError(f"two columns give the {name}")
        if meaning:
            columns[name] = _numbers(cells, meaning, table.attrs.get("decimal", "."))
            continue
        columns[name] = np.array([unquote(str(c).strip()) for c in cells.fillna("")], dtype=object)
        if name not in form.texts and not headers.is_note(header):
            _refuse_unread_numbers(str(given), columns[name], form)

    blank = {name: np.full(len(table), "", object) for name in form.texts}
    blank |= {number.column: np.full(len(table), np.nan) for number in form.numbers}
    conformed = pd.DataFrame(blank | columns, table.index)
    for name in form.required if len(table) else ():
        if name not in columns:
            raise InputError(f"column {name} is missing; found {name_some(table, 12)}")
        is_blank = conformed[name].isna() | (conformed[name] == "")
        if is_blank.any():
            raise InputError(f"{row_name(table, int(is_blank.argmax()))}: no {name}")
    return conformed


def row_name(table: pd.DataFrame, position: int) -> str:
    """As its file numbers it."""
    return f"{table.index.name or 'row'} {table.index[position]}"


def _numbers(cells: pd.Series, meaning: headers.Meaning, decimal: str | None) -> np.ndarray:
    attribute, unit = meaning
    scale = unit.scale / attribute.family[attribute.unit].scale
    values = to_numbers(cells, decimal) * scale + unit.offset
    is_wrong = (values < attribute.low) | (values > attribute.high) | np.isinf(values)
    if is_wrong.any():
        at = int(is_wrong.argmax())
        raise InputError(
            f"{row_name(cells.to_frame(), at)}: {attribute.column} is {values[at]:g}, outside "
            f"{attribute.low:g} to {attribute.high:g}; check the unit in the column's name"
        )
    return values


def _refuse_unread_numbers(header: str, cells: np.ndarray, form: Form) -> None:
    has_numbers = pd.Series(cells, dtype="string").str.fullmatch(r"[+-]?[\d.,]+").any()
    hint = suggest(plain_name(header), form.texts)
    if has_numbers or hint:
        known = [number.column for number in form.numbers]
        raise InputError(
            f"column {header} is not one that gaszoo reads."
            f"{hint or suggest(plain_name(header), known)} The columns of numbers are "
            f"{', '.join(known)}. If it is only a note, end its name in _note"
        )
