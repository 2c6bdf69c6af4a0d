"""What one column's name says, in our spelling or in those of common weather services."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from gaszoo.intake.names import is_note, nearest_name
from gaszoo.network.schema import plain_name
from gaszoo.tables import units

_TEMPERATURE_WORDS = {
    *("temperature", "temperatures", "temp", "tmp", "t2m", "2t", "tair", "tas", "ttt"),
    *("tavg", "tmean", "tmin", "tmax", "tempmin", "tempmax", "mintemp", "maxtemp", "avgtemp"),
    *("airtemp", "temperatur", "lufttemperatur", "température", "temperatura", "temperatuur"),
}
_LOWS = {"min", "minimum", "low", "tmin", "tempmin", "mintemp"}
_HIGHS = {"max", "maximum", "high", "tmax", "tempmax", "maxtemp"}
_PLAIN_QUALIFIERS = {
    *("air", "outdoor", "outside", "ambient", "screen", "dry", "bulb", "2m", "2", "m"),
    *("mean", "avg", "average", "daily", "hourly", "day", "observed", "deg", "degrees"),
}
_NOT_THE_AIR = {
    *("dew", "dewpoint", "gas", "soil", "ground", "water", "sea", "wet", "supply", "return"),
    *("indoor", "inside", "room", "set", "sd", "std", "spread", "anomaly", "change", "normal"),
    *("apparent", "feels", "feelslike", "chill"),
}
_SCALES = {
    "c": ("c", "degc", "celsius"),
    "f": ("f", "degf", "fahrenheit"),
    "k": ("k", "degk", "kelvin"),
}
TO_CELSIUS = {"c": (1.0, 0.0), "f": (5 / 9, -160 / 9), "k": (1.0, -units.ZERO_CELSIUS_K)}
_MEMBER = re.compile(r"_?(?:member|ens|ensemble)_?\d+")
_WIND = re.compile(r"(?:mean_)?wind_?(?:speed)?(?:_10_?m)?(?:_mean)?_(.+)")
_WIND_M_S = {"m_s": 1.0, "ms": 1.0, "mps": 1.0, "mph": 0.44704}
_WIND_M_S |= dict.fromkeys(("km_h", "kmh", "kph"), 1 / 3.6)
_WIND_M_S |= dict.fromkeys(("kn", "kt", "knots"), 0.514444)
_HUMIDITY = re.compile(r"(?:(?:relative_?)?humidity|rh|rhum)(?:_2m)?(?:_mean)?_(?:pct|percent|%)")
_KNOWN_AHEAD = re.compile(
    r"(?<![a-z])(?:wind(?:speed)?|gusts?|humidity|rh|precip\w*|rain\w*|snow\w*|cloud\w*|solar|"
    r"radiation|irradiance|sun\w*|dew\w*|temp\w*|(?:air|surface)_pressure|pressure_(?:msl|hpa)|"
    r"events?|school|holidays?|heating(?:_season|_status|_on)?$)(?![a-z])"
)
_FLOW_WORDS = {"demand", "load", "consumption", "flow", "offtake", "sendout"}


class Air(IntEnum):
    """How surely a name means the air's temperature. The lowest that a series has is used."""

    OURS = 0
    SYNONYM = 1
    EXTREME = 2  # a day's lowest or highest, which counts with the other
    QUALIFIED = 3
    NO = 4


class Header(NamedTuple):
    """A column as the user named it, and the plain form of what it holds and for which series."""

    column: str
    series: str
    quantity: str
    air: Air
    scale: str  # of a temperature: "c", "f", "k", or "" if its name does not say
    is_member: bool  # of an ensemble

    @property
    def words(self) -> list[str]:
        """Those of its quantity."""
        return self.quantity.split("_")

    @property
    def is_demand(self) -> bool:
        """Whether it is named as a series to forecast."""
        return self.words[0] == "demand" and not is_note(self.quantity)

    @property
    def is_low(self) -> bool:
        """Whether an extreme is the day's lowest."""
        return bool(_LOWS & set(_words_of(self.quantity)))

    @property
    def is_known_ahead(self) -> bool:
        """Whether it is weather or a calendar, which a real forecast would have been given."""
        is_flow = bool(_FLOW_WORDS & set(self.words)) or self.words[-1] in units.FLOW | units.AMOUNT
        return bool(_KNOWN_AHEAD.search(self.quantity)) and not is_flow

    def factor_to(self, other: "Header") -> float | None:
        """What converts this driver to `other`, if they hold the same quantity."""
        if self.quantity.replace("_", "") == other.quantity.replace("_", ""):
            return 1.0
        if _HUMIDITY.fullmatch(self.quantity) and _HUMIDITY.fullmatch(other.quantity):
            return 1.0
        mine, theirs = (_wind_m_s(header.quantity) for header in (self, other))
        return mine / theirs if mine and theirs else None

    def respelled(self, word: str) -> str | None:
        """The column's right name, if it has `word` misspelled."""
        for mine in self.words:
            if mine != word and mine not in _TEMPERATURE_WORDS and nearest_name(mine, [word]):
                series = self.column.rpartition(".")[0]
                return f"{series}.{self.quantity.replace(mine, word)}".removeprefix(".")
        return None


def header_of(column: str, meant: str) -> Header:
    """`meant` is the name that the user gave the column through `columns`, or else its own."""
    series, _, tail = meant.rpartition(".")
    # The dot of "Temp. (C)" ends no series' name.
    if plain_name(series) in _TEMPERATURE_WORDS and not plain_name(tail).startswith("demand"):
        series, tail = "", meant.replace(".", " ")
    return Header(column, plain_name(series), *_quantity_of(tail))


@lru_cache(maxsize=4096)
def _quantity_of(name: str) -> tuple[str, Air, str, bool]:
    quantity = plain_name(name)
    spaced = plain_name(re.sub(r"(?<=[a-z]{3})(?=[A-Z])", "_", name))
    words = set(_words_of(_MEMBER.sub("", spaced)))
    if words - _PLAIN_QUALIFIERS - _SCALES.keys() == {"t"}:
        words = words - {"t"} | {"temp"}
    if not words & _TEMPERATURE_WORDS or words & {*_NOT_THE_AIR, "demand"} or is_note(name):
        return quantity, Air.NO, "", False
    scale = next((scale for scale, names in _SCALES.items() if words & set(names)), "")
    others = words - _TEMPERATURE_WORDS - _PLAIN_QUALIFIERS - set(_SCALES.get(scale, ()))
    if words & (_LOWS | _HIGHS):
        air = Air.NO if others - _LOWS - _HIGHS else Air.EXTREME
    elif others:
        air = Air.QUALIFIED
    else:
        air = Air.OURS if quantity == f"temperature_{scale}" else Air.SYNONYM
    return quantity, air, scale, bool(_MEMBER.search(spaced))


def _words_of(quantity: str) -> list[str]:
    return re.findall(r"[^\W_]+", quantity)


def _wind_m_s(quantity: str) -> float | None:
    found = _WIND.fullmatch(quantity)
    return _WIND_M_S.get(found[1]) if found else None
