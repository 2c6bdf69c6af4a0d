"""Unit suffixes of column names, and their conversion to bar, kg/s and the like."""

from typing import NamedTuple

ATMOSPHERE_BAR = 1.01325
ZERO_CELSIUS_K = 273.15
_PSI_BAR = 0.06894757293168
_CUBIC_FOOT_M3 = 0.028316846592
_SIXTY_FAHRENHEIT_K = 288.7056


class Unit(NamedTuple):
    """`value * scale + offset` is in the family's own unit.

    For a volume flow the result is m3/s at the reference conditions named by `volume`,
    and still needs the gas's density.
    """

    scale: float
    offset: float = 0.0
    volume: str | None = None


_ABSOLUTE_BAR = {"bar": 1.0, "mbar": 1e-3, "pa": 1e-5, "kpa": 1e-2, "mpa": 10.0, "psi": _PSI_BAR}
_PER_SECOND = {"s": 1.0, "h": 1 / 3600, "d": 1 / 86400, "day": 1 / 86400}

PRESSURE_DIFFERENCE = {name: Unit(scale) for name, scale in _ABSOLUTE_BAR.items()}
PRESSURE = {
    name + ending: Unit(scale, ATMOSPHERE_BAR if ending == "g" else 0.0)
    for name, scale in _ABSOLUTE_BAR.items()
    for ending in ("", "a", "g")
}
MASS = {"kg": Unit(1.0), "t": Unit(1e3)}
_AMOUNTS = MASS | {
    prefix + volume: Unit(scale, volume=volume)
    for volume in ("nm3", "sm3")
    for prefix, scale in (("", 1.0), ("k", 1e3), ("1000", 1e3))
}
FLOW = {
    f"{amount}_{time}": unit._replace(scale=unit.scale * per_second)
    for amount, unit in _AMOUNTS.items()
    for time, per_second in _PER_SECOND.items()
} | {
    "mmscfd": Unit(
        1e6 * _CUBIC_FOOT_M3 * ZERO_CELSIUS_K / _SIXTY_FAHRENHEIT_K / 86400, volume="nm3"
    )
}
_METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344}
LENGTH = {name: Unit(scale) for name, scale in _METRES.items()}
POWER = {"mw": Unit(1.0), "kw": Unit(1e-3), "w": Unit(1e-6)}
NO_UNIT = {"": Unit(1.0)}


def split_unit(name: str, quantity: str) -> str | None:
    """The unit that follows `quantity` in `name`, or None if `name` is another quantity."""
    if name == quantity:
        return ""
    return name[len(quantity) + 1 :] if name.startswith(quantity + "_") else None
