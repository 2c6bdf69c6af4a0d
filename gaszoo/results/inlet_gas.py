"""The gas that each compressor takes in, as a table of states describes it."""

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.intake.columns import slots_of
from gaszoo.intake.temperatures import measured_celsius
from gaszoo.network.gas import Gas
from gaszoo.network.iso6976 import COMPONENTS
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.schema import plain_name
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.units import ZERO_CELSIUS_K

# Gases that agree to this many decimals share one call of the equation of state.
_BAR_DECIMALS = 0
_CELSIUS_DECIMALS = 1
_FRACTION_DECIMALS = 3


def inlet_density_factors(network: Network, states: pd.DataFrame, bar: np.ndarray) -> np.ndarray:
    """[rows, compressors]: the density at each inlet, over that of the network's own gas.

    Args:
        network: What the states are of.
        states: An inlet's `gas_temperature_c` and `<component>_fraction` columns are read.
        bar: The pressures [rows, nodes].
    """
    layout = layout_of(network)
    inlets = network.link_from[layout.devices[layout.compressors]]
    factors = np.ones((len(states), len(inlets)))
    celsius = measured_celsius(network, states)
    fractions = _fractions(network, states, set(network.node["id"][inlets]))
    for number, node in enumerate(inlets):
        mixture = fractions.get(network.node["id"][node], {})
        if not mixture and np.isnan(celsius[:, node]).all():
            continue
        gases = pd.DataFrame(mixture, range(len(states))).round(_FRACTION_DECIMALS)
        gases["celsius"] = celsius[:, node].round(_CELSIUS_DECIMALS)
        gases["bar"] = bar[:, node].round(_BAR_DECIMALS).clip(min=1)
        gases = gases.interpolate(limit_direction="both")
        gases = gases.fillna({"celsius": network.gas.temperature_c}).dropna()
        for alike, rows in gases.groupby(list(gases)).groups.items():
            *shares, at_c, at_bar = alike
            composition = dict(zip(mixture, shares, strict=True))
            factors[rows, number] = _factor(network.gas, composition, at_bar, at_c)
    return factors


def _fractions(
    network: Network, states: pd.DataFrame, nodes: set[str]
) -> dict[str, dict[str, np.ndarray]]:
    """By node and component. A source's are those that it is set to."""
    found: dict[str, dict[str, np.ndarray]] = {}
    for position, name in enumerate(states.columns):
        node, tail = slots_of(network).split(name)
        if node in nodes and (tail := plain_name(tail)).endswith("_fraction"):
            component = tail.removeprefix("set_").removesuffix("_fraction")
            values = to_numbers(states.iloc[:, position])
            if ((values < -1e-6) | (values > 1 + 1e-6)).any():
                raise InputError(f"column {name} is not a mole fraction from 0 to 1")
            if component in COMPONENTS and not np.isnan(values).all():
                found.setdefault(node, {})[component] = values.clip(0, 1)
    return found


def _factor(own: Gas, composition: dict[str, float], bar: float, celsius: float) -> float:
    """What `composition` leaves over is the rest of the network's own gas."""
    gas = own
    if composition:
        fractions = pd.Series(own.fractions, COMPONENTS)
        fractions[list(composition)] = 0.0
        fractions *= max(1 - sum(composition.values()), 0) / max(fractions.sum(), 1e-9)
        fractions[list(composition)] = list(composition.values())
        gas = own.with_composition((fractions[fractions > 0] / fractions.sum()).to_dict())
    colder = (own.temperature_c + ZERO_CELSIUS_K) / (celsius + ZERO_CELSIUS_K)
    heavier = gas.molar_mass_kg_mol / own.molar_mass_kg_mol
    return colder * heavier * own.z(bar) / gas.z(bar, celsius)
