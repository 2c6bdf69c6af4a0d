"""GasLib's XML, and the units of its values."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from gaszoo.errors import InputError
from gaszoo.files import read_bytes
from gaszoo.tables import units
from gaszoo.tables.units import ZERO_CELSIUS_K, Unit

# In each family None is the schema's default unit.
Family = dict[str | None, Unit]
METRES: Family = {**units.LENGTH, "meter": Unit(1), None: Unit(1)}  # type: ignore[dict-item]
BAR: Family = {**units.PRESSURE, None: units.PRESSURE["barg"]}  # type: ignore[dict-item]
AS_GIVEN: Family = dict.fromkeys(
    (None, "kg_per_m_cube", "kg_per_kmol", "per_min", "mj_per_m_cube"), Unit(1)
)
BAR_DIFFERENCE: Family = {None: Unit(1), "bar": Unit(1), "pa": Unit(1e-5)}
NM3_S: Family = {
    "m_cube_per_s": Unit(1),
    "m_cube_per_hour": Unit(1 / 3600),
    "1000m_cube_per_hour": Unit(1 / 3.6),
    None: Unit(1 / 3.6),
}
CELSIUS: Family = {
    "celsius": Unit(1),
    "fahrenheit": Unit(5 / 9, -160 / 9),
    "k": Unit(1, -ZERO_CELSIUS_K),
    None: Unit(1, -ZERO_CELSIUS_K),
}


def parse(path: Path) -> Element:
    """The file's root, with no namespace in any tag."""
    try:
        root: Element = ElementTree.fromstring(read_bytes(path))
    except (ParseError, DefusedXmlException) as error:
        raise InputError(f"it is not GasLib XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _unit(child: Element, family: Family) -> Unit:
    spelled = child.get("unit")
    # Letter case matters only between mW and MW.
    return family[spelled if spelled in family else spelled and spelled.lower()]


def converted(owner: Element, child: Element, family: Family) -> float:
    """A child's value, in the family's own unit."""
    try:
        unit = _unit(child, family)
        return float(child.attrib["value"]) * unit.scale + unit.offset
    except (KeyError, ValueError):
        given = f"'{child.get('value')}' in unit '{child.get('unit')}'"
        raise InputError(f"{owner.get('id')}: cannot read {child.tag} {given}") from None


def value(element: Element, name: str, family: Family = AS_GIVEN) -> float:
    """The value of the child with this tag, or NaN."""
    child = element.find(name)
    return math.nan if child is None else converted(element, child, family)


def pressure(owner: Element, child: Element) -> tuple[float, bool]:
    """A child's pressure in bar, taking gauge as at sea level, and whether it was gauge."""
    return converted(owner, child, BAR), _unit(child, BAR).offset != 0
