"""What must hold round each valve, regulator and compressor, when it is on and when it is off."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaszoo.scenarios.planning.problem import Point, Problem

# How conditions are weighed against each other: by this share of all flow, or this potential.
_FLOW_UNIT_SHARE = 1 / 30
_POTENTIAL_UNIT = 1000.0
# A compressor is planned to give this share of the potential that it can.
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


def conditions_at(problem: Problem, point: Point) -> Conditions:
    """With what each compressor can give taken as linear about this point."""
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
        is_of_flow = not np.any(outlet) and not np.any(inlet)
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

    reach = physics.control_tangents(point.potential, point.flow, 1.2 * problem.top_bar)
    offset, per_inlet, per_flow = (np.pad(part, (0, is_valve.sum())) for part in reach)
    outlet = np.where(problem.is_compressor, 1 / _SURE_SHARE, 1.0)
    hold(True, problem.is_compressor, -per_inlet, outlet, -per_flow, offset, "max_lift")
    is_regulator = ~is_valve & ~problem.is_compressor
    hold(True, is_regulator, -per_inlet, outlet, -per_flow, offset, "fully_open")

    link = problem.network.link
    most = physics.potential(link["max_outlet_pressure_bar"][problem.switches])
    hold(True, ~np.isnan(most), outlet=1.0, at_most=most, limit="max_outlet_pressure")
    least = physics.potential(link["min_inlet_pressure_bar"][problem.switches]) / _SURE_SHARE
    hold(True, least > 1, inlet=-1.0, at_most=-least, limit="min_inlet_pressure")
    return Conditions(*map(np.concatenate, zip(*blocks, strict=True)))
