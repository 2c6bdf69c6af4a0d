"""Random networks that are sized the way a planner would size them, so that they run.

Each pressure source roots a tree. Pipes get the bore that carries the demand behind them
within a pressure budget. Loops then join the trees and nearby branches.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gaszoo.network.gas import Gas
from gaszoo.network.network import Network
from gaszoo.scenarios.case import Case, steady_schedule

_TYPICAL_DARCY = 0.012
_TYPICAL_P_OVER_RHO = 1.25e5  # m2/s2


@dataclass(frozen=True)
class Blueprint:
    """How many of each element, and their scale. Counts leave out the terminals' short pipes."""

    pipes: int
    loops: int
    users: int
    valves: int = 0
    regulators: int = 0
    compressors: int = 0
    resistors: int = 0
    pressure_sources: int = 1
    flow_sources: int = 0
    pressure_bar: float = 70.0
    median_km: float = 15.0
    length_spread: float = 0.9
    trunk_mm: float = 1000.0
    smallest_mm: float = 200.0
    pressure_budget: float = 0.25
    chain: float = 0.6
    hills_m: float = 0.0
    stated_friction: bool = False
    stated_limits: bool = False
    gas: Gas = Gas()  # noqa: RUF009 - frozen


def generate(blueprint: Blueprint, rng: np.random.Generator) -> Case:
    return _Builder(blueprint, rng).case()


class _Builder:
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self.plan, self.rng = blueprint, rng
        self.links: list[dict[str, Any]] = []
        self.terminals: list[dict[str, Any]] = []
        self.commands: dict[str, float] = {}
        self._share_out_links()
        self._grow_trees()
        self._place_demand()
        self._set_pressures()

    def _share_out_links(self) -> None:
        """Decide which links form the trees, and which close loops."""
        plan = self.plan
        extra = plan.loops + plan.pressure_sources - 1
        self.second_units = min(plan.compressors // 3, plan.loops // 3)
        self.bypasses = min(
            (plan.compressors - self.second_units) // 2, plan.loops // 3, plan.valves
        )
        self.ties = extra - self.second_units - self.bypasses
        self.tie_regulators = min(plan.regulators // 2, max(self.ties - plan.pressure_sources, 0))
        self.tie_valves = min(self.ties - self.tie_regulators, plan.valves - self.bypasses)
        counts = {
            "pipe": plan.pipes - self.ties,
            "valve": plan.valves - self.bypasses - self.tie_valves,
            "regulator": plan.regulators - self.tie_regulators,
            "compressor": plan.compressors - self.second_units,
            "resistor": plan.resistors,
        }
        roots = plan.pressure_sources
        counts["pipe"] -= roots
        branches = self.rng.permutation(np.repeat(list(counts), list(counts.values())))
        self.kind = np.concatenate([["root", "pipe", *b] for b in np.array_split(branches, roots)])

    def _grow_trees(self) -> None:
        plan, rng, count = self.plan, self.rng, len(self.kind)
        lengths = np.clip(
            rng.lognormal(math.log(plan.median_km), plan.length_spread, count), 0.005, 400
        )
        self.km = np.where(self.kind == "pipe", lengths, 0.0)
        self.roots = np.flatnonzero(self.kind == "root")
        self.tree = np.searchsorted(self.roots, np.arange(count), side="right") - 1
        self.parent = np.arange(count)
        self.place, heading = np.zeros(count, complex), rng.uniform(0, 2 * math.pi, count)
        self.height_m = np.zeros(count)
        for i in np.flatnonzero(self.kind != "root"):
            root = self.roots[self.tree[i]]
            chained = i == root + 1 or rng.random() < plan.chain
            up = self.parent[i] = i - 1 if chained else rng.integers(root, i)
            if self.kind[i] != "pipe" and self.kind[up] == "root":
                up = self.parent[i] = root + 1
            heading[i] = heading[up] + rng.normal(0, 0.35 if chained else 1.4)
            self.place[i] = self.place[up] + self.km[i] * np.exp(1j * heading[i])
            memory = math.exp(-self.km[i] / 60)
            rise = plan.hills_m * math.sqrt(1 - memory**2) * rng.normal()
            self.height_m[i] = memory * self.height_m[up] + np.clip(
                rise, *(np.array([-80, 80]) * self.km[i])
            )
        across = math.ceil(math.sqrt(len(self.roots)))
        row, column = np.divmod(self.tree, across)
        snake = np.where(row % 2, across - 1 - column, column)
        self.place += 1.5 * np.percentile(np.abs(self.place), 80) * (snake + 1j * row)

    def _place_demand(self) -> None:
        plan, rng, count = self.plan, self.rng, len(self.kind)
        is_leaf = ~np.isin(np.arange(count), self.parent)
        odds = np.where(is_leaf, 6.0, 1.0) * (self.kind != "root")
        crowded = plan.users >= count - len(self.roots)
        self.user_at = rng.choice(count, plan.users, replace=crowded, p=odds / odds.sum())
        self.user_share = rng.lognormal(0, rng.uniform(0.5, 1.3), plan.users)
        self.load = np.bincount(self.user_at, self.user_share, count)
        behind_km = np.zeros(count)
        for i in np.flatnonzero(self.kind != "root")[::-1]:
            self.load[self.parent[i]] += self.load[i]
            behind_km[self.parent[i]] = max(behind_km[self.parent[i]], behind_km[i] + self.km[i])
        self.behind_km = behind_km

    def _set_pressures(self) -> None:
        """Spend each zone's budget evenly along its longest path, then size the pipes."""
        plan, rng, count = self.plan, self.rng, len(self.kind)
        self.level_bar = np.full(count, plan.pressure_bar)
        self.bar, self.zone = self.level_bar.copy(), self.tree.copy()
        gradient = np.ones(count)  # bar2 per km
        for i in np.flatnonzero(self.kind != "root"):
            up = self.parent[i]
            self.level_bar[i], self.bar[i], self.zone[i] = (
                self.level_bar[up],
                self.bar[up],
                self.zone[up],
            )
            if self.kind[i] == "pipe":
                lowest = self.level_bar[i] * (1 - plan.pressure_budget)
                gradient[i] = (self.bar[up] ** 2 - lowest**2 + 1e-3) / (
                    self.km[i] + self.behind_km[i]
                )
                self.bar[i] = math.sqrt(self.bar[up] ** 2 - gradient[i] * self.km[i])
            elif self.kind[i] == "regulator":
                self.level_bar[i] = self.bar[i] = max(self.bar[up] * rng.uniform(0.55, 0.95), 6)
                self.zone[i] = count + i
            elif self.kind[i] == "compressor":
                self.bar[i] = self.level_bar[i] * rng.uniform(0.98, 1.08)
                self.zone[i] = count + i
        per_km = 16 / math.pi**2 * _TYPICAL_DARCY * _TYPICAL_P_OVER_RHO * 1e3 / 1e10
        bore_mm = 1e3 * (per_km * self.load**2 / gradient) ** 0.2 * (self.kind == "pipe")
        stretch = plan.trunk_mm / np.percentile(bore_mm[bore_mm > 0], 97)
        # Short networks would reach their budget only at speeds that no pipe is run at.
        density = np.maximum(self.bar * 1e5 / _TYPICAL_P_OVER_RHO, 1)
        carries = density * rng.uniform(4, 12) * math.pi / 4
        trunk_kg_s = (carries * (plan.trunk_mm / 1e3) ** 2)[0]
        self.kg_s_per_share = min(stretch**2.5, trunk_kg_s / self.load.max())
        self.load = self.load * self.kg_s_per_share
        bore_mm = np.maximum(bore_mm * self.kg_s_per_share**0.4, 1e3 * np.sqrt(self.load / carries))
        self.bore_mm = np.clip(bore_mm * rng.uniform(0.95, 1.25, count), plan.smallest_mm, 1600)

    def case(self) -> Case:
        self._add_tree_links()
        self._add_ties()
        self._add_terminals()
        junctions = {
            "id": [f"n{i}" for i in range(len(self.place))],
            "kind": "junction",
            "elevation_m": self.height_m.round(1),
            "x": self.place.real.round(3),
            "y": self.place.imag.round(3),
        }
        nodes = pd.concat(
            [pd.DataFrame(self.terminals), pd.DataFrame(junctions)], ignore_index=True
        )
        network = Network(nodes, pd.DataFrame(self.links), self.plan.gas)
        return Case(network, steady_schedule(self.commands))

    def _link(self, kind: str, start: int | str, end: int | str, /, **attributes: float) -> str:
        name = f"{kind[0] if kind != 'resistor' else 'd'}{len(self.links)}"
        start, end = (node if isinstance(node, str) else f"n{node}" for node in (start, end))
        self.links.append({"id": name, "kind": kind, "from": start, "to": end} | attributes)
        return name

    def _pipe(self, start: int, end: int, km: float, bore_mm: float) -> None:
        if self.plan.stated_friction:
            friction = {"friction_factor": round(self.rng.uniform(0.008, 0.015), 5)}
        else:
            friction = {"roughness_mm": round(math.exp(self.rng.uniform(-5, -1.5)), 4)}
        start, end = (start, end) if self.rng.random() < 0.8 else (end, start)
        self._link(
            "pipe", start, end, length_km=round(km, 4), diameter_mm=round(bore_mm), **friction
        )

    def _add_tree_links(self) -> None:
        stations = self.rng.permutation(np.flatnonzero(self.kind == "compressor")).tolist()
        doubled, bypassed = set(stations[: self.second_units]), set(stations[::-1][: self.bypasses])
        for i in np.flatnonzero(self.kind != "root").tolist():
            up = self.parent[i]
            match self.kind[i]:
                case "pipe":
                    self._pipe(up, i, self.km[i], self.bore_mm[i])
                case "valve":
                    self._link("valve", up, i)
                case "regulator":
                    name = self._link("regulator", up, i)
                    self.commands[f"{name}.set_outlet_pressure_bar"] = self.bar[i]
                case "resistor" if self.rng.random() < 0.7:
                    drag = self.rng.uniform(2, 40)
                    self._link("resistor", up, i, drag_factor=drag, diameter_mm=self.bore_mm[i])
                case "resistor":
                    self._link("resistor", up, i, pressure_loss_bar=0.008 * self.bar[i])
                case _:
                    self._add_station(up, i, 1 + (i in doubled), i in bypassed)

    def _add_station(self, inlet: int, outlet: int, units: int, has_bypass_valve: bool) -> None:
        limits = {"max_outlet_pressure_bar": 1.2 * self.level_bar[outlet]}
        if has_bypass_valve:
            limits["bypass"] = 0.0
        if self.plan.stated_limits:
            needed_mw = (
                self.load[outlet] * 0.16 * math.log(1.05 * self.bar[outlet] / self.bar[inlet])
            )
            power_mw = max(needed_mw * self.rng.uniform(1, 2.5) / units, 0.05)
            limits |= {"max_ratio": self.rng.uniform(1.25, 1.8), "max_power_mw": power_mw}
        by_ratio = self.rng.random() < 0.2
        for _ in range(units):
            name = self._link("compressor", inlet, outlet, **limits)
            self.commands[f"{name}.running"] = 1
            if by_ratio:
                self.commands[f"{name}.set_ratio"] = max(
                    self.bar[outlet] / self.bar[inlet] - 0.03, 1.02
                )
            else:
                self.commands[f"{name}.set_outlet_pressure_bar"] = self.bar[outlet]
        if has_bypass_valve:
            self.commands[f"{self._link('valve', inlet, outlet)}.open"] = 0

    def _add_ties(self) -> None:
        """A tie is a pipe, with a valve or a flow regulator at its far end."""
        points = np.column_stack([self.place.real, self.place.imag])
        pairs = []
        for tree in range(1, len(self.roots)):
            main = self.level_bar == self.plan.pressure_bar
            here, there = (np.flatnonzero(main & (self.tree == t)) for t in (tree, tree - 1))
            gaps, nearest = KDTree(points[there]).query(points[here])
            pairs.append((here[gaps.argmin()], there[nearest[gaps.argmin()]]))
        index = KDTree(points)
        starts = self.rng.choice(len(points), self.ties - len(pairs))
        for start in starts:
            near = np.atleast_1d(index.query(points[start], min(40, len(points)))[1])
            near = near[near != start]
            apart = (self.level_bar[near] == self.level_bar[start]) & (
                self.place[near] != self.place[start]
            )
            apart &= (self.parent[near] != start) & (near != self.parent[start])
            pairs.append((start, self.rng.choice(near[apart][:8] if apart.any() else near)))
        fittings = ["valve"] * self.tie_valves + [""] * (
            self.ties - self.tie_valves - self.tie_regulators
        )
        for pair, fitting in zip(
            pairs, fittings + ["regulator"] * self.tie_regulators, strict=True
        ):
            high, low = sorted(pair, key=lambda node: -self.bar[node])
            self._add_tie(high, low, fitting)

    def _add_tie(self, high: int, low: int, fitting: str) -> None:
        km = max(1.1 * abs(self.place[high] - self.place[low]), 0.1 * self.plan.median_km)
        bore_mm = min(self.bore_mm[high], self.bore_mm[low]) * self.rng.uniform(0.8, 1.3)
        if self.zone[high] != self.zone[low]:
            km = max(km, 2 * self.plan.median_km)
        end = low
        if fitting:
            end = len(self.place)
            self.place = np.append(self.place, self.place[low])
            self.height_m = np.append(self.height_m, self.height_m[low])
            name = self._link(fitting, end, low)
            if fitting == "regulator":
                self.commands[f"{name}.set_flow_kg_s"] = self.rng.uniform(0.1, 0.4) * self.load[low]
            else:
                self.commands[f"{name}.open"] = 1
        self._pipe(high, end, min(km, 400), bore_mm)

    def _add_terminals(self) -> None:
        def attach(name: str, kind: str, at: int) -> None:
            x, y, height_m = self.place[at].real, self.place[at].imag, self.height_m[at].round(1)
            self.terminals.append(
                {"id": name, "kind": kind, "elevation_m": height_m, "x": x, "y": y}
            )
            self._link("short_pipe", *((name, at) if kind == "source" else (at, name)))

        for number, root in enumerate(self.roots.tolist()):
            attach(f"source{number}", "source", root)
            self.commands[f"source{number}.set_pressure_bar"] = self.plan.pressure_bar
        fed = self.rng.choice(self.user_at, self.plan.flow_sources)
        for number, at in enumerate(fed, len(self.roots)):
            attach(f"source{number}", "source", at)
            self.terminals[-1]["max_pressure_bar"] = 1.2 * self.level_bar[at]
            crowd = np.count_nonzero(self.zone[fed] == self.zone[at])
            share = self.rng.uniform(0.2, 0.6) / math.sqrt(crowd)
            self.commands[f"source{number}.supply_kg_s"] = share * self.load[at]
        for number, (at, share) in enumerate(zip(self.user_at, self.user_share, strict=True)):
            attach(f"user{number}", "user", at)
            self.commands[f"user{number}.demand_kg_s"] = share * self.kg_s_per_share
