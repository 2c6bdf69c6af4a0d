"""How much of the room that a plan leaves to each limit a change uses up."""

from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import FLOW
from gaszoo.engine.violations import link_flows_kg_s
from gaszoo.network.layout import Commands
from gaszoo.operations.headroom.course import Course
from gaszoo.operations.headroom.doubt import Doubt

ASSUMED_MAX = "assumed_max_pressure"
CURTAILED = "curtailed"
# A plan that rests on a limit may pass it by this, which is half of what counts as a violation.
_TOUCHING = 5e-5
# One that is past a limit already may get worse by this share of it, which is the solver's noise.
_NOISE_SHARE = 2e-5
_ABOVE_AIR_BAR = 1e-3


class Use(NamedTuple):
    """The limit that a change comes nearest to. A `share` above 1 crosses it."""

    share: float
    limit: str
    element: str
    row: int  # of the course
    had_room: bool = True


class Limits:
    """Every limit that no equipment enforces, and every flow that is commanded, as columns.

    Args:
        course: The plan.
        doubt: Is kept clear of each limit.
        assumed_max_bar: The maximum of a source that states none.
    """

    def __init__(self, course: Course, doubt: Doubt, assumed_max_bar: float) -> None:
        self.course = course
        self._doubt = doubt
        network = course.network
        layout = course.layout
        node = network.node

        # A user with no minimum still gets nothing below the air's pressure.
        has_min = ~np.isnan(node["min_pressure_bar"])
        self._low = np.flatnonzero(has_min | (node["kind"] == "user"))
        self._min_bar = np.fmax(node["min_pressure_bar"], network.air_bar + _ABOVE_AIR_BAR)
        has_max = ~np.isnan(node["max_pressure_bar"])
        self._high = np.flatnonzero(has_max | (node["kind"] == "source"))
        self._max_bar = np.nan_to_num(node["max_pressure_bar"], nan=assumed_max_bar)

        links = np.r_[layout.pipes, layout.devices]
        is_control = np.isin(network.link["kind"][links], ("compressor", "regulator"))
        self._capacity_kg_s = network.link["capacity_kg_s"][links]
        self._rated = np.flatnonzero(~np.isnan(self._capacity_kg_s) & ~is_control)
        self._max_supply_kg_s = node["max_supply_kg_s"][layout.terminals]
        self._capped = np.flatnonzero(~np.isnan(self._max_supply_kg_s))

        is_user = layout.terminal_sign < 0
        groups = (
            (np.where(has_min, "min_pressure", CURTAILED)[self._low], node["id"][self._low]),
            (np.where(has_max, "max_pressure", ASSUMED_MAX)[self._high], node["id"][self._high]),
            ("capacity", network.link["id"][links[self._rated]]),
            ("max_supply", layout.terminal_ids[self._capped]),
            (np.where(is_user, CURTAILED, "supply_held_back"), layout.terminal_ids),
        )
        self._names = np.concatenate([np.broadcast_to(name, ids.shape) for name, ids in groups])
        self._ids = np.concatenate([ids for _, ids in groups])
        self._planned = self._excess(course.commands, course.states)
        self._set_room(doubt)

    def _excess(self, commands: Commands, states: np.ndarray) -> np.ndarray:
        """[rows ahead, limits]: how far past each limit, in bar or kg/s."""
        course = self.course
        layout = course.layout
        states = states[course.ahead]
        commanded = commands.in_force().setpoints[course.ahead, : len(layout.terminals), FLOW]
        short_kg_s = np.abs(commanded) - np.abs(states[:, layout.terminal_flow])
        flow_kg_s = link_flows_kg_s(course.network, states)
        excess = (
            -_beyond_bar(states[:, self._low], self._min_bar[self._low]),
            _beyond_bar(states[:, self._high], self._max_bar[self._high]),
            (flow_kg_s - self._capacity_kg_s)[:, self._rated],
            (commanded - self._max_supply_kg_s)[:, self._capped],
            short_kg_s,
        )
        return np.hstack(excess)

    def _set_room(self, doubt: Doubt) -> None:
        course = self.course
        layout = course.layout
        terminals = len(layout.terminals)
        below, above = (side[course.ahead] for side in (doubt.below, doubt.above))
        min_bar = self._min_bar[self._low]
        max_bar = self._max_bar[self._high]
        doubted = np.hstack(
            [
                _beyond_bar(min_bar + below[:, self._low], min_bar),
                -_beyond_bar((max_bar - above[:, self._high]).clip(min=0), max_bar),
                link_flows_kg_s(course.network, np.maximum(below, above))[:, self._rated],
                np.zeros((len(below), len(self._capped) + terminals)),
            ]
        )
        flow_kg_s = np.abs(course.planned_kg_s()).max(axis=0)
        capped_kg_s = self._max_supply_kg_s[self._capped]
        sizes = np.r_[min_bar, max_bar, self._capacity_kg_s[self._rated], capped_kg_s, flow_kg_s]

        # A source that holds its pressure has no commanded flow to miss, until it is given one.
        supply_kg_s = course.planned_kg_s()[course.ahead][:, self._capped]
        self._planned[:, -terminals - len(capped_kg_s) : -terminals] = supply_kg_s - capped_kg_s
        self._planned = np.nan_to_num(self._planned)

        touching = np.full(len(sizes), _TOUCHING)
        touching[-terminals:] *= flow_kg_s.clip(1e-4, 1.0)
        noise = np.maximum(_NOISE_SHARE * sizes, touching)
        rests_on_it = (self._planned > -noise) & (self._planned < 2 * touching)
        least = np.where(rests_on_it, touching, noise)
        room = -self._planned - doubted
        self._has_room = room > least
        self._room = np.maximum(room, least)
        self._is_spent = (~self._has_room & ~rests_on_it).any(axis=0)

    def use_by(self, commands: Commands, states: np.ndarray) -> Use:
        shares = np.nan_to_num((self._excess(commands, states) - self._planned) / self._room)
        pressures = len(self._low) + len(self._high)
        shares[:, :pressures] *= self._doubt.steepness(self.course, states)
        # Where there is no room, a share below 1 is noise and says nothing of what is to come.
        shares[~self._has_room & (shares < 1)] = 0.0
        share = float(shares.max())
        # Past a smooth limit, a flow is soon missed as well. The limit is the cause.
        is_cause = self._has_room & (shares > 0.999 * min(share, 1.0))
        named = shares * is_cause if is_cause.any() else shares
        row, column = np.unravel_index(named.argmax(), shares.shape)
        limit = str(self._names[column])
        row = self.course.ahead.start + int(row)
        return Use(share, limit, self._ids[column], row, not self._is_spent[column])


def _beyond_bar(bar: np.ndarray, limit_bar: np.ndarray) -> np.ndarray:
    """Near the limit this is `bar - limit_bar`. It follows the square, as a pipe's drop does."""
    return (bar**2 - limit_bar**2) / (2 * limit_bar)
