"""Columns of a network's time table that are no command or state: notes, or mistakes to refuse."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from gaszoo.elements.catalogue import DEVICES, TERMINALS
from gaszoo.errors import InputError
from gaszoo.intake.names import is_note, letters_of, nearest_name, unknown_column
from gaszoo.network.schema import plain_name
from gaszoo.tables import units

if TYPE_CHECKING:
    from gaszoo.intake.columns import Slots

NOTE = "it names no element of the network"
QUALITY = "this does not follow gas quality"
LEAK = "a leak is read only from a schedule or a future"
_RESULT = "it is a result that nothing reads back"
_WEATHER = "the weather does not act on the network"

_QUALITY = re.compile(r"(set_)?calorific_value(_\w+)?|set_\w+_fraction")
_RESULTS = re.compile(
    r"share_of_.+|\w+_fraction|(net_calorific_value|wobbe_index)_\w+|relative_density"
    r"|shaft_power_mw|speed_rpm|recycle_kg_s|surge_margin|load_share"
)
_WEATHER_WORDS = re.compile(
    r"(air_|ambient_|outside_|outdoor_)?"
    r"(temperature|temp|wind|humidity|precipitation|rain|snow|cloud|solar|weather)(_\w+)?"
)
_GAS_TEMPERATURE = re.compile(r"set_?(point_)?(\w+_)?temp\w*|\w*temp\w*_(set_?point|sp)\w*")
_SET_TEMPERATURE = re.compile(r"set_(gas|outlet)_temperature(_\w+)?")
_SWITCHES = "open", "running"
_FLOWS = "demand", "supply", "set_flow", "flow", "inflow"
_PRESSURES = "pressure", "set_outlet_pressure"
_SET_POINTS = "set_pressure", "set_outlet_pressure", "demand"
# What people call our quantities. Of each group, an element has at most one that fits best.
_SYNONYMS = {
    word: quantities
    for words, quantities in (
        ("status state on off run trip tripped stopped closed shut position", _SWITCHES),
        ("open running available", _SWITCHES),
        ("nomination nom offtake consumption load withdrawal rate volume", _FLOWS),
        ("flow demand supply inflow outflow injection delivered", _FLOWS),
        ("pressure press p", _PRESSURES),
        ("setpoint sp set discharge outlet", _SET_POINTS),
        ("ratio", ("set_ratio",)),
        ("linepack", ("linepack",)),
    )
    for word in words.split()
}
_CALORIFIC_WORDS = {"cv", "gcv", "hhv", "calorific", "heating"}
_UNITS = units.PRESSURE | units.FLOW | units.AMOUNT | units.CALORIFIC
_SHORTEST_TELLING_ID = 3


def why_unbound(slots: "Slots", column: object) -> str:
    """Why a column is carried along unread. One that may be meant for the network is refused."""
    if is_note(column):
        return "it is a note"
    element, tail = slots.split(column)
    tail = plain_name(tail)
    if element and _SET_TEMPERATURE.fullmatch(tail):
        return "this does not follow the gas's temperature"
    if _GAS_TEMPERATURE.fullmatch(tail):
        raise InputError(
            f"column {column}: to set the gas's temperature, write <source>.set_gas_temperature_c, "
            "or <compressor or regulator>.set_outlet_temperature_c"
        )
    if _WEATHER_WORDS.fullmatch(tail):
        return _WEATHER
    if element and _QUALITY.fullmatch(tail):
        return QUALITY
    if element in slots.ids:
        return _of_known_element(slots, column, element, tail)
    return _of_no_element(slots, column)


def _of_known_element(slots: "Slots", column: object, element: str, tail: str) -> str:
    is_source = (element, "supply") in slots.number
    if is_source and tail.endswith("_fraction") and not tail.startswith("se"):
        raise unknown_column(column, f"{element}.set_{tail}")
    if tail.startswith("leak_"):
        return LEAK
    if _RESULTS.fullmatch(tail) and not is_source:
        return _RESULT
    if tail.startswith("gas_temperature"):
        return _RESULT
    raise unknown_column(column, nearest_column(slots, element, tail))


def _of_no_element(slots: "Slots", column: object) -> str:
    """An element may hide in the name, as in `station_running` or "Pressure at city (bar)"."""
    words, unit = _without_unit(plain_name(column).replace(".", "_").replace(":", "_"))
    ids = _ids_by_letters(slots)
    for start in range(len(words)):
        for stop in range(len(words), start, -1):
            name = letters_of("".join(words[start:stop]))
            rest = [*words[:start], *words[stop:]]
            if name in ids and _is_about_gas(rest, unit, start == 0 and _is_telling(name)):
                tail = "_".join([*rest, unit])
                raise unknown_column(column, nearest_column(slots, ids[name], tail))
    for cut in range(1, len(words)):
        if _is_quantity(words[cut:]):
            near = nearest_name("".join(words[:cut]), ids.values())
            if near is not None:
                tail = "_".join([*words[cut:], unit])
                raise unknown_column(column, nearest_column(slots, near, tail))
    _refuse_bare_quantity(slots, column, "_".join(words), unit)
    _refuse_kind_for_id(slots, column, words, unit)
    return NOTE


def _is_telling(letters: str) -> bool:
    """Ids such as `a` or `12` turn up in other words by chance."""
    return len(letters) >= _SHORTEST_TELLING_ID and not letters.isdigit()


def _is_about_gas(rest: list[str], unit: str, starts_with_id: bool) -> bool:
    if _WEATHER_WORDS.fullmatch("_".join(rest)):
        return False
    return starts_with_id or bool(unit and not rest) or _is_quantity(rest, anywhere=True)


def _is_quantity(words: list[str], anywhere: bool = False) -> bool:
    known = [*_SYNONYMS, *_CALORIFIC_WORDS]
    return any(nearest_name(word, known, 0.85) for word in (words if anywhere else words[:1]))


def _refuse_bare_quantity(slots: "Slots", column: object, quantity: str, unit: str) -> None:
    for element, own in slots.number:
        if own == quantity:
            raise unknown_column(column, nearest_column(slots, element, f"{quantity}_{unit}"))
    if quantity.removeprefix("set_") == "calorific_value":
        source = next(element for element, own in slots.number if own == "supply")
        raise unknown_column(column, f"{source}.{quantity}_{unit or 'mj_m3'}")


def _refuse_kind_for_id(slots: "Slots", column: object, words: list[str], unit: str) -> None:
    """As in `compressor_running`."""
    for kind in (*TERMINALS, *DEVICES):
        rest = [word for word in words if word != kind.name]
        if len(rest) == len(words) or not _is_quantity(rest, anywhere=True):
            continue
        commands = {*kind.setpoints, kind.switch} - {None}
        able = [
            element
            for element, own in slots.number
            if own in commands and commands <= set(slots.quantities(element))
        ]
        if able:
            # A regulator has a valve's commands too, and more.
            element = min(able, key=lambda element: len(slots.quantities(element)))
            raise unknown_column(column, nearest_column(slots, element, "_".join([*rest, unit])))


def nearest_column(slots: "Slots", element: str, tail: str) -> str:
    """The element's column that `tail` most likely stands for, in the same unit if it fits."""
    words, unit = _without_unit(plain_name(tail))
    own = slots.quantities(element)
    is_node = "pressure" in own
    if is_node and (unit in units.CALORIFIC or _CALORIFIC_WORDS.intersection(words)):
        setting = "set_" if "supply" in own else ""
        return f"{element}.{setting}calorific_value_{unit if unit in units.CALORIFIC else 'mj_m3'}"
    meant = (quantity for word in words for quantity in _SYNONYMS.get(word, ()) if quantity in own)
    spelled = "_".join(words)
    quantity = nearest_name(spelled, own) or next(meant, None) or nearest_name(spelled, own, 0)
    slot = slots.number[element, quantity or own[0]]
    return slots.name(slot, unit if slots.takes_unit(slot, unit) else None)


def _without_unit(name: str) -> tuple[list[str], str]:
    words = [word for word in name.split("_") if word]
    for length in (2, 1):
        unit = "_".join(words[-length:])
        if len(words) > length and unit in _UNITS:
            return words[:-length], unit
    return words, ""


@lru_cache(maxsize=8)
def _ids_by_letters(slots: "Slots") -> dict[str, str]:
    return {letters_of(element): element for element in sorted(slots.ids)}
