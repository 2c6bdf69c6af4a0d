"""The most that one user or source can add, found on coarse cells and confirmed on fine ones."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scipy.optimize import brentq

from gaszoo.errors import SolveError
from gaszoo.operations.headroom.limits import Limits, Use

NO_LIMIT = "none_stated"
# No network takes this much more at one node.
_MOST_KG_S = 1e4
# A flow is the answer if it uses at most a stated share of the room to each limit, and no less
# than this below that share of one. The rough search aims at the middle, so one fine run may do.
_WINDOW = 0.02
_ROUGH_WINDOW = 0.006
_LONGEST_STRIDE = math.log(8.0)
# Where the use of the room jumps, the answer is found to this share.
_RESOLUTION = 0.01


class Most(NamedTuple):
    """An extra flow that was run and kept every limit, and the limit that stops more."""

    kg_s: float
    stopped_by: Use


class Reach(NamedTuple):
    """The first extra flow to try, the least worth stating, and the share of room it may use."""

    first_kg_s: float
    least_kg_s: float
    most_share: float


def most_extra(rough: Limits, fine: Limits, terminal: int, reach: Reach) -> Most:
    centred = reach._replace(most_share=reach.most_share - (_WINDOW - _ROUGH_WINDOW) / 2)
    near = _largest(partial(_use_of, rough, terminal), centred, _ROUGH_WINDOW)
    from_near = reach._replace(first_kg_s=min(max(near.kg_s, reach.least_kg_s), _MOST_KG_S))
    return _largest(partial(_use_of, fine, terminal), from_near, _WINDOW)


def _use_of(limits: Limits, terminal: int, extra_kg_s: float) -> Use:
    course = limits.course
    commands = course.with_more(terminal, extra_kg_s)
    try:
        return limits.use_by(commands, course.simulator.run(commands))
    except SolveError:
        element = course.layout.terminal_ids[terminal]
        return Use(math.inf, "no_solution", element, course.ahead.start)


def _largest(use_of: Callable[[float], Use], reach: Reach, window: float) -> Most:
    """It works on logarithms, in which use follows the flow with a slope of about 1 to 2."""
    uses: dict[float, Use] = {}
    aim = reach.most_share - window / 2

    def miss(log_kg_s: float) -> float:
        if log_kg_s not in uses:
            uses[log_kg_s] = use_of(math.exp(log_kg_s))
        share = uses[log_kg_s].share
        if abs(share - aim) <= window / 2:
            return 0.0
        return _within(math.log(max(share / aim, 1e-9)), _LONGEST_STRIDE)

    at = math.log(reach.first_kg_s)
    boldness = 1.0
    while miss(at):
        then = at - _within(boldness * miss(at), _LONGEST_STRIDE)
        then = min(max(then, math.log(reach.least_kg_s)), math.log(_MOST_KG_S))
        if then == at:
            break
        if miss(then) * miss(at) < 0:
            brentq(miss, at, then, xtol=_RESOLUTION)
            break
        # A use that hardly follows the flow would otherwise be crept up on.
        boldness = 1.0 if abs(miss(then)) < abs(miss(at)) / 2 else 3 * boldness
        at = then

    too_much = min((at for at in uses if miss(at) > 0), default=math.inf)
    kept = max((at for at in uses if at < too_much), default=-math.inf)
    if kept > -math.inf and miss(kept) == 0:
        return Most(math.exp(kept), uses[kept])
    if too_much == math.inf:
        return Most(math.inf, uses[kept]._replace(limit=NO_LIMIT, element=""))
    return Most(math.exp(kept), uses[too_much])


def _within(value: float, size: float) -> float:
    return min(max(value, -size), size)
