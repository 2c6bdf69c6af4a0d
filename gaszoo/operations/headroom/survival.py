"""How long each user keeps its pressure after one unit is lost."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW
from gaszoo.engine.margins import first_crossing_s
from gaszoo.engine.threads import on_cores
from gaszoo.engine.violations import shortfalls_kg_s
from gaszoo.errors import SolveError
from gaszoo.network.layout import Commands
from gaszoo.operations.headroom.course import Course
from gaszoo.operations.supply.operation import lowest_bar
from gaszoo.operations.supply.transient import with_outages

# A loss can empty a line in minutes, which rows half an hour apart would overstate.
_EARLY_ROWS_S = 60.0 * np.array([0, 1, 2, 4, 7, 10, 15, 20, 25, 40, 50, 75, 105])


def units_in_use(course: Course) -> list[str]:
    """The sources, compressors and regulators that the plan uses at some time."""
    layout = course.layout
    commands = course.commands.rows(slice(course.ahead.start - 1, None))
    gives = (commands.setpoints[:, layout.sources, FLOW] != 0).any(axis=0)
    controls = slice(layout.regulators.stop)
    is_on = commands.on[:, controls].any(axis=0)
    return [*layout.terminal_ids[layout.sources][gives], *layout.device_ids[controls][is_on]]


def survival_h(course: Course, units: Sequence[str]) -> pd.DataFrame:
    """[units, users]: infinite if the user lasts to the end, and blank without a solution."""
    layout = course.layout
    end_s = course.commands.seconds[0] - course.ahead_s[0]
    early_s = _EARLY_ROWS_S[course.ahead_s[-1] > _EARLY_ROWS_S]
    commands = course.commands.at(
        np.unique(np.r_[course.commands.seconds, end_s + early_s].round(3))
    )
    first = int(np.searchsorted(commands.seconds, round(end_s, 3)))
    hours = on_cores(lambda unit: _lasting_s(course, commands, first, unit) / 3600, units)
    users = pd.Index(layout.terminal_ids[layout.users], name="user")
    table = np.reshape(hours, (len(units), len(users)))
    return pd.DataFrame(table, pd.Index(units, name="lost", dtype=object), users)


def _lasting_s(course: Course, planned: Commands, first: int, unit: str) -> np.ndarray:
    """Per user, after the unit is lost at row `first`."""
    network = course.network
    layout = course.layout
    commands = with_outages(network, planned, [unit])
    commands.setpoints[:first] = planned.setpoints[:first]
    commands.on[:first] = planned.on[:first]
    users = layout.terminals[layout.users]
    try:
        states = course.simulator.run(commands)[first:]
    except SolveError:
        return np.full(len(users), np.nan)
    seconds = commands.seconds[first:] - commands.seconds[first]
    low_s = first_crossing_s(seconds, states[:, users] - lowest_bar(network, users))
    is_short = shortfalls_kg_s(network, commands.setpoints[first:], states)[:, layout.users] > 0
    is_short[0] = False  # the start's flows are not this run's doing
    # A user with no pipe of its own goes short at once, somewhere between two rows.
    short_s = np.where(is_short.any(axis=0), seconds[(is_short.argmax(axis=0) - 1).clip(0)], np.nan)
    return np.nan_to_num(np.fmin(low_s, short_s), nan=np.inf, posinf=np.inf)
