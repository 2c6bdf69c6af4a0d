"""The gas in a network: its molar mass, and its density at the network's temperature."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from gaszoo.errors import InputError, suggest
from gaszoo.network import mixture, real_gas
from gaszoo.network.iso6976 import MOLAR_MASS, Reference, component_name
from gaszoo.tables.units import ATMOSPHERE_BAR, CALORIFIC, ZERO_CELSIUS_K, Unit, split_unit

GAS_CONSTANT_J_MOL_K = 8.314462618
AIR_MOLAR_MASS_G_MOL = 28.96
EQUATIONS_OF_STATE = ("gerg2008", "aga8", "papay", "cnga", "ideal")
DENSITY_TERMS = 6

_DEFAULT_MOLAR_MASS_G_MOL = 17.4
_RANGES = {
    "temperature_c": (-60, 150),
    "molar_mass_g_mol": (1.9, 30),
    "reference_temperature_c": (0, 30),
    "combustion_temperature_c": (0, 30),
    "normal_density_kg_m3": (0.08, 1.5),
    "viscosity_pa_s": (1e-6, 1e-4),
    "compressibility": (0.3, 1.5),
    "compressibility_per_bar": (-0.004, 0.004),
    "calorific_value_mj_m3": (10, 70),
}


@dataclass(frozen=True)
class Gas:
    """A network's own gas, at its usual temperature. The fields are the keys of `gas.yaml`."""

    temperature_c: float = 15.0
    molar_mass_g_mol: float | None = None
    composition: Mapping[str, float] | None = None
    compressibility: float | str = "gerg2008"
    reference_temperature_c: float = 15.0
    combustion_temperature_c: float = 15.0
    normal_density_kg_m3: float | None = None
    viscosity_pa_s: float = 1.1e-5
    compressibility_per_bar: float | None = None
    friction: str = "colebrook"
    calorific_value_mj_m3: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            spelled = "".join(filter(str.isalnum, str(value).lower()))
            if name == "compressibility" and spelled in EQUATIONS_OF_STATE:
                object.__setattr__(self, name, spelled)
            elif value is not None:
                object.__setattr__(self, name, _number(name, value, low, high))
        object.__setattr__(self, "friction", str(self.friction).strip().lower())
        if self.friction not in ("colebrook", "nikuradse"):
            raise InputError(f"friction is '{self.friction}', but must be colebrook or nikuradse")
        if self.composition is not None:
            if self.molar_mass_g_mol is not None:
                raise InputError("give molar_mass_g_mol or composition, not both")
            if self.calorific_value_mj_m3 is not None:
                raise InputError("give calorific_value_mj_m3 or composition, not both")
            object.__setattr__(self, "composition", _checked_composition(self.composition))

    @classmethod
    def from_settings(cls, settings: Mapping[Any, Any]) -> "Gas":
        """From the keys of `gas.yaml`. The calorific value may be in any of its units."""
        known = [field.name for field in fields(cls)]
        given: dict[str, Any] = {}
        calorific_unit = None
        for spelled, value in settings.items():
            key = "_".join(str(spelled).lower().split())
            is_mixture = key == "composition" and isinstance(value, Mapping)
            parts = value.values() if is_mixture else [value]
            if any(isinstance(part, list | dict | set) for part in parts):
                raise InputError(f"{key} must hold plain values")
            if unit := CALORIFIC.get(split_unit(key, "calorific_value") or ""):
                calorific_unit = unit
                key = "calorific_value_mj_m3"
            if key not in known:
                raise InputError(f"unknown setting '{key}'.{suggest(key, known)}")
            if key in given:
                raise InputError(f"{key} is given twice")
            if value is not None:
                given[key] = value
        calorific = given.pop("calorific_value_mj_m3", None)
        gas = cls(**given)
        if calorific is None or calorific_unit is None:
            return gas
        stated = _number("the calorific value", calorific, 0, 1e5)
        return replace(gas, calorific_value_mj_m3=stated * gas.calorific_scale(calorific_unit))

    def settings(self) -> dict[str, Any]:
        """The keys of `gas.yaml` that have a value."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["composition"] = self.composition and dict(self.composition)
        return {name: value for name, value in values.items() if value is not None}

    def __reduce__(self) -> tuple[Any, ...]:
        return Gas.from_settings, (self.settings(),)

    @cached_property
    def molar_mass_kg_mol(self) -> float:
        if self.composition is not None:
            return mixture.molar_mass_g_mol(self.composition) / 1e3
        return (self.molar_mass_g_mol or _DEFAULT_MOLAR_MASS_G_MOL) / 1e3

    def z(self, pressure_bar: float, temperature_c: float | None = None) -> float:
        """The compressibility factor."""
        kelvin = (self.temperature_c if temperature_c is None else temperature_c) + ZERO_CELSIUS_K
        gravity = self.molar_mass_kg_mol * 1e3 / AIR_MOLAR_MASS_G_MOL
        match self.compressibility:
            case "ideal":
                return 1.0
            case "cnga":
                per_bar = 344400 * 10 ** (1.785 * gravity) / (1.8 * kelvin) ** 3.825 / 0.0689475729
                return 1 / (1 + per_bar * (pressure_bar + 1.0135))
            case "papay":
                # Standing's pseudo-critical point of a natural gas.
                p = pressure_bar / (0.0689475729 * (677 + 15 * gravity - 37.5 * gravity**2))
                t = 1.8 * kelvin / (168 + 325 * gravity - 12.5 * gravity**2)
                return 1 - 3.52 * p * math.exp(-2.26 * t) + 0.274 * p**2 * math.exp(-1.878 * t)
            case str(name):
                return real_gas.z_of(name, self.mole_fractions, pressure_bar, kelvin)
            case constant:
                return constant + (self.compressibility_per_bar or 0.0) * pressure_bar

    def _own_z(self, pressures_bar: Sequence[float], temperature_c: float) -> list[float]:
        """The few values that every run on a network needs."""
        if self.compressibility not in ("gerg2008", "aga8"):
            return [self.z(bar, temperature_c) for bar in pressures_bar]
        kelvin = temperature_c + ZERO_CELSIUS_K
        equation = str(self.compressibility)
        return real_gas.remembered_z(equation, self.mole_fractions, pressures_bar, kelvin)

    @cached_property
    def mole_fractions(self) -> Mapping[str, float]:
        """The mixture that the equation of state is given."""
        return self.composition or mixture.of_molar_mass(self.molar_mass_kg_mol * 1e3)

    def _ideal_density_per_bar(self, temperature_c: float) -> float:
        kelvin = temperature_c + ZERO_CELSIUS_K
        return 1e5 * self.molar_mass_kg_mol / (GAS_CONSTANT_J_MOL_K * kelvin)

    @property
    def fitted_up_to_bar(self) -> float:
        """Above this pressure z is held at its last value."""
        limits: dict[float | str, float] = {"gerg2008": 220.0, "aga8": 220.0, "papay": 200.0}
        return limits.get(self.compressibility, 120.0 if self.compressibility_per_bar else 1e3)

    @cached_property
    def density_polynomial(self) -> tuple[float, ...]:
        """Density over pressure, in kg/m3/bar, as a polynomial in bar, lowest power first."""
        nodes = np.polynomial.chebyshev.chebpts2(24)
        pressures_bar = 0.5 + (nodes + 1) / 2 * (self.fitted_up_to_bar - 0.5)
        z = np.array(self._own_z(pressures_bar.tolist(), self.temperature_c))
        per_bar = self._ideal_density_per_bar(self.temperature_c) / z
        fit = np.polynomial.polynomial.polyfit(pressures_bar, per_bar, DENSITY_TERMS - 1)
        return tuple(fit.tolist())

    def reference_density_kg_m3(self, volume: str) -> float:
        """The mass of one `nm3` or `sm3`."""
        celsius = 0.0 if volume == "nm3" else self.reference_temperature_c
        if self.normal_density_kg_m3 is not None:
            return self.normal_density_kg_m3 * ZERO_CELSIUS_K / (ZERO_CELSIUS_K + celsius)
        # A constant z describes line pressure, not the atmosphere.
        is_equation = isinstance(self.compressibility, str)
        z = self._own_z([ATMOSPHERE_BAR], celsius)[0] if is_equation else 1.0
        return ATMOSPHERE_BAR * self._ideal_density_per_bar(celsius) / z

    def scale(self, unit: Unit) -> float:
        """The unit's scale, with standard volumes and energy turned into mass."""
        if unit.basis == "mj":
            return unit.scale / self.gross_mj_kg
        return unit.scale * (self.reference_density_kg_m3(unit.basis) if unit.basis else 1.0)

    def calorific_scale(self, unit: Unit) -> float:
        """Turns a calorific value in this unit into MJ per cubic metre at our reference."""
        if unit.basis is None:
            return unit.scale
        ours_kg_m3 = self.reference_density_kg_m3("sm3")
        return unit.scale * ours_kg_m3 / self.reference_density_kg_m3(unit.basis)

    def with_composition(self, composition: Mapping[str, float]) -> "Gas":
        """Another mixture, under the same conditions and equation of state."""
        return replace(
            self, composition=composition, molar_mass_g_mol=None, calorific_value_mj_m3=None
        )

    @property
    def reference(self) -> Reference:
        return Reference(self.reference_temperature_c, self.combustion_temperature_c)

    @cached_property
    def fractions(self) -> np.ndarray:
        """Mole fractions in the order of COMPONENTS; a likely mixture if none was given."""
        if self.calorific_value_mj_m3 is None:
            found = mixture.as_vector(self.mole_fractions)
        else:
            found = mixture.of_calorific_value(
                self.calorific_value_mj_m3, self.molar_mass_kg_mol * 1e3, self.reference
            )
        found.flags.writeable = False
        return found

    @cached_property
    def gross_mj_kg(self) -> float:
        """The heat that one kilogram gives, its water condensed."""
        if self.calorific_value_mj_m3 is not None:
            return self.calorific_value_mj_m3 / self.reference_density_kg_m3("sm3")
        return float(self.fractions @ self.reference.gross_mj_kmol / (self.fractions @ MOLAR_MASS))

    def quality(self) -> dict[str, float]:
        """Gross and net calorific value, Wobbe index and relative density, by ISO 6976."""
        return {name: float(x) for name, x in self.reference.properties(self.fractions).items()}


def _number(name: str, value: Any, low: float, high: float) -> float:
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        names = f", or one of {', '.join(EQUATIONS_OF_STATE)}" if name == "compressibility" else ""
        raise InputError(f"{name} is '{value}', but must be a number from {low} to {high}{names}")
    return number


def _checked_composition(composition: Any) -> Mapping[str, float]:
    if not isinstance(composition, Mapping):
        raise InputError("composition must map component names to mole fractions")
    fractions: dict[str, float] = {}
    for given, value in composition.items():
        name = component_name(given)
        if name in fractions:
            raise InputError(f"composition has {name} twice")
        fractions[name] = _number(f"the mole fraction of {given}", value, 0, 1)
    if abs(sum(fractions.values()) - 1) > 1e-3:
        raise InputError(f"the mole fractions sum to {sum(fractions.values()):.4f}, not to 1")
    return MappingProxyType(fractions)
