"""Making the table of a gas's properties, from its equation of state and a library's enthalpy."""

from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline

from gaszoo.engine.carried.table import KELVIN, SWELL, TERMS, GasTable, richness_of
from gaszoo.network import real_gas
from gaszoo.network.gas import Gas
from gaszoo.network.iso6976 import COMPONENTS, MOLAR_MASS
from gaszoo.network.mixture import as_vector
from gaszoo.network.tracers import MOLES, is_blend, is_thermal, tracers_of
from gaszoo.tables.units import ZERO_CELSIUS_K

# The library is asked at few points, and splines fill in the table between them.
_ASKED_SHARES_OF_TOP = np.linspace(0, 1, 18) ** 1.2
_ASKED_KELVIN = 215 + 290 * np.linspace(0, 1, 17) ** 1.7
_FILLED_KELVIN = np.linspace(_ASKED_KELVIN[0], _ASKED_KELVIN[-1], 146)
_TOP_BAR = 220.0
_VACUUM_BAR = 1e-3
_PRESSURES = 56
# From that of the thin gas at the network's own temperature.
_ENTHALPIES_J_MOL = np.linspace(-8000, 9000, 137)
_HYDROGEN_SHARES = np.linspace(0, 1, 21)
_ASKED_HYDROGEN_SHARES = np.array([0, 0.1, 0.25, 0.45, 0.7, 1])
# What is mixed into the gas to learn how its richness matters, and how much.
_PROBES = (
    ("methane", 1.0),
    ("ethane", 0.04),
    ("ethane", 0.1),
    ("propane", 0.03),
    ("nitrogen", 0.15),
    ("carbon_dioxide", 0.08),
)


def table_for(gas: Gas, channels: int) -> GasTable:
    """The table that a run with these channels reads."""
    settings = gas.settings()
    composition = tuple(settings.pop("composition", {}).items())
    return _table(tuple(settings.items()), composition, channels)


@lru_cache(maxsize=16)
def _table(settings: tuple, composition: tuple, channels: int) -> GasTable:
    gas = Gas(**dict(settings), composition=dict(composition) or None)
    top_bar = min(gas.fitted_up_to_bar, _TOP_BAR)
    own = tracers_of(gas, gas.fractions)
    base = _without_hydrogen(gas.fractions)
    base_summation = float(base @ gas.reference.summation)
    base_g_mol = float(base @ MOLAR_MASS)
    enthalpies = _ENTHALPIES_J_MOL if is_thermal(channels) else _ENTHALPIES_J_MOL[:2]
    table = GasTable(
        values=np.zeros((0, 2 * TERMS)),
        planes=len(_HYDROGEN_SHARES) if is_blend(channels) else 1,
        pressures=_PRESSURES,
        enthalpies=len(enthalpies),
        steps_per_bar=(_PRESSURES - 1) / top_bar,
        lowest_j_mol=float(enthalpies[0]),
        steps_per_j_mol=float(1 / (enthalpies[1] - enthalpies[0])),
        own_g_mol=float(1 / own[MOLES]),
        base_summation=base_summation,
        base_g_mol=base_g_mol,
    )
    tabulator = _Tabulator(gas, top_bar, is_thermal(channels))
    values = _blends(tabulator, table, base) if is_blend(channels) else tabulator.of(gas)
    return table._replace(values=np.ascontiguousarray(values.reshape(-1, values.shape[-1])))


def _without_hydrogen(fractions: np.ndarray) -> np.ndarray:
    rest = np.where(np.array(COMPONENTS) == "hydrogen", 0.0, fractions)
    return rest / rest.sum() if rest.sum() > 0.01 else as_vector({"methane": 1.0})


def _blends(tabulator: "_Tabulator", table: GasTable, base: np.ndarray) -> np.ndarray:
    """[planes, pressures, enthalpies, terms by 2]: the base gas, then the slopes by richness."""
    gas = tabulator.gas
    hydrogen = as_vector({"hydrogen": 1.0})
    probes = [(1 - share) * base + share * as_vector({name: 1.0}) for name, share in _PROBES]
    terms = np.array([richness_of(table, 0.0, *_described(gas, probe)) for probe in probes])
    fit = np.linalg.pinv(terms / np.abs(terms).max(axis=0)) / np.abs(terms).max(axis=0)[:, None]

    def of(fractions: np.ndarray, hydrogen_share: float) -> np.ndarray:
        mixed = (1 - hydrogen_share) * fractions + hydrogen_share * hydrogen
        named = {name: x for name, x in zip(COMPONENTS, mixed, strict=True) if x > 0}
        return tabulator.of(gas.with_composition(named))

    asked = []
    for share in _ASKED_HYDROGEN_SHARES:
        plain = of(base, share)
        slopes = np.tensordot(fit, [of(probe, share) - plain for probe in probes], 1)
        asked.append(np.concatenate([plain, *slopes], axis=-1))
    return CubicSpline(_ASKED_HYDROGEN_SHARES, asked)(_HYDROGEN_SHARES)


def _described(gas: Gas, fractions: np.ndarray) -> tuple[float, float]:
    return float(fractions @ gas.reference.summation), float(fractions @ MOLAR_MASS)


class _Tabulator:
    def __init__(self, gas: Gas, top_bar: float, is_thermal: bool) -> None:
        self.gas = gas
        self.is_thermal = is_thermal
        self.own_kelvin = gas.temperature_c + ZERO_CELSIUS_K
        self.asked_bar = np.maximum(top_bar * _ASKED_SHARES_OF_TOP, _VACUUM_BAR)
        self.bars = np.linspace(0, top_bar, _PRESSURES)
        own = gas if gas.calorific_value_mj_m3 is None else self._likely(gas)
        self.own_z = self._asked(own, np.array([self.own_kelvin]))[..., 0]
        self.own = own

    @staticmethod
    def _likely(gas: Gas) -> Gas:
        """The mixture that the tracers of a gas with a stated calorific value describe."""
        named = zip(COMPONENTS, gas.fractions, strict=True)
        return gas.with_composition({name: x for name, x in named if x > 0})

    def of(self, mixture: Gas) -> np.ndarray:
        """[pressures, enthalpies, 2]"""
        mixture = self.own if mixture is self.gas else mixture
        if not self.is_thermal:
            z = self._asked(mixture, np.array([self.own_kelvin]))[..., 0]
            values = np.full((_PRESSURES, 2, 2), self.own_kelvin)
            values[..., SWELL] = CubicSpline(self.asked_bar, z / self.own_z)(self.bars)
            return values

        asked = self._asked(mixture, _ASKED_KELVIN)
        asked[..., 0] *= _ASKED_KELVIN / (self.own_z * self.own_kelvin)
        by_kelvin = CubicSpline(_ASKED_KELVIN, CubicSpline(self.asked_bar, asked)(self.bars), 1)
        swell, enthalpy = np.moveaxis(by_kelvin(_FILLED_KELVIN), -1, 0)
        enthalpy -= by_kelvin(self.own_kelvin)[0, 1]
        # Near its critical point a spline may swing, and the inverse needs a rising curve.
        enthalpy = np.maximum.accumulate(enthalpy, axis=1) + 1e-6 * _FILLED_KELVIN
        values = np.empty((_PRESSURES, len(_ENTHALPIES_J_MOL), 2))
        for row in range(_PRESSURES):
            for part, known in ((KELVIN, _FILLED_KELVIN), (SWELL, swell[row])):
                values[row, :, part] = _continued(_ENTHALPIES_J_MOL, enthalpy[row], known)
        return values

    def _asked(self, mixture: Gas, kelvins: np.ndarray) -> np.ndarray:
        """[asked pressures, kelvins, 2]: z by the network's equation of state, and J/mol."""
        equation = mixture.compressibility
        is_ideal = equation == "ideal" or (equation == 1 and not mixture.compressibility_per_bar)
        found = real_gas.z_and_enthalpy(
            "aga8" if equation == "aga8" else "gerg2008",
            mixture.mole_fractions,
            self.asked_bar[:1] if is_ideal else self.asked_bar,
            kelvins,
        )
        found = np.broadcast_to(found, (len(self.asked_bar), *found.shape[1:])).copy()
        if equation not in ("gerg2008", "aga8"):
            celsius = kelvins - ZERO_CELSIUS_K
            found[..., 0] = [[mixture.z(bar, c) for c in celsius] for bar in self.asked_bar]
        return _without_gaps(found, self.asked_bar)


def _without_gaps(found: np.ndarray, bars: np.ndarray) -> np.ndarray:
    """Where the library finds no gas, take the line between the pressures at which it does."""
    for column in np.flatnonzero(np.isnan(found).any(axis=(0, 2))):
        known = ~np.isnan(found[:, column]).any(axis=1)
        for part in range(2):
            found[:, column, part] = np.interp(bars, bars[known], found[known, column, part])
    return found


def _continued(wanted: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate, and go on straight beyond both ends, at the mean slope of the nearest tenth."""
    tenth = len(known) // 10
    below = (values[tenth] - values[0]) / (known[tenth] - known[0])
    above = (values[-1] - values[-tenth]) / (known[-1] - known[-tenth])
    beyond = below * np.minimum(wanted - known[0], 0) + above * np.maximum(wanted - known[-1], 0)
    return np.interp(wanted, known, values) + beyond
