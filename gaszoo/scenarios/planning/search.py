"""The switches and steady state that carry most of a nomination, by a series of linear programs.

First each switch may be partly on and partly off, at a cost that rises until it is one or the
other. Then, while gas is still cut, a mixed-integer program tries the switches that cost most,
or on a large network the first stage is run again from where it ended.
The result is a good plan, and not proved to be the best.
"""

from typing import Any

import numpy as np
import pandas as pd

from gaszoo.errors import SolveError
from gaszoo.scenarios.planning.linearised import (
    GIVEN_UP_COST,
    LIMIT_COSTS,
    NO_LOSS,
    STRICT_COST,
    Aims,
    Outcome,
    step,
)
from gaszoo.scenarios.planning.problem import Point, Problem
from gaszoo.scenarios.planning.switches import conditions_at

_FIRST_SPEEDS_M_S = (3.0, 1.5)
_DECIDING_M_S = 0.3
_FIRST_COSTS = (3e-2, 1e-2)  # of the misfit of being off, and of being on
# Each step raises every switch's cost, or the trouble would only move to the next cheap one.
_COST_GROWTH = 1.2
_TORN_COST_GROWTH = 3.0
_DECIDING_STEPS = 70
_SETTLING_STEPS = 25
_TRIES = 8
# It stops after this many tries in a row that save less than this share of the cost.
_IDLE_TRIES = 2
_WORTHWHILE_SHARE = 0.05
_MOST_FREE_SWITCHES = 60
# Beyond this, one mixed-integer program can take minutes.
_MOST_LINKS_TO_BRANCH = 2000
_FITTING = 1e-7
_ALLOWANCE = 1.25
_NEAR_SHARE = 1e-2
# Pipes err by less, even where the gas's temperature varies. More is a control out of flow.
_MOST_ERROR_SHARE = 0.2
_SETTLED_SHARE = 1e-5
_SETTLED_MISFIT = 1e-4
_STILL_SHARE = 1e-5


class Search:
    """It keeps the limits that it has come near to, and those that it has given up."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.bounds = problem.bounds()
        self.limit_costs = np.outer(LIMIT_COSTS, np.ones(len(problem.zone)))
        self.is_watched = np.zeros(self.bounds.shape, bool)
        self._watch(np.zeros(len(problem.zone)))

    @property
    def given_up(self) -> int:
        """How many limits it has found that no flow can keep."""
        return int((self.limit_costs == GIVEN_UP_COST).sum())

    def best(self) -> Outcome:
        point = self.problem.idle()
        for least_m_s in _FIRST_SPEEDS_M_S:
            point = self._step(point, misfit_costs=_FIRST_COSTS[1], least_m_s=least_m_s).point
        best = self._improved(self._settled(self._decided(point)))
        is_crossed = self._crossed_bar(best.point) > 0
        if is_crossed.any():
            # Cutting gas did not keep these limits, so none is cut for their sake.
            self.limit_costs[is_crossed] = GIVEN_UP_COST
            best = self._improved(self._settled(best.point))
        return best

    def with_room(self, point: Point, flow_share: float) -> Outcome:
        """The same switches, with pressures away from their limits where that costs no gas."""
        return self._settled(point, wants_room=True, flow_share=flow_share)

    def allow_for(self, point: Point, simulated_bar: np.ndarray) -> None:
        """Tighten each bound that the simulator crosses, by over the model's error there."""
        problem = self.problem
        error = problem.physics.potential(simulated_bar) - point.potential
        error[np.abs(error) > _MOST_ERROR_SHARE * problem.span] = 0.0
        self.bounds[0] -= _ALLOWANCE * error.clip(max=0) * (simulated_bar < problem.min_bar)
        self.bounds[1] -= _ALLOWANCE * error.clip(min=0) * (simulated_bar > problem.max_bar)

    def _step(self, point: Point, **aims: Any) -> Outcome:
        given = Aims(self.bounds, self.limit_costs, self.is_watched)._replace(**aims)
        outcome = step(self.problem, point, given)
        outcome = outcome or step(self.problem, point, given._replace(moves_kg_s=np.inf))
        if outcome is None:
            raise SolveError("no steady state was found for the nomination")
        self._watch(outcome.point.potential)
        return outcome

    def _watch(self, potential: np.ndarray) -> None:
        """Add the node of each zone that is nearest to each limit."""
        rooms = potential - self.bounds[0], self.bounds[1] - potential
        for side, room in enumerate(rooms):
            room = np.where(self.limit_costs[side] == GIVEN_UP_COST, np.finfo(float).max, room)
            self.is_watched[side, pd.Series(room).groupby(self.problem.zone).idxmin()] = True

    def _decided(self, point: Point) -> Point:
        """Loosen every switch, and go on from this point to one at which each is on or off."""
        outcome = self._step(point, misfit_costs=_FIRST_COSTS[1], least_m_s=_DECIDING_M_S)
        point = outcome.point
        switches = np.arange(len(point.is_on))
        costs = np.outer(_FIRST_COSTS, np.ones(len(switches)))
        for _ in range(_DECIDING_STEPS):
            misfit = np.where(outcome.misfit > _FITTING, outcome.misfit, 0.0)
            off_cost, on_cost = costs * misfit
            is_on = np.where(off_cost == on_cost, point.is_on, on_cost < off_cost)
            point = point._replace(is_on=is_on)
            is_torn = misfit.all(axis=0)
            if not is_torn.any() and self._law_error(point) < _NEAR_SHARE:
                break
            chosen = is_on.astype(int), switches
            costs[chosen] *= _TORN_COST_GROWTH**is_torn
            costs = np.minimum(_COST_GROWTH * costs, STRICT_COST)
            outcome = self._step(point, misfit_costs=costs[chosen], least_m_s=_DECIDING_M_S)
            point = outcome.point
        return point

    def _law_error(self, point: Point) -> float:
        """The worst pipe's error in potential, as a share of its zone's range."""
        problem = self.problem
        network = problem.network
        pipes = problem.layout.pipes
        offset, per_inlet, per_flow = problem.physics.pipe_tangents(*point[:2], 0.0)
        inlets = network.link_from[pipes]
        outlet = offset + per_inlet * point.potential[inlets] + per_flow * point.flow[pipes]
        error = np.abs(outlet - point.potential[network.link_to[pipes]])
        return float((error / problem.span[inlets]).max(initial=0))

    def _settled(self, point: Point, wants_room: bool = False, flow_share: float = 1.0) -> Outcome:
        """The best state under these switches."""
        moves = _Moves(self.problem)
        for _ in range(_SETTLING_STEPS):
            watched = self.is_watched.copy()
            outcome = self._step(
                point, moves_kg_s=moves.kg_s, wants_room=wants_room, flow_share=flow_share
            )
            moves.follow(point, outcome.point)
            point = outcome.point
            is_missed = (self._crossed_bar(point) > 0) & ~watched
            if not is_missed.any() and self._is_exact(outcome, wants_room):
                break
        return outcome

    def _is_exact(self, outcome: Outcome, is_strict: bool) -> bool:
        """Whether the laws themselves hold where their tangents led."""
        problem = self.problem
        point = outcome.point
        misfit = conditions_at(problem, point, is_strict).misfit(problem, point)
        misfit_error = np.choose(point.is_on, misfit - outcome.misfit).max(initial=0)
        fuel_error = abs(problem.fuel_kg_s(point) - outcome.fuel_kg_s) / problem.total_kg_s
        flow_error = max(self._law_error(point), fuel_error)
        return misfit_error < _SETTLED_MISFIT and flow_error < _SETTLED_SHARE

    def _improved(self, best: Outcome) -> Outcome:
        if not len(best.point.is_on):
            return best
        can_branch = len(self.problem.network.link) <= _MOST_LINKS_TO_BRANCH
        latest = best
        idle_tries = 0
        for _ in range(_TRIES if can_branch else 1):
            if self._cost(best) < NO_LOSS or idle_tries == _IDLE_TRIES:
                break
            if can_branch:
                is_free = self._suspects(latest)
                tried = self._step(latest.point, is_free=is_free, least_m_s=_DECIDING_M_S).point
            else:
                tried = self._decided(latest.point)
            if (tried.is_on == latest.point.is_on).all():
                break
            latest = self._settled(tried)
            has_saved = self._cost(latest) < (1 - _WORTHWHILE_SHARE) * self._cost(best)
            idle_tries = 0 if has_saved else idle_tries + 1
            best = min(best, latest, key=self._cost)
        return best

    def _suspects(self, outcome: Outcome) -> np.ndarray:
        """The switches that cost most as they are, and those beside them."""
        problem = self.problem
        prices = self._step(outcome.point).switch_prices
        zones = problem.zone[[problem.inlet, problem.outlet]]
        zone_price = np.zeros(problem.zone.max() + 1)
        np.maximum.at(zone_price, zones.ravel(), np.tile(prices, 2))
        ports = np.bincount(zones.ravel(), minlength=len(zone_price)).clip(min=1)
        suspicion = prices + (zone_price / ports)[zones].sum(axis=0)
        is_free = np.zeros(len(prices), bool)
        is_free[np.argsort(-suspicion, kind="stable")[:_MOST_FREE_SWITCHES]] = True
        return is_free

    def _crossed_bar(self, point: Point) -> np.ndarray:
        """[2, nodes]: how far beyond its bounds each node is, unless they have been given up."""
        physics = self.problem.physics
        beyond = np.stack([self.bounds[0] - point.potential, point.potential - self.bounds[1]])
        is_crossed = beyond > _SETTLED_SHARE * self.problem.span
        is_crossed &= self.limit_costs != GIVEN_UP_COST
        return is_crossed * beyond / physics.per_bar(physics.bar(self.bounds))

    def _cost(self, outcome: Outcome) -> float:
        crossed = self._crossed_bar(outcome.point) / self.problem.bar_unit
        misfit = np.choose(outcome.point.is_on, outcome.misfit)
        misfit_cost = STRICT_COST * misfit[misfit > _FITTING].sum()
        return outcome.loss + float((crossed * self.limit_costs).sum() + misfit_cost)


class _Moves:
    """How far the flow of each switch and terminal may move in a step: less, once it swings."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.kg_s = np.full(len(problem.switches) + len(problem.wanted_kg_s), np.inf)
        self._last_change = np.zeros(len(self.kg_s))

    def follow(self, before: Point, after: Point) -> None:
        problem = self._problem
        change = np.r_[(after.flow - before.flow)[problem.switches], after.inflow - before.inflow]
        size = np.abs(change)
        is_lasting = size > np.abs(self._last_change) / 3 + _STILL_SHARE * problem.total_kg_s
        has_swung = (change * self._last_change < 0) & is_lasting
        self.kg_s = np.where(has_swung, size / 2, 1.5 * self.kg_s)
        self._last_change = change
