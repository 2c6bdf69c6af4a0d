"""A user's node or link table in our columns and units, with no column misread or overlooked."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.kind import ANY_VALUE, Attribute
from gaszoo.errors import InputError, name_some, suggest
from gaszoo.network import headers
from gaszoo.network.gas import Gas
from gaszoo.network.schema import Schema, plain_name
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.io import unquote

_AS_NOTE = "If it is only a note, end its name in _note"
_NUMBER = r"[+-]?[.,]?\d[\d\s.,e+-]*(?:[a-z%][a-z3³/]{0,5})?|yes|no|true|false"
_SWITCHES = ("open", "is_open", "running", "in_service", "active", "enabled", "status", "state")
_OFF = r"0(?:\.0)?|false|no|off|closed?|shut|stopped|inactive|disabled|out.of.service"


class Conformed(NamedTuple):
    """`columns` has the labels, every attribute as floats in our units, and then the notes.

    `is_gauge` marks, per attribute, the cells that were given as gauge pressures. So far they
    are above the air at sea level.
    """

    columns: dict[str, np.ndarray]
    is_gauge: dict[str, np.ndarray]


def conform(table: pd.DataFrame, schema: Schema, gas: Gas) -> Conformed:
    """Bind each column by its meaning, keep it as a note, or refuse it."""
    given = {plain_name(name): column for name, column in table.items()}
    if len(given) < table.shape[1]:
        raise InputError("two columns have the same name")
    missing = [label for label in schema.labels if label not in given]
    if missing:
        raise InputError(f"column {name_some(missing)} is missing; found {name_some(table, 12)}")
    columns = {label: _text(given.pop(label), label) for label in schema.labels}
    ids = pd.Index(columns["id"], dtype=object)
    if not ids.is_unique:
        raise InputError(f"id {name_some(ids[ids.duplicated()].unique())} appears twice")
    columns["kind"] = _kinds(columns, schema)

    names = [attribute.column for attribute in schema.attributes]
    columns |= {name: np.full(len(ids), np.nan) for name in names}
    conformed = Conformed(columns, {name: np.zeros(len(ids), bool) for name in names})
    notes = {}
    for header, column in given.items():
        meaning = headers.meaning_of(header, schema)
        is_our_name = meaning and header.startswith(meaning.attribute.quantity)
        if meaning and (is_our_name or _has_numbers(column).any()):
            _bind(conformed, meaning, to_numbers(column, table.attrs.get("decimal", ".")), gas)
        else:
            notes[header] = column
    if "short_pipe" in schema.kinds:
        # Without length, all that is left of a pipe with fittings is their drag.
        has_drag = (columns["drag_factor"] > 0) & (columns["diameter_mm"] > 0)
        columns["kind"][(columns["kind"] == "short_pipe") & has_drag] = "resistor"
    for header, column in notes.items():
        if not headers.is_note(header):
            _refuse_lookalike(header, column, columns, schema)
            _refuse_switch(header, column, columns["id"])
    for attribute in schema.attributes:
        _check_values(columns, attribute, schema)
    columns |= {header: column.to_numpy() for header, column in notes.items()}
    return conformed


def _text(column: pd.Series, label: str) -> np.ndarray:
    cells = column.to_numpy(object, copy=True)
    cells[column.isna().to_numpy()] = ""
    text = [unquote(str(cell).strip()) for cell in cells]
    if "" in text:
        raise InputError(f"{column.index.name or 'row'} {column.index[text.index('')]}: no {label}")
    return np.array(text, dtype=object)


def _kinds(columns: dict[str, np.ndarray], schema: Schema) -> np.ndarray:
    kinds = {kind: plain_name(kind) for kind in dict.fromkeys(columns["kind"])}
    for given, kind in kinds.items():
        if kind not in schema.kinds:
            element = columns["id"][columns["kind"].tolist().index(given)]
            raise InputError(
                f"{element} has kind '{given}', "
                f"which is not one of {', '.join(schema.kinds)}.{suggest(kind, schema.kinds)}"
            )
    return np.array([kinds[kind] for kind in columns["kind"]], dtype=object)


def _bind(conformed: Conformed, meaning: headers.Meaning, given: np.ndarray, gas: Gas) -> None:
    attribute, unit = meaning
    values = conformed.columns[attribute.column]
    converted = given * (gas.scale(unit) / attribute.family[attribute.unit].scale) + unit.offset
    is_given = ~np.isnan(given)
    differs = is_given & ~np.isnan(values) & ~np.isclose(converted, values, rtol=1e-3, atol=0)
    if differs.any():
        element = conformed.columns["id"][differs][0]
        raise InputError(f"{element} has its {attribute.quantity} in two columns, which differ")
    is_new = is_given & np.isnan(values)
    values[is_new] = converted[is_new]
    conformed.is_gauge[attribute.column][is_new] = unit.offset != 0


def _matches(column: pd.Series, pattern: str) -> np.ndarray:
    text = column.astype("string").fillna("").str.strip().str.lower()
    return text.str.fullmatch(pattern).to_numpy(bool)


def _has_numbers(column: pd.Series) -> np.ndarray:
    return _matches(column, _NUMBER)


def _may_have(columns: dict[str, np.ndarray], attribute: Attribute, schema: Schema) -> np.ndarray:
    kinds = schema.acts_on[attribute.column]
    if kinds == schema.kinds or attribute.harmless == ANY_VALUE:
        return np.ones(len(columns["kind"]), bool)
    return np.logical_or.reduce([columns["kind"] == kind for kind in kinds])


def _refuse_lookalike(
    header: str, column: pd.Series, columns: dict[str, np.ndarray], schema: Schema
) -> None:
    """`outer_diameter_mm` beside a diameter is a note. In place of one, it was meant to count."""
    for attribute, is_slip, lacks_unit in headers.likenesses_of(header, schema):
        is_missed = _may_have(columns, attribute, schema) & np.isnan(columns[attribute.column])
        if attribute.quantity == "diameter":
            is_missed &= np.isin(columns["kind"], ("pipe", "resistor"))
        if not (_has_numbers(column) & (is_missed | is_slip)).any():
            continue
        if lacks_unit:
            cause = f"needs a known unit, as in {attribute.column}."
        else:
            cause = f"is not one that gaszoo reads. Did you mean '{attribute.column}'?"
        raise InputError(f"column {header} {cause} {_AS_NOTE}")


def _refuse_switch(header: str, column: pd.Series, ids: np.ndarray) -> None:
    if header in _SWITCHES and (is_off := _matches(column, _OFF)).any():
        raise InputError(
            f"column {header} says that {name_some(ids[is_off])} is off, but a network holds no "
            f"settings: remove the row, or give <id>.open or <id>.running in the schedule. "
            f"{_AS_NOTE}"
        )


def _check_values(columns: dict[str, np.ndarray], attribute: Attribute, schema: Schema) -> None:
    values = columns[attribute.column]
    ids = columns["id"]
    wrong = (values < attribute.low) | (values > attribute.high)
    if wrong.any():
        raise InputError(
            f"{ids[wrong][0]} has {attribute.column} {values[wrong][0]:g}, "
            f"outside {attribute.low:g} to {attribute.high:g}"
        )
    low, high = attribute.harmless
    misleads = np.isfinite(values) & ((values < low) | (values > high))
    if misleads.any() and (idle := misleads & ~_may_have(columns, attribute, schema)).any():
        raise InputError(
            f"{ids[idle][0]} has {attribute.column} {values[idle][0]:g}, which does nothing on a "
            f"{columns['kind'][idle][0]}; {attribute.advice}"
        )
