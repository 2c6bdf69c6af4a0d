"""What must hold round each valve, regulator and compressor, when it is on and when it is off."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaszoo.elements.node import HIGHEST_BAR
from gaszoo.scenarios.planning.equipment import load_wall
from gaszoo.scenarios.planning.problem import Point, Problem

# How conditions are weighed against each other: by this share of all flow, or this potential.
_FLOW_UNIT_SHARE = 1 / 30
_POTENTIAL_UNIT = 1000.0
# A compressor is planned within this share of its limits on potential.
_SURE_SHARE = 0.999


class Conditions(NamedTuple):
    """Rows of: `per_inlet` * inlet + `per_outlet` * outlet + `per_flow` * flow <= `bound`.

    Inlet and outlet are potentials. A row holds while its `switch` is as `when_on` says.
    """

    switch: np.ndarray
    when_on: np.ndarray
    per_inlet: np.ndarray
    per_outlet: np.ndarray
    per_flow: np.ndarray
    bound: np.ndarray
    limit: np.ndarray  # the name of the limit that it stands for, if any
    unit: np.ndarray

    def rows(self, which: np.ndarray) -> "Conditions":
        return Conditions(*(part[which] for part in self))

    def misfit(self, problem: Problem, point: Point) -> np.ndarray:
        """[2, switches]: how far this point is from each being off, and from its being on."""
        excess = self.per_inlet * point.potential[problem.inlet[self.switch]] - self.bound
        excess += self.per_outlet * point.potential[problem.outlet[self.switch]]
        excess += self.per_flow * point.flow[problem.switches[self.switch]]
        misfit = np.zeros((2, len(problem.switches)))
        np.add.at(misfit, (self.when_on.astype(int), self.switch), excess.clip(min=0) / self.unit)
        return misfit

    def most_excess(self, problem: Problem, most_kg_s: float) -> np.ndarray:
        """By how much each row can be crossed while it need not hold."""
        top = 1.1 * problem.physics.potential(problem.per_zone(problem.max_bar, "max"))
        most = self.per_inlet.clip(min=0) * top[problem.inlet[self.switch]]
        most += self.per_outlet.clip(min=0) * top[problem.outlet[self.switch]]
        return (most + np.abs(self.per_flow) * most_kg_s - self.bound).clip(min=0)


def conditions_at(problem: Problem, point: Point, is_strict: bool) -> Conditions:
    """Linear about this point. Unless `is_strict`, a regulator with a bypass gives any drop."""
    count = len(problem.switches)
    physics = problem.physics
    blocks = []

    def hold(
        is_on: bool,
        where: np.ndarray,
        inlet: ArrayLike = 0.0,
        outlet: ArrayLike = 0.0,
        flow: ArrayLike = 0.0,
        at_most: ArrayLike = 0.0,
        limit: str = "",
    ) -> None:
        is_of_flow = not limit and bool(flow)
        potential_unit = _POTENTIAL_UNIT * physics.potential(problem.top_bar) / 70**2
        unit = _FLOW_UNIT_SHARE * problem.total_kg_s if is_of_flow else potential_unit
        parts = (np.arange(count), is_on, inlet, outlet, flow, at_most, limit, unit)
        blocks.append([np.broadcast_to(part, count)[where] for part in parts])

    is_valve = problem.is_valve
    has_bypass = problem.has_bypass
    hold(False, ~has_bypass, flow=1.0)
    hold(False, is_valve, flow=-1.0)
    hold(False, has_bypass, inlet=1.0, outlet=-1.0)
    hold(False, has_bypass, inlet=-1.0, outlet=1.0)
    hold(True, is_valve | problem.is_compressor, inlet=1.0, outlet=-1.0)
    hold(True, is_valve, inlet=-1.0, outlet=1.0)
    hold(True, has_bypass, flow=-1.0)

    def per_switch(where: np.ndarray, parts: tuple[np.ndarray, ...]) -> np.ndarray:
        spread = np.zeros((len(parts), count))
        spread[:, where] = parts
        return spread

    link = problem.network.link
    wall = per_switch(problem.is_compressor, load_wall(physics, point.potential, point.flow))
    hold(True, np.abs(wall).sum(axis=0) > 0, wall[0], wall[1], wall[2], wall[3], "max_lift")
    ratio = link["max_ratio"][problem.switches]
    inlet = point.potential[problem.inlet].clip(min=1)
    rise = physics.potential(ratio * physics.bar(inlet)) / inlet
    hold(True, ratio * physics.bar(inlet) < HIGHEST_BAR, -_SURE_SHARE * rise, 1.0, limit="max_lift")

    is_regulator = problem.is_regulator
    reach = problem.losses.tangents(point.potential, point.flow)
    offset, per_inlet, per_flow = per_switch(is_regulator, reach)
    is_spared = np.zeros(count, bool)
    is_spared[is_regulator] = problem.losses.can_be_spared
    if is_strict:
        # Such a regulator drops nothing, or at least its losses. It is held to the nearer.
        flow = point.flow[problem.switches]
        halfway = (inlet + offset + per_inlet * inlet + per_flow * flow) / 2
        is_spared &= point.potential[problem.outlet] > halfway
        hold(True, is_spared, inlet=1.0, outlet=-1.0)
    hold(True, is_spared, inlet=-1.0, outlet=1.0, limit="fully_open")
    hold(True, is_regulator & ~is_spared, -per_inlet, 1.0, -per_flow, offset, "fully_open")

    most = physics.potential(link["max_outlet_pressure_bar"][problem.switches])
    hold(True, ~np.isnan(most), outlet=1.0, at_most=most, limit="max_outlet_pressure")
    least = physics.potential(link["min_inlet_pressure_bar"][problem.switches]) / _SURE_SHARE
    hold(True, least > 1, inlet=-1.0, at_most=-least, limit="min_inlet_pressure")
    return Conditions(*map(np.concatenate, zip(*blocks, strict=True)))
