"""A likely composition for a gas that is known only by its molar mass or its calorific value."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls

from gaszoo.network.iso6976 import COMPONENTS, MOLAR_MASS, Reference

_METHANE = {"methane": 1.0}
_HYDROGEN = {"hydrogen": 1.0}
_RICH = {"ethane": 0.5, "propane": 0.1}
_INERT = {"nitrogen": 0.3, "carbon_dioxide": 0.1}
# Where no mixture has both the calorific value and the molar mass, the molar mass gives way.
_MOLAR_MASS_WEIGHT = 1e-5


def as_vector(fractions: Mapping[str, float]) -> np.ndarray:
    """Mole fractions in the order of COMPONENTS, scaled to a sum of 1."""
    return np.array([fractions.get(name, 0.0) for name in COMPONENTS]) / sum(fractions.values())


def molar_mass_g_mol(fractions: Mapping[str, float]) -> float:
    """Of mole fractions by name."""
    return float(as_vector(fractions) @ MOLAR_MASS)


def of_molar_mass(wanted_g_mol: float) -> dict[str, float]:
    """Methane with heavier and inert gases, or with hydrogen if it is to be lighter."""
    methane_g_mol = molar_mass_g_mol(_METHANE)
    blend = _RICH | _INERT if wanted_g_mol > methane_g_mol else _HYDROGEN
    share = min((wanted_g_mol - methane_g_mol) / (molar_mass_g_mol(blend) - methane_g_mol), 1.0)
    return {"methane": 1 - share} | {name: share * part for name, part in blend.items()}


def of_calorific_value(gross_mj_m3: float, wanted_g_mol: float, reference: Reference) -> np.ndarray:
    """Mole fractions with this calorific value, and as near to the molar mass as they can be."""
    is_light = wanted_g_mol < molar_mass_g_mol(_METHANE)
    parts = np.array([as_vector(x) for x in (_METHANE, _INERT, _HYDROGEN if is_light else _RICH)])
    fractions = parts[0]
    # The moles in a cubic metre depend a little on the mixture.
    for _ in range(6):
        gross_mj_kmol = gross_mj_m3 / reference.kmol_per_m3(fractions @ reference.summation)
        conditions = [
            np.ones(len(parts)),
            parts @ reference.gross_mj_kmol / gross_mj_kmol,
            parts @ MOLAR_MASS / wanted_g_mol * _MOLAR_MASS_WEIGHT,
        ]
        shares = nnls(np.array(conditions), np.array([1, 1, _MOLAR_MASS_WEIGHT]))[0]
        fractions = shares @ parts / shares.sum()
    return fractions
