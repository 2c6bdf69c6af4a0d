"""Calorific value, Wobbe index and relative density from a composition, by ISO 6976:2016."""

from typing import NamedTuple

import numpy as np

from gaszoo.errors import InputError, suggest
from gaszoo.tables.units import ZERO_CELSIUS_K

_METERING_C, _COMBUSTION_C = (0, 15, 20), (0, 15, 20, 25)
# Molar mass, hydrogen atoms, summation factor by metering temperature, and gross heat in kJ/mol
# by combustion temperature.
_TABLE = {
    "argon": (39.948, 0, (0.0307, 0.0273, 0.0262), (0.0, 0.0, 0.0, 0.0)),
    "carbon_dioxide": (44.0095, 0, (0.0821, 0.0752, 0.073), (0.0, 0.0, 0.0, 0.0)),
    "carbon_monoxide": (28.0101, 0, (0.0258, 0.0217, 0.0203), (282.8, 282.91, 282.95, 282.98)),
    "ethane": (30.06904, 6, (0.0997, 0.0919, 0.0895), (1564.35, 1562.14, 1561.42, 1560.69)),
    "helium": (4.002602, 0, (-0.01, -0.01, -0.01), (0.0, 0.0, 0.0, 0.0)),
    "hydrogen": (2.01588, 2, (-0.01, -0.01, -0.01), (286.64, 286.15, 285.99, 285.83)),
    "isobutane": (58.1222, 10, (0.1885, 0.1722, 0.1673), (2874.21, 2870.58, 2869.39, 2868.2)),
    "isopentane": (72.14878, 12, (0.2458, 0.2251, 0.2189), (3536.01, 3531.68, 3530.25, 3528.83)),
    "methane": (16.04246, 4, (0.04886, 0.04452, 0.04317), (892.92, 891.51, 891.05, 890.58)),
    "n_butane": (58.1222, 10, (0.2022, 0.184, 0.1785), (2883.35, 2879.76, 2878.58, 2877.4)),
    "n_hexane": (86.17536, 14, (0.3319, 0.3001, 0.2907), (4203.24, 4198.24, 4196.6, 4194.95)),
    "n_pentane": (72.14878, 12, (0.2586, 0.2361, 0.2295), (3542.91, 3538.6, 3537.19, 3535.77)),
    "neopentane": (72.14878, 12, (0.2245, 0.204, 0.1979), (3521.75, 3517.44, 3516.02, 3514.61)),
    "nitrogen": (28.0134, 0, (0.0214, 0.017, 0.0156), (0.0, 0.0, 0.0, 0.0)),
    "oxygen": (31.9988, 0, (0.0311, 0.0276, 0.0265), (0.0, 0.0, 0.0, 0.0)),
    "propane": (44.09562, 8, (0.1465, 0.1344, 0.1308), (2224.03, 2221.1, 2220.13, 2219.17)),
    "water": (18.01528, 2, (0.3093, 0.2562, 0.2419), (45.064, 44.431, 44.222, 44.013)),
    "n_heptane": (100.20194, 16, (0.4076, 0.3668, 0.3547), (4862.88, 4857.18, 4855.31, 4853.43)),
    "n_octane": (114.22852, 18, (0.4845, 0.4346, 0.4198), (5522.41, 5516.01, 5513.9, 5511.8)),
    "n_nonane": (128.2551, 20, (0.5617, 0.503, 0.4856), (6182.92, 6175.82, 6173.48, 6171.15)),
    "n_decane": (142.28168, 22, (0.6713, 0.5991, 0.5778), (6842.69, 6834.9, 6832.33, 6829.77)),
    "hydrogen_sulfide": (34.08088, 2, (0.1006, 0.0923, 0.0898), (562.93, 562.38, 562.19, 562.01)),
}
COMPONENTS = tuple(_TABLE)
MOLAR_MASS = np.array([row[0] for row in _TABLE.values()])
AIR_MOLAR_MASS = 28.96546
_AIR_Z = (0.999419, 0.999595, 0.999645)
_SPELLINGS = {
    **{
        name: f"n_{name}"
        for name in ("butane", "pentane", "hexane", "heptane", "octane", "nonane", "decane")
    },
    **{f"{iso}_{name}": f"iso{name}" for iso in ("i", "iso") for name in ("butane", "pentane")},
    **{"ch4": "methane", "c2h6": "ethane", "c3h8": "propane", "n2": "nitrogen", "h2": "hydrogen"},
    **{"co2": "carbon_dioxide", "h2s": "hydrogen_sulfide", "o2": "oxygen", "h2o": "water"},
}


def component_name(given: object) -> str:
    name = str(given).strip().lower().replace(" ", "_").replace("-", "_")
    name = _SPELLINGS.get(name, name)
    if name not in _TABLE:
        raise InputError(f"unknown component '{given}'.{suggest(name, COMPONENTS)}")
    return name


def _at(celsius: float, known_c: tuple[int, ...], column: int) -> np.ndarray:
    """Linear in temperature, also beyond the table's last column."""
    values = np.array([row[column] for row in _TABLE.values()])
    i = int(np.clip(np.searchsorted(known_c, celsius) - 1, 0, len(known_c) - 2))
    share = (celsius - known_c[i]) / (known_c[i + 1] - known_c[i])
    return values[:, i] + share * (values[:, i + 1] - values[:, i])


class Reference(NamedTuple):
    """Reference conditions at 1.01325 bar. Vectors follow COMPONENTS."""

    metering_c: float
    combustion_c: float

    @property
    def summation(self) -> np.ndarray:
        return _at(self.metering_c, _METERING_C, 2)

    @property
    def gross_mj_kmol(self) -> np.ndarray:
        return _at(self.combustion_c, _COMBUSTION_C, 3)

    @property
    def net_mj_kmol(self) -> np.ndarray:
        condensation = self.gross_mj_kmol[COMPONENTS.index("water")]
        return self.gross_mj_kmol - condensation * np.array([row[1] for row in _TABLE.values()]) / 2

    @property
    def air_z(self) -> float:
        return float(np.interp(self.metering_c, _METERING_C, _AIR_Z))

    def kmol_per_m3(self, summation: np.ndarray) -> np.ndarray:
        """Of a real gas whose mole-weighted summation factor is given."""
        return 101.325 / (8.3144621 * (ZERO_CELSIUS_K + self.metering_c) * (1 - summation**2))

    def properties(self, fractions: np.ndarray) -> dict[str, np.ndarray]:
        """Of mole fractions [..., components]."""
        summation, molar_mass = fractions @ self.summation, fractions @ MOLAR_MASS
        kmol = self.kmol_per_m3(summation)
        relative_density = molar_mass / AIR_MOLAR_MASS * self.air_z / (1 - summation**2)
        gross = kmol * (fractions @ self.gross_mj_kmol)
        return {
            "calorific_value_mj_m3": gross,
            "net_calorific_value_mj_m3": kmol * (fractions @ self.net_mj_kmol),
            "wobbe_index_mj_m3": gross / np.sqrt(relative_density),
            "relative_density": relative_density,
            "density_kg_m3": kmol * molar_mass,
        }
