"""Unit suffixes of column names, and their conversion to bar, kg/s and the like."""

from typing import Any, NamedTuple

ATMOSPHERE_BAR = 1.01325
ZERO_CELSIUS_K = 273.15
_PSI_BAR = 0.06894757293168
_CUBIC_FOOT_M3 = 0.028316846592
_SIXTY_FAHRENHEIT_K = 288.7056
_STANDARD_CUBIC_FOOT_NM3 = _CUBIC_FOOT_M3 * ZERO_CELSIUS_K / _SIXTY_FAHRENHEIT_K
_BTU_MJ = 1.05505585e-3


class Unit(NamedTuple):
    """`value * scale + offset` is in the family's own unit.

    A flow with a `basis` is then in `nm3`, `sm3` or `mj` a second, and the gas makes that mass.
    A calorific value with the basis `nm3` is per normal cubic metre: see `Gas.calorific_scale`.
    """

    scale: float
    offset: float = 0.0
    basis: str | None = None


_ABSOLUTE_BAR = {"bar": 1.0, "mbar": 1e-3, "pa": 1e-5, "kpa": 1e-2, "mpa": 10.0, "psi": _PSI_BAR}
_PER_SECOND = {"s": 1.0, "h": 1 / 3600, "d": 1 / 86400, "day": 1 / 86400}

PRESSURE_DIFFERENCE = {name: Unit(scale) for name, scale in _ABSOLUTE_BAR.items()}
PRESSURE = {
    name + ending: Unit(scale, ATMOSPHERE_BAR if ending == "g" else 0.0)
    for name, scale in _ABSOLUTE_BAR.items()
    for ending in ("", "a", "g")
}
MASS = {"kg": Unit(1.0), "t": Unit(1e3)}
_MEGAJOULES = {"mj": 1.0, "gj": 1e3, "tj": 1e6, "pj": 1e9, "kwh": 3.6, "mwh": 3.6e3, "gwh": 3.6e6}
_MEGAJOULES |= {"therm": 105.505585, "dth": 1055.05585, "mmbtu": 1055.05585}
AMOUNT = (
    MASS
    | {
        prefix + volume: Unit(scale, basis=volume)
        for volume in ("nm3", "sm3")
        for prefix, scale in (("", 1.0), ("k", 1e3), ("1000", 1e3))
    }
    | {name: Unit(scale, basis="mj") for name, scale in _MEGAJOULES.items()}
)
FLOW = {
    f"{amount}_{time}": unit._replace(scale=unit.scale * per_second)
    for amount, unit in AMOUNT.items()
    for time, per_second in _PER_SECOND.items()
} | {
    **{name: Unit(scale, basis="mj") for name, scale in (("kw", 1e-3), ("mw", 1.0), ("gw", 1e3))},
    "mmscfd": Unit(1e6 * _STANDARD_CUBIC_FOOT_NM3 / 86400, basis="nm3"),
}
_METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344}
LENGTH = {name: Unit(scale) for name, scale in _METRES.items()}
POWER = {"mw": Unit(1.0), "kw": Unit(1e-3), "w": Unit(1e-6), "hp": Unit(745.69987e-6)}
CALORIFIC = {
    f"{heat}_{volume}": Unit(scale, basis=basis)
    for volume, basis in (("m3", None), ("sm3", None), ("nm3", "nm3"))
    for heat, scale in (("mj", 1.0), ("kwh", 3.6), ("kcal", 4.1868e-3))
} | {"btu_scf": Unit(_BTU_MJ / _STANDARD_CUBIC_FOOT_NM3, basis="nm3")}
NO_UNIT = {"": Unit(1.0)}


def air_pressure_bar(height_m: Any) -> Any:
    """The standard atmosphere at a height, or at an array of them."""
    return ATMOSPHERE_BAR * (1 - 0.0065 * height_m / 288.15) ** 5.255


def split_unit(name: str, quantity: str) -> str | None:
    """The unit that follows `quantity` in `name`, or None if `name` is another quantity."""
    if name == quantity:
        return ""
    return name[len(quantity) + 1 :] if name.startswith(quantity + "_") else None
