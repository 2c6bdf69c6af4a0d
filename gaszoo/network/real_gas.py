"""The compressibility factor and the enthalpy of a mixture, by GERG-2008 or AGA8.

CoolProp has GERG-2008 on every platform, but takes seconds to import. pyaga8 gives the same values
at once and also has AGA8, but has no wheels for some platforms. So it is used where it is present.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from threading import get_ident
from typing import Any

import numpy as np

from gaszoo.errors import InputError
from gaszoo.files import cache_folder, replacing

# By our name: pyaga8's and CoolProp's. GERG-2008 has no neopentane.
_NAMES = {
    "methane": ("methane", "Methane"),
    "ethane": ("ethane", "Ethane"),
    "propane": ("propane", "Propane"),
    "n_butane": ("n_butane", "n-Butane"),
    "isobutane": ("isobutane", "IsoButane"),
    "n_pentane": ("n_pentane", "n-Pentane"),
    "neopentane": ("n_pentane", "n-Pentane"),
    "isopentane": ("isopentane", "Isopentane"),
    "n_hexane": ("hexane", "n-Hexane"),
    "n_heptane": ("heptane", "n-Heptane"),
    "n_octane": ("octane", "n-Octane"),
    "n_nonane": ("nonane", "n-Nonane"),
    "n_decane": ("decane", "n-Decane"),
    "hydrogen": ("hydrogen", "Hydrogen"),
    "water": ("water", "Water"),
    "hydrogen_sulfide": ("hydrogen_sulfide", "HydrogenSulfide"),
    "carbon_monoxide": ("carbon_monoxide", "CarbonMonoxide"),
    "helium": ("helium", "Helium"),
    "argon": ("argon", "Argon"),
    "nitrogen": ("nitrogen", "Nitrogen"),
    "oxygen": ("oxygen", "Oxygen"),
    "carbon_dioxide": ("carbon_dioxide", "CarbonDioxide"),
}
_PYAGA8, _COOLPROP = range(2)
# From bar and kelvin to z and the enthalpy in J/mol.
_Solver = Callable[[float, float], tuple[float, float]]


def z_of(equation: str, fractions: Mapping[str, float], bar: float, kelvin: float) -> float:
    """The compressibility factor.

    Args:
        equation: `gerg2008` or `aga8`.
        fractions: Mole fractions by component.
        bar: The absolute pressure.
        kelvin: The temperature.
    """
    try:
        return _solver(equation, fractions)(bar, kelvin)[0]
    except (RuntimeError, ValueError):
        raise InputError(f"this mixture is not a gas at {bar:.0f} bar and {kelvin:.0f} K") from None


def z_and_enthalpy(
    equation: str, fractions: Mapping[str, float], bars: np.ndarray, kelvins: np.ndarray
) -> np.ndarray:
    """[bars, kelvins, 2]: z, and J/mol from the library's own zero. NaN where it is no gas."""
    solve = _solver(equation, fractions)
    found = np.full((len(bars), len(kelvins), 2), np.nan)
    for row, bar in enumerate(bars.tolist()):
        for column, kelvin in enumerate(kelvins.tolist()):
            with suppress(RuntimeError, ValueError):
                found[row, column] = solve(bar, kelvin)
    return found


def _solver(equation: str, fractions: Mapping[str, float]) -> _Solver:
    if _has_pyaga8():
        return _by_pyaga8(equation, _renamed(fractions, _PYAGA8))
    _warn_if_replaced(equation)
    return _by_coolprop(_renamed(fractions, _COOLPROP))


def remembered_z(
    equation: str, fractions: Mapping[str, float], bars: Sequence[float], kelvin: float
) -> list[float]:
    """`z_of` at several pressures, kept on disk if that spares later runs CoolProp's import."""
    if _has_pyaga8():
        return [z_of(equation, fractions, bar, kelvin) for bar in bars]
    _warn_if_replaced(equation)
    return _from_disk(tuple(fractions.items()), tuple(bars), kelvin)


@lru_cache(maxsize=256)
def _from_disk(
    fractions: tuple[tuple[str, float], ...], bars: tuple[float, ...], kelvin: float
) -> list[float]:
    question = json.dumps([fractions, bars, kelvin])
    path = cache_folder() / "gerg2008" / hashlib.sha256(question.encode()).hexdigest()[:32]
    with suppress(OSError, ValueError):
        return json.loads(path.read_text())
    values = [z_of("gerg2008", dict(fractions), bar, kelvin) for bar in bars]
    with suppress(InputError), replacing(path, durable=False) as scratch:
        scratch.write_text(json.dumps(values))
    return values


@cache
def _has_pyaga8() -> bool:
    return find_spec("pyaga8") is not None


def _warn_if_replaced(equation: str) -> None:
    if equation == "aga8":
        warnings.warn(
            "aga8 needs pyaga8 (pip install pyaga8), so GERG-2008 is used; for pipeline gas they "
            "differ by about 0.1% or less",
            stacklevel=1,
        )


def _renamed(fractions: Mapping[str, float], library: int) -> dict[str, float]:
    total = sum(fractions.values())
    renamed: dict[str, float] = {}
    for name, fraction in fractions.items():
        if fraction > 0:
            theirs = _NAMES[name][library]
            renamed[theirs] = renamed.get(theirs, 0.0) + fraction / total
    return renamed


def _by_pyaga8(equation: str, fractions: dict[str, float]) -> _Solver:
    import pyaga8

    composition = pyaga8.Composition()
    for name, fraction in fractions.items():
        setattr(composition, name, fraction)
    state = pyaga8.Detail() if equation == "aga8" else pyaga8.Gerg2008()
    state.set_composition(composition)

    def solve(bar: float, kelvin: float) -> tuple[float, float]:
        state.pressure = bar * 100
        state.temperature = kelvin
        state.d = 0.0  # or the last density would be the first guess
        state.calc_density(*(() if equation == "aga8" else (0,)))
        state.calc_properties()
        return float(state.z), float(state.h)

    return solve


def _by_coolprop(fractions: dict[str, float]) -> _Solver:
    import CoolProp

    state = _coolprop_state("&".join(fractions), get_ident())
    state.set_mole_fractions(list(fractions.values()))
    # Told that it is plain gas, the solver fails at the pressures of transmission lines.
    state.specify_phase(CoolProp.iphase_supercritical_gas)

    def solve(bar: float, kelvin: float) -> tuple[float, float]:
        state.update(CoolProp.PT_INPUTS, bar * 1e5, kelvin)
        return float(state.compressibility_factor()), float(state.hmolar())

    return solve


@lru_cache(maxsize=32)
def _coolprop_state(components: str, thread: int) -> Any:
    """Slow to build, and not to be shared between threads."""
    import CoolProp

    return CoolProp.AbstractState("GERG2008", components)
