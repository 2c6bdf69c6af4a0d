"""What a plan has to keep, in the terms that its linear programs use."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.scenarios.nominated import Nominated
from gaszoo.scenarios.planning.equipment import RegulatorLosses, fuel_shares, lasting_rates_kg_s
from gaszoo.scenarios.planning.physics import Physics
from gaszoo.tables.units import ATMOSPHERE_BAR

_UNSTATED_MAX_BAR = 70.0
# Where no limit is stated, the top is at least this many times the highest minimum.
_TOP_PER_MIN = 1.5
# A user with no stated minimum keeps this share of the gauge pressure that can reach it.
_UNSTATED_MIN_SHARE = 0.45
_ABOVE_AIR_SHARE = 1e-3
# Of a zone's range of potential: what is left for the error of taking each pipe in one piece.
_MARGIN_SHARE = 2e-4
_PASSIVE = ("pipe", "short_pipe", "resistor")


class Point(NamedTuple):
    """A steady state, or an approach to one."""

    potential: np.ndarray  # per node
    flow: np.ndarray  # per link
    inflow: np.ndarray  # per terminal
    is_on: np.ndarray  # per switch


class Problem:
    """A zone is what pipes join. Switches join zones: compressors, regulators, then valves."""

    def __init__(self, nominated: Nominated) -> None:
        self.nominated = nominated
        self.network = network = nominated.network
        self.physics = Physics(network)
        self.layout = layout = self.physics.layout
        self.zone = network.components(np.isin(network.link["kind"], _PASSIVE))
        self.one_of_each_zone = np.unique(self.zone, return_index=True)[1]

        devices = np.arange(len(layout.devices))
        self.switch_devices = np.r_[devices[: layout.regulators.stop], devices[layout.valves]]
        self.switches = layout.devices[self.switch_devices]
        self.inlet = network.link_from[self.switches]
        self.outlet = network.link_to[self.switches]
        kind = network.link["kind"][self.switches]
        self.is_compressor = kind == "compressor"
        self.is_valve = kind == "valve"
        self.has_bypass = self.is_compressor & (network.link["bypass"][self.switches] != 0)

        self.is_regulator = kind == "regulator"
        self.losses = RegulatorLosses(self.physics)
        self.most_supply_kg_s, self.most_intake_kg_s = lasting_rates_kg_s(network)
        self.wanted_kg_s = nominated.balanced_kg_s
        self.total_kg_s = max(-self.wanted_kg_s.clip(max=0).sum(), 1e-6)
        self._set_limits()

    def _set_limits(self) -> None:
        network = self.network
        lowest = np.fmax(network.node["min_pressure_bar"], self.nominated.min_bar)
        highest = np.fmin(network.node["max_pressure_bar"], self.nominated.max_bar)
        self.is_stated = ~np.isnan([lowest, highest])
        unstated_bar = max(_UNSTATED_MAX_BAR, _TOP_PER_MIN * np.nanmax(lowest, initial=0))
        in_zone = self.per_zone(highest, "max")
        self.max_bar = np.where(
            self.is_stated[1], highest, np.nan_to_num(in_zone, nan=unstated_bar)
        )
        self.top_bar = self.max_bar.max()
        # So that the costs of a bar suit a street grid as well as a trunk line.
        self.bar_unit = max(self.top_bar - ATMOSPHERE_BAR, 1e-3) / _UNSTATED_MAX_BAR
        self.per_bar_at_top = float(self.physics.per_bar(self.top_bar)) * self.bar_unit

        gauge_bar = (self._reachable_bar() - network.air_bar).clip(min=0)
        is_assumed = ~self.is_stated[0] & (network.node["kind"] == "user")
        share = np.where(is_assumed, _UNSTATED_MIN_SHARE, _ABOVE_AIR_SHARE)
        self.min_bar = np.fmax(lowest, network.air_bar + share * gauge_bar)
        ends = self.physics.potential(np.stack([network.air_bar, self.max_bar]))
        self.span = self.per_zone(ends[1] - ends[0], "min").clip(min=1e-3)

    def _reachable_bar(self) -> np.ndarray:
        """Per node, the pressure that it could rest at with every valve open."""
        network = self.network
        is_control = np.isin(network.link["kind"], ("compressor", "regulator"))
        part = network.components(~is_control)
        limit = pd.Series(self.max_bar).groupby(part).min().to_numpy()
        inlet = part[network.link_from[is_control]]
        outlet = part[network.link_to[is_control]]
        most_bar = np.fmin(limit[outlet], network.link["max_outlet_pressure_bar"][is_control])
        reached = np.zeros(len(limit))
        fed = part[self.layout.terminals[self.layout.sources]]
        reached[fed] = limit[fed]
        while True:
            before = reached.copy()
            np.maximum.at(reached, outlet, np.minimum(reached[inlet], most_bar))
            if (reached == before).all():
                return reached[part]

    def per_zone(self, values: np.ndarray, how: str) -> np.ndarray:
        """Per node, the "min" or "max" of these values over its zone."""
        return pd.Series(values).groupby(self.zone).transform(how).to_numpy()

    def bounds(self) -> np.ndarray:
        """[2, nodes]: the least and the most potential, a margin inside the limits."""
        low = self.physics.potential(self.min_bar)
        high = self.physics.potential(self.max_bar)
        site = self.network.components(self.network.link["kind"] == "short_pipe")
        at_site = pd.DataFrame({"low": low, "high": high}).groupby(site)
        between = at_site["high"].transform("min") - at_site["low"].transform("max")
        margin = np.minimum(_MARGIN_SHARE * self.span, between.to_numpy() / 2).clip(min=0)
        return np.stack([low + margin, high - margin])

    def fuel_shares(self, point: Point) -> np.ndarray:
        """Per compressor that burns gas, the share of its flow that it burns at this point."""
        burners = self.layout.burners
        return (
            fuel_shares(self.physics, point.potential, point.flow) * point.is_on[self.is_compressor]
        )[burners]

    def fuel_kg_s(self, point: Point) -> float:
        return float(self.fuel_shares(point) @ point.flow[self.switches[self.layout.burners]])

    def idle(self) -> Point:
        """No flow, with valves and regulators open, and compressors bypassed where they can be."""
        potential = self.physics.potential(self.per_zone(self.max_bar, "min"))
        return Point(
            potential, np.zeros(len(self.network.link)), self.wanted_kg_s, ~self.has_bypass
        )
