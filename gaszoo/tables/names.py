"""What the name of a column says about its values."""

import re
import unicodedata

from gaszoo.tables import units

_FAMILIES = units.PRESSURE, units.FLOW, units.AMOUNT, units.CALORIFIC, units.LENGTH
_VOLUMES = {"m3", "km3", "mm3", "mcm", "mscm", "scm", "bcm", "ft3", "scf", "ccf", "mcf", "mmcf"}
_AMOUNTS = {*units.AMOUNT, *_VOLUMES, "mmscf", "bcf", "wh", "twh", "therms", "tonnes"}
_UNITS = {name.replace("_", "") for family in _FAMILIES for name in family}
_UNITS |= _AMOUNTS | {"c", "f", "k"}
_PERIODS = {"s", "sec", "min", "h", "hr", "hour", "d", "day", "j", "a", "y", "year"}
_OVER_AN_AMOUNT = {"per", "eur", "usd", "gbp", "p", "ct", "kcal", "btu", "mg", "g"}


def letters(text: object) -> str:
    """Lower-case letters and digits alone, so that "Nm³/h" is `nm3h`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(text)).lower())


def ends_in(name: object, unit: str) -> bool:
    return letters(name).endswith(letters(unit))


def is_unit(text: object) -> bool:
    return letters(text) in _UNITS


def says(name: object, pattern: str) -> bool:
    """Whether whole words of a name match, be it `period_to`, `periodTo` or "Period (to)"."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.search(rf"\b(?:{pattern})\b", " ".join(_words(parted))) is not None


def is_period_end(name: object) -> bool:
    return says(name, "end|ending|to|until|till|bis|ende|tot|eind|fin|hasta")


def is_revision_stamp(name: object) -> bool:
    """Whether a column of times says when each row was written, rather than what it is about."""
    verbs = "updat|revis|publi|generat|creat|modif|chang|issu|insert|export|aktualis|erstell"
    return says(name, rf"(?:last)?(?:{verbs})\w*|applicable at|as ?of|sent|received|stand|maj")


def is_switch(name: object) -> bool:
    return _quantity_words(name) in (["open"], ["running"])


def is_set_point(name: object) -> bool:
    quantity = " ".join(_quantity_words(name))
    return says(quantity, "^set|set ?point|sp|sollwert|consigne")


def has_unit(name: object) -> bool:
    words = _quantity_words(name)
    words = [word for word in words if word != "per"]
    return len(words) > 1 and (is_unit(words[-1]) or is_unit("".join(words[-2:])))


def is_amount(name: object) -> bool:
    """Whether the unit is one of gas or energy, such as kWh, and not kWh/d, kWh/m³ or EUR/kWh."""
    words = _quantity_words(name)
    found = [at for at, word in enumerate(words) if word in _AMOUNTS]
    if not found or (words[found[-1]] == "t" and not re.search(r"demand_t$|[(\[]t\b", str(name))):
        return False
    before = words[found[-1] - 1] if found[-1] else ""
    after = "".join(words[found[-1] + 1 :][:1])
    is_divisor = before in _OVER_AN_AMOUNT or (before in _AMOUNTS and before != "1000")
    return not is_divisor and after not in _PERIODS and after != "per"


def _quantity_words(name: object) -> list[str]:
    """Without the element's id, which may be anything."""
    return _words(re.split(r"\.(?=[^\W\d])", str(name))[-1])


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).lower()
    return re.findall(r"[^\W_]+", plain.replace("/", " per "))
