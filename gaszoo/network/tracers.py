"""What a kilogram of gas carries through a network, as channels that mix linearly by mass.

A blend has the four tracers. A thermal run has one more channel, which is always the last: the
temperature in kelvin in commands and results, and the enthalpy inside the engine. So the number of
channels says what is carried: 0, 1, 4 or 5.
"""

from functools import lru_cache

import numpy as np

from gaszoo.elements.carried import GROUND_TEMPERATURE
from gaszoo.network.gas import Gas
from gaszoo.network.iso6976 import AIR_MOLAR_MASS, COMPONENTS, MOLAR_MASS
from gaszoo.network.network import Network

# Per kilogram: MJ, kmol, and kmol weighted by summation factor or by hydrogen.
TRACERS = 4
HEAT, MOLES, SUMMATION, HYDROGEN = range(TRACERS)
# What a flow in a table counts. In arrays it is the mass of own gas that counts the same.
BY_MASS, BY_VOLUME, BY_ENERGY = range(3)


def is_blend(channels: int) -> bool:
    """Whether these many channels hold the tracers."""
    return channels >= TRACERS


def is_thermal(channels: int) -> bool:
    """Whether these many channels hold the temperature."""
    return channels % TRACERS == 1


def all_channels(*counts: int) -> int:
    """The number of channels that holds whatever any of these does."""
    return TRACERS * any(map(is_blend, counts)) + any(map(is_thermal, counts))


def channels_of(network: Network, *counts: int) -> int:
    """How many channels a run on this network needs, given those of its commands and its start."""
    return all_channels(int(_has_ground(network)), *counts)


@lru_cache(maxsize=32)
def _has_ground(network: Network) -> bool:
    stated = network.link[GROUND_TEMPERATURE.column][network.link.of_kind("pipe")]
    return not np.isnan(stated).all()


def widened(values: np.ndarray, channels: int) -> np.ndarray:
    """`values` [..., fewer channels] with NaN in those that it lacks."""
    wide = np.full((*values.shape[:-1], channels), np.nan)
    if is_blend(values.shape[-1]):
        wide[..., :TRACERS] = values[..., :TRACERS]
    if is_thermal(values.shape[-1]):
        wide[..., -1] = values[..., -1]
    return wide


def tracers_of(
    gas: Gas, fractions: np.ndarray, calorific_mj_m3: np.ndarray | None = None
) -> np.ndarray:
    """The tracers of mole fractions [..., components]. A stated calorific value prevails."""
    reference = gas.reference
    hydrogen = np.array(COMPONENTS) == "hydrogen"
    per_kmol = np.column_stack(
        [reference.gross_mj_kmol, np.ones(len(hydrogen)), reference.summation, hydrogen]
    )
    tracers = fractions @ per_kmol / (fractions @ MOLAR_MASS)[..., None]
    if calorific_mj_m3 is not None:
        stated = calorific_mj_m3 * volume_m3_kg(gas, tracers)
        tracers[..., HEAT] = np.where(np.isnan(stated), tracers[..., HEAT], stated)
    return tracers


def volume_m3_kg(gas: Gas, tracers: np.ndarray) -> np.ndarray:
    """The standard volume of a kilogram."""
    moles = tracers[..., MOLES]
    return moles / gas.reference.kmol_per_m3(tracers[..., SUMMATION] / moles)


def quality_of(gas: Gas, tracers: np.ndarray) -> dict[str, np.ndarray]:
    """The calorific value, Wobbe index and share of hydrogen, by their names in a table."""
    moles = tracers[..., MOLES]
    z = 1 - (tracers[..., SUMMATION] / moles) ** 2
    relative_density = gas.reference.air_z / (moles * AIR_MOLAR_MASS * z)
    calorific = tracers[..., HEAT] / volume_m3_kg(gas, tracers)
    return {
        "calorific_value_mj_m3": calorific,
        "wobbe_index_mj_m3": calorific / np.sqrt(relative_density),
        "hydrogen_fraction": (tracers[..., HYDROGEN] / moles).clip(0, 1),
    }
