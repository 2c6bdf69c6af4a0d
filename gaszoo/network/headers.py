"""What the header of a node or link column means, or which of ours it could be a slip for."""

import re
from difflib import SequenceMatcher
from itertools import permutations
from typing import NamedTuple

from gaszoo.elements.kind import Attribute
from gaszoo.network.schema import Schema
from gaszoo.tables.units import Unit

_SPELLINGS = {
    "min": "minimum minimal lowest lower",
    "max": "maximum maximal highest upper",
    "pressure": "p press pres",
    "min pressure": "pmin",
    "max pressure": "pmax",
    "max flow": "qmax",
    "diameter": "dia diam",
    "length": "len",
    "elevation": "elev",
    "altitude": "alt",
    "priority": "prio",
    "efficiency": "eff",
    "m": "meter meters metre metres masl",
    "in": "inch inches",
    "ft": "feet",
    "mi": "mile miles",
    "h": "hr hour",
    "": "per",
}
_OUR_WORD = {theirs: ours for ours, words in _SPELLINGS.items() for theirs in words.split()}
_NOTE_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks"}
_MISSPELT_NAME = 0.9
_MISSPELT_WORD = 0.8


class Meaning(NamedTuple):
    """The attribute that a header names, and the unit of its values."""

    attribute: Attribute
    unit: Unit


class Likeness(NamedTuple):
    """An attribute that a header resembles. Unless it is a slip, it may be another quantity."""

    attribute: Attribute
    is_slip: bool
    lacks_unit: bool = False


def is_note(header: str) -> bool:
    """Whether a plain header says that it is only a note, as `old_capacity_note` does."""
    return not _NOTE_WORDS.isdisjoint(header.split("_"))


def meaning_of(header: str, schema: Schema) -> Meaning | None:
    """What a plain header certainly means, if anything."""
    words = _words(header)
    for attribute in schema.attributes:
        name, unit = _without_unit(words, attribute)
        if unit and "".join(name) in _spellings(attribute.quantity, *attribute.synonyms):
            return Meaning(attribute, unit)
    return None


def likenesses_of(header: str, schema: Schema) -> list[Likeness]:
    """The attributes that a plain header without a meaning resembles, the nearest first."""
    words = _words(header)
    found = (_likeness(words, a) for a in schema.attributes if len(a.quantity) > 1)
    return sorted(filter(None, found), key=lambda like: (not like.is_slip, not like.lacks_unit))


def _likeness(words: list[str], attribute: Attribute) -> Likeness | None:
    name, unit = _without_unit(words, attribute)
    ours = _spellings(attribute.quantity, *attribute.synonyms)
    if unit is None:
        # One letter, such as z, says too little without a unit of length after it.
        starts = {"".join(words[:count]) for count in range(1, len(words) + 1)}
        if any(len(start) > 1 for start in starts & ours):
            return Likeness(attribute, is_slip=False, lacks_unit=True)
        is_near = _similarity("".join(words), _spellings(attribute.quantity)) >= _MISSPELT_WORD
        if is_near or any(_similarity(start, ours) >= _MISSPELT_NAME for start in starts - ours):
            return Likeness(attribute, is_slip=False)
        return None
    glued = "".join(name)
    if _similarity(glued, ours) >= _MISSPELT_NAME:
        return Likeness(attribute, is_slip=True)
    has_our_words = all(
        _similarity(word, set(name)) >= _MISSPELT_WORD for word in attribute.quantity.split("_")
    )
    has_our_letters = any(sorted(glued) == sorted(spelling) for spelling in ours)
    if has_our_words or has_our_letters or glued in _spellings(*attribute.lookalikes):
        return Likeness(attribute, is_slip=False)
    return None


def _words(header: str) -> list[str]:
    words = re.findall(r"[^\W_]+|%", header)
    joined = " ".join(_OUR_WORD.get(word, word) for word in words)
    return re.sub(r"(bar|psi|pa) ([ag])(?:bs|auge)?$", r"\1\2", joined).split()


def _without_unit(words: list[str], attribute: Attribute) -> tuple[list[str], Unit | None]:
    for count in range(1, len(words) + 1):
        if unit := attribute.family.get("_".join(words[count:])):
            return words[:count], unit
    return words, None


def _spellings(*names: str) -> set[str]:
    """Each name's words in every order, with nothing between them."""
    return {"".join(order) for name in names for order in permutations(name.split("_"))}


def _similarity(text: str, choices: set[str]) -> float:
    return max((SequenceMatcher(None, text, choice).ratio() for choice in choices), default=0.0)
