"""Darcy's friction factor of a rough pipe."""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.jit import formula

_TWO_OVER_LN_10 = 2 / math.log(10)
# Below this the flow is laminar in any pipe, and the explicit form of Colebrook loses its accuracy.
_LOWEST_REYNOLDS = 300.0
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_MANTISSA_BITS = 52
_MANTISSA_MASK = 2**_MANTISSA_BITS - 1
_LN_2 = math.log(2)


class Darcy(NamedTuple):
    """The factor times the size of the flow, and how it follows its two causes."""

    times_flow: float
    turbulent: float  # the factor itself; 0 where the flow is laminar
    viscous_share: float  # -d log(factor) / d log(Reynolds)
    per_roughness: float  # d log(factor) / d roughness
    viscous_share_per_roughness: float


@formula
def darcy_of(flow: float, reynolds_per_flow: float, relative_roughness: float) -> Darcy:
    """The larger of Poiseuille's and Colebrook's, which leaves no jump between the two.

    Colebrook and White's equation is in the explicit form of Praks and Brkic.
    """
    reynolds = max(abs(flow) * reynolds_per_flow, _LOWEST_REYNOLDS)
    rough = reynolds * relative_roughness
    smooth = _log(reynolds) - 0.779397488
    total = rough / 8.0878 + smooth
    log_total = _log(total)
    root = _TWO_OVER_LN_10 * (
        smooth - log_total + log_total / (total - 0.5588 * log_total + 1.2079)
    )
    per_root = 1 / root
    turbulent = abs(flow) * per_root * per_root
    viscous_share = 2 * _TWO_OVER_LN_10 / (root + rough / 9.287 + _TWO_OVER_LN_10)
    laminar = 64 / reynolds_per_flow
    if laminar > turbulent:
        return Darcy(laminar, 0.0, 1.0, 0.0, 0.0)
    per_roughness = viscous_share * reynolds / 9.287 * per_root
    viscous_share_per_roughness = -viscous_share * per_roughness * root / (2 * _TWO_OVER_LN_10)
    return Darcy(
        turbulent, per_root * per_root, viscous_share, per_roughness, viscous_share_per_roughness
    )


@formula
def _log(x: float) -> float:
    """To 2e-11. A loop that calls the C library's logarithm cannot use vector lanes."""
    bits = np.float64(x).view(np.int64) - _ROOT_HALF_BITS
    exponent = np.int32(bits >> _MANTISSA_BITS)
    mantissa = np.int64((bits & _MANTISSA_MASK) + _ROOT_HALF_BITS).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    series = 2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11)))))
    return exponent * _LN_2 + s * series
