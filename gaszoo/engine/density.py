"""The gas's density at a pressure."""

from typing import Any, NamedTuple

from gaszoo.elements.piece import Side
from gaszoo.jit import formula
from gaszoo.network.gas import Gas


class DensityCurve(NamedTuple):
    polynomial: tuple[float, ...]  # density over pressure in kg/m3/bar, lowest power first
    fitted_bar: float  # above this the gas keeps its compressibility


def density_kg_m3(gas: Gas, bar: Any) -> Any:
    """Of an array of pressures, or of a tensor."""
    fitted_bar = bar.clip(max=gas.fitted_up_to_bar)
    over_bar = 0.0
    for coefficient in reversed(gas.density_polynomial):
        over_bar = coefficient + fitted_bar * over_bar
    return bar * over_bar


@formula
def gas_at(curve: DensityCurve, bar: float, factor: float) -> Side:
    """`factor` is the density of this gas over that of the curve's."""
    c0, c1, c2, c3, c4, c5 = curve.polynomial
    is_fitted = bar < curve.fitted_bar
    x = bar if is_fitted else curve.fitted_bar
    over_bar = c0 + x * (c1 + x * (c2 + x * (c3 + x * (c4 + x * c5))))
    bend = x * (c1 + x * (2 * c2 + x * (3 * c3 + x * (4 * c4 + x * 5 * c5))))
    slope = over_bar + (bend if is_fitted else 0.0)
    return denser(Side(bar, bar * over_bar, slope), factor)


@formula
def denser(gas: Side, factor: float) -> Side:
    return Side(gas.bar, factor * gas.density, factor * gas.density_per_bar)
