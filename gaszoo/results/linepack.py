"""The gas that the pipes hold, and how much of it can be used, by pressure zone."""

from functools import cached_property

import numpy as np
import pandas as pd

from gaszoo.engine.density import density_kg_m3
from gaszoo.errors import InputError, located, name_some, source_of, suggest
from gaszoo.intake.columns import to_slots
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.tables import units

# Gauss's points along a pipe, and their weights.
_ALONG, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_SHUT_DIFFERENCE = 0.005  # of the pressure, across a valve that carries nothing
_NO_FLOW_KG_S = 1e-6


def linepack(network: Network, states: pd.DataFrame | pd.Series, unit: str = "t") -> "LinePack":
    """The line pack in one row of states, or at the last row of a table and over its times.

    Args:
        network: The network that the states are of.
        states: As `simulate`, `reconstruct` or `Monitor.state` give. Every node needs a pressure.
        unit: Of mass, standard volume or energy, such as t, ksm3 or gwh.
    """
    network = require_network(network)
    table = states.to_frame().T if isinstance(states, pd.Series) else states
    with located(source_of(table, "states")):
        if not isinstance(table, pd.DataFrame) or table.empty:
            raise InputError("it must be a row or a table of states")
        table = table.sort_index()
        rows = to_slots(network, table)[:, : layout_of(network).states]
        blank = ~(rows[:, layout_of(network).pressure] > 0).all(axis=0)
        if blank.any():
            raise InputError(
                f"it lacks the pressure at {name_some(network.node['id'][blank])}; "
                "complete a record of meters with reconstruct first"
            )
    return LinePack(network, rows, table.index, unit=unit)


class LinePack:
    """Line pack now, in all and by pressure zone, with its course over time.

    Compressors, regulators and shut valves part the zones. A zone is named after the source or
    control that feeds it. Its usable gas is what it gives, at the present flows, before its first
    node falls to a stated minimum. Its room is what it takes before one reaches a maximum.
    Both are NaN where the zone states no such limit.

    Args:
        network: The network that the states are of.
        rows: States [rows, S] in our units. A pipe's line pack may be NaN.
        times: Of the rows.
        now: Which row `total`, `usable` and `zones` describe.
        unit: Of mass, standard volume or energy.
    """

    def __init__(
        self, network: Network, rows: np.ndarray, times: pd.Index, now: int = -1, unit: str = "t"
    ) -> None:
        if unit not in units.AMOUNT:
            raise InputError(f"unknown unit '{unit}' of line pack.{suggest(unit, units.AMOUNT)}")
        self.network = network
        self.unit = unit
        self.time = times[now]
        self._rows = rows
        self._times = times
        self._now = now
        self._layout = layout_of(network)
        self._bar = rows[:, self._layout.pressure]
        self._zone = _zone_labels(network, rows)
        self._names = _zone_names(network, self._zone)
        self._pipe_zone = self._zone[network.link_from[self._layout.pipes]]
        self._packed = np.unique(self._pipe_zone)

    def to(self, unit: str) -> "LinePack":
        """The same in another unit, such as ksm3 or gwh."""
        return LinePack(self.network, self._rows, self._times, self._now, unit)

    @property
    def total(self) -> float:
        """All the gas in the pipes now."""
        return float(self._amounts["linepack"].iloc[self._now].sum())

    @property
    def usable(self) -> float:
        """The sum over the zones that state a minimum pressure. NaN if none does."""
        return float(self._amounts["usable"].iloc[self._now].sum(min_count=1))

    @property
    def zone_of(self) -> pd.Series:
        """By node, its zone's name."""
        return pd.Series(self._names[self._zone], self.network.node["id"], name="zone")

    @cached_property
    def zones(self) -> pd.DataFrame:
        """A row per zone that has pipes, largest first. `limited_by` reaches its minimum first."""
        bar = self._bar[self._now]
        ids = self.network.node["id"]
        by_zone = pd.Series(bar).groupby(self._zone)
        room = pd.Series(bar**2 - _limits_bar(self.network, "min") ** 2, ids)
        is_limited = room.notna().to_numpy()
        columns = {f"{name}_{self.unit}": a.iloc[self._now] for name, a in self._amounts.items()}
        columns["lowest_bar"] = by_zone.min()
        columns["highest_bar"] = by_zone.max()
        columns["limited_by"] = room[is_limited].groupby(self._zone[is_limited]).idxmin()
        table = pd.DataFrame(columns).loc[self._packed]
        table.index = pd.Index(self._names[self._packed], name="zone")
        table["limited_by"] = table["limited_by"].astype(object).fillna("")
        return table.sort_values(table.columns[0], ascending=False, kind="stable")

    @cached_property
    def over_time(self) -> pd.DataFrame:
        """A row per time: the totals, then `<zone>.linepack_<unit>` and `<zone>.usable_<unit>`."""
        totals = {}
        by_zone = []
        for quantity in ("linepack", "usable"):
            amounts = self._amounts[quantity]
            tail = f"{quantity}_{self.unit}"
            totals[tail] = amounts.sum(axis=1, min_count=1)
            by_zone.append(amounts.set_axis(self._names[amounts.columns] + f".{tail}", axis=1))
        return pd.concat([pd.DataFrame(totals), *by_zone], axis=1).set_axis(self._times)

    @cached_property
    def _amounts(self) -> dict[str, pd.DataFrame]:
        """Tables [rows, zones with pipes] in the chosen unit."""
        now_kg = self._held_kg(np.zeros((1, 1)))
        # The states' own line pack allows for each pipe's gas, temperature and fitted volume.
        stated_kg = self._rows[:, self._layout.linepack]
        scale = np.nan_to_num(stated_kg / now_kg, nan=1.0)
        squared = self._bar**2
        down = self._least_in_zone(squared - _limits_bar(self.network, "min") ** 2)
        up = self._least_in_zone(_limits_bar(self.network, "max") ** 2 - squared)
        pipes_kg = {
            "linepack": now_kg,
            "usable": now_kg - self._held_kg(-down),
            "room": self._held_kg(up) - now_kg,
        }
        kg_per_unit = self.network.gas.scale(units.AMOUNT[self.unit])
        return {
            name: pd.DataFrame((scale * kg).T / kg_per_unit)
            .groupby(self._pipe_zone)
            .sum(min_count=1)
            .T
            for name, kg in pipes_kg.items()
        }

    def _least_in_zone(self, room: np.ndarray) -> np.ndarray:
        """Per row and pipe, the least `room` [rows, nodes] in its zone, and no less than none."""
        least = pd.DataFrame(room.T).groupby(self._zone).min().to_numpy().T
        return least[:, self._pipe_zone].clip(min=0)

    def _held_kg(self, added_bar2: np.ndarray) -> np.ndarray:
        """Per row and pipe. At given flows, a zone's squared pressures all move by one amount."""
        network = self.network
        pipes = self._layout.pipes
        start = self._bar[:, network.link_from[pipes]] ** 2 + added_bar2
        end = self._bar[:, network.link_to[pipes]] ** 2 + added_bar2
        mean_kg_m3 = 0.0
        for along, weight in zip((_ALONG + 1) / 2, _WEIGHTS / 2, strict=True):
            bar = np.sqrt((start + along * (end - start)).clip(min=0))
            mean_kg_m3 += weight * density_kg_m3(network.gas, bar)
        area_m2 = np.pi / 4 * (network.link["diameter_mm"][pipes] / 1e3) ** 2
        return mean_kg_m3 * area_m2 * network.link["length_km"][pipes] * 1e3

    def __str__(self) -> str:
        usable = f"of which {self.usable:,.1f} {self.unit} is usable"
        if np.isnan(self.usable):
            usable = "and the network states no minimum pressure to say how much is usable"
        zones = self.zones.to_string(float_format="{:,.1f}".format, na_rep="-", max_rows=20)
        return f"Line pack: {self.total:,.1f} {self.unit}, {usable}.\n{zones}"

    __repr__ = __str__


def _limits_bar(network: Network, which: str) -> np.ndarray:
    """Per node, the tightest `min` or `max` that it or a control beside it states."""
    limits = network.node[f"{which}_pressure_bar"].copy()
    if which == "min":
        np.fmax.at(limits, network.link_from, network.link["min_inlet_pressure_bar"])
    else:
        np.fmin.at(limits, network.link_to, network.link["max_outlet_pressure_bar"])
    return limits


def _zone_labels(network: Network, rows: np.ndarray) -> np.ndarray:
    """Per node. A valve is shut if, in some row, it holds a difference and carries nothing."""
    layout = layout_of(network)
    joins = ~np.isin(network.link["kind"], ["compressor", "regulator"])
    valves = layout.devices[layout.valves]
    bar = rows[:, layout.pressure]
    difference = np.abs(bar[:, network.link_from[valves]] / bar[:, network.link_to[valves]] - 1)
    carries = np.abs(rows[:, layout.device_flow][:, layout.valves]) > _NO_FLOW_KG_S
    joins[valves] = ~((difference > _SHUT_DIFFERENCE) & ~carries).any(axis=0)
    return network.components(joins)


def _zone_names(network: Network, zone: np.ndarray) -> np.ndarray:
    """Per zone: the control that feeds it from another, its first source, or its first node."""
    ids = network.node["id"]
    sources = network.node.of_kind("source")
    controls = network.link.of_kind("compressor", "regulator")
    controls = controls[zone[network.link_from[controls]] != zone[network.link_to[controls]]]
    names = np.r_[network.link["id"][controls], ids[sources], ids]
    named = np.r_[zone[network.link_to[controls]], zone[sources], zone]
    return names[np.unique(named, return_index=True)[1]].astype(object)
