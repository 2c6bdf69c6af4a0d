"""Pressure limits, once it is known where each node lies and which links meet there."""

import numpy as np

from gaszoo.errors import InputError, name_some
from gaszoo.network.conform import Conformed
from gaszoo.tables.units import ATMOSPHERE_BAR


def place_limits(nodes: Conformed, links: Conformed, ends: np.ndarray, air_bar: np.ndarray) -> None:
    """Put gauge limits over the local air, and make each link's limits hold at both of its ends.

    Args:
        nodes: Changed in place.
        links: Changed in place.
        ends: [2, links], the nodes `from` and `to`.
        air_bar: Per node.
    """
    thinner_bar = air_bar - ATMOSPHERE_BAR
    for name, end in (("min_inlet_pressure_bar", ends[0]), ("max_outlet_pressure_bar", ends[1])):
        links.columns[name] += links.is_gauge[name] * thinner_bar[end]
    for name, stricter, looser in (
        ("min_pressure_bar", np.fmax, np.fmin),
        ("max_pressure_bar", np.fmin, np.fmax),
    ):
        nodes.columns[name] += nodes.is_gauge[name] * thinner_bar
        at_ends = links.columns[name] + links.is_gauge[name] * thinner_bar[ends]
        stricter.at(nodes.columns[name], ends, at_ends)
        # So that these tables, read again, give the same limits.
        links.columns[name] = looser(*at_ends)
    crossed = nodes.columns["min_pressure_bar"] > nodes.columns["max_pressure_bar"]
    if crossed.any():
        raise InputError(
            f"the pressure limits of the links at {name_some(nodes.columns['id'][crossed])} leave "
            "no pressure between its minimum and its maximum"
        )
