"""One step of the search: the network taken as linear about a point, and the best state of that."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.scenarios.planning.physics import Tangents
from gaszoo.scenarios.planning.problem import Point, Problem
from gaszoo.scenarios.planning.program import Program, Solution
from gaszoo.scenarios.planning.switches import Conditions, conditions_at

# The costs, dearest first. Those of flows are for the whole nomination, and limits' for a bar.
STRICT_COST = 1e7  # of a unit of a switch's misfit
LIMIT_COSTS = (3e3, 1e4)  # below a minimum, above a maximum
_CUT_COST = 1e3
_SHIFT_COST = 1e2
_UNFAIR_COST = 1e2  # of the worst share that is cut, among users of one priority
GIVEN_UP_COST = 0.1  # of a limit that no flow can keep
_TIGHT_COST = 3e-2
_MOVE_COST = 1e-1
_LIFT_COST = 1e-2
_LOW_COST = 3e-4
_LEVEL_COST = 1e-4
# Flows may circle, as through a compressor and back, but never this far beyond the nomination.
_MOST_FLOW_SHARE = 1.5
# Where it costs no gas, pressures stay this far inside their limits, and above the air's, as shares
# of their zone's maximum.
_ROOM_SHARES = (0.15, 0.03)
_OVER_AIR_SHARE = 0.4
# A price below this, for a whole unit of the limit, is one of comfort and not of gas.
_LEAST_PRICE = 0.5
NO_LOSS = 1e-4


class Aims(NamedTuple):
    """What a step is charged for.

    Args:
        bounds: [2, nodes], the least and the most potential.
        limit_costs: [2, nodes], of crossing those by a bar.
        is_watched: [2, nodes], the few bounds that could be crossed. Only they become rows.
        misfit_costs: Per switch, of not being as the point has it.
        is_free: Per switch, whether the step may change it.
        moves_kg_s: Per switch and then terminal, how far its flow may move.
        least_m_s: The speed below which friction keeps its slope.
        flow_share: Of each capacity and most supply, what may be used.
        wants_room: Whether to keep away from the limits, at high pressure and with little lift.
    """

    bounds: np.ndarray
    limit_costs: np.ndarray
    is_watched: np.ndarray
    misfit_costs: np.ndarray | float = STRICT_COST
    is_free: np.ndarray | bool = False
    moves_kg_s: np.ndarray | float = np.inf
    least_m_s: float = 0.05
    flow_share: float = 1.0
    wants_room: bool = False


class Outcome(NamedTuple):
    """Where a step led."""

    point: Point
    misfit: np.ndarray  # as `Conditions.misfit`
    loss: float  # the cost of the gas that is cut or shifted
    fuel_kg_s: float  # as the step took it to be
    switch_prices: np.ndarray  # what each switch's being as it is costs
    binding: list[tuple[str, str]]  # the element and limit of each row that costs gas


def step(problem: Problem, point: Point, aims: Aims) -> Outcome | None:
    """None if the solver finds no solution."""
    return _Step(problem, point, aims).solve()


class _Step:
    def __init__(self, problem: Problem, point: Point, aims: Aims) -> None:
        self.problem = problem
        self.point = point
        self.aims = aims
        self.program = Program()
        # Rows that stand for limits: their numbers, elements, names, and the size of a unit.
        self.limits: list[tuple[np.ndarray, ...]] = []
        self.losses: list[tuple[np.ndarray, np.ndarray]] = []
        self.conditions = conditions_at(problem, point, aims.wants_room)
        self.fuel_shares = problem.fuel_shares(point)
        self._add_unknowns()
        self._add_laws()
        self._add_nomination()
        self._add_pressure_limits()
        self._add_flow_limits()
        self._add_switches()
        if aims.wants_room:
            self._add_room()

    def _add_unknowns(self) -> None:
        problem = self.problem
        program = self.program
        most_kg_s = _MOST_FLOW_SHARE * problem.total_kg_s
        is_two_way = problem.is_valve | problem.has_bypass
        is_supply = problem.nominated.is_free | (problem.wanted_kg_s > 0)
        is_source = problem.layout.terminal_sign > 0
        most_inflow = np.where(is_supply & is_source, most_kg_s, problem.wanted_kg_s.clip(min=0))
        low = np.r_[-most_kg_s * is_two_way, problem.wanted_kg_s.clip(max=0)]
        high = np.r_[np.full(len(is_two_way), most_kg_s), most_inflow]
        now = np.r_[self.point.flow[problem.switches], self.point.inflow]
        low = np.maximum(low, now - self.aims.moves_kg_s)
        high = np.minimum(high, now + self.aims.moves_kg_s)

        link_bounds = np.outer([-np.inf, np.inf], np.ones(len(problem.network.link)))
        switches = len(problem.switches)
        link_bounds[:, problem.switches] = low[:switches], high[:switches]
        self.flow = program.columns(link_bounds.shape[1], *link_bounds)
        self.inflow = program.columns(len(problem.wanted_kg_s), low[switches:], high[switches:])
        self.potential = program.columns(len(problem.zone), -np.inf)

        # Of equally good states the nearest is taken, so that the steps converge as Newton's do.
        cost = _MOVE_COST / problem.total_kg_s
        self._charge_for_moves(self.flow[problem.switches], now[:switches], cost)
        nodes = problem.one_of_each_zone
        cost = _LEVEL_COST / problem.per_bar_at_top
        self._charge_for_moves(self.potential[nodes], self.point.potential[nodes], cost)

    def _charge_for_moves(self, columns: np.ndarray, now: np.ndarray, cost: float) -> np.ndarray:
        up = self.program.columns(len(columns), cost=cost)
        down = self.program.columns(len(columns), cost=cost)
        return self.program.equal(now, (columns, 1), (up, -1), (down, 1))

    def _add_laws(self) -> None:
        problem = self.problem
        network = problem.network
        layout = problem.layout
        balance = self.program.equal(np.zeros(len(network.node)))
        self.program.enter(balance[network.link_from], self.flow, -1)
        self.program.enter(balance[network.link_to], self.flow, 1)
        self.program.enter(balance[layout.terminals], self.inflow, 1)
        self.burning = self.flow[problem.switches[layout.burners]]
        self.program.enter(balance[layout.fuel_nodes], self.burning, -self.fuel_shares)

        state = self.point.potential, self.point.flow
        for kind, (offset, per_inlet, per_flow) in {
            "pipe": problem.physics.pipe_tangents(*state, self.aims.least_m_s),
            "resistor": problem.physics.resistor_tangents(*state),
            "short_pipe": Tangents(np.zeros(1), np.ones(1), np.zeros(1)),
        }.items():
            links = network.link.of_kind(kind)
            outlet = (self.potential[network.link_to[links]], 1)
            inlet = (self.potential[network.link_from[links]], -per_inlet)
            self.program.equal(offset, outlet, inlet, (self.flow[links], -per_flow))

    def _add_nomination(self) -> None:
        """Supply is shifted between sources before a user is cut, and the last priority first."""
        problem = self.problem
        wanted = problem.wanted_kg_s
        givers = np.flatnonzero((wanted > 0) & ~problem.nominated.is_free)
        shifted = self._lose(np.full(len(givers), _SHIFT_COST / problem.total_kg_s))
        # Any of them may give the compressors' fuel on top of its nomination.
        for_fuel = self.program.columns(len(givers))
        fuel_row = self.program.at_most(0.0)
        self.program.enter(fuel_row, for_fuel, 1)
        self.program.enter(fuel_row, self.burning, -self.fuel_shares)
        self.program.at_most(
            wanted[givers], (self.inflow[givers], 1), (for_fuel, -1), (shifted, -1)
        )
        self.program.at_most(-wanted[givers], (self.inflow[givers], -1), (shifted, -1))

        takers = np.flatnonzero(wanted < 0)
        priority = problem.network.node["priority"][problem.layout.terminals[takers]]
        levels, rank = np.unique(np.nan_to_num(priority, nan=np.inf), return_inverse=True)
        weights = np.geomspace(min(4.0 ** (len(levels) - 1), 100), 1, len(levels))
        cut = self._lose(_CUT_COST * weights[rank] / problem.total_kg_s)
        self.program.equal(wanted[takers], (self.inflow[takers], 1), (cut, -1))
        level_share = np.bincount(rank, -wanted[takers]) / problem.total_kg_s
        worst_share = self._lose(_UNFAIR_COST * weights * level_share)
        self.program.at_most(0.0, (cut, 1), (worst_share[rank], wanted[takers]))

    def _lose(self, costs: np.ndarray) -> np.ndarray:
        columns = self.program.columns(len(costs), cost=costs)
        self.losses.append((columns, costs))
        return columns

    def _add_pressure_limits(self) -> None:
        problem = self.problem
        for side, name in enumerate(("min_pressure", "max_pressure")):
            nodes = np.flatnonzero(self.aims.is_watched[side])
            costs = self.aims.limit_costs[side]
            rows = self._keep(side, nodes, self.aims.bounds[side], costs)
            names = np.where(problem.is_stated[side, nodes], name, f"assumed_{name}")
            ids = problem.network.node["id"][nodes]
            self._name(rows, ids, names, self.aims.bounds[1, nodes])

    def _keep(
        self, side: int, nodes: np.ndarray, bound: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        """Rows that charge for each bar by which these nodes pass a lower or an upper bound."""
        problem = self.problem
        sign = 2 * side - 1
        # The slope at a very low bound would make a deep fall look dearer than it is.
        bar = np.maximum(problem.physics.bar(bound[nodes]), problem.top_bar / 7)
        per_bar = problem.physics.per_bar(bar) * problem.bar_unit
        beyond = self.program.columns(len(nodes), cost=costs[nodes] / per_bar)
        return self.program.at_most(
            sign * bound[nodes], (self.potential[nodes], sign), (beyond, -1)
        )

    def _add_flow_limits(self) -> None:
        problem = self.problem
        network = problem.network
        capacity = network.link["capacity_kg_s"]
        for name, ids, flow, most, sign in (
            ("capacity", network.link["id"], self.flow, capacity, 1),
            ("capacity", network.link["id"], self.flow, capacity, -1),
            ("max_supply", problem.layout.terminal_ids, self.inflow, problem.most_supply_kg_s, 1),
            ("max_intake", problem.layout.terminal_ids, self.inflow, problem.most_intake_kg_s, -1),
        ):
            some = most < _MOST_FLOW_SHARE * problem.total_kg_s
            beyond = self.program.columns(some.sum(), cost=STRICT_COST / problem.total_kg_s)
            rows = self.program.at_most(
                self.aims.flow_share * most[some], (flow[some], sign), (beyond, -1)
            )
            self._name(rows, ids[some], name, problem.total_kg_s)

    def _add_switches(self) -> None:
        problem = self.problem
        program = self.program
        is_on = self.point.is_on
        is_free = np.broadcast_to(self.aims.is_free, len(is_on))
        every = self.conditions
        held = every.rows(is_free[every.switch] | (every.when_on == is_on[every.switch]))
        switch = held.switch
        costs = np.broadcast_to(self.aims.misfit_costs, len(is_on))[switch] / held.unit
        rows = program.at_most(
            held.bound,
            (self.potential[problem.inlet[switch]], held.per_inlet),
            (self.potential[problem.outlet[switch]], held.per_outlet),
            (self.flow[problem.switches[switch]], held.per_flow),
            (program.columns(len(switch), cost=costs), -1),
        )
        self._name(
            rows, problem.network.link["id"][problem.switches[switch]], held.limit, held.unit
        )
        self.held: tuple[Conditions, np.ndarray] = held, rows

        # Changing a switch lifts the rows of its present state, which keeping it does for the rest.
        self.changed = np.zeros(len(is_on), int)
        self.changed[is_free] = program.columns(is_free.sum(), 0, 1, 1e-3, is_whole=True)
        kept = np.zeros(len(is_on), int)
        kept[is_free] = program.columns(is_free.sum(), 0, 1)
        program.equal(1.0, (self.changed[is_free], 1), (kept[is_free], 1))
        lifter = np.where(held.when_on == is_on[switch], self.changed[switch], kept[switch])
        most = held.most_excess(problem, _MOST_FLOW_SHARE * problem.total_kg_s)
        loose = is_free[switch]
        program.enter(rows[loose], lifter[loose], -most[loose])

    def _add_room(self) -> None:
        problem = self.problem
        physics = problem.physics
        gauge_bar = problem.per_zone(problem.max_bar - problem.network.air_bar, "min")
        over_air_bar = problem.network.air_bar + _OVER_AIR_SHARE * gauge_bar
        roomy_bar = (
            np.maximum(problem.min_bar + _ROOM_SHARES[0] * gauge_bar, over_air_bar),
            problem.max_bar - _ROOM_SHARES[1] * gauge_bar,
        )
        costs = np.full(len(gauge_bar), _TIGHT_COST)
        for side, bar in enumerate(roomy_bar):
            nodes = np.flatnonzero(self.aims.is_watched[side])
            self._keep(side, nodes, physics.potential(bar), costs)

        per_bar = problem.per_bar_at_top
        self.program.charge(self.potential[problem.one_of_each_zone], -_LOW_COST / per_bar)
        is_running = problem.is_compressor & self.point.is_on
        self.program.charge(self.potential[problem.outlet[is_running]], _LIFT_COST / per_bar)
        self.program.charge(self.potential[problem.inlet[is_running]], -_LIFT_COST / per_bar)

    def _name(
        self, rows: np.ndarray, ids: np.ndarray, names: np.ndarray | str, unit: np.ndarray | float
    ) -> None:
        self.limits.append(np.broadcast_arrays(rows, ids, names, unit))

    def solve(self) -> Outcome | None:
        is_free = np.broadcast_to(self.aims.is_free, len(self.changed))
        found = self.program.solve(self.changed[is_free])
        if found is None:
            return None
        values = found.values
        is_on = self.point.is_on ^ (is_free & (values[self.changed] > 0.5))
        point = Point(values[self.potential], values[self.flow], values[self.inflow], is_on)
        held, rows = self.held
        return Outcome(
            point,
            self.conditions.misfit(self.problem, point),
            self._loss(found),
            float(self.fuel_shares @ values[self.burning]),
            np.bincount(held.switch, found.prices[rows] * held.unit, len(is_on)),
            self._binding(found),
        )

    def _loss(self, found: Solution) -> float:
        return float(sum(found.values[columns] @ costs for columns, costs in self.losses))

    def _binding(self, found: Solution) -> list[tuple[str, str]]:
        rows, ids, names, unit = map(np.concatenate, zip(*self.limits, strict=True))
        table = pd.DataFrame({"id": ids, "name": names, "price": found.prices[rows] * unit})
        table = table[(table["price"] > _LEAST_PRICE) & (names != "")]
        # Staying inside a limit by a margin has its price too, though it may cost no gas.
        if self._loss(found) < NO_LOSS:
            return []
        dearest = table.sort_values("price", ascending=False, kind="stable")
        return list(zip(dearest["id"], dearest["name"], strict=True))
